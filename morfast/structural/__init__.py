"""Mechanical models of a structure."""
