"""The two published studies, repeated with gpufp. Their baselines live here, outside the product."""
