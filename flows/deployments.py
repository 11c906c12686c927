"""The fleet file's schedules as Prefect deployments, which are served locally or registered on a work pool."""

from datetime import timedelta

import prefect
from prefect.client.schemas.filters import DeploymentFilter, DeploymentFilterTags
from prefect.client.schemas.schedules import CronSchedule
from prefect.deployments.runner import RunnerDeployment
from prefect.exceptions import ObjectNotFound
from prefect.schedules import Cron, Interval, Schedule
from prefect.types.entrypoint import EntrypointType

from morfast.errors import SettingsError
from morfast.flows.fleet import run_fleet
from morfast.flows.history import format_fleet_tag
from morfast.flows.monthly import report_months
from morfast.flows.prefect_server import check_server_connection, is_server_configured
from morfast.periods import parse_timezone
from morfast.settings.fleet import FleetSettings
from morfast.settings.operations import ScheduleName


def register_deployments(
    fleet: FleetSettings, pool: str, fleet_on_workers: str | None, scheduler: str | None
) -> list[str]:
    """Register a fleet's schedules on a work pool, and delete the fleet's deployments that are no longer scheduled.

    Args:
        fleet: The fleet's settings.
        pool: The name of the Prefect work pool.
        fleet_on_workers: The path of the fleet file on the pool's workers, or None if it is the same as here.
        scheduler: The address of a Dask scheduler, or None for the cores of the pool's worker.

    Returns:
        The deployments' names, each as `flow/deployment`.

    Raises:
        SettingsError: If no server is configured, the work pool does not exist, or a schedule is invalid.
    """
    if not is_server_configured():
        raise SettingsError("set PREFECT_API_URL to the server that holds the work pool, or use `morfast serve`")
    fleet_file = fleet_on_workers or str(fleet.file)
    deployments = build_deployments(fleet, fleet_file, scheduler).values()
    check_server_connection()
    with prefect.get_client(sync_client=True) as client:
        try:
            client.read_work_pool(pool)
        except ObjectNotFound:
            raise SettingsError(f"no work pool {pool!r}; create it with `prefect work-pool create`") from None
        current_ids = [deployment.apply(work_pool_name=pool) for deployment in deployments]
        fleet_filter = DeploymentFilter(tags=DeploymentFilterTags(all_=[format_fleet_tag(fleet_file)]))
        for registered in client.read_deployments(deployment_filter=fleet_filter):
            if registered.id not in current_ids:
                client.delete_deployment(registered.id)
    return [f"{deployment.flow_name}/{deployment.name}" for deployment in deployments]


def get_scheduled_flow(schedule_name: ScheduleName) -> prefect.Flow:
    """Return the flow that the schedule `schedule_name` runs."""
    return report_months if schedule_name == "monthly" else run_fleet


def build_deployments(
    fleet: FleetSettings, fleet_file: str, scheduler: str | None
) -> dict[ScheduleName, RunnerDeployment]:
    """Build the deployment of each of a fleet's schedules.

    Args:
        fleet: The fleet's settings.
        fleet_file: The path of the fleet file where the flows run.
        scheduler: The address of a Dask scheduler, or None for the cores of the machine that runs the flow.
    """
    tag = format_fleet_tag(fleet_file)
    run_parameters = {"scheduler": scheduler, "scheduled": True}
    return {
        steps: RunnerDeployment.from_flow(
            get_scheduled_flow(steps),
            name=f"{tag}-{steps}",
            schedule=_build_schedule(fleet, steps, interval_or_cron),
            parameters={"fleet_file": fleet_file} | ({} if steps == "monthly" else {"steps": steps, **run_parameters}),
            # The flow has a lease instead, because a restarted server can lose a slot and then cancel every run.
            concurrency_limit=None,
            paused=False,
            tags=[tag],
            # The default is a path relative to the worker's directory, which does not hold an installed wheel.
            entrypoint_type=EntrypointType.MODULE_PATH,
        )
        for steps, interval_or_cron in fleet.operations.schedules.items()
    }


def _build_schedule(fleet: FleetSettings, steps: str, interval_or_cron: timedelta | str) -> Schedule:
    timezone = fleet.operations.timezone
    try:
        if isinstance(interval_or_cron, timedelta):
            return Interval(interval_or_cron)
        validated = CronSchedule(cron=interval_or_cron, timezone=str(parse_timezone(timezone)))
        return Cron(validated.cron, validated.timezone)
    except ValueError:
        cause = f"{interval_or_cron!r} in zone {timezone} is not a cron schedule, such as `0 6 * * *` in UTC"
        raise SettingsError(cause, fleet.file, f"operations.schedules.{steps}") from None
