"""The charts of each channel's slow response: against what was expected, and against the environment."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from morfast.assessment.verdict import Episode
from morfast.report.formatting import TimeFormatter, format_percent, format_unit
from morfast.report.plotly_traces import (
    BLUE,
    NEAR_BLACK,
    PALE_BLUE,
    SKY_BLUE,
    VERMILION,
    PlotlyFigure,
    PlotlyObject,
    create_axis,
    create_band_trace,
    create_line_trace,
    quantise_array,
)
from morfast.report.time_series_charts import create_timeline_figure
from morfast.report.view_models import TrendsView

MAX_ONSET_MARKERS = 5
"""The limit on the alarms that one chart marks, which are the latest."""


class ChannelCharts(NamedTuple):
    """The charts of one channel. Those that need an expected value or an environment channel may be None."""

    measured: PlotlyFigure
    residual: PlotlyFigure | None
    environment: PlotlyFigure | None


def list_channel_episodes(episodes: Sequence[Episode], channel: str) -> list[Episode]:
    """List the episodes that name a channel as their subject or in their evidence, except withdrawn ones.

    Args:
        episodes: The structure's episodes.
        channel: The channel.
    """
    return [
        episode
        for episode in episodes
        if not episode.is_withdrawn and (channel == episode.detection.subject or channel in episode.detection.evidence)
    ]


def create_channel_charts(
    trends: TrendsView, channel: str, episodes: Sequence[Episode], time_formatter: TimeFormatter
) -> ChannelCharts:
    """Chart one channel's measured and expected values, their difference, and its response to the environment.

    Args:
        trends: The means of the charted channels in each bin.
        channel: The channel.
        episodes: The structure's episodes. The onsets of those that concern `channel` are marked.
        time_formatter: The time zone of the axes.
    """
    onsets_ns = sorted({episode.detection.onset_ns for episode in list_channel_episodes(episodes, channel)})
    markers = dict.fromkeys(onsets_ns[-MAX_ONSET_MARKERS:], "Alarm onset")
    unit_label = format_unit(trends.table.units[channel])
    observed, expected, residual, half_width = (
        interpolate_between_readings(table[channel])
        for table in (trends.observed, trends.expected, trends.residual, trends.half_width)
    )

    def create_figure(traces: list[PlotlyObject], has_zero_line: bool) -> PlotlyFigure:
        y_axis = create_axis(unit_label, zeroline=has_zero_line)
        return create_timeline_figure(trends.timeline, time_formatter, traces, markers, yaxis=y_axis, showlegend=True)

    measured_trace = create_line_trace(observed, "Measured", NEAR_BLACK, width=1.2)
    environment_chart = _create_environment_chart(trends, channel, min(onsets_ns, default=None))
    if np.isnan(expected).all():
        return ChannelCharts(create_figure([measured_trace], has_zero_line=False), None, environment_chart)
    interval_label = f"{format_percent(trends.level)} interval"
    measured_traces = [
        create_band_trace(expected - half_width, expected + half_width, interval_label, PALE_BLUE),
        create_line_trace(expected, "Expected", BLUE, width=1.2),
        measured_trace,
    ]
    residual_traces = [
        create_band_trace(-half_width, half_width, interval_label, PALE_BLUE),
        create_line_trace(residual, "Residual", NEAR_BLACK, width=1.2),
    ]
    return ChannelCharts(
        create_figure(measured_traces, has_zero_line=False),
        create_figure(residual_traces, has_zero_line=True),
        environment_chart,
    )


def interpolate_between_readings(values: pd.Series) -> np.ndarray:
    """Fill the empty bins of a channel that is read less often than once a bin, so that it is drawn as a line.

    A gap of more than twice the median spacing is left empty.
    """
    result = values.to_numpy(float, copy=True)
    indices = np.flatnonzero(np.isfinite(result))
    if len(indices) < 2:
        return result
    times_ns = values.index.to_numpy()
    spacings_ns = np.diff(times_ns[indices])
    median_spacing_ns = np.median(spacings_ns)
    if median_spacing_ns <= np.diff(times_ns).min():
        return result
    is_filled = np.repeat(spacings_ns <= 2 * median_spacing_ns, np.diff(indices))
    filled_indices = np.arange(indices[0], indices[-1])[is_filled]
    result[filled_indices] = np.interp(times_ns[filled_indices], times_ns[indices], result[indices])
    return result


def _create_environment_chart(trends: TrendsView, channel: str, onset_ns: int | None) -> PlotlyFigure | None:
    """Chart a channel against the environment channel that explains it best, or else against the first one."""
    if trends.environment.columns.empty:
        return None
    name = trends.table.main_environment[channel]
    if name not in trends.environment:
        name = trends.environment.columns[0]
    points = pd.DataFrame({"x": trends.environment[name], "y": trends.observed[channel]}).dropna()
    if points.empty:
        return None
    if onset_ns is None:
        groups = [("Measured", points, BLUE, "circle")]
    else:
        is_before = points.index + trends.timeline.bin_width_ns <= onset_ns
        groups = [
            ("Before the alarm's onset", points[is_before], SKY_BLUE, "circle"),
            ("After it", points[~is_before], VERMILION, "diamond"),
        ]
    traces = [
        {
            "x": quantise_array(group.x),
            "y": quantise_array(group.y),
            "name": label,
            "mode": "markers",
            "marker": {"color": colour, "symbol": symbol, "size": 5, "opacity": 0.6},
        }
        for label, group, colour, symbol in groups
        if len(group)
    ]
    layout = {
        "xaxis": create_axis(f"{name} ({format_unit(trends.environment_units[name])})", zeroline=False),
        "yaxis": create_axis(format_unit(trends.table.units[channel]), zeroline=False),
        "showlegend": onset_ns is not None,
    }
    return {"data": traces, "layout": layout}
