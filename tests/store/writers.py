"""The functions that the child processes of the fault tests run."""

import os
import resource
import signal
import sys
import threading
from itertools import count

import obstore
import xarray as xr

import morfast.io.loggers.formats.delimited  # noqa: F401 (the fork server imports it once for every child)
from morfast.periods import ALWAYS, Period
from morfast.pipeline.stages.ingest import stage as ingest
from morfast.store.backend.versioned_document import VersionedDocument

BARRIER_TIMEOUT_SECONDS = 120
MAX_KILL_DELAY_SECONDS = 0.002


def plan_single_file_jobs(structure):
    """Plan one ingest job for each pending file."""
    ingest.MAX_JOB_FILE_COUNT = 1
    return ingest.plan_jobs(structure.context, ALWAYS)


def ingest_until_killed(environment, structure, write_count, delay_fraction):
    """Ingest, and kill this process with SIGKILL shortly after `write_count` writes have started."""
    os.environ.update(environment)
    write_numbers = count(1)
    original_put = obstore.put

    def count_write():
        if next(write_numbers) == write_count:
            threading.Timer(MAX_KILL_DELAY_SECONDS * delay_fraction, os.kill, (os.getpid(), signal.SIGKILL)).start()

    def put_object(*arguments, **options):
        count_write()
        return original_put(*arguments, **options)

    def count_file_creation(event, arguments):
        if event == "open" and arguments[1] == "x":
            count_write()

    obstore.put = put_object
    sys.addaudithook(count_file_creation)
    for job in plan_single_file_jobs(structure):
        ingest.run_job(structure.context, job)
    raise AssertionError(f"ingest ended before it was killed at write {write_count}")


def write_concurrently(environment, structure, writer_index, barrier, retry_count):
    """Ingest every second file and publish every second window, forcing commits to collide with the other writer's."""
    os.environ.update(environment)
    original_create_version = VersionedDocument.create_version

    def create_version(versioned_document, version, document):
        # The first commit of readings only records the archive root, so the second is made to collide too.
        if version <= 2:
            barrier.wait(BARRIER_TIMEOUT_SECONDS)
        is_created = original_create_version(versioned_document, version, document)
        if not is_created:
            with retry_count.get_lock():
                retry_count.value += 1
        return is_created

    VersionedDocument.create_version = create_version
    for job in plan_single_file_jobs(structure)[writer_index::2]:
        ingest.run_job(structure.context, job)
    for index in range(writer_index, 6, 2):
        structure.context.store.get_series("shared").publish_window(Period(index, index + 1), xr.Dataset(), {})


def ingest_with_file_size_limit(structure, limit_bytes, messages):
    """Ingest while the kernel refuses writes beyond `limit_bytes` of a file, as on a full disk. Report the error."""
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit_bytes, limit_bytes))
    try:
        for job in plan_single_file_jobs(structure):
            ingest.run_job(structure.context, job)
        messages.put("no write failed")
    except Exception as error:
        messages.put(str(error))
