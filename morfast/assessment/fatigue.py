"""Palmgren-Miner damage over the posterior paths.

The posterior mean is too smooth and underestimates the ranges, and independent samples of each frame add spurious
cycles. Each temporally coherent path is therefore counted separately, and the paths give the credible interval.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import batched
from typing import Protocol, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from morfast.assessment.findings import EN_CURVE_NAME, CredibleInterval, FatigueAssessment
from morfast.assessment.rainflow import (
    LOWER_SLOPE,
    compute_cycle_damage,
    compute_half_cycle_ranges,
    count_closed_cycles,
)
from morfast.assessment.sn_curves import SNCurve
from morfast.periods import DAY

YEAR_NS = 365.25 * DAY
RANGE_EDGES_MPA = np.logspace(-1, 4, 51)
"""The edges of the stress-range histogram, ten to a decade. Stored histograms depend on them."""
MERGE_BATCH_WINDOWS = 256
"""The number of windows that are merged at a time, which bounds the memory use."""
HALF_CYCLE_WEIGHT = 0.5


class CycleCounter(Protocol):
    """A sum over the rainflow cycles of one hot spot."""

    @property
    def hotspot(self) -> str:
        """The hot spot."""

    @property
    def unit_factor(self) -> float:
        """The factor from the hot spot's unit to that in which ranges are counted."""

    @property
    def max_slope(self) -> float:
        """The largest inverse slope of the damage against the range."""

    def compute_damage(self, ranges: NDArray[np.float64]) -> NDArray[np.float64]:
        """Compute what one cycle at each of the `ranges` adds to the sum."""


@dataclass(frozen=True)
class FatigueDetail:
    """A constructional detail at a hot spot.

    Attributes:
        hotspot: The hot spot.
        category: The detail category in MPa.
        partial_factor: The partial factor on fatigue strength.
        shear: Whether the hot spot's stress is a shear stress.
        prior_damage: The damage before the start of the record.
        unit_factor: The factor from the hot spot's unit to MPa.
        curve: The S-N curve, or None for that of EN 1993-1-9 for `category` and `shear`.
        curve_name: The curve's name.
        thickness_factor: The factor on stress ranges for the thickness of the plate.
        design_factor: The design fatigue factor, which multiplies the damage.
    """

    hotspot: str
    category: float
    partial_factor: float = 1.0
    shear: bool = False
    prior_damage: float = 0.0
    unit_factor: float = 1.0
    curve: SNCurve | None = None
    curve_name: str = EN_CURVE_NAME
    thickness_factor: float = 1.0
    design_factor: float = 1.0

    @property
    def max_slope(self) -> float:
        """The inverse slope of the curve at small ranges."""
        return self.curve.lower_slope if self.curve else LOWER_SLOPE

    def compute_damage(self, ranges: NDArray[np.float64]) -> NDArray[np.float64]:
        """Compute the damage of one cycle at each stress range, given in MPa."""
        stress_factor = self.partial_factor * self.thickness_factor
        if self.curve:
            return self.design_factor * self.curve.compute_damage(ranges * stress_factor)
        return self.design_factor * compute_cycle_damage(ranges, self.category / stress_factor, self.shear)


