"""Detection of reflections and half turns under which the distribution of the events is invariant.

The mirror images of the events are then further training events. The gauges need not be symmetric: a snapshot holds
the whole field, so its image can be read at the same gauges.
"""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from morfast.sensing.reduction.field_index import FieldIndex
from morfast.sensing.reduction.pod import Basis

POSITION_TOLERANCE = 1e-4
"""The largest distance from a point's image to another point, as a fraction of the structure's extent."""
MAX_COMPARED_EVENTS = 6000
MAX_COMPARED_MODES = 128
"""The images of later modes are partly outside the basis, which the test would mistake for an asymmetry."""
MAX_STANDARD_ERRORS = 4.0


class Symmetry(NamedTuple):
    """A linear map from an event to its mirror image."""

    entry_map: sparse.csr_array  # (entry of the image, entry)
    coefficient_map: np.ndarray  # (mode of the image, mode)


def detect_symmetries(field_index: FieldIndex, basis: Basis, coefficients: np.ndarray) -> list[Symmetry]:
    """Find the reflections and half turns whose images cannot be distinguished from the events.

    Args:
        field_index: The fields, and the positions of the points.
        basis: The POD basis, which must be about the unloaded state.
        coefficients: The events' coefficients, shape (event, mode).
    """
    mean_coefficients = coefficients.mean(axis=0)
    field_modes = basis.modes.reshape(len(field_index.fields), len(field_index.points), -1)
    energies = basis.compute_mode_energies()
    symmetries = []
    for permutation in _iter_point_permutations(field_index):
        overlaps = np.array([modes.T @ modes[permutation] for modes in field_modes], float)
        signs = _choose_field_signs(overlaps)
        # The image of c is Mc, with M = (ΦᵀΦ)⁻¹ ΦᵀSΦ for the signed permutation S.
        M = np.tensordot(signs, overlaps, 1) / energies[:, None]
        # The covariances leave one overall sign open, which the mean load decides.
        if mean_coefficients @ M @ mean_coefficients < 0:
            signs = -signs
            M = -M
        truncation_error = 1 - energies @ np.square(M).sum(axis=1) / energies.sum()
        is_in_basis = truncation_error < _compute_truncation_limit(energies, len(coefficients))
        if is_in_basis and _is_distribution_invariant(coefficients, M):
            permutation_matrix = sparse.eye_array(len(permutation), format="csr")[permutation]
            entry_map = sparse.kron(sparse.diags_array(signs), permutation_matrix, "csr")
            symmetries.append(Symmetry(entry_map, M.astype(np.float32)))
    return symmetries


def _iter_point_permutations(field_index: FieldIndex) -> Iterator[np.ndarray]:
    """Yield the index of each point's image, for each flip of the axes that maps the points onto themselves."""
    axes = [values for values in field_index.positions.values() if np.isfinite(values).all() and np.ptp(values)]
    if not axes:
        return
    positions = np.column_stack([values - (values.min() + values.max()) / 2 for values in axes])
    tree = KDTree(positions)
    max_distance = POSITION_TOLERANCE * np.ptp(positions)
    _identity, *flips = product([1, -1], repeat=len(axes))
    for flip in flips:
        distances, permutation = tree.query(positions * flip, distance_upper_bound=max_distance)
        if np.isfinite(distances).all() and np.array_equal(permutation[permutation], np.arange(len(permutation))):
            yield permutation


def _choose_field_signs(overlaps: np.ndarray) -> np.ndarray:
    """Return the sign of each field in the image that preserves the covariances between the fields.

    A twisting moment, for example, changes its sign in a reflection, whereas a bending moment does not.
    """
    agreement = np.einsum("fij,gij->fg", overlaps, overlaps)
    leading_eigenvector = np.linalg.eigh(agreement).eigenvectors[:, -1]
    return np.where(leading_eigenvector < 0, -1.0, 1.0)


def _compute_truncation_limit(energies: np.ndarray, event_count: int) -> float:
    """Return the largest fraction of a new event's energy that should lie outside the basis.

    It is of the order of the energy in the last quarter of the modes, and larger if there are few events.
    """
    mode_count = len(energies)
    tail_fraction = energies[3 * mode_count // 4 :].sum() / energies.sum()
    return min(3 * tail_fraction * (event_count / (event_count - mode_count + 1)) ** 2 + 1e-5, 1e-3)


def _is_distribution_invariant(coefficients: np.ndarray, coefficient_map: np.ndarray) -> bool:
    """Apply a paired test of maximum mean discrepancy, with the cubed cosine as its kernel.

    It detects lorries that drive on the wrong side, which means and covariances do not. Only pairs from different
    halves of the source count, since neighbouring events may be correlated.
    """
    events = coefficients[:: 1 + len(coefficients) // MAX_COMPARED_EVENTS].astype(np.float32)
    images = events @ coefficient_map.T.astype(np.float32)
    directions = np.stack([events, images])[..., :MAX_COMPARED_MODES]
    directions /= np.linalg.norm(directions, axis=2, keepdims=True) + 1e-30
    first_half, second_half = np.array_split(directions, 2, axis=1)
    # h(x, y) = k(x, y) − k(x, My) − k(Mx, y) + k(Mx, My) has zero mean if the distribution is invariant.
    h = np.zeros((first_half.shape[1], second_half.shape[1]), np.float32)
    for i, j in product(range(2), repeat=2):
        cosines = first_half[i] @ second_half[j].T
        h += (-1) ** (i + j) * cosines * cosines * cosines
    return bool(h.sum(dtype=float) < MAX_STANDARD_ERRORS * np.linalg.norm(h))
