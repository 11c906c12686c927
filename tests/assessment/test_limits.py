"""Tests of limit utilisation and exceedances."""

import numpy as np
import pytest

from morfast.assessment.limits import Limit, UtilisationIntervals, evaluate_limit
from morfast.periods import MINUTE, Period


def test_total_load_limit_requires_both_allowances():
    assert not Limit("weld", "MPa", -235, 235, "total", permanent=95).is_evaluable
    assert Limit("weld", "MPa", -235, 235, "total", permanent=95, thermal=20).is_evaluable


def test_total_load_utilisation_includes_allowances():
    limit = Limit("weld", "MPa", -235, 235, "total", permanent=95, thermal=20)
    assert limit.compute_utilisations(np.array(120.0)).max() == pytest.approx(1)


def test_exceedances_in_consecutive_minutes_are_merged():
    limit = Limit("weld", "MPa", -100, 100)
    mean = np.array([0.0, 110, 120, 0, -150])
    estimates = np.column_stack([mean, mean - 1, mean + 1])
    minutes = UtilisationIntervals.from_paths(limit, np.arange(5) * MINUTE, estimates, np.tile(mean, (4, 1)))
    check, exceedances = evaluate_limit(limit, minutes, minutes[minutes.probability > 0], level=0.9)
    assert check.limit == -100
    assert check.utilisation.median == pytest.approx(1.5)
    assert [exceedance.period for exceedance in exceedances] == [
        Period(MINUTE, 3 * MINUTE),
        Period(4 * MINUTE, 5 * MINUTE),
    ]
    assert [exceedance.peak.mean for exceedance in exceedances] == [120, -150]


@pytest.mark.parametrize(
    ("extremes", "expected_probability"), [((-133, 60), 0), ((-133, 90), 0.1), ((-133, 105), 0.2), ((95, 90), 0)]
)
def test_one_path_far_beyond_the_others_is_no_exceedance(extremes, expected_probability):
    limit = Limit("weld", "MPa", -100, 100)
    paths = np.array([*extremes, *[30.0] * 8])[:, None]
    minutes = UtilisationIntervals.from_paths(limit, np.array([0]), np.array([[30.0, 15, 45]]), paths)
    check, exceedances = evaluate_limit(limit, minutes, minutes, level=0.9)
    assert check.probability == pytest.approx(expected_probability)
    assert len(exceedances) == (expected_probability > 0)
