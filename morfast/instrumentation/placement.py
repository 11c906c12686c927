"""Sensor placement by greedy A-optimal design under the Gaussian reference.

Whitened readings are y = Ac + ε with noise covariance I, and the objective is tr(WΣ), where Σ is the posterior
covariance of the modal coefficients c. Adding the gauge a updates Σ to Σ − vvᵀ, with v = Σa / √(1 + aᵀΣa), and so
reduces the objective by aᵀΣWΣa / (1 + aᵀΣa). Both quadratic forms are stored for every candidate and updated.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import xarray as xr
from scipy import sparse

from morfast.errors import InputError
from morfast.sensing.reduction.observation_model import ASSUMED_NOISE
from morfast.sensing.reduction.snapshots import BLOCK_VALUES

MIN_MODES = 96
PROBE_COUNT = 24
"""The number of random directions, orthogonal to the modes, that estimate each reading's truncation error."""
MAX_SAMPLED_CANDIDATES = 768
"""The number of candidates whose readings contribute to the modes."""
MIN_RELATIVE_NOISE = 1e-3
"""Below this fraction of a reading's standard deviation, the rank-one updates lose precision."""


class CandidatePool(NamedTuple):
    """The gauges to choose from.

    Attributes:
        observation_matrix: Each gauge's weights on the state vector, shape (gauge, entry).
        noise: Each gauge's noise standard deviation, or NaN if it is unknown.
        kind_indices: Each gauge's kind, numbered from zero. Unknown noise is assumed equal within a kind.
        installed_count: The number of leading gauges that are already installed.
    """

    observation_matrix: sparse.csr_array
    noise: np.ndarray
    kind_indices: np.ndarray
    installed_count: int


class PlacementTargets(NamedTuple):
    """The quantities to estimate.

    Attributes:
        output_matrix: Each target's weights on the state vector, shape (target, entry).
        group_indices: Each target's group, numbered from zero. Groups have equal weight, whatever their unit and
            their number of targets.
    """

    output_matrix: sparse.csr_array
    group_indices: np.ndarray


class Ranking(NamedTuple):
    """The result of the greedy selection.

    Attributes:
        chosen: The rows of the pool in order of selection, shape (count,).
        error: The targets' RMS error divided by their standard deviation, before the first selection and after each.
    """

    chosen: np.ndarray
    error: np.ndarray


class _EventBasis(NamedTuple):
    modes: np.ndarray  # (event, mode), orthonormal and with zero mean
    probes: np.ndarray  # (event, probe)


class _EventBlock(NamedTuple):
    events: slice
    values: np.ndarray  # (event, point)


class _FieldOperands(NamedTuple):
    weights: sparse.csr_array  # (row, point)
    blocks: Iterator[_EventBlock]


def rank_candidates(fields: list[xr.Variable], pool: CandidatePool, targets: PlacementTargets, count: int) -> Ranking:
    """Select the gauges that most reduce the posterior variance of the targets, one at a time.

    Args:
        fields: The snapshots of each field on (event, point), in the order of the state vector. They may be lazy.
        pool: The installed gauges and the candidates.
        targets: The quantities to estimate.
        count: The number of gauges to select.

    Raises:
        InputError: If the targets are constant, or the snapshots are not finite.
    """
    rng = np.random.default_rng(0)
    gauge_count = len(pool.noise)
    sampled = np.sort(rng.choice(gauge_count, min(gauge_count, MAX_SAMPLED_CANDIDATES), replace=False))
    stacked_matrix = sparse.vstack([targets.output_matrix, pool.observation_matrix[sampled]], "csr")
    values = _evaluate_centred_outputs(fields, stacked_matrix)
    # These are views, so that normalising them also normalises `values`.
    target_values, sampled_readings = np.split(values, [len(targets.group_indices)])
    _normalise_groups(target_values, targets.group_indices)
    _normalise_groups(sampled_readings, pool.kind_indices[sampled])
    if not target_values.any():
        raise InputError("the targets are the same in every snapshot, so no gauge can reduce their variance")

    mode_count = max(MIN_MODES, 2 * (pool.installed_count + count))
    modes, probes = _compute_event_basis(values, mode_count, rng)
    projections = _project_outputs(fields, pool.observation_matrix, np.hstack([modes, probes]))
    gauge_loadings, probe_loadings = np.split(projections, [modes.shape[1]], axis=1)
    noise = _compute_effective_noise(pool, gauge_loadings, probe_loadings)
    target_loadings = (target_values @ modes.astype(target_values.dtype)).astype(float)
    return _select_gauges(
        gauge_loadings / noise[:, None], target_loadings.T @ target_loadings, pool.installed_count, count
    )


def _select_gauges(A: np.ndarray, W: np.ndarray, installed_count: int, count: int) -> Ranking:
    """Run the greedy selection. W is scaled so that the prior variance, including its truncated part, is 1."""
    covariance = np.eye(len(W))
    variances = [1.0]
    selected: list[int] = []
    signal_variances = np.einsum("gm,gm->g", A, A)  # aᵀΣa
    weighted_variances = np.einsum("gm,gm->g", A @ W, A)  # aᵀΣWΣa
    for step in range(installed_count + count):
        reductions = weighted_variances / (1 + signal_variances)
        reductions[selected] = -np.inf
        gauge = step if step < installed_count else int(reductions.argmax())
        selected.append(gauge)
        v = covariance @ A[gauge]
        v /= np.sqrt(1 + v @ A[gauge])
        reduction = v @ W @ v
        projections = A @ v
        weighted_projections = A @ (covariance @ (W @ v))
        signal_variances -= projections**2
        weighted_variances += projections * (projections * reduction - 2 * weighted_projections)
        covariance -= np.outer(v, v)
        variances.append(variances[-1] - reduction)
    return Ranking(np.array(selected[installed_count:]), np.sqrt(np.maximum(variances[installed_count:], 0)))


