"""The baseline of a gauge that is absent for minutes, and returns with a new offset."""

import numpy as np
import pytest

from morfast.periods import SECOND
from morfast.signals.samples import ChannelSeries
from tests.fixtures.conditioning import condition_series

ROW_COUNT = 9000
GAINS = np.array([[1.0], [0.8], [0.7], [0.5], [0.9], [0.4], [0.6], [0.3]])


def simulate_load(kind, rng):
    if kind == "wind":
        return np.convolve(rng.normal(0, 2, ROW_COUNT), np.hanning(6), "same")
    arrivals = (rng.random(ROW_COUNT) < 0.05) * rng.choice([5, 100], ROW_COUNT)
    return np.convolve(arrivals, np.hanning(6), "same")


@pytest.mark.parametrize("kind", ["traffic", "wind"])
@pytest.mark.parametrize(("gap_seconds", "offset"), [(300, 400), (800, -1000), (800, 60), (800, 0)])
def test_a_new_offset_does_not_leak_into_the_response(kind, gap_seconds, offset):
    rng = np.random.default_rng(gap_seconds)
    truth = GAINS * simulate_load(kind, rng)
    values = truth + np.linspace(200, 230, ROW_COUNT) + rng.normal(0, 0.5, truth.shape)
    values[1, 4000:] += offset
    values[1, 4000 : 4000 + gap_seconds] = np.nan
    times_ns = (1_780_000_000 + np.arange(ROW_COUNT)) * SECOND

    response = condition_series(ChannelSeries(times_ns, tuple("ABCDEFGH"), values), step_seconds=1).response

    assert np.nanmax(np.abs(response - truth)) < 6
    assert np.isnan(response).sum() < gap_seconds + 600
