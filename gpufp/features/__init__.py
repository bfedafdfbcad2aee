"""Feature families, and the transformer that runs them."""
