"""The stored results of screening, as the series that the sequential tests take."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from threading import Lock

import numpy as np
from cachetools import LRUCache, cached
from numpy.typing import NDArray

from morfast.assessment.change_contrasts import ChangeSeries
from morfast.assessment.common_faults import LevelSeries
from morfast.assessment.health_findings import GaugeFault
from morfast.assessment.structural_change import GAUGE, ScoreStatistic, create_empty_statistics
from morfast.context import StructureContext
from morfast.queries.gauge_faults import find_overlapping_indices
from morfast.queries.screening import ScreeningWindow
from morfast.store.screening_metadata import ScreeningBlockMetadata
from morfast.store.series_metadata import SeriesName

MAX_CACHED_BYTES = 2**26
"""The blocks of the latest windows are cached until their statistics have this size. A year of 12 gauges fits."""


@dataclass(frozen=True, slots=True)
class ScreenedBlock:
    """One screened block.

    Attributes:
        window: The window that holds it.
        metadata: Its metadata.
        statistics: Its statistics in the order of the current model's gauges. They are zero if the block was
            screened for other gauges, or is contaminated.
        is_tested: Whether any gauge was tested with a loaded passage.
        is_contaminated: Whether its statistics include a gauge that other blocks show to have been faulty.
    """

    window: ScreeningWindow
    metadata: ScreeningBlockMetadata
    statistics: NDArray[np.float64]
    is_tested: bool
    is_contaminated: bool = False

    @property
    def passage_counts(self) -> NDArray[np.float64]:
        """The number of loaded passages that each gauge was tested with."""
        return self.statistics[ScoreStatistic.PASSAGE_COUNT, GAUGE]


def load_screened_blocks(
    context: StructureContext, windows: Sequence[ScreeningWindow], channels: list[str], faults: Sequence[GaugeFault]
) -> list[ScreenedBlock]:
    """Load the blocks of some windows.

    Args:
        context: The structure.
        windows: The windows in order of time.
        channels: The gauges of the current model.
        faults: The gauge faults in those windows.
    """
    blocks = [block for window in windows for block in _load_window_blocks(context, window, channels)]
    periods = [block.metadata.period for block in blocks]
    for fault in faults:
        gauge = channels.index(fault.channel)
        for index in find_overlapping_indices(periods, fault.period):
            if blocks[index].passage_counts[gauge]:
                statistics = create_empty_statistics(len(channels))
                blocks[index] = replace(blocks[index], statistics=statistics, is_tested=False, is_contaminated=True)
    return blocks


def group_by_reference(blocks: Sequence[ScreenedBlock]) -> list[list[ScreenedBlock]]:
    """Split blocks at each start of a new reference period."""
    return [list(group) for _, group in groupby(blocks, _get_reference_start)]


def create_change_series(blocks: Sequence[ScreenedBlock]) -> ChangeSeries:
    """Create the series of some tested blocks under one reference period. There must be at least one."""
    metadata = [block.metadata for block in blocks]
    return ChangeSeries(
        starts=np.array([item.period.start for item in metadata]),
        ends=np.array([item.period.end for item in metadata]),
        statistics=np.array([block.statistics for block in blocks]),
        temperatures=np.array([item.temperature for item in metadata]),
        reference_temperatures=np.array([item.reference_temperature for item in metadata]),
        reference_ends=np.maximum.accumulate([item.reference.end if item.reference else 0 for item in metadata]),
        reference_start_ns=_get_reference_start(blocks[0]) or metadata[0].period.start,
    )


def create_level_series(blocks: Sequence[ScreenedBlock]) -> LevelSeries:
    """Create the series of those blocks under one reference period in which some gauge reads."""
    measured = [block for block in blocks if block.metadata.has_response is not None and not _is_all_silent(block)]
    metadata = [block.metadata for block in measured]
    return LevelSeries(
        starts=np.array([item.period.start for item in metadata], np.int64),
        ends=np.array([item.period.end for item in metadata], np.int64),
        has_response=np.array([item.has_response for item in metadata], bool),
        is_tested=np.array([block.is_tested or _is_in_reference(block) for block in measured], bool),
        levels=np.array([item.levels for item in metadata]).reshape(-1, 4),
    )


def load_sensitivity(context: StructureContext, block: ScreenedBlock) -> NDArray | None:
    """Load the cross-sensitivity of the hypotheses in a block's window, or return None if it was not stored."""
    dataset = context.store.get_series(SeriesName.SCREENING).load_window(block.window.window)
    return dataset.sensitivity.to_numpy() if "sensitivity" in dataset else None


def _count_bytes(blocks: list[ScreenedBlock]) -> int:
    # The size is at least 1, or the cache would keep any number of windows with no block.
    return max(sum(block.statistics.nbytes for block in blocks), 1)


# Each run of a schedule reads the whole record, of which only the last window is new.
@cached(
    LRUCache(MAX_CACHED_BYTES, getsizeof=_count_bytes),
    key=lambda context, window, channels: (window.window, tuple(window.channels or ()), tuple(channels)),
    lock=Lock(),
)
def _load_window_blocks(context: StructureContext, window: ScreeningWindow, channels: list[str]) -> list[ScreenedBlock]:
    blocks = window.metadata.blocks
    statistics = np.repeat(create_empty_statistics(len(channels))[None], len(blocks), axis=0)
    if list(window.channels or ()) == channels:
        stored = context.store.get_series(SeriesName.SCREENING).open_window(window.window).read_array("evidence")
        # Windows of morfast 0.2.0 lack the last statistic.
        statistics[:, : stored.shape[1]] = stored
    is_tested = statistics[:, ScoreStatistic.PASSAGE_COUNT, GAUGE].any(axis=1).tolist()
    return [ScreenedBlock(window, *fields) for fields in zip(blocks, statistics, is_tested, strict=True)]


def _get_reference_start(block: ScreenedBlock) -> int | None:
    return block.metadata.reference.start if block.metadata.reference else None


def _is_in_reference(block: ScreenedBlock) -> bool:
    return block.metadata.reference is not None and block.metadata.reference.overlaps(block.metadata.period)


def _is_all_silent(block: ScreenedBlock) -> bool:
    faults = block.metadata.faults
    return len(faults) == len(block.metadata.healthy_mask) and all(fault.kind == "silent" for fault in faults.values())
