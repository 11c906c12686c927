"""Weighting of the history by regime: a past bin's weight is the probability that it shares the query's state."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from morfast.regimes.features import compute_bin_features
from morfast.regimes.fitting import fit_regimes
from morfast.regimes.hsmm import StateProbabilities, filter_states


class WeightedHistory(NamedTuple):
    """The history's sufficient statistics, weighted for each bin that holds a query.

    Attributes:
        starts: The start of each bin in nanoseconds, shape (bin,).
        sufficient_statistics: The weighted sums, shape (bin, statistic).
    """

    starts: np.ndarray
    sufficient_statistics: np.ndarray


def weight_history(
    starts: np.ndarray,
    probabilities: StateProbabilities,
    sufficient_statistics: np.ndarray,
    look_back_ns: int | None = None,
) -> np.ndarray:
    """Compute, for each bin q, the sum over earlier bins b of P(state of b = state of q) × statistics[b].

    A bin holds frames that are later than most of its queries, so it uses neither its features nor its statistics.

    Args:
        starts: The ascending start of each bin in nanoseconds, shape (bin,).
        probabilities: The filter's output for those bins.
        sufficient_statistics: The statistics of each bin, shape (bin, statistic).
        look_back_ns: The maximum age of a contributing bin in nanoseconds, or None for no limit.

    Returns:
        The weighted sums, shape (bin, statistic).
    """
    first_indices = (
        np.zeros(len(starts), int) if look_back_ns is None else np.searchsorted(starts, starts - look_back_ns)
    )
    weighted_sums = np.zeros(sufficient_statistics.shape)
    prefix_sums = np.zeros((len(sufficient_statistics) + 1, sufficient_statistics.shape[1]))
    for predicted, filtered in zip(probabilities.predicted.T, probabilities.filtered.T, strict=True):
        np.cumsum(filtered[:, None] * sufficient_statistics, axis=0, out=prefix_sums[1:])
        weighted_sums += predicted[:, None] * (prefix_sums[:-1] - prefix_sums[first_indices])
    return weighted_sums


def compute_weighted_history(
    history: tuple[np.ndarray, np.ndarray],
    queries: tuple[np.ndarray, np.ndarray],
    scale: np.ndarray,
    compute_statistics: Callable[[np.ndarray, int], np.ndarray],
) -> WeightedHistory:
    """Fit an HSMM to the history before the first query, and weight the history for each bin that holds a query.

    The queries only advance the filter, so a later frame never changes an earlier weight.

    Args:
        history: The timestamps in nanoseconds, shape (frame,), and the readings, shape (frame, channel).
        queries: The same for the frames to estimate.
        scale: The value that each channel is divided by, shape (channel,).
        compute_statistics: A function from the bin index of each history frame, and the number of bins, to the
            sufficient statistics of each bin, shape (bin, statistic).

    Returns:
        The query bins and their weighted statistics.
    """
    history_bins = compute_bin_features(*history, scale)
    query_bins = compute_bin_features(*queries, scale)
    is_before_queries = history_bins.starts < query_bins.starts[0]
    hsmm = fit_regimes(history_bins.starts[is_before_queries], history_bins.features[is_before_queries])

    starts = np.union1d(history_bins.starts, query_bins.starts)
    history_indices = np.searchsorted(starts, history_bins.starts)
    query_indices = np.searchsorted(starts, query_bins.starts)
    features = np.empty((len(starts), history_bins.features.shape[1]))
    features[history_indices] = history_bins.features
    features[query_indices] = query_bins.features

    history_statistics = compute_statistics(history_bins.bin_indices, len(history_bins.starts))
    statistics = np.zeros((len(starts), history_statistics.shape[1]))
    statistics[history_indices] = history_statistics
    weighted_sums = weight_history(starts, filter_states(hsmm, starts, features), statistics)
    return WeightedHistory(query_bins.starts, weighted_sums[query_indices])
