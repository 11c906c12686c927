"""Readers of logger files."""
