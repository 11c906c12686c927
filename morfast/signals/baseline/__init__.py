"""Estimation of the unloaded baseline."""
