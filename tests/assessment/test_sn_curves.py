"""S-N curves against the tabulated values of DNV-RP-C203 that the code does not hold, and against closed forms."""

import numpy as np
import pytest

from morfast.assessment.rainflow import compute_cycle_damage
from morfast.assessment.sn_curves import DNV_CLASSES, SNCurve, compute_thickness_factor

# For each class: log a of the second segment, and the stress range in MPa at 1e7 cycles.
DNV_SECOND_SEGMENTS = {
    "B1": (17.146, 106.97),
    "B2": (16.856, 93.59),
    "C": (16.320, 73.10),
    "C1": (16.081, 65.50),
    "C2": (15.835, 58.48),
    "D": (15.606, 52.63),
    "E": (15.350, 46.78),
    "F": (15.091, 41.52),
    "F1": (14.832, 36.84),
    "F3": (14.576, 32.75),
    "G": (14.330, 29.24),
    "W1": (14.101, 26.32),
    "W2": (13.845, 23.39),
    "W3": (13.617, 21.05),
}


@pytest.mark.parametrize("environment", ["air", "cathodic"])
@pytest.mark.parametrize("name", DNV_CLASSES)
def test_the_second_segment_of_a_dnv_curve_has_the_tabulated_values(name, environment):
    log_intercept, fatigue_limit = DNV_SECOND_SEGMENTS[name]
    damage = DNV_CLASSES[name].create_curve(environment).compute_damage(np.array([1.0, fatigue_limit]))
    np.testing.assert_allclose(-np.log10(damage), [log_intercept, 7], atol=0.0015)


@pytest.mark.parametrize("name", [name for name, item in DNV_CLASSES.items() if item.slope == 3])
def test_free_corrosion_gives_a_third_of_the_life_in_air_at_large_ranges_and_has_one_slope(name):
    ranges = np.array([300.0, 3.0])
    corroding = DNV_CLASSES[name].create_curve("free corrosion").compute_damage(ranges)
    in_air = DNV_CLASSES[name].create_curve("air").compute_damage(ranges)
    assert corroding[0] / in_air[0] == pytest.approx(3, rel=0.003)
    assert corroding[0] / corroding[1] == pytest.approx(100**3)


def test_a_curve_with_the_parameters_of_en_1993_gives_its_damage():
    ranges = np.geomspace(10, 500, 200)
    curve = SNCurve.from_category(71, 3, 5, 5e6, 1e8)
    np.testing.assert_allclose(curve.compute_damage(ranges), compute_cycle_damage(ranges, 71), rtol=1e-12)


@pytest.mark.parametrize("knee_cycles", [1e6, 1e7, np.inf])
def test_the_category_has_an_endurance_of_two_million_cycles_on_either_side_of_the_knee(knee_cycles):
    curve = SNCurve.from_category(80, 3, 5, knee_cycles, np.inf)
    assert curve.category == pytest.approx(80)
    assert curve.compute_damage(np.array([80.0])) == pytest.approx(1 / 2e6)


def test_only_a_plate_above_the_reference_thickness_is_weaker():
    assert compute_thickness_factor(100, 0.25) == pytest.approx(2**0.5)
    assert compute_thickness_factor(10, 0.25) == 1
