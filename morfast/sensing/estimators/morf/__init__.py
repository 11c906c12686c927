"""The published estimators: `gaussian` and `paper`."""
