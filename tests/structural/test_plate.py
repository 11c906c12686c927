"""The finite strip plate converges to closed-form and tabulated solutions."""

import numpy as np
import pytest

from morfast.settings.deck import DeckSettings
from morfast.structural.plate import Plate

SPAN = 8.0
WIDTH = 6.0


def create_slab(**settings):
    return DeckSettings(**{"span": SPAN, "width": WIDTH, "girders": 0, "lanes": 1, **settings})


def solve_uniform_load(plate, x, y):
    """Return the fields, shape (x, y), under a unit pressure, whose sine series is 4 / mπ for odd m."""
    m = np.arange(1, plate.harmonic_count + 1)
    coefficients = np.where(m % 2 == 1, 4 / (m * np.pi), 0)
    unit_profiles = plate.solve_profiles(np.ones((1, len(plate.quadrature.points))), y)
    fields = plate.compute_fields(unit_profiles * coefficients[:, None, None, None], x, y)
    return {name: values[0] for name, values in fields.items()}


def compute_levy_solution(deck, k, y):
    """Return the exact W, W' and W'' under cos(k y) sin(π x / span): four exponentials and a particular solution."""
    a = np.pi / deck.span
    torsional_stiffness = deck.d1 + 2 * deck.dk
    roots = np.roots([deck.dy, 0, -2 * torsional_stiffness * a**2, 0, deck.dx * a**4]).astype(complex)
    amplitude = 1 / (deck.dx * a**4 + 2 * torsional_stiffness * a**2 * k**2 + deck.dy * k**4)

    def evaluate_terms(positions, derivative):
        homogeneous = roots**derivative * np.exp(roots * positions[:, None])
        particular = (amplitude * (1j * k) ** derivative * np.exp(1j * k * positions)).real
        return np.c_[homogeneous, particular]

    edges = np.array([0, deck.width])
    moment = deck.dy * evaluate_terms(edges, 2) - deck.d1 * a**2 * evaluate_terms(edges, 0)
    shear = deck.dy * evaluate_terms(edges, 3) - (deck.d1 + 4 * deck.dk) * a**2 * evaluate_terms(edges, 1)
    boundary_conditions = np.r_[moment, shear]
    constants = np.r_[np.linalg.solve(boundary_conditions[:, :4], -boundary_conditions[:, 4]), 1]
    return np.array([(evaluate_terms(y, derivative) @ constants).real for derivative in range(3)])


def compute_convergence_orders(errors):
    """Return the observed orders, from the errors of successive refinements by a factor of two."""
    return -np.diff(np.log2(errors), axis=0)


def test_profiles_converge_to_the_levy_solution_at_orders_four_three_and_two():
    deck = create_slab(dx=9e4, dy=3e4, d1=8e3, dk=1e4)
    k = 1.3
    y = np.linspace(0, WIDTH, 997)
    expected = compute_levy_solution(deck, k, y)
    errors = []
    for element_size in (0.5, 0.25, 0.125):
        plate = Plate(deck, harmonic_count=1, element_size=element_size)
        profiles = plate.solve_profiles(np.cos(k * plate.quadrature.points)[None], y)[0, 0]
        errors.append(np.linalg.norm(profiles - expected, axis=1) / np.linalg.norm(expected, axis=1))
    np.testing.assert_allclose(compute_convergence_orders(errors), [[4, 3, 2]] * 2, atol=0.1)
    assert np.all(errors[-1] < [1e-6, 1e-4, 2e-3])


def test_square_isotropic_plate_matches_the_tabulated_values():
    # The values are from Timoshenko and Woinowsky-Krieger, Theory of Plates and Shells, for two simply supported
    # edges, two free edges and ν = 0.3.
    deck = create_slab(width=SPAN, dx=1, dy=1, d1=0.3, dk=0.35)
    fields = solve_uniform_load(Plate(deck, harmonic_count=61), np.array([SPAN / 2]), np.array([SPAN / 2, 0]))
    np.testing.assert_allclose(fields["w"][0] / SPAN**4, [0.01309, 0.01509], rtol=6e-3)
    np.testing.assert_allclose(fields["Mx"][0] / SPAN**2, [0.1225, 0.1318], rtol=6e-3)
    np.testing.assert_allclose(fields["My"][0] / SPAN**2, [0.0271, 0], atol=1e-4)


def test_series_converges_to_the_beam_solution_at_orders_five_and_three():
    deck = create_slab(d1=0)
    expected_deflection = 5 * SPAN**4 / (384 * deck.dx)
    expected_moment = SPAN**2 / 8
    errors = []
    for harmonic_count in (16, 32, 64):
        fields = solve_uniform_load(Plate(deck, harmonic_count, element_size=1), np.array([SPAN / 2]), np.array([1.0]))
        ratios = np.array([fields["w"].item() / expected_deflection, fields["Mx"].item() / expected_moment])
        errors.append(np.abs(ratios - 1))
    np.testing.assert_allclose(compute_convergence_orders(errors), [[5, 3]] * 2, atol=0.15)


@pytest.mark.parametrize("girders", [(1.5, 4.5), (0.0, 6.0)])
def test_transversely_rigid_deck_deflects_as_a_beam_with_the_total_stiffness(girders):
    deck = create_slab(girders=girders, ei=2e6, dy=1e11, d1=0)
    fields = solve_uniform_load(Plate(deck, harmonic_count=21), np.array([SPAN / 2]), np.array([0.0, 3.0]))
    total_stiffness = 2 * 2e6 + deck.dx * WIDTH
    np.testing.assert_allclose(fields["w"], 5 * WIDTH * SPAN**4 / (384 * total_stiffness), rtol=1e-3)


def test_curvatures_match_finite_differences_of_the_deflection():
    plate = Plate(create_slab(girders=(1.0,), ei=1e5), harmonic_count=5)
    step = 1e-3
    offsets = step * np.arange(-1, 2)
    fields = solve_uniform_load(plate, 2.5 + offsets, 3.3 + offsets)
    w = fields["w"]
    mixed_difference = (w[2, 2] - w[2, 0] - w[0, 2] + w[0, 0]) / 4
    expected = -np.array([np.diff(w[:, 1], 2).item(), np.diff(w[1], 2).item(), mixed_difference]) / step**2
    np.testing.assert_allclose([fields[name][1, 1] for name in ("kx", "ky", "kxy")], expected, rtol=1e-4)
    assert fields["Mxy"][1, 1] == pytest.approx(2 * plate.deck.dk * fields["kxy"][1, 1])
