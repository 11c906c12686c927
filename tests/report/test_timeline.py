"""Tests of the timeline and of the reductions over its bins."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from morfast.periods import DAY, HOUR, MINUTE, SECOND, Period
from morfast.report.timeline import (
    MAX_INTERVAL_COUNT,
    BinnedMean,
    BinnedReducer,
    Timeline,
    extend_to_end,
    merge_intervals,
)


def test_a_gap_of_months_is_skipped_and_a_gap_of_minutes_is_drawn():
    periods = [Period(0, 10 * MINUTE), Period(13 * MINUTE, 20 * MINUTE), Period(140 * DAY, 140 * DAY + 20 * MINUTE)]
    assert merge_intervals(periods) == [Period(0, 20 * MINUTE), periods[2]]


def test_periodic_bursts_share_one_interval():
    bursts = [Period(hour * HOUR, hour * HOUR + MINUTE) for hour in range(100)]
    assert merge_intervals(bursts) == [Period.from_union(bursts)]


def test_a_short_silence_at_the_end_is_drawn_in_full():
    assert merge_intervals(extend_to_end([Period(0, 4 * HOUR)], 7 * HOUR)) == [Period(0, 7 * HOUR)]


def test_a_long_silence_at_the_end_gets_an_empty_panel_that_ends_with_the_period():
    intervals = merge_intervals(extend_to_end([Period(0, 4 * HOUR)], 90 * DAY))
    assert intervals == [Period(0, 4 * HOUR), Period(90 * DAY - HOUR, 90 * DAY)]


def test_periods_that_reach_the_end_are_not_extended():
    assert extend_to_end([Period(0, HOUR)], HOUR) == [Period(0, HOUR)]


@given(st.lists(st.integers(0, 10**6), min_size=1, max_size=30, unique=True), st.sampled_from([1, 7, 60, 420]))
def test_every_covered_time_has_a_bin(minutes, step_seconds):
    periods = [Period(minute * MINUTE, (minute + 1) * MINUTE) for minute in sorted(minutes)]
    timeline = Timeline.from_intervals(merge_intervals(periods), 200, step_seconds * SECOND)
    reducer = BinnedReducer(timeline, np.add)
    reducer.add_values(np.array([period.start for period in periods]), ["count"], np.ones((len(periods), 1)))
    counts = reducer.to_dataframe()["count"]
    assert counts.sum() == len(periods)
    assert len(counts) <= 200 + 2 * MAX_INTERVAL_COUNT
    assert timeline.bin_width_ns % (step_seconds * SECOND) == 0
    assert timeline.compute_durations().sum() == sum(interval.end - interval.start for interval in timeline.intervals)


@pytest.mark.parametrize(("aggregation", "reduction"), [("min", np.fmin), ("max", np.fmax), ("mean", None)])
def test_bins_equal_a_groupby_wherever_the_series_is_split(aggregation, reduction):
    rng = np.random.default_rng(0)
    times = np.arange(60) * SECOND
    values = np.where(rng.random((60, 2)) < 0.6, np.nan, rng.normal(size=(60, 2)))
    timeline = Timeline.from_intervals([Period(0, MINUTE)], 12, SECOND)
    bin_starts = times - times % timeline.bin_width_ns
    expected = pd.DataFrame(values, columns=["a", "b"]).groupby(bin_starts).agg(aggregation)
    for split_index in range(61):
        reducer = BinnedReducer(timeline, reduction) if reduction else BinnedMean(timeline)
        reducer.add_values(times[:split_index], ["a", "b"], values[:split_index])
        reducer.add_values(times[split_index:], ["b", "a"], values[split_index:, ::-1])
        pd.testing.assert_frame_equal(reducer.to_dataframe(), expected, check_index_type=False)
