"""Job functions for the tests of the local executor, in a module that worker processes can import."""

import logging
import os
import sys
import time
from functools import partial
from pathlib import Path

from morfast.pipeline.jobs import Job
from morfast.pipeline.local_executor import LocalExecutor
from morfast.pipeline.runner import RunResult

TIMEOUT_SECONDS = 120


def run_job_once_worker_runs(parent_pid, marker_path, job, should_crash=False):
    """Block until a worker has started a job, and then report the job's name and process as its problem."""
    if os.getpid() != parent_pid:
        logging.getLogger("morfast.tests").warning("job %s ran in a worker", job.inputs["name"])
        marker_path.touch()
        if should_crash:
            os._exit(1)
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not marker_path.exists() and time.monotonic() < deadline:
        time.sleep(0.01)
    return RunResult(job_count=1, problems=[f"{job.inputs['name']} {os.getpid()}"])


def run_slow_job(marker_directory, job):
    """Create a file named after the job, and sleep for longer than any test waits."""
    (marker_directory / job.inputs["name"]).touch()
    time.sleep(10 * TIMEOUT_SECONDS)


def run_slow_jobs(marker_directory):
    """Run one slow job here and one in a worker, and exit on Ctrl-C as the command line does."""
    jobs = [Job(inputs={"name": name}) for name in ("parent", "worker")]
    try:
        with LocalExecutor([], process_count=2) as executor:
            list(executor.execute_jobs(partial(run_slow_job, marker_directory), jobs))
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    run_slow_jobs(Path(sys.argv[1]))
