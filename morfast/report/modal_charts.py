"""The charts of the Vibration section: spectra, tracks, poles, shapes and levels."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from morfast.report.formatting import TimeFormatter, format_unit
from morfast.report.maps import TitledFigure
from morfast.report.modal_view import VibrationView, WindowIdentification
from morfast.report.outline import create_outline_figure
from morfast.report.plotly_traces import (
    BLUE,
    DIVERGING_COLOUR_SCALE,
    GREY,
    NEAR_BLACK,
    ORANGE,
    PALE_BLUE,
    SKY_BLUE,
    VERMILION,
    PlotlyFigure,
    PlotlyObject,
    create_axis,
    create_horizontal_line,
    create_line_trace,
    escape_text,
    quantise_array,
)
from morfast.report.time_series_charts import create_timeline_figure
from morfast.report.trend_charts import create_channel_charts
from morfast.report.view_models import GeometryView, StructureView

DIAGRAM_MARGIN = 1.5
"""The stabilisation diagram spans its modes' frequencies, and this factor beyond each end."""

_SPECTROGRAM_COLOUR_SCALE = [[0, "#ffffff"], [0.45, PALE_BLUE], [1, "#114781"]]
_SINGULAR_VALUE_STYLES = (("First", NEAR_BLACK), ("Second", BLUE), ("Third", SKY_BLUE))


class VibrationCharts(NamedTuple):
    """The charts of the section: those of the whole structure, and those of each mode and of each channel."""

    overview: list[TitledFigure]
    by_mode: dict[str, list[TitledFigure]]
    by_channel: dict[str, PlotlyFigure]


def create_vibration_charts(view: StructureView, time_formatter: TimeFormatter) -> VibrationCharts:
    """Create the charts of a `view` that has `vibration`, with times in the zone of `time_formatter`."""
    vibration = view.vibration
    assert vibration is not None
    overview = []
    if not vibration.spectrogram.empty:
        title = "Spectrogram, with the tracked frequencies" if len(vibration.modes) else "Spectrogram"
        overview.append(TitledFigure(title, _create_spectrogram(vibration, time_formatter)))
    if identification := vibration.last_identification:
        period_text = time_formatter.format_period(identification.period)
        overview.append(TitledFigure(f"Spectra of {period_text}", _create_spectrum_chart(identification)))
        overview.append(TitledFigure("Its stabilisation diagram", _create_stabilisation_diagram(identification)))
    return VibrationCharts(
        overview,
        {mode: _create_mode_charts(view, vibration.shapes.loc[mode], time_formatter) for mode in vibration.modes.index},
        {channel: _create_level_chart(vibration, channel, time_formatter) for channel in vibration.peak},
    )


def _create_frequency_axis(lowest: float, highest: float) -> PlotlyObject:
    ticks = [digit * 10.0**exponent for exponent in range(-3, 6) for digit in (1, 2, 5)]
    limits = np.log10([lowest, highest]).tolist()
    return create_axis("Frequency (Hz)", type="log", range=limits, tickvals=ticks, tickformat="~g", hoverformat=".4~g")


def _create_spectrogram(vibration: VibrationView, time_formatter: TimeFormatter) -> PlotlyFigure:
    spectrogram = vibration.spectrogram
    frequencies = spectrogram.columns.to_numpy(float)
    heatmap = {
        "type": "heatmap",
        "y": frequencies.round(6).tolist(),
        "z": quantise_array(spectrogram.T),
        "colorscale": _SPECTROGRAM_COLOUR_SCALE,
        "colorbar": {"title": {"text": "dB"}},
        "hoverongaps": False,
        "hovertemplate": "%{y:.3~g} Hz, %{z:.0f} dB<extra></extra>",
    }
    tracks = [create_line_trace(values, str(mode), VERMILION, width=1.2) for mode, values in vibration.tracks.items()]
    y_axis = _create_frequency_axis(frequencies[0], frequencies[-1])
    return create_timeline_figure(
        vibration.timeline, time_formatter, [heatmap, *tracks], yaxis=y_axis, showlegend=False, height=340
    )


def _create_diagram_layout(identification: WindowIdentification, y_axis: PlotlyObject) -> PlotlyObject:
    """Create the layout that the spectra and the stabilisation diagram share, with a line at each mode."""
    modes = identification.modes
    frequencies = modes.frequency if len(modes.frequency) else modes.spectrum.frequency
    highest = min(frequencies.max() * DIAGRAM_MARGIN, modes.spectrum.frequency[-1])
    vertical_line = {"type": "line", "yref": "paper", "y0": 0, "y1": 1, "layer": "below"}
    shapes = [
        vertical_line | {"x0": frequency, "x1": frequency, "line": {"color": colour, "width": 1, "dash": dash}}
        for values, colour, dash in ((modes.frequency, VERMILION, "solid"), (modes.harmonic_frequency, GREY, "dot"))
        for frequency in values.tolist()
    ]
    x_axis = _create_frequency_axis(frequencies.min() / DIAGRAM_MARGIN, highest)
    return {"xaxis": x_axis, "yaxis": y_axis, "shapes": shapes, "showlegend": True}


