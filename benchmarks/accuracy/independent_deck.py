"""A copy of a built-in deck that scikit-fem solves with Bogner-Fox-Schmit rectangles, under traffic of its own."""

import numpy as np
import xarray as xr
from scipy.sparse.linalg import splu
from skfem import Basis, BilinearForm, ElementQuad2, ElementQuadBFS, MeshQuad
from skfem.helpers import dd

from morfast.settings.deck import DeckSettings
from morfast.structural.deck import FOOTPRINT_STD_M
from morfast.structural.plate import GIRDER_STD_M

ELEMENT_SIZE_M = 0.3
# Each axle's distance behind the first in m, and its load in kN. None is a vehicle of the built-in catalogue.
VEHICLES = [
    ([0, 2.5], [7, 6]),
    ([0, 3.3], [14, 17]),
    ([0, 5.9], [60, 105]),
    ([0, 1.9, 4.6, 6.0], [70, 70, 90, 90]),
    ([0, 3.7, 9.4, 10.7, 12.0], [65, 115, 75, 75, 75]),
]
HALF_TRACK_M = 0.92


def simulate_independent_events(
    deck: DeckSettings, x: np.ndarray, y: np.ndarray, count: int, rng: np.random.Generator
) -> xr.Dataset:
    """Return every field on (event, point) at the positions `x` and `y`, in `count` events of one to four vehicles."""
    mesh = MeshQuad.init_tensor(
        *(np.linspace(0, size, round(size / ELEMENT_SIZE_M) + 1) for size in (deck.span, deck.width))
    )
    basis = Basis(mesh, ElementQuadBFS(), intorder=8)
    quadratic = basis.with_element(ElementQuad2())

    def compute_stiffness(y: np.ndarray) -> np.ndarray:
        girders = zip(deck.girder_positions, deck.girder_stiffnesses, strict=True)
        return deck.dx + sum(ei * _evaluate_gaussian(y - position, GIRDER_STD_M) for position, ei in girders)

    def bending(u, v, w):
        (uxx, uxy), (_, uyy) = dd(u)
        (vxx, vxy), (_, vyy) = dd(v)
        coupling = deck.d1 * (uxx * vyy + uyy * vxx) + 4 * deck.dk * uxy * vxy
        return w.stiffness * uxx * vxx + deck.dy * uyy * vyy + coupling

    supports = basis.get_dofs(lambda p: np.isclose(p[0], 0) | np.isclose(p[0], deck.span)).all(["u", "u_y"])
    free = basis.complement_dofs(supports)
    stiffness = BilinearForm(bending).assemble(basis, stiffness=compute_stiffness(basis.global_coordinates()[1]))
    factors = splu(stiffness[free][:, free].tocsc())

    # Each output is an L2 projection onto quadratic elements, which is evaluated at the points.
    mass = BilinearForm(lambda u, v, _: u * v)
    interpolation = splu(mass.assemble(quadratic).tocsc()).solve(quadratic.probes(np.array([x, y])).T.toarray()).T
    operators = {"w": mass} | {
        name: BilinearForm(lambda u, v, _, i=i, j=j: -dd(u)[i, j] * v)
        for name, (i, j) in {"kx": (0, 0), "ky": (1, 1), "kxy": (0, 1)}.items()
    }
    pressures = np.array([_draw_pressure(deck, *quadratic.doflocs, rng) for _ in range(count)])
    deflections = factors.solve((mass.assemble(quadratic, basis) @ pressures.T)[free])
    fields = {
        name: ((interpolation @ form.assemble(basis, quadratic)[:, free]) @ deflections).T
        for name, form in operators.items()
    }
    fields["Mx"] = compute_stiffness(y) * fields["kx"] + deck.d1 * fields["ky"]
    fields["My"] = deck.dy * fields["ky"] + deck.d1 * fields["kx"]
    fields["Mxy"] = 2 * deck.dk * fields["kxy"]
    return xr.Dataset({name: (("event", "point"), values) for name, values in fields.items()})


def _draw_pressure(deck: DeckSettings, x: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    pressure = np.zeros(len(x))
    for _ in range(rng.integers(1, 5)):
        distances, loads = np.array(VEHICLES[rng.integers(len(VEHICLES))], float)
        lane = rng.integers(len(deck.lane_positions))
        direction = 1 if lane < len(deck.lane_positions) / 2 else -1
        axle_x = rng.uniform(0, deck.span) - direction * (distances - distances.mean())
        is_on_deck = (axle_x > 0) & (axle_x < deck.span)
        wheel_y = deck.lane_positions[lane] + rng.uniform(-0.5, 0.5) + np.array([-HALF_TRACK_M, HALF_TRACK_M])
        along = (loads * is_on_deck) @ _evaluate_gaussian(x - axle_x[:, None], FOOTPRINT_STD_M)
        across = _evaluate_gaussian(y - wheel_y[:, None], FOOTPRINT_STD_M).mean(axis=0)
        pressure += rng.uniform(0.6, 1.3) * along * across
    return pressure


def _evaluate_gaussian(distance: np.ndarray, std: float) -> np.ndarray:
    return np.exp(-np.square(distance / std) / 2) / (std * np.sqrt(2 * np.pi))
