"""The health of a structure and its gauges over a period, from the stored screening."""

from collections.abc import Sequence
from dataclasses import replace
from math import isfinite

import numpy as np
from numpy.typing import NDArray

from morfast.assessment.change_attribution import attribute_changes
from morfast.assessment.change_contrasts import MIN_PASSAGES
from morfast.assessment.detection_limits import compute_detectable_changes, get_explained_end, has_marginal_change
from morfast.assessment.fault_intervals import merge_recurring_faults
from morfast.assessment.health_findings import CommonFault, HealthAssessment
from morfast.assessment.reference_model import MIN_GAUGES
from morfast.assessment.response_levels import ResponseLevels
from morfast.assessment.structural_change import GAUGE, MEMBER
from morfast.assessment.time_text import format_minute
from morfast.context import StructureContext
from morfast.periods import EARLIEST, Period
from morfast.queries.gauge_levels import find_vibration_sensors
from morfast.queries.health_history import ReferenceRecord, trace_gauge_faults, trace_reference_records
from morfast.queries.models import ModelVersion, get_current_model
from morfast.queries.reference_period import get_change_thresholds, get_reference_period
from morfast.queries.screened_blocks import ScreenedBlock
from morfast.queries.screening import ScreeningWindow


def evaluate_health(context: StructureContext, period: Period) -> HealthAssessment:
    """Evaluate the health of a structure and its gauges against the reference period.

    Args:
        context: The structure, which must have a model.
        period: The period to evaluate.

    Returns:
        The faults and alarms that overlap the period, and the reason if its health could not be evaluated.
    """
    current = get_current_model(context)
    channels = current.sensor_channels
    records = trace_reference_records(context, period, channels)
    if not records or not records[-1].blocks[-1].metadata.period.overlaps(period):
        return HealthAssessment(get_reference_period(context), "nothing is screened")

    record = records[-1]
    last_block = record.blocks[-1].metadata
    blocks = [block for item in records for block in _select_blocks(item, period)]
    health = HealthAssessment(
        reference=last_block.reference or get_reference_period(context),
        not_evaluated=_explain_missing_evidence(record, period, current),
        gain_not_evaluated=_explain_untested_gain(record),
    )
    health = _add_faults(context, health, records, period, current)
    series = record.tested_series
    if health.not_evaluated or series is None:
        return health
    thresholds = get_change_thresholds(context)
    marginal_since_ns = max(get_explained_end(record.changes), period.start)

    powers = [block.metadata.relative_power for block in blocks if not block.is_contaminated]
    detectable = compute_detectable_changes(series, thresholds, period.start)
    return replace(
        health,
        load_ratio=float(np.sqrt(np.mean([power for power in powers if power is not None]))),
        has_marginal_change=has_marginal_change(series, thresholds, marginal_since_ns),
        untested_gauges=_list_untested_gauges(record, period, channels),
        detectable_changes=_label_finite_values(channels, detectable[MEMBER]),
        detectable_gain_changes=_label_finite_values(channels, detectable[GAUGE]),
        has_noise_floor=any(isfinite(ResponseLevels(*block.metadata.levels).noise) for block in blocks),
        has_separate_passages=any(isfinite(ResponseLevels(*block.metadata.levels).rate) for block in blocks),
    )


