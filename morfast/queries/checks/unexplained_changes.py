"""Check what the separation of sustained load discards as drift: changes that are neither a load nor thermal."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from morfast.assessment.time_text import format_minute, format_time_span
from morfast.assessment.verdict import CheckOutcome, CheckResult, Detection, Status
from morfast.context import StructureContext
from morfast.periods import DAY, LATEST, MINUTE, Period
from morfast.queries.checks.inputs import CheckInputs
from morfast.queries.gauge_levels import get_sensor_units
from morfast.queries.models import ModelVersion, find_current_model
from morfast.queries.sustained_load import SustainedMetadata, list_sustained_windows
from morfast.queries.trend_detections import format_channels, format_quantity, list_trend_detections
from morfast.settings.trends import resolve_patterns
from morfast.signals.units import get_conversion_factor
from morfast.store.series_metadata import SeriesName
from morfast.sustained.change_records import ChangeState, UnexplainedChange

CHECK_NAME = "Unexplained drift"
NAMED_SIZE_FRACTION = 0.5
"""A gauge is named if its change is at least this fraction of the largest."""


class _GaugeSize(NamedTuple):
    channel: str
    size: float
    unit: str


def run_checks(inputs: CheckInputs) -> list[CheckResult]:
    """Report the unexplained changes that the trends have not reported."""
    context = inputs.context
    period = inputs.findings.period
    current = find_current_model(context)
    if period is None or current is None or not (changes := _list_changes(context, period, current)):
        return []
    trend_windows = context.store.get_series(SeriesName.TRENDS).list_windows(Period(end=period.end))
    reported = list_trend_detections(
        trend_windows, Period(end=period.end), context.settings.trends.false_alarms_per_year
    )
    detections = []
    results = []
    for change, sizes in changes:
        detection = _describe_change(change, sizes)
        if any(_is_duplicate(detection, other) for other in reported):
            continue
        if change.raised_ns is not None:
            detections.append(detection)
        elif change.cleared_ns is None and change.gauge is None:
            text = (
                f"{format_channels([item.channel for item in sizes])} moved from {format_minute(change.onset_ns)} in "
                "a way that neither temperature nor a load of the model explains. An unusual load can be told from "
                "a lasting change after `trends.load_hours` to a day."
            )
            results.append(CheckResult(CHECK_NAME, "structure", CheckOutcome.NOT_EVALUATED, text))
    for kind in dict.fromkeys(detection.kind for detection in detections):
        matching = [detection for detection in detections if detection.kind == kind]
        results.append(CheckResult.from_detections(CHECK_NAME, kind, matching, "Each gauge that drifted is steady."))
    return results


def _list_changes(
    context: StructureContext, period: Period, current: ModelVersion
) -> list[tuple[UnexplainedChange, list[_GaugeSize]]]:
    """List the changes that overlap `period`, as they stood at its end, with the gauges that they concern."""
    changes = {}
    for window in list_sustained_windows(context, period.add_margins(before_ns=DAY), current.fingerprint):
        metadata = SustainedMetadata.from_window(window)
        for change in ChangeState.from_json(metadata.state).changes:
            changes[change.gauge, change.start_ns] = (change, metadata.scale)
    result = []
    for change, scale in changes.values():
        raised_ns, cleared_ns = (
            None if time_ns is None or time_ns >= period.end else time_ns
            for time_ns in (change.raised_ns, change.cleared_ns)
        )
        sizes = _list_gauge_sizes(context, change, scale, current)
        if sizes and change.start_ns < period.end and (cleared_ns or LATEST) > period.start:
            result.append((replace(change, raised_ns=raised_ns, cleared_ns=cleared_ns), sizes))
    return result


def _list_gauge_sizes(
    context: StructureContext, change: UnexplainedChange, scale: Sequence[float], current: ModelVersion
) -> list[_GaugeSize]:
    """List the gauges that moved most, largest first, but for those that the `trends` settings rule out."""
    settings = context.settings.trends
    units = get_sensor_units(current)
    magnitudes = np.abs(change.size)
    sizes = [
        _GaugeSize(units.index[index], float(change.size[index] * scale[index]), units.iloc[index])
        for index in np.argsort(-magnitudes)
        if magnitudes[index] >= NAMED_SIZE_FRACTION * magnitudes.max() and not settings.is_excluded(units.index[index])
    ]
    min_changes = resolve_patterns(settings.min_change, units.index)
    if not min_changes:
        return sizes
    # `min_change` is in the unit of the channel, which may differ from that of the sensor.
    period = Period(change.start_ns, change.start_ns + MINUTE)
    channel_units = context.store.get_series(SeriesName.BASELINE).load_period(period, ["baseline"])["units"].to_series()
    return [
        item
        for item in sizes
        if abs(item.size) * get_conversion_factor(item.unit, channel_units.get(item.channel, item.unit))
        >= min_changes.get(item.channel, 0)
    ]


def _describe_change(change: UnexplainedChange, sizes: list[_GaugeSize]) -> Detection:
    """Describe a change under the cause that the trends give it, so that it stays one episode if they find it too."""
    largest = sizes[0]
    size = format_quantity(largest.size, largest.unit)
    time_span = format_time_span(change.onset_ns, change.cleared_ns)
    detection = Detection(
        kind="gauge",
        cause="zero_drift",
        subject=largest.channel,
        status=Status.REPAIR_GAUGE,
        onset_ns=change.onset_ns,
        raised_ns=change.raised_ns or change.start_ns,
        cleared_ns=change.cleared_ns,
        text=f"The zero of gauge {largest.channel} alone drifted by {size}, {time_span}.",
        magnitude=change.ratio,
        evidence={item.channel: item.size for item in sizes},
    )
    if change.gauge is not None:
        return detection
    text = (
        f"{format_channels([item.channel for item in sizes])} moved in a way that neither temperature nor a load of "
        f"the model explains, {time_span}: {largest.channel} by {size}."
    )
    return replace(detection, kind="structure", cause="trend", subject="", status=Status.INSPECT, text=text)


def _is_duplicate(detection: Detection, other: Detection) -> bool:
    """Return whether `other` reports the same gauge, or a change of the structure, at the same time."""
    is_same_subject = other.kind == "structure" or (other.kind, other.subject) == (detection.kind, detection.subject)
    return is_same_subject and other.overlaps(Period(detection.onset_ns, detection.cleared_ns or LATEST))
