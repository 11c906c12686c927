"""Alarm episodes: their identity, their transitions and their routing."""
