"""Logger files keep their identity when the archive moves or its patterns change."""

import shutil

import numpy as np
import pytest

from morfast.periods import ALWAYS
from morfast.pipeline.stages.ingest import stage as ingest
from morfast.queries import pending_files
from morfast.queries.archive_listing import RootMigration
from morfast.queries.ingest_warnings import list_ingest_warnings
from morfast.store.readings.manifest import load_file_manifest
from tests.fixtures.loggers import LoggedStructure, make_recording

ORIGINAL = make_recording()
CORRECTED = make_recording(seed=1)


@pytest.fixture
def structure(tmp_path):
    return LoggedStructure(tmp_path / "north")


@pytest.fixture(params=["current", "0.2.0"])
def first_run(request, structure, monkeypatch):
    """A function that ingests files as the current version does, or as 0.2.0 did."""

    def run_ingest(**contents):
        with monkeypatch.context() as patch:
            if request.param == "0.2.0":
                disable_name_migration(patch)
            return structure.run_ingest(**contents)

    return run_ingest


def disable_name_migration(patch):
    """Make ingest behave as in 0.2.0, which neither recorded the archive root nor recognised old names."""
    patch.setattr(pending_files, "plan_root_migration", lambda listing, *_: RootMigration(listing.root, listing.root))
    patch.setattr(ingest, "find_aliases", lambda listing, records, names: {name: [] for name in names})
    patch.setattr(ingest, "set_archive_root", lambda *_: None)


def add_pattern(structure, directory_name):
    structure.settings["archives"].append(f"{structure.directory}/{directory_name}/*.csv")


def list_file_names(structure):
    return sorted(load_file_manifest(structure.context.store.readings_log))


def test_a_moved_archive_is_not_read_again(structure, first_run, tmp_path):
    first_run(one=ORIGINAL)
    shutil.copytree(structure.directory, tmp_path / "moved")
    assert ingest.plan_jobs(LoggedStructure(tmp_path / "moved").context, ALWAYS) == []


@pytest.mark.parametrize("is_moved", [False, True])
def test_a_correction_is_stored_after_a_pattern_is_added(structure, first_run, tmp_path, is_moved):
    first_run(strain=ORIGINAL)
    if is_moved:
        structure = LoggedStructure(structure.directory.rename(tmp_path / "moved"))
    add_pattern(structure, "extra")
    assert structure.count_pending_files() == 0
    structure.run_ingest()
    assert list_file_names(structure) == ["logger/strain.csv"]
    structure.run_ingest(strain=CORRECTED)
    structure.assert_stored(CORRECTED)
    assert list_ingest_warnings(structure.context) == []


def test_a_correction_is_stored_in_the_run_that_adds_a_pattern(structure, first_run):
    first_run(strain=ORIGINAL)
    add_pattern(structure, "extra")
    structure.run_ingest(strain=CORRECTED)
    structure.assert_stored(CORRECTED)
    assert list_ingest_warnings(structure.context) == []


def test_a_pattern_can_be_removed_and_restored_without_reading_a_file_again(structure, first_run):
    later = make_recording(seed=2).shift_hours(1)
    add_pattern(structure, "extra")
    first_run(**{"strain": ORIGINAL, "../extra/later": later})
    structure.settings["archives"].pop()
    assert structure.count_pending_files() == 0
    structure.run_ingest()
    assert list_file_names(structure) == ["../extra/later.csv", "strain.csv"]
    add_pattern(structure, "extra")
    assert structure.count_pending_files() == 0
    structure.run_ingest(strain=CORRECTED)
    structure.assert_stored(CORRECTED.append_rows(later))
    assert ingest.plan_jobs(structure.context, ALWAYS) == []


def test_deleted_and_rejected_files_and_conflicts_are_renamed_too(structure, first_run):
    first_run(**{"strain": ORIGINAL, "strain-corrected": CORRECTED, "invalid": "not a table\n"})
    structure.get_path("strain").unlink()
    add_pattern(structure, "extra")
    (problem,) = structure.run_ingest()
    assert problem.startswith("rejected logger/invalid.csv: ")
    (conflict,) = list_ingest_warnings(structure.context)
    assert conflict.startswith("logger/strain.csv: conflict")
    structure.run_ingest(**{"strain-corrected": make_recording(seed=2)})
    structure.assert_stored(make_recording(seed=2))


def test_a_new_file_may_take_the_former_name_of_another(structure, first_run):
    other_gauges = make_recording(channels="xy", seed=2)
    first_run(strain=ORIGINAL)
    structure.settings["archives"].append(f"{structure.directory}/*.csv")
    structure.run_ingest(**{"../strain": other_gauges})
    structure.assert_stored(ORIGINAL)
    structure.assert_stored(other_gauges)


def test_a_deleted_file_is_not_replaced_by_a_namesake_with_other_channels(structure, first_run):
    other_gauges = make_recording(channels="xy", seed=2)
    first_run(strain=ORIGINAL)
    structure.get_path("strain").unlink()
    add_pattern(structure, "extra")
    structure.run_ingest(**{"../extra/strain": other_gauges})
    structure.assert_stored(ORIGINAL)
    structure.assert_stored(other_gauges)


@pytest.mark.parametrize("pattern_change", ["added", "removed"])
def test_a_file_that_0_2_0_stored_under_two_names_can_be_corrected(structure, monkeypatch, pattern_change):
    earlier = make_recording(seed=2).shift_hours(-1)
    pattern_lists = [structure.settings["archives"], [*structure.settings["archives"], f"{structure.directory}/x/*"]]
    if pattern_change == "removed":
        pattern_lists.reverse()
    structure.write_files(**{"deleted": earlier, "strain": ORIGINAL, "../x/later": ORIGINAL.shift_hours(1)})
    with monkeypatch.context() as patch:
        disable_name_migration(patch)
        for patterns in pattern_lists:
            structure.settings["archives"] = patterns
            structure.run_ingest()
            structure.get_path("deleted").unlink(missing_ok=True)
    assert {"strain.csv", "logger/strain.csv"} <= set(list_file_names(structure))
    assert ingest.plan_jobs(structure.context, ALWAYS) == []

    # A missing value would be filled from the copy under the old name if that copy remained.
    corrected = CORRECTED[:]
    corrected.values[5, 0] = np.nan
    structure.run_ingest(strain=corrected)
    structure.assert_stored(earlier.append_rows(corrected).append_rows(ORIGINAL.shift_hours(1)))
    assert list_ingest_warnings(structure.context) == []


def test_a_character_class_in_the_shared_directory_causes_no_migration(structure, first_run):
    structure.settings["archives"] = [f"{structure.directory}/[kl]ogger/*.csv"]
    first_run(strain=ORIGINAL)
    assert ingest.plan_jobs(structure.context, ALWAYS) == []


@pytest.mark.parametrize(
    ("root", "name", "other_root", "other_name"),
    [
        ("/data/north/", "a.csv", "/data/", "north/a.csv"),
        ("/data/", "south/a.csv", "/data/north/", "../south/a.csv"),
        ("s3://bucket/north/", "a.csv", "", "s3://bucket/north/a.csv"),
        ("", "/data/a.csv", "s3://bucket/", "../../..//data/a.csv"),
        ("/fleet/../data/", "a.csv", "/fleet/", "../data/a.csv"),
        ("C:/data/north/", "a.csv", "C:/data/", "north/a.csv"),
    ],
)
def test_names_convert_between_roots_in_both_directions(root, name, other_root, other_name):
    assert RootMigration(root, other_root).convert_name(name) == other_name
    assert RootMigration(other_root, root).convert_name(other_name) == name
