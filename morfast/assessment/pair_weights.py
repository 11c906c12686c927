"""The weights that turn products of principal components into the scores of `structural_change`."""

import numpy as np
from numpy.typing import NDArray

MAX_PRINCIPAL_COMPONENTS = 8
"""A change within the principal subspace is undetectable, so the dimension of that subspace is limited."""
MIN_PAIR_VARIANCE_RATIO = 4
"""Two components of similar variance mix when traffic changes, so a local pair's variances differ by this factor."""
MIN_SIGNAL_TO_NOISE = 10
"""The leading component of a local pair has this multiple of the least variance, or a change of noise would bias it."""
LOCAL_VARIANCE_EXPONENT = 3
"""A local pair's weight falls as this power of its residual variance, which is mostly lateral scatter of loads."""
GAIN_WEIGHT = 0.3
"""The standard deviation of the score of the principal pairs, relative to that of the local pairs."""
LONG_WAVE_VARIANCE_FRACTION = 0.9
"""The components that explain this fraction of the variance are the long waves, in which a member sheds its change."""
MEMBER_LONG_WAVE_WEIGHT = 0.1
"""The `long_wave_weight` of a member's score. A gauge's gain shows in the long waves in full."""
MIN_SHRINKAGE = 0.3
"""This is added to the diagonal of the pairs' correlation matrix, because later traffic scatters in other ways."""
SHRINKAGE_PER_PAIR = 3
"""So is this multiple of the number of pairs over the number of passages, for the matrix's sampling error."""
MAX_DECORRELATED_PAIRS = 256
"""A reference has too few passages to estimate the correlations of more pairs, so these keep their own weights."""
EPSILON = 1e-12
"""This is added to denominators that are zero for a gauge with no data."""


def fit_pair_scores(
    variances: NDArray, principal_count: int, overlaps: NDArray, members: NDArray, products: NDArray
) -> tuple[NDArray, NDArray]:
    """Fit the weight of each product of two components in the score of each hypothesis.

    Args:
        variances: The variances of the components in descending order, in units of the noise variance.
        principal_count: The dimension of the principal subspace.
        overlaps: The product of the two components' elements at each gauge, shape (leading, component, gauge).
        members: The relative change of every gauge under each member's hypothesis, shape (gauge, member).
        products: The products in the reference period, shape (passage, leading, component).

    Returns:
        The weights, shape (leading, component, hypothesis), with the gauges' hypotheses before the members'. And the
        leverage of each passage: its score would be 1 / (1 - leverage) times as large, fitted without it.
    """
    gauge_weights = _compute_pair_weights(variances, principal_count)
    member_weights = _compute_pair_weights(variances, principal_count, MEMBER_LONG_WAVE_WEIGHT)
    gauge_scores, _ = _decorrelate_pair_scores(gauge_weights, overlaps, products)
    member_scores, leverages = _decorrelate_pair_scores(member_weights, overlaps, products)
    scores = np.concatenate([gauge_scores, member_scores @ members], axis=-1)
    responses = np.concatenate([overlaps, overlaps @ members], axis=-1)
    shifts = variances[: len(overlaps), None, None] * responses

    def compute_variance_per_information(pair_scores: NDArray) -> NDArray:
        variance = np.tensordot(products, pair_scores).var(axis=0) + EPSILON
        return variance / (np.abs((pair_scores * shifts).sum(axis=(0, 1))) + EPSILON)

    # A change is attributed by the sums of squares that the hypotheses explain, so these need a common scale.
    common_scale = compute_variance_per_information(gauge_weights[..., None] * responses)
    return scores * common_scale / compute_variance_per_information(scores), leverages


def _compute_pair_weights(variances: NDArray, principal_count: int, long_wave_weight: float = 1.0) -> NDArray:
    """Weight the products of each leading component with each component, shape (leading component, component).

    A change of gain shows best in the products of the principal components with the residual ones. A weakened member
    sheds load to its neighbours, which cancels most of that. It cannot shed the local strain under an axle, which is
    in the minor components, so their products with the components that traffic excites least are also weighted.

    Args:
        variances: The variances of the components in descending order, in units of the noise variance.
        principal_count: The dimension of the principal subspace.
        long_wave_weight: The relative weight of a local pair whose leading component is a long wave.
    """
    indices = np.arange(len(variances))
    leading_variances = np.maximum(variances[:MAX_PRINCIPAL_COMPONENTS, None], EPSILON)
    is_residual = indices >= principal_count
    # Adding the noise variance, which is 1, bounds the weight of a component with almost no variance.
    residual_variances = variances + 1
    gain_weights = ~is_residual[:MAX_PRINCIPAL_COMPONENTS, None] * is_residual / residual_variances
    min_leading_variances = np.maximum(
        MIN_PAIR_VARIANCE_RATIO * residual_variances, MIN_SIGNAL_TO_NOISE * variances[-1]
    )
    is_local_pair = is_residual & (leading_variances > min_leading_variances)
    local_weights = is_local_pair / np.sqrt(leading_variances) / residual_variances**LOCAL_VARIANCE_EXPONENT
    is_long_wave = np.cumsum(variances) - variances < LONG_WAVE_VARIANCE_FRACTION * variances.sum()
    local_weights[is_long_wave[:MAX_PRINCIPAL_COMPONENTS]] *= long_wave_weight

    def normalise_weights(weights: NDArray) -> NDArray:
        return weights / (np.sqrt(np.sum(weights**2 * leading_variances * np.abs(variances))) + EPSILON)

    return normalise_weights(local_weights) + GAIN_WEIGHT * normalise_weights(gain_weights)


def _decorrelate_pair_scores(weights: NDArray, overlaps: NDArray, products: NDArray) -> tuple[NDArray, NDArray]:
    """Combine the pairs by generalised least squares, so that the scatter which they share cancels.

    A vehicle that is off its lane's centre moves many products at once, in other proportions than a member's change.
    `weights` suit pairs that are uncorrelated. The results are the scores of each gauge's gain, and the leverages.
    """
    pair_scores = weights[..., None] * overlaps
    is_used = (weights > 0) & (products.std(axis=0) > EPSILON)
    passage_count = len(products)
    pair_count = np.count_nonzero(is_used)
    if pair_count > MAX_DECORRELATED_PAIRS:
        return pair_scores, np.zeros(passage_count)
    deviations = products[:, is_used].std(axis=0)[:, None]
    standardised = products[:, is_used] / deviations.T / np.sqrt(passage_count)
    shrinkage = MIN_SHRINKAGE + SHRINKAGE_PER_PAIR * pair_count / passage_count
    precision = np.linalg.inv(standardised.T @ standardised + shrinkage * np.eye(pair_count))
    pair_scores[is_used] = precision @ (pair_scores[is_used] * deviations) / deviations
    return pair_scores, (standardised @ precision * standardised).sum(axis=1)
