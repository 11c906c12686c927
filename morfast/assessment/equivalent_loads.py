"""Damage-equivalent loads: the constant range whose N cycles do the damage of all the counted ones.

DEL = (Σ n Δ^m / N)^(1/m)
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from morfast.assessment.fatigue import YEAR_NS, FatigueExposure, extrapolate_damage
from morfast.assessment.findings import CredibleInterval, EquivalentLoad, LongTermFatigue
from morfast.periods import SECOND


@dataclass(frozen=True)
class EquivalentLoadCounter:
    """The definition of a hot spot's damage-equivalent load.

    Attributes:
        hotspot: The hot spot.
        units: Its unit, which is also that of the load.
        slope: The inverse slope m.
        reference_cycles: The reference count N, or NaN for one cycle a second.
        reference_years: The time that `reference_cycles` refers to, or NaN for the assessed period.
        unit_factor: The factor on the hot spot's values before counting, which stay in their unit.
    """

    hotspot: str
    units: str
    slope: float
    reference_cycles: float = np.nan
    reference_years: float = np.nan
    unit_factor: float = 1.0

    @property
    def max_slope(self) -> float:
        """The largest inverse slope."""
        return self.slope

    def compute_damage(self, ranges: NDArray[np.float64]) -> NDArray[np.float64]:
        """Compute the term Δ^m of one cycle at each of the `ranges`."""
        return ranges**self.slope

    def count_reference_cycles(self, duration_ns: int) -> float:
        """Return the reference count of an assessed period of `duration_ns`."""
        if np.isnan(self.reference_cycles):
            return duration_ns / SECOND
        if np.isnan(self.reference_years):
            return self.reference_cycles
        return self.reference_cycles * duration_ns / (self.reference_years * YEAR_NS)


def evaluate_equivalent_load(
    counter: EquivalentLoadCounter, period: FatigueExposure, long_term: LongTermFatigue | None, level: float
) -> EquivalentLoad:
    """Evaluate a damage-equivalent load, assuming that gaps resemble the observed time.

    Args:
        counter: The load's definition.
        period: The exposure in the assessed period.
        long_term: The long-term extrapolation of Σ n Δ^m, if there is one.
        level: The nominal coverage of the credible intervals.
    """
    count = period.accumulator.close_residue(counter)
    range_sum = extrapolate_damage(count, period.observed_fraction, 1 - period.observed_fraction, level)
    cycles = counter.count_reference_cycles(period.duration_ns)
    load = EquivalentLoad(
        counter.hotspot,
        counter.units,
        counter.slope,
        cycles,
        frequency=cycles / period.duration_ns * SECOND,
        load=_convert_to_range(range_sum, cycles, counter.slope),
    )
    if long_term is None or long_term.annual_damage is None or long_term.not_evaluated:
        return load
    annual_cycles = cycles * YEAR_NS / period.duration_ns
    return replace(load, long_term_load=_convert_to_range(long_term.annual_damage, annual_cycles, counter.slope))


def _convert_to_range(range_sum: CredibleInterval, cycles: float, slope: float) -> CredibleInterval:
    return CredibleInterval(
        *((value / cycles) ** (1 / slope) for value in (range_sum.median, range_sum.lower, range_sum.upper))
    )
