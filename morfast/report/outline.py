"""An outline of a structure, with markers on it."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from morfast.report.plotly_traces import GREY, PlotlyFigure, PlotlyObject, quantise_array
from morfast.report.view_models import GeometryView
from morfast.report.viewpoints import choose_viewpoints

MAX_OUTLINE_POINTS = 1000


def create_outline_figure(
    geometry: GeometryView, marker_groups: Sequence[tuple[pd.DataFrame, PlotlyObject]]
) -> PlotlyFigure | None:
    """Draw markers on the members of a structure, or on a sample of its points.

    Args:
        geometry: The structure.
        marker_groups: For each trace, the markers' `x`, `y` and `z`, and Plotly's `marker` and hover `text`.

    Returns:
        The figure, or None if the structure has no coordinates.
    """
    positions = geometry.positions
    if positions is None or not np.isfinite(positions).all() or not np.ptp(positions, axis=0).any():
        return None
    basis = choose_viewpoints(np.ptp(positions, axis=0))[0].basis[:2]
    if 0 < len(geometry.segments) <= MAX_OUTLINE_POINTS:
        # A point of NaN after each segment breaks the line.
        outline = np.pad(positions[geometry.segments], ((0, 0), (0, 1), (0, 0)), constant_values=np.nan).reshape(-1, 3)
        outline_style = {"mode": "lines", "line": {"color": GREY, "width": 1}}
    else:
        outline = positions[np.random.default_rng(0).permutation(len(positions))[:MAX_OUTLINE_POINTS]]
        outline_style = {"mode": "markers", "marker": {"color": GREY, "size": 2.5, "opacity": 0.6}}
    outline_x, outline_y = basis @ outline.T
    traces = [{"x": quantise_array(outline_x), "y": quantise_array(outline_y), "hoverinfo": "skip"} | outline_style]
    for points, style in marker_groups:
        x, y = (basis @ points.to_numpy(float).T).tolist()
        traces.append({"x": x, "y": y, "mode": "markers", "hoverinfo": "text"} | style)
    layout = {"xaxis": {"visible": False}, "yaxis": {"visible": False, "scaleanchor": "x"}, "showlegend": False}
    width, height = np.ptp(positions @ basis.T, axis=0).tolist()
    return {"data": traces, "layout": layout, "aspect": height / width if width else 1.0}
