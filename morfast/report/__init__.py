"""Rendering of the report: HTML pages, Plotly charts, and CSV and JSON tables."""
