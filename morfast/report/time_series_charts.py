"""The charts of a structure's page that are drawn on a timeline, with one value per bin."""

from collections.abc import Mapping, Set
from typing import Any

import numpy as np
import pandas as pd

from morfast.assessment.findings import Findings, Peak
from morfast.periods import SECOND
from morfast.report.formatting import TimeFormatter, format_percent, format_unit
from morfast.report.plotly_traces import (
    BLUE,
    NEAR_BLACK,
    ORANGE,
    PALE_BLUE,
    PURPLE,
    SKY_BLUE,
    VERMILION,
    PlotlyFigure,
    PlotlyObject,
    create_axis,
    create_band_trace,
    create_horizontal_line,
    create_line_trace,
    escape_text,
    quantise_array,
)
from morfast.report.timeline import Timeline
from morfast.report.view_models import MAX_CHARTED, EnvelopeView, GaugesView, RegimesView

_MILLISECOND_NS = SECOND // 1000
_LINE_COLOURS = (BLUE, ORANGE, NEAR_BLACK, SKY_BLUE, VERMILION, PURPLE)
_LINE_DASHES = ("solid", "dash", "dot")
_ENVIRONMENT_ROLES = ("temperature", "environment")
_LIMIT_LABEL_FACTOR = 1.12
_MAX_LEGEND_ENTRIES = 12
_MAX_SEPARATED_ROWS = 80
_PROBABILITY_COLOUR_SCALE = [[0, "#eef3f7"], [1, BLUE]]
_AVAILABILITY_COLOUR_SCALE = [[0, VERMILION], [0.5, "#f3b98a"], [0.95, "#fbeadb"], [1, "#d5e6f2"]]


def create_hotspot_chart(
    envelope: EnvelopeView, peak: Peak, findings: Findings, time_formatter: TimeFormatter
) -> PlotlyFigure:
    """Chart the envelope of one hot spot's estimate and interval, with its sustained part and its live-load limits.

    Args:
        envelope: The extremes of every charted hot spot in each bin.
        peak: The peak of the hot spot to chart. Limits are drawn with its sign.
        findings: The source of the limits and of the interval's level.
        time_formatter: The time zone of the axis.
    """
    hotspot = peak.hotspot
    interval_label = f"{format_percent(findings.trust.level)} interval"
    traces = [
        create_band_trace(envelope.low[hotspot], envelope.high[hotspot], interval_label, PALE_BLUE),
        create_band_trace(envelope.mean_low[hotspot], envelope.mean_high[hotspot], "Estimate", BLUE),
    ]
    if envelope.sustained[hotspot].notna().any():
        traces.append(create_line_trace(envelope.sustained[hotspot], "Sustained part", ORANGE, width=2))
    # A limit on total load cannot be drawn against a series of live load.
    limits = [check.limit for check in findings.limits if check.hotspot == hotspot and check.load == "live"]
    shapes = [create_horizontal_line(float(np.copysign(limit, peak.mean)), "Limit", VERMILION) for limit in limits]
    # Plotly's automatic range ends at a line, which would cut off the label above it.
    label_levels = [_LIMIT_LABEL_FACTOR * shape["y0"] for shape in shapes]
    y_axis = create_axis(format_unit(peak.units), autorangeoptions={"include": label_levels or 0})
    return create_timeline_figure(envelope.timeline, time_formatter, traces, yaxis=y_axis, shapes=shapes, height=290)


def create_regime_chart(regimes: RegimesView, time_formatter: TimeFormatter) -> PlotlyFigure:
    """Chart the probability of each regime as one row of a heat map.

    Args:
        regimes: The regime probabilities in each bin.
        time_formatter: The time zone of the axis.
    """
    labels = [f"{name} · {format_percent(fraction)}" for name, fraction in regimes.shares.items()]
    probabilities = regimes.probability[regimes.shares.index]
    heatmap = _create_heatmap_trace(probabilities, labels, _PROBABILITY_COLOUR_SCALE, "probability", row_gap=3)
    y_axis = {"type": "category", "showgrid": False, "fixedrange": True}
    height = 80 + 26 * len(labels)
    return create_timeline_figure(regimes.timeline, time_formatter, [heatmap], yaxis=y_axis, height=height)


def create_adaptation_chart(regimes: RegimesView, time_formatter: TimeFormatter) -> PlotlyFigure:
    """Chart AST's scale α, and shade the bins in which its gate was open at least half of the time.

    Args:
        regimes: The scale and the gate in each bin.
        time_formatter: The time zone of the axis.
    """
    axis_minimum = min(regimes.scale.min(), 0.5) / 1.3
    axis_maximum = max(regimes.scale.max(), 2.0) * 1.3
    is_gate_open = regimes.gate >= 0.5
    shading = create_band_trace(
        np.where(is_gate_open, axis_minimum, np.nan),
        np.where(is_gate_open, axis_maximum, np.nan),
        "Gate open",
        "#fbe9c6",
        hoverinfo="skip",
    )
    traces = [shading, create_line_trace(regimes.scale, "Scale α", NEAR_BLACK)]
    y_axis = create_axis(
        "Scale α",
        type="log",
        range=np.log10([axis_minimum, axis_maximum]).tolist(),
        tickvals=[0.001, 0.01, 0.1, 0.25, 0.5, 1, 2, 4, 10, 100, 1000],
    )
    shapes = [create_horizontal_line(1)]
    figure = create_timeline_figure(regimes.timeline, time_formatter, traces, yaxis=y_axis, shapes=shapes, height=210)
    return figure | {"unit": ""}


