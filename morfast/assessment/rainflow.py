"""Four-point rainflow counting that can be split at any sample, and the S-N curves of EN 1993-1-9."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

CATEGORY_CYCLES = 2e6
"""The endurance at which the detail category is defined."""
KNEE_CYCLES = 5e6
"""The endurance at the constant-amplitude fatigue limit, where the slope for normal stress changes."""
CUT_OFF_CYCLES = 1e8
"""A range with a longer endurance causes no damage."""
UPPER_SLOPE = 3
"""The inverse slope m for normal stress above the knee."""
LOWER_SLOPE = 5
"""The inverse slope m for normal stress below the knee, and for shear stress throughout."""
MIN_TURNING_POINTS = 3
"""A shorter signal has no interior turning point, and is entirely residue."""


class RainflowCount(NamedTuple):
    """The ranges of a signal's closed cycles, and its residue: the turning points that remain unclosed."""

    ranges: NDArray[np.float64]
    residue: NDArray[np.float64]


def count_closed_cycles(signal: NDArray[np.float64]) -> RainflowCount:
    """Count the cycles that close within a signal, skipping NaN.

    Counting the concatenated residues of consecutive segments gives exactly the cycles that span their boundaries.
    """
    # pyLife is slow to import, and only structures with a fatigue detail need it.
    from pylife.stress.rainflow import FourPointDetector, LoopValueRecorder

    signal = np.asarray(signal, np.float64)
    signal = signal[np.isfinite(signal)]
    signal = signal[np.diff(signal, prepend=np.nan) != 0]
    if len(signal) < MIN_TURNING_POINTS:
        return RainflowCount(np.empty(0), signal)
    detector = FourPointDetector(LoopValueRecorder()).process(signal)
    return RainflowCount(np.abs(detector.recorder.values_to - detector.recorder.values_from), detector.residuals)


def compute_half_cycle_ranges(residue: NDArray[np.float64]) -> NDArray[np.float64]:
    """Compute the ranges in a residue, each of which ASTM E1049 counts as half a cycle when the signal ends."""
    return np.abs(np.diff(residue[np.isfinite(residue)]))


def compute_cycle_damage(ranges: NDArray[np.float64], strength: float, shear: bool = False) -> NDArray[np.float64]:
    """Compute the damage 1/N of one cycle at each stress range.

    Args:
        ranges: The stress ranges in MPa.
        strength: The detail category over its partial factor, in MPa.
        shear: Whether to use the curve for shear stress instead of that for normal stress.

    Returns:
        The damage of each cycle, which is 0 below the cut-off.
    """
    if shear:
        damage = (ranges / strength) ** LOWER_SLOPE / CATEGORY_CYCLES
    else:
        knee_range = strength * (CATEGORY_CYCLES / KNEE_CYCLES) ** (1 / UPPER_SLOPE)
        ratio = ranges / knee_range
        damage = ratio**UPPER_SLOPE * np.minimum(ratio, 1) ** (LOWER_SLOPE - UPPER_SLOPE) / KNEE_CYCLES
    return np.where(damage >= 1 / CUT_OFF_CYCLES, damage, 0.0)
