"""The sequential test for a change of one gauge or of a member.

At the end of every block, intervals of many lengths that end there are tested. Each decision uses earlier blocks only,
so the onset of a change, the time at which it is raised and the time at which it clears do not depend on later data.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from threading import Lock

import numpy as np
from cachetools import LRUCache, cached
from numpy.typing import NDArray
from xxhash import xxh3_128_digest

from morfast.assessment.change_contrasts import (
    INTERVAL_BLOCK_COUNTS,
    LOOK_BACK_NS,
    MIN_Z_SCORE,
    BlockIndices,
    ChangeSeries,
    Contrast,
    IntervalComparator,
)
from morfast.assessment.change_thresholds import ChangeThresholds
from morfast.assessment.fault_intervals import get_raised_time
from morfast.assessment.structural_change import GAUGE, MEMBER, ScoreStatistic
from morfast.periods import MINUTE, Period

BATCH_BLOCK_COUNT = 256
"""This many blocks are tested in one array operation."""
MAX_CACHED_BYTES = 2**23
"""The results of the latest batches are cached up to this size. A year of 80 gauges fits."""
MIN_RECOVERY_Z_SCORE = 4.0
"""A change has ended once the response has moved back, by at least half of it and by this many standard errors."""
MAX_RECOVERED_Z_SCORE = 2.0
"""What then remains must also be within this many standard errors of the reference period."""
CROSS_SENSITIVITY_TOLERANCE = 0.25
"""Different traffic may alter by this fraction the effect of one gauge's change on a member's score."""
SHARED_SENSITIVITY_TOLERANCE = 0.1
"""Where the terms of that effect cancel, its error is still this fraction of the largest effect on any member."""
MAX_REMAINING_Z_SCORE = 3.5
"""A single gauge explains a change only if every member's z-score is below this after removing that gauge's effect."""
MIN_GAUGE_TO_MEMBER_RATIO = 0.9
"""A single gauge explains a change only if its explained sum of squares is this fraction of the best member's."""
MAX_JOINT_ONSET_DIFFERENCE_NS = 30 * MINUTE
"""Gauges fail independently, so changes of several gains that begin within this time are the structure's."""
DECREASE_WEIGHT = 0.35
"""A member that loses stiffness strains more, so an increase locates a change better than the decreases beside it."""
MIN_REPORTED_Z_RATIO = 0.75
"""A member's change is reported at the gauges whose weighted z-score is at least this fraction of the highest."""

type SensitivityGetter = Callable[[int], NDArray | None]
"""Returns `SubspaceChangeDetector.compute_cross_sensitivity` for the block of an index, or None if it is unknown."""


@dataclass(frozen=True)
class DetectedChange:
    """A significant change of one gauge or of a member.

    Attributes:
        kind: GAUGE or MEMBER.
        period: The time from the estimated onset until the change cleared, or until the last block.
        raised_ns: The time at which the evidence sufficed.
        ongoing: Whether the change persists in the last block.
        by_gauge: The relative change by gauge index, most significant first. It is empty for a change of a gauge
            that is too small to report.
        z_score: The size of the change when it was raised, in standard errors, or None if it shows only as noise.
    """

    kind: int
    period: Period
    raised_ns: int
    ongoing: bool
    by_gauge: dict[int, float]
    z_score: float | None


@dataclass(frozen=True)
class _Trigger:
    """The first detection of a change, in the blocks from `first` to `stop`. `contrast` is that of this interval."""

    first: int
    stop: int
    contrast: Contrast


def detect_changes(
    series: ChangeSeries, thresholds: ChangeThresholds, get_sensitivity: SensitivityGetter
) -> list[DetectedChange]:
    """Detect every change in a series of blocks.

    Args:
        series: The tested blocks.
        thresholds: The settings.
        get_sensitivity: Gives the effect of each gauge on the other hypotheses. It is called only after a detection.

    Returns:
        The changes, in the order in which they were first detected.
    """
    search = _ChangeSearch(replace(series, statistics=series.statistics.copy()), thresholds)
    return list(search.iter_changes(get_sensitivity))


