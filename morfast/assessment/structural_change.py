"""Detection of structural change by a score test on the residuals of a principal component analysis (PCA).

Traffic changes the amplitudes of the response patterns, whereas a change of the structure changes the patterns. The
reference period gives a principal subspace. On an unchanged structure, under any traffic, the residual outside that
subspace does not follow the load. Each hypothesis predicts how it would: either one gauge changed its gain, or all the
gauges correlated with it changed together, as those on a weakened member do. The statistics are additive over time,
so a small change is detected eventually, by the sequential test of `change_detection`.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from morfast.assessment.pair_weights import (
    EPSILON,
    MAX_PRINCIPAL_COMPONENTS,
    MIN_SIGNAL_TO_NOISE,
    fit_pair_scores,
)
from morfast.assessment.reference_model import ReferenceModel
from morfast.assessment.segmentation import GaugeMask, Passages, compute_covariance, compute_passage_power

# These are the stored indices of the two kinds of hypothesis. There is one hypothesis of each kind for each gauge.
GAUGE = 0
MEMBER = 1
HYPOTHESIS_KINDS = (GAUGE, MEMBER)

PRINCIPAL_VARIANCE_FRACTION = 0.97
"""The principal subspace is the smallest that explains this fraction of the reference variance."""
MEMBER_CORRELATION_EXPONENT = 10
"""A gauge participates in a member's change as this power of its correlation with the member's gauge."""
OPTIMISM_PASSAGE_COUNT = 20
"""The reference's standard error is estimated in sample, which understates it by this number over its passage count."""
MIN_LOAD_DISSIMILARITY = 0.1
"""Ordinary changes of traffic, and a weakened member, give this dissimilarity from the reference's loads."""
PASSAGE_DISSIMILARITY = 0.4
"""Sampling adds this dissimilarity, divided by the square root of the number of passages."""
POWER_NORMALISATION_OFFSET = 1.5
"""This is added to a passage's relative power before normalising by it, so that weak passages do not amplify noise."""
MIN_INFORMATION_FRACTION = 0.1
"""A component that serves to cancel scatter has negative information, so this fraction of the rest is a floor."""


class ScoreStatistic(IntEnum):
    """The stored index of each additive statistic."""

    SCORE = 0
    INFORMATION = 1
    SCORE_VARIANCE = 2
    REFERENCE_ERROR = 3
    """The standard error from the reference period and from loads unlike it. Blocks share it, so it adds linearly."""
    PASSAGE_COUNT = 4
    GAUGE_PASSAGE_COUNT = 5
    """The passage count times the effective number of gauges that the hypothesis changes."""


class _ScoreTerms(NamedTuple):
    """Every array has one element for each hypothesis, with the GAUGE hypotheses first."""

    score: NDArray
    information: NDArray
    score_variance: NDArray


