"""The extrapolation of binned damage, on rates that are a known function of the wind speed."""

import numpy as np
import pytest

from morfast.assessment.damage_blocks import BLOCK_NS
from morfast.assessment.fatigue import YEAR_NS
from morfast.assessment.long_term_fatigue import BinnedDamage, EnvironmentDistribution, extrapolate_to_long_term
from morfast.periods import HOUR

EDGES = np.arange(0.0, 40, 2)
CENTRES = EDGES[1:] - 1
PROBABILITIES = -np.diff(np.exp(-((EDGES / 10) ** 2)))
DISTRIBUTION = EnvironmentDistribution("Wind", "m/s", EDGES, PROBABILITIES, HOUR, 0.1, 2)
PATH_COUNT = 20


def extrapolate(speeds, annual_rates, spanning_annual_rate=0.0):
    """Extrapolate consecutive blocks with the given wind speeds and damage rates, on a curve of slope 3."""
    damage = np.outer(annual_rates * BLOCK_NS / YEAR_NS, np.ones(PATH_COUNT))
    starts_ns = np.arange(len(speeds)) * BLOCK_NS
    bin_indices = DISTRIBUTION.find_bins(speeds)
    binned = BinnedDamage.from_blocks(starts_ns, np.full(len(speeds), BLOCK_NS), damage, bin_indices, len(CENTRES))
    spanning_rates = np.full(PATH_COUNT, spanning_annual_rate / YEAR_NS)
    return extrapolate_to_long_term(DISTRIBUTION, binned, spanning_rates, 3, 0.9)


def test_the_result_follows_the_distribution_and_not_the_record():
    speeds = np.repeat(CENTRES, np.arange(len(CENTRES)) + 12)
    result = extrapolate(speeds, speeds**3, spanning_annual_rate=100)
    assert result.annual_damage.median == pytest.approx(PROBABILITIES @ CENTRES**3 + 100)
    assert result.unobserved_probability == 0


@pytest.mark.parametrize("exponent", [2, 4, 6])
def test_bins_above_the_record_continue_its_power_law_and_widen_the_interval(exponent):
    speeds = np.repeat(CENTRES[:9], 12)
    result = extrapolate(speeds, speeds**exponent)
    assert result.annual_damage.median == pytest.approx(PROBABILITIES @ CENTRES**exponent)
    assert result.annual_damage.upper >= 0.999 * result.annual_damage.median
    assert result.observed_annual_damage.upper < result.annual_damage.lower < result.annual_damage.median
    assert [item.is_extrapolated for item in result.bins] == list(CENTRES > 18)


def test_an_empty_bin_between_observed_ones_takes_the_higher_of_their_rates():
    speeds = np.repeat(np.delete(CENTRES, [0, 8]), 12)
    bins = extrapolate(speeds, speeds**3).bins
    assert [bins[0].annual_damage, bins[8].annual_damage] == pytest.approx([3**3, 19**3])


def test_a_short_storm_counts_although_its_bin_has_too_little_data():
    speeds = np.append(np.repeat(CENTRES[:9], 12), 25)
    assert extrapolate(speeds, np.where(speeds > 20, 1e6, 1.0)).bins[12].annual_damage == pytest.approx(1e6)


def test_a_calm_record_is_not_evaluated():
    speeds = np.repeat(CENTRES[:4], 12)
    assert "hold 53% of the long term" in extrapolate(speeds, speeds**3).not_evaluated


def test_a_record_below_the_cut_off_says_nothing_of_higher_bins():
    speeds = np.repeat(CENTRES[:10], 12)
    assert "Wind above 20 m/s has too little data" in extrapolate(speeds, 0 * speeds).not_evaluated


def test_the_interval_covers_the_sampling_error_of_correlated_blocks():
    rng = np.random.default_rng(0)
    expected = PROBABILITIES @ CENTRES**3
    speeds = np.repeat(CENTRES, 10 * 6)
    is_covered = []
    for _ in range(200):
        scatter = np.repeat(rng.gamma(4, 1 / 4, len(speeds) // 6), 6)
        interval = extrapolate(speeds, speeds**3 * scatter).annual_damage
        is_covered.append(interval.lower < expected < interval.upper)
    assert 0.83 < np.mean(is_covered) < 0.97
