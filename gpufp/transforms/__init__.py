"""Signal transforms over batches. Each stage has one module here, one kernel file and one test file."""
