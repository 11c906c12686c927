"""The `morfast place` command."""

from pathlib import Path
from typing import Annotated

import typer

from morfast.cli.options import StructureOption
from morfast.errors import SettingsError

PlacementOutputOption = Annotated[
    Path, typer.Option("--output", "-o", help="The table to write; a plot is written beside it.")
]


def place_gauges(
    source: Annotated[Path, typer.Argument(metavar="SOURCE", help="FE results, or a fleet file.")],
    count: Annotated[int, typer.Option("--count", "-n", min=1, help="How many channels to choose.")] = 12,
    candidates: Annotated[Path | None, typer.Option(help="A sensors table. Default: every field everywhere.")] = None,
    existing: Annotated[Path | None, typer.Option(help="Installed gauges. Default: the structure's sensors.")] = None,
    hotspots: Annotated[Path | None, typer.Option(help="Optimise for these hot spots instead of the field.")] = None,
    field: Annotated[list[str] | None, typer.Option(help="Optimise for this field only; repeatable.")] = None,
    forbid: Annotated[
        list[str] | None, typer.Option(metavar="x=10:12,y=:3", help="A box to avoid; repeatable.")
    ] = None,
    encoding: Annotated[str | None, typer.Option(help="Of text files. Default: the structure's, or detected.")] = None,
    structure: StructureOption = None,
    output: PlacementOutputOption = Path("placed.csv"),
) -> None:
    """Rank gauge positions by the posterior variance that they remove, and plot error against count."""
    # The imports are deferred, so that `morfast --help` starts quickly.
    from morfast.context import select_structure
    from morfast.io.fe_results import read_snapshots
    from morfast.io.tables.writer import write_csv
    from morfast.pipeline.stages.train.snapshots import load_source_snapshots
    from morfast.report.placement import plot_placement
    from morfast.services.placement import build_frame_view, select_gauges
    from morfast.settings.loading import load_fleet

    zones = [_parse_zone(text) for text in forbid or ()]
    is_fleet_file = source.suffix.lower() in (".yaml", ".yml")
    context = select_structure(load_fleet(source), structure) if is_fleet_file else None
    structure_sensors = context.settings.sensors if context else None
    installed = existing or structure_sensors
    input_paths = {Path(path).resolve() for path in (source, candidates, installed, hotspots) if path}
    if output.resolve() in input_paths:
        raise SettingsError("this is one of the inputs; give another --output", output)

    encoding = encoding or (context.settings.encoding if context else None)
    snapshots = load_source_snapshots(context) if context else read_snapshots(source, encoding)
    selected = select_gauges(
        snapshots,
        candidates,
        count,
        existing=installed,
        hotspots=hotspots,
        fields=field,
        forbidden=zones,
        encoding=encoding,
    )
    errors = selected.attrs["error"]
    plot_path = output.with_suffix(".png")
    write_csv(selected, output)
    plot_placement(errors, "hot spots" if hotspots else "field", plot_path, build_frame_view(snapshots, selected))
    print(f"{errors[0]:7.1%}  error before")
    for channel, error in zip(selected.channel.unique(), errors[1:], strict=True):
        print(f"{error:7.1%}  with {channel}")
    print(f"Wrote {output} and {plot_path}")


def _parse_zone(text: str) -> dict[str, tuple[float | None, float | None]]:
    """Parse a value of `--forbid` into the lower and upper bound on each axis."""
    bounds = {}
    try:
        for assignment in text.split(","):
            axis, interval = assignment.split("=")
            lower, upper = interval.split(":")
            bounds[axis.strip()] = (float(lower) if lower else None, float(upper) if upper else None)
    except ValueError:
        raise SettingsError(f"--forbid takes ranges such as x=10:12,y=:3; got {text!r}") from None
    return bounds
