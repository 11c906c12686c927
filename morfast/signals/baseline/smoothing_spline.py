"""A discrete smoothing spline (Whittaker-Henderson smoother) with a smoothing parameter for each group of channels.

The parameter is chosen by restricted maximum likelihood (REML).
"""

import numpy as np
from scipy.linalg import cho_solve_banded, cholesky_banded
from scipy.sparse.csgraph import connected_components

SMOOTHING_PARAMETERS = 10.0 ** np.arange(-1, 7)
"""The candidates for λ, for times in bins. The spline averages over about λ^¼ bins on each side."""
MIN_POINTS = 4
"""The linear trend takes two degrees of freedom, so fewer points leave too few to choose λ."""
MIN_STEP_BINS = 0.25
"""Two times that nearly coincide would make the system singular, so shorter steps are lengthened to this."""
MIN_RESIDUAL = 1e-300
"""This floor keeps the logarithm finite for an exact fit."""
MIN_GROUP_CORRELATION = 0.5
"""Two channels belong to one group if their first differences are at least this correlated, with either sign."""


def fit_smoothing_spline(
    time: np.ndarray, values: np.ndarray, weights: np.ndarray, groups_channels: bool = False
) -> np.ndarray:
    """Find, for each channel y, the function f that minimises Σ w (y − f)² + λ ∫ f″².

    Args:
        time: Ascending times in bins, shape (time,).
        values: The values y, shape (channel, time).
        weights: The weights w, shape (time,).
        groups_channels: Whether correlated channels share one λ. If the values hold a load, they then all remove the
            same part of it, and what remains still has the pattern of a load.

    Returns:
        f at each time, shape (channel, time). With fewer than `MIN_POINTS` times it is `values` itself.
    """
    if len(time) < MIN_POINTS:
        return values
    penalty_bands = _build_curvature_penalty(time)
    # Removing the first value avoids the loss of precision that a large offset would cause.
    offset = values[:, :1]
    observed = (values - offset).T
    groups = _group_correlated_channels(values) if groups_channels else np.arange(len(values))
    best_fit = observed.copy()
    best_score = np.full(len(values), np.inf)
    for smoothing in SMOOTHING_PARAMETERS:
        system_bands = smoothing * penalty_bands
        system_bands[0] += weights
        factor = cholesky_banded(system_bands, lower=True, check_finite=False)
        fit = cho_solve_banded((factor, True), weights[:, None] * observed, check_finite=False)
        penalised_residual = np.maximum(np.einsum("i,ic,ic->c", weights, observed, observed - fit), MIN_RESIDUAL)
        # The score is −2 log likelihood = (n − 2) log(penalised residual / λ) + log det(W + λP).
        score = (len(time) - 2) * np.log(penalised_residual / smoothing) + 2 * np.log(factor[0]).sum()
        score = np.bincount(groups, score)[groups]
        is_better = score < best_score
        best_fit[:, is_better] = fit[:, is_better]
        best_score[is_better] = score[is_better]
    return best_fit.T + offset


def _group_correlated_channels(values: np.ndarray) -> np.ndarray:
    """Return the index of each channel's group. A constant channel is a group of its own."""
    covariance = np.atleast_2d(np.cov(np.diff(values)))
    std = np.sqrt(covariance.diagonal())
    return connected_components(np.abs(covariance) > MIN_GROUP_CORRELATION * np.outer(std, std), directed=False)[1]


def _build_curvature_penalty(time: np.ndarray) -> np.ndarray:
    """Build the lower bands of P, such that fᵀPf approximates ∫ f″² by second divided differences."""
    steps = np.maximum(np.diff(time), MIN_STEP_BINS)
    before = steps[:-1]
    after = steps[1:]
    stencil = np.array([1 / before, -1 / before - 1 / after, 1 / after]) / np.sqrt((before + after) / 2)
    bands = np.zeros((len(stencil), len(time)))
    for column in range(len(stencil)):
        for row in range(column, len(stencil)):
            bands[row - column, column : column + len(before)] += stencil[column] * stencil[row]
    return bands
