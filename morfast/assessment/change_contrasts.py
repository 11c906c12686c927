"""Estimates of change over intervals of blocks, from the additive statistics of `structural_change`.

An interval is compared with the reference period. Far from that period's temperature the allowance makes this
insensitive, so the interval is then also compared with the blocks just before it, whose temperature is similar.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from morfast.assessment.change_thresholds import ChangeThresholds, compute_thermal_state
from morfast.assessment.pair_weights import EPSILON
from morfast.assessment.structural_change import GAUGE, ScoreStatistic
from morfast.periods import DAY, HOUR

MIN_PASSAGES = 30
"""With fewer passages the variance estimate is too uncertain for a test."""
MAX_STANDARD_ERROR = 1.0
"""The others predict too little of a gauge whose relative change has a larger standard error, so it is not tested."""
MIN_Z_SCORE = 4.2
"""The search covers many onsets and hypotheses, so no threshold is lower than this."""
FALSE_ALARM_PROBABILITY = 0.005
"""The probability of a false alarm within the horizon, for the intervals of one length."""
MAX_HORIZON_NS = 365 * DAY
HORIZON_TO_AGE_RATIO = 10
"""The horizon is this multiple of the time since the reference began, so a short record gets a lower threshold."""
OVERDISPERSION_AGES_NS = (12 * HOUR, 3 * DAY)
MAX_OVERDISPERSION = 1.4
"""Nights, weekends and sunshine that the thermometers misjudge add errors that neighbouring passages share. Between
these ages of the record, in which it first meets them, the sampling error is raised by up to this factor."""
LOOK_BACK_NS = 7 * DAY
"""The longest interval, and the longest baseline before an interval."""
INTERVAL_BLOCK_COUNTS = np.array([1, 2, 3, 4, 6, 9, 14, 21, 32, 48, 72, 144, 288, 576, 1152])
"""The lengths that are tested. The nearest to the age of any change has most of the power of the exact length."""
MIN_BASELINE_NS = DAY
"""A baseline spans a whole cycle of traffic and temperature, or the length of its interval if that is more."""
BASELINE_TOLERANCE = 0.25
"""Other traffic or other gauges may alter by this fraction the change that temperature causes in a baseline."""
MAX_QUADRATURE_ALLOWANCE = 0.015
"""The allowance is a bound that a day's temperatures rarely approach, so this much of it adds to the sampling error in
quadrature. The rest adds linearly, as a season's error lasts over many tests."""
TYPICAL_ALLOWANCE_FRACTION = 0.5
"""What adds in quadrature is the typical effect, which is this fraction of the bound."""

type BlockIndices = NDArray[np.int_]


@dataclass(frozen=True)
class ChangeSeries:
    """The tested blocks under one reference period, in time order. Arrays have the block axis first.

    Attributes:
        starts: The start of each block.
        ends: The end of each block.
        statistics: The statistics, shape (block, ScoreStatistic, hypothesis kind, gauge).
        temperatures: The temperature of each block in °C, or NaN.
        reference_temperatures: The mean temperature of the reference that each block was compared with, or NaN.
        reference_ends: The end of that reference, which increases while a default reference grows.
        reference_start_ns: The start of the reference period.
    """

    starts: NDArray[np.int64]
    ends: NDArray[np.int64]
    statistics: NDArray[np.float64]
    temperatures: NDArray[np.float64]
    reference_temperatures: NDArray[np.float64]
    reference_ends: NDArray[np.int64]
    reference_start_ns: int

    def count_passages(self) -> NDArray[np.float64]:
        """Count the loaded passages that each gauge was tested with."""
        return self.statistics[:, ScoreStatistic.PASSAGE_COUNT, GAUGE].sum(axis=0)

    def list_interval_firsts(self, stops: BlockIndices, earliest: int) -> BlockIndices:
        """List the first block of each interval that is tested at each stop.

        Args:
            stops: One more than the index of the intervals' last block.
            earliest: The lowest index that an interval may include, unless it has only one block.

        Returns:
            The indices, shape (stop, length).
        """
        look_back_firsts = np.searchsorted(self.starts, self.ends[stops - 1] - LOOK_BACK_NS)
        min_firsts = np.minimum(np.maximum(look_back_firsts, earliest), stops - 1)
        return np.maximum(stops[:, None] - INTERVAL_BLOCK_COUNTS, min_firsts[:, None])

    def compute_age_ns(self, stop: BlockIndices) -> NDArray[np.float64]:
        """Compute the time between the start of the reference period and the end of the block before each `stop`."""
        return np.abs(self.ends[stop - 1] - self.reference_start_ns).astype(float)

    def compute_z_threshold(
        self, first: BlockIndices, stop: BlockIndices, horizon_ns: NDArray | int, probability: float
    ) -> NDArray:
        """Apply Bonferroni's correction for the gauges, and for the intervals of each length in a horizon.

        Args:
            first: The index of each interval's first block.
            stop: One more than the index of its last block.
            horizon_ns: The time over which intervals are tested.
            probability: The probability that an unchanged structure exceeds the threshold, for each length.

        Returns:
            The z-scores, shape (..., 1, 1).
        """
        interval_count = np.maximum(horizon_ns / (self.ends[stop - 1] - self.starts[first]), 1)
        two_sided_test_count = 2 * interval_count * self.statistics.shape[-1]
        return -ndtri(probability / two_sided_test_count)[..., None, None]


