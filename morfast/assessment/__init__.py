"""Peaks, fatigue, and the health of gauges and structure."""
