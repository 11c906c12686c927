"""When a structure has readings. Stray timestamps are no part of its record."""

from dataclasses import dataclass

import numpy as np

from morfast.assessment.availability import ObservedSpan, split_into_spans
from morfast.assessment.bursts import MIN_PAUSE_NS, extend_bursts, find_burst_schedule, merge_into_bursts
from morfast.assessment.coverage import RECENT_DAY_COUNT
from morfast.context import StructureContext
from morfast.periods import DAY, HOUR, MINUTE, SECOND, Period
from morfast.store import RawSeries, Window
from morfast.store.series_metadata import FrameExtent

RECENT_STEP_COUNT = 50
"""At a slow rate, the recent part of the record spans at least this many sampling intervals."""

MIN_SLOW_STEP_NS = HOUR
"""Readings that are at least this far apart may be taken by hand, so their times may be uneven."""

MAX_SLOW_GAP_STEPS = 3
"""Between such readings, a gap of up to this many typical intervals is not missing data."""

SCHEDULE_WINDOW_COUNT = 320
"""A schedule of bursts is sought in this many first windows, which hold five bursts of an hour at any rate."""

MIN_MAIN_LOGGER_FRACTION = 0.1
"""A rate that covers less than this fraction of the time of another is a short campaign, and not the main logger."""


@dataclass(frozen=True)
class LoggedRecord:
    """The times at which a structure's main logger has readings.

    Attributes:
        spans: The observed spans, in order of their starts. A gap longer than `max_silence_ns` lies within none.
        step_ns: The typical interval between readings at the end of the record.
        max_silence_ns: The longest gap that is not an outage.
    """

    spans: list[ObservedSpan]
    step_ns: int
    max_silence_ns: int

    @property
    def recent_ns(self) -> int:
        """The duration of the recent part of the record."""
        return max(RECENT_DAY_COUNT * DAY, RECENT_STEP_COUNT * self.step_ns)


def get_record_period(context: StructureContext) -> Period | None:
    """Return the period from the first reading to the last, at any rate, or None if there are no readings."""
    periods = []
    for series in context.store.list_raw_series():
        windows = series.list_windows()
        periods += [FrameExtent.from_window(window).period for window in (windows[0], windows[-1])]
    return Period.from_union(periods) if periods else None


def list_logged_periods(context: StructureContext, period: Period) -> list[Period]:
    """List the periods from the first to the last reading of each window that has readings in a period.

    Args:
        context: The structure.
        period: The period.
    """
    logged_periods = []
    for series in context.store.list_raw_series():
        for window in series.list_windows(period):
            logged_period = FrameExtent.from_window(window).period
            # The period may lie in a gap within the window.
            if logged_period.start < period.start and period.end < logged_period.end:
                first_row, stop_row = np.searchsorted(_read_times_ns(series, window), [period.start, period.end])
                if first_row == stop_row:
                    continue
            if logged_period.overlaps(period):
                logged_periods.append(logged_period)
    return logged_periods


def find_last_reading_ns(context: StructureContext, period: Period) -> int:
    """Return the time of the last reading in `period`, at any rate. The structure `context` must have one there."""
    last_times_ns = []
    for series in context.store.list_raw_series():
        # The last window may have no reading before the end of the period.
        for window in series.list_windows(period)[-2:]:
            times_ns = _read_times_ns(series, window)
            last_times_ns += times_ns[times_ns < period.end][-1:].tolist()
    return max(last_times_ns)


