"""Schedules of bursts, and the availability that they give."""

import pytest

from morfast.assessment.availability import AvailabilityCurve, ObservedSpan
from morfast.assessment.bursts import BurstSchedule, extend_bursts, find_burst_schedule, merge_into_bursts
from morfast.periods import HOUR, MINUTE, Period

SCHEDULE = BurstSchedule(10 * MINUTE, HOUR)


def create_spans(minute_ranges):
    return [ObservedSpan(Period(start * MINUTE, end * MINUTE), (end - start) * MINUTE) for start, end in minute_ranges]


def test_a_schedule_is_found_across_windows_and_after_a_partial_first_burst():
    spans = create_spans([(4, 10), (60, 65), (65, 70), (120, 130), (180, 190), (240, 241)])
    assert find_burst_schedule(merge_into_bursts(spans)) == SCHEDULE


@pytest.mark.parametrize(
    "minute_ranges",
    [
        pytest.param([(0, 10), (60, 70), (120, 130)], id="too few"),
        pytest.param([(0, 10), (60, 70), (120, 130), (200, 210), (240, 250)], id="irregular"),
        pytest.param([(-500, 10), (60, 70), (120, 130), (180, 190), (240, 250)], id="was continuous"),
    ],
)
def test_dropouts_are_no_schedule(minute_ranges):
    assert find_burst_schedule(create_spans(minute_ranges)) is None


def test_a_missing_or_short_burst_is_missing_data():
    bursts = create_spans([(0, 10), (60, 65), (180, 190), (240, 250)])
    curve = AvailabilityCurve(extend_bursts(bursts, SCHEDULE))
    assert curve.compute_availability(Period(0, HOUR)) == 1
    assert curve.compute_availability(Period(0, 4 * HOUR)) == pytest.approx(2.5 / 4)
