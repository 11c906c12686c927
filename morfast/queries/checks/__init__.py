"""The checks behind a verdict. A new check is a module with `run_checks`, and a line of `registry.py`."""