def _add_faults(
    context: StructureContext,
    health: HealthAssessment,
    records: Sequence[ReferenceRecord],
    period: Period,
    current: ModelVersion,
) -> HealthAssessment:
    # What was still present when a new reference period began has ended.
    changes = [
        replace(change, ongoing=change.ongoing and record is records[-1])
        for record in records
        for change in record.changes
    ]
    common_faults: list[CommonFault] = [
        replace(fault, ongoing=fault.ongoing and record is records[-1])
        for record in records
        for fault in record.common.faults
    ]
    positions = current.sensors.groupby("channel", sort=False)[["x", "y", "z"]].first()
    faults, alarms = attribute_changes(trace_gauge_faults(context, period), changes, positions)
    gauge_alarms = []
    # A fault under a new reference period is no recurrence of one from before the repair.
    for record in records:
        start_ns = record.blocks[0].metadata.period.start if record is not records[0] else EARLIEST
        end_ns = record.blocks[-1].metadata.period.end
        record_faults = [fault for fault in faults if start_ns <= fault.period.start < end_ns]
        for fault in merge_recurring_faults(record_faults, end_ns):
            is_repaired = record is not records[-1] and (fault.ongoing or fault.period.end >= end_ns)
            gauge_alarms.append(replace(fault, ongoing=False, may_be_structural=False) if is_repaired else fault)
    return replace(
        health,
        gauge_faults=[fault for fault in faults if fault.period.overlaps(period)],
        gauge_alarms=[fault for fault in gauge_alarms if fault.period.overlaps(period)],
        structural_alarms=[alarm for alarm in alarms if alarm.period.overlaps(period)],
        common_faults=[fault for fault in common_faults if fault.period.overlaps(period)],
    )


def _explain_missing_evidence(record: ReferenceRecord, period: Period, current: ModelVersion) -> str | None:
    """Return the reason why the response to loads in the period is not known, or None if it is."""
    blocks = _select_blocks(record, period)
    windows = {block.window.window.group: block.window for block in blocks}
    if not all(_is_screened_for(window, current) for window in windows.values()):
        return "the readings were screened for another version of the model; run `morfast reconstruct`"
    if reason := blocks[-1].window.metadata.not_evaluated:
        return reason
    if record.common.silent_since_ns is not None:
        return f"the gauges have given only noise since {format_minute(record.common.silent_since_ns)}"
    if not any(block.metadata.has_response is not False for block in blocks):
        return "no loads came in this period"
    has_tested_block = any(block.is_tested for block in blocks)
    if not has_tested_block and np.count_nonzero(~find_vibration_sensors(current)) < MIN_GAUGES:
        return f"the test needs {MIN_GAUGES} gauges besides those of acceleration and velocity"
    series = record.tested_series
    if not (has_tested_block and series) or series.count_passages().max() < MIN_PASSAGES:
        return f"fewer than {MIN_PASSAGES} loads came outside the reference period"
    if record.common.untested_since_ns is not None:
        return f"no load could be compared with the reference since {format_minute(record.common.untested_since_ns)}"
    return None


def _explain_untested_gain(record: ReferenceRecord) -> str | None:
    """Return the reason why the gains of all gauges may have changed together, or None if nothing suggests it."""
    if record.blocks[-1].metadata.has_response is None:
        return "the readings were screened by an earlier version of morfast; run `morfast reconstruct`"
    if record.common.weak_since_ns is None:
        return None
    return (
        f"since {format_minute(record.common.weak_since_ns)} the passages have been as frequent as before but much "
        "smaller, and lighter loads cannot be told from a fall in every gain; check the excitation voltage"
    )


def _is_screened_for(window: ScreeningWindow, current: ModelVersion) -> bool:
    has_same_gauges = list(window.channels or ()) == current.sensor_channels
    return has_same_gauges and window.window.inputs.get("model", current.fingerprint) == current.fingerprint


def _list_untested_gauges(record: ReferenceRecord, period: Period, channels: list[str]) -> list[str]:
    """List the gauges that read at the end of a period and have no fault, but took part in none of its tests."""
    blocks = _select_blocks(record, period)
    return [
        channel
        for gauge, channel in enumerate(channels)
        if not any(block.passage_counts[gauge] for block in blocks)
        and channel not in blocks[-1].metadata.faults
        # A gauge that began to read after the reference period takes part only in the test of each block.
        and not any(block.metadata.healthy_mask[gauge] == "1" for block in blocks)
    ]


def _select_blocks(record: ReferenceRecord, period: Period) -> list[ScreenedBlock]:
    return [block for block in record.blocks if block.metadata.period.overlaps(period)]


def _label_finite_values(channels: list[str], values: NDArray) -> dict[str, float]:
    return {channel: float(f"{value:.2g}") for channel, value in zip(channels, values, strict=True) if value < np.inf}
