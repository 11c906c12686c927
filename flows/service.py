"""The service behind `morfast serve`: it starts a fleet's scheduled flow runs, and announces those that cannot finish.

Prefect's own runner does not fit: it starts a new interpreter for each run, exits after three failed requests to its
server, and on SIGTERM waits without a timeout for a run that it has claimed but not yet started.
"""

import logging
import signal
import sys
from concurrent.futures import FIRST_COMPLETED, wait
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from time import monotonic, sleep
from typing import cast
from uuid import UUID

import httpx
from prefect import get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.objects import State
from prefect.client.schemas.responses import FlowRunResponse, SetStateStatus
from prefect.deployments.runner import RunnerDeployment
from prefect.exceptions import ObjectNotFound
from prefect.settings import temporary_settings
from prefect.states import Cancelled, Crashed, Pending

from morfast.flows.deployments import build_deployments
from morfast.flows.fleet import OVERLAP_MESSAGE
from morfast.flows.flow_process import FlowProcess
from morfast.flows.prefect_server import use_persistent_server
from morfast.runtime import override_environment_variable
from morfast.settings.fleet import FleetSettings
from morfast.settings.operations import ScheduleName

POLL_SECONDS = 3.0
SERVER_TIMEOUT_SECONDS = 600.0
"""A server that has not answered for this long is an alarm. Its delivery is attempted again at the same interval."""

_SERVER_ERRORS = (httpx.HTTPError, ObjectNotFound)

logger = logging.getLogger(__name__)


def serve_deployments(fleet: FleetSettings, scheduler: str | None, port: int) -> None:
    """Run a fleet's schedules on this machine until the process is interrupted or terminated.

    Args:
        fleet: The fleet's settings.
        scheduler: The address of a Dask scheduler, or None for this machine's cores.
        port: The loopback port of the Prefect server that is started if none is configured.
    """
    deployments = build_deployments(fleet, str(fleet.file), scheduler)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        restart_server_if_exited = stack.enter_context(use_persistent_server(port))
        # Otherwise a user's `signal.py` in the working directory would shadow the standard library in a run.
        stack.enter_context(override_environment_variable("PYTHONSAFEPATH", "1"))
        # The loop repeats a failed request itself, and must stay responsive in the meantime.
        no_retries: dict = {"PREFECT_CLIENT_MAX_RETRIES": 0}
        stack.enter_context(temporary_settings(no_retries))
        client = stack.enter_context(get_client(sync_client=True))
        schedules = [_Schedule(client, name, item, FlowProcess(fleet)) for name, item in deployments.items()]
        for schedule in schedules:
            stack.callback(schedule.stop)
        print(f"Serving {', '.join(item.name for item in deployments.values())}. Ctrl-C stops.", flush=True)
        server_timeout_seconds = min(SERVER_TIMEOUT_SECONDS, fleet.operations.timeout_seconds)
        while True:
            restart_server_if_exited()
            for schedule in schedules:
                schedule.poll(server_timeout_seconds)
            if futures := [schedule.process.future for schedule in schedules if schedule.process.future]:
                wait(futures, POLL_SECONDS, FIRST_COMPLETED)
            else:
                sleep(POLL_SECONDS)


@dataclass
class _Schedule:
    """One deployment, and the process that runs it.

    Attributes:
        deployment_id: Its ID, or None until it is registered. A failed request resets it, because a server that
            returns may have a new database.
        flow_run: The run that `process` is executing.
        final_states: The states that the server has yet to receive, by the ID of the run that could not send its own.
        last_contact_seconds: The monotonic time of the last successful poll, or of the last alarm about the server.
    """

    client: SyncPrefectClient
    name: ScheduleName
    deployment: RunnerDeployment
    process: FlowProcess
    deployment_id: UUID | None = None
    flow_run: FlowRunResponse | None = None
    final_states: dict[UUID, State] = field(default_factory=dict)
    last_contact_seconds: float = field(default_factory=monotonic)

    def poll(self, server_timeout_seconds: float) -> None:
        """Handle a run that has ended and start one that is due, or raise an alarm after `server_timeout_seconds`."""
        self._handle_outcome()
        try:
            self._send_final_states()
            self._stop_run_if_cancelled()
            self._start_due_run()
            self.last_contact_seconds = monotonic()
        except _SERVER_ERRORS as error:
            if self.deployment_id:
                logger.warning("%s: a request to Prefect's server failed: %r", self.deployment.name, error)
            self.deployment_id = None
            if monotonic() - self.last_contact_seconds > server_timeout_seconds and not self.process.future:
                self.last_contact_seconds = monotonic()
                cause = f"no run can start, because Prefect's server has failed for {server_timeout_seconds:g} seconds"
                self._announce_failure(None, cause)

    def stop(self) -> None:
        """Kill the current run, and pause the deployment so that no late runs accumulate."""
        self._cancel_run("The service was stopped.")
        with suppress(*_SERVER_ERRORS):
            self._send_final_states()
            if self.deployment_id:
                self.client.pause_deployment(self.deployment_id)

    def _handle_outcome(self) -> None:
        outcome = self.process.collect_outcome()
        if outcome is None:
            return
        flow_run, self.flow_run = self.flow_run, None
        if flow_run and outcome.failure_cause:
            self.final_states[flow_run.id] = Crashed(message=outcome.failure_cause)
            self._announce_failure(flow_run.parameters.get("structures"), outcome.failure_cause)

    def _announce_failure(self, structures: list[str] | None, cause: str) -> None:
        logger.error("%s: %s", self.deployment.name, cause)
        # A monthly report changes no result, and the next run writes what this one did not.
        if self.name != "monthly":
            self.process.start_announcement(self.name, structures, cause)

    def _send_final_states(self) -> None:
        for flow_run_id, state in list(self.final_states.items()):
            with suppress(ObjectNotFound):
                self.client.set_flow_run_state(flow_run_id, state)
            del self.final_states[flow_run_id]

    def _stop_run_if_cancelled(self) -> None:
        if self.flow_run and (state := self.client.read_flow_run(self.flow_run.id).state) and state.is_cancelling():
            self._cancel_run("The run was cancelled in Prefect.")

    def _cancel_run(self, message: str) -> None:
        self.process.kill()
        if self.flow_run:
            self.final_states[self.flow_run.id] = Cancelled(message=message)
        self.flow_run = None

    def _start_due_run(self) -> None:
        self.deployment_id = self.deployment_id or cast(UUID, self.deployment.apply())
        due_runs = self.client.get_scheduled_flow_runs_for_deployments([self.deployment_id], datetime.now(UTC))
        # While an alarm is being announced, the due runs wait.
        if self.process.future and not self.flow_run:
            return
        for run in due_runs:
            if self.flow_run:
                self.client.set_flow_run_state(run.id, Cancelled(message=OVERLAP_MESSAGE))
            elif self.client.set_flow_run_state(run.id, Pending()).status == SetStateStatus.ACCEPT:
                self.process.start_flow_run(self.name, run.id)
                self.flow_run = run
