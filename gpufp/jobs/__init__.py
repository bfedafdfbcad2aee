"""What the commands and the API both call."""
