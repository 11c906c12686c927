"""The baseline under loads that change over minutes, of which it must remove the same part at every gauge."""

import numpy as np
import pytest
from scipy.signal import lfilter

from morfast.periods import SECOND
from morfast.signals.flags import Flag
from morfast.signals.samples import ChannelSeries
from tests.fixtures.conditioning import condition_series

ROW_COUNT = 4 * 3600
LOAD_PATTERN = np.linspace(1, 0.1, 12)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("peak", [60, 150])
def test_the_response_to_a_slow_load_keeps_the_pattern_of_the_load(peak, seed):
    rng = np.random.default_rng(seed)
    arrivals = (rng.random(ROW_COUNT) < 0.03) * rng.uniform(20, 120, ROW_COUNT)
    traffic = np.convolve(arrivals, np.hanning(6), "same")
    fluctuation = lfilter([0.08], [1, -0.997], rng.normal(size=ROW_COUNT))
    crowd = peak * np.interp(np.arange(ROW_COUNT), [7200, 8000, 10800, 11600], [0, 1, 1, 0]) * (1 + 0.1 * fluctuation)
    values = np.outer(LOAD_PATTERN, traffic + crowd) + rng.normal(200, 0.5, (len(LOAD_PATTERN), ROW_COUNT))
    times_ns = (1_780_000_000 + np.arange(ROW_COUNT)) * SECOND

    conditioned = condition_series(ChannelSeries(times_ns, tuple("ABCDEFGHIJKL"), values), step_seconds=1)

    assert not (conditioned.flags & Flag.STEP).any()
    response = np.nan_to_num(conditioned.response)
    residual = response - np.outer(LOAD_PATTERN, LOAD_PATTERN @ response / (LOAD_PATTERN @ LOAD_PATTERN))
    assert np.abs(np.median(residual.reshape(len(LOAD_PATTERN), -1, 60), axis=-1)).max() < 1


@pytest.mark.parametrize("seed", range(3))
def test_the_response_to_two_wind_loads_keeps_their_patterns(seed):
    rng = np.random.default_rng(seed)
    patterns = np.column_stack([LOAD_PATTERN, LOAD_PATTERN[::-1]])
    loads = np.array([lfilter([1], [1, -pole], rng.normal(size=ROW_COUNT)) for pole in (0.9, 0.995)]) * [[20], [1]]
    values = patterns @ loads + rng.normal(200, 0.05, (len(patterns), ROW_COUNT))
    times_ns = (1_780_000_000 + np.arange(ROW_COUNT)) * SECOND

    conditioned = condition_series(ChannelSeries(times_ns, tuple("ABCDEFGHIJKL"), values), step_seconds=1)

    response = conditioned.response[:, np.isfinite(conditioned.response).all(axis=0)]
    residual = response - patterns @ np.linalg.lstsq(patterns, response)[0]
    assert residual.std() < 0.1
