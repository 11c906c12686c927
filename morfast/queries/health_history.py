"""The faults and changes that the stored screening shows, traced back to where they began."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from numpy.typing import NDArray

from morfast.assessment.change_contrasts import LOOK_BACK_NS, ChangeSeries
from morfast.assessment.change_detection import DetectedChange, detect_changes
from morfast.assessment.common_faults import CommonFaultResult, detect_common_faults
from morfast.assessment.fault_intervals import merge_recurring_faults
from morfast.assessment.health_findings import GaugeFault
from morfast.context import StructureContext
from morfast.periods import DAY, EARLIEST, Period
from morfast.queries.gauge_faults import list_gauge_faults
from morfast.queries.reference_period import get_change_thresholds
from morfast.queries.screened_blocks import (
    ScreenedBlock,
    create_change_series,
    create_level_series,
    group_by_reference,
    load_screened_blocks,
    load_sensitivity,
)
from morfast.queries.screening import list_screening_windows
from morfast.store.series_metadata import SeriesName

WARM_UP_NS = 3 * LOOK_BACK_NS
"""After this much history, the sequential tests are in the state that the whole record would give them."""
HISTORY_GROWTH_FACTOR = 4
"""The history grows by this factor while it may have cut off the beginning of something that reaches the period."""


@dataclass(frozen=True)
class ReferenceRecord:
    """The blocks under one reference period, the series of those that were tested with loads, and what they show."""

    blocks: list[ScreenedBlock]
    tested_series: ChangeSeries | None  # None if no block was tested
    changes: list[DetectedChange]
    common: CommonFaultResult


def trace_gauge_faults(context: StructureContext, period: Period) -> list[GaugeFault]:
    """List the gauge faults as they stood at the end of a period, with the earlier ones that they may continue.

    Args:
        context: The structure, which must have a model.
        period: The period of interest.
    """

    def list_faults(history: Period) -> list[GaugeFault]:
        return [_clip_fault(fault, period.end) for fault in list_gauge_faults(context, history)]

    def list_periods(faults: list[GaugeFault]) -> Iterable[Period]:
        return (fault.period for fault in merge_recurring_faults(faults, period.end))

    return _trace_back(context, period, list_faults, list_periods)


def trace_reference_records(context: StructureContext, period: Period, channels: list[str]) -> list[ReferenceRecord]:
    """Run the sequential tests up to the end of a period.

    Args:
        context: The structure, which must have a model.
        period: The period of interest.
        channels: The gauges of the current model.

    Returns:
        A record for each reference period that applies to the period or to the history before it.
    """

    def analyse_blocks(history: Period) -> list[ReferenceRecord]:
        windows = list_screening_windows(context, history)
        blocks = load_screened_blocks(context, windows, channels, list_gauge_faults(context, history))
        groups = group_by_reference([block for block in blocks if block.metadata.period.start < period.end])
        return [_analyse_reference_record(context, group) for group in groups]

    def list_periods(records: Sequence[ReferenceRecord]) -> Iterable[Period]:
        for record in records:
            yield from (change.period for change in record.changes)
            yield from (fault.period for fault in record.common.faults)

    return _trace_back(context, period, analyse_blocks, list_periods)


def _trace_back[Result](
    context: StructureContext,
    period: Period,
    analyse_history: Callable[[Period], Result],
    list_periods: Callable[[Result], Iterable[Period]],
) -> Result:
    """Analyse a growing history, until everything that reaches `period` began at least `WARM_UP_NS` into it."""
    series = context.store.get_series(SeriesName.SCREENING)
    margin_ns = WARM_UP_NS + DAY
    while True:
        # A history that starts at midnight has the same batches of blocks in every run of a day, so they stay cached.
        history = Period(max(period.start - period.start % DAY - margin_ns, EARLIEST), period.end)
        result = analyse_history(history)
        start_ns = min((item.start for item in list_periods(result) if item.overlaps(period)), default=period.start)
        if start_ns >= history.start + WARM_UP_NS or not series.list_windows(Period(EARLIEST, history.start)):
            return result
        margin_ns *= HISTORY_GROWTH_FACTOR


def _clip_fault(fault: GaugeFault, end_ns: int) -> GaugeFault:
    if fault.period.end <= end_ns:
        return fault
    raised_ns = fault.raised if fault.raised is not None and fault.raised < end_ns else None
    return replace(fault, period=Period(fault.period.start, end_ns), ongoing=True, raised=raised_ns)


def _analyse_reference_record(context: StructureContext, blocks: list[ScreenedBlock]) -> ReferenceRecord:
    tested_blocks = [block for block in blocks if block.is_tested]

    def get_sensitivity(index: int) -> NDArray | None:
        return load_sensitivity(context, tested_blocks[index])

    series = create_change_series(tested_blocks) if tested_blocks else None
    changes = detect_changes(series, get_change_thresholds(context), get_sensitivity) if series else []
    return ReferenceRecord(blocks, series, changes, detect_common_faults(create_level_series(blocks)))
