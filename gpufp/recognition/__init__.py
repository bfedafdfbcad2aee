"""The estimator that names emitters, with its evaluation, clustering and verdicts."""
