"""Gauges and hot spots: their tables, the optimal placement of gauges, and the diagnosis of wiring faults."""
