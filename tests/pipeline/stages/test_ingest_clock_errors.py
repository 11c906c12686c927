"""Stray timestamps, and recordings that have the same times."""

import numpy as np
import pytest

from morfast.assessment.verdict import CheckOutcome
from morfast.periods import ALWAYS, DAY, SECOND, Period
from morfast.queries.displaced_readings import list_displaced_responses
from morfast.queries.findings import evaluate_period
from morfast.queries.record_extent import get_record_period
from tests.fixtures.loggers import LoggedStructure, SimulatedRecording, make_coarse_recording, make_recording

RECORDING = make_recording(step_ns=SECOND)


@pytest.fixture
def structure(tmp_path):
    return LoggedStructure(tmp_path)


def misdate_rows(recording, rows, date):
    timestamps = recording.timestamps.copy()
    timestamps[rows] += np.datetime64(date, "ns") - timestamps[rows][0]
    return SimulatedRecording(timestamps, recording.values)


def get_logged_period(recording):
    return Period(int(recording.timestamps[0].astype(np.int64)), int(recording.timestamps[-1].astype(np.int64)) + 1)


def add_excursion(recording):
    changed = recording[:]
    changed.values[200:205] += 20
    return changed


@pytest.mark.parametrize("date", ["1970-01-01", "2026-03-01T12:00", "2026-06-01", "2099-01-01"])
@pytest.mark.parametrize("rows", [slice(200, 201), slice(200, 230)], ids=["one row", "a run"])
def test_rows_out_of_sequence_take_the_times_between_their_neighbours(structure, rows, date):
    structure.run_ingest(one=misdate_rows(RECORDING, rows, date))
    structure.assert_stored(RECORDING)


def test_a_row_out_of_sequence_within_a_coarse_timestamp_takes_that_timestamp(structure):
    recording = make_coarse_recording(jitter=0)
    structure.run_ingest(one=misdate_rows(recording, slice(205, 206), "1970-01-01"))
    structure.assert_stored(recording)


@pytest.mark.parametrize("date", ["1970-01-01", "2026-06-01", "2099-01-01"])
@pytest.mark.parametrize("row", [0, len(RECORDING) - 1])
def test_a_stray_end_row_is_stored_outside_the_record_until_it_is_corrected(structure, row, date):
    structure.run_ingest(one=misdate_rows(RECORDING, slice(row, row + 1), date))
    assert structure.load_readings().sizes["time"] == len(RECORDING)
    assert get_record_period(structure.context) == get_logged_period(RECORDING[np.arange(len(RECORDING)) != row])
    structure.run_ingest(one=RECORDING)
    np.testing.assert_array_equal(structure.load_readings()["time"], RECORDING.timestamps)


def test_a_stray_row_in_a_file_of_its_own_is_outside_the_record(structure):
    structure.run_ingest(one=RECORDING, two=RECORDING[:1].shift_hours(-2000))
    assert get_record_period(structure.context) == get_logged_period(RECORDING)


def test_the_first_rows_after_an_outage_survive_a_rotation_and_join_the_record(structure):
    resumed = RECORDING.shift_hours(2000)
    structure.run_ingest(current=RECORDING.append_rows(resumed[:3]))
    structure.run_ingest(current=resumed[3:])
    structure.assert_stored(RECORDING.append_rows(resumed))


def test_a_late_manual_reading_is_no_stray_but_one_of_1970_is(structure):
    weekly = make_recording(20, 7 * DAY)
    late = weekly[-1:].shift_hours(24 * 100)
    structure.run_ingest(history=misdate_rows(weekly, slice(0, 1), "1970-01-01"), late=late)
    assert get_record_period(structure.context) == get_logged_period(weekly[1:].append_rows(late))


@pytest.mark.parametrize(
    "files",
    [
        {"copy": add_excursion(RECORDING)[100:]},
        {"rounded": SimulatedRecording(RECORDING.timestamps, add_excursion(RECORDING).values.round(1))},
        {"one": RECORDING},
        {"one": RECORDING[:300]},
    ],
    ids=["identical", "rounded", "corrected", "corrected and truncated"],
)
def test_one_recording_that_is_delivered_twice_displaces_nothing(structure, files):
    structure.run_ingest(one=add_excursion(RECORDING))
    structure.run_ingest(**files)
    assert list_displaced_responses(structure.context, ALWAYS) == []


def test_a_file_that_is_rotated_with_its_clock_set_back_loses_no_excursion(structure):
    structure.run_ingest(current=add_excursion(RECORDING))
    # The new recording covers the whole of the old one's second window.
    second = make_recording(600, SECOND, seed=1)[10:]
    structure.run_ingest(current=second[:100])
    structure.run_ingest(current=second)
    assert max(item.range_excesses["a"] for item in list_displaced_responses(structure.context, ALWAYS)) > 1


@pytest.mark.parametrize("is_one_file", [False, True])
@pytest.mark.parametrize("has_excursion", [False, True])
def test_without_a_model_only_a_displaced_excursion_calls_for_a_review(structure, is_one_file, has_excursion):
    first = add_excursion(RECORDING) if has_excursion else RECORDING
    second = SimulatedRecording(RECORDING.timestamps, make_recording(seed=1).values)[100:]
    if is_one_file:
        structure.run_ingest(one=first.append_rows(second))
    else:
        structure.run_ingest(two=second)
        structure.run_ingest(one=first)
    findings = evaluate_period(structure.context, ALWAYS, get_logged_period(RECORDING).end)
    detections = [
        item for check in findings.checks if check.outcome == CheckOutcome.FAILED for item in check.detections
    ]
    expected = [("displaced", True)] if has_excursion else []
    assert [(item.cause, item.needs_acknowledgement) for item in detections] == expected
