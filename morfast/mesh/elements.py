"""Isoparametric element types and their shape functions. Names and node order follow meshio."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np


@dataclass(frozen=True, eq=False)
class ElementType:
    """An isoparametric element, each of whose shape functions is 1 at one node and 0 at the others.

    Attributes:
        vtk_type: VTK's number for the cell type.
        node_count: The number of nodes in a cell's connectivity.
        reference_nodes: Local coordinates, from 0 to 1, of the interpolation nodes, shape (node, dimension).
        exponents: Exponents of the monomials that span the shape functions, shape (monomial, dimension).
        faces: The corner nodes of each face that is drawn.
        simplex_dimension: The number of leading local coordinates whose sum may not exceed 1.
        collapsed_nodes: For a degenerate element, the connectivity column of each reference node.
    """

    vtk_type: int
    node_count: int
    reference_nodes: np.ndarray
    exponents: np.ndarray
    faces: tuple[tuple[int, ...], ...] = ()
    simplex_dimension: int = 0
    collapsed_nodes: tuple[int, ...] | None = None

    @property
    def dimension(self) -> int:
        """The number of local coordinates."""
        return self.reference_nodes.shape[1]

    @property
    def corner_count(self) -> int:
        """The number of reference nodes that are corners. They come first."""
        return int(np.isin(self.reference_nodes, (0, 1)).all(axis=1).sum())

    def compute_corner_weights(self) -> np.ndarray:
        """Return the linear interpolation of each node from the corners, shape (node, node)."""
        is_linear = (self.exponents.max(axis=1) <= 1) & (self.exponents[:, : self.simplex_dimension].sum(axis=1) <= 1)
        monomials = self._evaluate_monomials(self.reference_nodes)[:, is_linear]
        weights = monomials @ np.linalg.inv(monomials[: self.corner_count])
        return np.pad(weights, ((0, 0), (0, len(weights) - self.corner_count)))

    def select_interpolation_nodes(self, connectivity: np.ndarray) -> np.ndarray:
        """Return each cell's node at each reference node, shape (cell, reference node)."""
        return connectivity[:, self.collapsed_nodes or slice(len(self.reference_nodes))]

    def evaluate_shape_functions(self, local: np.ndarray) -> np.ndarray:
        """Return the shape functions, shape (n, node), at local coordinates of shape (n, dimension)."""
        return self._evaluate_monomials(local) @ self._coefficients

    def evaluate_gradients(self, local: np.ndarray) -> np.ndarray:
        """Return the gradients of the shape functions at local coordinates, shape (n, node, dimension)."""
        # Central differences are exact, because no exponent exceeds two.
        differences = [
            self.evaluate_shape_functions(local + step) - self.evaluate_shape_functions(local - step)
            for step in np.eye(self.dimension) / 2
        ]
        return np.stack(differences, axis=2)

    def clip_coordinates(self, local: np.ndarray) -> np.ndarray:
        """Move local coordinates, shape (n, dimension), that lie outside the reference element to its boundary."""
        local = local.clip(0, None)
        simplex_coordinates = local[:, : self.simplex_dimension]
        simplex_coordinates /= simplex_coordinates.sum(axis=1, keepdims=True).clip(1, None)
        return local.clip(None, 1)

    @cached_property
    def _coefficients(self) -> np.ndarray:
        return np.linalg.inv(self._evaluate_monomials(self.reference_nodes))

    def _evaluate_monomials(self, local: np.ndarray) -> np.ndarray:
        return np.prod(local[:, None, :] ** self.exponents, axis=2)


def _parse_digit_groups(text: str) -> tuple[tuple[int, ...], ...]:
    """Convert "01 12" to ((0, 1), (1, 2))."""
    return tuple(tuple(map(int, group)) for group in text.split())


