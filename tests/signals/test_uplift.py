"""The baseline of a continuous girder, on which a load on one span relieves the next."""

import numpy as np
import pytest

from morfast.periods import SECOND
from morfast.signals.flags import Flag
from morfast.signals.samples import ChannelSeries
from tests.fixtures.conditioning import condition_series

SPAN_SECONDS = 6
ROW_COUNT = 7200
# The peak response of each gauge to a unit load on each of three spans. The third span has no gauge.
SPAN_RESPONSES = np.array([[1.0, -0.3, 0.1], [-0.5, -0.6, 0.2], [-0.2, 0.7, -0.2], [-0.2, 0.9, -0.3]])


@pytest.mark.parametrize("seed", range(3))
def test_uplift_is_not_taken_for_the_unloaded_level(seed):
    rng = np.random.default_rng(seed)
    arrivals = (rng.random(ROW_COUNT) < 0.04) * rng.choice([5, 120], ROW_COUNT)
    half_wave = np.sin(np.linspace(0, np.pi, SPAN_SECONDS, endpoint=False))
    truth = np.array([np.convolve(arrivals, np.kron(spans, half_wave))[:ROW_COUNT] for spans in SPAN_RESPONSES])
    values = truth + np.linspace(200, 220, ROW_COUNT) + rng.normal(0, 0.5, truth.shape)
    times_ns = (1_780_000_000 + np.arange(ROW_COUNT)) * SECOND

    conditioned = condition_series(ChannelSeries(times_ns, tuple("ABCD"), values), step_seconds=1)

    assert not (conditioned.flags & Flag.STEP).any()
    assert np.sqrt(np.nanmean((conditioned.response - truth) ** 2)) < 1
