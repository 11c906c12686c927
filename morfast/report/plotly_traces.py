"""Building blocks of Plotly figures: colours, traces, quantised arrays and escaped text."""

import base64
import html
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

type PlotlyObject = dict[str, Any]
"""A trace, layout, axis or shape, in Plotly's JSON schema."""

type PlotlyFigure = dict[str, Any]
"""Plotly's `data` and `layout`, and optional keys that templates/charts.js and templates/macros.html interpret.

With `timeline`, each trace holds one value per bin, and the page computes the times. `aspect` fixes the ratio of height
to width. `wide` gives the figure the full width of the page. `unit` is the escaped unit of the y values in tooltips.
"""

# These five are from Okabe and Ito's palette, which colour-blind readers can distinguish.
BLUE = "#0072b2"
ORANGE = "#e69f00"
SKY_BLUE = "#56b4e9"
VERMILION = "#d55e00"
PURPLE = "#cc79a7"

NEAR_BLACK = "#1c2833"
GREY = "#8794a1"
PALE_BLUE = "#a9d0ea"

DIVERGING_COLOUR_SCALE = [[0, "#114781"], [0.2, "#5ca3cb"], [0.5, "#e4e4e2"], [0.8, "#df765e"], [1, "#8a0b25"]]
SEQUENTIAL_COLOUR_SCALE: list = [[0, "#e9e6f2"], [0.5, "#9087c0"], [1, "#3f007d"]]

MISSING_CODE = 2**16 - 1
"""The code of a value that is not finite. templates/charts.js has the same constant."""


def quantise_array(values: ArrayLike) -> dict[str, Any]:
    """Encode a vector or matrix as 16-bit codes between its minimum and maximum, in base64.

    The size of a page then depends on the shapes of its arrays only. templates/charts.js decodes the result.
    """
    array = np.asarray(values, dtype=float)
    is_finite = np.isfinite(array)
    finite_values = array[is_finite] if is_finite.any() else np.zeros(1)
    minimum = finite_values.min()
    step = (finite_values.max() - minimum) / (MISSING_CODE - 1)
    codes = np.where(is_finite, np.rint((array - minimum) / (step or 1)), MISSING_CODE).astype("<u2")
    return {
        "codes": base64.b64encode(codes.tobytes()).decode(),
        "minimum": float(minimum),
        "step": float(step),
        "columnCount": array.shape[1] if array.ndim == 2 else None,
    }


def escape_text(text: object) -> str:
    """Escape the tags, entities, %{fields} and $formulas$ that Plotly would otherwise interpret."""
    return html.escape(str(text), quote=False).replace("%{", "&#37;{").replace("$", "&#36;")


def create_axis(title: str, **options: Any) -> PlotlyObject:
    """Create an axis with a title.

    Args:
        title: The unescaped title.
        **options: Further Plotly attributes of the axis.
    """
    return {"title": {"text": escape_text(title)}, **options}


def create_line_trace(values: ArrayLike, name: str, colour: str, width: float = 1.5, **options: Any) -> PlotlyObject:
    """Create a line trace.

    Args:
        values: The y values, shape (point,). NaN leaves a gap.
        name: The unescaped legend entry.
        colour: A CSS colour.
        width: The line width, in pixels.
        **options: Further Plotly attributes of the trace. `line` is merged with the colour and width.
    """
    line_style = {"color": colour, "width": width} | options.pop("line", {})
    return {"y": quantise_array(values), "name": escape_text(name), "mode": "lines", "line": line_style, **options}


def create_band_trace(lower: ArrayLike, upper: ArrayLike, name: str, colour: str, **options: Any) -> PlotlyObject:
    """Create a filled band, which the page converts to one polygon for each run of finite values.

    Args:
        lower: The lower edge, shape (point,).
        upper: The upper edge, shape (point,).
        name: The unescaped legend entry.
        colour: A CSS colour.
        **options: Further Plotly attributes of the trace.
    """
    return {
        "lower": quantise_array(lower),
        "upper": quantise_array(upper),
        "name": escape_text(name),
        "fillcolor": colour,
        "line": {"color": colour, "width": 0.8},
        **options,
    }


def create_horizontal_line(value: float, label: str = "", colour: str = GREY) -> PlotlyObject:
    """Create a dashed horizontal line across a chart, as a layout shape.

    Args:
        value: The line's y coordinate.
        label: The unescaped text at its right end.
        colour: A CSS colour.
    """
    return {
        "type": "line",
        "xref": "paper",
        "x0": 0,
        "x1": 1,
        "y0": value,
        "y1": value,
        "line": {"color": colour, "width": 1.2, "dash": "dash"},
        "label": {"text": escape_text(label), "textposition": "end", "yanchor": "bottom", "font": {"color": colour}},
    }
