"""The Prefect flow that takes a fleet from logger files to its report."""

import logging
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from datetime import timedelta
from pathlib import Path
from threading import main_thread

import httpx
from prefect import flow, task
from prefect.artifacts import create_table_artifact
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import FlowRun, State
from prefect.context import FlowRunContext
from prefect.logging.handlers import APILogHandler
from prefect.states import Cancelled
from prefect.task_runners import ThreadPoolTaskRunner

from morfast.context import StructureContext, select_structures
from morfast.errors import MorfastError
from morfast.flows.failures import CRASH_CAUSE, announce_flow_failure, exit_when_stalled
from morfast.flows.history import delete_old_flow_runs
from morfast.flows.leases import LeaseTimeoutError, hold_lease
from morfast.flows.notifications import EVENT_ROUTE
from morfast.flows.structure_tasks import PartialFailureError, StructureRunOptions, process_structures, quote_argument
from morfast.pipeline.runner import RunResult
from morfast.services.notifications import send_notifications
from morfast.services.report import write_report
from morfast.settings.fleet import FleetSettings
from morfast.settings.loading import load_fleet
from morfast.settings.operations import Steps

OVERLAP_MESSAGE = "The previous run of this schedule is still going, and the next one does the work of this one."

MAX_CONCURRENT_STRUCTURES = 32
"""A structure's thread only plans and waits, so many are needed to keep the workers of a cluster busy."""


@dataclass
class FleetRunSummary:
    """The result of a flow run.

    Attributes:
        results: The result of each structure's stages, by structure name.
        report_path: The report's index page, or None if the run wrote no report.
        problems: The errors in writing the report and in sending the alerts.
    """

    results: dict[str, RunResult] = field(default_factory=dict)
    report_path: Path | None = None
    problems: list[str] = field(default_factory=list)


def _announce_crash(flow: object, flow_run: FlowRun, state: State) -> None:
    """Announce a scheduled run that crashed. A Prefect worker calls this in a process that outlives the run's."""
    parameters = flow_run.parameters
    if parameters.get("scheduled"):
        fleet = load_fleet(parameters["fleet_file"])
        announce_flow_failure(fleet, parameters.get("steps", "run"), parameters.get("structures"), CRASH_CAUSE)


@flow(
    name="morfast",
    task_runner=ThreadPoolTaskRunner(MAX_CONCURRENT_STRUCTURES),
    persist_result=False,
    on_crashed=[_announce_crash],
)
def run_fleet(
    fleet_file: str,
    steps: Steps = "run",
    structures: list[str] | None = None,
    start: str | None = None,
    end: str | None = None,
    scheduler: str | None = None,
    scheduled: bool = False,
) -> FleetRunSummary:
    """Bring each structure's results up to date, then announce its alarms and write the report.

    Args:
        fleet_file: The path of the fleet file.
        steps: "ingest", "reconstruct" or "report" for that part alone, or "run" for all three.
        structures: The names of the structures to process. By default all of them.
        start: The inclusive start of the period, in ISO 8601.
        end: The exclusive end of the period, in ISO 8601.
        scheduler: The address of a Dask scheduler. By default a local cluster is started.
        scheduled: Whether a schedule started the run. Such a run is cancelled if the previous one is still going,
            terminates its process if it stalls, and cleans the store and Prefect's history. Its report is archived
            only if it is the first of its day, or has a new status or model.

    Returns:
        The result of each structure, and the path of the report.

    Raises:
        PartialFailureError: After all the work, if a structure, the report or an alert failed.
    """
    _forward_logs_to_prefect()
    fleet = load_fleet(fleet_file)
    contexts = [replace(context, is_scheduled=scheduled) for context in select_structures(fleet, structures)]
    options = StructureRunOptions(steps, start, end, scheduler, scheduled, fleet.operations.timeout_seconds)
    with ExitStack() as stack:
        if scheduled:
            try:
                stack.enter_context(hold_lease(fleet_file, "schedule", steps, timeout_seconds=0))
            except LeaseTimeoutError:
                # Prefect makes a returned state the run's own, and raises its exception in the caller.
                return Cancelled(message=OVERLAP_MESSAGE)  # type: ignore[return-value]
            options.report_activity = stack.enter_context(exit_when_stalled(fleet))
        summary = FleetRunSummary(process_structures(contexts, options))
        if steps != "ingest":
            summary.problems += _send_notifications_once(fleet, contexts, options.lock_timeout_seconds)
        options.report_activity()
        table_rows = {name: {"structure": name, "work": str(result)} for name, result in summary.results.items()}
        if steps in ("run", "report"):
            report_rows = _add_report(summary, fleet, structures, options)
            table_rows = {name: row | table_rows.get(name, {}) for name, row in report_rows.items()} or table_rows
        try:
            description = f"Summary of {fleet.file.name}"
            create_table_artifact(list(table_rows.values()), key=f"morfast-{steps}", description=description)
            if scheduled:
                delete_old_flow_runs(fleet_file, timedelta(days=fleet.operations.history_days))
        except httpx.HTTPError as error:
            summary.problems.append(f"Prefect's history was not updated: {error}")
    failures = [f"{name} failed" for name, result in summary.results.items() if result.failed] + summary.problems
    if failures:
        raise PartialFailureError(failures, summary)
    return summary


def _send_notifications_once(
    fleet: FleetSettings, contexts: list[StructureContext], timeout_seconds: float
) -> list[str]:
    """Announce the alarms under the fleet's lease, or after a timeout without it, and return the error messages."""
    with ExitStack() as stack:
        with suppress(LeaseTimeoutError):
            stack.enter_context(hold_lease(fleet.store, timeout_seconds=timeout_seconds))
        return send_notifications(fleet, contexts, [EVENT_ROUTE])


def _add_report(
    summary: FleetRunSummary, fleet: FleetSettings, structures: list[str] | None, options: StructureRunOptions
) -> dict[str, dict[str, str]]:
    """Write the report, add its path and problems to `summary`, and return its table's rows by structure name."""
    report_task = task(name="report", cache_policy=NO_CACHE, persist_result=False)(write_report)
    try:
        report = report_task(quote_argument(fleet), structures, options.start, options.end, options.is_scheduled)
    except (MorfastError, OSError) as error:
        summary.problems.append(f"the report was not written: {error}")
        return {}
    summary.report_path = report.index
    summary.problems += report.problems
    return {row.name: {"structure": row.name, "action": row.label, "reason": row.reason} for row in report.rows}


def _forward_logs_to_prefect() -> None:
    """Send the records of morfast's loggers to the current flow run and task run."""
    # PREFECT_LOGGING_EXTRA_LOGGERS cannot be set for this, because a Prefect worker imports Prefect before morfast.
    package_logger = logging.getLogger("morfast")
    if not any(isinstance(handler, APILogHandler) for handler in package_logger.handlers):
        handler = APILogHandler()
        # A job that an interrupted run abandoned fails while the interpreter exits, when no log can be sent.
        handler.addFilter(lambda record: FlowRunContext.get() is not None and main_thread().is_alive())
        package_logger.addHandler(handler)