def _build_element_type(
    vtk_type: int, corners: str, midpoints: str = "", faces: str = "", simplex_dimension: int = 0
) -> ElementType:
    """Build a linear element type, or a quadratic one if it has `midpoints`.

    Args:
        vtk_type: VTK's number for the cell type.
        corners: The local coordinates of each corner, as groups of digits.
        midpoints: For each higher-order node, the corners whose mean it is, as groups of digits.
        faces: The nodes of each face, as groups of digits.
        simplex_dimension: The number of leading local coordinates whose sum may not exceed 1.
    """
    corner_nodes = np.array(_parse_digit_groups(corners), float)
    midpoint_nodes = [corner_nodes[list(group)].mean(axis=0) for group in _parse_digit_groups(midpoints)]
    nodes = np.vstack([corner_nodes, *midpoint_nodes])
    node_count, dimension = nodes.shape
    order = 2 if midpoints else 1

    def count_quadratic_directions(exponents: tuple[int, ...]) -> int:
        degrees = [sum(exponents[:simplex_dimension]), *exponents[simplex_dimension:]]
        return degrees.count(2)

    tensor_product = product(range(order + 1), repeat=dimension)
    monomials = [exponents for exponents in tensor_product if sum(exponents[:simplex_dimension]) <= order]
    # Serendipity elements omit the monomials that are quadratic in more than one direction.
    monomials.sort(key=count_quadratic_directions)
    return ElementType(
        vtk_type, node_count, nodes, np.array(monomials[:node_count]), _parse_digit_groups(faces), simplex_dimension
    )


_TRIANGLE = "00 10 01"
_QUAD = "00 10 11 01"
_TETRA = "000 100 010 001"
_TETRA_FACES = "021 013 123 032"
_WEDGE = "000 100 010 001 101 011"
_WEDGE_FACES = "021 345 0143 1254 2035"
_HEXAHEDRON = "000 100 110 010 001 101 111 011"
_HEXAHEDRON_FACES = "0321 4567 0154 1265 2376 3047"
_HEXAHEDRON_EDGES = "01 12 23 30 45 56 67 74 04 15 26 37"

ELEMENT_TYPES = {
    "line": _build_element_type(3, "0 1"),
    "line3": _build_element_type(21, "0 1", "01"),
    "triangle": _build_element_type(5, _TRIANGLE, faces="012", simplex_dimension=2),
    "triangle6": _build_element_type(22, _TRIANGLE, "01 12 20", "035 314 345 542", simplex_dimension=2),
    "quad": _build_element_type(9, _QUAD, faces="0123"),
    "quad8": _build_element_type(23, _QUAD, "01 12 23 30", "047 415 526 637 4567"),
    "quad9": _build_element_type(28, _QUAD, "01 12 23 30 0123", "0487 4158 8526 7863"),
    "tetra": _build_element_type(10, _TETRA, faces=_TETRA_FACES, simplex_dimension=3),
    "tetra10": _build_element_type(24, _TETRA, "01 12 20 03 13 23", _TETRA_FACES, simplex_dimension=3),
    "wedge": _build_element_type(13, _WEDGE, faces=_WEDGE_FACES, simplex_dimension=2),
    "wedge15": _build_element_type(26, _WEDGE, "01 12 20 34 45 53 03 14 25", _WEDGE_FACES, simplex_dimension=2),
    "hexahedron": _build_element_type(12, _HEXAHEDRON, faces=_HEXAHEDRON_FACES),
    "hexahedron20": _build_element_type(25, _HEXAHEDRON, _HEXAHEDRON_EDGES, _HEXAHEDRON_FACES),
    "hexahedron27": _build_element_type(
        29, _HEXAHEDRON, f"{_HEXAHEDRON_EDGES} 0374 1265 0154 3267 0123 4567 01234567", _HEXAHEDRON_FACES
    ),
    # A pyramid is a hexahedron whose top face is collapsed to a point.
    "pyramid": replace(
        _build_element_type(14, _HEXAHEDRON, faces="0321 014 124 234 304"),
        node_count=5,
        collapsed_nodes=(0, 1, 2, 3, 4, 4, 4, 4),
    ),
}
