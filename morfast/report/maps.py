"""Maps of an event's field and its uncertainty: over surfaces and members, along a line, or by channel."""

from typing import NamedTuple

import numpy as np

from morfast.report.formatting import format_unit
from morfast.report.members import create_member_traces, divide_members
from morfast.report.plotly_traces import (
    BLUE,
    DIVERGING_COLOUR_SCALE,
    NEAR_BLACK,
    PALE_BLUE,
    SEQUENTIAL_COLOUR_SCALE,
    PlotlyFigure,
    PlotlyObject,
    create_axis,
    create_band_trace,
    create_line_trace,
    escape_text,
    quantise_array,
)
from morfast.report.raster import Raster, rasterise_mesh
from morfast.report.view_models import EventView, GeometryView
from morfast.report.viewpoints import AXIS_NAMES, DEGENERATE_RATIO, Viewpoint, choose_viewpoints

MAX_LINE_SEGMENTS = 5000
"""Members with more segments are rasterised, so that the size of a page stays bounded."""
MARGIN_RATIO = 0.02
MAX_BAR_COUNT = 200
MAX_PROFILE_POINTS = 1000


class TitledFigure(NamedTuple):
    """A figure and its caption."""

    title: str
    figure: PlotlyFigure


def create_event_maps(geometry: GeometryView, events: list[EventView]) -> list[list[TitledFigure]]:
    """Draw each event in the form that suits the structure's geometry.

    Points without coordinates give a bar chart, collinear points a profile, and any others give maps.

    Args:
        geometry: The structure's points, cells and gauges.
        events: The fields to draw.

    Returns:
        The figures of each event, in the order of `events`.
    """
    positions = geometry.positions
    if positions is None or not np.isfinite(positions).all() or not np.ptp(positions, axis=0).any():
        return [[_create_channel_chart(geometry, event)] for event in events]

    deviations = positions - positions.mean(axis=0)
    variances, principal_axes = np.linalg.eigh(deviations.T @ deviations)
    if variances[1] <= DEGENERATE_RATIO * variances[2]:
        axis_index = int(np.abs(principal_axes[:, 2]).argmax())
        axis_title = _format_axis_title(AXIS_NAMES[axis_index], geometry)
        return [[_create_profile_chart(positions[:, axis_index], axis_title, event)] for event in events]

    event_maps: list[list[TitledFigure]] = [[] for _ in events]
    for viewpoint in choose_viewpoints(np.ptp(positions, axis=0)):
        # Events whose fields are defined at the same points share a raster.
        rasters: dict[bytes, Raster | None] = {}
        for figures, event in zip(event_maps, events, strict=True):
            is_defined = np.isfinite(event.mean)
            if (key := is_defined.tobytes()) not in rasters:
                cells = _select_raster_cells(geometry, is_defined)
                rasters[key] = rasterise_mesh(positions @ viewpoint.basis.T, cells) if len(cells) else None
            figures.extend(_create_maps(geometry, event, viewpoint, rasters[key]))
    return event_maps


def _select_raster_cells(geometry: GeometryView, is_defined: np.ndarray) -> np.ndarray:
    """Select the first kind of cell that has the field: triangles, members, or else single points."""
    triangles, segments = (cells[is_defined[cells].all(axis=1)] for cells in (geometry.cells, geometry.segments))
    if len(triangles) or (len(segments) and _has_member_lines(geometry)):
        return triangles
    return segments if len(segments) else np.flatnonzero(is_defined)[:, None]


def _has_member_lines(geometry: GeometryView) -> bool:
    return 0 < len(geometry.segments) <= MAX_LINE_SEGMENTS


def _create_maps(
    geometry: GeometryView, event: EventView, viewpoint: Viewpoint, raster: Raster | None
) -> list[TitledFigure]:
    """Create maps of the mean and of the standard deviation, from one viewpoint."""
    assert geometry.positions is not None
    view_positions = geometry.positions @ viewpoint.basis.T
    ranges = _compute_axis_ranges(view_positions, raster)
    markers = _create_marker_traces(geometry, event, viewpoint)
    layout = _create_map_layout(geometry, viewpoint, ranges)
    width, height = np.ptp(ranges, axis=1).tolist()

    def create_map(title: str, values: np.ndarray, colour_scale: list, minimum: float, maximum: float) -> TitledFigure:
        traces = []
        if _has_member_lines(geometry):
            pieces = divide_members(view_positions, geometry.segments, values)
            traces = create_member_traces(pieces, geometry.labels, colour_scale, (minimum, maximum), event.units)
        if raster is not None:
            scale = {"colorscale": colour_scale, "zmin": minimum, "zmax": maximum}
            # The heat map has a colour bar of its own.
            traces = [_create_heatmap(raster, values, event.units) | scale, *traces[:-1]]
        figure = {"data": [*traces, *markers], "layout": layout, "aspect": height / width}
        return TitledFigure(f"{title} ({format_unit(event.units)}){viewpoint.title_suffix}", figure)

    max_magnitude = float(np.nanmax(np.abs(event.mean)))
    max_std = float(np.nanmax(event.std))
    return [
        create_map(f"Estimate of {event.field}", event.mean, DIVERGING_COLOUR_SCALE, -max_magnitude, max_magnitude),
        create_map("Its standard deviation", event.std, SEQUENTIAL_COLOUR_SCALE, 0, max_std),
    ]


