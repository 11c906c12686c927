"""Mesh topology, shape functions and point location."""
