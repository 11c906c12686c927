"""The inputs of the sustained stage: its zero periods, and the fingerprints of what each day depends on."""

from pathlib import Path
from typing import NamedTuple

from morfast.context import StructureContext
from morfast.io.fe_results import list_result_files
from morfast.periods import DAY, EARLIEST, LATEST, MINUTE, Period
from morfast.queries.gauge_faults import list_exclusions
from morfast.queries.models import find_model_record
from morfast.store import Window, compute_fingerprint
from morfast.store.series_metadata import BaselineMetadata, FrameExtent, SeriesName
from morfast.sustained.margins import LOOK_AHEAD_NS, LOOK_BACK_NS

ALGORITHM_VERSION = 6
"""Increment this after a change to the results, so that the sustained load of every day is estimated again."""

DEFAULT_ZERO_NS = 30 * MINUTE
"""With no stated period, the zero level is that of this much time at the start of the record."""
MAX_ZERO_NS = DAY
"""A zero level is taken from the first daily cycle of a longer period."""


class ZeroEpoch(NamedTuple):
    """A `period` whose sustained load is measured from the levels in `zero_period`."""

    period: Period
    zero_period: Period


def list_zero_epochs(context: StructureContext) -> list[ZeroEpoch]:
    """List the epochs, which cover all time in order, or none if there is no baseline.

    The zero periods are `conditioning.zero`, or else the stated reference periods. One with no readings is ignored.
    """
    settings = context.settings
    stated_zero = settings.conditioning.zero
    stated_periods = [stated_zero.to_period(settings.timezone)] if stated_zero else settings.list_reference_periods()
    zero_periods = [period for stated in stated_periods if (period := find_zero_period(context, stated))]
    first_period = find_zero_period(context, Period(), DEFAULT_ZERO_NS)
    if first_period is None:
        return []
    if not zero_periods:
        return [ZeroEpoch(Period(), first_period)]
    # Readings from before a re-zeroing cannot be measured from a level that was taken after it.
    first_start = zero_periods[0].start
    if not any(time_ns <= first_start for time_ns in settings.conditioning.list_rezero_times_ns(settings.timezone)):
        first_period = zero_periods[0]
    edges = [EARLIEST, *(period.start for period in zero_periods), LATEST]
    return [
        ZeroEpoch(Period(start, end), zero_period)
        for start, end, zero_period in zip(edges, edges[1:], [first_period, *zero_periods], strict=False)
    ]


def find_zero_period(context: StructureContext, period: Period, duration_ns: int = MAX_ZERO_NS) -> Period | None:
    """Find the part of a period that gives a zero level.

    Args:
        context: The structure.
        period: The period of no load.
        duration_ns: The longest duration of the result.

    Returns:
        The part from the period's first reading on, or None if it has no reading.
    """
    for window in context.store.get_series(SeriesName.BASELINE).list_windows(period):
        if _has_frames(window) and (extent := FrameExtent.from_window(window).period).overlaps(period):
            start_ns = max(period.start, extent.start) // MINUTE * MINUTE
            return Period(start_ns, min(period.end, start_ns + duration_ns))
    return None


def list_sustained_days(context: StructureContext, period: Period) -> list[Period]:
    """List the UTC days that have frames and overlap a period."""
    windows = filter(_has_frames, context.store.get_series(SeriesName.BASELINE).list_windows(period))
    return list(dict.fromkeys(day for window in windows for day in window.period.list_windows(DAY)))


def find_previous_window(context: StructureContext, day: Period) -> Window | None:
    """Find the last window of the `sustained` series before a day, whose state that day continues."""
    series = context.store.get_series(SeriesName.SUSTAINED)
    windows = series.list_windows(Period(day.start - DAY, day.start)) or series.list_windows(Period(end=day.start))
    return windows[-1] if windows else None


def fingerprint_sustained_inputs(context: StructureContext, period: Period) -> dict[Period, dict[str, str]]:
    """Fingerprint the inputs that each up-to-date window of the `sustained` series has.

    Args:
        context: The structure.
        period: The period that the windows overlap.

    Returns:
        The fingerprints by name, by UTC day. It is empty if there is no model.
    """
    record = find_model_record(context)
    if record is None:
        return {}
    epochs = list_zero_epochs(context)
    return {
        day: fingerprint_day_inputs(context, day, epochs, record.fingerprint)
        for day in list_sustained_days(context, period)
    }


def fingerprint_day_inputs(
    context: StructureContext, day: Period, epochs: list[ZeroEpoch], model_fingerprint: str
) -> dict[str, str]:
    """Fingerprint the inputs of one day.

    Args:
        context: The structure.
        day: The UTC day.
        epochs: The result of `list_zero_epochs`.
        model_fingerprint: The fingerprint of the current model.
    """
    settings = context.settings
    day_epochs = [epoch for epoch in epochs if epoch.period.overlaps(day)]
    previous = find_previous_window(context, day)
    rezero_times_ns = settings.conditioning.list_rezero_times_ns(settings.timezone)
    return {
        "levels": _fingerprint_levels(context, day.add_margins(LOOK_BACK_NS, LOOK_AHEAD_NS)),
        "zero": compute_fingerprint([(epoch, _fingerprint_levels(context, epoch.zero_period)) for epoch in day_epochs]),
        "state": compute_fingerprint(previous and [previous.period, previous.summary["state"]]),
        "settings": compute_fingerprint(
            ALGORITHM_VERSION, rezero_times_ns, settings.channels, settings.timezone, settings.trends.load_hours
        ),
        "model": model_fingerprint,
        "thermal": _fingerprint_thermal_cases(context),
    }


def _fingerprint_thermal_cases(context: StructureContext) -> str:
    thermal = context.settings.thermal
    if thermal is None:
        return ""
    # The files are not read, because every day needs this.
    file_stats = [path.stat() for path in map(Path, list_result_files(thermal.results))]
    return compute_fingerprint(thermal, [(stat.st_size, stat.st_mtime_ns) for stat in file_stats])


def _fingerprint_levels(context: StructureContext, period: Period) -> str:
    fingerprints = [
        [window.fingerprint for window in context.store.get_series(name).list_windows(period)]
        for name in (SeriesName.BASELINE, SeriesName.TRENDS)
    ]
    return compute_fingerprint(fingerprints, list_exclusions(context, period))


def _has_frames(window: Window) -> bool:
    return BaselineMetadata.from_window(window).conditioned is not None
