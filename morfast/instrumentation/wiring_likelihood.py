"""Maximum-likelihood search for the assignment of logger columns and signs to gauges.

Readings are modelled as zero-mean Gaussian with the second moments of the source. A correction is accepted only if
its gain in likelihood is large relative to the remaining residual.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np

MIN_LOG_LIKELIHOOD_GAIN = 1.0
SMALL_SAMPLE_PENALTY = 12.0
"""With n independent load patterns, a correction must gain this divided by n in addition, per frame."""
MIN_CORRELATION = 0.5
"""Above this correlation with its leave-one-out prediction, a gauge is consistent with the others."""
MIN_COST_DECREASE = 0.1
MAX_SUSPECT_GAUGES = 24
TINY = 1e-300
"""This is added to denominators, so that a gauge with no signal causes no division by zero."""


@dataclass(frozen=True)
class WiringHypothesis:
    """Gauge i is logged in column `columns[i]`, multiplied by `gains[i]`."""

    columns: np.ndarray
    gains: np.ndarray

    def correct_moments(self, second_moments: np.ndarray) -> np.ndarray:
        """Convert the (column, column) second moments of the readings to those of the gauges."""
        return second_moments[np.ix_(self.columns, self.columns)] / np.outer(self.gains, self.gains)

    def flip_signs(self, gauges: list[int] | np.ndarray) -> WiringHypothesis:
        """Return a copy with the gains of `gauges`, given as indices or as a mask, negated."""
        gains = self.gains.copy()
        gains[gauges] *= -1
        return WiringHypothesis(self.columns, gains)

    def swap_columns(self, first: int, second: int) -> WiringHypothesis:
        """Return a copy in which two gauges exchange their columns, and both have a gain of 1.

        Args:
            first: The index of one gauge.
            second: The index of the other.
        """
        columns = self.columns.copy()
        columns[[first, second]] = self.columns[[second, first]]
        gains = self.gains.copy()
        gains[[first, second]] = 1
        return WiringHypothesis(columns, gains)


class LeaveOneOutAgreement(NamedTuple):
    """A comparison of each gauge with its prediction from the other gauges. All arrays have shape (gauge,).

    Attributes:
        slope: The regression coefficient of the reading on the prediction.
        correlation: Their uncentred correlation.
        residual_power: The mean squared residual, divided by its expected value.
        predicted_power: The mean squared prediction, divided by that same expected value.
    """

    slope: np.ndarray
    correlation: np.ndarray
    residual_power: np.ndarray
    predicted_power: np.ndarray


class _Reversal(NamedTuple):
    """A hypothesis in which the correction to `gauges` is undone."""

    gauges: list[int]
    hypothesis: WiringHypothesis


class WiringLikelihood:
    """The likelihood of the observed second moments under the expected ones, as a function of the wiring.

    Args:
        observed: The second moments of the readings, shape (column, column).
        expected: Those of correctly wired gauges, shape (gauge, gauge).
    """

    def __init__(self, observed: np.ndarray, expected: np.ndarray) -> None:
        self._observed = observed
        self._expected = expected
        # Gauges differ by orders of magnitude, so the matrix is equilibrated before it is inverted.
        rms = np.sqrt(expected.diagonal())
        scale = np.outer(rms, rms)
        self._precision = np.linalg.inv(expected / scale) / scale

    def find_best_hypothesis(self, initial: WiringHypothesis) -> WiringHypothesis:
        """Search for sign errors and swaps, starting from `initial`, and retain only the significant ones."""
        # Many reversed gauges form a local minimum for single flips, so a second search starts with all flipped.
        starts = (initial, initial.flip_signs(self._find_opposed_gauges(initial)))
        best = min(map(self._minimise_cost, starts), key=self._compute_cost)
        return self._prune_corrections(best)

    def compute_threshold(self, hypothesis: WiringHypothesis) -> float:
        """Return the gain in log-likelihood per frame that makes a correction significant.

        It rises as the effective rank of the readings falls, because a few load patterns, however often they recur,
        can make healthy gauges appear swapped.
        """
        whitened = self._precision @ hypothesis.correct_moments(self._observed)
        penalty = SMALL_SAMPLE_PENALTY * np.vdot(whitened, whitened.T) / (np.trace(whitened) ** 2 + TINY)
        return MIN_LOG_LIKELIHOOD_GAIN + penalty

    def compute_agreement(self, hypothesis: WiringHypothesis) -> LeaveOneOutAgreement:
        """Compare each corrected gauge with its linear prediction from the others."""
        moments = hypothesis.correct_moments(self._observed)
        residual_precision = self._precision.diagonal()
        regression = np.eye(len(moments)) - self._precision / residual_precision[:, None]
        cross_moment = np.einsum("ij,ij->i", regression, moments)
        predicted_moment = np.einsum("ij,ij->i", regression @ moments, regression) + TINY
        return LeaveOneOutAgreement(
            slope=cross_moment / predicted_moment,
            correlation=cross_moment / np.sqrt(predicted_moment * moments.diagonal() + TINY),
            residual_power=(moments.diagonal() - 2 * cross_moment + predicted_moment) * residual_precision,
            predicted_power=predicted_moment * residual_precision,
        )

    def _compute_negative_log_likelihood(self, hypothesis: WiringHypothesis) -> float:
        """Return the value per frame, up to a constant."""
        quadratic_form = np.vdot(self._precision, hypothesis.correct_moments(self._observed))
        return float(quadratic_form / 2 + np.log(np.abs(hypothesis.gains)).sum())

    def _compute_cost(self, hypothesis: WiringHypothesis) -> float:
        swapped_count = np.sum(hypothesis.columns != np.arange(len(hypothesis.columns)))
        return self._compute_negative_log_likelihood(hypothesis) + MIN_LOG_LIKELIHOOD_GAIN / 2 * swapped_count

    def _find_opposed_gauges(self, hypothesis: WiringHypothesis) -> np.ndarray:
        """Partition the gauges by sign with the leading eigenvector, and return a mask of the smaller part."""
        product = hypothesis.correct_moments(self._observed) * self._expected
        sign_agreement = product / np.sqrt(np.outer(product.diagonal(), product.diagonal()) + TINY)
        is_negative = np.linalg.eigh(sign_agreement).eigenvectors[:, -1] < 0
        return is_negative if is_negative.mean() <= 0.5 else ~is_negative

    def _minimise_cost(self, hypothesis: WiringHypothesis) -> WiringHypothesis:
        """Apply the best single flip or swap until none decreases the cost."""
        while True:
            best = min(self._iter_neighbours(hypothesis), key=self._compute_cost)
            is_improvement = self._compute_cost(best) < self._compute_cost(hypothesis) - MIN_COST_DECREASE
            if not is_improvement:
                return hypothesis
            hypothesis = best

    def _iter_neighbours(self, hypothesis: WiringHypothesis) -> Iterator[WiringHypothesis]:
        # Gauges with a unit error rank first, because a swap of unlike gauges has the same symptom.
        has_unit_error = np.abs(hypothesis.gains) != 1
        priorities = self.compute_agreement(hypothesis).residual_power + np.where(has_unit_error, 1e9, 0)
        suspects = np.argsort(-priorities)[:MAX_SUSPECT_GAUGES]
        for gauge in suspects:
            yield hypothesis.flip_signs([gauge])
        for first, second in combinations(suspects, 2):
            yield hypothesis.swap_columns(first, second)

    def _prune_corrections(self, hypothesis: WiringHypothesis) -> WiringHypothesis:
        """Undo the least significant correction until all remaining ones are significant (backward elimination)."""
        while True:
            agreement = self.compute_agreement(hypothesis)
            reversals = _list_reversals(hypothesis)
            scores = [self._score_correction(hypothesis, reversal, agreement) for reversal in reversals]
            if min(scores, default=np.inf) > self.compute_threshold(hypothesis):
                return hypothesis
            hypothesis = reversals[np.argmin(scores)].hypothesis

    def _score_correction(
        self, hypothesis: WiringHypothesis, reversal: _Reversal, agreement: LeaveOneOutAgreement
    ) -> float:
        """Return a correction's gain in log-likelihood, relative to the residual that remains after it."""
        is_consistent = agreement.correlation[reversal.gauges].max() > MIN_CORRELATION
        if not is_consistent:
            return 0.0
        uncorrected = self._compute_negative_log_likelihood(reversal.hypothesis)
        corrected = self._compute_negative_log_likelihood(hypothesis)
        residual_power = max(1, np.median(agreement.residual_power), *agreement.residual_power[reversal.gauges])
        return (uncorrected - corrected) / residual_power


def _list_reversals(hypothesis: WiringHypothesis) -> list[_Reversal]:
    flipped_gauges = np.flatnonzero(hypothesis.gains < 0).tolist()
    reversals = [_Reversal([gauge], hypothesis.flip_signs([gauge])) for gauge in flipped_gauges]
    for gauge, column in enumerate(hypothesis.columns):
        if gauge != column:
            reversals.append(_Reversal([gauge, column], hypothesis.swap_columns(gauge, column)))
    return reversals
