"""Jobs in the flow's process, and on a Dask cluster that is shared with other work, has no workers, or fails."""

import os
import time
from pathlib import Path
from threading import Event, Thread

import dask
import pytest
from distributed import LocalCluster
from distributed.comm import CommClosedError

from morfast.flows import adaptive_executor, dask_executor
from morfast.flows.adaptive_executor import AdaptiveExecutor, is_job_thread_alive
from morfast.flows.dask_executor import DaskExecutor
from morfast.pipeline.jobs import Job
from morfast.pipeline.runner import RunResult
from tests.flows.processes import wait_until
from tests.servers import find_free_ports

TIMEOUT_SECONDS = 60

second_job_started = Event()
first_result_received = Event()
blocked_job_released = Event()


def get_process_settings():
    return [dask.config.get("scheduler", None), os.environ.get("OMP_NUM_THREADS")]


def run_overlapping_job(job):
    """Report the settings. The job that arrives first also finishes first, while the other is still running."""
    if job.inputs["name"] == "first":
        second_job_started.wait(TIMEOUT_SECONDS)
    else:
        second_job_started.set()
        first_result_received.wait(TIMEOUT_SECONDS)
    return RunResult(job_count=1, problems=get_process_settings())


def run_slow_job(job):
    """Last longer than the timeout for a cluster without workers, which must not apply to a busy worker."""
    time.sleep(0.6)
    return RunResult(job_count=1)


def report_process_id(job):
    """Report the process's ID, once the file `job.inputs["until"]` exists if there is such an input."""
    if "until" in job.inputs:
        wait_until(Path(job.inputs["until"]).exists)
    return RunResult(job_count=1, problems=[os.getpid()])


def run_blocked_job(job):
    blocked_job_released.wait(TIMEOUT_SECONDS)
    return RunResult(job_count=1)


def start_threaded_cluster(worker_count, port=0):
    """Start a cluster in this process, with two threads for each worker."""
    return LocalCluster(
        n_workers=worker_count,
        threads_per_worker=2,
        processes=False,
        host="127.0.0.1",
        protocol="tcp://",
        scheduler_port=port,
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    )


@pytest.fixture
def scheduler_address():
    with start_threaded_cluster(1) as cluster:
        yield cluster.scheduler_address


