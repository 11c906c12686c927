"""Detection and parsing of time columns."""
