"""Aggregates of whole days, so that a query of a long period reads few windows."""
