"""Check the vibration levels against the owner's comfort limits."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from morfast.assessment.time_text import format_minute
from morfast.assessment.verdict import CheckOutcome, CheckResult, Detection, Status
from morfast.context import StructureContext
from morfast.periods import LATEST, Period
from morfast.queries.checks.inputs import CheckInputs
from morfast.queries.trend_detections import format_channels, format_quantity
from morfast.settings.trends import is_channel_match, resolve_patterns
from morfast.store import Window
from morfast.store.mode_metadata import TracksMetadata
from morfast.store.series_metadata import SeriesName
from morfast.trends.rules import REARM_NS

COMFORT_CHECK_NAME = "Comfort"
_LEVEL_LABELS = {"peak": "peak", "rms": "root mean square"}


def run_checks(inputs: CheckInputs) -> list[CheckResult]:
    """Check the comfort limits, if any is set."""
    context = inputs.context
    period = inputs.findings.period
    patterns = context.settings.modes.comfort
    if period is None or not patterns:
        return []
    windows = context.store.get_series(SeriesName.MODE_TRACKS).list_windows(Period(end=period.end))
    detections = [
        detection
        for level in _LEVEL_LABELS
        for detection in _detect_exceedances(context, windows, level, period.end)
        if (detection.cleared_ns or LATEST) > period.start
    ]
    detections.sort(key=lambda detection: detection.raised_ns)
    # A limit is evaluated only on a channel that still vibrates on the last day of the period.
    last_day = Period(period.end - REARM_NS, period.end).clip_to(period)
    levels = [TracksMetadata.from_window(item).max_levels["rms"] for item in windows if item.period.overlaps(last_day)]
    channels = sorted(resolve_patterns(patterns, {name for day in levels for name, rms in day.items() if rms > 0}))
    unmatched = [pattern for pattern in patterns if not any(is_channel_match(name, pattern) for name in channels)]
    if unmatched and not detections:
        text = (
            f"The comfort limit of {format_channels(unmatched)} is not evaluated: no such channel among "
            "`modes.channels` has readings on the last day of the period."
        )
        return [CheckResult(COMFORT_CHECK_NAME, "limit", CheckOutcome.NOT_EVALUATED, text)]
    text = f"The vibration of {format_channels(channels)} stayed within its comfort limits."
    return [CheckResult.from_detections(COMFORT_CHECK_NAME, "limit", detections, text, "any window beyond a limit")]


def _detect_exceedances(
    context: StructureContext, windows: list[Window], level: str, end_ns: int
) -> Iterator[Detection]:
    """Yield an episode for each run of a channel's exceedances that are at most `REARM_NS` apart."""
    series = context.store.get_series(SeriesName.MODE_TRACKS)
    parts: dict[tuple[str, float, str], list[pd.Series]] = {}
    for window in windows:
        max_levels = TracksMetadata.from_window(window).max_levels[level]
        sections = resolve_patterns(context.settings.modes.comfort, max_levels)
        limits = {channel: getattr(section, level) or np.inf for channel, section in sections.items()}
        if exceeded := [channel for channel, limit in limits.items() if max_levels[channel] > limit]:
            day = series.load_window(window, [level])
            for channel in exceeded:
                column = day[level].sel(channel=channel)
                values = pd.Series(column.values, day["time"].values.view(np.int64))
                key = (channel, limits[channel], str(column["units"].item()))
                parts.setdefault(key, []).append(values[(values > limits[channel]) & (values.index < end_ns)])
    for (channel, limit, unit), days in parts.items():
        values = pd.concat(days)
        for _, run in values.groupby(np.cumsum(np.diff(values.index, prepend=0) > REARM_NS)):
            yield _describe_exceedance(run, channel, level, limit, unit, end_ns)


def _describe_exceedance(run: pd.Series, channel: str, level: str, limit: float, unit: str, end_ns: int) -> Detection:
    onset_ns = int(run.index[0])
    cleared_ns = int(run.index[-1]) + REARM_NS
    highest = float(run.max())
    text = (
        f"The {_LEVEL_LABELS[level]} vibration of {channel} reached {format_quantity(highest, unit, 3)} near "
        f"{format_minute(int(run.idxmax()))}, beyond its comfort limit of {format_quantity(limit, unit, 5)}."
    )
    return Detection(
        kind="limit",
        cause=f"comfort_{level}",
        subject=channel,
        status=Status.REVIEW,
        onset_ns=onset_ns,
        raised_ns=onset_ns,
        cleared_ns=cleared_ns if cleared_ns < end_ns else None,
        text=text,
        magnitude=highest / limit,
        evidence={channel: highest, "bound": limit, "windows": len(run)},
    )
