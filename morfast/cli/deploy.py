"""The `morfast deploy` command."""

from typing import Annotated

import typer

from morfast.cli.options import FleetArgument, SchedulerOption


def deploy_schedules(
    fleet: FleetArgument,
    pool: Annotated[str, typer.Option(help="The Prefect work pool.")] = "morfast",
    fleet_on_workers: Annotated[
        str | None, typer.Option(help="The fleet file's path on the pool's workers, if it differs.")
    ] = None,
    scheduler: SchedulerOption = None,
) -> None:
    """Register the fleet file's schedules on a work pool of the Prefect server at PREFECT_API_URL."""
    # The imports are deferred, so that neither `--help` nor an error in the fleet file waits for Prefect.
    from morfast.settings.loading import load_fleet

    settings = load_fleet(fleet)
    from morfast.flows.deployments import register_deployments

    for name in register_deployments(settings, pool, fleet_on_workers, scheduler):
        print(f"registered {name}")
