"""The fleet file, as validated and frozen settings."""
