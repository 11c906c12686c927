"""Sharing jobs between the calling process and a process pool."""

import multiprocessing
import os
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import psutil
import pytest

from morfast.pipeline.jobs import Job
from morfast.pipeline.local_executor import LocalExecutor
from morfast.pipeline.runner import RunResult
from tests.flows.processes import is_alive, wait_until
from tests.pipeline.worker_jobs import run_job_once_worker_runs

JOBS = [Job(inputs={"name": name}) for name in "abcde"]


@pytest.fixture
def executor():
    with LocalExecutor([], process_count=2) as executor:
        yield executor


def execute_shared_jobs(executor, marker_path, should_crash=False):
    """Run five jobs, the first of which lasts until a worker has started another."""
    run_job = partial(run_job_once_worker_runs, os.getpid(), marker_path, should_crash=should_crash)
    return list(executor.execute_jobs(run_job, JOBS))


def count_processes(results):
    return len({result.problems[0].split()[1] for result in results})


def test_each_job_runs_once_in_this_process_or_a_worker(executor, tmp_path):
    results = execute_shared_jobs(executor, tmp_path / "marker")
    assert sorted(result.problems[0].split()[0] for result in results) == list("abcde")
    assert count_processes(results) == 2


def test_a_worker_returns_its_log_records(executor, tmp_path):
    results = execute_shared_jobs(executor, tmp_path / "marker")
    assert "job b ran in a worker" in [record.getMessage() for result in results for record in result.log_records]


def test_a_worker_imports_nothing_from_the_working_directory(executor, tmp_path, monkeypatch):
    (tmp_path / "signal.py").write_text("raise SystemExit('a script of the user')")
    monkeypatch.chdir(tmp_path)
    assert count_processes(execute_shared_jobs(executor, tmp_path / "marker")) == 2


def test_a_single_job_starts_no_process(executor):
    existing_children = set(multiprocessing.active_children())
    assert list(executor.execute_jobs(lambda job: RunResult(job_count=1), JOBS[:1])) == [RunResult(job_count=1)]
    assert set(multiprocessing.active_children()) <= existing_children


def test_a_long_single_job_starts_the_workers_for_later_stages():
    existing_children = set(multiprocessing.active_children())

    def run_job_until_worker_exists(job):
        wait_until(lambda: set(multiprocessing.active_children()) - existing_children)
        return RunResult(job_count=1)

    with LocalExecutor(["ingest", "alarms"], process_count=2) as executor:
        assert list(executor.execute_jobs(run_job_until_worker_exists, JOBS[:1])) == [RunResult(job_count=1)]


def test_a_dead_worker_fails_only_its_job_and_is_replaced(executor, tmp_path):
    results = execute_shared_jobs(executor, tmp_path / "first-marker", should_crash=True)
    assert sum(result.job_count for result in results) == 4
    assert [result.retryable for result in results if result.failed] == [True]
    assert count_processes(execute_shared_jobs(executor, tmp_path / "second-marker")) == 2


@pytest.fixture
def slow_run(tmp_path):
    """A process in its own group that runs one slow job itself and one in a worker."""
    with subprocess.Popen(
        [sys.executable, "-m", "tests.pipeline.worker_jobs", tmp_path],
        cwd=Path(__file__).parents[2],
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        yield process
        process.kill()


@pytest.mark.parametrize("started_job", ["parent", "worker"])
def test_ctrl_c_stops_every_process_at_once_without_output(slow_run, tmp_path, started_job):
    wait_until((tmp_path / started_job).exists, slow_run)
    os.killpg(slow_run.pid, signal.SIGINT)
    # The pipe closes only when the workers, which inherit it, have exited too.
    _, stderr = slow_run.communicate(timeout=30)
    assert stderr == ""
    assert slow_run.returncode == 130


def test_workers_exit_when_their_parent_is_killed(slow_run, tmp_path):
    wait_until((tmp_path / "worker").exists, slow_run)
    children = psutil.Process(slow_run.pid).children(recursive=True)
    slow_run.kill()
    wait_until(lambda: not any(map(is_alive, children)))
