"""Reconciles the faults that single blocks show with the changes that the sequential test detects."""

from collections.abc import Callable, Iterator, Sequence

import pandas as pd

from morfast.assessment.change_detection import MAX_JOINT_ONSET_DIFFERENCE_NS, DetectedChange
from morfast.assessment.fault_intervals import get_raised_time, is_structural_gain, merge_recurring_faults
from morfast.assessment.gauge_faults import MIN_GROSS_GAIN_CHANGE
from morfast.assessment.health_findings import GaugeFault, StructuralAlarm
from morfast.assessment.structural_change import GAUGE, MEMBER
from morfast.periods import HOUR, MINUTE, Period

MAX_INDUCED_GAIN_RATIO = 2.0
"""A change in a member can alter the gain of an adjacent gauge by up to this factor, which is no fault of the gauge."""
MAX_ONSET_DIFFERENCE_NS = HOUR
"""Such a change of gain and the change of the member have one cause if they begin within this time."""
MIN_JOINT_FAULT_NS = 30 * MINUTE
"""The block in which one gauge fails may blame its neighbour, so a shorter fault is no sign of a joint change."""
MAX_LATE_INDUCED_GAIN_RATIO = 1.25
"""A change of gain below this factor is marginal, so it may be detected at any time while the member is changed."""


def attribute_changes(
    faults: Sequence[GaugeFault], changes: Sequence[DetectedChange], positions: pd.DataFrame
) -> tuple[list[GaugeFault], list[StructuralAlarm]]:
    """Turn the changes of gauges into drifts, and those of members into alarms that absorb the faults they induce.

    Args:
        faults: The faults that single blocks showed.
        changes: The results of the sequential test.
        positions: The coordinates of each gauge, indexed by channel in the order of the gauge indices.

    Returns:
        The remaining gauge faults, and the structural alarms, both in order of time.
    """
    drifts = [_create_drift(change, positions) for change in changes if change.kind == GAUGE and change.by_gauge]
    remaining_faults = [*faults, *drifts]
    alarms = []

    def absorb_faults(change: DetectedChange) -> None:
        induced_faults = _select_induced_faults(remaining_faults, change)
        induced_set = set(induced_faults)
        remaining_faults[:] = [fault for fault in remaining_faults if fault not in induced_set]
        alarms.append(_create_alarm(change, induced_faults, positions))

    for change in changes:
        if change.kind == MEMBER:
            absorb_faults(change)
    for is_candidate in (_has_moderate_gain_change, _is_noise):
        for change in list(_iter_joint_changes(remaining_faults, positions.index, is_candidate)):
            absorb_faults(change)
    alarms.sort(key=lambda alarm: alarm.period)
    return sorted(remaining_faults, key=lambda fault: (fault.period, fault.channel)), alarms


def _iter_joint_changes(
    faults: Sequence[GaugeFault], channels: pd.Index, is_candidate: Callable[[GaugeFault], bool]
) -> Iterator[DetectedChange]:
    """Yield a change of a member wherever faults of several gauges that satisfy `is_candidate` begin together.

    Each such gauge is left out once it is found, so the sequential test may never see them together.
    """
    candidates = [
        fault
        for fault in merge_recurring_faults(faults, max((fault.period.end for fault in faults), default=0))
        if is_candidate(fault) and fault.period.duration_ns >= MIN_JOINT_FAULT_NS
    ]
    candidates.sort(key=lambda fault: fault.raised or 0)
    while candidates:
        onset_ns = _get_onset(candidates[0])
        group = [fault for fault in candidates if abs(_get_onset(fault) - onset_ns) <= MAX_JOINT_ONSET_DIFFERENCE_NS]
        candidates = [fault for fault in candidates if fault not in group]
        others = [fault for fault in group if fault.channel != group[0].channel]
        if others:
            # An increase locates a weakened member better than the decreases beside it.
            gains = sorted(((fault.gain, fault.channel) for fault in group if fault.gain), reverse=True)
            yield DetectedChange(
                kind=MEMBER,
                period=Period(min(map(_get_onset, group)), max(fault.period.end for fault in group)),
                raised_ns=max(others[0].raised or 0, get_raised_time(others[0].period.start + MIN_JOINT_FAULT_NS)),
                ongoing=any(fault.ongoing for fault in group),
                by_gauge={channels.get_loc(channel): gain - 1 for gain, channel in gains},
                z_score=others[0].test_statistic if gains else None,
            )


def _has_moderate_gain_change(fault: GaugeFault) -> bool:
    return fault.gain is not None and abs(fault.gain - 1) < MIN_GROSS_GAIN_CHANGE


def _is_noise(fault: GaugeFault) -> bool:
    return fault.kind == "noise"


def _get_onset(fault: GaugeFault) -> int:
    return fault.onset or fault.period.start


def _create_drift(change: DetectedChange, positions: pd.DataFrame) -> GaugeFault:
    ((gauge, relative_change),) = change.by_gauge.items()
    return GaugeFault(
        channel=positions.index[gauge],
        kind="drift",
        period=change.period,
        ongoing=change.ongoing,
        gain=round(1 + relative_change, 3),
        onset=change.period.start,
        raised=change.raised_ns,
        test_statistic=change.z_score,
        may_be_structural=is_structural_gain(1 + relative_change),
    )


def _select_induced_faults(faults: Sequence[GaugeFault], change: DetectedChange) -> list[GaugeFault]:
    """Select the changes of gain that a member's change explains, and any noise that several gauges show during it."""
    # A cracked member responds nonlinearly, which the regression of one gauge on the others takes for noise.
    noise_faults = {
        fault
        for fault in faults
        if _is_noise(fault)
        and change.period.start <= _get_onset(fault) < change.period.end
        and (change.ongoing or not fault.ongoing)
    }
    has_several_gauges = len({fault.channel for fault in noise_faults}) > 1
    return [
        fault for fault in faults if _is_induced_by(fault, change) or (has_several_gauges and fault in noise_faults)
    ]


def _is_induced_by(fault: GaugeFault, change: DetectedChange) -> bool:
    if fault.gain is None or fault.gain <= 0:
        return False
    gain_ratio = max(fault.gain, 1 / fault.gain)
    delay_ns = _get_onset(fault) - change.period.start
    if abs(delay_ns) < MAX_ONSET_DIFFERENCE_NS:
        return gain_ratio < MAX_INDUCED_GAIN_RATIO
    return gain_ratio < MAX_LATE_INDUCED_GAIN_RATIO and 0 < delay_ns < change.period.duration_ns


def _create_alarm(change: DetectedChange, induced_faults: list[GaugeFault], positions: pd.DataFrame) -> StructuralAlarm:
    changes = {positions.index[gauge]: float(f"{value:.2g}") for gauge, value in change.by_gauge.items()}
    erratic_gauges = sorted({fault.channel for fault in induced_faults if _is_noise(fault)})
    centroid = positions.loc[list(changes) or erratic_gauges].mean().dropna().round(3)
    induced_changes = {fault.channel: round(fault.gain - 1, 2) for fault in induced_faults if fault.gain}
    return StructuralAlarm(
        period=change.period,
        ongoing=change.ongoing,
        changes=changes | induced_changes,
        location=centroid[centroid != 0].to_dict(),
        raised=change.raised_ns,
        z_score=change.z_score,
        magnitude=max(map(abs, changes.values()), default=None),
        erratic_gauges=erratic_gauges,
    )
