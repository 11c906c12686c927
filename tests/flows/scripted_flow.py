"""A program that runs a fleet twice with an injected I/O error, and writes what Prefect recorded as JSON.

It then runs the scenarios of `scheduled_scenarios.py` on the same server, and the `report` step alone, at a time when
the readings are stale, with a report that fails. Last comes a scheduled run that hangs, which must end the process.

Its arguments are the fleet file and the output file.
"""

import json
import sys
from functools import partial
from pathlib import Path
from unittest.mock import patch

from morfast.flows import adaptive_executor, fleet, structure_tasks
from morfast.flows.dask_executor import DaskExecutor
from morfast.flows.prefect_server import use_ephemeral_server
from morfast.periods import parse_time
from morfast.pipeline.stages import alarms, assess
from tests.flows import scheduled_scenarios
from tests.flows.processes import PrefectApi, wait_until


def get_prefect_api():
    """Return the API of the ephemeral server."""
    # Prefect must be imported after `morfast.flows`, which disables its usage reports.
    from prefect.settings import get_current_settings

    settings = get_current_settings().api
    port = int(settings.url.removesuffix("/api").rpartition(":")[2])
    return PrefectApi(port, settings.auth_string.get_secret_value())


def record_flow_run(fleet_file):
    """Run the flow, and return its task runs and log records."""
    api = get_prefect_api()
    state = fleet.run_fleet(fleet_file, return_state=True)
    run_filter = {"any_": [str(state.state_details.flow_run_id)]}

    def list_task_runs():
        task_runs = api.list_objects("task_runs", flow_runs={"id": run_filter})
        completed = [run for run in task_runs if run["state_type"] == "COMPLETED"]
        has_report = any(run["name"].startswith("report") for run in completed)
        return task_runs if has_report and completed == task_runs else None

    def list_logs():
        logs = api.list_objects("logs", logs={"flow_run_id": run_filter})
        is_final = any(log["task_run_id"] is None and log["message"].startswith("Finished") for log in logs)
        return logs if is_final else None

    assert state.is_completed(), state.message
    return {"task_runs": wait_until(list_task_runs), "logs": wait_until(list_logs)}


def fail_report(*arguments):
    """Replace `write_report` with a failure."""
    raise OSError("injected report error")


def main():
    """Make the first planning of `assess` fail, and record that run and the next."""
    fleet_file, output_file = sys.argv[1:]
    errors = [OSError("injected I/O error")]
    plan_jobs = assess.plan_jobs

    def plan_jobs_or_fail(context, period):
        if errors:
            raise errors.pop()
        return plan_jobs(context, period)

    with (
        use_ephemeral_server(during_startup=lambda: None),
        patch.object(assess, "plan_jobs", plan_jobs_or_fail),
        patch.object(structure_tasks, "DaskExecutor", partial(DaskExecutor, workers=1)),
    ):
        with patch.object(adaptive_executor.AdaptiveExecutor, "_is_cluster_needed", lambda _: True):
            records = {"flow_runs": [record_flow_run(fleet_file) for _ in range(2)]}
        records |= scheduled_scenarios.record_scenarios(fleet_file, get_prefect_api())
        with (
            patch.object(alarms, "time_ns", lambda: parse_time("2200-01-01")),
            patch.object(fleet, "write_report", fail_report),
        ):
            assert fleet.run_fleet(fleet_file, "report", return_state=True).is_failed()
        scheduled_scenarios.poll_unreachable_server(fleet_file)
        Path(output_file).write_text(json.dumps(records))
        scheduled_scenarios.run_stalled_flow(fleet_file)


if __name__ == "__main__":
    main()
