"""Speed of the HSMM filter on one-minute bins, against the forward pass of an HMM with the same number of states."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from hmmlearn.hmm import GaussianHMM

from benchmarks.speed.harness import SpeedResult, measure_function
from morfast.regimes import BIN_NS, filter_states, fit_regimes

BINS_PER_WEEK = 7 * 1440
BINS_PER_YEAR = 365 * 1440


def run_benchmarks(directory: Path) -> Iterator[SpeedResult]:
    """Measure fitting on a week of bins, and filtering on one year and on ten."""
    features = _simulate_features(10 * BINS_PER_YEAR)
    bin_starts = np.arange(len(features)) * BIN_NS
    fit_hsmm = partial(fit_regimes, bin_starts[:BINS_PER_WEEK], features[:BINS_PER_WEEK])
    hsmm = fit_hsmm()
    yield SpeedResult("HSMM fit, a week of bins, choosing the states", measure_function(fit_hsmm, run_count=1))
    hmm = GaussianHMM(hsmm.state_count, random_state=0).fit(features[:BINS_PER_WEEK])
    for duration, bin_count in [("a year", BINS_PER_YEAR), ("ten years", 10 * BINS_PER_YEAR)]:
        yield SpeedResult(
            workload=f"HSMM filter, {duration} of bins",
            cost=measure_function(partial(filter_states, hsmm, bin_starts[:bin_count], features[:bin_count])),
            baseline_name="hmmlearn's forward pass",
            baseline_cost=measure_function(partial(hmm.score, features[:bin_count])),
            note=f"{hsmm.state_count} states",
        )


def _simulate_features(bin_count: int) -> np.ndarray:
    """Simulate features, shape (bin, 2), that switch between four levels every 5 to 160 bins."""
    rng = np.random.default_rng(0)
    segment_states = np.cumsum(rng.integers(1, 4, BINS_PER_YEAR)) % 4
    segment_lengths = rng.integers(5, 160, BINS_PER_YEAR)
    states = np.repeat(segment_states, segment_lengths)[:bin_count]
    return np.column_stack([states + rng.normal(0, 0.25, len(states)), np.ones(len(states))])
