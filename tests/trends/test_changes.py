"""The detection of lasting changes, on records that are tracked in memory."""

import numpy as np
import pytest

from morfast.periods import DAY, HOUR, MINUTE
from morfast.queries.trend_detections import group_overlapping_changes
from morfast.trends.state import ChangeShape
from tests.fixtures.trends import START_NS, get_elapsed_days, simulate_structure, track_record

ONSET_DAY = 35
ONSET_NS = START_NS + ONSET_DAY * DAY


def simulate_change(channels, compute_shift, day_count=42, **arguments):
    """Simulate a structure in which `channels` shift by a function of the days since `ONSET_DAY`."""
    observations = simulate_structure(day_count, **arguments)
    days = get_elapsed_days(observations) - ONSET_DAY
    for channel in channels:
        observations[channel] += np.where(days >= 0, compute_shift(days), 0)
    return observations


def list_structural_channels(record):
    return sorted({change.channel for change in record.changes if change.is_structural})


def test_sound_year_with_a_first_frost_raises_no_alarm():
    observations = simulate_structure(365, channel_count=8)
    assert observations["T"].min() < -3
    assert track_record(observations).changes == []


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("dropped_channels", [[], ["T"]])
def test_four_sound_hours_are_tested_and_leave_nothing_pending(seed, dropped_channels):
    observations = simulate_structure(4 / 24, seed=seed, step_ns=10 * MINUTE, start_ns=START_NS + 5 * seed * HOUR)
    record = track_record(observations.drop(columns=dropped_channels))
    assert not record.changes
    assert not record.state.excursions
    assert record.tolerance.notna().all(axis=None)


@pytest.mark.parametrize("reference_days", [None, 30])
def test_step_of_several_channels_is_one_structural_episode(reference_days):
    record = track_record(simulate_change(["C0", "C1"], lambda days: 8), reference_days)
    (episode,) = group_overlapping_changes(record.changes)
    assert list_structural_channels(record) == ["C0", "C1"]
    assert (episode[0].shape, episode[0].onset_ns, episode[0].raised_ns) == ("step", ONSET_NS, ONSET_NS + 6 * HOUR)
    assert episode[0].size == pytest.approx(8, abs=1)


def test_alarm_is_raised_at_the_same_row_when_the_record_ends_there():
    observations = simulate_change(["C0", "C1"], lambda days: 0.5 * days)
    raised_ns = min(change.raised_ns for change in track_record(observations, 30).changes)
    assert min(change.raised_ns for change in track_record(observations.loc[:raised_ns], 30).changes) == raised_ns
    assert not track_record(observations.loc[: raised_ns - 1], 30).changes


def test_default_reference_does_not_learn_a_change():
    observations = simulate_change(["C0", "C1"], lambda days: 3, day_count=70)
    record = track_record(observations)
    assert all(change.cleared_ns is None for change in record.changes)
    assert (observations - record.expected)["C0"].iloc[-48:].mean() == pytest.approx(3, abs=0.5)


def test_ramp_is_found_in_each_channel_under_the_default_reference():
    record = track_record(simulate_change(["C0", "C1"], lambda days: 0.1 * days, day_count=60))
    assert list_structural_channels(record) == ["C0", "C1"]
    assert all(change.raised_ns < ONSET_NS + 15 * DAY and change.cleared_ns is None for change in record.changes)


def test_slow_ramp_is_found_across_a_refit():
    record = track_record(simulate_change(["C0", "C1"], lambda days: 0.03 * days, day_count=110))
    (episode,) = group_overlapping_changes(record.changes)
    assert episode[0].channel in ("C0", "C1")
    assert (episode[0].shape, episode[0].is_structural, episode[0].cleared_ns) == (ChangeShape.RAMP, True, None)


@pytest.mark.parametrize("dropped_channels", [[], ["T"]])
def test_load_of_a_few_hours_is_no_change(dropped_channels):
    observations = simulate_change(["C0", "C1", "C2", "C3"], lambda days: 20 * (days % 2 < 4 / 24))
    assert not track_record(observations.drop(columns=dropped_channels), 30).changes


def test_shared_factor_does_not_absorb_a_step_of_all_channels():
    observations = simulate_structure(42).drop(columns="T")
    observations.loc[ONSET_NS:] += 3 * observations.std()
    record = track_record(observations, 30)
    assert list_structural_channels(record) == ["C0", "C1", "C2", "C3"]
    assert all(change.cleared_ns is None for change in record.changes)