def test_a_shared_worker_has_its_settings_restored_after_overlapping_jobs(scheduler_address, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    original_settings = get_process_settings()
    jobs = [Job(inputs={"name": name}) for name in ("first", "second")]
    with DaskExecutor(scheduler_address) as executor:
        for result in executor.execute_jobs(run_overlapping_job, jobs):
            assert result.problems == ["synchronous", "1"]
            first_result_received.set()
    assert get_process_settings() == original_settings


def test_a_cluster_that_has_lost_its_workers_fails_the_jobs_and_is_replaced(monkeypatch):
    monkeypatch.setattr(dask_executor, "WORKER_POLL_SECONDS", 0.05)
    monkeypatch.setattr(dask_executor, "LOCAL_WORKER_TIMEOUT_SECONDS", 0.3)
    worker_counts = iter([0, 1])
    monkeypatch.setattr(dask_executor, "_start_local_cluster", lambda *_: start_threaded_cluster(next(worker_counts)))
    with DaskExecutor() as executor:
        (failure,) = executor.execute_jobs(run_slow_job, [Job(), Job()])
        assert failure.retryable
        assert "no worker" in failure.problems[0]
        assert list(executor.execute_jobs(run_slow_job, [Job()])) == [RunResult(job_count=1)]


def test_a_local_worker_that_loses_its_connection_is_replaced_without_a_failure(monkeypatch):
    monkeypatch.setattr(dask_executor, "WORKER_POLL_SECONDS", 0.05)
    with dask.config.set({"distributed.deploy.lost-worker-timeout": "0.1s"}), DaskExecutor(None, 1, ()) as executor:
        (first,) = executor.execute_jobs(report_process_id, [Job()])
        scheduler = executor.connect().cluster.scheduler
        (stream,) = scheduler.stream_comms.values()
        scheduler.loop.add_callback(stream.abort)
        wait_until(lambda: not executor.has_local_worker())
        (second,) = executor.execute_jobs(report_process_id, [Job()])
    assert not second.failed
    assert second.problems != first.problems


def test_a_connection_that_breaks_while_the_cluster_closes_does_not_fail_the_run(monkeypatch):
    cluster = start_threaded_cluster(1)
    close_cluster = cluster.close

    def close_with_error():
        close_cluster()
        raise CommClosedError

    monkeypatch.setattr(cluster, "close", close_with_error)
    monkeypatch.setattr(dask_executor, "_start_local_cluster", lambda *_: cluster)
    with DaskExecutor() as executor:
        assert [result.job_count for result in executor.execute_jobs(report_process_id, [Job()])] == [1]
    assert cluster.status.name == "closed"


def test_every_stage_and_retry_counts_towards_one_timeout_for_missing_workers(monkeypatch):
    monkeypatch.setattr(dask_executor, "WORKER_POLL_SECONDS", 0.05)
    monkeypatch.setattr(dask_executor, "REMOTE_WORKER_TIMEOUT_SECONDS", 1.0)
    durations = []
    with start_threaded_cluster(0) as cluster, DaskExecutor(cluster.scheduler_address) as executor:
        for _ in range(4):
            start_seconds = time.monotonic()
            (failure,) = executor.execute_jobs(report_process_id, [Job()])
            durations.append(time.monotonic() - start_seconds)
            assert "no worker" in failure.problems[0]
    assert min(durations[1:]) < 1.0 < durations[0]


def test_a_retry_after_an_outage_of_the_scheduler_connects_again(monkeypatch):
    monkeypatch.setattr(dask_executor, "REQUEST_TIMEOUT_SECONDS", 1.0)
    (port,) = find_free_ports(1)
    with DaskExecutor(f"tcp://127.0.0.1:{port}") as executor:
        with start_threaded_cluster(1, port):
            first_client = executor.connect()
        wait_until(lambda: first_client.status == "closed")
        # The runner retries a ConnectionError, as it does every OSError.
        with pytest.raises(ConnectionError, match="cannot reach the Dask scheduler"):
            list(executor.execute_jobs(run_slow_job, [Job()]))
        with start_threaded_cluster(1, port):
            assert list(executor.execute_jobs(run_slow_job, [Job()])) == [RunResult(job_count=1)]


def test_a_few_short_jobs_start_no_cluster(monkeypatch):
    monkeypatch.setattr(dask_executor, "_start_local_cluster", lambda *_: pytest.fail("a cluster was started"))
    with DaskExecutor() as cluster:
        results = list(AdaptiveExecutor(cluster).execute_jobs(report_process_id, [Job()] * 20))
    assert [result.problems for result in results] == [[os.getpid()]] * 20


def test_a_backlog_moves_to_a_local_cluster_whose_hung_worker_is_restarted(monkeypatch, tmp_path):
    monkeypatch.setattr(adaptive_executor, "MIN_ESTIMATE_SECONDS", 0.1)
    monkeypatch.setattr(dask_executor, "WORKER_POLL_SECONDS", 0.05)
    with DaskExecutor(workers=1, stage_names=()) as cluster:
        jobs = [Job(inputs={"until": str(tmp_path / "ready")})] + [Job()] * 200
        Thread(target=lambda: wait_until(cluster.has_local_worker) and (tmp_path / "ready").touch()).start()
        results = AdaptiveExecutor(cluster).execute_jobs(report_process_id, jobs)
        first_id, *other_ids = (result.problems[0] for result in results)
        assert first_id == os.getpid()
        assert other_ids == [other_ids[0]] * 200 != [first_id] * 200

        cluster.job_timeout_seconds = 0.5
        (failure,) = cluster.execute_jobs(report_process_id, [Job(inputs={"until": str(tmp_path / "never")})])
        assert "did not finish in 0.5 seconds" in failure.problems[0]
        assert failure.failed and not failure.retryable
        cluster.job_timeout_seconds = TIMEOUT_SECONDS
        (result,) = cluster.execute_jobs(report_process_id, [Job()])
        assert result.job_count == 1 and result.problems != other_ids[:1]


def test_a_job_that_hangs_in_the_flows_process_fails_and_later_jobs_get_a_cluster(monkeypatch):
    monkeypatch.setattr(dask_executor, "_start_local_cluster", lambda *_: start_threaded_cluster(1))
    with DaskExecutor(job_timeout_seconds=0.3) as cluster:
        executor = AdaptiveExecutor(cluster)
        (failure,) = executor.execute_jobs(run_blocked_job, [Job(), Job()])
        assert "did not finish in 0.3 seconds" in failure.problems[0]
        assert [result.job_count for result in executor.execute_jobs(report_process_id, [Job()])] == [1]
    assert is_job_thread_alive()
    blocked_job_released.set()
    wait_until(lambda: not is_job_thread_alive())
