"""Runs jobs in the flow's own process, until there is enough work to repay the start of a local Dask cluster."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, wait
from contextlib import suppress
from contextvars import copy_context
from threading import Lock, Thread
from threading import enumerate as list_threads
from time import monotonic

from morfast.errors import MorfastError
from morfast.flows.dask_executor import DaskExecutor, create_timeout_error
from morfast.pipeline.jobs import Job
from morfast.pipeline.runner import JobFunction, RunResult

MIN_CLUSTER_WORK_SECONDS = 15.0
"""A cluster takes about 5 s to start and import the stages, so it saves nothing on a run with less work than this."""
MIN_ESTIMATE_SECONDS = 2.0
"""The first jobs include imports, so until jobs have run for this long their durations predict nothing."""
POLL_SECONDS = 0.2

_JOB_THREAD_NAME = "morfast-job"


def is_job_thread_alive() -> bool:
    """Return whether a job is running in this process. After a run has ended, that is a job that timed out."""
    return any(thread.name == _JOB_THREAD_NAME for thread in list_threads())


class AdaptiveExecutor:
    """Runs one job at a time in this process, and hands the remaining jobs to a cluster once that has a worker.

    The cluster is started when jobs are waiting, and the work so far and the estimated work of those jobs together
    exceed `MIN_CLUSTER_WORK_SECONDS`. Several threads may use the executor at the same time.

    Args:
        cluster: The executor of the local cluster, which also gives the timeout of a job.
        is_cluster_faster: False if one job already uses every core. Only a job that hangs then starts the cluster.
    """

    def __init__(self, cluster: DaskExecutor, is_cluster_faster: bool = True) -> None:
        self._cluster = cluster
        self._may_start_cluster = is_cluster_faster
        self._job_lock = Lock()
        self._queues: dict[int, deque[Job]] = {}
        self._finished_seconds = 0.0
        self._last_job_seconds = 0.0
        self._job_start_seconds: float | None = None

    def execute_jobs(self, run_job: JobFunction, jobs: list[Job]) -> Iterator[RunResult]:
        """Run each job once.

        Args:
            run_job: The function that runs a job. It must be picklable.
            jobs: The jobs, with those that read the same windows adjacent.

        Yields:
            The jobs' results. If a job times out, the last result is one failure for all remaining jobs.

        Raises:
            asyncio.CancelledError: If another thread closes the cluster's executor.
        """
        pending_jobs = deque(jobs)
        self._queues[id(pending_jobs)] = pending_jobs
        try:
            while pending_jobs and not self._is_cluster_needed():
                if self._job_lock.acquire(timeout=POLL_SECONDS):
                    yield self._wait_for_job(self._start_job(run_job, pending_jobs.popleft()))
                self._start_cluster_if_worthwhile()
        except TimeoutError as error:
            yield RunResult(problems=[str(error)], failed=True)
            return
        finally:
            del self._queues[id(pending_jobs)]
        if pending_jobs:
            yield from self._cluster.execute_jobs(run_job, list(pending_jobs))

    def _is_cluster_needed(self) -> bool:
        """Return whether the cluster has a worker, or a job that timed out occupies this process."""
        is_blocked = self._get_running_seconds() > self._cluster.job_timeout_seconds
        return is_blocked or self._cluster.has_local_worker()

    def _start_job(self, run_job: JobFunction, job: Job) -> Future[RunResult]:
        """Start a job that releases `_job_lock` when it ends. Its thread is a daemon, so that it can be abandoned."""
        future: Future[RunResult] = Future()
        start_seconds = self._job_start_seconds = monotonic()

        def run_and_release() -> None:
            try:
                future.set_result(run_job(job))
            except BaseException as error:
                future.set_result(RunResult.from_exception(error))
            finally:
                self._last_job_seconds = monotonic() - start_seconds
                self._job_start_seconds = None
                self._finished_seconds += self._last_job_seconds
                self._job_lock.release()

        # The job's log records find their Prefect task in the context.
        Thread(target=copy_context().run, args=(run_and_release,), name=_JOB_THREAD_NAME, daemon=True).start()
        return future

    def _wait_for_job(self, future: Future[RunResult]) -> RunResult:
        deadline = monotonic() + self._cluster.job_timeout_seconds
        while not wait([future], POLL_SECONDS).done:
            if monotonic() > deadline:
                raise create_timeout_error(self._cluster.job_timeout_seconds)
            self._start_cluster_if_worthwhile()
        return future.result()

    def _get_running_seconds(self) -> float:
        start_seconds = self._job_start_seconds
        return 0.0 if start_seconds is None else monotonic() - start_seconds

    def _start_cluster_if_worthwhile(self) -> None:
        self._cluster.raise_if_closed()
        running_seconds = self._get_running_seconds()
        elapsed_seconds = self._finished_seconds + running_seconds
        waiting_count = sum(map(len, list(self._queues.values())))
        if not self._may_start_cluster or not waiting_count or elapsed_seconds < MIN_ESTIMATE_SECONDS:
            return
        if elapsed_seconds + waiting_count * max(running_seconds, self._last_job_seconds) > MIN_CLUSTER_WORK_SECONDS:
            self._may_start_cluster = False
            # If the cluster cannot start, this process continues to run the jobs.
            with suppress(MorfastError, OSError):
                self._cluster.connect()
