"""The tracker, on modes that are given and not identified."""

import json

import numpy as np
import pandas as pd
import pytest

from morfast.modal.track_state import TrackerState
from morfast.modal.tracking import WindowModes, track_window
from morfast.periods import DAY, HOUR, Period
from morfast.store.mode_metadata import deserialise_tracker_state, serialise_tracker_state
from tests.fixtures.vibration import create_shapes

START_NS = 20_000 * DAY
FREQUENCIES_HZ = np.array([2.0, 2.2, 5.0])
WINDOW_COUNT = 240
HOURS = np.arange(WINDOW_COUNT)
ONSET = 120
IS_LATE = (HOURS >= ONSET)[:, None]


def create_windows(frequencies_hz, channel_count=5, gains=1.0, levels=1.0, spurious_rate=0.0):
    """Create hourly windows. A NaN in `frequencies_hz`, on (window, mode), is a mode that was not identified."""
    rng = np.random.default_rng(0)
    units = {f"A{index}": "m/s^2" for index in range(channel_count)}
    gains = np.broadcast_to(gains, (WINDOW_COUNT, channel_count))
    levels = np.broadcast_to(levels, (WINDOW_COUNT, 1))
    windows = []
    for hour, row in enumerate(np.broadcast_to(frequencies_hz, (WINDOW_COUNT, 3))):
        shapes = create_shapes(3, channel_count) + rng.normal(0, 0.02, (3, channel_count))
        row = np.append(row * rng.normal(1, 0.001, 3), rng.uniform(1, 8) if rng.random() < spurious_rate else np.nan)
        shapes = np.vstack([shapes, rng.normal(size=channel_count)]) * gains[hour] * rng.choice([-1, 1], (4, 1))
        order = np.argsort(row)[: np.isfinite(row).sum()]
        rms = levels[hour] * np.abs(gains[hour])
        windows.append(WindowModes(START_NS + hour * HOUR, units, rms, row[order], 0.001 * row[order], shapes[order]))
    return windows


def track_record(windows, references=()):
    """Return the frequency of each named track in each window, in order of first frequency, and the final state."""
    state = TrackerState()
    hits = [track_window(state, window, references) for window in windows]
    rows = [
        {hit.track.name: window.frequency[hit.mode_index] for hit in window_hits if hit.track.name}
        for window, window_hits in zip(windows, hits, strict=True)
    ]
    return pd.DataFrame(rows).sort_index(axis=1).to_numpy(), state


def assert_tracked(frequencies_hz, max_missing_count=0, **arguments):
    tracked, state = track_record(create_windows(frequencies_hz, **arguments))
    expected = np.broadcast_to(frequencies_hz, (WINDOW_COUNT, 3))
    assert np.sum(np.isnan(tracked) & np.isfinite(expected)) <= max_missing_count
    np.testing.assert_allclose(tracked, np.where(np.isnan(tracked), np.nan, expected), rtol=0.005)
    assert state.losses == []


def test_modes_keep_their_identity_through_a_crossing():
    assert_tracked(FREQUENCIES_HZ + np.outer(HOURS / WINDOW_COUNT, [0.4, -0.2, 0]))


def test_crossing_modes_that_are_identified_as_one_for_days_are_not_lost():
    frequencies_hz = np.column_stack([np.interp(HOURS, [60, 100], [2, 2.19]), np.tile([2.2, 5], (WINDOW_COUNT, 1))])
    frequencies_hz[110:200, 0] = np.nan
    assert_tracked(frequencies_hz)


@pytest.mark.parametrize("channel_count", [1, 2, 5])
@pytest.mark.parametrize("factors", [0.8, 0.9, 0.95, 1.15, [0.8, 1, 1], [1, 1, 0.85]])
def test_modes_are_followed_through_a_jump(channel_count, factors):
    frequencies_hz = FREQUENCIES_HZ * np.where(IS_LATE, factors, 1)
    assert_tracked(frequencies_hz, max_missing_count=3, channel_count=channel_count)


def test_modes_are_found_again_after_a_calm_in_which_they_froze():
    frequencies_hz = FREQUENCIES_HZ * np.where(IS_LATE, 1.15, 1)
    frequencies_hz[60:ONSET] = np.nan
    assert_tracked(frequencies_hz)


@pytest.mark.parametrize("channel_count", [1, 5])
def test_spurious_poles_become_no_mode_and_join_none(channel_count):
    assert_tracked(FREQUENCIES_HZ, channel_count=channel_count, spurious_rate=0.3)


@pytest.mark.parametrize("gain", [-1, 0, 0.3, 10])
def test_one_faulty_sensor_loses_no_mode(gain):
    assert_tracked(FREQUENCIES_HZ, gains=np.where(IS_LATE, [1, gain, 1, 1, 1], 1))


@pytest.mark.parametrize("factor", [np.nan, 0.6], ids=["vanishes", "leaves the search"])
def test_a_mode_that_is_absent_while_others_are_excited_is_lost_until_it_returns(factor):
    frequencies_hz = np.tile(FREQUENCIES_HZ, (WINDOW_COUNT, 1))
    frequencies_hz[ONSET:200, 2] *= factor
    (loss,) = track_record(create_windows(frequencies_hz))[1].losses
    assert (loss.onset_ns, loss.cleared_ns) == (START_NS + (ONSET - 1) * HOUR, START_NS + 200 * HOUR)
    assert DAY <= loss.raised_ns - loss.onset_ns <= DAY + 2 * HOUR


def test_a_mode_is_not_lost_under_weak_excitation():
    assert_tracked(FREQUENCIES_HZ * np.where(IS_LATE, [1, 1, np.nan], 1), levels=np.where(IS_LATE, 0.3, 1))


def test_a_mode_that_is_often_absent_is_not_lost():
    frequencies_hz = np.tile(FREQUENCIES_HZ, (WINDOW_COUNT, 1))
    frequencies_hz[(HOURS % 24 >= 8) | (HOURS >= ONSET), 2] = np.nan
    assert_tracked(frequencies_hz)


def test_modes_are_learnt_only_in_a_reference_and_a_new_one_ends_a_loss():
    frequencies_hz = FREQUENCIES_HZ * np.where(IS_LATE, [1, 1, 0.5], 1)
    first = Period(START_NS, START_NS + 3 * DAY)
    tracked, state = track_record(create_windows(frequencies_hz), [first])
    assert tracked.shape[1] == 3
    assert [loss.cleared_ns for loss in state.losses] == [None]

    second = Period(START_NS + 7 * DAY, START_NS + 9 * DAY)
    _, state = track_record(create_windows(frequencies_hz), [first, second])
    assert [loss.cleared_ns for loss in state.losses] == [second.start]
    np.testing.assert_allclose(sorted(track.reference_hz for track in state.tracks), [2, 2.2, 2.5], rtol=0.001)


def test_storing_the_state_after_every_window_changes_nothing():
    windows = create_windows(FREQUENCIES_HZ * np.where(IS_LATE, [0.9, 0.9, np.nan], 1), 2, spurious_rate=0.3)
    state = TrackerState()
    for window in windows:
        track_window(state, window, ())
        state = deserialise_tracker_state(json.loads(json.dumps(serialise_tracker_state(state))))
    assert state == track_record(windows)[1]
    assert state.losses
