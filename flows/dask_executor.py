"""Runs the jobs of a stage on a Dask cluster."""

import asyncio
import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from itertools import batched
from math import inf
from queue import Empty, SimpleQueue
from threading import Lock
from time import monotonic
from typing import Any
from uuid import uuid4
from weakref import WeakSet

import dask
from dask.system import CPU_COUNT
from distributed import Client, Future, LocalCluster
from distributed.client import ClosedClientError

from morfast.errors import MorfastError
from morfast.pipeline.job_logs import run_job_capturing_logs
from morfast.pipeline.jobs import Job
from morfast.pipeline.registry import preload_stages
from morfast.pipeline.runner import ALL_STAGES, JobFunction, RunResult
from morfast.runtime import block_interrupts, override_environment_variable, raise_gc_threshold

# Scheduling a task costs a tenth of the duration of a small job, so adjacent jobs share a task when there are many.
TARGET_TASKS_PER_WORKER = 4
MAX_JOBS_PER_TASK = 8

MAX_PRELOADED_WORKERS = 8
"""In a larger local cluster some workers may never get a job, so none imports the stages in advance."""

WORKER_POLL_SECONDS = 5.0
LOCAL_WORKER_TIMEOUT_SECONDS = 120.0
"""A local cluster that cannot start a worker in this time is replaced."""
REMOTE_WORKER_TIMEOUT_SECONDS = 600.0
"""A shared cluster may have to start a machine before it has a worker."""
REQUEST_TIMEOUT_SECONDS = 30.0
RECONNECT_TIMEOUT_SECONDS = 3.0
"""After one attempt to connect has failed, each stage and retry waits only this long, so the alarm is not delayed."""

_LOCAL_CLUSTER_SETTINGS = {
    # Dask's default makes malloc map and unmap every array, which slows every job.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
    # The profiler samples a hundred times a second, for a dashboard that is not served.
    "distributed.worker.profile.enabled": False,
    # The scheduler shares this process's GIL with imports and planning, so on a loaded machine it answers late.
    "distributed.comm.timeouts.connect": "120s",
    "distributed.comm.timeouts.tcp": "120s",
}


def create_timeout_error(timeout_seconds: float) -> TimeoutError:
    """Create the error for a job that was abandoned after `timeout_seconds`."""
    advice = "raise `operations.timeout_hours` if it needs longer"
    return TimeoutError(f"a job did not finish in {timeout_seconds:g} seconds; {advice}")


