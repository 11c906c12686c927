"""An orthotropic Kirchhoff plate on girders, simply supported at x = 0 and x = span and free along its sides.

    (Dx + g(y)) w_xxxx + 2 (D1 + 2 Dk) w_xxyy + Dy w_yyyy = q

With the Lévy series w = Σ W(y) sin(a x), where a = mπ / span, the harmonics decouple. Each transverse profile W is
solved with cubic Hermite elements (the finite strip method). Units are kN and m.
"""

from dataclasses import dataclass
from functools import cached_property
from math import ceil
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre, polynomial
from scipy import sparse
from scipy.linalg import solveh_banded

from morfast.settings.deck import DeckSettings

GIRDER_STD_M = 0.25
"""The standard deviation of the Gaussian that distributes a girder's stiffness across the deck."""

UNITS = {"w": "m", "kx": "1/m", "ky": "1/m", "kxy": "1/m", "Mx": "kN*m/m", "My": "kN*m/m", "Mxy": "kN*m/m"}
"""The unit of each field, in the order in which the fields are returned."""

# Rows are powers of ξ. Columns are the shape functions of W and h·W' at ξ = 0, and then at ξ = 1.
_HERMITE_COEFFICIENTS = np.array([[1, 0, 0, 0], [0, 1, 0, 0], [-3, -2, 3, -1], [2, 1, -2, 1]], float)


class QuadratureRule(NamedTuple):
    """The points and weights of a numerical integration."""

    points: np.ndarray
    weights: np.ndarray


