"""Least squares for one channel, with its terms chosen by cross-validation on contiguous blocks of rows."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from morfast.trends.terms import LAG_KINDS, Term, TermKind

BLOCK_COUNT = 8
MIN_ROW_COUNT = 6
"""A channel with fewer reference rows has no model."""
MIN_ROWS_PER_COLUMN = 3
RIDGE = 1e-6
"""This penalty, relative to the unit variance of the columns, only keeps collinear columns solvable."""

CHANCE_GAIN_DAYS = 4.0
"""Errors that are correlated over a day let a useless term reduce the held-out squared error by chance, by up to this
number over the number of days. A term is kept if it gains more than that, within `GAIN_BOUNDS`."""
GAIN_BOUNDS = (0.03, 0.5)
AMBIGUOUS_GAIN = 0.1
"""A term that gains more than this, but less than chance could, is dropped but widens the intervals."""
SLOW_GAIN_FACTOR = 5.0
"""`SLOW_KINDS` must gain this many times more, because correlated errors imitate them and they extrapolate furthest."""
SLOW_KINDS = (TermKind.WEEK_LAG, TermKind.SQUARE, TermKind.HIGHER_POWERS, TermKind.SEASON, TermKind.CREEP)

OUTLIER_THRESHOLD = 6.0
"""A row this many robust standard deviations from the fit is a passing load or a fault, and is not fitted."""
OUTLIER_PASS_COUNT = 2
MAD_TO_STD = 1 / float(ndtri(0.75))


class Regression(NamedTuple):
    """The fit of one channel.

    Attributes:
        coefficients: The coefficients, which are zero for dropped terms, shape (column,).
        deviations: Jackknife deviations, scaled so that DᵀD is the coefficients' covariance, shape (block, column).
        form_deviation: The coefficients with the ambiguous terms minus those without, shape (column,).
        held_out_errors: The error of each row under the fit that left out its block, shape (row,).
        forward_error: The root mean square error of fits that saw only earlier blocks.
        blocks: The block of each row, shape (row,).
        is_inlier: Whether each row was fitted, shape (row,).
    """

    coefficients: np.ndarray
    deviations: np.ndarray
    form_deviation: np.ndarray
    held_out_errors: np.ndarray
    forward_error: float
    blocks: np.ndarray
    is_inlier: np.ndarray


class _BlockSums:
    """The normal equations of each block, from which any subset of columns is cross-validated without the rows."""

    def __init__(self, matrix: np.ndarray, values: np.ndarray, blocks: np.ndarray) -> None:
        augmented = np.column_stack([matrix, values])
        bounds = np.searchsorted(blocks, np.arange(blocks[-1] + 2))
        self.sums = np.array([augmented[start:stop].T @ augmented[start:stop] for start, stop in pairwise(bounds)])
        self.total = self.sums.sum(axis=0) + RIDGE * len(values) * np.eye(augmented.shape[1])

    def solve_all(self, columns: np.ndarray) -> np.ndarray:
        return np.linalg.solve(self.total[np.ix_(columns, columns)], self.total[columns, -1])

    def compute_forward_error(self, columns: np.ndarray) -> float:
        """Return the root mean square error of predicting all later blocks from each origin in the second half."""
        indices = np.append(columns, -1)
        later = np.cumsum(self.sums[::-1], axis=0)[: len(self.sums) // 2, indices[:, None], indices]
        _, squared_error = _validate_fits(self.total[indices[:, None], indices], later)
        # The first column is the constant 1, so its sum of squares counts the rows.
        return float(np.sqrt(max(squared_error, 0) / max(later[:, 0, 0].sum(), 1)))

    def cross_validate(self, columns: np.ndarray) -> tuple[np.ndarray, float]:
        """Return the coefficients without each block, and the total held-out squared error."""
        indices = np.append(columns, -1)
        return _validate_fits(self.total[indices[:, None], indices], self.sums[:, indices[:, None], indices])


def _validate_fits(total: np.ndarray, held_out: np.ndarray) -> tuple[np.ndarray, float]:
    """Fit without each held-out set, and return the coefficients and the total squared error on those sets."""
    training = total - held_out
    coefficients = np.linalg.solve(training[:, :-1, :-1], training[:, :-1, -1:])[..., 0]
    weights = np.column_stack([coefficients, -np.ones(len(coefficients))])
    return coefficients, float(np.einsum("bi,bij,bj->", weights, held_out, weights))


def fit_regression(
    matrix: np.ndarray,
    values: np.ndarray,
    terms: Sequence[Term],
    term_indices: np.ndarray,
    is_protected: np.ndarray,
    day_count: int,
) -> Regression:
    """Fit one channel, and drop the terms that held-out blocks do not support, the least plausible first.

    Args:
        matrix: The standardised design matrix in order of time, shape (row, column). Its first column is constant.
        values: The observations, shape (row,). There are at least `MIN_ROW_COUNT`.
        terms: The terms, the most plausible first.
        term_indices: The index of each column's term, or -1 for a column that this channel may not use.
        is_protected: The rows that are never outliers, shape (row,).
        day_count: The number of days that have rows.
    """
    row_count, column_count = matrix.shape
    block_count = min(BLOCK_COUNT, row_count)
    blocks = np.arange(row_count) * block_count // row_count
    level = np.median(values)
    centred = values - level
    columns = np.flatnonzero(term_indices >= 0)[: max(2, row_count // MIN_ROWS_PER_COLUMN)]

    is_inlier = np.ones(row_count, bool)
    sums = _BlockSums(matrix, centred, blocks)
    for _ in range(OUTLIER_PASS_COUNT):
        errors = centred - matrix[:, columns] @ sums.solve_all(columns)
        distances = np.abs(errors - np.median(errors))
        limit = OUTLIER_THRESHOLD * MAD_TO_STD * np.median(distances)
        is_close = (distances <= limit) | is_protected
        if limit == 0 or np.array_equal(is_close, is_inlier) or is_close.sum() < MIN_ROW_COUNT:
            break
        is_inlier = is_close
        sums = _BlockSums(matrix * is_inlier[:, None], centred * is_inlier, blocks)

    min_gains = np.array([_compute_min_gain(term, day_count) for term in terms])
    ambiguous_columns = _drop_terms(sums, columns, terms, term_indices, np.minimum(min_gains, AMBIGUOUS_GAIN))
    columns = _drop_terms(sums, ambiguous_columns, terms, term_indices, min_gains)
    block_coefficients, _ = sums.cross_validate(columns)
    coefficients = np.zeros(column_count)
    coefficients[columns] = sums.solve_all(columns)
    form_deviation = -coefficients
    form_deviation[ambiguous_columns] += sums.solve_all(ambiguous_columns)
    coefficients[0] += level

    deviations = np.zeros((BLOCK_COUNT, column_count))
    jackknife_factor = np.sqrt((block_count - 1) / block_count)
    deviations[:block_count, columns] = jackknife_factor * (block_coefficients - block_coefficients.mean(axis=0))
    held_out_errors = centred - np.einsum("rc,rc->r", matrix[:, columns], block_coefficients[blocks])
    forward_error = sums.compute_forward_error(columns)
    return Regression(coefficients, deviations, form_deviation, held_out_errors, forward_error, blocks, is_inlier)


def _drop_terms(
    sums: _BlockSums, columns: np.ndarray, terms: Sequence[Term], term_indices: np.ndarray, min_gains: np.ndarray
) -> np.ndarray:
    """Return the columns that remain after one pass of backward elimination, the least plausible term first."""
    _, error = sums.cross_validate(columns)
    for index in np.unique(term_indices[columns])[::-1]:
        # The main input always stays, so that the uncertainty of its coefficient widens the intervals.
        if terms[index] in (Term(TermKind.CONSTANT), Term(TermKind.LINEAR, 0)):
            continue
        remaining = columns[term_indices[columns] != index]
        _, reduced_error = sums.cross_validate(remaining)
        if reduced_error <= error * (1 + min_gains[index]):
            columns, error = remaining, reduced_error
    return columns


def _compute_min_gain(term: Term, day_count: int) -> float:
    """Return the fraction by which dropping a term must raise the held-out squared error for it to be kept."""
    chance_gain = float(np.clip(CHANCE_GAIN_DAYS / day_count, *GAIN_BOUNDS))
    if term.kind in SLOW_KINDS:
        return SLOW_GAIN_FACTOR * chance_gain
    # Every structure lags or leads its main thermometer, so any gain will do.
    return 0.0 if term.kind in LAG_KINDS and term.input_index == 0 else chance_gain
