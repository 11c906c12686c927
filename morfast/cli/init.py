"""The `morfast init` command."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from morfast.cli.options import TimezoneOption
from morfast.periods import parse_timezone

LoggerDirectoryArgument = Annotated[
    Path, typer.Argument(metavar="[DIR]", help="Logger files, or a subdirectory of them for each structure.")
]


def initialise_fleet(
    directory: LoggerDirectoryArgument = Path(),
    output: Annotated[Path, typer.Option("--output", "-o", help="The fleet file to write.")] = Path("fleet.yaml"),
    timezone: TimezoneOption = None,
) -> None:
    """Generate a fleet file that is ready to run, and sensors tables for a model, from a directory of logger files."""
    # The import is deferred, so that `morfast --help` starts quickly.
    from morfast.services.scaffold import write_fleet_scaffold

    if timezone:
        parse_timezone(timezone)
    for name, scaffold in write_fleet_scaffold(directory, output, timezone).items():
        for error in scaffold.read_errors:
            print(f"skipped {error}", file=sys.stderr, flush=True)
        if scaffold.patterns:
            print(f"{name}: {len(scaffold.channel_units)} channels in {', '.join(scaffold.patterns)}")
            print(f"  thermometers: {', '.join(scaffold.thermometers) or 'none found'}", flush=True)
            if scaffold.needs_timezone and not timezone:
                print("  its timestamps have no UTC offset, so UTC is assumed; correct its `timezone`", flush=True)
    print(f"Wrote {output}. It runs as it stands: `morfast run {output}` gives trends, alarms and a report.")
    print("Under `channels`, name any other thermometer, and give water level or wind `role: environment`.")
    print(f"To add a model, complete the sensors tables beside it, then run `morfast check {output}`.")
