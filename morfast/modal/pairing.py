"""Pairs two sets of modes one to one, by frequency and by the modal assurance criterion (MAC)."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

MAX_LOG_RATIO = 0.29
"""Frequencies further apart, by a fall of 25% or a rise of a third, belong to different modes."""
LOG_RATIO_SCALE = 0.05
MAC_SCALE = 0.05
"""A pair costs (log ratio / `LOG_RATIO_SCALE`)² + (1 − MAC) / `MAC_SCALE`. The square keeps modes that the sensors
cannot tell apart in their order when all of them shift."""
MIN_DISCRIMINATING_CHANNEL_COUNT = 3
"""On fewer channels, different modes often have the same shape."""

_UNPAIRED_COST = (MAX_LOG_RATIO / LOG_RATIO_SCALE) ** 2 + 1 / MAC_SCALE


class ShapeComparison(NamedTuple):
    """The comparison of each shape of one set with each of another. Every array has shape (first, second).

    Attributes:
        mac: The MAC on the channels that both shapes have, or zero if there is none.
        trimmed_mac: The largest MAC without one channel, which a faulty sensor does not lower. It is `mac` where
            fewer than `MIN_DISCRIMINATING_CHANNEL_COUNT` channels are shared.
        channel_count: The number of channels that both shapes have.
    """

    mac: np.ndarray
    trimmed_mac: np.ndarray
    channel_count: np.ndarray


def compare_shapes(first: np.ndarray, second: np.ndarray) -> ShapeComparison:
    """Compute MAC = (a·b)² / (a·a)(b·b) for every pair of real shapes.

    Args:
        first: Shapes on (mode, channel), with NaN for a channel that a shape lacks.
        second: Shapes on the same channels.
    """
    is_shared = np.isfinite(first)[:, None] & np.isfinite(second)
    a = np.where(is_shared, first[:, None], 0)
    b = np.where(is_shared, second, 0)
    terms = np.array([a * b, a * a, b * b])
    sums = terms.sum(axis=-1)
    mac = _divide_sums(sums)
    channel_count = is_shared.sum(axis=-1)
    trimmed_mac = _divide_sums(sums[..., None] - terms).max(axis=-1, initial=0)
    trimmed_mac = np.where(channel_count >= MIN_DISCRIMINATING_CHANNEL_COUNT, np.maximum(trimmed_mac, mac), mac)
    return ShapeComparison(mac, trimmed_mac, channel_count)


def assign_pairs(log_ratios: np.ndarray, mac: np.ndarray, is_allowed: np.ndarray) -> list[tuple[int, int]]:
    """Choose the pairs of least total cost.

    Args:
        log_ratios: The logarithm of the ratio of the frequencies, shape (first, second).
        mac: The MAC of each pair.
        is_allowed: The pairs that may be chosen, if their frequencies are within `MAX_LOG_RATIO`.

    Returns:
        The indices of each pair in the first and in the second set.
    """
    is_allowed = is_allowed & (np.abs(log_ratios) < MAX_LOG_RATIO)
    costs = (log_ratios / LOG_RATIO_SCALE) ** 2 + (1 - mac) / MAC_SCALE
    rows, columns = linear_sum_assignment(np.where(is_allowed, costs, _UNPAIRED_COST))
    return [(int(row), int(column)) for row, column in zip(rows, columns, strict=True) if is_allowed[row, column]]


def _divide_sums(sums: np.ndarray) -> np.ndarray:
    product, first_square, second_square = sums
    denominator = first_square * second_square
    return np.minimum(np.divide(product**2, denominator, np.zeros(product.shape), where=denominator > 0), 1)
