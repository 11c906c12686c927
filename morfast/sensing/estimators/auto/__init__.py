"""The `auto` estimator."""
