"""Posterior distributions of the POD coefficients and of the fields."""