@pytest.mark.parametrize("dropped_channels", [[], ["T"]])
def test_jump_of_one_gauge_is_its_own_and_clears_at_the_new_offset(dropped_channels):
    observations = simulate_change(["C1"], lambda days: 8).drop(columns=dropped_channels)
    record = track_record(observations, 30)
    (change,) = record.changes
    assert (change.channel, change.is_structural) == ("C1", False)
    assert change.cleared_ns < ONSET_NS + 2 * DAY
    assert abs((observations - record.expected)["C1"].iloc[-48:].mean()) < 0.5


def test_step_within_tolerance_in_a_second_channel_makes_a_jump_structural():
    observations = simulate_change(["C1"], lambda days: 8)
    observations.loc[ONSET_NS:, "C2"] += 0.9
    assert "C1" in list_structural_channels(track_record(observations, 30))


def test_jump_of_the_only_channel_is_structural():
    assert list_structural_channels(track_record(simulate_change(["C0"], lambda days: 8, channel_count=1), 30)) == [
        "C0"
    ]


@pytest.mark.parametrize(("duration_hours", "offset_count"), [(5, 0), (12, 1)])
def test_small_shift_after_an_absence_is_an_offset_only_if_it_outlasts_a_load(duration_hours, offset_count):
    observations = simulate_structure(36)
    tolerance = track_record(observations, 30).tolerance.loc[ONSET_NS, "C1"]
    observations = observations.loc[: ONSET_NS + 11 * HOUR]
    observations.loc[ONSET_NS - 2 * HOUR : ONSET_NS - 1, "C1"] = np.nan
    observations.loc[ONSET_NS : ONSET_NS + duration_hours * HOUR - 1, "C1"] += 2.5 * tolerance
    record = track_record(observations, 30)
    assert (len(record.state.offsets), record.changes, record.state.excursions) == (offset_count, [], {})


def test_gauge_that_returns_from_an_absence_with_a_new_offset_raises_nothing():
    record = track_record(simulate_change(["C1"], lambda days: np.where(days < 0.4, np.nan, 8)), 30)
    assert not record.changes
    assert [offset.channel for offset in record.state.offsets] == ["C1"]


def test_stated_zero_raises_nothing():
    observations = simulate_change(["C0", "C1"], lambda days: 8)
    assert not track_record(observations, 30, zero_times_ns={"C0": [ONSET_NS], "C1": [ONSET_NS]}).changes


@pytest.mark.parametrize(("redundant_channels", "is_structural"), [((), True), (("C0", "C1", "C2"), False)])
def test_ramp_of_one_channel_is_the_gauges_only_if_others_would_have_shown_it(redundant_channels, is_structural):
    (change,) = track_record(simulate_change(["C0"], lambda days: 0.5 * days), 30, redundant_channels).changes
    assert (change.shape, change.is_structural) == (ChangeShape.RAMP, is_structural)
    assert abs(change.onset_ns - ONSET_NS) < 2 * DAY


def test_seized_bearing_is_a_change_of_sensitivity():
    observations = simulate_structure(45)
    noise = np.random.default_rng(0).normal(0, 0.1, len(observations.loc[ONSET_NS:]))
    observations.loc[ONSET_NS:, "C0"] = observations.loc[ONSET_NS, "C0"] + noise
    (change,) = track_record(observations, 30).changes
    assert (change.shape, change.is_structural, change.cleared_ns) == (ChangeShape.SENSITIVITY, True, None)


def test_change_clears_when_the_channels_return():
    record = track_record(simulate_change(["C0", "C1"], lambda days: 8 * (days < 2)), 30)
    assert len(record.changes) == 2
    assert all(ONSET_NS + 2 * DAY < change.cleared_ns < ONSET_NS + 4 * DAY for change in record.changes)


def test_ramp_in_uneven_weekly_readings_is_found():
    observations = simulate_structure(900, channel_count=2)
    observations["C0"] += 0.1 * np.maximum(get_elapsed_days(observations) - 800, 0)
    rows = np.arange(0, len(observations) - 72, 7 * 24) + np.random.default_rng(0).integers(0, 72, 129)
    (change,) = track_record(observations.iloc[rows]).changes
    assert change.is_structural
    assert 800 * DAY < change.raised_ns - START_NS < 880 * DAY