def _normalise_groups(values: np.ndarray, group_indices: np.ndarray) -> None:
    """Scale the rows in place, so that the non-constant groups have equal sums of squares that total 1."""
    squares = np.bincount(group_indices, np.einsum("fe,fe->f", values, values, dtype=float))
    norms = np.sqrt(np.where(squares > 0, squares * np.count_nonzero(squares), 1))
    values /= norms[group_indices, None]


def _compute_event_basis(values: np.ndarray, mode_count: int, rng: np.random.Generator) -> _EventBasis:
    """Approximate the leading right singular vectors of `values` by randomised subspace iteration."""
    event_count = values.shape[1]
    test_matrix = rng.standard_normal((event_count, mode_count), values.dtype)
    # NumPy's QR is used because SciPy's has a second thread pool, which would contend with that of the products.
    sketch = np.linalg.qr(values.T @ (values @ test_matrix)).Q
    leading = values.T @ (values @ sketch)
    # The constant column makes the others orthogonal to the mean.
    columns = np.hstack([np.ones((event_count, 1)), leading, rng.standard_normal((event_count, PROBE_COUNT))])
    modes, probes = np.split(np.linalg.qr(columns).Q[:, 1:], [mode_count], axis=1)
    # The probes are scaled to represent all of the truncated dimensions.
    truncated_count = event_count - 1 - modes.shape[1]
    return _EventBasis(modes, probes * np.sqrt(truncated_count / max(probes.shape[1], 1)))


def _compute_effective_noise(pool: CandidatePool, gauge_loadings: np.ndarray, probe_loadings: np.ndarray) -> np.ndarray:
    """Return the standard deviation of each gauge's noise and truncation error combined."""
    truncated_variance = np.einsum("gp,gp->g", probe_loadings, probe_loadings)
    variance = np.einsum("gm,gm->g", gauge_loadings, gauge_loadings) + truncated_variance
    assumed_variance = ASSUMED_NOISE**2 * np.bincount(pool.kind_indices, variance) / np.bincount(pool.kind_indices)
    sensor_variance = np.where(np.isnan(pool.noise), assumed_variance[pool.kind_indices], pool.noise**2)
    noise_variance = np.maximum(sensor_variance + truncated_variance, MIN_RELATIVE_NOISE**2 * variance)
    return np.sqrt(np.where(variance > 0, noise_variance, 1))


def _evaluate_centred_outputs(fields: list[xr.Variable], matrix: sparse.csr_array) -> np.ndarray:
    """Apply `matrix` to every snapshot and subtract the mean of each row, giving shape (row, event)."""
    values = np.zeros((matrix.shape[0], fields[0].shape[0]), np.float32)
    for weights, blocks in _iter_field_operands(fields, matrix):
        rows = np.flatnonzero(np.diff(weights.indptr))
        row_weights = weights[rows].astype(np.float32)
        first_event = None
        for events, block in blocks:
            # Subtracting the first event preserves float32 precision where the mean is far from zero.
            if first_event is None:
                first_event = block[0]
            values[rows, events] += row_weights @ (block - first_event).T.astype(np.float32, order="C")
    values -= values.mean(axis=1, keepdims=True, dtype=float)
    _check_finite(values)
    return values


def _project_outputs(fields: list[xr.Variable], matrix: sparse.csr_array, directions: np.ndarray) -> np.ndarray:
    """Project the outputs of `matrix` on the (event, direction) `directions`, giving shape (row, direction).

    The projections are scaled so that, over a complete orthonormal basis, their squares sum to each row's variance.
    """
    field_weights = []
    field_projections = []
    for weights, blocks in _iter_field_operands(fields, matrix):
        field_weights.append(weights)
        field_projections.append(sum(block.T @ directions[events].astype(block.dtype) for events, block in blocks))
    projections = sparse.hstack(field_weights, "csr") / np.sqrt(len(directions) - 1) @ np.vstack(field_projections)
    _check_finite(projections)
    return projections


def _iter_field_operands(fields: list[xr.Variable], matrix: sparse.csr_array) -> Iterator[_FieldOperands]:
    """For each field that `matrix` uses, yield its columns of `matrix` and the matching values."""
    point_count = fields[0].shape[1]
    for index, field in enumerate(fields):
        weights = matrix[:, index * point_count : (index + 1) * point_count]
        used_points = np.unique(weights.indices)
        if not used_points.size:
            continue
        # Gathering columns is slower than multiplying by zeros, unless most points are unused.
        if 2 * used_points.size < point_count:
            yield _FieldOperands(weights[:, used_points], _iter_event_blocks(field, used_points))
        else:
            yield _FieldOperands(weights, _iter_event_blocks(field, None))


def _iter_event_blocks(field: xr.Variable, point_indices: np.ndarray | None) -> Iterator[_EventBlock]:
    events_per_block = max(1, BLOCK_VALUES // field.shape[1])
    for start in range(0, field.shape[0], events_per_block):
        events = slice(start, start + events_per_block)
        block = field[events].values
        if point_indices is not None:
            # `take` is three times as fast as fancy indexing.
            block = block.take(point_indices, axis=1)
        yield _EventBlock(events, block.astype(np.result_type(block, np.float32), copy=False))


def _check_finite(values: np.ndarray) -> None:
    if not np.isfinite(values.sum()):
        raise InputError("the snapshots hold a missing or infinite value")
