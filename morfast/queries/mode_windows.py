"""Plans the windows of the `modes` and `mode_tracks` series, and fingerprints what each depends on.

This module imports nothing of the identification, so that a structure with no accelerometer does not wait for it.
"""

from collections import defaultdict
from collections.abc import Iterator
from threading import Lock
from typing import NamedTuple

from cachetools import LRUCache, cached

from morfast.context import StructureContext
from morfast.periods import ALWAYS, DAY, MINUTE, SECOND, Period
from morfast.queries.channel_names import find_aliases
from morfast.queries.mode_channels import ModeChannels, read_accelerometer_units
from morfast.store import RawSeries, Window, cached_snapshot, compute_fingerprint
from morfast.store.backend.read_cache import read_through_cache
from morfast.store.mode_metadata import get_state_fingerprint
from morfast.store.readings.segment_metadata import map_segments_by_channels
from morfast.store.series import list_window_rows
from morfast.store.series_metadata import FrameExtent, SeriesName

IDENTIFICATION_VERSION = 1
TRACKING_VERSION = 1
"""Increment these after a change to the results of the `modes` stage and of the `tracks` stage."""

MAX_STEP_NS = SECOND
"""Slower readings resolve no mode of a structure."""


class IdentificationPlan(NamedTuple):
    """A window of the `modes` series, the raw windows that it reads at each rate, and the fingerprints of those."""

    period: Period
    raw_windows: dict[RawSeries, list[Window]]
    inputs: dict[str, str]


class TrackingStep(NamedTuple):
    """A UTC day of the `mode_tracks` series, its `modes` windows, the stored day before it, and its fingerprints."""

    period: Period
    sources: list[Window]
    previous: Window | None
    inputs: dict[str, str]


def plan_identifications(context: StructureContext, period: Period) -> list[IdentificationPlan]:
    """Plan, in order of time, the windows that overlap `period` and may hold readings of a selected channel."""
    settings = context.settings
    width_ns = settings.modes.window_minutes * MINUTE
    covered = Period(period.start - period.start % width_ns, period.end + -period.end % width_ns)
    raw_windows: dict[Period, dict[RawSeries, list[Window]]] = defaultdict(lambda: defaultdict(list))
    cache_key = ("mode readings", context.store_location, context.name)
    for series, groups in read_through_cache(cache_key, lambda: _find_raw_groups(context)).items():
        for window in series.list_windows(covered):
            if window.group in groups:
                for window_period in FrameExtent.from_window(window).period.clip_to(covered).list_windows(width_ns):
                    raw_windows[window_period][series].append(window)
    if not raw_windows:
        return []
    identification_settings = settings.modes.model_copy(update={"comfort": {}})
    channel_settings = settings.channels, settings.timezone, find_aliases(context), read_accelerometer_units(settings)
    settings_fingerprint = compute_fingerprint(IDENTIFICATION_VERSION, identification_settings, channel_settings)
    plans = []
    for window_period, windows_by_series in sorted(raw_windows.items()):
        readings = compute_fingerprint([[item.fingerprint for item in rate] for rate in windows_by_series.values()])
        inputs = {"readings": readings, "settings": settings_fingerprint}
        if window_period.overlaps(period):
            plans.append(IdentificationPlan(window_period, windows_by_series, inputs))
    return plans


def walk_tracking_steps(context: StructureContext, end_ns: int) -> Iterator[TrackingStep]:
    """Yield the days that start before `end_ns` and have identifications, each planned from the stored day before."""
    sources_by_day = defaultdict(list)
    for window in context.store.get_series(SeriesName.MODES).list_windows(Period(end=end_ns + -end_ns % DAY)):
        sources_by_day[window.period.expand_to_days()].append(window)
    settings_fingerprint = compute_fingerprint(TRACKING_VERSION, context.settings.list_reference_periods())
    series = context.store.get_series(SeriesName.MODE_TRACKS)
    previous = None
    for day, sources in sources_by_day.items():
        inputs = {
            "modes": compute_fingerprint([window.fingerprint for window in sources]),
            "state": get_state_fingerprint(previous) if previous else "",
            "settings": settings_fingerprint,
        }
        yield TrackingStep(day, sources, previous, inputs)
        previous = next(iter(series.list_windows(day)), None)


@cached_snapshot()
def fingerprint_modes_inputs(context: StructureContext, period: Period) -> dict[Period, dict[str, str]]:
    """Return the inputs that each window of the `modes` series in a period has if it is up to date."""
    return {plan.period: plan.inputs for plan in plan_identifications(context, period)}


@cached_snapshot()
def fingerprint_tracks_inputs(context: StructureContext, period: Period) -> dict[Period, dict[str, str]]:
    """Return the inputs that each window of the `mode_tracks` series in a period has if it is up to date."""
    steps = walk_tracking_steps(context, period.end)
    return {step.period: step.inputs for step in steps if step.period.overlaps(period)}


def _find_raw_groups(context: StructureContext) -> dict[RawSeries, set[str]]:
    """Find the Zarr groups of the raw windows that have a selected channel, at each rate, fastest first.

    The index has each window's column names but not their units, which are read from the first and the last window
    that have those names.
    """
    fast_series = [series for series in context.store.list_raw_series() if series.step_ns <= MAX_STEP_NS]
    if not fast_series or context.settings.modes.channels == ():
        return {}
    channels = ModeChannels(context)
    snapshot = context.store.readings_log.load_snapshot()
    groups: dict[RawSeries, set[str]] = defaultdict(set)
    for series in fast_series:
        rows_by_header = defaultdict(list)
        for row in list_window_rows(snapshot, series.table_name, ALWAYS):
            rows_by_header[frozenset(map_segments_by_channels(row))].append(row)
        for rows in rows_by_header.values():
            columns = (_read_columns(series, Window.from_row(row)) for row in (rows[0], rows[-1]))
            if any(channels.select_channels(units) for units in columns):
                groups[series].update(row["group"] for row in rows)
    return groups


@cached(LRUCache(maxsize=256), key=lambda series, window: window.fingerprint, lock=Lock())
def _read_columns(series: RawSeries, window: Window) -> dict[str, str]:
    return series.get_channel_units(window)
