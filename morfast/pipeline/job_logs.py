"""Returns what a job logs in a worker process to the process that runs the stages, and so to its console or Prefect."""

import logging
from logging.handlers import QueueHandler
from queue import SimpleQueue
from threading import get_ident

from morfast.pipeline.jobs import Job
from morfast.pipeline.runner import JobFunction, RunResult


def run_job_capturing_logs(run_job: JobFunction, job: Job) -> RunResult:
    """Run a job, and attach the records of morfast's loggers to its result.

    Args:
        run_job: The function that runs the job.
        job: The job.

    Returns:
        The job's result. Its `log_records` can be pickled, because their arguments and tracebacks are formatted.
    """
    records: SimpleQueue[logging.LogRecord] = SimpleQueue()
    handler = QueueHandler(records)
    # A worker of a shared cluster may run other jobs in other threads.
    thread_id = get_ident()
    handler.addFilter(lambda record: record.thread == thread_id)
    package_logger = logging.getLogger("morfast")
    package_logger.addHandler(handler)
    try:
        result = run_job(job)
    finally:
        package_logger.removeHandler(handler)
    while not records.empty():
        result.log_records.append(records.get())
    return result
