"""A child process that runs one schedule's flow runs in turn, so that only the first pays for the imports."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from dataclasses import dataclass
from uuid import UUID

from prefect import get_client
from prefect.exceptions import Abort, CancelledRun
from prefect.flow_engine import run_flow

from morfast.errors import MorfastError
from morfast.flows.adaptive_executor import is_job_thread_alive
from morfast.flows.deployments import get_scheduled_flow
from morfast.flows.failures import CRASH_CAUSE, announce_flow_failure, exit_when_stalled
from morfast.flows.structure_tasks import PartialFailureError
from morfast.pipeline.local_executor import create_process_pool
from morfast.pipeline.runner import RunResult
from morfast.settings.fleet import FleetSettings
from morfast.settings.loading import load_fleet
from morfast.settings.operations import ScheduleName, Steps

MAX_CALLS_PER_PROCESS = 144
"""The process is then replaced, which returns the memory that training or a leak has taken."""


@dataclass(frozen=True)
class CallOutcome:
    """How a call in the process ended.

    Attributes:
        failure_cause: The reason why it did not finish, if it could not announce that itself.
        is_process_reusable: Whether the process is fit for another call.
    """

    failure_cause: str | None = None
    is_process_reusable: bool = True


class FlowProcess:
    """The process of one schedule. It starts on first use, and runs one call at a time.

    Args:
        fleet: The fleet's settings when the service started. They announce a fleet file that has become invalid.
    """

    def __init__(self, fleet: FleetSettings) -> None:
        self._fleet = fleet
        self._pool: ProcessPoolExecutor | None = None
        self._call_count = 0
        self.future: Future[CallOutcome] | None = None
        """The current call, until its outcome is collected."""

    def start_flow_run(self, schedule_name: ScheduleName, flow_run_id: UUID) -> None:
        """Start the pending flow run `flow_run_id` of the schedule `schedule_name`."""
        self._submit_call(_execute_flow_run, schedule_name, flow_run_id)

    def start_announcement(self, steps: Steps, structures: Sequence[str] | None, cause: str) -> None:
        """Start `announce_flow_failure` with these arguments."""
        self._submit_call(_announce_failure, steps, structures, cause)

    def collect_outcome(self) -> CallOutcome | None:
        """Return the outcome of the current call once, when it has ended."""
        if self.future is None or not self.future.done():
            return None
        outcome = CallOutcome(CRASH_CAUSE, False) if self.future.exception() else self.future.result()
        self.future = None
        if not outcome.is_process_reusable or self._call_count >= MAX_CALLS_PER_PROCESS:
            self.kill()
        return outcome

    def kill(self) -> None:
        """Kill the process, and abandon its current call."""
        if self._pool:
            self._pool.kill_workers()
        self._pool = None
        self._call_count = 0
        self.future = None

    def _submit_call(self, function: Callable[..., CallOutcome], *arguments: object) -> None:
        self._pool = self._pool or create_process_pool(1)
        try:
            self.future = self._pool.submit(function, self._fleet, *arguments)
        except BrokenProcessPool:
            # The process was killed while it was idle, which harmed no run.
            self.kill()
            self._submit_call(function, *arguments)
        else:
            self._call_count += 1


def _execute_flow_run(fleet: FleetSettings, schedule_name: ScheduleName, flow_run_id: UUID) -> CallOutcome:
    try:
        # A partial failure has announced itself, and the other two mean that the run was cancelled.
        with suppress(PartialFailureError, CancelledRun, Abort), exit_when_stalled(fleet):
            with get_client(sync_client=True) as client:
                flow_run = client.read_flow_run(flow_run_id)
            run_flow(get_scheduled_flow(schedule_name), flow_run)
    except Exception as error:
        (cause,) = RunResult.from_exception(error).problems
        return CallOutcome(cause, is_process_reusable=False)
    return CallOutcome(is_process_reusable=not is_job_thread_alive())


def _announce_failure(fleet: FleetSettings, steps: Steps, structures: Sequence[str] | None, cause: str) -> CallOutcome:
    with exit_when_stalled(fleet):
        with suppress(MorfastError, OSError):
            fleet = load_fleet(fleet.file)
        announce_flow_failure(fleet, steps, structures, cause)
    return CallOutcome()
