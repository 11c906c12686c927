"""Tests of rainflow counting, the S-N curves and the damage sum."""

from collections import Counter

import numpy as np
import pytest

from morfast.assessment.fatigue import YEAR_NS, FatigueDetail, FatigueExposure, RainflowAccumulator, evaluate_fatigue
from morfast.assessment.rainflow import compute_cycle_damage, compute_half_cycle_ranges, count_closed_cycles


def test_rainflow_count_matches_astm_e1049_example():
    ranges, residue = count_closed_cycles(np.array([-2.0, 1, -3, 5, -1, 3, -4, 4, -2]))
    half_cycle_counts = Counter([*ranges, *ranges, *compute_half_cycle_ranges(residue)])
    cycle_counts = {stress_range: count / 2 for stress_range, count in half_cycle_counts.items()}
    assert cycle_counts == {3: 0.5, 4: 1.5, 6: 0.5, 8: 1.0, 9: 0.5}


def test_rainflow_count_is_independent_of_split_index():
    paths = np.random.default_rng(0).integers(-5, 6, (2, 60)) * 15.0
    detail = FatigueDetail("weld", 71)
    expected = RainflowAccumulator.from_paths(paths, detail).close_residue(detail)
    for split_index in range(1, 60):
        parts = [RainflowAccumulator.from_paths(part, detail) for part in np.split(paths, [split_index], axis=1)]
        actual = RainflowAccumulator.concatenate(parts, detail).close_residue(detail)
        np.testing.assert_allclose(actual.damage, expected.damage)
        np.testing.assert_allclose(actual.cycles, expected.cycles)


def test_normal_stress_damage_matches_en_1993_1_9():
    # The knee is at 0.737 of the category, and the cut-off is at 0.549 of the knee.
    ranges = 80 * np.array([2, 1, 0.737, 0.737 * 0.5495, 0.737 * 0.548])
    np.testing.assert_allclose(compute_cycle_damage(ranges, 80), [8 / 2e6, 1 / 2e6, 1 / 5e6, 1e-8, 0], rtol=0.005)


def test_shear_stress_damage_matches_en_1993_1_9():
    np.testing.assert_allclose(compute_cycle_damage(np.array([160.0, 80.0]), 80, shear=True), [32 / 2e6, 1 / 2e6])


@pytest.fixture
def half_observed_year():
    """The assessment of 2000 cycles at the detail category, counted in half of a year, after a prior damage of 0.5."""
    detail = FatigueDetail("weld", 80, prior_damage=0.5)
    accumulator = RainflowAccumulator.from_paths(np.tile([0.0, 80.0], (3, 2000)), detail)
    exposure = FatigueExposure(accumulator, duration_ns=int(YEAR_NS), observed_ns=int(YEAR_NS) // 2)
    return evaluate_fatigue(detail, exposure, exposure, level=0.9)


def test_damage_is_corrected_for_gaps(half_observed_year):
    damage = half_observed_year.damage
    assert damage.median == pytest.approx(0.002, rel=1e-3)
    assert damage.lower < damage.median < damage.upper


def test_remaining_life_includes_prior_damage(half_observed_year):
    assert half_observed_year.remaining_years.median == pytest.approx(249, rel=1e-3)