class SubspaceChangeDetector:
    """Computes the score statistics of blocks of passages against the reference period.

    Args:
        reference: The model of the healthy structure.
        gauges: The gauges to use, which must have worked in the reference period.
    """

    def __init__(self, reference: ReferenceModel, gauges: GaugeMask) -> None:
        self.reference = reference
        self.gauges = gauges
        passages = reference.passages[..., gauges]
        power = compute_passage_power(passages)
        self._typical_power = float(np.average(power, weights=power))
        normalised = self._normalise_power(passages)
        covariance = compute_covariance(normalised)
        gauge_count = len(covariance)

        eigenvalues, eigenvectors = np.linalg.eigh(covariance)
        variances = eigenvalues[::-1]
        components = eigenvectors[:, ::-1]
        required_count = 1 + int(np.searchsorted(np.cumsum(variances), PRINCIPAL_VARIANCE_FRACTION * variances.sum()))
        principal_count = min(required_count, MAX_PRINCIPAL_COMPONENTS, gauge_count - 1)
        self._components = components
        products = self._compute_products(normalised)
        overlaps = components.T[:MAX_PRINCIPAL_COMPONENTS, None] * components.T

        # Each column is one hypothesis: the relative change of every gauge.
        correlation = covariance / np.sqrt(np.outer(covariance.diagonal(), covariance.diagonal()))
        members = np.abs(correlation) ** MEMBER_CORRELATION_EXPONENT
        self._hypotheses = np.hstack([np.eye(gauge_count), members])
        # Element [a, b, h] is the weight of the product of components a and b in the score of hypothesis h.
        self._pair_scores, leverages = fit_pair_scores(variances, principal_count, overlaps, members, products)
        # A change h of the gains moves the mean of that product by the variance of a, times overlaps[a, b] @ h.
        self._component_information = (self._pair_scores * (overlaps @ self._hypotheses)).sum(axis=1)
        expected_products = variances[:MAX_PRINCIPAL_COMPONENTS, None, None] * overlaps
        self._gain_information = np.tensordot(expected_products, self._pair_scores, ((0, 1), (0, 1)))

        # The weights were fitted to these passages, so their scatter is corrected to that of later ones.
        corrections = 1 / (1 - leverages[:, None])
        terms = self._compute_score_terms(products, corrections)
        self._variances = variances
        self._reference_covariance = self._compute_reference_covariance(products, corrections)
        self._variance_per_information = terms.score_variance / terms.information
        self._passage_deviation = np.sqrt(terms.score_variance * len(passages)) / terms.information
        is_signal = variances[:MAX_PRINCIPAL_COMPONENTS] > MIN_SIGNAL_TO_NOISE * variances[-1]
        self._signal_variances = variances[: max(1, is_signal.sum())]
        # Other loads cannot bias a residual that is only noise.
        self._residual_load_fraction = 1 - variances[-1] / (variances[principal_count:].mean() + EPSILON)

    def compute_statistics(self, readings: Passages) -> NDArray[np.float64]:
        """Compute the additive statistics of one block, shape (ScoreStatistic, hypothesis kind, gauge)."""
        statistics = create_empty_statistics(len(self.gauges))
        loaded = self.reference.select_loaded_passages(readings, self.gauges)
        if not len(loaded):
            return statistics
        normalised = self._normalise_power(loaded)
        terms = self._compute_score_terms(self._compute_products(normalised))
        variances = np.square(normalised @ self._components).mean(axis=(0, 1))
        load_bias = self._estimate_load_bias(variances, len(loaded)) * terms.information
        systematic_error = np.hypot(self._compute_reference_error(variances) * len(loaded), load_bias)
        # A change inflates the block's own variance, and the reference's variance misses unusual loads.
        pooled_variance = (terms.score_variance + self._variance_per_information * terms.information) / 2
        values_by_statistic = {
            ScoreStatistic.SCORE: terms.score,
            ScoreStatistic.INFORMATION: terms.information,
            ScoreStatistic.SCORE_VARIANCE: pooled_variance,
            ScoreStatistic.REFERENCE_ERROR: systematic_error,
            ScoreStatistic.PASSAGE_COUNT: np.full(len(terms.score), len(loaded)),
            ScoreStatistic.GAUGE_PASSAGE_COUNT: self._hypotheses.sum(axis=0) * len(loaded),
        }
        for statistic, values in values_by_statistic.items():
            statistics[statistic][:, self.gauges] = values.reshape(len(HYPOTHESIS_KINDS), -1)
        return statistics

    def compute_cross_sensitivity(self) -> NDArray[np.float64]:
        """Compute each hypothesis's expected score over that of one gauge, when only that gauge has changed.

        Returns:
            The ratios, shape (changed gauge, hypothesis kind, gauge). They are zero for a gauge that is not used.
        """
        ratios = self._gain_information / (self._gain_information.diagonal()[:, None] + EPSILON)
        sensitivity = np.zeros((len(self.gauges), len(HYPOTHESIS_KINDS), len(self.gauges)))
        indices = np.ix_(self.gauges, HYPOTHESIS_KINDS, self.gauges)
        sensitivity[indices] = ratios.reshape(len(ratios), len(HYPOTHESIS_KINDS), -1)
        return sensitivity

    def _normalise_power(self, passages: Passages) -> NDArray:
        """Scale the passages to a similar power, so that the few heaviest vehicles do not dominate."""
        relative_power = compute_passage_power(passages) / self._typical_power
        return passages / np.sqrt(relative_power + POWER_NORMALISATION_OFFSET)[:, None, None]

    def _compute_reference_covariance(self, products: NDArray, corrections: NDArray) -> NDArray:
        """Compute the covariance of the mean scores of the leading components, shape (hypothesis, leading, leading)."""
        passage_count = len(products)
        scores = (products.transpose(1, 0, 2) @ self._pair_scores * corrections).transpose(2, 0, 1).copy()
        optimism = 1 + OPTIMISM_PASSAGE_COUNT / passage_count
        return scores @ scores.mT * (optimism / passage_count) ** 2

    def _compute_reference_error(self, variances: NDArray) -> NDArray:
        """Compute the standard error that the reference gives one passage's score, from the components' `variances`.

        The error of a component's direction adds to the score in proportion to its variance above the noise. So it
        matters most when the block's loads excite a component that those of the reference barely did.
        """
        leading = slice(self._reference_covariance.shape[-1])
        ratios = (variances - variances[-1])[leading] / (self._variances - self._variances[-1] + EPSILON)[leading]
        return np.sqrt(np.abs(self._reference_covariance @ ratios @ ratios))

    def _compute_products(self, passages: NDArray) -> NDArray:
        """Sum the products of the components' amplitudes over each passage, shape (passage, leading, component)."""
        amplitudes = passages @ self._components
        return amplitudes[..., :MAX_PRINCIPAL_COMPONENTS].mT @ amplitudes

    def _estimate_load_bias(self, variances: NDArray, passage_count: int) -> NDArray:
        """Estimate the standard error that loads unlike the reference's add to each hypothesis, such as slow traffic.

        They divide their variance among the leading components in other proportions, which a change of a member alters
        little. The dissimilarity is the standard deviation of the logarithms of those variance ratios.
        """
        dissimilarity = np.log(variances[: len(self._signal_variances)] / self._signal_variances + EPSILON).std()
        tolerance = MIN_LOAD_DISSIMILARITY + PASSAGE_DISSIMILARITY / np.sqrt(passage_count)
        return max(dissimilarity - tolerance, 0) * self._residual_load_fraction * self._passage_deviation

    def _compute_score_terms(self, products: NDArray, corrections: NDArray | float = 1.0) -> _ScoreTerms:
        """Regress the PCA residual on each hypothesis's prediction of it, with a cluster-robust variance."""
        passage_count = len(products)
        passage_scores = np.tensordot(products, self._pair_scores) * corrections
        square_sums = products.sum(axis=0).diagonal()
        min_information = MIN_INFORMATION_FRACTION * square_sums @ np.maximum(self._component_information, 0)
        information = np.maximum(square_sums @ self._component_information, min_information) + EPSILON
        bessel_correction = 1 + 1 / max(passage_count - 1, 1)
        score_variance = passage_scores.var(axis=0) * passage_count * bessel_correction
        return _ScoreTerms(passage_scores.sum(axis=0), information, score_variance)


def create_empty_statistics(gauge_count: int) -> NDArray[np.float64]:
    """Create the statistics of no passages, shape (ScoreStatistic, hypothesis kind, gauge)."""
    return np.zeros((len(ScoreStatistic), len(HYPOTHESIS_KINDS), gauge_count))
