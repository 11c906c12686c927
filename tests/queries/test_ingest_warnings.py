"""The query for conflicts and other warnings about stored logger files."""

import subprocess
import sys

import pytest

from morfast.periods import Period, parse_time
from morfast.queries.ingest_warnings import MAX_WARNING_COUNT, list_ingest_warnings
from tests.fixtures.loggers import LoggedStructure, make_recording


@pytest.fixture
def structure(tmp_path):
    return LoggedStructure(tmp_path)


def test_a_conflict_is_listed_after_later_runs_and_totalled_over_windows(structure):
    structure.run_ingest(first=make_recording(), second=make_recording(seed=1))
    structure.run_ingest(later=make_recording().shift_hours(24))
    (warning,) = list_ingest_warnings(structure.context)
    assert warning.startswith("first.csv: conflict: 800 of its values")
    assert "first a at 2026-03-01T23:59:40Z" in warning
    assert list_ingest_warnings(structure.context, Period(start=parse_time("2026-03-02T12:00"))) == []


def test_a_reader_warning_is_listed_until_the_file_is_corrected(structure):
    recording = make_recording()
    structure.run_ingest(one=recording.append_rows(recording[390:]))
    (warning,) = list_ingest_warnings(structure.context)
    assert warning.startswith("one.csv: ")
    structure.run_ingest(one=recording)
    assert list_ingest_warnings(structure.context) == []


def test_the_number_of_warnings_is_bounded(structure):
    structure.run_ingest(**{f"{seed:02}": make_recording(seed=seed) for seed in range(MAX_WARNING_COUNT + 4)})
    warnings = list_ingest_warnings(structure.context)
    assert warnings[MAX_WARNING_COUNT:] == ["and 3 more warnings about logger files"]


def test_the_query_does_not_import_numpy(structure):
    structure.run_ingest(first=make_recording(), second=make_recording(seed=1))
    script = """
import sys
from morfast.context import StructureContext
from morfast.queries.ingest_warnings import list_ingest_warnings
from morfast.settings.fleet import StructureSettings

context = StructureContext("north", StructureSettings(timezone="UTC", archives=["logger/*.csv"]), sys.argv[1])
assert len(list_ingest_warnings(context)) == 1
assert "numpy" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script, structure.store_location], check=True)