class Contrast(NamedTuple):
    """The difference between intervals and their baselines. Arrays broadcast to (..., hypothesis kind, gauge).

    Attributes:
        change: The relative change.
        standard_error: Its standard error, which is infinite if there are too few passages.
        allowance: The largest change that temperature could have caused.
        information: The sum of squares that a unit change would explain.
        passage_count: The number of loaded passages in the interval.
        z_threshold: The z-score at which a change is significant.
        min_change: The smallest change to report.
    """

    change: NDArray
    standard_error: NDArray
    allowance: NDArray
    information: NDArray
    passage_count: NDArray
    z_threshold: NDArray
    min_change: NDArray

    @property
    def offset(self) -> NDArray:
        """The part of the allowance that `min_change` does not already cover."""
        return np.maximum(self.allowance - self.min_change, 0)

    @property
    def z_score(self) -> NDArray:
        """The size of the change beyond the allowance, in standard errors."""
        linear_part, quadrature_part = self._split_allowance()
        excess = np.maximum(np.abs(self.change) - linear_part, quadrature_part)
        return np.sqrt(excess**2 - quadrature_part**2) / self.standard_error

    @property
    def detection_threshold(self) -> NDArray:
        """The smallest estimated change that is significant, exceeds the allowance, and is large enough to report."""
        linear_part, quadrature_part = self._split_allowance()
        significant_change = linear_part + np.hypot(quadrature_part, self.z_threshold * self.standard_error)
        return np.maximum(significant_change, np.maximum(self.min_change, self.allowance))

    @property
    def is_detected(self) -> NDArray[np.bool_]:
        """Whether each change is detected."""
        return np.abs(self.change) >= self.detection_threshold

    def _split_allowance(self) -> tuple[NDArray, NDArray]:
        daily_part = np.minimum(self.allowance, MAX_QUADRATURE_ALLOWANCE)
        return self.allowance - daily_part, TYPICAL_ALLOWANCE_FRACTION * daily_part


class _IntervalMeans(NamedTuple):
    change: NDArray
    sampling_variance: NDArray
    reference_error: NDArray
    information: NDArray
    passage_count: NDArray
    gauge_count: NDArray
    thermal_state: NDArray
    reference_thermal_state: NDArray


class _CumulativeSums(NamedTuple):
    statistics: NDArray
    weighted_states: NDArray
    weights: NDArray


