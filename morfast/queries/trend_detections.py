"""Converts the changes and breaches that the trends stage stored into detections."""

from collections.abc import Sequence
from dataclasses import replace
from math import hypot

import numpy as np

from morfast.assessment.time_text import format_time_span
from morfast.assessment.verdict import Detection, Status
from morfast.names import is_mode_name
from morfast.periods import LATEST, Period
from morfast.store import Window
from morfast.store.trend_serialisation import TrendMetadata, has_findings
from morfast.trends.residuals import TESTS_PER_YEAR
from morfast.trends.state import Change, ChangeShape, RuleBreach, RuleLevel

MAX_NAMED_CHANNEL_COUNT = 3
MAX_EVIDENCE_COUNT = 20


def list_trend_detections(windows: Sequence[Window], period: Period, false_alarms_per_year: float) -> list[Detection]:
    """List the detections that overlap a period, as they stood at its end.

    Args:
        windows: Every `trends` window up to the end of the period, in order of time.
        period: The period.
        false_alarms_per_year: The rate that the detector was set to.
    """
    changes: dict[tuple[str, int, bool], Change] = {}
    breaches: dict[tuple[str, str, int], RuleBreach] = {}
    units: dict[str, str] = {}
    for window in filter(has_findings, windows):
        metadata = TrendMetadata.from_window(window)
        changes |= {(item.channel, item.raised_ns, item.is_structural): item for item in metadata.state.changes}
        breaches |= {(item.channel, item.level, item.onset_ns): item for item in metadata.state.breaches}
        units |= {channel: unit for channel, unit in metadata.units.items() if unit}

    certainty = 1 - false_alarms_per_year / TESTS_PER_YEAR
    reported_changes = (change for change in changes.values() if change.shape != ChangeShape.POSSIBLE_FROST)
    raised_changes = [change for change in reported_changes if change.raised_ns < period.end]
    groups = group_overlapping_changes([change for change in raised_changes if change.is_structural])
    detections = [_describe_structural_change(group, units, certainty) for group in groups]
    detections += [_describe_gauge_change(item, units, certainty) for item in raised_changes if not item.is_structural]
    detections += [_describe_breach(item, item.raised_ns, units) for item in breaches.values() if item.raised_ns]
    return [
        replace(item, cleared_ns=None) if (item.cleared_ns or LATEST) >= period.end else item
        for item in sorted(detections, key=lambda detection: detection.raised_ns)
        if item.raised_ns < period.end and (item.cleared_ns or LATEST) > period.start
    ]


def group_overlapping_changes(changes: Sequence[Change]) -> list[list[Change]]:
    """Group the changes of which each was raised before all earlier ones had ended, so that they are one episode."""
    groups: list[list[Change]] = []
    end_ns = 0
    for change in sorted(changes, key=lambda change: (change.raised_ns, change.onset_ns)):
        if not groups or change.raised_ns > end_ns:
            groups.append([])
        groups[-1].append(change)
        end_ns = max(end_ns, change.cleared_ns or LATEST)
    return groups


def format_channels(channels: Sequence[str]) -> str:
    """Name the first few channels, and count the others."""
    other_count = len(channels) - MAX_NAMED_CHANNEL_COUNT
    return ", ".join(channels[:MAX_NAMED_CHANNEL_COUNT]) + (f" and {other_count} more" if other_count > 0 else "")


def format_quantity(value: float, unit: str = "", digit_count: int = 2) -> str:
    """Format a value to `digit_count` significant digits, without an exponent, and append its unit."""
    number = np.format_float_positional(value, digit_count, fractional=False, trim="-")
    return f"{number} {unit}".strip()


def _describe_structural_change(group: list[Change], units: dict[str, str], certainty: float) -> Detection:
    ascending = sorted(group, key=lambda change: abs(change.size) / change.tolerance)
    worst_changes = list({change.channel: change for change in ascending}.values())[::-1]
    channels = [change.channel for change in worst_changes]
    worst = worst_changes[0]
    first = group[0]
    is_open = any(change.cleared_ns is None for change in group)
    cleared_ns = None if is_open else max(change.cleared_ns or 0 for change in group)
    time_span = format_time_span(first.onset_ns, cleared_ns)
    if insensitive := [change.channel for change in worst_changes if change.shape == ChangeShape.SENSITIVITY]:
        text = f"The response of {format_channels(insensitive)} to the environment has changed {time_span}, "
        text += "as it does when a bearing seizes or a joint closes."
    else:
        size = format_quantity(worst.size, units.get(worst.channel, ""))
        verb = "stepped" if worst.shape == ChangeShape.STEP else "moved gradually"
        text = f"{format_channels(channels)} {verb} in a way that the environment does not explain, {time_span}: "
        text += f"{worst.channel} by {size}."
    if len(channels) == 1 and not is_mode_name(worst.channel):
        text += " No other channel has passed its tolerance, so check the sensor too."
    return Detection(
        kind="structure",
        cause="trend",
        subject="",
        status=Status.INSPECT,
        onset_ns=first.onset_ns,
        raised_ns=first.raised_ns,
        cleared_ns=cleared_ns,
        text=text,
        magnitude=hypot(*(change.size / change.tolerance for change in worst_changes)),
        certainty=certainty,
        evidence={change.channel: change.size for change in worst_changes[:MAX_EVIDENCE_COUNT]},
    )


def _describe_gauge_change(change: Change, units: dict[str, str], certainty: float) -> Detection:
    size = format_quantity(change.size, units.get(change.channel, ""))
    is_jump = change.shape == ChangeShape.STEP
    time_span = format_time_span(change.onset_ns, change.cleared_ns)
    return Detection(
        kind="gauge",
        cause="zero_jump" if is_jump else "zero_drift",
        subject=change.channel,
        status=Status.REPAIR_GAUGE,
        onset_ns=change.onset_ns,
        raised_ns=change.raised_ns,
        cleared_ns=change.cleared_ns,
        text=f"The zero of gauge {change.channel} alone {'jumped' if is_jump else 'drifted'} by {size}, {time_span}.",
        magnitude=abs(change.size) / change.tolerance,
        certainty=certainty,
        evidence={change.channel: change.size},
    )


def _describe_breach(breach: RuleBreach, raised_ns: int, units: dict[str, str]) -> Detection:
    unit = units.get(breach.channel, "")
    is_rate = breach.level == RuleLevel.RATE
    unit = f"{unit} a day".strip() if is_rate else unit
    extreme, bound = (format_quantity(value, unit, digit_count=5) for value in (breach.extreme, breach.bound))
    event = (
        f"changed by {extreme}, beyond its limit" if is_rate else f"reached {extreme}, beyond its {breach.level} level"
    )
    return Detection(
        kind="limit",
        cause=f"rule_{breach.level}",
        subject=breach.channel,
        status=Status.REVIEW,
        onset_ns=breach.onset_ns,
        raised_ns=raised_ns,
        cleared_ns=breach.cleared_ns,
        text=f"{breach.channel} {event} of {bound}, {format_time_span(breach.onset_ns, breach.cleared_ns)}.",
        magnitude=1 + abs(breach.extreme - breach.bound) / (abs(breach.bound) or 1),
        evidence={breach.channel: breach.extreme, "bound": breach.bound},
    )
