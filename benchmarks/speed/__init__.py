"""Speed benchmarks. Each feature's module has `run_benchmarks(directory)`, which yields `SpeedResult` records."""
