"""The stages, each of which plans its stale jobs and runs one job at a time."""
