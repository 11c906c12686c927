"""Sums over the frames of each time bin, which is the form that all sufficient statistics take."""

import numpy as np
from scipy import sparse


def sum_by_bin(terms: np.ndarray, bin_indices: np.ndarray, bin_count: int) -> np.ndarray:
    """Add up the rows of each bin.

    Args:
        terms: The terms, shape (frame, statistic).
        bin_indices: The bin of each frame, shape (frame,).
        bin_count: The number of bins.

    Returns:
        The sums, shape (bin, statistic), which are zero for an empty bin.
    """
    frame_count = len(bin_indices)
    membership = sparse.csr_array(
        (np.ones(frame_count), (bin_indices, np.arange(frame_count))), shape=(bin_count, frame_count)
    )
    return membership @ terms
