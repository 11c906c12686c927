"""Readers and writers of small tables."""
