"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

FleetArgument = Annotated[Path, typer.Argument(metavar="FLEET", help="The fleet file.", show_default=False)]
StructureOption = Annotated[
    str | None, typer.Option("--structure", "-s", help="Which structure, in a fleet of several.")
]
StructuresOption = Annotated[
    list[str] | None, typer.Option("--structure", "-s", help="Only this structure; repeatable.")
]
StartOption = Annotated[
    str | None, typer.Option(help="From this time (ISO 8601; in the structure's time zone if it has no offset).")
]
EndOption = Annotated[str | None, typer.Option(help="Up to, but not including, this time.")]
TimezoneOption = Annotated[str | None, typer.Option(help="The time zone of timestamps that have no UTC offset.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
SchedulerOption = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler. Default: this machine's cores.")
]
