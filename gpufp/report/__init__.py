"""Reports: each is one HTML page that holds its own pictures, runs no script and needs no network."""