class DaskExecutor(ExitStack):
    """A context manager that runs jobs on Dask. It connects on first use, so a run with nothing new needs no cluster.

    Several threads may use it at the same time.

    Args:
        scheduler: The address of a Dask scheduler, or None to start a local cluster.
        workers: The number of single-threaded worker processes of a local cluster.
        stage_names: The stages whose modules a local worker imports when it starts.
        job_timeout_seconds: The jobs fail if the cluster has workers, but finishes no job for this long.
    """

    def __init__(
        self,
        scheduler: str | None = None,
        workers: int = CPU_COUNT,
        stage_names: Sequence[str] = ALL_STAGES,
        job_timeout_seconds: float = inf,
    ) -> None:
        super().__init__()
        self.job_timeout_seconds = job_timeout_seconds
        self._scheduler_address = scheduler
        self._worker_count = workers
        self._stage_names = stage_names
        self._client: Client | None = None
        self._lock = Lock()
        self._is_closed = False
        self._has_failed_to_connect = False
        self._completion_queues: WeakSet[SimpleQueue[Future | None]] = WeakSet()
        # These times are shared, so that every stage and retry counts towards the same timeout.
        self._outage_start_seconds = inf
        self._last_completion_seconds = -inf

    def __exit__(self, *exception_info: Any) -> Any:
        with self._lock:
            self._is_closed = True
            # This wakes the threads that wait for a result, so that Ctrl-C takes effect at once.
            for completion_queue in self._completion_queues:
                completion_queue.put(None)
        return super().__exit__(*exception_info)

    def execute_jobs(self, run_job: JobFunction, jobs: list[Job]) -> Iterator[RunResult]:
        """Run each job on the cluster.

        Args:
            run_job: The function that runs a job. It must be picklable.
            jobs: The jobs, with those that read the same windows adjacent.

        Yields:
            The jobs' results in order of completion, and one retryable failure for each task that the cluster lost.
            If the cluster stays without workers, or a job times out, the last result is one failure for all remaining
            jobs. Only the former is retryable.

        Raises:
            ConnectionError: If the scheduler cannot be reached.
            MorfastError: If the scheduler's address or the TLS settings are invalid.
            asyncio.CancelledError: If another thread closes the executor.
        """
        completion_queue: SimpleQueue[Future | None] = SimpleQueue()
        with self._lock:
            self._completion_queues.add(completion_queue)
        client = self.connect()
        futures = self._submit_jobs(client, run_job, jobs)
        for future in futures:
            future.add_done_callback(completion_queue.put)
        try:
            for _ in futures:
                completed_future = self._wait_for_completion(client, completion_queue)
                self.raise_if_closed()
                assert completed_future
                yield from _fetch_results(completed_future)
        except ConnectionError as error:
            self._discard_client(client)
            yield RunResult.from_exception(error)
        except TimeoutError as error:
            _restart_busy_workers(client, futures)
            yield RunResult(problems=[str(error)], failed=True)
        finally:
            for future in futures:
                future.release()

    def connect(self) -> Client:
        """Return a connected client. This starts a local cluster if one is needed, and does not wait for workers."""
        with self._lock:
            self.raise_if_closed()
            # A client that has lost its scheduler for long closes itself.
            if self._client is None or self._client.status != "running":
                self._client = self._create_client()
                self.callback(self._client.close)
            return self._client

    def has_local_worker(self) -> bool:
        """Return whether a local cluster was started and has a worker. This sends no request."""
        client = self._client
        return bool(client and client.cluster and client.cluster.scheduler.workers)

    def raise_if_closed(self) -> None:
        """Raise `asyncio.CancelledError` after an interrupted run has closed the executor. That is not retried."""
        if self._is_closed:
            raise asyncio.CancelledError

    def _create_client(self) -> Client:
        timeout_seconds = RECONNECT_TIMEOUT_SECONDS if self._has_failed_to_connect else REQUEST_TIMEOUT_SECONDS
        try:
            if self._scheduler_address:
                client = Client(self._scheduler_address, timeout=timeout_seconds, set_as_default=False)
            else:
                # The workers start in the background, and read the settings then.
                self.enter_context(dask.config.set(_LOCAL_CLUSTER_SETTINGS))
                cluster = _start_local_cluster(self._worker_count, self._stage_names)
                self.callback(_close_local_cluster, cluster)
                client = Client(cluster, set_as_default=False)
                self._outage_start_seconds = inf
        except OSError as error:
            self._has_failed_to_connect = True
            raise ConnectionError(f"cannot reach the Dask scheduler: {error}") from None
        except (ValueError, TypeError) as error:
            raise MorfastError(f"cannot reach the Dask scheduler: {error}", location=self._scheduler_address) from None
        self._has_failed_to_connect = False
        return client

    def _submit_jobs(self, client: Client, run_job: JobFunction, jobs: list[Job]) -> list[Future]:
        worker_count = _count_workers(client) if self._scheduler_address else self._worker_count
        target_task_count = TARGET_TASKS_PER_WORKER * max(worker_count, 1)
        batch_size = min(1 + len(jobs) // target_task_count, MAX_JOBS_PER_TASK)
        batches = [list(batch) for batch in batched(jobs, batch_size, strict=False)]
        keys = [f"morfast-{uuid4().hex}" for _ in batches]
        try:
            return client.map(partial(_run_batch, run_job), batches, key=keys)
        except ClosedClientError:
            raise ConnectionError("the connection to the Dask scheduler was lost") from None

    def _wait_for_completion(self, client: Client, completion_queue: SimpleQueue[Future | None]) -> Future | None:
        """Return the queue's next item.

        Raises:
            ConnectionError: If the cluster stays without workers.
            TimeoutError: If it has workers, but no thread's job finishes. Waiting behind other jobs is no fault.
        """
        worker_timeout = REMOTE_WORKER_TIMEOUT_SECONDS if self._scheduler_address else LOCAL_WORKER_TIMEOUT_SECONDS
        worker_timeout = min(worker_timeout, self.job_timeout_seconds)
        start_seconds = monotonic()
        while True:
            _replace_lost_workers(client)
            with suppress(Empty):
                future = completion_queue.get(timeout=WORKER_POLL_SECONDS)
                self._last_completion_seconds = monotonic()
                self._outage_start_seconds = inf
                return future
            if _count_workers(client):
                self._outage_start_seconds = inf
                if monotonic() - max(start_seconds, self._last_completion_seconds) > self.job_timeout_seconds:
                    raise create_timeout_error(self.job_timeout_seconds)
                continue
            start_seconds = monotonic()
            self._outage_start_seconds = min(self._outage_start_seconds, start_seconds)
            if start_seconds - self._outage_start_seconds > worker_timeout:
                raise ConnectionError(f"the Dask cluster has had no worker for {worker_timeout:g} seconds")

    def _discard_client(self, client: Client) -> None:
        """Make the retry connect again. Other threads may still wait on `client`, so it is closed only on exit."""
        with self._lock:
            if self._client is client:
                self._client = None


def _count_workers(client: Client) -> int:
    """Return the number of the cluster's workers, which is 0 while the scheduler does not answer."""
    with suppress(OSError, RuntimeError):
        if client.status == "running" and (scheduler := client.scheduler):
            return len(client.sync(scheduler.ncores, callback_timeout=REQUEST_TIMEOUT_SECONDS))
    return 0


def _replace_lost_workers(client: Client) -> None:
    """Start a local cluster's missing workers. One that loses its connection exits, and its nanny exits with it."""
    cluster = client.cluster
    if cluster and len(cluster.workers) < len(cluster.worker_spec):
        cluster.scale(len(cluster.worker_spec))


def _restart_busy_workers(client: Client, futures: list[Future]) -> None:
    """Restart the workers that are running `futures`, or each run would lose another worker to the same job."""
    # A ValueError means that the workers have no nanny, so only the cluster's operator can restart them.
    with suppress(OSError, RuntimeError, ValueError):
        keys = [future.key for future in futures if not future.done()]
        call_stacks = client.sync(client.scheduler.call_stack, keys=keys, callback_timeout=REQUEST_TIMEOUT_SECONDS)
        # Otherwise the scheduler would give the jobs to the new workers.
        client.cancel(futures)
        if call_stacks:
            client.restart_workers(list(call_stacks), timeout=REQUEST_TIMEOUT_SECONDS, raise_for_error=False)


def _fetch_results(future: Future) -> list[RunResult]:
    try:
        return future.result(timeout=REMOTE_WORKER_TIMEOUT_SECONDS)
    except Exception as error:
        # Jobs catch their own exceptions, so this one comes from a dead worker or a lost connection.
        cause = "the connection to the scheduler was lost" if future.cancelled() else error
        return [RunResult.from_exception(ConnectionError(f"the Dask cluster could not finish a job: {cause}"))]


class _WorkerSettings:
    """A context manager for the process-wide settings that jobs need, which a shared worker must not keep afterwards.

    The tasks of a multi-threaded worker overlap, so the first to enter applies the settings and the last to exit
    restores the previous ones.
    """

    def __init__(self) -> None:
        self._lock = Lock()
        self._task_count = 0
        self._overrides = ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if self._task_count == 0:
                # Otherwise xarray would submit a job's lazy arrays and locks to the cluster that waits for the job.
                self._overrides.enter_context(dask.config.set(scheduler="synchronous"))
                # Otherwise training would use two threads.
                self._overrides.enter_context(override_environment_variable("OMP_NUM_THREADS", "1"))
            self._task_count += 1

    def __exit__(self, *exception_info: object) -> None:
        with self._lock:
            self._task_count -= 1
            if self._task_count == 0:
                self._overrides.close()


_worker_settings = _WorkerSettings()


def _run_batch(run_job: JobFunction, jobs: list[Job]) -> list[RunResult]:
    with _worker_settings:
        return [run_job_capturing_logs(run_job, job) for job in jobs]


def _start_local_cluster(worker_count: int, stage_names: Sequence[str]) -> LocalCluster:
    """Start a scheduler, whose `worker_count` workers then start and import `stage_names` in the background."""
    preloaded_stages = list(stage_names) if worker_count <= MAX_PRELOADED_WORKERS else []
    with block_interrupts():
        cluster = LocalCluster(
            n_workers=0,
            threads_per_worker=1,
            host="127.0.0.1",
            # A scheduler runs any code that it is sent, so even on loopback it requires a temporary certificate.
            security=True,
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            preload=[f"from {__name__} import prepare_worker; prepare_worker({preloaded_stages})"],
            memory_limit=None,
            silence_logs=logging.CRITICAL,
        )
        cluster.scale(worker_count)
    return cluster


def _close_local_cluster(cluster: LocalCluster) -> None:
    """Close `cluster`. Its jobs have finished, so a connection that breaks now must not fail the run."""
    with suppress(OSError):
        cluster.close()


def prepare_worker(stage_names: Sequence[str]) -> None:
    """Import the stages `stage_names`. A local worker calls this before it registers with its scheduler."""
    raise_gc_threshold()
    preload_stages(stage_names)
