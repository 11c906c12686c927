"""The model of the readings in a reference period, which is fitted once in each process."""

from collections.abc import Sequence
from dataclasses import dataclass
from threading import Lock

import numpy as np
from cachetools import LRUCache, cached

from morfast.assessment.block_screening import BlockScreener
from morfast.assessment.reference_model import InsufficientReferenceError, LoadPrior, ReferenceModel
from morfast.assessment.segmentation import ReadingBlock, sample_evenly
from morfast.context import StructureContext
from morfast.periods import Period
from morfast.queries.gauge_levels import find_vibration_sensors
from morfast.queries.models import get_current_model
from morfast.queries.reading_blocks import load_window_readings
from morfast.queries.reference_period import (
    MAX_DOUBLING_COUNT,
    ReferenceSegments,
    fingerprint_segment,
    get_change_thresholds,
    sample_segment_windows,
)

MAX_BLOCK_COUNT = 96
"""A long segment of a reference period is subsampled to about this number of blocks."""


@dataclass(frozen=True)
class FittedReference:
    """A reference period with its model.

    Attributes:
        period: The period, to the end of the last segment that it has grown over.
        screener: Tests blocks against the model. It is None if the period is insufficient.
        failure: The reason why the period is insufficient, or None if it is not.
        blocks: If the period is insufficient, its blocks, which later ones may complete.
    """

    period: Period
    screener: BlockScreener | None
    failure: str | None
    blocks: Sequence[ReadingBlock]


def _get_cache_key(context: StructureContext, segments: ReferenceSegments) -> tuple[object, ...]:
    fingerprints = [fingerprint_segment(context, segment) for segment in segments]
    is_stated = bool(context.settings.list_reference_periods())
    return get_current_model(context).fingerprint, get_change_thresholds(context), is_stated, *fingerprints


@cached(LRUCache(maxsize=2 * MAX_DOUBLING_COUNT + 2), key=_get_cache_key, lock=Lock())
def get_fitted_reference(context: StructureContext, segments: ReferenceSegments) -> FittedReference:
    """Fit a reference on its first segment, and extend it over each later one that passes the tests.

    Args:
        context: The structure, which must have a model.
        segments: A result of `select_segments`.
    """
    if len(segments) == 1:
        return _fit_reference(context, segments[0], _load_blocks(context, segments[0]))
    previous = get_fitted_reference(context, segments[:-1])
    may_grow = not context.settings.list_reference_periods()
    if previous.screener.is_complete if previous.screener else not may_grow:
        return previous
    period = Period(segments[0].start, segments[-1].end) if may_grow else previous.period
    blocks = _load_blocks(context, segments[-1])
    if previous.screener is None:
        # There is nothing yet to test the new blocks against.
        return _fit_reference(context, period, _select_last_rate([*previous.blocks, *blocks]))

    frame_count = previous.screener.reference.passages.shape[1]
    same_rate_blocks = [block for block in blocks if block.passages.shape[1] == frame_count]
    screener = previous.screener.extend_reference(same_rate_blocks, may_grow)
    return previous if screener is previous.screener else FittedReference(period, screener, None, [])


def _fit_reference(context: StructureContext, period: Period, blocks: Sequence[ReadingBlock]) -> FittedReference:
    current = get_current_model(context)
    model = current.model
    vibration_gauges = np.flatnonzero(find_vibration_sensors(current)).tolist()
    mean, covariance = model.get_sensor_prior()
    prior = LoadPrior(mean / model.noise, covariance / np.outer(model.noise, model.noise), vibration_gauges)
    try:
        reference_model = ReferenceModel.fit(blocks, prior)
    except InsufficientReferenceError as error:
        return FittedReference(period, None, str(error), blocks)
    return FittedReference(period, BlockScreener(reference_model, get_change_thresholds(context)), None, [])


def _load_blocks(context: StructureContext, segment: Period) -> list[ReadingBlock]:
    current = get_current_model(context)
    windows = sample_segment_windows(context, segment)
    blocks = []
    for window in windows:
        readings = load_window_readings(context, window, current)
        periods = [period.clip_to(segment) for period in readings.list_block_periods() if period.overlaps(segment)]
        candidates = [block for block in map(readings.create_block, periods) if len(block.passages)]
        max_count = MAX_BLOCK_COUNT // len(windows)
        if len(candidates) > max_count:
            # Where loads are rare, an even sample would miss most of them.
            candidates = [block for block in candidates if block.has_response] or candidates
        blocks += [candidates[index] for index in sample_evenly(len(candidates), max_count)]
    return _select_last_rate(blocks)


def _select_last_rate(blocks: Sequence[ReadingBlock]) -> list[ReadingBlock]:
    """Select the blocks whose passages are as long as those of the last, as others cannot be stacked with them."""
    return [block for block in blocks if block.passages.shape[1] == blocks[-1].passages.shape[1]]