class _ChangeSearch:
    """Searches a series from its start. The effect of each changed gauge is removed from the series in place."""

    def __init__(self, series: ChangeSeries, thresholds: ChangeThresholds) -> None:
        self._series = series
        self._thresholds = thresholds
        self._earliest = 0
        # A baseline may not reach back over the end of a removal, as the blocks on its two sides are not comparable.
        self._baseline_limits = np.zeros(len(series.starts), int)
        self._gauge_onsets_ns: dict[int, int] = {}

    def iter_changes(self, get_sensitivity: SensitivityGetter) -> Iterator[DetectedChange]:
        """Yield the changes. The search continues during a change of a gauge, and pauses during one of a member."""
        block_count = len(self._series.starts)
        min_stop = 1
        while trigger := self._find_trigger(range(min_stop, block_count + 1)):
            sensitivity = get_sensitivity(trigger.stop - 1)
            hypothesis = _classify_change(trigger.contrast, sensitivity)
            if hypothesis[0] == GAUGE and self._has_joint_onset(trigger, hypothesis[1]):
                hypothesis = _select_member(trigger.contrast)
            clear_stop = self._find_clearing(trigger, hypothesis)
            stop = clear_stop or block_count
            yield self._describe_change(trigger, hypothesis, stop, ongoing=clear_stop is None)
            if hypothesis[0] == MEMBER:
                self._earliest = stop
                min_stop = stop + 1
            else:
                self._remove_gauge_effect(trigger, hypothesis[1], stop, sensitivity)
                self._gauge_onsets_ns[hypothesis[1]] = int(self._series.starts[trigger.first])
                min_stop = trigger.stop + 1

    def _has_joint_onset(self, trigger: _Trigger, gauge: int) -> bool:
        """Return whether the change of another gauge began with this one, so that neither gauge alone explains them."""
        onset_ns = self._series.starts[trigger.first]
        return any(
            other_gauge != gauge and abs(other_onset_ns - onset_ns) <= MAX_JOINT_ONSET_DIFFERENCE_NS
            for other_gauge, other_onset_ns in self._gauge_onsets_ns.items()
        )

    def _iter_batches(self, stops: range) -> Iterator[tuple[IntervalComparator, BlockIndices]]:
        for offset in range(0, len(stops), BATCH_BLOCK_COUNT):
            batch = stops[offset : offset + BATCH_BLOCK_COUNT]
            yield IntervalComparator(self._series, self._thresholds, batch), np.array(batch)

    def _list_contrasts(
        self, comparator: IntervalComparator, first: BlockIndices, stop: BlockIndices
    ) -> list[Contrast]:
        """List the contrasts to test. That with the preceding blocks comes first, as temperature biases it less."""
        with_reference = comparator.compare_with_reference(first, stop)
        is_needed = (with_reference.offset > 0).any(axis=(-2, -1), keepdims=True)
        if not is_needed.any():
            return [with_reference]
        baseline_limits = np.maximum(self._baseline_limits[stop - 1], self._earliest)
        with_preceding = comparator.compare_with_preceding(first, stop, baseline_limits)
        standard_error = np.where(is_needed, with_preceding.standard_error, np.inf)
        return [with_preceding._replace(standard_error=standard_error), with_reference]

    def _get_batch_key(self, comparator: IntervalComparator, stops: BlockIndices) -> tuple[object, ...]:
        """Identify everything that the tests at `stops` depend on."""
        series = self._series
        stop = stops[-1]
        # A baseline's period is measured from the end of the block before it.
        first = max(comparator.blocks.start - 1, 0)
        arrays = (
            series.starts,
            series.ends,
            series.statistics,
            series.temperatures,
            series.reference_temperatures,
            series.reference_ends,
            self._baseline_limits,
        )
        digests = (xxh3_128_digest(np.ascontiguousarray(array[first:stop])) for array in arrays)
        return int(stops[0]), int(stop), self._earliest, self._thresholds, series.reference_start_ns, *digests

    # Each run of a schedule tests the whole record, of which only the last batch is new.
    @cached(LRUCache(MAX_CACHED_BYTES, getsizeof=np.size), key=_get_batch_key, lock=Lock())
    def _find_detections(self, comparator: IntervalComparator, stops: BlockIndices) -> NDArray[np.bool_]:
        """Find the hypotheses that any interval detects at each of `stops`, shape (stop, hypothesis kind, gauge)."""
        contrasts = self._list_contrasts(
            comparator, self._series.list_interval_firsts(stops, self._earliest), stops[:, None]
        )
        return np.any([contrast.is_detected for contrast in contrasts], axis=(0, 2))

    def _find_trigger(self, stops: range, hypothesis: tuple[int, int] | None = None) -> _Trigger | None:
        """Find the first detection of any hypothesis, or of one. Its onset is the block from which it explains most."""
        is_tested = np.full(self._series.statistics.shape[-2:], hypothesis is None)
        if hypothesis is not None:
            is_tested[hypothesis] = True
        for comparator, batch in self._iter_batches(stops):
            for stop in batch[(self._find_detections(comparator, batch) & is_tested).any(axis=(1, 2))][:, None]:
                firsts = np.arange(self._series.list_interval_firsts(stop, self._earliest).min(), stop.item())
                for contrast in self._list_contrasts(comparator, firsts, stop):
                    explained = (contrast.is_detected & is_tested) * contrast.change**2 * contrast.information
                    if explained.any():
                        index = int(explained.max(axis=(1, 2)).argmax())
                        return _Trigger(int(firsts[index]), stop.item(), _select_interval(contrast, index))
        return None

    def _find_clearing(self, trigger: _Trigger, hypothesis: tuple[int, int]) -> int | None:
        """Find the stop at which the response has recovered, or nothing has been detected for a whole look-back."""
        series = self._series
        last_detected_ns = series.ends[trigger.stop - 1]
        for comparator, stops in self._iter_batches(range(trigger.stop + 1, len(series.starts) + 1)):
            is_recovered = self._find_recovered_stops(comparator, stops, trigger, hypothesis)
            ends_ns = series.ends[stops - 1]
            is_detected = self._find_detections(comparator, stops).any(axis=(1, 2))
            detected_ns = np.maximum.accumulate(np.where(is_detected, ends_ns, last_detected_ns))
            is_cleared = is_recovered | (ends_ns - detected_ns > LOOK_BACK_NS)
            if is_cleared.any():
                return int(stops[is_cleared.argmax()])
            last_detected_ns = detected_ns[-1]
        return None

    def _get_recovery_key(
        self, comparator: IntervalComparator, stops: BlockIndices, trigger: _Trigger, hypothesis: tuple[int, int]
    ) -> tuple[object, ...]:
        trigger_digest = xxh3_128_digest(np.array(trigger.contrast))
        return *self._get_batch_key(comparator, stops), trigger.first, trigger.stop, trigger_digest, hypothesis

    @cached(LRUCache(MAX_CACHED_BYTES, getsizeof=np.size), key=_get_recovery_key, lock=Lock())
    def _find_recovered_stops(
        self, comparator: IntervalComparator, stops: BlockIndices, trigger: _Trigger, hypothesis: tuple[int, int]
    ) -> NDArray[np.bool_]:
        """Find those of `stops` at which any interval shows that the change of `hypothesis` has gone."""
        firsts = self._series.list_interval_firsts(stops, trigger.stop)
        step = comparator.compare_with_preceding(firsts, stops[:, None], trigger.first)
        level = comparator.compare_with_reference(firsts, stops[:, None])
        return _find_recoveries(trigger.contrast, hypothesis, step, level).any(axis=1)

    def _describe_change(
        self, trigger: _Trigger, hypothesis: tuple[int, int], stop: int, ongoing: bool
    ) -> DetectedChange:
        kind, gauge = hypothesis
        contrast = trigger.contrast
        by_gauge = {}
        if kind == MEMBER:
            contrast = self._update_contrast(trigger, stop)
            by_gauge = _locate_member_change(contrast)
        elif reportable := self._find_trigger(range(trigger.stop, stop + 1), hypothesis):
            trigger = reportable
            by_gauge = {gauge: float(self._update_contrast(trigger, stop).change[hypothesis])}
        series = self._series
        period = Period(int(series.starts[trigger.first]), int(series.ends[stop - 1]))
        raised_ns = get_raised_time(int(series.ends[trigger.stop - 1]))
        return DetectedChange(kind, period, raised_ns, ongoing, by_gauge, float(trigger.contrast.z_score[kind].max()))

    def _update_contrast(self, trigger: _Trigger, stop: int) -> Contrast:
        """Return the contrast of the most significant interval of a change so far, so that a worsening shows."""
        best = trigger.contrast
        for comparator, stops in self._iter_batches(range(trigger.stop, stop + 1)):
            firsts = self._series.list_interval_firsts(stops, trigger.first).ravel()
            for contrast in self._list_contrasts(comparator, firsts, np.repeat(stops, len(INTERVAL_BLOCK_COUNTS))):
                z_scores = contrast.z_score.max(axis=(1, 2))
                if z_scores.max() > best.z_score.max():
                    best = _select_interval(contrast, int(z_scores.argmax()))
        return best

    def _remove_gauge_effect(self, trigger: _Trigger, gauge: int, stop: int, sensitivity: NDArray | None) -> None:
        """Subtract a changed gauge's effect from the other hypotheses, so that it hides no later change."""
        series = self._series
        self._baseline_limits[stop:] = np.maximum(self._baseline_limits[stop:], stop)
        if sensitivity is None:
            series.statistics[trigger.first : stop] = 0
            return
        # The gauge's score includes its seasonal change, so removing it from the interval alone would make a step.
        baseline_first = np.searchsorted(series.starts, series.starts[trigger.first] - LOOK_BACK_NS)
        statistics = series.statistics[baseline_first:stop]
        scores = statistics[:, ScoreStatistic.SCORE, GAUGE, gauge, None, None].copy()
        induced_errors = abs(scores) * _bound_induced_error(sensitivity[gauge])
        statistics[:, ScoreStatistic.SCORE] -= scores * sensitivity[gauge]
        statistics[:, ScoreStatistic.REFERENCE_ERROR] += induced_errors / MIN_Z_SCORE
        statistics[:, :, GAUGE, gauge] = 0


