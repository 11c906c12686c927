"""Outages and availability of observed spans."""

import numpy as np
import pytest

from morfast.assessment.availability import (
    AvailabilityCurve,
    ObservedSpan,
    Shortfall,
    compute_spanned_ns,
    find_outages,
    split_into_spans,
)
from morfast.periods import Period


def create_spans(*bounds):
    return [ObservedSpan(Period(start, end), end - start) for start, end in bounds]


def test_times_are_split_at_long_gaps():
    assert split_into_spans(np.array([0, 10, 40, 71]), 10, max_gap_ns=30) == create_spans((0, 50), (71, 81))


def test_each_outage_has_the_same_times_while_it_lasts_and_afterwards():
    spans = create_spans((0, 100), (120, 200), (300, 400))
    assert find_outages(spans, 50, end_ns=250) == []
    assert find_outages(spans[:2], 50, end_ns=251) == [Shortfall(200, 250, None)]
    assert find_outages(spans, 50, end_ns=251) == [Shortfall(200, 250, None)]
    assert find_outages(spans, 50, end_ns=500) == [Shortfall(200, 250, 300), Shortfall(400, 450, None)]


def test_availability_agrees_with_a_count_of_the_observed_instants():
    spans = create_spans((0, 30), (20, 50), (70, 90))
    is_observed = np.isin(np.arange(100), np.r_[0:50, 70:90])
    curve = AvailabilityCurve(spans)
    for start, end in [(0, 100), (10, 25), (45, 75), (50, 70), (85, 100)]:
        assert curve.compute_availability(Period(start, end)) == pytest.approx(is_observed[start:end].mean())


def test_a_shortfall_clears_once_the_gap_has_left_the_look_back():
    spans = create_spans((0, 100), *((start, start + 10) for start in range(130, 300, 10)))
    curve = AvailabilityCurve(spans)
    assert curve.find_shortfalls(Period(0, 150), 100, 0.85) == [Shortfall(100, 130, None)]
    assert curve.find_shortfalls(Period(0, 300), 100, 0.85) == [Shortfall(100, 130, 220)]


def test_only_plausible_gaps_within_the_record_are_spanned():
    spans = create_spans((0, 10), (1000, 1010), (1050, 1060))
    assert compute_spanned_ns(spans, Period(-500, 5000), max_gap_ns=100) == 70
    assert compute_spanned_ns(spans, Period(1005, 1030), max_gap_ns=100) == 25