def load_logged_record(context: StructureContext) -> LoggedRecord | None:
    """Describe the readings of the main logger, or return None if there are no readings.

    A slow thermometer that keeps logging must not hide that the gauges have stopped, so only the rates that share a
    channel with the main logger count.
    """
    all_series = context.store.list_raw_series()
    if not all_series:
        return None
    settings = context.settings.assessment
    stale_ns = int(settings.stale_hours * HOUR)
    windows_by_series = {series: series.list_windows() for series in all_series}
    main_series = _select_main_series(windows_by_series, has_source=context.settings.source is not None)

    spans = []
    steps_by_end_ns = {}
    slow_times = []
    for series in main_series:
        windows = windows_by_series[series]
        if series.step_ns >= MIN_SLOW_STEP_NS or _has_assumed_rate(series, windows):
            slow_times += [_read_times_ns(series, window) for window in windows]
            continue
        # With a source, the pauses between bursts are missing from the limits and the fatigue.
        bursts = [] if context.settings.source else _list_scheduled_bursts(series, windows)
        spans += bursts or [span for window in windows for span in _list_window_spans(series, window, stale_ns)]
        steps_by_end_ns[spans[-1].period.end] = series.step_ns
    if slow_times:
        times_ns = np.unique(np.concatenate(slow_times))
        step_ns = int(np.median(np.diff(times_ns[-RECENT_STEP_COUNT:]))) if len(times_ns) > 1 else MIN_SLOW_STEP_NS
        spans += split_into_spans(times_ns, step_ns, MAX_SLOW_GAP_STEPS * step_ns)
        steps_by_end_ns[spans[-1].period.end] = step_ns

    step_ns = steps_by_end_ns[max(steps_by_end_ns)]
    # A span already includes the step after its last reading.
    min_silence_ns = 0 if "stale_hours" in settings.model_fields_set else (MAX_SLOW_GAP_STEPS - 1) * step_ns
    return LoggedRecord(sorted(spans), step_ns, max(stale_ns, min_silence_ns))


def _select_main_series(windows_by_series: dict[RawSeries, list[Window]], has_source: bool) -> list[RawSeries]:
    """Select the fastest rate that is not a short campaign, with every rate that continues one of its channels."""
    if len(windows_by_series) == 1:
        return list(windows_by_series)
    row_counts = {
        series: sum(FrameExtent.from_window(window).frame_count for window in windows)
        for series, windows in windows_by_series.items()
    }
    if has_source:
        # The gauges of a model may be much younger than a thermometer, but they have more rows.
        main = max(row_counts, key=row_counts.__getitem__)
    else:
        min_duration_ns = MIN_MAIN_LOGGER_FRACTION * max(series.step_ns * count for series, count in row_counts.items())
        main = next(series for series, count in row_counts.items() if series.step_ns * count >= min_duration_ns)
    channels = {series: set(series.get_channel_units(windows[-1])) for series, windows in windows_by_series.items()}
    return [series for series in windows_by_series if channels[series] & channels[main]]


def _has_assumed_rate(series: RawSeries, windows: list[Window]) -> bool:
    """Return whether a series may consist of files of one row, which are stored as if they were a minute apart."""
    extents = [FrameExtent.from_window(window) for window in windows]
    interval_count = sum(extent.frame_count for extent in extents) - 1
    return series.step_ns == MINUTE and extents[-1].last_ns - extents[0].first_ns >= 2 * MINUTE * interval_count > 0


def _list_scheduled_bursts(series: RawSeries, windows: list[Window]) -> list[ObservedSpan]:
    """List the spans that a fast logger's bursts stand for, or nothing if it keeps no schedule of bursts."""

    def list_bursts(selected: list[Window]) -> list[ObservedSpan]:
        return merge_into_bursts(span for item in selected for span in _list_window_spans(series, item, MIN_PAUSE_NS))

    is_fast = series.step_ns <= SECOND
    schedule = find_burst_schedule(list_bursts(windows[:SCHEDULE_WINDOW_COUNT])) if is_fast else None
    return extend_bursts(list_bursts(windows), schedule) if schedule else []


def _list_window_spans(series: RawSeries, window: Window, max_gap_ns: int) -> list[ObservedSpan]:
    """List the spans of a window. Its times are read only if it may hold a gap longer than `max_gap_ns`."""
    extent = FrameExtent.from_window(window)
    period = Period(extent.first_ns, extent.last_ns + series.step_ns)
    observed_ns = extent.frame_count * series.step_ns
    if period.duration_ns - observed_ns <= max_gap_ns:
        return [ObservedSpan(period, observed_ns)]
    return split_into_spans(_read_times_ns(series, window), series.step_ns, MAX_SLOW_GAP_STEPS * series.step_ns)


def _read_times_ns(series: RawSeries, window: Window) -> np.ndarray:
    extent = FrameExtent.from_window(window)
    if extent.last_ns - extent.first_ns == (extent.frame_count - 1) * series.step_ns:
        return extent.first_ns + series.step_ns * np.arange(extent.frame_count)
    return series.open_window(window).read_array("time").view(np.int64)
