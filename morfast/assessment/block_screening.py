"""All tests of one block against a reference model, and the growth of that model over blocks that pass them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from morfast.assessment.change_contrasts import ChangeSeries
from morfast.assessment.change_detection import detect_changes
from morfast.assessment.change_thresholds import ChangeThresholds, compute_thermal_state
from morfast.assessment.common_faults import LevelSeries, detect_common_faults
from morfast.assessment.gauge_faults import BlockFault, GaugeFaultDetector, ScreeningResult
from morfast.assessment.reference_model import MIN_GAUGES, InsufficientReferenceError, ReferenceModel
from morfast.assessment.response_levels import ResponseLevels, ResponseMeter
from morfast.assessment.segmentation import Passages, ReadingBlock, compute_gauge_power, find_available_gauges
from morfast.assessment.structural_change import SubspaceChangeDetector, create_empty_statistics
from morfast.periods import MINUTE

NOMINAL_BLOCK_NS = 10 * MINUTE
"""The blocks that are candidates for a reference are a sample, which is tested as consecutive blocks of this length."""
MIN_COMPLETE_REFERENCE_PASSAGES = 2000
"""A default reference stops growing at this many loaded passages, where its own error is negligible."""


@dataclass(frozen=True)
class BlockResult:
    """The results of one block.

    Attributes:
        statistics: The statistics of the structural test, shape (ScoreStatistic, hypothesis kind, gauge).
        gauges: The result of the test of each gauge.
        relative_power: The signal power over the reference period's, or None if too few gauges were usable.
        levels: The measures of the response that all gauges share.
    """

    statistics: NDArray[np.float64]
    gauges: ScreeningResult = field(default_factory=ScreeningResult)
    relative_power: float | None = None
    levels: ResponseLevels = field(default_factory=ResponseLevels)


class BlockScreener:
    """Tests blocks against one reference model.

    Args:
        reference: The model of the healthy structure.
        thresholds: The settings.
        supplement: A later model that also has the gauges that did not read in the reference period. It is used
            only to test those gauges.
    """

    def __init__(
        self, reference: ReferenceModel, thresholds: ChangeThresholds, supplement: ReferenceModel | None = None
    ) -> None:
        self.reference = reference
        self.screened_gauges = (supplement or reference).gauges
        self._fault_detector = GaugeFaultDetector(reference, thresholds.gauge_change)
        self._late_fault_detector = GaugeFaultDetector(supplement, thresholds.gauge_change) if supplement else None
        self._thresholds = thresholds
        self._get_detectors = lru_cache(maxsize=16)(self._create_detectors)

    def screen_block(self, block: ReadingBlock) -> BlockResult:
        """Test each gauge, and then measure the structure's response with the gauges that are usable."""
        passages = block.passages
        gauge_result = self._screen_gauges(block) if block.has_response else ScreeningResult()
        is_usable = self.reference.gauges & find_available_gauges(passages)
        is_usable[[*gauge_result.faults, *gauge_result.suspect]] = False
        empty_statistics = create_empty_statistics(len(is_usable))
        if is_usable.sum() < MIN_GAUGES:
            return BlockResult(empty_statistics, gauge_result)

        power = np.nansum(compute_gauge_power(passages)[is_usable])
        relative_power = float(power / self.reference.power[is_usable].sum())
        if not block.has_response:
            return BlockResult(empty_statistics, gauge_result, relative_power)
        change_detector, meter = self._get_detectors(is_usable.tobytes())
        statistics = change_detector.compute_statistics(passages) if change_detector else empty_statistics
        return BlockResult(statistics, gauge_result, relative_power, meter.measure_levels(passages))

    def locate_onset(self, readings: Passages, faults: dict[int, BlockFault], gauge: int) -> int | None:
        """Call `GaugeFaultDetector.locate_onset` of the detector that tests `gauge`."""
        if self._late_fault_detector and not self.reference.gauges[gauge]:
            return self._late_fault_detector.locate_onset(readings, faults, gauge)
        return self._fault_detector.locate_onset(readings, faults, gauge)

    def compute_cross_sensitivity(self) -> NDArray[np.float64]:
        """Compute `SubspaceChangeDetector.compute_cross_sensitivity` for all the gauges of the reference model."""
        change_detector, _ = self._get_detectors(self.reference.gauges.tobytes())
        if change_detector is None:
            gauge_count = len(self.reference.gauges)
            return np.zeros((gauge_count, *create_empty_statistics(gauge_count).shape[1:]))
        return change_detector.compute_cross_sensitivity()

    def extend_reference(self, blocks: Sequence[ReadingBlock], may_grow: bool) -> BlockScreener:
        """Extend the reference over later blocks, if it needs them and they pass every test.

        Args:
            blocks: The blocks that follow the reference period, in time order.
            may_grow: Whether the reference model itself may change. If not, `blocks` can only become the supplement.

        Returns:
            The screener for the blocks that follow, which is this one if nothing has changed.
        """
        reference = self.reference
        if not blocks:
            return self
        gauges = find_available_gauges(np.concatenate([block.passages for block in blocks]))
        has_new_gauge = (gauges & ~(reference.gauges if may_grow else self.screened_gauges)).any()
        is_needed = has_new_gauge or (may_grow and len(reference.passages) < MIN_COMPLETE_REFERENCE_PASSAGES)
        if not is_needed or (self.screened_gauges & ~gauges).any() or not self._is_unchanged(blocks):
            return self
        try:
            model = ReferenceModel.fit(blocks if has_new_gauge else [*reference.blocks, *blocks], reference.prior)
        except InsufficientReferenceError:
            return self
        # A model with a late gauge replaces the reference only once it is as long, or the test would lose power.
        is_long_enough = (
            len(model.blocks) >= len(reference.blocks) or len(model.passages) >= MIN_COMPLETE_REFERENCE_PASSAGES
        )
        if may_grow and is_long_enough:
            return BlockScreener(model, self._thresholds)
        return BlockScreener(reference, self._thresholds, model)

    @property
    def is_complete(self) -> bool:
        """Whether the reference has every gauge and enough loads, so that nothing could extend it."""
        return bool(self.screened_gauges.all()) and len(self.reference.passages) >= MIN_COMPLETE_REFERENCE_PASSAGES

    def _screen_gauges(self, block: ReadingBlock) -> ScreeningResult:
        result = self._run_fault_detector(self._fault_detector, block)
        if self._late_fault_detector is None:
            return result
        late_result = self._run_fault_detector(self._late_fault_detector, block)
        late_gauges = frozenset(np.flatnonzero(~self.reference.gauges).tolist())
        late_faults = {gauge: fault for gauge, fault in late_result.faults.items() if gauge in late_gauges}
        healthy = result.healthy | (late_result.healthy & late_gauges)
        return ScreeningResult(result.faults | late_faults, healthy, result.suspect)

    def _run_fault_detector(self, detector: GaugeFaultDetector, block: ReadingBlock) -> ScreeningResult:
        states = compute_thermal_state([block.temperature, detector.reference.temperature])
        return detector.screen_gauges(block.passages, float(self._thresholds.compute_allowance(*states)))

    def _is_unchanged(self, blocks: Sequence[ReadingBlock]) -> bool:
        results = [self.screen_block(block) for block in blocks]
        if any(result.gauges.faults for result in results):
            return False
        starts = np.arange(len(blocks)) * NOMINAL_BLOCK_NS
        ends = starts + NOMINAL_BLOCK_NS
        has_response = np.array([block.has_response for block in blocks])
        levels = np.array([result.levels for result in results])
        common = detect_common_faults(LevelSeries(starts, ends, has_response, has_response, levels))
        if common.faults or common.weak_since_ns is not None:
            return False
        # No temperatures are given, so that no change enters the reference under their allowance.
        unknown = np.full(len(blocks), np.nan)
        statistics = np.array([result.statistics for result in results])
        series = ChangeSeries(starts, ends, statistics, unknown, unknown, np.zeros_like(starts), 0)
        return not detect_changes(series, self._thresholds, lambda _: None)

    def _create_detectors(self, gauge_mask_bytes: bytes) -> tuple[SubspaceChangeDetector | None, ResponseMeter]:
        gauges = np.frombuffer(gauge_mask_bytes, bool)
        # The ratio of an acceleration to a strain follows the frequency of the loads, and would change with the sea.
        static_gauges = gauges.copy()
        static_gauges[list(self.reference.prior.vibration_gauges)] = False
        has_enough_gauges = static_gauges.sum() >= MIN_GAUGES
        detector = SubspaceChangeDetector(self.reference, static_gauges) if has_enough_gauges else None
        return detector, ResponseMeter(self.reference, gauges)
