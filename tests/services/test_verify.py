"""`morfast verify` and its repairs."""

import shutil

import pytest
from typer.testing import CliRunner

from morfast.cli.main import app
from morfast.context import select_structures
from morfast.errors import InputError
from morfast.periods import ALWAYS, LATEST
from morfast.pipeline.runner import run_stages
from morfast.queries.outdated_results import find_outdated_cause
from morfast.services.verify import VerificationResult, verify_structure
from morfast.settings.loading import load_fleet
from morfast.store import compute_fingerprint
from morfast.store.backend import transaction_log
from morfast.store.garbage_collection import collect_garbage, compact_store
from morfast.store.readings import recovery
from tests.fixtures.beams import BeamFleet, get_modification_times
from tests.fixtures.damage import clear_process_state, flip_byte
from tests.fixtures.loggers import LoggedStructure, make_coarse_recording, make_recording
from tests.test_released import extract_archive


def ingest_parts(structure, recording, keep_files=False):
    """Ingest three files in commits 2 to 4. The second lies across the boundary of two windows."""
    row_count = len(recording) // 3 + 1
    for index in range(3):
        structure.run_ingest(**{f"part{index}": recording[index * row_count : (index + 1) * row_count]})
        if not keep_files:
            structure.get_path(f"part{index}").unlink()


def repair_structure(context):
    """Check that verification finds a fault and writes nothing, and that a repair leaves none."""
    clear_process_state()
    faults = verify_structure(context).faults
    assert faults
    result = verify_structure(context, repair=True)
    assert (result.faults, result.errors) == (faults, [])
    clear_process_state()
    assert verify_structure(context).faults == []
    return result


@pytest.fixture
def structure(tmp_path):
    return LoggedStructure(tmp_path)


@pytest.mark.parametrize(
    ("version", "keep_files", "recording"),
    [
        (1, False, make_recording()),
        (2, False, make_recording(600)),
        (3, False, make_recording()),
        (4, False, make_coarse_recording(30)),
        (4, True, make_recording()),
    ],
)
def test_the_readings_of_a_lost_commit_are_recovered(structure, tmp_path, version, keep_files, recording):
    ingest_parts(structure, recording, keep_files)
    (tmp_path / f"store/north/readings/log/{version:010}.json").unlink()
    result = repair_structure(structure.context)
    assert f"{version:010}.json: is missing" in result.faults[0]
    assert result.losses == []
    assert not keep_files or not any("recovered" in repair for repair in result.repairs)
    later = recording.shift_hours(1)
    structure.run_ingest(later=later)
    collect_garbage(structure.context.store, 0)
    clear_process_state()
    structure.assert_stored(recording.append_rows(later))


@pytest.mark.parametrize("is_compacted", [False, True])
def test_the_readings_of_a_wholly_lost_journal_are_recovered(structure, tmp_path, monkeypatch, is_compacted):
    monkeypatch.setattr(transaction_log, "MIN_CHECKPOINT_INTERVAL", 4)
    recording = make_recording()
    ingest_parts(structure, recording)
    if is_compacted:
        compact_store(structure.context.store, 0)
    for path in (tmp_path / "store/north/readings").rglob("*.json"):
        if "windows" not in path.parts:
            path.write_text("{}") if is_compacted else path.unlink()
    if not is_compacted:
        collect_garbage(structure.context.store, 0)
    repair_structure(structure.context)
    structure.assert_stored(recording)


def test_an_interrupted_repair_is_resumed(structure, tmp_path, monkeypatch):
    recording = make_recording()
    ingest_parts(structure, recording)
    (tmp_path / "store/north/readings/log/0000000004.json").write_text("{}")
    clear_process_state()

    def fail_recovery(*arguments):
        raise OSError("the disk is full")

    with monkeypatch.context() as patch:
        patch.setattr(recovery, "recover_queued_groups", fail_recovery)
        assert verify_structure(structure.context, repair=True).errors == ["the disk is full"]
    collect_garbage(structure.context.store, 0)
    assert "a repair did not finish" in repair_structure(structure.context).faults[0]
    structure.assert_stored(recording)


@pytest.mark.parametrize("keep_file", [True, False])
def test_damaged_readings_are_read_again_or_reported_lost_and_their_group_stays(structure, tmp_path, keep_file):
    recording = make_recording(100)
    structure.run_ingest(only=recording)
    if not keep_file:
        structure.get_path("only").unlink()
    (chunk_path,) = tmp_path.glob("store/north/readings/windows/*/reading/c*")
    flip_byte(chunk_path, -10)
    damaged_content = chunk_path.read_bytes()
    result = repair_structure(structure.context)
    collect_garbage(structure.context.store, 0)
    assert chunk_path.read_bytes() == damaged_content
    if not keep_file:
        assert len(result.losses) == 1
        assert "only.csv from 2026-03-01T23:59:40" in result.losses[0]
        readings = structure.load_readings()
        assert "b" not in readings
        assert readings["a"].to_numpy().tolist() == recording.values[:, 0].tolist()
        structure.run_ingest(only=recording)
    assert not keep_file or result.losses == []
    structure.assert_stored(recording)


