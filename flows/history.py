"""Deletion of a fleet's old scheduled runs from Prefect's database."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import PurePath

from prefect import get_client
from prefect.client.schemas.filters import ArtifactFilter, FlowFilter, FlowRunFilter
from prefect.client.schemas.objects import TERMINAL_STATES
from prefect.exceptions import ObjectNotFound

from morfast.store import compute_fingerprint

FLOW_NAMES = ["morfast", "morfast-monthly"]

MAX_DELETED_RUN_COUNT = 50
"""One call deletes no more, so that the backlog of an upgraded installation delays no run by more than seconds."""


def format_fleet_tag(fleet_file: str) -> str:
    """Identify a fleet on a shared server by its directory's name, for readability, and a hash of its path."""
    directory_name = re.sub(r"\W+", "-", PurePath(fleet_file).parent.name)
    return f"{directory_name}-{compute_fingerprint(fleet_file)[:6]}"


def delete_old_flow_runs(fleet_file: str, retention: timedelta) -> None:
    """Delete the finished runs of a fleet's deployments, with their tasks, logs and artifacts.

    Args:
        fleet_file: The path of the fleet file, as its deployments give it.
        retention: A run is deleted once this time has passed since it was due.
    """
    flow_filter = FlowFilter.model_validate({"name": {"any_": FLOW_NAMES}})
    run_filter = FlowRunFilter.model_validate(
        {
            "tags": {"all_": [format_fleet_tag(fleet_file)]},
            "state": {"type": {"any_": list(TERMINAL_STATES)}},
            "expected_start_time": {"before_": datetime.now(UTC) - retention},
        }
    )
    # Another schedule's run may be deleting the same objects, and the next call deletes what this one leaves.
    with get_client(sync_client=True) as client, suppress(ObjectNotFound):
        runs = client.read_flow_runs(flow_filter=flow_filter, flow_run_filter=run_filter, limit=MAX_DELETED_RUN_COUNT)
        for run in runs:
            # The server deletes a run's tasks and logs with it, but not its artifacts.
            artifact_filter = ArtifactFilter.model_validate({"flow_run_id": {"any_": [run.id]}})
            for artifact in client.read_artifacts(artifact_filter=artifact_filter):
                client.delete_artifact(artifact.id)
            client.delete_flow_run(run.id)
