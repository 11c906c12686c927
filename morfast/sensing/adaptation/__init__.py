"""Recalibration of the posterior from a site's history."""
