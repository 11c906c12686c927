"""Operational modal analysis on arrays: identification of modes, and their tracking over time."""