def create_availability_chart(gauges: GaugesView, time_formatter: TimeFormatter) -> PlotlyFigure:
    """Chart the availability of the `MAX_CHARTED` least available channels as a heat map.

    Args:
        gauges: The availability of every channel in each bin.
        time_formatter: The time zone of the axis.
    """
    channels = gauges.table.availability.nsmallest(MAX_CHARTED).index.sort_values()
    labels = [escape_text(channel) for channel in channels]
    row_gap = 1 if len(channels) <= _MAX_SEPARATED_ROWS else 0
    availability = gauges.availability[channels]
    heatmap = _create_heatmap_trace(availability, labels, _AVAILABILITY_COLOUR_SCALE, "available", row_gap)
    y_axis = {"type": "category", "autorange": "reversed", "showgrid": False, "tickfont": {"size": 9}}
    height = min(90 + 12 * len(channels), 420)
    return create_timeline_figure(gauges.timeline, time_formatter, [heatmap], yaxis=y_axis, height=height)


def create_environment_charts(gauges: GaugesView, time_formatter: TimeFormatter) -> dict[str, PlotlyFigure]:
    """Chart the thermometers and the other environment channels.

    Args:
        gauges: The baseline of every channel in each bin, which for an environment channel is its reading.
        time_formatter: The time zone of the axis.

    Returns:
        One chart for each formatted unit.
    """
    table = gauges.table[gauges.table.role.isin(_ENVIRONMENT_ROLES)].iloc[:MAX_CHARTED]
    charts = {}
    for units, channels in table.groupby("units").groups.items():
        traces = []
        for index, channel in enumerate(channels):
            cycle_index, colour_index = divmod(index, len(_LINE_COLOURS))
            colour = _LINE_COLOURS[colour_index]
            dash = _LINE_DASHES[cycle_index % len(_LINE_DASHES)]
            traces.append(create_line_trace(gauges.baseline[channel], channel, colour, line={"dash": dash}))
        unit_label = format_unit(units)
        charts[unit_label] = create_timeline_figure(
            gauges.timeline,
            time_formatter,
            traces,
            yaxis=create_axis(unit_label, zeroline=False),
            showlegend=len(channels) <= _MAX_LEGEND_ENTRIES,
        )
    return charts


def create_baseline_charts(
    gauges: GaugesView, faulty_channels: Set[str], time_formatter: TimeFormatter
) -> dict[str, PlotlyFigure]:
    """Chart the drift of each gauge's baseline since its first value in the period.

    Args:
        gauges: The baseline of every channel in each bin.
        faulty_channels: The channels to highlight. They are drawn last, on top of the others.
        time_formatter: The time zone of the axis.

    Returns:
        One chart for each formatted unit.
    """
    table = gauges.table[~gauges.table.role.isin(_ENVIRONMENT_ROLES)].iloc[:MAX_CHARTED]
    drift = gauges.baseline - gauges.baseline.bfill().iloc[0]
    charts = {}
    for units, channels in table.groupby("units").groups.items():
        healthy_traces = [
            create_line_trace(drift[channel], channel, BLUE, width=1, opacity=0.45, showlegend=False)
            for channel in channels
            if channel not in faulty_channels
        ]
        faulty_traces = [
            create_line_trace(drift[channel], f"{channel} (faulty)", VERMILION, width=2)
            for channel in channels
            if channel in faulty_channels
        ]
        unit_label = format_unit(units)
        charts[unit_label] = create_timeline_figure(
            gauges.timeline, time_formatter, healthy_traces + faulty_traces, yaxis=create_axis(unit_label)
        )
    return charts


def _create_heatmap_trace(
    fractions: pd.DataFrame, labels: list[str], colour_scale: list, quantity_name: str, row_gap: int
) -> PlotlyObject:
    """Create a heat map with one row for each column of `fractions`, shape (bin, label)."""
    return {
        "type": "heatmap",
        "z": quantise_array(fractions.to_numpy().T),
        "y": labels,
        "ygap": row_gap,
        "hovertemplate": f"%{{y}}<br>%{{x}}<br>{quantity_name} %{{z:.0%}}<extra></extra>",
        "hoverongaps": False,
        "colorscale": colour_scale,
        "zmin": 0,
        "zmax": 1,
        "showscale": False,
    }


def create_timeline_figure(
    timeline: Timeline,
    time_formatter: TimeFormatter,
    traces: list[PlotlyObject],
    markers: Mapping[int, str] | None = None,
    **layout: Any,
) -> PlotlyFigure:
    """Create a figure whose x axis is a timeline.

    Args:
        timeline: The bins.
        time_formatter: The time zone of the axis.
        traces: Heat maps, bands or lines, with one value for each bin.
        markers: The labels of vertical lines, by time in nanoseconds. Those outside the axis are not drawn.
        **layout: Further Plotly attributes of the layout. The title of `yaxis`, if any, is the unit in tooltips.
    """
    # A chart uses a single UTC offset, so that no hour is drawn twice when daylight saving time ends.
    utc_offset = time_formatter.get_utc_offset(timeline.intervals[-1].end)
    intervals = [
        {"startMs": (int(bin_starts[0]) + utc_offset.offset_ns) // _MILLISECOND_NS, "binCount": len(bin_starts)}
        for bin_starts in timeline.compute_bin_starts()
    ]
    time_axis = {
        "intervals": intervals,
        "binWidthMs": timeline.bin_width_ns / _MILLISECOND_NS,
        "timezone": utc_offset.label,
        "markers": [
            {"timeMs": (int(time_ns) + utc_offset.offset_ns) // _MILLISECOND_NS, "label": escape_text(label)}
            for time_ns, label in (markers or {}).items()
        ],
    }
    unit = layout.get("yaxis", {}).get("title", {}).get("text", "")
    return {"data": traces, "layout": layout, "timeline": time_axis, "unit": unit}
