"""The `morfast serve` command."""

from typing import Annotated

import typer

from morfast.cli.options import FleetArgument, SchedulerOption

PortOption = Annotated[
    int, typer.Option(min=1, max=65535, help="The port of the server that is started if none is configured.")
]


def serve_schedules(fleet: FleetArgument, scheduler: SchedulerOption = None, port: PortOption = 4200) -> None:
    """Run the fleet file's schedules on this machine, with a Prefect server on loopback unless one is configured."""
    # The imports are deferred, so that neither `--help` nor an error in the fleet file waits for Prefect.
    from morfast.settings.loading import load_fleet

    settings = load_fleet(fleet)
    from morfast.flows.service import serve_deployments

    serve_deployments(settings, scheduler, port)
