"""Alignment, quality flags and baseline removal."""
