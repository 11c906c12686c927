"""Matplotlib plots of labelled arrays. Users' text is never parsed as a formula."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr
from matplotlib import pyplot, rc_context
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

MAX_PANEL_COUNT = 6
MAX_BIN_COUNT = 2000
MAX_LABELLED_POINT_COUNT = 40
MIN_BOX_RATIO = 0.3
"""In 3-D, no axis is drawn shorter than this fraction of the longest."""
MIN_GAP_RATIO = 5
"""A line is broken at a step in time that exceeds the median step by this factor."""

_LITERAL_TEXT = rc_context({"text.parse_math": False})


def format_label(name: object, unit: object) -> str:
    """Return `name`, followed by `unit` in brackets if there is one."""
    return f"{name} [{unit}]" if unit else str(name)


@_LITERAL_TEXT
def plot_series(panels: Mapping[str, xr.Dataset], title: str) -> Figure:
    """Plot series one above the other, reduced to bins that keep their extremes.

    Args:
        panels: By label, `mean_low`, `mean_high`, `low` and `high` on `time`: the extremes of the estimate and of its
            interval. Only the first `MAX_PANEL_COUNT` are drawn.
        title: The figure's title.
    """
    shown = list(panels.items())[:MAX_PANEL_COUNT]
    figure = pyplot.figure(figsize=(9, 1 + 1.7 * len(shown)), layout="constrained")
    figure.suptitle(title if len(shown) == len(panels) else f"{title} (the first {len(shown)} of {len(panels)})")
    for axes, (label, series) in zip(figure.subplots(len(shown), squeeze=False)[:, 0], shown, strict=True):
        axes.set_title(label, loc="left", fontsize="medium")
        _draw_series(axes, series)
    return figure


@_LITERAL_TEXT
def plot_points(values: xr.DataArray, std: xr.DataArray | None, title: str) -> Figure:
    """Plot a field as a map, as a profile if the points vary along one axis, or else by point.

    Args:
        values: The field on one dimension, with any of the coordinates x, y and z. Its name is its label.
        std: Its standard deviation, if it has one.
        title: The figure's title.
    """
    axis_names = [name for name in "xyz" if name in values.coords and np.ptp(values[name].values) > 0]
    maps = [values] if std is None or len(axis_names) < 2 else [values, std.rename("Standard deviation")]
    figure = pyplot.figure(figsize=(9, 4.5), layout="constrained")
    figure.suptitle(title)
    if len(axis_names) < 2:
        _draw_profile(figure.add_subplot(), values, std, axis_names)
        return figure
    is_wide = len(axis_names) == 2 and np.divide(*(np.ptp(values[name].values) for name in axis_names)) > 1.5
    layout = (len(maps), 1) if is_wide else (1, len(maps))
    for number, field in enumerate(maps, 1):
        axes = figure.add_subplot(*layout, number, projection="3d" if len(axis_names) == 3 else None)
        _draw_map(axes, field, axis_names)
    return figure


def _draw_series(axes: Axes, series: xr.Dataset) -> None:
    times = series["time"].values
    is_time = times.dtype.kind == "M"
    if not len(times):
        axes.text(0.5, 0.5, "No data", ha="center", transform=axes.transAxes)
        return
    if times.dtype.kind not in "Miuf":
        times = np.arange(len(times))
    bin_starts = np.arange(0, len(times), -(-len(times) // MAX_BIN_COUNT))
    steps = np.diff(times)
    is_gap = steps > MIN_GAP_RATIO * np.median(steps) if is_time and len(steps) else np.zeros(len(steps), bool)
    gap_ends = np.flatnonzero(is_gap) + 1
    bin_starts = np.union1d(bin_starts, gap_ends)
    breaks = np.searchsorted(bin_starts, gap_ends)
    bin_times = np.insert(times[bin_starts], breaks, times[gap_ends])

    def reduce_bins(reduction: np.ufunc, name: str) -> np.ndarray:
        return np.insert(reduction.reduceat(series[name].values, bin_starts), breaks, np.nan)

    axes.fill_between(bin_times, reduce_bins(np.fmin, "low"), reduce_bins(np.fmax, "high"), alpha=0.3, linewidth=0)
    extremes = np.column_stack([reduce_bins(np.fmin, "mean_low"), reduce_bins(np.fmax, "mean_high")])
    axes.plot(bin_times.repeat(2), extremes.ravel(), linewidth=0.8, marker="." if len(times) == 1 else None)
    if is_time:
        axes.xaxis.set_major_formatter(ConciseDateFormatter(AutoDateLocator()))
        axes.set_xlabel("UTC", loc="left")


def _draw_profile(axes: Axes, values: xr.DataArray, std: xr.DataArray | None, axis_names: list[str]) -> None:
    errors = None if std is None else std.values
    positions = values[axis_names[0]].values if axis_names else np.arange(values.size)
    axes.errorbar(positions, values.values, errors, fmt=".", label="Value" if std is None else "± 1 standard deviation")
    if not axis_names and values.size <= MAX_LABELLED_POINT_COUNT:
        axes.set_xticks(positions, [str(label) for label in values[values.dims[0]].values], rotation=90)
    axes.set_xlabel(axis_names[0] if axis_names else str(values.dims[0]))
    axes.set_ylabel(format_label(values.name, values.attrs.get("units")))
    axes.legend()


def _draw_map(axes: Axes, values: xr.DataArray, axis_names: list[str]) -> None:
    positions = np.array([values[name].values for name in axis_names])
    limit = float(abs(values).max())
    is_signed = bool((values < 0).any())
    style: dict[str, Any] = {
        "cmap": "RdBu_r" if is_signed else "viridis",
        "vmin": -limit if is_signed else 0,
        "vmax": limit,
    }
    style |= {"c": values.values, "s": np.clip(20_000 / values.size, 2, 40)}
    points = axes.scatter(*positions, **style)
    if len(axis_names) == 3:
        extents = np.ptp(positions, axis=1)
        axes.set(box_aspect=extents.clip(min=MIN_BOX_RATIO * extents.max()))
        axes.locator_params(nbins=3)
    else:
        axes.set_aspect("equal")
    axes.set(**{f"{slot}label": name for slot, name in zip("xyz", axis_names, strict=False)})
    pyplot.colorbar(points, ax=axes, label=format_label(values.name, values.attrs.get("units")), shrink=0.8)
