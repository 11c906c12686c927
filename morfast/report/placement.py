"""The plot that `morfast place` writes."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from morfast.report.members import divide_members
from morfast.report.plotly_traces import BLUE, GREY, NEAR_BLACK, ORANGE, SEQUENTIAL_COLOUR_SCALE
from morfast.report.view_models import FrameView
from morfast.report.viewpoints import choose_viewpoints


def plot_placement(errors: Sequence[float], target: str, path: Path, frame: FrameView | None = None) -> None:
    """Plot the reconstruction error against the number of channels added, and save the image.

    Args:
        errors: The RMS error over the target's standard deviation, with 0, 1, 2, ... channels added.
        target: The name of the reconstructed quantity, for the axis label.
        path: The image file. Its suffix selects the format.
        frame: A frame or truss to draw below the errors, with the chosen gauges.
    """
    row_count = 1 if frame is None else 2
    figure = Figure(figsize=(6, 3.6 * row_count), layout="constrained")
    axes = figure.add_subplot(row_count, 1, 1)
    axes.plot(errors, "o-", color=BLUE, markersize=4)
    axes.set(xlabel="Channels added", ylabel=f"RMS error of the {target},\nover its standard deviation", ylim=(0, None))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(alpha=0.3)
    if frame is not None:
        _draw_frame(figure.add_subplot(row_count, 1, 2), frame)
    figure.savefig(path, dpi=150)


def _draw_frame(axes: Axes, frame: FrameView) -> None:
    geometry = frame.geometry
    assert geometry.positions is not None
    basis = choose_viewpoints(np.ptp(geometry.positions, axis=0))[0].basis
    pieces = divide_members(geometry.positions @ basis.T, geometry.segments, frame.values)
    colour_map = LinearSegmentedColormap.from_list("field", SEQUENTIAL_COLOUR_SCALE)
    lines = LineCollection(list(pieces.ends), array=pieces.values, cmap=colour_map, linewidths=3, clim=(0, None))
    axes.add_collection(LineCollection(list(pieces.ends), colors=GREY, linewidths=3.8))
    axes.add_collection(lines)
    colour_bar = axes.figure.colorbar(lines, ax=axes, location="bottom", shrink=0.6, aspect=40)
    colour_bar.set_label(frame.title, parse_math=False)

    gauges = geometry.gauges.assign(rank=[str(rank + 1) for rank in range(len(geometry.gauges))])
    for position, ranks in gauges.groupby(["x", "y", "z"])["rank"]:
        x, y = basis[:2] @ position
        box = {"boxstyle": "round,pad=0.25", "facecolor": ORANGE, "edgecolor": NEAR_BLACK, "linewidth": 0.5}
        axes.text(x, y, ", ".join(ranks), ha="center", va="center", fontsize=7, bbox=box)
    axes.set_title("The chosen gauges, by rank", fontsize=10)
    axes.set_aspect("equal", adjustable="datalim")
    axes.autoscale_view()
    axes.set_axis_off()
