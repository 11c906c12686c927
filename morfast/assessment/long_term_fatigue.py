"""The annual damage under the long-term distribution of an environment channel, such as the wind speed.

    annual damage = Σ probability of a bin × damage rate in that bin + rate of the cycles that span blocks

A bin with too little data takes its rate from the observed bins, and never counts as harmless.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from morfast.assessment.fatigue import YEAR_NS, compute_remaining_years
from morfast.assessment.findings import CredibleInterval, EnvironmentBin, LongTermFatigue
from morfast.periods import HOUR


@dataclass(frozen=True)
class EnvironmentDistribution:
    """The long-term distribution of a channel, and the rules for the bins that have too little data.

    Attributes:
        channel: The channel.
        units: Its unit.
        edges: The edges of the bins, shape (bin + 1,).
        probabilities: The probability of each bin, shape (bin,).
        min_observed_ns: The observed time below which a bin is extrapolated.
        max_unobserved: The largest total probability of such bins for which the result counts as evaluated.
        load_exponent: Above the observed bins, ranges grow at most as the channel to this power.
    """

    channel: str
    units: str
    edges: NDArray[np.float64]
    probabilities: NDArray[np.float64]
    min_observed_ns: float
    max_unobserved: float
    load_exponent: float

    @property
    def bin_count(self) -> int:
        """The number of bins."""
        return len(self.probabilities)

    def find_bins(self, values: NDArray[np.float64]) -> NDArray[np.intp]:
        """Return the bin of each of the finite `values`. Those beyond the edges count towards the nearest bin."""
        return np.digitize(values, self.edges[1:-1])


@dataclass(frozen=True)
class BinnedDamage:
    """Sums over the blocks in each bin, for one counter. Sums of consecutive windows add up.

    Attributes:
        observed_ns: The observed time, shape (bin,).
        hour_counts: The number of clock hours with a block, which are taken as independent, shape (bin,).
        damage: The damage, shape (bin, path).
        square_sums: The sum of the blocks' squared mean damage over their observed time, shape (bin,).
    """

    observed_ns: NDArray[np.float64]
    hour_counts: NDArray[np.float64]
    damage: NDArray[np.float64]
    square_sums: NDArray[np.float64]

    @classmethod
    def from_blocks(
        cls,
        starts_ns: NDArray[np.int64],
        observed_ns: NDArray[np.int64],
        damage: NDArray[np.float64],
        bin_indices: NDArray[np.intp],
        bin_count: int,
    ) -> Self:
        """Sum blocks by bin.

        Args:
            starts_ns: The start of each block, shape (block,).
            observed_ns: The observed time in each block, shape (block,).
            damage: The damage, shape (block, path).
            bin_indices: The bin of each block, shape (block,).
            bin_count: The number of bins.
        """
        membership = (bin_indices == np.arange(bin_count)[:, None]).astype(float)
        hour_bins = np.unique(starts_ns // HOUR * bin_count + bin_indices) % bin_count
        return cls(
            observed_ns=membership @ observed_ns,
            hour_counts=np.bincount(hour_bins, minlength=bin_count).astype(float),
            damage=membership @ damage,
            square_sums=membership @ (damage.mean(axis=1) ** 2 / observed_ns),
        )

    def __add__(self, other: Self) -> Self:
        return type(self)(
            self.observed_ns + other.observed_ns,
            self.hour_counts + other.hour_counts,
            self.damage + other.damage,
            self.square_sums + other.square_sums,
        )


def extrapolate_to_long_term(
    distribution: EnvironmentDistribution,
    binned: BinnedDamage,
    spanning_rates: NDArray[np.float64],
    max_slope: float,
    level: float,
) -> LongTermFatigue:
    """Weight the damage rate of each bin by its long-term probability.

    Args:
        distribution: The long-term distribution.
        binned: The record's damage by bin.
        spanning_rates: The damage per nanosecond of the cycles that span blocks, shape (path,).
        max_slope: The largest inverse slope of the S-N curve, which bounds the growth of damage with the ranges.
        level: The nominal coverage of the credible interval.

    Returns:
        The result, without a remaining life.
    """
    channel = distribution.channel
    is_observed = binned.observed_ns >= distribution.min_observed_ns
    if not is_observed.any():
        minutes = distribution.min_observed_ns / HOUR * 60
        reason = f"no bin of {channel} has {minutes:g} minutes with both estimates and readings of that channel"
        return LongTermFatigue(channel, distribution.units, not_evaluated=reason)

    probabilities = distribution.probabilities
    durations_ns = np.maximum(binned.observed_ns, 1)
    rates = binned.damage / durations_ns[:, None] * YEAR_NS
    mean_rates = rates.mean(axis=1)
    rate_variances = np.maximum(binned.square_sums / durations_ns * YEAR_NS**2 - mean_rates**2, 0)
    # A single hour shows nothing of the scatter between hours, so its standard deviation is at least its own rate.
    rate_variances = np.where(binned.hour_counts > 1, rate_variances, np.maximum(rate_variances, mean_rates**2))
    mean_variances = rate_variances / np.maximum(binned.hour_counts - 1, 1)

    def sum_bins(weights: NDArray[np.float64]) -> CredibleInterval:
        samples = weights @ rates + spanning_rates * YEAR_NS
        return _add_sampling_error(samples, float(np.sqrt(weights**2 @ mean_variances)), level)

    max_exponent = distribution.load_exponent * max_slope
    centres = (distribution.edges[1:] + distribution.edges[:-1]) / 2 - min(distribution.edges[0], 0)
    fitted_exponent = _fit_exponent(centres[is_observed], mean_rates[is_observed], max_exponent)
    low, middle, high = (
        _map_to_observed_bins(centres, mean_rates, is_observed, exponent)
        for exponent in (0.0, fitted_exponent, max_exponent)
    )
    annual_damage = CredibleInterval(
        sum_bins(probabilities @ middle).median,
        sum_bins(probabilities @ low).lower,
        sum_bins(probabilities @ high).upper,
    )
    unobserved_probability = float(probabilities[~is_observed].sum())
    top_bin = np.flatnonzero(is_observed)[-1]
    not_evaluated = None
    if unobserved_probability > distribution.max_unobserved:
        not_evaluated = f"the bins of {channel} with too little data hold {unobserved_probability:.0%} of the long term"
    elif not mean_rates[top_bin] and probabilities[top_bin + 1 :].any():
        edge_text = f"{distribution.edges[top_bin + 1]:g} {distribution.units}".rstrip()
        not_evaluated = f"{channel} above {edge_text} has too little data, and the bin below has no damage to scale"
    columns = distribution.edges[:-1], distribution.edges[1:], probabilities, binned.observed_ns / HOUR
    rows = zip(*(array.tolist() for array in (*columns, middle @ mean_rates, ~is_observed)), strict=True)
    return LongTermFatigue(
        channel,
        distribution.units,
        bins=[EnvironmentBin(*row) for row in rows],
        unobserved_probability=unobserved_probability,
        annual_damage=annual_damage,
        observed_annual_damage=sum_bins(probabilities * is_observed),
        not_evaluated=not_evaluated,
    )


def add_remaining_life(long_term: LongTermFatigue, total_damage: CredibleInterval) -> LongTermFatigue:
    """Return `long_term` with the life that remains after `total_damage`, unless it is not evaluated."""
    if long_term.annual_damage is None or long_term.not_evaluated:
        return long_term
    return replace(long_term, remaining_years=compute_remaining_years(total_damage, long_term.annual_damage, YEAR_NS))


def _fit_exponent(centres: NDArray[np.float64], rates: NDArray[np.float64], max_exponent: float) -> float:
    """Fit rate ∝ centre^exponent to the three highest observed bins, or return `max_exponent` if it cannot be done."""
    centres = centres[-3:]
    rates = rates[-3:]
    if len(rates) < 2 or not rates.all():
        return max_exponent
    return float(np.clip(np.polyfit(np.log(centres), np.log(rates), 1)[0], 0, max_exponent))


def _map_to_observed_bins(
    centres: NDArray[np.float64], rates: NDArray[np.float64], is_observed: NDArray[np.bool_], exponent: float
) -> NDArray[np.float64]:
    """Return the matrix, shape (bin, bin), that turns the measured rates into the rate of every bin.

    A bin with too little data takes the higher rate of the nearest observed bin on each side. Above the last one, that
    rate grows with the centre to the power `exponent`. The bin keeps its own rate if that is higher still.
    """
    matrix = np.eye(len(centres))
    observed_bins = np.flatnonzero(is_observed)
    for index in np.flatnonzero(~is_observed):
        position = np.searchsorted(observed_bins, index)
        neighbours = observed_bins[max(position - 1, 0) : position + 1]
        source = neighbours[rates[neighbours].argmax()]
        factor = (centres[index] / centres[source]) ** exponent if index > observed_bins[-1] else 1.0
        if factor * rates[source] >= rates[index]:
            matrix[index, [index, source]] = 0, factor
    return matrix


def _add_sampling_error(samples: NDArray[np.float64], std: float, level: float) -> CredibleInterval:
    """Return the interval of the paths' `samples`, widened on a logarithmic scale by the sampling error `std`."""
    interval = CredibleInterval.from_samples(samples, level)
    return (
        interval.widen_logarithmically(ndtri((1 + level) / 2) * std / samples.mean()) if interval.median else interval
    )
