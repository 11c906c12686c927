"""First-order uncertainty of poles and shapes, from the scatter of the Hankel matrix between blocks of time.

A change δH moves a pole's column of the modal observability matrix by h = δH · instrument, and then

    δλᵢ = cᵢ,    δφᵢ = h[first block] + Σⱼ φⱼ cⱼ / (λᵢ − λⱼ),    c = left_inverse · (h↓ − λᵢ h↑).

The sensitivities are applied to each block's h, so the covariance of H is never formed. Blocks of time also make the
result valid under non-stationary excitation.
"""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from morfast.modal.bands import SKIPPED_LAG_COUNT, Band
from morfast.modal.subspace import Realisation

MAX_BLOCK_COUNT = 64
MIN_BLOCK_COUNT = 20
BLOCK_LENGTH_IN_ROWS = 8
"""The residuals are correlated over as many samples as the Hankel matrix has block rows, and a block is longer."""


@dataclass(frozen=True)
class BlockDeviations:
    """Changes whose sum of squares over the first axis is the variance of an estimate.

    Attributes:
        eigenvalues: On (block, mode).
        shapes: On (block, mode, used channel).
    """

    eigenvalues: np.ndarray
    shapes: np.ndarray


def compute_modal_couplings(realisation: Realisation, pole_index: int, column_changes: np.ndarray) -> np.ndarray:
    """Compute c on (..., pole) from the changes h of the column of `pole_index`, on (..., future sample)."""
    channel_count = realisation.shapes.shape[1]
    eigenvalue = realisation.eigenvalues[pole_index]
    residuals = column_changes[..., channel_count:] - eigenvalue * column_changes[..., :-channel_count]
    return residuals @ realisation.left_inverse.T


def compute_block_deviations(
    band: Band, realisation: Realisation, pole_indices: np.ndarray, channel_shapes: np.ndarray
) -> BlockDeviations:
    """Propagate the scatter between blocks to the poles at `pole_indices`.

    Args:
        band: The band from which `realisation` was identified.
        realisation: The model.
        pole_indices: The poles of interest.
        channel_shapes: The shapes of all the model's poles, on (pole, used channel).
    """
    row_count = band.block_row_count
    sample_count = 2 * band.lines.shape[1]
    channel_series = fft.irfft(band.channel_lines, sample_count, norm="ortho")

    # A long band has more blocks than a variance needs, so an evenly spread subset stands for all of them.
    block_length = min(BLOCK_LENGTH_IN_ROWS * row_count, sample_count // MIN_BLOCK_COUNT)
    block_count = min(sample_count // block_length, MAX_BLOCK_COUNT)
    starts = np.arange(block_count) * sample_count // block_count
    future_start = row_count + SKIPPED_LAG_COUNT
    sample_indices = (starts[:, None] + np.arange(future_start + block_length + row_count - 1)) % sample_count
    segments = channel_series.T[sample_indices].astype(float)
    projected = (segments @ band.projection.T).reshape(block_count, -1)
    projection_count = len(band.projection)
    stacks = sliding_window_view(projected, row_count * projection_count, axis=1)[:, ::projection_count]

    # A stack is in order of time, whereas an instrument starts at the most recent sample.
    instruments = realisation.instruments[pole_indices].reshape(len(pole_indices), row_count, -1)[:, ::-1]
    instruments = np.ascontiguousarray(instruments.reshape(len(pole_indices), -1).T, dtype=complex)
    modal_series = np.ascontiguousarray(stacks[:, :block_length]) @ instruments.view(float)
    # The model was fitted to these samples, so their residuals are too small by the degrees of freedom that it used.
    residual_fraction = max(1 - row_count * projection_count / sample_count, 0.5)
    modal_series /= residual_fraction * np.sqrt(block_length * sample_count * (block_count - 1))
    columns = (np.ascontiguousarray(stacks[:, future_start:]).swapaxes(1, 2) @ modal_series).view(complex)
    shapes = (segments[:, future_start : future_start + block_length].swapaxes(1, 2) @ modal_series).view(complex)

    eigenvalues = np.empty((block_count, len(pole_indices)), complex)
    for mode_index, pole_index in enumerate(pole_indices):
        couplings = compute_modal_couplings(realisation, pole_index, columns[..., mode_index])
        eigenvalues[:, mode_index] = couplings[:, pole_index]
        distances = realisation.eigenvalues[pole_index] - realisation.eigenvalues
        distances[distances == 0] = np.inf
        shapes[..., mode_index] += (couplings / distances) @ channel_shapes
    return BlockDeviations(eigenvalues - eigenvalues.mean(axis=0), (shapes - shapes.mean(axis=0)).swapaxes(1, 2))
