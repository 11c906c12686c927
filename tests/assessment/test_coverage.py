"""The verdict on the intervals, over a period and over its recent days."""

import numpy as np
import pytest

from morfast.assessment import coverage
from morfast.periods import DAY, LATEST, Period

LEVEL = 0.9
FRAME_COUNT = 2000


def compute_statistics(errors, mean):
    """Compute the statistics of predictions whose stated standard deviation is 1."""
    widths = coverage.compute_half_widths(np.ones((FRAME_COUNT, 1)), coverage.list_coverage_levels(LEVEL))
    return coverage.compute_coverage_statistics(mean + errors, mean, widths, widths)


def evaluate_days(error_stds):
    """Evaluate consecutive days from 1970-01-01, each with errors of that standard deviation."""
    rng = np.random.default_rng(0)
    days = {
        str(np.datetime64(index, "D")): compute_statistics(*rng.normal(0, [[[std]], [[10]]], (2, FRAME_COUNT, 1)))
        for index, std in enumerate(error_stds)
    }
    return coverage.evaluate_coverage(LEVEL, None, coverage.summarise_coverage(days, ["gauge"], LEVEL))


@pytest.mark.parametrize(("error_std", "expected"), [(1, "holds"), (2, "fails"), (0.1, "too wide")])
def test_the_verdict_follows_the_ratio_of_actual_to_stated_error(error_std, expected):
    assert evaluate_days([error_std]).verdict == expected


@pytest.mark.parametrize(("gain_error", "expected"), [(0.03, "holds"), (0.3, "fails")])
def test_misses_under_the_largest_loads_count_only_if_they_are_material(gain_error, expected):
    mean = np.where(np.arange(FRAME_COUNT) % 10, 0.0, 200.0)[:, None]
    errors = np.random.default_rng(0).normal(0, 0.8, mean.shape) + gain_error * mean
    comparison = coverage.summarise_coverage({"2026-03-01": compute_statistics(errors, mean)}, ["gauge"], LEVEL)
    assert comparison.overall.loaded_coverage < 0.1
    assert coverage.evaluate_coverage(LEVEL, None, comparison).verdict == expected


def test_a_long_good_record_does_not_hide_a_recent_failure():
    assessment = evaluate_days([1] * 60 + [30] * 3)
    assert assessment.verdict == "holds"
    assert coverage.evaluate_recent_coverage(assessment).verdict == "fails"
    assert coverage.find_undercovered_periods(assessment) == [Period(60 * DAY, LATEST)]


def test_an_old_failure_ends_when_it_leaves_the_recent_days():
    assessment = evaluate_days([30] * 10 + [1] * 10)
    assert assessment.verdict == "fails"
    assert coverage.evaluate_recent_coverage(assessment).verdict == "holds"
    assert coverage.find_undercovered_periods(assessment) == [Period(0, 16 * DAY)]
