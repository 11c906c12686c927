"""Steps of one channel between unloaded bins that lie far apart."""

from types import SimpleNamespace

import numpy as np
import pytest

from morfast.signals.baseline.bin_statistics import BinStatistic
from morfast.signals.baseline.estimate import _correct_steps, _StepCorrection
from morfast.signals.baseline.rest_levels import RestLevels

BIN_COUNT = 400


@pytest.mark.parametrize("is_real_step", [False, True])
def test_a_step_across_many_bins_must_show_in_the_bins_that_were_not_accepted(is_real_step):
    levels = np.random.default_rng(0).normal(0, 0.3, (1, BIN_COUNT))
    # After a gap of 90 bins, only every fourth bin is accepted.
    accepted = np.r_[:150, 240:BIN_COUNT:4]
    levels[0, slice(200, None) if is_real_step else accepted[150:]] -= 30
    ones = np.ones(levels.shape)
    rest = RestLevels(np.arange(BIN_COUNT, dtype=float), levels, ones[0], accepted, np.ones(1), np.array([0.05]))
    bins = SimpleNamespace(values={BinStatistic.MEAN_DEVIATION: ones, BinStatistic.JUMP: ones})
    correction = _StepCorrection(levels.copy(), np.zeros(levels.shape), np.zeros(levels.shape, bool))
    _correct_steps(bins, rest, accepted, 120, correction)
    assert correction.is_step.any() == is_real_step
    assert correction.step_offset[0, -1] == pytest.approx(-30 * is_real_step, abs=3)
