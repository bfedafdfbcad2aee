"""The reference workload as a careful user would write it with other libraries."""
