"""The series of the trend charts, reduced one window or tile at a time into a bounded number of bins."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr

from morfast.assessment.verdict import Episode
from morfast.context import StructureContext
from morfast.periods import MINUTE, Period
from morfast.queries.aggregates.binned_rows import BinnedRows, RowBinner
from morfast.queries.aggregates.chart_sources import convert_trend_rows, create_trends_source
from morfast.report.timeline import Timeline
from morfast.report.trend_charts import list_channel_episodes
from morfast.report.view_models import MAX_CHARTED, TrendsView
from morfast.store.series_metadata import SeriesName

# These limits determine the size of a page, in which a cell has 10 values of 2.7 bytes.
MAX_TREND_BIN_COUNT = 1500
MAX_TREND_CELL_COUNT = 60_000

_MIN_BIN_WIDTH_NS = 10 * MINUTE
"""The time between the stored rows of a fast channel."""
_SAMPLE_WINDOW_COUNT = 8
"""The channels are counted in this many of the latest windows, because a slow sensor is absent from most days."""


class TrendReducer:
    """Reduces trend rows to means in each bin and to statistics of each channel, one chunk of rows at a time.

    Args:
        timeline: The bins.
        level: The probability of the interval around the expected value.
    """

    def __init__(self, timeline: Timeline, level: float) -> None:
        self._timeline = timeline
        self._level = level
        self._bins = RowBinner(timeline)
        self._sums = pd.DataFrame()

    def add_rows(self, rows: xr.Dataset) -> None:
        """Merge a result of `load_trend_rows`. Chunks must come in order of time."""
        self.add_statistics(convert_trend_rows(rows, self._level))

    def add_statistics(self, rows: BinnedRows) -> None:
        """Merge a result of `convert_trend_rows`, or a tile of such results. Chunks must come in order of time."""
        self._bins.add_rows(rows)
        # The sums include the rows in a gap that the time axis skips.
        sums = {name: values.sum(axis=0) for name, values in rows.statistics.items()}
        self._sums = self._sums.add(pd.DataFrame(sums, rows.labels), fill_value=0)

    def create_view(self, episodes: Sequence[Episode]) -> TrendsView | None:
        """Create the view, with the channels of `episodes` first, or return None if no structural channel has data."""
        means = {name: self._bins.get_means(name) for name in ("observed", "expected", "residual", "half_width")}
        attributes = self._bins.attributes
        logged_channels = means["observed"].dropna(axis=1, how="all").columns
        channels = [name for name in logged_channels if name not in attributes["is_environment"]]
        if not channels:
            return None
        environment = means["observed"][[name for name in logged_channels if name in attributes["is_environment"]]]
        table = self._tabulate_channels(channels, episodes)
        charted = table.index[:MAX_CHARTED]
        return TrendsView(
            timeline=self._timeline,
            level=self._level,
            table=table,
            environment=environment,
            environment_units={name: attributes["units"][name] for name in environment},
            **{name: values[charted] for name, values in means.items()},
        )

    def _tabulate_channels(self, channels: list[str], episodes: Sequence[Episode]) -> pd.DataFrame:
        sums = self._sums.loc[channels]
        attributes = self._bins.attributes
        row_count = sums.residual_count.where(sums.residual_count > 0)
        episodes_by_channel = [list_channel_episodes(episodes, channel) for channel in channels]
        columns = {
            "units": [attributes["units"][channel] for channel in channels],
            "main_environment": [attributes["main_environment"].get(channel, "") for channel in channels],
            "open_alarms": [sum(item.requires_action for item in items) for items in episodes_by_channel],
            "alarms": [len(items) for items in episodes_by_channel],
            "rows": sums.residual_count.astype(int),
            "mean_residual": sums.residual_sum / row_count,
            "rms_residual": np.sqrt(sums.squared_residual_sum / row_count),
            "coverage": sums.inside_count / row_count,
        }
        table = pd.DataFrame(columns, channels).sort_index()
        return table.sort_values(["open_alarms", "alarms", "coverage"], ascending=[False, False, True], kind="stable")


def load_trends_view(
    context: StructureContext, period: Period, intervals: Sequence[Period], episodes: Sequence[Episode]
) -> TrendsView | None:
    """Load the data of the trend charts.

    Args:
        context: The structure.
        period: The period of the charts.
        intervals: The intervals of the time axis.
        episodes: The alarms, whose channels are charted first.

    Returns:
        The view, or None if the period has no trends.
    """
    series = context.store.get_series(SeriesName.TRENDS)
    windows = series.list_windows(period)[-_SAMPLE_WINDOW_COUNT:]
    channels = {channel for window in windows for channel in series.open_window(window).read_array("channel").tolist()}
    timeline = create_trend_timeline(intervals, max(len(channels), 1))
    reducer = TrendReducer(timeline, context.settings.interval)
    for rows in create_trends_source(context).iter_rows(period, timeline):
        reducer.add_statistics(rows)
    return reducer.create_view(episodes)


def create_trend_timeline(intervals: Sequence[Period], channel_count: int) -> Timeline:
    """Choose as many bins as the size of a page allows.

    Args:
        intervals: The intervals of the time axis.
        channel_count: The number of channels.
    """
    bin_count = min(MAX_TREND_BIN_COUNT, MAX_TREND_CELL_COUNT // min(channel_count, MAX_CHARTED))
    return Timeline.from_intervals(intervals, bin_count, _MIN_BIN_WIDTH_NS)
