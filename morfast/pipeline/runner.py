"""Plans and runs the stages of one structure in order. Errors become results, so they affect no other structure."""

import logging
import sys
import traceback
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache, partial
from time import time_ns
from typing import Self

from filelock import Timeout
from threadpoolctl import ThreadpoolController

from morfast.context import StructureContext
from morfast.errors import MorfastError, NoReadingsWarning
from morfast.periods import ALWAYS, Period, format_time
from morfast.pipeline.jobs import Job
from morfast.pipeline.registry import STAGE_DEFINITIONS, StageDefinition
from morfast.queries.stage_results import get_stage_results
from morfast.runtime import LOCK_TIMEOUT_SECONDS, TRACEBACK_LOGGER_NAME
from morfast.store import cached_snapshot

ALL_STAGES = tuple(STAGE_DEFINITIONS)
INGEST_STAGES = ("ingest",)
ALARM_STAGES = ("alarms",)
TRAIN_STAGES = ("condition", "train")
RECONSTRUCT_STAGES = tuple(name for name in ALL_STAGES if name not in INGEST_STAGES)

logger = logging.getLogger(__name__)


@dataclass
class RunResult:
    """The result of a job, of a stage, or of all the stages of a structure.

    Attributes:
        job_count: The number of jobs that completed.
        problems: The distinct error messages, including those of errors that stopped no job.
        failed: Whether planning or a job raised an exception.
        retryable: Whether a failure came from the disk, network or cluster, so that another attempt may succeed.
        log_records: What a job logged in a worker process. The runner emits these records in its own process.
    """

    job_count: int = 0
    problems: list[str] = field(default_factory=list)
    failed: bool = False
    retryable: bool = False
    log_records: list[logging.LogRecord] = field(default_factory=list)

    @classmethod
    def from_exception(cls, error: BaseException) -> Self:
        """Describe an exception as a failed result, and log its traceback unless it is an input or I/O error."""
        if isinstance(error, MorfastError | OSError):
            return cls(problems=[str(error)], failed=True, retryable=isinstance(error, OSError))
        message = f"unexpected {type(error).__name__}{_format_error_location(error)}: {error}"
        logging.getLogger(TRACEBACK_LOGGER_NAME).error("%s", message, exc_info=error)
        return cls(problems=[f"{message} (`morfast --verbose` prints the traceback)"], failed=True)

    def merge(self, other: RunResult) -> None:
        """Add the job count, problems and failure flags of another result to this one."""
        self.job_count += other.job_count
        self.problems += [problem for problem in other.problems if problem not in self.problems]
        self.failed |= other.failed
        self.retryable |= other.retryable

    def __str__(self) -> str:
        if self.failed:
            return "failed"
        if not self.job_count:
            return "nothing new"
        return "1 job done" if self.job_count == 1 else f"{self.job_count} jobs done"


type JobFunction = Callable[[Job], RunResult]
"""Runs one job, and raises no exception."""

type JobExecutor = Callable[[JobFunction, list[Job]], Iterable[RunResult]]
"""Calls a function on each job of a non-empty list, in any order and in any process."""

type StageProgressCallback = Callable[[str, str, int, int], None]
"""Receives the structure's name, the stage's name, the number of finished jobs and the total number of jobs."""

type StageSupervisor = Callable[[str, Callable[[], RunResult]], RunResult]
"""Receives a stage's name and a function that makes one attempt at the stage, and returns the last attempt's result."""


def run_stages(
    context: StructureContext,
    stages: Sequence[str] = ALL_STAGES,
    period: Period = ALWAYS,
    execute: JobExecutor = map,
    report_progress: StageProgressCallback | None = None,
    supervise_stage: StageSupervisor | None = None,
) -> RunResult:
    """Bring stages up to date for a period, and record each stage's result in the store.

    Args:
        context: The structure, which is locked against other runs on this machine.
        stages: The names of the stages, in execution order.
        period: The period whose results are requested. Stages also cover the periods that those results depend on.
        execute: Runs the jobs of a stage. By default they run in this thread.
        report_progress: Is called before a stage's first job and after each job.
        supervise_stage: Runs each stage that has jobs or that failed without any, for example as a task with retries.

    Returns:
        The merged results of the stages that ran.
    """
    try:
        with lock_structure(context, LOCK_TIMEOUT_SECONDS):
            return run_stages_without_lock(context, stages, period, execute, report_progress, supervise_stage)
    except (MorfastError, OSError) as error:
        return RunResult.from_exception(error)


@contextmanager
def lock_structure(context: StructureContext, timeout_seconds: float) -> Iterator[None]:
    """Lock a structure against other runs on this machine, or raise a TimeoutError after `timeout_seconds`."""
    lock = context.create_lock()
    try:
        lock.acquire(timeout=timeout_seconds)
    except Timeout:
        cause = f"another run on this machine has held {lock.lock_file} for more than {timeout_seconds:g} seconds"
        raise TimeoutError(cause) from None
    try:
        yield
    finally:
        lock.release()