class IntervalComparator:
    """Compares intervals of blocks, each given as arrays `first` and `stop` of indices into the series.

    Args:
        series: The blocks.
        thresholds: The settings.
        stops: The range of the stops of the intervals. Only the blocks that they can reach are summed.

    Attributes:
        blocks: Those blocks. An interval and its baseline reach back twice `LOOK_BACK_NS`.
    """

    def __init__(self, series: ChangeSeries, thresholds: ChangeThresholds, stops: range) -> None:
        self._series = series
        self._thresholds = thresholds
        first = int(np.searchsorted(series.starts, series.starts[stops[0] - 1] - 2 * LOOK_BACK_NS))
        self.blocks = slice(first, stops[-1])

    def compare_with_reference(self, first: BlockIndices, stop: BlockIndices) -> Contrast:
        """Compare intervals with the reference period."""
        means = self._average_intervals(first, stop)
        return Contrast(
            change=means.change,
            standard_error=np.sqrt(means.sampling_variance + means.reference_error**2),
            allowance=self._compute_allowance(means, means.reference_thermal_state),
            information=means.information,
            passage_count=means.passage_count,
            z_threshold=self._compute_z_threshold(first, stop, means.passage_count),
            min_change=self._thresholds.min_changes,
        )

    def compare_with_preceding(self, first: BlockIndices, stop: BlockIndices, earliest: BlockIndices | int) -> Contrast:
        """Compare intervals with the blocks just before them, from index `earliest`, under the same reference."""
        series = self._series
        interval_ns = series.ends[stop - 1] - series.starts[first]
        baseline_end_ns = series.ends[np.maximum(first - 1, 0)]
        baseline_first = np.searchsorted(series.starts, baseline_end_ns - np.maximum(interval_ns, MIN_BASELINE_NS))
        baseline_first = np.maximum(baseline_first, np.searchsorted(series.starts, series.starts[first] - LOOK_BACK_NS))
        same_reference_first = np.searchsorted(series.reference_ends, series.reference_ends[stop - 1])
        baseline_first = np.minimum(np.maximum(np.maximum(baseline_first, same_reference_first), earliest), first)

        means = self._average_intervals(first, stop)
        baseline = self._average_intervals(baseline_first, first)
        reference_variance = (means.reference_error - baseline.reference_error) ** 2
        allowance = self._compute_allowance(means, baseline.thermal_state)
        return Contrast(
            change=means.change - baseline.change,
            standard_error=np.sqrt(means.sampling_variance + baseline.sampling_variance + reference_variance),
            allowance=allowance + BASELINE_TOLERANCE * np.abs(baseline.change),
            information=1 / (1 / means.information + 1 / baseline.information),
            passage_count=means.passage_count,
            z_threshold=self._compute_z_threshold(first, stop, np.minimum(means.passage_count, baseline.passage_count)),
            min_change=self._thresholds.min_changes,
        )

    @cached_property
    def _sums(self) -> _CumulativeSums:
        series, blocks = self._series, self.blocks
        statistics = series.statistics[blocks]
        temperatures = np.stack([series.temperatures[blocks], series.reference_temperatures[blocks]], axis=1)
        states = compute_thermal_state(temperatures)
        weights = statistics[:, ScoreStatistic.PASSAGE_COUNT].max(axis=(1, 2))[:, None, None] * np.isfinite(states)
        terms = statistics, np.nan_to_num(states) * weights, weights
        return _CumulativeSums(*(np.cumulative_sum(values, axis=0, include_initial=True) for values in terms))

    def _compute_allowance(self, means: _IntervalMeans, other_state: NDArray) -> NDArray:
        """Divide the allowance of one gauge among those of a member, as temperature mostly changes local strains."""
        return self._thresholds.compute_allowance(means.thermal_state, other_state)[..., None, None] / means.gauge_count

    def _average_intervals(self, first: BlockIndices, stop: BlockIndices) -> _IntervalMeans:
        def sum_intervals(cumulative_sums: NDArray) -> NDArray:
            return cumulative_sums[stop - self.blocks.start] - cumulative_sums[first - self.blocks.start]

        sums = np.moveaxis(sum_intervals(self._sums.statistics), -3, 0)
        information = np.maximum(sums[ScoreStatistic.INFORMATION], EPSILON)
        passage_count = sums[ScoreStatistic.PASSAGE_COUNT]
        variance = np.maximum(sums[ScoreStatistic.SCORE_VARIANCE], EPSILON) / information**2
        is_testable = (passage_count >= MIN_PASSAGES) & (variance < MAX_STANDARD_ERROR**2)
        overdispersion = np.interp(self._series.compute_age_ns(stop), OVERDISPERSION_AGES_NS, (1, MAX_OVERDISPERSION))
        variance *= np.square(overdispersion)[..., None, None]
        with np.errstate(invalid="ignore", divide="ignore"):
            states = sum_intervals(self._sums.weighted_states) / sum_intervals(self._sums.weights)
        return _IntervalMeans(
            change=sums[ScoreStatistic.SCORE] / information,
            sampling_variance=np.where(is_testable, variance, np.inf),
            reference_error=sums[ScoreStatistic.REFERENCE_ERROR] / information,
            information=information,
            passage_count=passage_count,
            gauge_count=np.maximum(sums[ScoreStatistic.GAUGE_PASSAGE_COUNT] / np.maximum(passage_count, 1), 1),
            thermal_state=states[..., 0, :],
            reference_thermal_state=states[..., 1, :],
        )

    def _compute_z_threshold(self, first: BlockIndices, stop: BlockIndices, passage_count: NDArray) -> NDArray:
        """Compute the threshold of an alarm, whose horizon grows with the age of the record."""
        series = self._series
        horizon_ns = np.minimum(HORIZON_TO_AGE_RATIO * series.compute_age_ns(stop), MAX_HORIZON_NS)
        z_threshold = np.maximum(
            series.compute_z_threshold(first, stop, horizon_ns, FALSE_ALARM_PROBABILITY), MIN_Z_SCORE
        )
        # This is the Cornish-Fisher expansion of Student's quantile, as the variance comes from the passages.
        return z_threshold + (z_threshold**3 + z_threshold) / (4 * np.maximum(passage_count, MIN_PASSAGES))