@dataclass(frozen=True)
class RainflowAccumulator:
    """The mergeable rainflow count of one detail over one interval.

    Attributes:
        damage: The sum of the closed cycles' damage and the sum of its square, shape (path, 2).
        cycles: The histogram of the closed cycles on `RANGE_EDGES_MPA`, averaged over the paths, shape (range,).
        residue: The unclosed turning points, padded with NaN, shape (path, turning point).
    """

    damage: NDArray[np.float64]
    cycles: NDArray[np.float64]
    residue: NDArray[np.float64]

    @classmethod
    def from_paths(cls, paths: NDArray[np.float64], detail: CycleCounter) -> Self:
        """Count the cycles on each path.

        Args:
            paths: The stresses in MPa, shape (path, time). NaN is skipped, so a cycle may close across a gap.
            detail: The detail whose S-N curve applies.

        Returns:
            The count of the closed cycles, with the residue.
        """
        counts = [count_closed_cycles(path) for path in paths]
        ranges = [count.ranges for count in counts]
        residue = stack_padded([count.residue for count in counts])
        return cls(_sum_damage(ranges, detail), _compute_mean_histogram(ranges), residue)

    @classmethod
    def concatenate(cls, parts: Sequence[Self], detail: CycleCounter) -> Self:
        """Merge the counts of consecutive intervals, adding the cycles that span their boundaries.

        Args:
            parts: The counts, in time order.
            detail: The detail whose S-N curve applies.

        Returns:
            The count of the whole interval.
        """
        spanning = cls.from_paths(np.concatenate([part.residue for part in parts], axis=1), detail)
        damage = np.sum([part.damage for part in (*parts, spanning)], axis=0)
        cycles = np.sum([part.cycles for part in (*parts, spanning)], axis=0)
        return cls(damage, cycles, spanning.residue)

    def resize_paths(self, path_count: int) -> Self:
        """Repeat or drop paths to leave `path_count`, so that results of different settings can be merged."""
        paths = np.arange(path_count) % len(self.damage)
        return type(self)(self.damage[paths], self.cycles, self.residue[paths])

    def close_residue(self, detail: CycleCounter) -> Self:
        """Return the count with its residue added as half cycles."""
        ranges = [compute_half_cycle_ranges(residue) for residue in self.residue]
        damage = self.damage + _sum_damage(ranges, detail) * [HALF_CYCLE_WEIGHT, HALF_CYCLE_WEIGHT**2]
        cycles = self.cycles + HALF_CYCLE_WEIGHT * _compute_mean_histogram(ranges)
        return type(self)(damage, cycles, self.residue[:, :0])


@dataclass(frozen=True)
class FatigueExposure:
    """A rainflow count, with the time that it represents.

    Attributes:
        accumulator: The count.
        duration_ns: The duration of the interval.
        observed_ns: The part of that duration that has data.
    """

    accumulator: RainflowAccumulator
    duration_ns: int
    observed_ns: int

    @property
    def observed_fraction(self) -> float:
        """The fraction of the duration that has data."""
        return min(self.observed_ns / self.duration_ns, 1.0)


def merge_accumulators(
    windows: Iterable[Sequence[RainflowAccumulator]], details: Sequence[CycleCounter]
) -> list[RainflowAccumulator]:
    """Merge the counts of consecutive windows, with only one batch of them in memory at a time.

    Args:
        windows: For each window in time order, the count of each detail.
        details: The details.

    Returns:
        The count of each detail over all windows, or an empty list if there are no windows.
    """
    totals: list[RainflowAccumulator] = []
    for batch in batched(windows, MERGE_BATCH_WINDOWS, strict=False):
        rows = (totals, *batch) if totals else batch
        parts_by_detail = zip(*rows, strict=True)
        totals = [
            RainflowAccumulator.concatenate(parts, detail)
            for parts, detail in zip(parts_by_detail, details, strict=True)
        ]
    return totals


def evaluate_fatigue(
    detail: FatigueDetail, period: FatigueExposure, record: FatigueExposure, level: float
) -> FatigueAssessment:
    """Evaluate the damage and the remaining life, assuming that gaps and the future resemble the observed time.

    Args:
        detail: The detail.
        period: The exposure in the assessed period.
        record: The exposure from the start of the record to the end of that period.
        level: The nominal coverage of the credible intervals.

    Returns:
        The assessment of the detail.
    """
    period_count = period.accumulator.close_residue(detail)
    record_count = record.accumulator.close_residue(detail)
    period_damage = extrapolate_damage(period_count, period.observed_fraction, 1 - period.observed_fraction, level)
    record_damage = extrapolate_damage(record_count, record.observed_fraction, 1 - record.observed_fraction, level)
    total_damage = CredibleInterval(
        median=detail.prior_damage + record_damage.median,
        lower=detail.prior_damage + record_damage.lower,
        upper=detail.prior_damage + record_damage.upper,
    )

    # This is the damage in a future interval as long as the record, all of which is extrapolated.
    future_damage = extrapolate_damage(record_count, record.observed_fraction, 1.0, level)
    remaining_years = compute_remaining_years(total_damage, future_damage, record.duration_ns)

    occupied_bins = np.flatnonzero(period_count.cycles)
    bins = slice(occupied_bins[0], occupied_bins[-1] + 1) if len(occupied_bins) else slice(0, 0)
    return replace(
        create_unevaluated_fatigue(detail, None),
        damage=period_damage,
        observed=period.observed_fraction,
        total_damage=total_damage,
        remaining_years=remaining_years,
        range_edges=RANGE_EDGES_MPA[bins.start : bins.stop + 1].tolist(),
        cycles=period_count.cycles[bins].tolist(),
    )


