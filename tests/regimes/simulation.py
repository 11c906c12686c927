"""Simulated feature sequences whose regimes are known."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from morfast.regimes import BIN_NS

LOG_RMS_STD = 0.2


class SimulatedRegimes(NamedTuple):
    """The start, the features and the true state of each bin."""

    starts: np.ndarray
    features: np.ndarray
    states: np.ndarray


def simulate_regimes(levels: Sequence[float], dwell_range: tuple[int, int], bin_count: int) -> SimulatedRegimes:
    """Simulate consecutive, fully available bins.

    Args:
        levels: The mean log RMS of each state.
        dwell_range: The half-open range of the uniformly distributed segment durations, in bins.
        bin_count: The number of bins.

    Returns:
        The bins, with their true states.
    """
    rng = np.random.default_rng(0)
    segment_states = np.cumsum(rng.integers(1, max(len(levels), 2), bin_count)) % len(levels)
    states = np.repeat(segment_states, rng.integers(*dwell_range, bin_count))[:bin_count]
    log_rms = np.take(levels, states) + LOG_RMS_STD * rng.normal(size=bin_count)
    return SimulatedRegimes(np.arange(bin_count) * BIN_NS, np.column_stack([log_rms, np.ones(bin_count)]), states)