def _bound_induced_error(sensitivity: NDArray) -> NDArray:
    """Bound the error of one gauge's `sensitivity` under other traffic. The last axis is the affected gauge."""
    size = np.abs(sensitivity)
    return CROSS_SENSITIVITY_TOLERANCE * size + SHARED_SENSITIVITY_TOLERANCE * size.max(axis=-1, keepdims=True)


def _select_interval(contrast: Contrast, index: int) -> Contrast:
    return Contrast(*(np.broadcast_to(values, contrast.change.shape)[index] for values in contrast))


def _find_recoveries(original: Contrast, hypothesis: tuple[int, int], step: Contrast, level: Contrast) -> NDArray:
    """Find the intervals in which a change has gone, given their `step` from the change and their `level`."""
    size = original.change[hypothesis]
    min_step = np.maximum(abs(size) / 2, step.offset + MIN_RECOVERY_Z_SCORE * step.standard_error)
    max_level = np.maximum(level.min_change / 2, level.offset + MAX_RECOVERED_Z_SCORE * level.standard_error)
    has_returned = (-np.sign(size) * step.change > min_step) & (np.sign(size) * level.change < max_level)
    # The change also shrinks when a gauge that shows it is left out.
    is_complete = level.passage_count == level.passage_count.max(axis=(-2, -1), keepdims=True)
    has_same_gauges = (is_complete | (original.passage_count == 0)).all(axis=(-2, -1))
    is_recovered = has_returned[(..., *hypothesis)] & has_same_gauges
    if hypothesis[0] == GAUGE:
        return is_recovered
    # No other member may still show the change, on as many passages as first showed it.
    has_enough_passages = level.passage_count.max(axis=(-2, -1)) >= original.passage_count.max()
    is_changed = (level.z_score > MAX_REMAINING_Z_SCORE) & (np.abs(level.change) > level.min_change)
    return is_recovered & has_enough_passages & ~is_changed[..., MEMBER, :].any(axis=-1)


