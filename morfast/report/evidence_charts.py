"""The charts of an alarm's evidence: its course, its size against the threshold, and its location."""

import numpy as np

from morfast.assessment.verdict import Detection
from morfast.periods import SECOND
from morfast.report.evidence_view import AlarmEvidence, EvidenceBars, EvidenceSeries, PredictionCloseUp, Threshold
from morfast.report.formatting import TimeFormatter
from morfast.report.maps import TitledFigure
from morfast.report.outline import create_outline_figure
from morfast.report.plotly_traces import (
    BLUE,
    NEAR_BLACK,
    ORANGE,
    PALE_BLUE,
    PURPLE,
    VERMILION,
    PlotlyFigure,
    PlotlyObject,
    create_axis,
    create_band_trace,
    create_horizontal_line,
    create_line_trace,
    escape_text,
)
from morfast.report.time_series_charts import create_timeline_figure

_LINE_COLOURS = (NEAR_BLACK, BLUE, ORANGE, PURPLE)
_BAND_COLOURS = (PALE_BLUE, BLUE)
_AXIS_MARGIN_FRACTION = 0.15


def create_evidence_charts(evidence: AlarmEvidence, time_formatter: TimeFormatter) -> list[TitledFigure]:
    """Chart the evidence of an alarm.

    Args:
        evidence: The result of `load_alarm_evidence`.
        time_formatter: The time zone of the axes and captions.

    Returns:
        The figures with their captions. There are none only if the store holds nothing about the alarm.
    """
    detection = evidence.detection
    charts = [
        TitledFigure(series.title, _create_series_chart(series, detection, time_formatter))
        for series in evidence.series
    ]
    for close_up in evidence.close_ups:
        phase = "before the onset" if close_up.time_ns < detection.onset_ns else "after the onset"
        title = f"{close_up.channel} {phase}, at {time_formatter.format_second(close_up.time_ns)}"
        charts.append(TitledFigure(title, _create_close_up_chart(close_up)))
    charts += [TitledFigure(bars.title, _create_bar_chart(bars)) for bars in evidence.bars]
    if location_map := _create_location_map(evidence):
        charts.append(TitledFigure(f"Where: {', '.join(evidence.locations.index)}", location_map))
    return charts


def _create_series_chart(series: EvidenceSeries, detection: Detection, time_formatter: TimeFormatter) -> PlotlyFigure:
    traces = [
        create_band_trace(*edges, label, colour)
        for (label, edges), colour in zip(series.bands.items(), _BAND_COLOURS, strict=False)
    ]
    traces += [
        create_line_trace(values, label, colour)
        for (label, values), colour in zip(series.lines.items(), _LINE_COLOURS, strict=False)
    ]
    arrays = [*series.lines.values(), *(edge for edges in series.bands.values() for edge in edges)]
    layout = _create_threshold_layout(np.concatenate(arrays), series.thresholds, series.unit)
    markers = {detection.onset_ns: "Onset"}
    figure = create_timeline_figure(series.timeline, time_formatter, traces, markers, showlegend=True, **layout)
    return figure | {"wide": True}


def _create_threshold_layout(values: np.ndarray, thresholds: list[Threshold], unit: str) -> PlotlyObject:
    """Create threshold lines, and a y axis whose range has room for them and for their labels."""
    shapes = [create_horizontal_line(threshold.value, threshold.label, VERMILION) for threshold in thresholds]
    levels = np.array([*values[np.isfinite(values)], *(threshold.value for threshold in thresholds)])
    y_axis = create_axis(unit)
    if len(levels) and (margin := _AXIS_MARGIN_FRACTION * np.ptp(levels)):
        y_axis["range"] = [float(levels.min() - margin / 2), float(levels.max() + margin)]
    return {"yaxis": y_axis, "shapes": shapes}


def _create_close_up_chart(close_up: PredictionCloseUp) -> PlotlyFigure:
    frames = close_up.frames
    seconds = ((frames.index.to_numpy() - close_up.time_ns) / SECOND).round(4).tolist()
    traces = [
        create_line_trace(frames.predicted, "Predicted from the others", ORANGE, width=2.5, x=seconds),
        create_line_trace(frames.measured, "Measured", NEAR_BLACK, width=1.2, x=seconds),
    ]
    layout = {"xaxis": create_axis("Seconds"), "yaxis": create_axis(close_up.unit), "hovermode": "x unified"}
    return {"data": traces, "layout": layout, "unit": escape_text(close_up.unit)}


def _create_bar_chart(bars: EvidenceBars) -> PlotlyFigure:
    values = [float(value) for value in bars.values.values()]
    trace = {
        "type": "bar",
        "x": [escape_text(label) for label in bars.values],
        "y": values,
        "width": 0.5,
        "marker": {"color": PALE_BLUE, "line": {"color": BLUE, "width": 1}},
        "hovertemplate": f"%{{x}}: %{{y:.3~g}} {escape_text(bars.unit)}<extra></extra>",
    }
    layout = _create_threshold_layout(np.array([0.0, *values]), bars.thresholds, bars.unit)
    x_axis = {"type": "category", "range": [-0.5, len(values) + 0.25]}
    return {"data": [trace], "layout": layout | {"xaxis": x_axis, "showlegend": False}}


def _create_location_map(evidence: AlarmEvidence) -> PlotlyFigure | None:
    if evidence.geometry is None or evidence.locations.empty:
        return None
    groups = []
    for points, marker in (
        (evidence.geometry.gauges, {"size": 6, "color": NEAR_BLACK}),
        (evidence.locations, {"size": 15, "symbol": "circle-open", "color": VERMILION, "line": {"width": 3}}),
    ):
        located = points.dropna(how="all").fillna(0)
        groups.append((located, {"marker": marker, "text": [escape_text(name) for name in located.index]}))
    return create_outline_figure(evidence.geometry, groups)
