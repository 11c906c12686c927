"""The verdict matrix: simulated trouble and harmless change, through the pipeline. See docs/verdicts.md."""
