"""Scenarios of scheduled runs, which `scripted_flow.py` runs in its process so that they share its Prefect server."""

import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from unittest.mock import patch
from uuid import uuid4

import morfast
from morfast.context import select_structures
from morfast.flows import fleet, leases, service, structure_tasks
from morfast.flows.deployments import build_deployments
from morfast.flows.flow_process import FlowProcess
from morfast.flows.history import format_fleet_tag
from morfast.settings.loading import load_fleet
from morfast.settings.operations import OperationsSettings
from morfast.store import compute_fingerprint


def record_scenarios(fleet_file, api):
    """Run the scenarios as if the server were shared, and return what each of them observed."""
    with patch.object(leases, "is_server_shared", lambda: True):
        with leases.hold_lease(fleet_file, "schedule", "ingest", timeout_seconds=0):
            overlap_state = fleet.run_fleet(fleet_file, "ingest", scheduled=True, return_state=True)
        records = {"overlap_state": overlap_state.name, "lease_acquired": record_leases(api)}
        return records | {"lock": record_held_lock(fleet_file)} | record_cleaning(fleet_file, api)


def try_lease(name, timeout_seconds):
    """Return whether the lease `name` can be acquired."""
    try:
        with leases.hold_lease(name, timeout_seconds=timeout_seconds):
            return True
    except leases.LeaseTimeoutError:
        return False


def record_leases(api):
    """Return whether a lease can be acquired from each kind of previous holder."""

    def leave_lease(name, host, process_id):
        value = {"host": host, "pid": process_id, "token": ""}
        api.post_json("variables/", name=f"morfast-lease-{compute_fingerprint(name)}", value=value)

    with subprocess.Popen([sys.executable, "-S", "-c", ""]) as dead_process:
        pass
    leave_lease("here", socket.gethostname(), dead_process.pid)
    leave_lease("elsewhere", "another-machine", dead_process.pid)
    acquired = {"dead_process": try_lease("here", 0), "other_machine": try_lease("elsewhere", 0)}
    with patch.multiple(leases, LEASE_SECONDS=2.0, POLL_SECONDS=0.2):
        with leases.hold_lease("renewed", timeout_seconds=0):
            acquired["renewed"] = try_lease("renewed", 2.5)
        return acquired | {"released": try_lease("renewed", 0), "expired": try_lease("elsewhere", 0)}


def record_held_lock(fleet_file):
    """Run the flow while the structure's lock is held, and again after its release."""
    (context,) = select_structures(load_fleet(fleet_file))
    record = {"states": [], "is_alarm_open": []}

    def record_run():
        record["states"].append(fleet.run_fleet(fleet_file, "reconstruct", return_state=True).name)
        alarms = morfast.open_fleet(fleet_file)["beam"].alarms()
        record["is_alarm_open"].append(bool(alarms[alarms.subject == "reconstruct flow"].cleared.isna().any()))

    with context.create_lock(), patch.object(structure_tasks, "LOCK_TIMEOUT_SECONDS", 0.1):
        record_run()
    record_run()
    return record


def record_cleaning(fleet_file, api):
    """Create runs of several ages, fleets and flows, and record what a manual and a scheduled run leave of them."""
    defaults = {"flow": "morfast", "tag": format_fleet_tag(fleet_file), "age_days": 31, "state": "COMPLETED"}
    differences = {
        "old": {},
        "old_monthly": {"flow": "morfast-monthly", "state": "FAILED"},
        "recent": {"age_days": 29},
        "running": {"state": "RUNNING"},
        "other_fleet": {"tag": format_fleet_tag("/other/fleet.yaml")},
        "other_flow": {"flow": "payroll"},
    }
    for name, difference in differences.items():
        run = defaults | difference
        flow_id = api.post_json("flows/", name=run["flow"])["id"]
        due_time = (datetime.now(UTC) - timedelta(days=run["age_days"])).isoformat()
        state = {"type": "SCHEDULED", "state_details": {"scheduled_time": due_time}}
        run_id = api.post_json("flow_runs/", flow_id=flow_id, name=name, tags=[run["tag"]], state=state)["id"]
        api.post_json(f"flow_runs/{run_id}/set_state", state={"type": run["state"]}, force=True)
        api.post_json("artifacts/", type="markdown", data=name, flow_run_id=run_id)
    compaction_counts = []
    with patch.object(structure_tasks, "compact_store", wraps=structure_tasks.compact_store) as compact_store:
        for is_scheduled in (False, True):
            fleet.run_fleet(fleet_file, "ingest", scheduled=is_scheduled)
            compaction_counts.append(compact_store.call_count)
    artifacts = api.list_objects("artifacts", artifacts={"type": {"any_": ["markdown"]}})
    return {
        "compaction_counts": compaction_counts,
        "remaining_runs": sorted(differences.keys() & {run["name"] for run in api.list_objects("flow_runs")}),
        "remaining_artifacts": sorted(artifact["data"] for artifact in artifacts),
    }


def poll_unreachable_server(fleet_file):
    """Poll a port on which nothing listens as `morfast serve` does, with no timeout, and wait for the announcement."""
    # Prefect must be imported after `morfast.flows`, which disables its usage reports.
    from prefect.client.orchestration import SyncPrefectClient

    settings = load_fleet(fleet_file)
    deployment = build_deployments(settings, fleet_file, None)["run"]
    with socket.socket() as reserved_socket:
        reserved_socket.bind(("127.0.0.1", 0))
        api_url = f"http://127.0.0.1:{reserved_socket.getsockname()[1]}/api"
        with patch.dict(os.environ, PREFECT_API_URL=api_url), SyncPrefectClient(api_url) as client:
            schedule = service._Schedule(client, "run", deployment, FlowProcess(settings), deployment_id=uuid4())
            schedule.poll(server_timeout_seconds=0)
            schedule.process.future.result()
            schedule.stop()


def run_stalled_flow(fleet_file):
    """Start a scheduled run whose report never returns. The short timeout applies from the report's start."""
    exit_when_stalled = fleet.exit_when_stalled
    progress_callbacks = []

    @contextmanager
    def capture_progress_callback(settings):
        with exit_when_stalled(settings) as report_progress:
            progress_callbacks.append(report_progress)
            yield report_progress

    def block_report(*arguments):
        with patch.object(OperationsSettings, "timeout_seconds", 0.1):
            progress_callbacks[0]()
        time.sleep(100)

    with patch.multiple(fleet, write_report=block_report, exit_when_stalled=capture_progress_callback):
        fleet.run_fleet(fleet_file, "report", scheduled=True)
