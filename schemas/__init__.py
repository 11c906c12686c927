"""Schemas of the tables and datasets that cross a boundary."""
