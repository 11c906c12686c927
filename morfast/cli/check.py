"""The `morfast check` command."""

import typer

from morfast.cli.options import EndOption, FleetArgument, StartOption, StructuresOption
from morfast.cli.stages import load_structure_periods, print_problems


def check_fleet(
    fleet: FleetArgument, structure: StructuresOption = None, start: StartOption = None, end: EndOption = None
) -> None:
    """Check the fleet file and its tables, and name gauges with a wrong sign, unit or cable."""
    # The import is deferred, so that `morfast --help` starts quickly.
    from morfast.services.check import check_structure

    has_problems = False
    for context, period in load_structure_periods(fleet, structure, start, end):
        result = check_structure(context, period)
        has_problems |= bool(result.problems)
        print(f"{context.name}: {result.outcome}", flush=True)
        print_problems(context.name, result.problems)
        for message in result.messages:
            print(f"  ({message})", flush=True)
    if has_problems:
        raise typer.Exit(1)
