"""Jobs over files: survey the inputs, find spans, read and compute them in batches, and store the rows."""
