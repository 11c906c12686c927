"""Covariance-driven stochastic subspace identification with canonical variate weighting.

    H = E[y₊ y₋ᵀ],    L₊⁻¹ H L₋⁻ᵀ = U S Vᵀ,    O = L₊ U,    O↑ A = O↓

y₊ stacks the future samples and y₋ the past ones, and L₊ and L₋ are the Cholesky factors of their covariances. S holds
canonical correlations, which depend on no unit and whose level in noise is known. The least-squares problems for A
are nested, so one QR decomposition serves every model order.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

DIAGONAL_LOADING = 1e-5
"""The variance of white noise that is added to channels of unit variance. It limits the dynamic range to 50 dB."""


@dataclass(frozen=True)
class Subspace:
    """The decomposition that all model orders share.

    Attributes:
        channel_count: The size of a block of the Hankel matrix.
        canonical_correlations: The diagonal of S.
        observability: O, on (future sample, state).
        instruments: L₋⁻ᵀ V S⁻¹, on (past sample, state), so that O = H · instruments.
        triangular_factor: R of the QR decomposition of the weighted O↑.
        shift_projector: Qᵀ times the weighting, on (state, row of O↑).
    """

    channel_count: int
    canonical_correlations: np.ndarray
    observability: np.ndarray
    instruments: np.ndarray
    triangular_factor: np.ndarray
    shift_projector: np.ndarray


@dataclass(frozen=True)
class Realisation:
    """The model of one order in modal coordinates.

    Attributes:
        eigenvalues: The eigenvalues of A.
        shapes: The shapes on (pole, channel).
        instruments: On (pole, past sample). H times a row is that pole's column of the modal observability matrix.
        left_inverse: On (pole, row of O↑), the weighted left inverse of the modal O↑.
        strengths: The norm of the smallest change of the weighted Hankel matrix that removes each pole.
    """

    eigenvalues: np.ndarray
    shapes: np.ndarray
    instruments: np.ndarray
    left_inverse: np.ndarray
    strengths: np.ndarray


def build_hankel_matrix(correlations: np.ndarray) -> np.ndarray:
    """Arrange `correlations` on (lag, channel, channel), for lags 0 to 2p − 1, as p × p blocks R(i + j + 1)."""
    rows = np.arange(len(correlations) // 2)
    return _join_blocks(correlations[rows[:, None] + rows + 1])


def build_toeplitz_matrix(correlations: np.ndarray) -> np.ndarray:
    """Arrange the first half of `correlations` as the blocks R(i − j), which is the covariance of the future."""
    rows = np.arange(len(correlations) // 2)
    lags = rows[:, None] - rows
    blocks = correlations[np.abs(lags)]
    return _join_blocks(np.where((lags >= 0)[..., None, None], blocks, blocks.swapaxes(2, 3)))


def decompose_correlations(correlations: np.ndarray, hankel: np.ndarray) -> Subspace:
    """Decompose `hankel`, weighted by the covariances of past and future that `correlations` give."""
    channel_count = correlations.shape[1]
    loading = DIAGONAL_LOADING * np.eye(len(hankel))
    future_factor = np.linalg.cholesky(build_toeplitz_matrix(correlations) + loading)
    past_factor = np.linalg.cholesky(build_toeplitz_matrix(correlations.swapaxes(1, 2)) + loading)
    future_weight = linalg.solve_triangular(future_factor, np.eye(len(hankel)), lower=True)
    past_weight = linalg.solve_triangular(past_factor, np.eye(len(hankel)), lower=True)
    left, singular_values, right = np.linalg.svd(future_weight @ hankel @ past_weight.T)

    max_order = 2 * (len(hankel) - channel_count) // 3
    # The weight is triangular, so its leading block turns O↑ into the leading rows of U.
    orthogonal, triangular = np.linalg.qr(left[:-channel_count, :max_order])
    return Subspace(
        channel_count=channel_count,
        canonical_correlations=singular_values[:max_order],
        observability=future_factor @ left[:, :max_order],
        instruments=past_weight.T @ right[:max_order].T / singular_values[:max_order].clip(1e-12),
        triangular_factor=triangular,
        shift_projector=orthogonal.T @ future_weight[:-channel_count, :-channel_count],
    )


def realise_model(subspace: Subspace, order: int) -> Realisation:
    """Solve for the model with `order` states."""
    observability = subspace.observability[:, :order]
    left_inverse = np.linalg.solve(subspace.triangular_factor[:order, :order], subspace.shift_projector[:order])
    eigenvalues, eigenvectors = np.linalg.eig(left_inverse @ observability[subspace.channel_count :])
    left_eigenvectors = np.linalg.inv(eigenvectors)
    scaled_eigenvectors = eigenvectors / subspace.canonical_correlations[:order, None].clip(1e-12)
    return Realisation(
        eigenvalues=eigenvalues.astype(complex),
        shapes=(observability[: subspace.channel_count] @ eigenvectors).T,
        instruments=(subspace.instruments[:, :order] @ eigenvectors).T,
        left_inverse=left_eigenvectors @ left_inverse,
        strengths=1 / (np.linalg.norm(left_eigenvectors, axis=1) * np.linalg.norm(scaled_eigenvectors, axis=0)),
    )


def _join_blocks(blocks: np.ndarray) -> np.ndarray:
    return blocks.transpose(0, 2, 1, 3).reshape(blocks.shape[0] * blocks.shape[2], -1)
