"""The intervals in which gauges are faulty, from the results of successive blocks."""

from collections.abc import Iterable, Mapping, Set
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from morfast.assessment.gauge_faults import BlockFault
from morfast.assessment.health_findings import GaugeFault
from morfast.periods import DAY, MINUTE, SECOND, Period

MAX_EXCLUSION_NS = 7 * DAY
"""The time for which a gauge stays excluded if there is too little load to test it again."""
MIN_SILENCE_NS = 30 * MINUTE
"""A shorter dropout is no alarm."""
STRUCTURAL_GAIN_RANGE = (0.8, 1.5)
"""A weakened member raises the strain at its gauge, and lowers that at its neighbours less, within these gains."""
RECURRENCE_NS = DAY
"""A fault that returns within this time is intermittent, and has ended only once it has been absent for as long."""


class BlockOutcome(NamedTuple):
    """The result of screening one block.

    Attributes:
        period: The period of the block.
        faults: The faults, by channel.
        healthy_channels: The channels that were tested and passed.
        reference_start_ns: The start of the reference period that applies. A new one ends every fault.
    """

    period: Period
    faults: Mapping[str, BlockFault]
    healthy_channels: Set[str] = frozenset()
    reference_start_ns: int | None = None


class _OpenFault(NamedTuple):
    fault: GaugeFault
    last_detected_ns: int


def get_raised_time(block_end_ns: int) -> int:
    """Return the time of an alarm whose evidence sufficed in a block: its last second, however much of it is logged."""
    return block_end_ns - SECOND


def is_structural_gain(gain: float | None) -> bool:
    """Return whether a change of a member could give one gauge this `gain`, which is None for noise or silence."""
    return gain is not None and STRUCTURAL_GAIN_RANGE[0] < gain < STRUCTURAL_GAIN_RANGE[1]


def merge_fault_intervals(blocks: Iterable[BlockOutcome]) -> list[GaugeFault]:
    """Merge the results of consecutive blocks into the intervals in which each gauge is excluded.

    Args:
        blocks: The blocks in time order.

    Returns:
        The faults, sorted by period and then by channel. A silence has a `raised` time only if it lasted
        `MIN_SILENCE_NS`.
    """
    closed_faults: list[GaugeFault] = []
    open_faults: dict[str, _OpenFault] = {}
    previous: BlockOutcome | None = None
    for block in blocks:
        if previous and _has_new_reference(previous, block):
            closed_faults += [replace(open_fault.fault, ongoing=False) for open_fault in open_faults.values()]
            open_faults.clear()
            previous = None

        for channel, (fault, last_detected_ns) in list(open_faults.items()):
            has_expired = channel not in block.faults and block.period.end - last_detected_ns > MAX_EXCLUSION_NS
            if not has_expired and _is_continuing(fault, block):
                extended_fault = replace(fault, period=Period(fault.period.start, block.period.end))
                open_faults[channel] = _OpenFault(extended_fault, last_detected_ns)
            else:
                # A gauge that falls silent has failed, or is being replaced.
                may_be_structural = fault.may_be_structural and channel not in block.faults
                closed_faults.append(replace(fault, ongoing=False, may_be_structural=may_be_structural))
                del open_faults[channel]

        for channel in block.faults:
            fault = open_faults[channel].fault if channel in open_faults else _start_fault(channel, block, previous)
            open_faults[channel] = _OpenFault(_update_fault(fault, block), block.period.end)
        previous = block

    faults = closed_faults + [open_fault.fault for open_fault in open_faults.values()]
    return sorted(faults, key=lambda fault: (fault.period, fault.channel))


def merge_recurring_faults(faults: Iterable[GaugeFault], end_ns: int) -> list[GaugeFault]:
    """Merge the faults of each gauge that overlap or that recur, so that an intermittent gauge gives one alarm.

    A first fault ends as soon as the gauge passes. One that returns within `RECURRENCE_NS` lasts until the gauge has
    passed for that long. Neither decision depends on later data.

    Args:
        faults: The faults. Those that were never raised are ignored.
        end_ns: The end of the screened data.

    Returns:
        The merged faults, in order of time.
    """

    def get_group_key(fault: GaugeFault) -> tuple[str, bool]:
        return fault.channel, fault.kind == "silent"

    raised_faults = [fault for fault in faults if fault.raised is not None]
    raised_faults.sort(key=lambda fault: (get_group_key(fault), fault.raised))
    merged = [fault for _, group in groupby(raised_faults, get_group_key) for fault in _merge_group(group, end_ns)]
    return sorted(merged, key=lambda fault: (fault.period, fault.channel))


def _merge_group(faults: Iterable[GaugeFault], end_ns: int) -> list[GaugeFault]:
    merged: list[GaugeFault] = []
    last_end_ns = None
    for fault in faults:
        raised_ns = fault.raised or fault.period.start
        is_recurrence = last_end_ns is not None and last_end_ns < raised_ns < last_end_ns + RECURRENCE_NS
        last_end_ns = max(fault.period.end, last_end_ns or fault.period.end)
        fault_end_ns = min(fault.period.end + RECURRENCE_NS, end_ns) if is_recurrence else fault.period.end
        ongoing = fault.ongoing or (is_recurrence and fault_end_ns == end_ns)
        if merged and raised_ns < merged[-1].period.end:
            first = merged.pop()
            period = Period(first.period.start, max(first.period.end, fault_end_ns))
            ongoing = ongoing or first.ongoing
            combined = replace(fault, period=period, ongoing=ongoing, onset=first.onset, raised=first.raised)
            merged.append(replace(combined, may_be_structural=first.may_be_structural and fault.may_be_structural))
        else:
            merged.append(replace(fault, period=Period(fault.period.start, fault_end_ns), ongoing=ongoing))
    return merged


def _has_new_reference(previous: BlockOutcome, block: BlockOutcome) -> bool:
    starts = (previous.reference_start_ns, block.reference_start_ns)
    return None not in starts and starts[0] != starts[1]


def _start_fault(channel: str, block: BlockOutcome, previous: BlockOutcome | None) -> GaugeFault:
    block_fault = block.faults[channel]
    start_ns = block.period.start
    # A fault that starts within a block may be undetectable until the next, so both are excluded.
    if previous and previous.period.end == start_ns and block_fault.kind != "silent":
        start_ns = previous.period.start
    onset_ns = start_ns if block_fault.onset_ns is None else block_fault.onset_ns
    period = Period(start_ns, block.period.end)
    return GaugeFault(channel, block_fault.kind, period, ongoing=True, onset=onset_ns, may_be_structural=True)


def _update_fault(fault: GaugeFault, block: BlockOutcome) -> GaugeFault:
    block_fault = block.faults[fault.channel]
    raised_ns = fault.raised
    if raised_ns is None and (block_fault.kind != "silent" or fault.period.duration_ns >= MIN_SILENCE_NS):
        raised_ns = get_raised_time(block.period.end)
    return replace(
        fault,
        kind=block_fault.kind,
        gain=block_fault.gain,
        test_statistic=block_fault.test_statistic,
        raised=raised_ns,
        may_be_structural=fault.may_be_structural and is_structural_gain(block_fault.gain),
    )


def _is_continuing(fault: GaugeFault, block: BlockOutcome) -> bool:
    """Return whether a block extends a fault. A gain or noise fault lasts until the gauge tests healthy or silent."""
    block_fault = block.faults.get(fault.channel)
    if block_fault is None:
        return fault.kind != "silent" and fault.channel not in block.healthy_channels
    return (block_fault.kind == "silent") == (fault.kind == "silent")
