"""Storage and merging of raw readings."""
