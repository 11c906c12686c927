"""Compares measured modes with those of FE models, and narrows a family of models by them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from morfast.modal.pairing import assign_pairs, compare_shapes

MIN_PAIRED_MAC = 0.7
MIN_FREQUENCY_TOLERANCE = 0.01
"""Measured frequencies never narrow the tolerance further, nor tell apart models whose misfits differ by less."""


class ModeSet(NamedTuple):
    """Frequencies in Hz, shape (mode,), and real shapes on (mode, channel), with NaN for an unknown entry."""

    frequency: np.ndarray
    shape: np.ndarray


class ModePairs(NamedTuple):
    """The computed partner of each measured mode. Every array has shape (measured mode,), and is NaN if it has none.

    Attributes:
        number: The partner's number in its model, from 1.
        frequency: Its frequency in Hz.
        difference: The measured frequency over `frequency`, minus 1.
        mac: The MAC of the two shapes at the sensors.
    """

    number: np.ndarray
    frequency: np.ndarray
    difference: np.ndarray
    mac: np.ndarray


class NarrowedFamily(NamedTuple):
    """The indices of the models that fit the measured modes, best first, and the tolerance that they need."""

    model_indices: list[int]
    frequency_tolerance: float


def pair_modes(measured: ModeSet, computed: ModeSet) -> ModePairs:
    """Pair measured modes with computed ones, on the same channels in the same scale."""
    mac = compare_shapes(measured.shape, computed.shape).mac
    ratios = measured.frequency[:, None] / computed.frequency
    pairs = np.full((len(ModePairs._fields), len(measured.frequency)), np.nan)
    for row, column in assign_pairs(np.log(ratios), mac, mac >= MIN_PAIRED_MAC):
        pairs[:, row] = column + 1, computed.frequency[column], ratios[row, column] - 1, mac[row, column]
    return ModePairs(*pairs)


def narrow_family(pairs_by_model: Sequence[ModePairs], variation: float) -> NarrowedFamily | None:
    """Select the models whose frequencies fit, and a tolerance that spans the structure's frequencies about theirs.

    A model's misfit is the largest difference of its pairs. Models that pair fewer modes than the best are dropped.

    Args:
        pairs_by_model: The pairs with each model of the family.
        variation: The relative change of the frequencies that the structure must be expected to show.

    Returns:
        The narrowed family, or None if no model pairs any mode.
    """
    pair_counts = np.array([np.isfinite(pairs.difference).sum() for pairs in pairs_by_model])
    if not pair_counts.any():
        return None
    misfits = np.array([np.nanmax(np.abs(pairs.difference), initial=0) for pairs in pairs_by_model])
    misfits[pair_counts < pair_counts.max()] = np.inf
    max_misfit = misfits.min() + max(variation, MIN_FREQUENCY_TOLERANCE)
    indices = [int(index) for index in np.argsort(misfits, kind="stable") if misfits[index] <= max_misfit]
    return NarrowedFamily(indices, max(float(misfits.min()) + variation, MIN_FREQUENCY_TOLERANCE))