def test_a_damaged_acknowledgement_is_skipped_and_left_as_it_is(structure, tmp_path):
    document = structure.context.store.get_document("acknowledgements")
    for note in "abc":
        document.append_version({"note": note})
    path = tmp_path / "store" / document.get_key(2)
    path.write_text('{"note": "b')
    assert repair_structure(structure.context).losses == [f"the content of {path}"]
    assert path.read_text() == '{"note": "b'
    assert document.list_versions() == [{"note": "a"}, {"note": "c"}]


def test_rows_that_are_not_windows_are_no_fault(structure):
    log = structure.context.store.get_series("baseline").log
    log.commit_changes(lambda _: {"deferred": {"key": {"start": 0}}, "clean": {"before": 1}})
    assert verify_structure(structure.context) == VerificationResult()


def test_the_command_names_each_fault_and_continues_after_a_bad_structure(tmp_path):
    fleet_file = extract_archive("0.2.0", tmp_path) / "fleet" / "fleet.yaml"
    store_directory = fleet_file.with_name("store")
    modification_times = get_modification_times(store_directory)
    result = CliRunner().invoke(app, ["verify", str(fleet_file)])
    assert (result.exit_code, result.output.count(": intact")) == (0, 4), result.output
    assert get_modification_times(store_directory) == modification_times

    record_path = store_directory / "beam/readings/log/0000000001.json"
    record_path.write_text("{}")
    chunk_path = next(store_directory.glob("deck/series/estimates/windows/*/mean/c*"))
    flip_byte(chunk_path)
    clear_process_state()
    result = CliRunner().invoke(app, ["verify", str(fleet_file)])
    assert (result.exit_code, result.output.count(": intact")) == (1, 2), result.output
    assert f"{record_path}: is empty" in result.output
    assert f"{chunk_path}: fails its checksum" in result.output


@pytest.fixture(scope="module")
def processed_beam(tmp_path_factory):
    fleet = BeamFleet(tmp_path_factory.mktemp("beam"), sample_rate_hz=1).write_fleet()
    (context,) = select_structures(load_fleet(fleet.fleet_file))
    assert run_stages(context).problems == []
    return fleet.directory


@pytest.fixture
def beam(processed_beam, tmp_path):
    shutil.copytree(processed_beam, tmp_path, dirs_exist_ok=True)
    return select_structures(load_fleet(tmp_path / "fleet.yaml"))[0]


def fingerprint_results(context):
    """Hash the content of windows. Their own fingerprints also cover the model's version number."""
    series = map(context.store.get_series, ["conditioned", "baseline", "envelope", "estimates", "assessment"])
    return [compute_fingerprint(item.load_window(window)) for item in series for window in item.list_windows()]


def is_outdated(context):
    return find_outdated_cause(context, ALWAYS, 0, LATEST) is not None


def test_a_run_replaces_a_damaged_window_and_a_deleted_model(beam, tmp_path):
    expected = fingerprint_results(beam)
    assert not is_outdated(beam)
    flip_byte(next(tmp_path.glob("store/beam/series/conditioned/windows/*/response/c*")))
    with pytest.raises(InputError, match="the store is damaged"):
        beam.store.get_series("conditioned").load_period()
    assert is_outdated(beam)
    assert run_stages(beam).problems == []
    assert not is_outdated(beam)
    next(tmp_path.glob("store/beam/blobs/*_model*")).unlink()
    assert is_outdated(beam)
    assert run_stages(beam).problems == []
    assert fingerprint_results(beam) == expected
    assert verify_structure(beam).faults == []


def test_a_repair_and_a_run_restore_every_kind_of_result(beam, tmp_path):
    expected = fingerprint_results(beam)
    directory = tmp_path / "store/beam"
    (directory / "series/conditioned/log/0000000001.json").unlink()
    (directory / "alarms/log/0000000001.json").write_text("")
    shutil.rmtree(directory / "series/envelope")
    flip_byte(next(directory.glob("series/assessment/windows/*/peak/c*")))
    flip_byte(next(directory.glob("blobs/*_model*")))
    result = repair_structure(beam)
    assert (len(result.faults), result.losses) == (5, [])
    assert run_stages(beam).problems == []
    assert fingerprint_results(beam) == expected