def create_unevaluated_fatigue(detail: FatigueDetail, reason: str | None) -> FatigueAssessment:
    """Create the assessment of `detail` without any result, with `reason` as its `not_evaluated`."""
    return FatigueAssessment(
        detail.hotspot,
        detail.category,
        detail.partial_factor,
        not_evaluated=reason,
        curve=detail.curve_name,
        design_factor=detail.design_factor,
    )


def compute_remaining_years(
    total_damage: CredibleInterval, future_damage: CredibleInterval, duration_ns: float
) -> CredibleInterval:
    """Compute the years until `total_damage` reaches 1, if each `duration_ns` adds `future_damage`."""
    return CredibleInterval(
        median=_compute_years(total_damage.median, future_damage.median, duration_ns),
        lower=_compute_years(total_damage.upper, future_damage.upper, duration_ns),
        upper=_compute_years(total_damage.lower, future_damage.lower, duration_ns),
    )


def stack_padded(arrays: Sequence[NDArray[np.float64]]) -> NDArray[np.float64]:
    """Stack arrays that differ in the length of their last axis, padding that axis with NaN to at least length 1."""
    length = max(1, *(array.shape[-1] for array in arrays))
    stacked = np.full((len(arrays), *arrays[0].shape[:-1], length), np.nan)
    for target, array in zip(stacked, arrays, strict=True):
        target[..., : array.shape[-1]] = array
    return stacked


def extrapolate_damage(
    count: RainflowAccumulator, observed_fraction: float, unobserved_fraction: float, level: float
) -> CredibleInterval:
    """Scale the damage up for gaps, and widen its interval by the sampling error of the `unobserved_fraction`."""
    observed = CredibleInterval.from_samples(count.damage[:, 0], level)
    if not observed.median:
        return CredibleInterval(0.0, 0.0, observed.upper / observed_fraction)
    # Cycles arrive at random, and the variance of a compound Poisson sum is estimated by the sum of the squares.
    damage_sum, square_sum = count.damage.mean(axis=0)
    sampling_half_width = ndtri((1 + level) / 2) * np.sqrt(unobserved_fraction * square_sum) / damage_sum
    widened = observed.widen_logarithmically(sampling_half_width)
    return CredibleInterval(*(value / observed_fraction for value in (widened.median, widened.lower, widened.upper)))


def _compute_years(total_damage: float, damage_per_duration: float, duration_ns: float) -> float:
    if not damage_per_duration:
        return np.inf if total_damage < 1 else 0.0
    return max(1 - total_damage, 0) / damage_per_duration * duration_ns / YEAR_NS


def _sum_damage(ranges_by_path: Sequence[NDArray[np.float64]], detail: CycleCounter) -> NDArray[np.float64]:
    """Sum the cycles' damage and its square on each path, shape (path, 2)."""
    damage_by_path = [detail.compute_damage(ranges) for ranges in ranges_by_path]
    return np.array([(damage.sum(), damage @ damage) for damage in damage_by_path])


def _compute_mean_histogram(ranges_by_path: Sequence[NDArray[np.float64]]) -> NDArray[np.float64]:
    counts, _ = np.histogram(np.concatenate(ranges_by_path), RANGE_EDGES_MPA)
    return counts / len(ranges_by_path)