def _classify_change(contrast: Contrast, sensitivity: NDArray | None) -> tuple[int, int]:
    """Attribute a change to one gauge if that gauge explains most of it and leaves no significant member score."""
    score = contrast.change * contrast.information
    explained = np.where(np.isfinite(contrast.standard_error), contrast.change * score, 0)
    gauge = int(explained[GAUGE].argmax())
    is_gauge = explained[GAUGE, gauge] > MIN_GAUGE_TO_MEMBER_RATIO * explained[MEMBER].max()
    if is_gauge and sensitivity is not None:
        induced_change = sensitivity[gauge, MEMBER] * score[GAUGE, gauge] / contrast.information[MEMBER]
        induced_error = _bound_induced_error(sensitivity[gauge, MEMBER]) * abs(score[GAUGE, gauge])
        tolerance = induced_error / contrast.information[MEMBER] + contrast.offset[MEMBER]
        remaining_change = np.abs(contrast.change[MEMBER] - induced_change) - tolerance
        is_gauge = (remaining_change / contrast.standard_error[MEMBER]).max() < MAX_REMAINING_Z_SCORE
    return (GAUGE, gauge) if is_gauge else _select_member(contrast)


def _select_member(contrast: Contrast) -> tuple[int, int]:
    return MEMBER, int(contrast.z_score[MEMBER].argmax())


def _locate_member_change(contrast: Contrast) -> dict[int, float]:
    change = contrast.change[MEMBER]
    weighted_z_score = np.maximum(change, -DECREASE_WEIGHT * change) / contrast.standard_error[MEMBER]
    reported_count = np.count_nonzero(weighted_z_score >= MIN_REPORTED_Z_RATIO * weighted_z_score.max())
    return {gauge: float(change[gauge]) for gauge in np.argsort(-weighted_z_score)[:reported_count].tolist()}
