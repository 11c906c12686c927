"""The `morfast export` command."""

from pathlib import Path
from typing import Annotated

import typer

from morfast.cli.options import EndOption, FleetArgument, StartOption, StructureOption


def export_results(
    fleet: FleetArgument,
    output: Annotated[Path, typer.Argument(metavar="OUTPUT", help="A .csv, .nc (NetCDF) or .pvd (VTK) file.")],
    structure: StructureOption = None,
    start: StartOption = None,
    end: EndOption = None,
    field: Annotated[list[str] | None, typer.Option(help="Only this field; repeatable.")] = None,
    hotspots: Annotated[bool, typer.Option("--hotspots", help="The hot spots instead of the field.")] = False,
    modes: Annotated[bool, typer.Option("--modes", help="The tracked modes instead of the field.")] = False,
    readings: Annotated[bool, typer.Option("--readings", help="The raw readings instead of the field.")] = False,
    channel: Annotated[list[str] | None, typer.Option(help="Only this channel's readings; repeatable.")] = None,
    every: Annotated[int, typer.Option(min=1, metavar="N", help="Only every N-th frame.")] = 1,
) -> None:
    """Write the field or the hot spots, with their intervals, the tracked modes or the raw readings."""
    # The imports are deferred, so that `morfast --help` starts quickly.
    from morfast.context import select_structure
    from morfast.errors import SettingsError
    from morfast.settings.loading import load_fleet

    context = select_structure(load_fleet(fleet), structure)
    period = context.parse_period(start, end)
    if readings or channel:
        from morfast.services.export_readings import export_readings

        if field or hotspots or modes:
            raise SettingsError("--readings and --channel cannot be combined with --field, --hotspots or --modes")
        print(f"Wrote {export_readings(context, period, output, channel or [], stride=every):,} rows to {output}")
        return
    if modes:
        from morfast.services.export_modes import export_modes

        if field or hotspots:
            raise SettingsError("--modes cannot be combined with --field or --hotspots")
        print(f"Wrote {export_modes(context, period, output, stride=every):,} windows to {output}")
        return
    from morfast.services.export import export_estimates

    frame_count = export_estimates(context, period, output, fields=field or [], hotspots=hotspots, stride=every)
    print(f"Wrote {frame_count:,} frames to {output}")
