"""One module for each logger file format."""
