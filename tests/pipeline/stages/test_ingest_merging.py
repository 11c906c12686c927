"""Merging of logger files that are split, overlapping, growing, truncated or in conflict."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from morfast.periods import SECOND
from morfast.queries.ingest_warnings import list_ingest_warnings
from tests.fixtures.loggers import (
    START_TIME,
    LoggedStructure,
    SimulatedRecording,
    make_coarse_recording,
    make_recording,
)

RECORDINGS = {"fine": make_recording(), "coarse": make_coarse_recording()}


@pytest.fixture
def structure(tmp_path):
    return LoggedStructure(tmp_path)


def list_conflicts(structure):
    return [warning for warning in list_ingest_warnings(structure.context) if ": conflict: " in warning]


@pytest.mark.parametrize("overlap", [0, 1, 25])
def test_a_recording_split_within_a_timestamp_is_stored_as_if_unsplit(tmp_path, overlap):
    recording = make_coarse_recording()
    reference = LoggedStructure(tmp_path / "reference")
    reference.run_ingest(one=recording)
    boundary = int(np.searchsorted(recording.timestamps, START_TIME + np.timedelta64(20, "s")))
    near_boundary = [boundary + offset for offset in (-1, 0, 1, 8, 19)]
    for split_index in [1, 2, 19, 45, *near_boundary, len(recording) - 30, len(recording) - 1]:
        structure = LoggedStructure(tmp_path / str(split_index))
        deliveries = [{"early": recording[:split_index]}, {"also_late": recording[max(split_index - overlap, 0) :]}]
        if split_index % 2 == 0:
            deliveries.reverse()
        for files in deliveries:
            assert structure.run_ingest(**files) == []
        structure.assert_stored(recording)
        assert structure.list_fingerprints() == reference.list_fingerprints(), split_index
        assert list_conflicts(structure) == []


@pytest.mark.parametrize(("split_index", "overlap"), [(607, 0), (607, 1), (607, 5), (619, 0), (601, 0)])
def test_a_constant_signal_is_split_without_loss(structure, split_index, overlap):
    recording = SimulatedRecording(make_coarse_recording(jitter=0).timestamps, np.full((1400, 2), 1.5))
    structure.run_ingest(one=recording[:split_index], two=recording[split_index - overlap :])
    structure.assert_stored(recording)


@settings(max_examples=15)
@given(st.data(), st.sampled_from(list(RECORDINGS.values())))
def test_any_splits_overlaps_and_order_give_the_same_store(tmp_path_factory, data, recording):
    multiples = sorted(data.draw(st.sets(st.integers(1, len(recording) // 45 - 1), max_size=3)))
    boundaries = [0, *(45 * multiple for multiple in multiples), len(recording)]
    parts = []
    for start, end in itertools.pairwise(boundaries):
        overlap = data.draw(st.integers(0, 60))
        parts.append(recording[max(start - overlap, 0) : end])
    structure = LoggedStructure(tmp_path_factory.mktemp("splits"))
    stems = data.draw(st.permutations("abcd"))
    for stem, part in data.draw(st.permutations(list(zip(stems, parts, strict=False)))):
        structure.run_ingest(**{stem: part})
    structure.assert_stored(recording)


@pytest.mark.parametrize("recording", RECORDINGS.values(), ids=RECORDINGS)
def test_a_growing_file_leaves_only_its_final_content(structure, recording):
    for character_count in [45, 100, 151, 2000, *range(9000, 9045, 4), len(recording.csv_text)]:
        structure.run_ingest(live=recording.csv_text[:character_count])
    structure.assert_stored(recording)
    assert list_conflicts(structure) == []


@pytest.mark.parametrize("recording", RECORDINGS.values(), ids=RECORDINGS)
def test_a_truncated_number_does_not_override_the_complete_one(structure, recording):
    structure.run_ingest(z_truncated=recording[:305].csv_text[:-3], resent=recording[290:])
    structure.assert_stored(recording)


def test_an_overwritten_or_truncated_file_loses_no_samples(structure):
    recording = make_coarse_recording()
    for part in [recording[:407], recording[:100], recording[407:900], recording[800:], recording[1300:]]:
        structure.run_ingest(current=part)
    structure.assert_stored(recording)


def test_a_corrected_file_replaces_its_old_rows(structure):
    recording = make_recording()
    structure.run_ingest(one=recording)
    corrected = recording[np.r_[:50, 60:400]]
    corrected.values[5, 0] = 99
    corrected.values[300, 1] = np.nan
    structure.run_ingest(one=corrected)
    structure.assert_stored(corrected)


@pytest.mark.parametrize("stems", [("day", "day-corrected"), ("day-corrected", "day")])
def test_the_last_name_wins_a_conflict_in_any_order_and_the_conflict_is_reported(structure, caplog, stems):
    original = make_recording()
    correction = original[100:300]
    correction.values[10:13, 1] = 7
    correction.values[20, 0] = np.nan
    expected = original[:]
    expected.values[110:113, 1] = 7
    contents = {"day": original, "day-corrected": correction}
    for stem in stems:
        assert structure.run_ingest(**{stem: contents[stem]}) == []
    structure.assert_stored(expected)
    (conflict,) = list_conflicts(structure)
    assert conflict.startswith("day.csv: conflict: 3 of its values")
    assert "b at 2026-03-01T23:59:51Z" in conflict
    assert conflict in caplog.text

    # The overridden values can be restored even after their file is deleted.
    structure.get_path("day").unlink()
    structure.run_ingest(**{"day-corrected": original[100:300]})
    structure.assert_stored(original)
    assert list_conflicts(structure) == []


def test_added_columns_a_second_logger_and_a_changed_rate_are_merged(structure):
    wide = make_recording(channels="abc")
    narrow = SimulatedRecording(wide.timestamps, wide.values[:, :2])
    second_logger = make_recording(channels="x", seed=1)
    faster = make_recording(step_ns=SECOND // 20, start=START_TIME + np.timedelta64(40, "s"), seed=2)
    structure.run_ingest(one=narrow[:150], two=wide[120:], three=faster, second_logger=second_logger)
    readings = structure.load_readings()
    assert [series.step_ns for series in structure.context.store.list_raw_series()] == [SECOND // 20, SECOND // 10]
    np.testing.assert_array_equal(readings["time"], np.r_[wide.timestamps, faster.timestamps])
    np.testing.assert_array_equal(readings["a"], np.r_[wide.values[:, 0], faster.values[:, 0]])
    np.testing.assert_array_equal(readings["c"].dropna("time"), wide.values[120:, 2])
    np.testing.assert_array_equal(readings["x"][:400], second_logger.values[:, 0])
