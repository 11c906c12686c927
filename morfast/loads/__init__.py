"""Traffic load models."""