def _create_spectrum_chart(identification: WindowIdentification) -> PlotlyFigure:
    spectrum = identification.modes.spectrum
    layout = _create_diagram_layout(identification, create_axis("Singular value (dB)", zeroline=False))
    lowest, highest = 10.0 ** np.array(layout["xaxis"]["range"])
    is_shown = (spectrum.frequency >= lowest) & (spectrum.frequency <= highest)
    values = spectrum.singular_values[is_shown]
    decibels = 10 * np.log10(np.where(values > 0, values, np.nan))
    traces = [
        create_line_trace(column, name, colour, width=1.2, x=spectrum.frequency[is_shown].round(6).tolist())
        for column, (name, colour) in zip(decibels.T, _SINGULAR_VALUE_STYLES, strict=True)
        if np.isfinite(column).any()
    ]
    return {"data": traces, "layout": layout}


def _create_stabilisation_diagram(identification: WindowIdentification) -> PlotlyFigure:
    poles = identification.modes.poles
    groups = (("Stable pole", poles.is_stable, BLUE, "circle"), ("Other pole", ~poles.is_stable, GREY, "x-thin"))
    traces = [
        {
            "x": poles.frequency[is_member].round(6).tolist(),
            "y": poles.order[is_member].tolist(),
            "customdata": poles.damping_ratio[is_member].round(5).tolist(),
            "name": name,
            "mode": "markers",
            "marker": {"color": colour, "symbol": symbol, "size": 6, "line": {"color": colour, "width": 1}},
            "hovertemplate": "%{x:.4~g} Hz, damping %{customdata:.2%}<extra></extra>",
        }
        for name, is_member, colour, symbol in groups
    ]
    y_axis = create_axis("Model order", rangemode="tozero")
    return {"data": traces, "layout": _create_diagram_layout(identification, y_axis)}


def _create_mode_charts(view: StructureView, shape: pd.Series, time_formatter: TimeFormatter) -> list[TitledFigure]:
    """Chart one mode's `shape`, whose name is the mode's, and its frequency against the environment."""
    mode = str(shape.name)
    shape = shape.dropna()
    bars = {"type": "bar", "x": list(map(escape_text, shape.index)), "y": shape.round(3).tolist()}
    layout = {"xaxis": {"type": "category"}, "yaxis": create_axis("Relative amplitude", range=[-1.05, 1.05])}
    charts = [TitledFigure(f"{mode}: shape", {"data": [bars | {"marker": {"color": BLUE}}], "layout": layout})]
    if view.trends and mode in view.trends.observed:
        environment = create_channel_charts(view.trends, mode, view.findings.alarms, time_formatter).environment
        if environment:
            charts.append(TitledFigure(f"{mode}: frequency against the environment", environment))
    if view.geometry and (shape_map := create_shape_map(view.geometry, shape)):
        charts.append(TitledFigure(f"{mode}: shape at the sensors", shape_map))
    return charts


def create_shape_map(geometry: GeometryView, shape: pd.Series) -> PlotlyFigure | None:
    """Colour each sensor by its entry of `shape`, on an outline of `geometry`. Return None if none has a position."""
    # Where several channels share a position, the largest is drawn last, on top.
    channels = shape.abs().sort_values().index
    sensors = geometry.gauges.reindex(channels).dropna(how="all").fillna(0)
    values = shape[sensors.index].round(3)
    colours = {"color": values.tolist(), "colorscale": DIVERGING_COLOUR_SCALE, "cmin": -1, "cmax": 1}
    style = {
        "marker": colours | {"size": 14, "line": {"color": NEAR_BLACK, "width": 1}, "colorbar": {"thickness": 10}},
        "text": [f"{escape_text(channel)}: {value}" for channel, value in values.items()],
    }
    figure = None if sensors.empty else create_outline_figure(geometry, [(sensors, style)])
    return figure and figure | {"wide": True}


def _create_level_chart(vibration: VibrationView, channel: str, time_formatter: TimeFormatter) -> PlotlyFigure:
    row = vibration.levels.loc[channel]
    traces = [
        create_line_trace(vibration.peak[channel], "Peak", BLUE),
        create_line_trace(vibration.rms[channel], "RMS", ORANGE),
    ]
    limits = {"Limit on the peak": row.peak_limit, "Limit on the RMS": row.rms_limit}
    shapes = [create_horizontal_line(value, label, VERMILION) for label, value in limits.items() if np.isfinite(value)]
    y_axis = create_axis(format_unit(row.units), rangemode="tozero")
    return create_timeline_figure(vibration.timeline, time_formatter, traces, yaxis=y_axis, shapes=shapes)
