"""What fleets and structures show in a notebook. Matplotlib is imported only by the functions that plot."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import xarray as xr

from morfast.context import StructureContext
from morfast.errors import InputError
from morfast.notebook.html_tables import format_html_table, format_names
from morfast.periods import Period, format_time
from morfast.queries.alarms import list_stored_episodes
from morfast.queries.models import find_current_model
from morfast.queries.trends import load_trends
from morfast.store.series_metadata import FrameExtent, SeriesName

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_LISTED_STRUCTURES = 50
_SUMMARY_HEADINGS = ("First reading", "Last reading", "Alarms that need action")
_ENVELOPE_VARIABLES = ["low", "mean_low", "mean_high", "high"]


def format_fleet_html(contexts: Sequence[StructureContext]) -> str:
    """Summarise the first `MAX_LISTED_STRUCTURES` of `contexts` as an HTML table."""
    listed = contexts[:MAX_LISTED_STRUCTURES]
    caption = f"morfast fleet of {len(contexts):,}" + (f", the first {len(listed)}" if listed != contexts else "")
    rows = [(context.name, *_summarise_record(context)) for context in listed]
    return format_html_table(caption, rows, ("Structure", *_SUMMARY_HEADINGS))


def format_structure_html(context: StructureContext) -> str:
    """Summarise the record and the model of the structure `context` as an HTML table."""
    rows = [("Time zone", context.settings.timezone or "UTC")]
    rows.extend(zip(_SUMMARY_HEADINGS, _summarise_record(context), strict=True))
    current = find_current_model(context)
    rows.append(("Model", f"version {current.version}" if current else "none"))
    if current:
        rows.append(("Sensors", format_names(current.sensor_channels)))
        rows.append(("Check gauges", format_names(current.check_channels)))
        rows.append(("Hot spots", format_names(current.hotspot_table.index, current.hotspot_table.units.to_dict())))
    return format_html_table(f"morfast structure {context.name}", rows)


def plot_structure(context: StructureContext, period: Period, names: Sequence[str] | None) -> Figure:
    """Plot a structure's hot spots, or the trends of its channels if it has no estimates.

    Args:
        context: The structure.
        period: The period to plot.
        names: The hot spots or channels to plot, or None for the first ones.

    Raises:
        InputError: If the period has neither estimates nor trends, or a name is unknown.
    """
    from morfast.notebook.plots import plot_series

    panels = _load_panels(context, period, names)
    if not panels:
        raise context.create_error("there are no estimates or trends in that period; run `morfast run` first")
    return plot_series(panels, f"{context.name}, with {context.settings.interval:.0%} intervals")


def plot_fleet(contexts: Sequence[StructureContext], start: object, end: object) -> Figure:
    """Plot the first hot spot or channel of each of `contexts`, from `start` to `end` in its own time zone."""
    from morfast.notebook.plots import MAX_PANEL_COUNT, plot_series

    panels: dict[str, xr.Dataset] = {}
    for context in contexts:
        first_panel = list(_load_panels(context, context.parse_period(start, end), None).items())[:1]
        panels |= {f"{context.name}: {label}": series for label, series in first_panel}
        if len(panels) == MAX_PANEL_COUNT:
            break
    if not panels:
        raise InputError("no structure has estimates or trends in that period; run `morfast run` first")
    return plot_series(panels, f"{len(panels)} of {len(contexts):,} structures, with intervals")


def _summarise_record(context: StructureContext) -> tuple[str, str, str]:
    windows = [window for series in context.store.list_raw_series() for window in series.list_windows()]
    if not windows:
        return "none", "none", "none"
    period = Period.from_union(FrameExtent.from_window(window).period for window in windows)
    kinds = [episode.detection.kind for episode in list_stored_episodes(context) if episode.requires_action]
    alarms = f"{len(kinds)} ({format_names(dict.fromkeys(kinds))})" if kinds else "none"
    return format_time(period.start), format_time(period.end - 1), alarms


def _load_panels(context: StructureContext, period: Period, names: Sequence[str] | None) -> dict[str, xr.Dataset]:
    from morfast.notebook.plots import format_label

    series = context.store.get_series(SeriesName.ENVELOPE).load_period(period, _ENVELOPE_VARIABLES)
    dim = "hotspot"
    if not series.sizes.get(dim):
        trends = load_trends(context, period)
        series = trends.rename(lower="low", upper="high", observed="mean_low").assign(mean_high=trends["observed"])
        dim = "channel"
    if not series.sizes["time"]:
        return {}
    labels = series[dim].values.tolist()
    if unknown_names := [name for name in names or () if name not in labels]:
        raise context.create_error(f"there is no {dim} {unknown_names[0]!r}; there are {format_names(labels)}")
    columns = {name: series.sel({dim: name}) for name in names or labels}
    return {format_label(name, column["units"].item()): column for name, column in columns.items()}
