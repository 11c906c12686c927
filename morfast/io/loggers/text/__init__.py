"""Header detection and batch parsing of delimited text."""
