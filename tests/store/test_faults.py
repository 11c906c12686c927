"""Kills, races and a full disk, with real processes. The writers bypass the lock that serialises local runs."""

import multiprocessing
import os
import signal

import numpy as np
import pytest

from morfast.store.garbage_collection import collect_garbage
from tests.fixtures.loggers import LoggedStructure, make_coarse_recording
from tests.store import writers

RECORDING = make_coarse_recording(duration_seconds=100)
FILE_ROW_COUNT = 167
OVERLAP_ROW_COUNT = 13


def write_overlapping_files(structure):
    """Write the recording as files, of which every second one repeats the end of the previous one."""
    for index, start in enumerate(range(0, len(RECORDING), FILE_ROW_COUNT)):
        overlap = OVERLAP_ROW_COUNT if index % 2 else 0
        structure.write_files(**{f"part{index:02}": RECORDING[start - overlap : start + FILE_ROW_COUNT]})


@pytest.fixture(scope="module")
def processes():
    """A multiprocessing context that forks from a process that has imported everything but has started no thread."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["tests.store.writers"])
    return context


@pytest.fixture(params=["disk", "s3"])
def structure(request, tmp_path):
    store_location = request.getfixturevalue("s3").create_location() if request.param == "s3" else None
    structure = LoggedStructure(tmp_path / "faulty", store_location)
    write_overlapping_files(structure)
    return structure


@pytest.fixture(scope="module")
def expected_fingerprints(tmp_path_factory):
    """The windows of a run with no faults."""
    structure = LoggedStructure(tmp_path_factory.mktemp("reference"))
    write_overlapping_files(structure)
    structure.run_ingest()
    return structure.list_fingerprints()


def assert_rerun_recovers(structure, expected_fingerprints):
    assert structure.run_ingest() == []
    store = structure.context.store
    collect_garbage(store, older_than_ns=0)
    structure.assert_stored(RECORDING)
    assert structure.list_fingerprints() == expected_fingerprints
    # Objects are listed, because SeaweedFS lists a directory for a while after its last object is deleted.
    group_names = {key.split("/")[3] for key in store.objects.list_object_sizes("north/readings/windows")}
    assert len(group_names) == len(expected_fingerprints)


def test_the_store_survives_25_kills_at_random_times(processes, structure, expected_fingerprints):
    rng = np.random.default_rng(0)
    for _ in range(25):
        arguments = (dict(os.environ), structure, rng.integers(1, 20), rng.random())
        process = processes.Process(target=writers.ingest_until_killed, args=arguments)
        process.start()
        process.join()
        assert process.exitcode == -signal.SIGKILL
        assert np.isin(structure.load_readings().get("a", []), RECORDING.values).all()
    assert structure.list_fingerprints(), "no writer committed before it was killed"
    assert_rerun_recovers(structure, expected_fingerprints)


def test_two_racing_writers_lose_no_commit(processes, structure, expected_fingerprints):
    barrier = processes.Barrier(2)
    retry_count = processes.Value("i", 0)
    children = []
    for writer_index in range(2):
        arguments = (dict(os.environ), structure, writer_index, barrier, retry_count)
        children.append(processes.Process(target=writers.write_concurrently, args=arguments))
        children[-1].start()
    for child in children:
        child.join()
    assert [child.exitcode for child in children] == [0, 0]
    assert retry_count.value >= 4
    assert structure.count_pending_files() == 0
    assert len(structure.context.store.get_series("shared").list_windows()) == 6
    assert_rerun_recovers(structure, expected_fingerprints)


@pytest.mark.parametrize("limit_bytes", [5, 700, 3000, 9000])
def test_the_store_survives_a_partial_write(processes, tmp_path, expected_fingerprints, limit_bytes):
    structure = LoggedStructure(tmp_path)
    write_overlapping_files(structure)
    messages = processes.SimpleQueue()
    process = processes.Process(target=writers.ingest_with_file_size_limit, args=(structure, limit_bytes, messages))
    process.start()
    process.join()
    assert "cannot write to the store" in messages.get()
    assert_rerun_recovers(structure, expected_fingerprints)
