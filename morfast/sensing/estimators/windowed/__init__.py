"""Windowed least squares, with which `auto` uses the neighbouring frames if its source is a time series."""