@dataclass(frozen=True)
class Plate:
    """A finite strip model of a deck.

    Attributes:
        deck: The geometry and the stiffnesses.
        harmonic_count: The number of terms of the sine series along the span.
        element_size: The maximum width of an element in m.
    """

    deck: DeckSettings
    harmonic_count: int
    element_size: float = GIRDER_STD_M / 2

    @cached_property
    def wavenumbers(self) -> np.ndarray:
        """The wavenumber a = mπ / span of each harmonic."""
        return np.arange(1, self.harmonic_count + 1) * np.pi / self.deck.span

    @cached_property
    def element_count(self) -> int:
        """The number of elements across the width."""
        return ceil(self.deck.width / self.element_size)

    @cached_property
    def quadrature(self) -> QuadratureRule:
        """The Gauss-Legendre rule across the width, with four points per element."""
        points, weights = legendre.leggauss(4)
        h = self.deck.width / self.element_count
        return QuadratureRule(
            points=h * (np.arange(self.element_count)[:, None] + (points + 1) / 2).ravel(),
            weights=np.tile(weights * h / 2, self.element_count),
        )

    def evaluate_gaussians(self, means: np.ndarray, std: float, y: np.ndarray) -> np.ndarray:
        """Evaluate Gaussians that are normalised over the width, so that nothing is lost beyond an edge.

        Args:
            means: The transverse position of each Gaussian, shape (gaussian,).
            std: Their standard deviation.
            y: Transverse positions, shape (y,).

        Returns:
            The densities, shape (gaussian, y).
        """

        def evaluate_kernels(positions: np.ndarray) -> np.ndarray:
            return np.exp(-0.5 * ((positions - means[:, None]) / std) ** 2)

        integrals = evaluate_kernels(self.quadrature.points) @ self.quadrature.weights
        return evaluate_kernels(y) / integrals[:, None]

    def compute_bending_stiffness(self, y: np.ndarray) -> np.ndarray:
        """Return the longitudinal stiffness Dx + g(y) of the slab and the girders at the positions `y`."""
        girder_densities = self.evaluate_gaussians(np.array(self.deck.girder_positions), GIRDER_STD_M, y)
        return self.deck.dx + np.array(self.deck.girder_stiffnesses) @ girder_densities

    def solve_profiles(self, loads: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Solve for the transverse profile of every harmonic under loads q(y) sin(a x).

        Args:
            loads: q at the quadrature points, shape (load, quadrature point).
            y: The transverse positions of the output, shape (y,).

        Returns:
            W, W' and W'', shape (harmonic, load, derivative, y).
        """
        forces = (loads * self.quadrature.weights) @ self._evaluate_shape_functions(self.quadrature.points, 0)
        outputs = sparse.vstack([self._evaluate_shape_functions(y, order) for order in range(3)]).toarray().T
        k4, k2, k0 = self._assemble_stiffness_bands()
        # The stiffness matrix is symmetric, so one adjoint solve for the outputs serves any number of loads.
        profiles = [forces @ solveh_banded(a**4 * k4 + a**2 * k2 + k0, outputs) for a in self.wavenumbers]
        return np.reshape(profiles, (self.harmonic_count, len(loads), 3, len(y)))

    def compute_fields(self, profiles: np.ndarray, x: np.ndarray, y: np.ndarray) -> dict[str, np.ndarray]:
        """Sum the series for the deflection, the curvatures and the moments on a grid.

        w is positive downwards. kx = −w_xx, ky = −w_yy and kxy = −w_xy, so sagging is positive.

        Args:
            profiles: W, W' and W'' at `y`, shape (harmonic, event, derivative, y).
            x: Longitudinal positions, shape (x,).
            y: Transverse positions, shape (y,).

        Returns:
            Each field of `UNITS`, shape (event, x, y), with the dtype of `profiles`.
        """

        def sum_series(terms: np.ndarray, derivative: int) -> np.ndarray:
            return terms.astype(profiles.dtype) @ profiles[:, :, derivative].swapaxes(0, 1)

        deck = self.deck
        a = self.wavenumbers
        sines = np.sin(np.outer(x, a))
        cosines = np.cos(np.outer(x, a))
        kx = sum_series(a**2 * sines, 0)
        ky = sum_series(-sines, 2)
        kxy = sum_series(-a * cosines, 1)
        return {
            "w": sum_series(sines, 0),
            "kx": kx,
            "ky": ky,
            "kxy": kxy,
            "Mx": self.compute_bending_stiffness(y).astype(profiles.dtype) * kx + deck.d1 * ky,
            "My": deck.dy * ky + deck.d1 * kx,
            "Mxy": 2 * deck.dk * kxy,
        }

    def add_profile_functions(
        self, totals: np.ndarray, field: str, weights: np.ndarray, factor: float, x: np.ndarray, y: np.ndarray
    ) -> None:
        """Express linear functions of one field as functions of the profiles. It is the adjoint of `compute_fields`.

        Args:
            totals: The weights of the profiles, shape (harmonic, derivative, y, function), to which these are added.
            field: The name of the field.
            weights: The weights of the field's values, shape (x, y, function).
            factor: A factor on `weights`.
            x: Longitudinal positions, shape (x,).
            y: Transverse positions, shape (y,).
        """
        deck = self.deck
        a = self.wavenumbers[:, None]
        # These are the factors on W, W' and W''. Only W' goes with cos(a x), and the other two with sin(a x).
        profile_factors: dict[str, dict[int, np.ndarray | float]] = {
            "w": {0: 1.0},
            "kx": {0: a**2},
            "ky": {2: -1.0},
            "kxy": {1: -a},
            "Mx": {0: a**2 * self.compute_bending_stiffness(y), 2: -deck.d1},
            "My": {0: a**2 * deck.d1, 2: -deck.dy},
            "Mxy": {1: -2 * deck.dk * a},
        }
        wave = np.cos if 1 in profile_factors[field] else np.sin
        sums = np.tensordot(wave(a * x).astype(weights.dtype), weights, 1)
        for derivative, profile_factor in profile_factors[field].items():
            totals[:, derivative] += np.asarray(factor * profile_factor, weights.dtype)[..., None] * sums

    def _evaluate_shape_functions(self, y: np.ndarray, derivative: int) -> sparse.csr_array:
        """Return a derivative of the shape functions, shape (y, degree of freedom)."""
        h = self.deck.width / self.element_count
        elements = np.clip((y / h).astype(int), 0, self.element_count - 1)
        values = polynomial.polyval(y / h - elements, polynomial.polyder(_HERMITE_COEFFICIENTS, derivative))
        columns = 2 * elements[:, None] + np.arange(4)
        row_pointers = 4 * np.arange(len(y) + 1)
        return sparse.csr_array(
            (values.T.ravel() / h**derivative, columns.ravel(), row_pointers),
            shape=(len(y), 2 * self.element_count + 2),
        )

    def _assemble_stiffness_bands(self) -> list[np.ndarray]:
        """Return the coefficients of a⁴, a² and 1 in the stiffness matrix, in upper banded storage.

        Twice the strain energy is ∫ a⁴ (Dx + g) W² + a² (4 Dk W'² − 2 D1 W W'') + Dy W''² dy.
        """
        deck = self.deck
        points, weights = self.quadrature
        n0, n1, n2 = (self._evaluate_shape_functions(points, derivative) for derivative in range(3))
        measure = sparse.diags_array(weights)
        matrices = (
            n0.T @ sparse.diags_array(weights * self.compute_bending_stiffness(points)) @ n0,
            4 * deck.dk * n1.T @ measure @ n1 - deck.d1 * (n0.T @ measure @ n2 + n2.T @ measure @ n0),
            deck.dy * n2.T @ measure @ n2,
        )
        return [_to_upper_bands(matrix) for matrix in matrices]


def _to_upper_bands(matrix: sparse.sparray) -> np.ndarray:
    return np.array([np.pad(matrix.diagonal(offset), (offset, 0)) for offset in (3, 2, 1, 0)])
