"""Steps 1 and 2, field scaling and proper orthogonal decomposition (POD).

The scaled fields are z ≈ z̄ + Φc, where the coefficients c have zero mean and unit covariance.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from math import ceil
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg.blas import sgemm

from morfast.errors import InputError
from morfast.sensing.reduction.snapshots import SnapshotReader

OVERSAMPLING = 48
"""The number of columns that the randomised SVD's sketch has beyond the requested modes."""
MIN_RELATIVE_SINGULAR_VALUE = 1e-6
"""Snapshots are handled in single precision, so a weaker mode is rounding error."""
MAX_SLAB_ROWS = 2**14
"""The number of rows that are converted to double precision at a time."""


@dataclass(frozen=True, eq=False)
class Basis:
    """The POD basis, in which the fields are mean + scale × (modes @ c)."""

    mean: np.ndarray  # (entry,), in the fields' units
    scale: np.ndarray  # (field,)
    modes: np.ndarray  # Φ, (entry, mode), single precision

    @property
    def point_count(self) -> int:
        """The number of points in each field."""
        return len(self.mean) // len(self.scale)

    @property
    def entry_scale(self) -> np.ndarray:
        """The scale of each entry's field, shape (entry,)."""
        return np.repeat(self.scale, self.point_count)

    def compute_mode_energies(self) -> np.ndarray:
        """Return the squared norm of each mode, which is the sum of squares in z of a unit coefficient."""
        return np.einsum("em,em->m", self.modes, self.modes, dtype=float)

    def apply_field_scale(self, matrix: sparse.csr_array) -> sparse.csr_array:
        """Convert linear functions of the fields, shape (function, entry), to the same functions of z."""
        scaled_weights = matrix.data * self.scale[matrix.indices // self.point_count]
        return sparse.csr_array((scaled_weights, matrix.indices, matrix.indptr), shape=matrix.shape, copy=True)

    def project_modes(self, matrix: sparse.csr_array) -> np.ndarray:
        """Return HΦ in the fields' units, shape (function, mode), for the linear functions H in `matrix`."""
        used_entries = np.unique(matrix.indices)
        return self.apply_field_scale(matrix)[:, used_entries] @ self.modes[used_entries]


class PodResult(NamedTuple):
    """A basis, and the snapshots' coefficients in it."""

    basis: Basis
    coefficients: np.ndarray  # c, (event, mode)


def compute_field_scale(variance: np.ndarray, point_indices: np.ndarray | slice) -> np.ndarray:
    """Step 1: compute each field's standard deviation, pooled over some points.

    A field that hardly varies at those points is pooled over all points, and a constant field has the scale 1.

    Args:
        variance: The variance over the events, shape (field, point).
        point_indices: The points to pool over.

    Raises:
        InputError: If every field is constant.
    """
    pooled = variance[:, point_indices].mean(axis=1)
    overall = variance.mean(axis=1)
    if not overall.any():
        raise InputError("every snapshot is the same; training needs snapshots of different loads")
    return np.sqrt(np.select([pooled > 1e-6 * overall, overall > 0], [pooled, overall], default=1.0))


def compute_pod(
    snapshots: SnapshotReader, origin: np.ndarray, scale: np.ndarray, max_modes: int, rng: np.random.Generator
) -> PodResult:
    """Step 2: compute the POD by a randomised SVD with one power iteration (Halko, Martinsson and Tropp).

    It takes three passes over the snapshots, and is exact if `max_modes` is at least their rank.

    Args:
        snapshots: The events.
        origin: The state to subtract from every event, shape (entry,).
        scale: The scale of each field, shape (field,).
        max_modes: The largest number of modes to return.
        rng: The generator of the random sketch.
    """
    event_count = len(snapshots)
    entry_count = snapshots.field_index.size
    sketch_size = min(max_modes + OVERSAMPLING, event_count, entry_count)
    Ω = np.linalg.qr(rng.standard_normal((event_count, sketch_size))).Q.astype(np.float32)

    # With the events as the rows of Z, Q₀ = orth(ZᵀΩ) and Q = orth(ZᵀZQ₀).
    Q = _compute_range(((Z, Ω[events]) for events, Z in snapshots.iter_blocks(origin, scale)), entry_count, sketch_size)
    Q = _compute_range(((Z, Z @ Q) for _, Z in snapshots.iter_blocks(origin, scale)), entry_count, Q.shape[1])

    # ZQ = U diag(σ) Vᵀ gives Φ = QV diag(σ) / √(n − 1) and c = U √(n − 1).
    projected = np.concatenate([Z @ Q for _, Z in snapshots.iter_blocks(origin, scale)])
    U, σ, Vt = np.linalg.svd(projected.astype(float), full_matrices=False)
    rank = min(max_modes, int((σ > MIN_RELATIVE_SINGULAR_VALUE * σ[0]).sum()))
    modes = Q @ (Vt[:rank].T * σ[:rank] / np.sqrt(event_count - 1)).astype(np.float32)
    return PodResult(Basis(origin, scale, modes), U[:, :rank] * np.sqrt(event_count - 1))


def _compute_range(factors: Iterable[tuple[np.ndarray, np.ndarray]], row_count: int, column_count: int) -> np.ndarray:
    """Return orthonormal columns that span the sum of ZᵀW over the pairs (Z, W)."""
    total = np.zeros((row_count, column_count), np.float32)
    for Z, W in factors:
        # BLAS accumulates in place, whereas `total += Z.T @ W` would allocate a second array of this size.
        sgemm(1, W.T, Z.T, beta=1, c=total.T, trans_b=True, overwrite_c=True)
    return _orthonormalise_in_place(total)


def _orthonormalise_in_place(matrix: np.ndarray) -> np.ndarray:
    """Whiten the columns by the eigendecomposition of their Gram matrix, and drop dependent directions."""
    slabs = np.array_split(matrix, ceil(len(matrix) / MAX_SLAB_ROWS))
    gram = np.zeros((matrix.shape[1], matrix.shape[1]))
    for slab in slabs:
        double_slab = slab.astype(float)
        gram += double_slab.T @ double_slab
    norms = np.sqrt(np.diag(gram))
    eigenvalues, eigenvectors = np.linalg.eigh(gram / np.outer(norms, norms))
    is_independent = eigenvalues > 1e-14 * eigenvalues[-1]
    whitening = eigenvectors[:, is_independent] / np.sqrt(eigenvalues[is_independent]) / norms[:, None]
    rank = whitening.shape[1]
    for slab in slabs:
        slab[:, :rank] = slab @ whitening
    return matrix[:, :rank]
