"""Placement of frames on the evenly spaced grid of columns that the temporal network convolves.

The network is trained on readings at many rates, so they are never interpolated. Every decision depends only on the
timestamps near a frame, so no result depends on how the readings are chunked.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

MAX_STEP_INTERVALS = 2.5
"""The longest step between readings, in the network's intervals. A longer one is a gap."""
MEDIAN_RADIUS_INTERVALS = 8.25
"""The local step is the median within this distance, whose fraction keeps regular frames away from the boundary."""
GAP_THRESHOLD = 1.6
"""A step of this many local steps has lost a frame. A shorter one has a jittered or a rounded timestamp."""


class GridRun(NamedTuple):
    """Consecutive frames at one rate. A column without a frame is part of a gap."""

    rows: slice
    columns: np.ndarray  # (row,) ascending from 0
    stride: int  # the number of columns in one of the network's intervals


def compute_look_around_ns(interval_ns: float, radius: int) -> int:
    """Return how far in time the readings and timestamps reach on which a frame's result depends.

    Args:
        interval_ns: The network's interval.
        radius: The number of those intervals on either side of a frame that the network uses.
    """
    return round(((radius + 2) * MAX_STEP_INTERVALS + MEDIAN_RADIUS_INTERVALS) * interval_ns)


def iter_grid_runs(clock_ns: np.ndarray, interval_ns: float, radius: int) -> Iterator[GridRun]:
    """Split frames at every change of stride and at every gap beyond `radius`, and omit those that are too sparse.

    Args:
        clock_ns: The strictly increasing time of each frame, shape (frame,).
        interval_ns: The network's interval.
        radius: The number of those intervals on either side of a frame that the network uses.
    """
    steps = np.diff(clock_ns) / interval_ns
    local_steps = _compute_local_steps(clock_ns, steps, interval_ns)
    has_step = np.isfinite(local_steps)
    local_steps = np.where(has_step, local_steps, 1)
    # The stride is the integer whose ratio to the number of steps in an interval is closest to 1.
    strides = np.ceil(np.sqrt(local_steps**-2 + 0.25) - 0.5).astype(int) * has_step
    column_steps = np.maximum(
        np.floor(steps / local_steps[1:] + 2 - GAP_THRESHOLD), np.ceil(steps * strides[1:] / MAX_STEP_INTERVALS)
    ).astype(np.int64)
    is_break = (np.diff(strides) != 0) | (column_steps > radius * strides[1:])
    for start, stop in pairwise(np.r_[0, np.flatnonzero(is_break) + 1, len(clock_ns)].tolist()):
        if stop - start > 1 and strides[start]:
            columns = np.r_[0, np.cumsum(column_steps[start : stop - 1])]
            yield GridRun(slice(start, stop), columns, int(strides[start]))


def _compute_local_steps(clock_ns: np.ndarray, steps: np.ndarray, interval_ns: float) -> np.ndarray:
    """Return the median of the `steps` near each frame that are not gaps, or NaN if there are none."""
    if len(steps) and steps.min() == steps.max() <= MAX_STEP_INTERVALS:
        return np.full(len(clock_ns), steps[0])
    series = pd.Series(np.r_[np.nan, np.where(steps <= MAX_STEP_INTERVALS, steps, np.nan)], clock_ns.view("m8[ns]"))
    width = pd.Timedelta(round(2 * MEDIAN_RADIUS_INTERVALS * interval_ns))
    return series.rolling(width, center=True).median().to_numpy()
