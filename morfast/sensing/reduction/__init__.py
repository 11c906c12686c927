"""Reduction of snapshots to a POD basis and an observation model."""
