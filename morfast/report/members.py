"""The members of a frame or truss as lines that are coloured by a field."""

from typing import NamedTuple

import numpy as np
from PIL import ImageColor

from morfast.report.plotly_traces import GREY, PlotlyObject, escape_text, quantise_array

COLOUR_COUNT = 21
"""A Plotly line has one colour, so the values are binned. The count is odd, so that zero is the middle of a bin."""
MAX_PIECE_COUNT = 2000
"""Segments are divided only while there are fewer pieces in all."""
MAX_PIECES_PER_SEGMENT = 8
LINE_WIDTH = 4


class MemberPieces(NamedTuple):
    """Straight pieces of members, each with one value, in the order in which they are drawn."""

    ends: np.ndarray  # (piece, end, 2), to the right and up
    values: np.ndarray  # (piece,), NaN where the field is not defined
    point_indices: np.ndarray  # (piece,), the nearest point


def divide_members(view_positions: np.ndarray, segments: np.ndarray, values: np.ndarray) -> MemberPieces:
    """Divide each segment into pieces that follow the linear variation of a field along it.

    Args:
        view_positions: Coordinates to the right, up, and towards the viewer, shape (point, 3).
        segments: The indices of each segment's end points, shape (segment, 2).
        values: The field, shape (point,).
    """
    segments = segments[np.argsort(view_positions[segments, 2].mean(axis=1), kind="stable")]
    is_constant = not np.nan_to_num(np.diff(values[segments])).any()
    count = 1 if is_constant else int(np.clip(MAX_PIECE_COUNT // len(segments), 1, MAX_PIECES_PER_SEGMENT))
    edges = np.linspace(0, 1, count + 1)
    # The outer pieces take the values at the ends, so that the extremes of the field are shown.
    fractions = np.linspace(0, 1, count) if count > 1 else np.array([0.5])
    first, second = segments.T
    starts = view_positions[first, None, :2]
    vertices = starts + edges[:, None] * (view_positions[second, None, :2] - starts)
    ends = np.stack([vertices[:, :-1], vertices[:, 1:]], axis=2).reshape(-1, 2, 2)
    piece_values = np.outer(values[first], 1 - fractions) + np.outer(values[second], fractions)
    return MemberPieces(ends, piece_values.ravel(), segments[:, np.rint(fractions).astype(int)].ravel())


def create_member_traces(
    pieces: MemberPieces, labels: np.ndarray, colour_scale: list, limits: tuple[float, float], units: str
) -> list[PlotlyObject]:
    """Create an outline, a trace for each colour, and a last trace that holds the colour bar and the hover labels.

    Args:
        pieces: The result of `divide_members`.
        labels: The name of each point.
        colour_scale: A Plotly colour scale.
        limits: The values at its two ends.
        units: The unescaped unit of the values.
    """
    minimum, maximum = limits
    is_defined = np.isfinite(pieces.values)
    fractions = (pieces.values - minimum) / (maximum - minimum or 1)
    bins = np.rint(fractions.clip(0, 1) * (COLOUR_COUNT - 1))
    # The outline keeps the members visible whose value is near zero, or not defined.
    traces = [
        _create_line_trace(pieces.ends[~is_defined], GREY, 1),
        _create_line_trace(pieces.ends[is_defined], GREY, LINE_WIDTH + 1),
    ]
    bin_indices = np.unique(bins[is_defined])
    zero_bin = -minimum / (maximum - minimum or 1) * (COLOUR_COUNT - 1)
    # The largest magnitudes are drawn last, so that no other member hides them.
    for index in sorted(bin_indices, key=lambda index: abs(index - zero_bin)):
        colour = _interpolate_colour(colour_scale, index / (COLOUR_COUNT - 1))
        traces.append(_create_line_trace(pieces.ends[bins == index], colour, LINE_WIDTH))

    x, y = pieces.ends[is_defined].mean(axis=1).T
    hover_rows = zip(labels[pieces.point_indices[is_defined]], pieces.values[is_defined], strict=True)
    colour_bar = {"thickness": 10, "outlinewidth": 0, "xpad": 4, "exponentformat": "e"}
    marker = {"opacity": 0, "color": list(limits), "colorscale": colour_scale, "cmin": minimum, "cmax": maximum}
    hover_trace = {
        "x": quantise_array(x),
        "y": quantise_array(y),
        "mode": "markers",
        "marker": marker | {"showscale": True, "colorbar": colour_bar},
        "hoverinfo": "text",
        "hoverlabel": {"bgcolor": "white"},
        "text": [escape_text(f"{value:.3g} {units} near {label}") for label, value in hover_rows],
    }
    return [*traces, hover_trace]


def _create_line_trace(ends: np.ndarray, colour: str, width: float) -> PlotlyObject:
    # NaN after each piece breaks the line there.
    x, y = np.pad(ends, ((0, 0), (0, 1), (0, 0)), constant_values=np.nan).reshape(-1, 2).T
    line = {"color": colour, "width": width}
    return {"x": quantise_array(x), "y": quantise_array(y), "mode": "lines", "line": line, "hoverinfo": "skip"}


def _interpolate_colour(colour_scale: list, fraction: float) -> str:
    stops, colours = zip(*colour_scale, strict=True)
    channels = np.array([ImageColor.getrgb(colour) for colour in colours]).T
    return "#" + "".join(f"{round(np.interp(fraction, stops, channel)):02x}" for channel in channels)
