"""Gauge faults, and the exclusions that follow from them, from the stored screening."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from threading import Lock
from typing import Literal, NamedTuple, cast

from cachetools import LRUCache, cached

from morfast.assessment.fault_intervals import MAX_EXCLUSION_NS, BlockOutcome, merge_fault_intervals
from morfast.assessment.gauge_faults import BlockFault
from morfast.assessment.health_findings import GaugeFault
from morfast.context import StructureContext
from morfast.periods import DAY, Period
from morfast.queries.models import ModelVersion, get_current_model
from morfast.queries.screening import ScreeningWindow, list_screening_windows
from morfast.store.fingerprints import fingerprint_names
from morfast.store.screening_metadata import has_gauge_faults
from morfast.store.series_metadata import SeriesName

FAULT_LOOK_BACK_NS = MAX_EXCLUSION_NS
"""How long before a period a fault can be detected and still exclude a gauge during that period."""

FAULT_LOOK_AHEAD_NS = DAY
"""A fault also excludes the block before the one in which it is detected, and a block lasts up to a day."""

MAX_CACHED_FAULT_COUNT = 100_000


class GaugeExclusion(NamedTuple):
    """A period in which a gauge is left out of the estimates. It is fingerprinted as a list in this order."""

    channel: str
    period: Period


def list_gauge_faults(
    context: StructureContext, period: Period, model_version: ModelVersion | None = None
) -> list[GaugeFault]:
    """List the gauge faults that overlap a period, tracing each back by at most `FAULT_LOOK_BACK_NS`.

    Args:
        context: The structure.
        period: The period of interest.
        model_version: The model whose sensors are considered. The default is the current one.

    Returns:
        The faults in order of time.
    """
    search_period = period.add_margins(FAULT_LOOK_BACK_NS, FAULT_LOOK_AHEAD_NS)
    windows = context.store.get_series(SeriesName.SCREENING).list_windows(search_period)
    if not any(map(has_gauge_faults, windows)):
        return []
    channels = (model_version or get_current_model(context)).sensor_channels
    return list(_merge_faults(list_screening_windows(context, search_period), frozenset(channels), period))


def find_overlapping_indices(periods: Sequence[Period], period: Period) -> range:
    """Find those of `periods`, which are sorted and disjoint, that overlap `period`."""
    first = bisect_right(periods, period.start, key=lambda item: item.end)
    return range(first, bisect_left(periods, period.end, key=lambda item: item.start))


def list_exclusions(
    context: StructureContext, period: Period, model_version: ModelVersion | None = None
) -> list[GaugeExclusion]:
    """List the exclusions within a period.

    Args:
        context: The structure.
        period: The period of interest, usually that of a conditioned window.
        model_version: The model whose sensors are considered. The default is the current one.

    Returns:
        The exclusions, clipped to `period` and sorted.
    """
    return _select_exclusions(list_gauge_faults(context, period, model_version), period)


def list_exclusions_by_window(
    context: StructureContext, period: Period, model_version: ModelVersion | None = None
) -> dict[Period, list[GaugeExclusion]]:
    """List the exclusions of every screened window that overlaps a period, in one pass over the screening.

    Args:
        context: The structure.
        period: The period of interest.
        model_version: The model whose sensors are considered. The default is the current one.

    Returns:
        The result of `list_exclusions` for each window, by the window's period.
    """
    windows = context.store.get_series(SeriesName.SCREENING).list_windows(period)
    if not windows:
        return {}
    periods = [window.period for window in windows]
    faults_by_window: dict[Period, list[GaugeFault]] = {window_period: [] for window_period in periods}
    for fault in list_gauge_faults(context, Period.from_union(periods), model_version):
        for index in find_overlapping_indices(periods, fault.period):
            faults_by_window[periods[index]].append(fault)
    return {key: _select_exclusions(faults, key) for key, faults in faults_by_window.items()}


def _get_faults_key(windows: Sequence[ScreeningWindow], *arguments: object) -> tuple[object, ...]:
    return fingerprint_names(window.window.fingerprint for window in windows), *arguments


# Every run plans each day of the sustained stage, from the faults of the nine days around it.
@cached(LRUCache(MAX_CACHED_FAULT_COUNT, getsizeof=lambda faults: len(faults) + 1), key=_get_faults_key, lock=Lock())
def _merge_faults(windows: Sequence[ScreeningWindow], channels: frozenset[str], period: Period) -> list[GaugeFault]:
    faults = merge_fault_intervals(outcome for window in windows for outcome in _iter_outcomes(window, channels))
    return [fault for fault in faults if fault.period.overlaps(period)]


def _iter_outcomes(window: ScreeningWindow, channels: frozenset[str]) -> Iterator[BlockOutcome]:
    for block in window.metadata.blocks:
        faults = {
            channel: BlockFault(
                cast(Literal["gain", "noise", "silent"], fault.kind), fault.gain, fault.test_statistic, fault.onset_ns
            )
            for channel, fault in block.faults.items()
            if channel in channels
        }
        healthy_channels = set()
        if window.channels is not None:
            flags = zip(window.channels, block.healthy_mask, strict=True)
            healthy_channels = {channel for channel, flag in flags if flag == "1"}
        yield BlockOutcome(block.period, faults, healthy_channels, block.reference.start if block.reference else None)


def _select_exclusions(faults: Sequence[GaugeFault], period: Period) -> list[GaugeExclusion]:
    # Most readings of a silent gauge are missing already, and the rest are valid.
    return sorted(
        GaugeExclusion(fault.channel, fault.period.clip_to(period))
        for fault in faults
        if fault.kind != "silent" and fault.period.overlaps(period)
    )
