"""The simulated fleet of `morfast demo`."""
