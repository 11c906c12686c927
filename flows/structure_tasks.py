"""The flow's tasks: one for each structure, and within it one for each stage that has jobs."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from dask.system import CPU_COUNT
from prefect import task
from prefect.cache_policies import NO_CACHE
from prefect.logging import get_run_logger
from prefect.utilities.annotations import quote

from morfast.context import StructureContext
from morfast.flows.adaptive_executor import AdaptiveExecutor
from morfast.flows.dask_executor import DaskExecutor
from morfast.flows.failures import clear_flow_failures, store_flow_failure
from morfast.flows.leases import hold_lease
from morfast.periods import Period
from morfast.pipeline.progress import show_progress_bars
from morfast.pipeline.runner import (
    ALARM_STAGES,
    ALL_STAGES,
    INGEST_STAGES,
    RECONSTRUCT_STAGES,
    JobExecutor,
    RunResult,
    lock_structure,
    run_stages_without_lock,
)
from morfast.queries.stage_results import get_stage_results
from morfast.runtime import LOCK_TIMEOUT_SECONDS
from morfast.settings.operations import Steps
from morfast.store.garbage_collection import compact_store

STAGES_BY_STEPS = {
    "run": ALL_STAGES,
    "ingest": INGEST_STAGES,
    "reconstruct": RECONSTRUCT_STAGES,
    "report": ALARM_STAGES,
}
RETRY_DELAYS_SECONDS = [2.0, 15.0]
INGEST_THREAD_COUNT = 2
"""An ingest job parses in one thread, and compresses and writes in another."""


@dataclass
class StructureRunOptions:
    """What a flow run does with each structure.

    Attributes:
        steps: The part of the pipeline to run.
        start: The inclusive start of the period, as the user gave it.
        end: The exclusive end of the period, as the user gave it.
        scheduler: The address of a Dask scheduler, or None for this machine's cores.
        is_scheduled: Whether a schedule started the run, which then also compacts the store.
        job_timeout_seconds: The longest time that one job may take.
        report_activity: Is called whenever the run makes progress.
    """

    steps: Steps
    start: str | None
    end: str | None
    scheduler: str | None
    is_scheduled: bool
    job_timeout_seconds: float
    report_activity: Callable[[], None] = lambda: None

    @property
    def lock_timeout_seconds(self) -> float:
        """The longest wait for one lock or lease."""
        return min(self.job_timeout_seconds, LOCK_TIMEOUT_SECONDS)


class PartialFailureError(Exception):
    """Marks a task run or flow run as failed in Prefect, and carries the result of the work that did succeed.

    Args:
        problems: The error messages.
        result: The `RunResult` of a task, or the `FleetRunSummary` of the flow.
    """

    def __init__(self, problems: list[str], result: Any) -> None:
        super().__init__("; ".join(problems))
        self.result = result


def process_structures(contexts: list[StructureContext], options: StructureRunOptions) -> dict[str, RunResult]:
    """Run a task for each of `contexts` concurrently, and return the results by structure name."""
    periods = [context.parse_period(options.start, options.end) for context in contexts]
    stages = STAGES_BY_STEPS[options.steps]
    cluster = DaskExecutor(options.scheduler, stage_names=stages, job_timeout_seconds=options.job_timeout_seconds)
    adaptive_executor = AdaptiveExecutor(cluster, options.steps != "ingest" or CPU_COUNT > INGEST_THREAD_COUNT)

    def select_executor(context: StructureContext) -> JobExecutor:
        # The alarms alone are not worth a cluster, and must be raised while it is down.
        if options.steps == "report":
            return map
        # A job that crashed or blocked the previous run's process gets a worker, so that it stops no other structure.
        has_failed = any(result["failed"] for result in get_stage_results(context).values())
        return cluster.execute_jobs if options.scheduler or has_failed else adaptive_executor.execute_jobs

    with cluster, show_progress_bars() as update_bar:

        def report_progress(structure_name: str, stage_name: str, finished_count: int, total_count: int) -> None:
            options.report_activity()
            update_bar(structure_name, stage_name, finished_count, total_count)

        def run_structure_stages(context: StructureContext, period: Period) -> RunResult:
            supervise_stage = partial(_supervise_stage, context.name)
            execute = select_executor(context)
            return run_stages_without_lock(context, stages, period, execute, report_progress, supervise_stage)

        futures = [
            _process_structure.with_options(name=f"{options.steps} {context.name}").submit(
                *map(quote_argument, (context, options, partial(run_structure_stages, context, period)))
            )
            for context, period in zip(contexts, periods, strict=True)
        ]
        return {
            context.name: _collect_result(context, options.steps, future.result(raise_on_failure=False))
            for context, future in zip(contexts, futures, strict=True)
        }


def quote_argument(argument: object) -> Any:
    """Stop Prefect from traversing and copying a task's `argument`. The task receives the argument itself."""
    return quote(argument)


@task(cache_policy=NO_CACHE, persist_result=False)
def _process_structure(
    context: StructureContext, options: StructureRunOptions, run_structure_stages: Callable[[], RunResult]
) -> RunResult:
    timeout_seconds = options.lock_timeout_seconds
    with hold_lease(context.store_location, context.name, timeout_seconds=timeout_seconds):
        options.report_activity()
        with lock_structure(context, timeout_seconds):
            options.report_activity()
            result = run_structure_stages()
            if options.is_scheduled:
                compact_store(context.store)
            # If the cluster is unreachable, the `alarms` stage failed too. Otherwise it has no job left.
            if clear_flow_failures(context, options.steps) or result.failed:
                result.merge(run_stages_without_lock(context, ALARM_STAGES))
    for problem in result.problems:
        get_run_logger().warning("%s", problem)
    return _raise_if_failed(result)


def _collect_result(context: StructureContext, steps: Steps, task_result: RunResult | BaseException) -> RunResult:
    """Convert a structure's task result. An exception that no stage has recorded becomes an alarm here."""
    result = _to_run_result(task_result)
    if isinstance(task_result, RunResult | PartialFailureError):
        return result
    return store_flow_failure(context, steps, result)


def _supervise_stage(structure_name: str, stage_name: str, run_attempt: Callable[[], RunResult]) -> RunResult:
    stage_task = _run_stage.with_options(name=f"{structure_name}: {stage_name}")
    try:
        return stage_task(quote_argument(run_attempt))
    except PartialFailureError as error:
        return error.result


def _is_retryable(_task: object, _task_run: object, state: Any) -> bool:
    """Retry after a failure of the disk, network or cluster, but not after invalid input."""
    return _to_run_result(state.data).retryable


@task(
    cache_policy=NO_CACHE,
    persist_result=False,
    retries=len(RETRY_DELAYS_SECONDS),
    retry_delay_seconds=RETRY_DELAYS_SECONDS,
    retry_condition_fn=_is_retryable,
)
def _run_stage(run_attempt: Callable[[], RunResult]) -> RunResult:
    return _raise_if_failed(run_attempt())


def _raise_if_failed(result: RunResult) -> RunResult:
    if result.failed:
        raise PartialFailureError(result.problems, result)
    return result


def _to_run_result(task_result: RunResult | BaseException) -> RunResult:
    if isinstance(task_result, PartialFailureError):
        return task_result.result
    if isinstance(task_result, BaseException):
        return RunResult.from_exception(task_result)
    return task_result