def run_stages_without_lock(
    context: StructureContext,
    stages: Sequence[str],
    period: Period = ALWAYS,
    execute: JobExecutor = map,
    report_progress: StageProgressCallback | None = None,
    supervise_stage: StageSupervisor | None = None,
) -> RunResult:
    """Do what `run_stages` does with the same arguments, for a caller that manages the structure's lock itself."""
    total = RunResult()
    incomplete_stages: set[str] = set()
    for name in stages:
        definition = STAGE_DEFINITIONS[name]
        if definition.requires_success_of & incomplete_stages:
            logger.info("%s: %s: skipped", context.name, name)
            incomplete_stages.add(name)
            continue
        is_unbounded = definition.is_unbounded_before_later_stages and name != stages[-1]
        stage_run = _StageRun(context, definition, ALWAYS if is_unbounded else period, execute, report_progress)
        result = stage_run.run_stage(supervise_stage)
        logger.info("%s: %s: %s", context.name, name, result)
        total.merge(result)
        if result.failed:
            incomplete_stages.add(name)
    return total


@dataclass
class _StageRun:
    """The attempts at one stage of one structure."""

    context: StructureContext
    definition: StageDefinition
    period: Period
    execute: JobExecutor
    report_progress: StageProgressCallback | None
    completed_job_count: int = 0
    pending_plan: list[Job] | Exception | None = None
    """The plan, or the planning error, that the next attempt uses. If None, that attempt plans again."""

    def run_stage(self, supervise_stage: StageSupervisor | None) -> RunResult:
        if supervise_stage is None:
            return self._run_attempt()
        self.pending_plan = self._plan_jobs()
        if self.pending_plan == []:
            # Supervision costs several requests to a server, which a run with nothing new should not wait for.
            result = self._run_attempt()
            if not result.failed:
                return result
        return supervise_stage(self.definition.name, self._run_attempt)

    def _run_attempt(self) -> RunResult:
        plan = self._plan_jobs() if self.pending_plan is None else self.pending_plan
        self.pending_plan = None
        result = RunResult.from_exception(plan) if isinstance(plan, Exception) else self._execute_plan(plan)
        self.completed_job_count += result.job_count
        result.job_count = self.completed_job_count
        try:
            record_stage_result(self.context, self.definition.name, result)
        except (MorfastError, OSError) as error:
            result.merge(RunResult.from_exception(error))
        return result

    def _plan_jobs(self) -> list[Job] | Exception:
        try:
            stage = self.definition.load_module()
            # Without the snapshot, planning would read the store's logs again for every window of the record.
            with cached_snapshot():
                periods = [ALWAYS]
                if self.period != ALWAYS:
                    periods = self.definition.list_required_periods(self.context, self.period)
                jobs = [job for period in periods for job in stage.plan_jobs(self.context, period)]
        except Exception as error:
            return error
        # Overlapping periods plan some jobs twice, and jobs are not hashable.
        return list({repr(job): job for job in jobs}.values())

    def _execute_plan(self, jobs: list[Job]) -> RunResult:
        result = RunResult()
        try:
            if jobs:
                self._notify_progress(0, len(jobs))
                run_job = partial(_run_job_safely, self.definition.name, self.context)
                for finished_count, job_result in enumerate(self.execute(run_job, jobs), start=1):
                    for record in job_result.log_records:
                        logging.getLogger(record.name).handle(record)
                    result.merge(job_result)
                    self._notify_progress(finished_count, len(jobs))
            if self.definition.clean_up:
                with cached_snapshot():
                    self.definition.clean_up(self.context)
        except Exception as error:
            result.merge(RunResult.from_exception(error))
        return result

    def _notify_progress(self, finished_count: int, total_count: int) -> None:
        if self.report_progress:
            self.report_progress(self.context.name, self.definition.name, finished_count, total_count)


def _run_job_safely(stage_name: str, context: StructureContext, job: Job) -> RunResult:
    try:
        stage = STAGE_DEFINITIONS[stage_name].load_module()
        # The warning is redundant: the estimates record each frame's gauge count, and the report shows the gaps.
        warnings.filterwarnings("ignore", category=NoReadingsWarning)
        # With more threads, workers would oversubscribe their cores, and sums would depend on the machine.
        with _find_thread_pools(len(sys.modules)).limit(limits=1):
            return RunResult(job_count=1, problems=stage.run_job(context, job) or [])
    except Exception as error:
        return RunResult.from_exception(error)


@lru_cache(maxsize=1)
def _find_thread_pools(module_count: int) -> ThreadpoolController:
    """The search takes as long as a small job, and only an import can add a pool, so `module_count` keys the cache."""
    return ThreadpoolController()


def record_stage_result(context: StructureContext, stage_name: str, result: RunResult) -> bool:
    """Store a stage's `result` if it changed, and return whether it did. A run with nothing new writes nothing."""
    records = get_stage_results(context)
    previous = records.get(stage_name, {"problems": [], "failed": False})
    problems = sorted(result.problems)
    if previous["problems"] == problems and previous["failed"] == result.failed:
        return False
    record = {"time": format_time(time_ns()), "problems": problems, "failed": result.failed}
    context.store.get_document("status").append_version({"stages": records | {stage_name: record}})
    return True


def _format_error_location(error: BaseException) -> str:
    """Name the file, line and function that raised an exception, if it has a traceback."""
    frames = traceback.extract_tb(error.__traceback__)
    if not frames:
        return ""
    frame = frames[-1]
    return f" at {frame.filename}, line {frame.lineno}, in {frame.name}"