def _create_heatmap(raster: Raster, values: np.ndarray, units: str) -> PlotlyObject:
    left, bottom = raster.origin.tolist()
    return {
        "type": "heatmap",
        "x0": left,
        "y0": bottom,
        "dx": raster.pixel_size,
        "dy": raster.pixel_size,
        "z": quantise_array(raster.interpolate_values(values)),
        "hoverongaps": False,
        "hovertemplate": f"%{{z:.3~g}} {escape_text(units)}<extra></extra>",
    }


def _compute_axis_ranges(view_positions: np.ndarray, raster: Raster | None) -> np.ndarray:
    """Return the ends of the horizontal and of the vertical axis, shape (axis, end)."""
    if raster is not None:
        size = np.array(raster.weights.shape[1::-1]) * raster.pixel_size
        return np.column_stack([raster.origin, raster.origin + size])
    projected = view_positions[:, :2]
    margin = MARGIN_RATIO * np.ptp(projected, axis=0).max()
    return np.column_stack([projected.min(axis=0) - margin, projected.max(axis=0) + margin])


def _create_map_layout(geometry: GeometryView, viewpoint: Viewpoint, ranges: np.ndarray) -> PlotlyObject:
    x_axis: PlotlyObject = {"visible": False}
    y_axis: PlotlyObject = {"visible": False}
    if viewpoint.axis_names:
        x_axis, y_axis = (create_axis(_format_axis_title(name, geometry)) for name in viewpoint.axis_names)
    common = {"constrain": "domain", "showgrid": False, "zeroline": False}
    return {
        "xaxis": x_axis | common | {"range": ranges[0].tolist()},
        "yaxis": y_axis | common | {"range": ranges[1].tolist(), "scaleanchor": "x"},
        "showlegend": False,
    }


def _create_marker_traces(geometry: GeometryView, event: EventView, viewpoint: Viewpoint) -> list[PlotlyObject]:
    """Mark the gauges with dots, and the hot spot with a black ring inside a white one."""

    def create_trace(positions: np.ndarray, names: list[str], marker: PlotlyObject) -> PlotlyObject:
        x, y = (viewpoint.basis[:2] @ positions.T).tolist()
        return {
            "x": x,
            "y": y,
            "mode": "markers",
            "marker": marker,
            "cliponaxis": False,
            "hoverinfo": "text",
            "text": [escape_text(name) for name in names],
        }

    gauges = geometry.gauges.dropna(how="all").fillna(0).drop_duplicates()
    hotspot_position = geometry.compute_marker_positions()[[event.hotspot_index]]
    dot = {"size": 4.5, "color": NEAR_BLACK, "line": {"color": "white", "width": 0.8}}
    ring = {"size": 13, "symbol": "circle-open", "color": "black", "line": {"width": 2}}
    return [
        create_trace(gauges.to_numpy(), list(gauges.index), dot),
        create_trace(hotspot_position, [event.peak.hotspot], ring | {"size": 17, "color": "white"}),
        create_trace(hotspot_position, [event.peak.hotspot], ring),
    ]


def _create_profile_chart(coordinates: np.ndarray, axis_title: str, event: EventView) -> TitledFigure:
    # Decimation keeps the largest magnitude of each group of neighbours, so that no peak is lost.
    order = np.argsort(coordinates, kind="stable")
    order = order[np.isfinite(event.mean[order])]
    groups = np.array_split(order, min(len(order), MAX_PROFILE_POINTS))
    point_indices = np.array([group[np.abs(event.mean[group]).argmax()] for group in groups])
    x = quantise_array(coordinates[point_indices])
    mean = event.mean[point_indices]
    std = event.std[point_indices]
    traces = [
        create_band_trace(mean - std, mean + std, "± 1 standard deviation", PALE_BLUE, x=x),
        create_line_trace(mean, "Estimate", BLUE, x=x),
    ]
    layout = {"xaxis": create_axis(axis_title), "yaxis": create_axis(format_unit(event.units))}
    figure = {"data": traces, "layout": layout, "wide": True, "unit": escape_text(format_unit(event.units))}
    return TitledFigure(f"Estimate of {event.field} along the structure", figure)


def _create_channel_chart(geometry: GeometryView, event: EventView) -> TitledFigure:
    if len(event.mean) > MAX_BAR_COUNT:
        return _create_profile_chart(np.arange(len(event.mean)), "Point, in the order of the source", event)
    labels = np.array([escape_text(label) for label in geometry.labels])
    is_measured = np.isin(geometry.labels.astype(str), geometry.gauges.index)
    traces = []
    for name, mask, colour in (("At a sensor", is_measured, BLUE), ("Reconstructed", ~is_measured, PALE_BLUE)):
        if mask.any():
            error_bars = {"array": quantise_array(event.std[mask]), "color": NEAR_BLACK, "thickness": 1, "width": 2}
            traces.append(
                {
                    "type": "bar",
                    "name": name,
                    "x": labels[mask].tolist(),
                    "y": quantise_array(event.mean[mask]),
                    "marker": {"color": colour},
                    "error_y": error_bars,
                }
            )
    x_axis = {
        "type": "category",
        "categoryarray": labels.tolist(),
        "tickfont": {"size": 9},
        "tickangle": -90,
        "showgrid": False,
    }
    layout = {"xaxis": x_axis, "yaxis": create_axis(format_unit(event.units)), "barmode": "overlay", "height": 320}
    figure = {"data": traces, "layout": layout, "wide": True}
    return TitledFigure(f"Estimate of {event.field} by channel, ± 1 standard deviation", figure)


def _format_axis_title(axis_name: str, geometry: GeometryView) -> str:
    return f"{axis_name} ({geometry.length_unit or 'model units'})"
