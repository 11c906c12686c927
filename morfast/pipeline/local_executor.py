"""Runs jobs on this machine's cores, for the commands that start no Dask cluster."""

import multiprocessing
import os
import signal
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack, suppress
from queue import SimpleQueue
from threading import Thread, Timer

from morfast.pipeline.job_logs import run_job_capturing_logs
from morfast.pipeline.jobs import Job
from morfast.pipeline.registry import preload_stages
from morfast.pipeline.runner import JobFunction, RunResult
from morfast.runtime import block_interrupts, override_environment_variable, raise_gc_threshold

MAX_PROCESS_COUNT = 4
"""The limit includes the calling process. Each process may need a gigabyte of memory."""
WORKER_START_DELAY_SECONDS = 0.5
"""A single job that lasts longer than this has enough data that the stages after it will use the workers."""


class LocalExecutor(ExitStack):
    """A context manager that shares jobs between the calling process and a process pool, and kills the pool on exit.

    A worker takes a second or more to start, so it receives no job before it is ready. The calling process runs jobs
    in the meantime, so a short run never waits for a worker. A single short job starts no worker.

    Args:
        stage_names: The stages whose modules a worker imports when it starts.
        process_count: The maximum number of processes, including this one. By default it follows the available cores.
    """

    def __init__(self, stage_names: Sequence[str], process_count: int | None = None) -> None:
        super().__init__()
        self._stage_names = stage_names
        self._process_count = process_count
        self._pool: ProcessPoolExecutor | None = None

    def execute_jobs(self, run_job: JobFunction, jobs: list[Job]) -> Iterator[RunResult]:
        """Run each job once, in this process or in a worker.

        Args:
            run_job: The function that runs a job. It must be picklable.
            jobs: At least one job.

        Yields:
            One result for each job, in any order. If a worker dies, the jobs in the pool fail as retryable.
        """
        if len(jobs) == 1:
            yield self._run_single_job(run_job, jobs[0])
            return
        pending_jobs = deque(jobs[1:])
        worker_results: SimpleQueue[RunResult] = SimpleQueue()
        for _ in range(min(len(pending_jobs), self._count_workers())):
            arguments = (self._get_pool(), run_job, pending_jobs, worker_results)
            Thread(target=self._dispatch_jobs, args=arguments, daemon=True).start()
        yield run_job(jobs[0])
        for _ in jobs[1:]:
            job = _pop_job(pending_jobs) if worker_results.empty() else None
            yield run_job(job) if job else worker_results.get()

    def _run_single_job(self, run_job: JobFunction, job: Job) -> RunResult:
        """Run a job in this process, and if it is long use the idle cores to start the workers for later stages."""
        if self._pool or len(self._stage_names) < 2:
            return run_job(job)
        timer = Timer(WORKER_START_DELAY_SECONDS, self._start_workers)
        timer.start()
        try:
            return run_job(job)
        finally:
            timer.cancel()
            timer.join()

    def _start_workers(self) -> None:
        with block_interrupts(), suppress(RuntimeError, OSError):
            for _ in range(self._count_workers()):
                self._get_pool().submit(os.getpid)

    def _count_workers(self) -> int:
        if self._process_count is None:
            # The import is deferred, because a run with nothing new needs no Arrow.
            import pyarrow

            # Arrow's count honours the process's CPU affinity and OMP_NUM_THREADS.
            self._process_count = min(pyarrow.cpu_count(), MAX_PROCESS_COUNT)
        return self._process_count - 1

    def _get_pool(self) -> ProcessPoolExecutor:
        if self._pool is None:
            # Otherwise a user's `signal.py` in the working directory would shadow the standard library in a worker.
            self.enter_context(override_environment_variable("PYTHONSAFEPATH", "1"))
            self._pool = create_process_pool(self._count_workers(), self._stage_names)
            # An orderly shutdown would wait for running jobs after Ctrl-C, and for workers that are still starting.
            self.callback(self._pool.kill_workers)
        return self._pool

    def _dispatch_jobs(
        self,
        pool: ProcessPoolExecutor,
        run_job: JobFunction,
        pending_jobs: deque[Job],
        results: SimpleQueue[RunResult],
    ) -> None:
        """Wait until a worker is ready, and then keep one job in the pool until none is pending."""
        # Workers are spawned by `submit`. If it fails, the calling process runs the jobs that are still pending.
        with block_interrupts(), suppress(RuntimeError, OSError):
            pool.submit(os.getpid).result()
            while job := _pop_job(pending_jobs):
                try:
                    results.put(pool.submit(run_job_capturing_logs, run_job, job).result())
                except BrokenProcessPool:
                    # A broken pool accepts no more jobs, so the next stage starts a new one.
                    self._pool = None
                    cause = "a worker process terminated, possibly because it ran out of memory; run the command again"
                    results.put(RunResult.from_exception(ConnectionError(cause)))
                    return
                except Exception as error:
                    results.put(RunResult.from_exception(error))


def create_process_pool(worker_count: int, stage_names: Sequence[str] = ()) -> ProcessPoolExecutor:
    """Create a pool of `worker_count` processes that import `stage_names`, ignore Ctrl-C, and exit with this one."""
    context = multiprocessing.get_context("spawn")
    return ProcessPoolExecutor(worker_count, context, initializer=_initialise_worker, initargs=(stage_names,))


def _pop_job(pending_jobs: deque[Job]) -> Job | None:
    with suppress(IndexError):
        return pending_jobs.popleft()
    return None


def _initialise_worker(stage_names: Sequence[str]) -> None:
    # Windows has no signal mask for a worker to inherit.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    Thread(target=_exit_with_parent, daemon=True).start()
    raise_gc_threshold()
    preload_stages(stage_names)


def _exit_with_parent() -> None:
    """Terminate this worker when its parent is killed, after which it would wait for a job indefinitely."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
