"""Errors of a logger's clock that show in the order of its rows: stray timestamps, and a clock that was set back."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

MIN_STRAY_OFFSET_STEPS = 10
"""A timestamp that is out of sequence by fewer steps is taken to be right, in a row that was written out of order."""

MAX_STRAY_FRACTION = 0.1
"""A longer run of rows is a recording of its own."""

MAX_DECREASE_FRACTION = 0.02
"""If the timestamps decrease more often than this, and more than once, the order of the rows carries no information."""

MIN_REPEATED_ROW_COUNT = 10
"""A smaller correction of the clock leaves the rows in one recording."""


def repair_stray_timestamps(timestamps: NDArray[np.int64], is_coarse: bool) -> NDArray[np.int64]:
    """Give the rows whose timestamps are far out of sequence the times that their neighbours leave free for them.

    Args:
        timestamps: The timestamps in the file's order, in nanoseconds.
        is_coarse: Whether several rows share each timestamp.

    Returns:
        The repaired timestamps. A row is changed only if it has neighbours on both sides that leave it that room.
    """
    differences_ns = np.diff(timestamps)
    if not _is_mostly_ordered(differences_ns):
        return timestamps
    step_ns = int(np.median(differences_ns[differences_ns > 0]))
    jumps = np.flatnonzero(np.abs(differences_ns) > MIN_STRAY_OFFSET_STEPS * step_ns)
    repaired = timestamps.copy()
    for last_before, last_stray in pairwise(jumps.tolist()):
        row_count = last_stray - last_before
        before_ns = int(repaired[last_before])
        room_ns = int(timestamps[last_stray + 1]) - before_ns
        is_out_of_sequence = min(differences_ns[last_before], differences_ns[last_stray]) < 0
        if not is_out_of_sequence or row_count > max(MAX_STRAY_FRACTION * len(timestamps), 1):
            continue
        rows = slice(last_before + 1, last_stray + 1)
        if is_coarse and row_count == 1 and 0 <= room_ns <= step_ns:
            repaired[rows] = before_ns
        elif not is_coarse and abs(room_ns - (row_count + 1) * step_ns) < step_ns / 2:
            repaired[rows] = before_ns + room_ns // (row_count + 1) * np.arange(1, row_count + 1)
    return repaired


def find_clock_resets(timestamps: NDArray[np.int64]) -> list[int]:
    """Find the indices of the rows from which `timestamps`, in the file's order, repeat the times of earlier rows."""
    differences_ns = np.diff(timestamps)
    if not _is_mostly_ordered(differences_ns):
        return []
    run_starts = (np.flatnonzero(differences_ns < 0) + 1).tolist()
    runs = np.split(timestamps, run_starts)
    resets = []
    for start, (earlier, later) in zip(run_starts, pairwise(runs), strict=True):
        repeated_count = np.count_nonzero((later >= earlier[0]) & (later <= earlier[-1]))
        if repeated_count >= MIN_REPEATED_ROW_COUNT:
            resets.append(start)
    return resets


def _is_mostly_ordered(differences_ns: NDArray[np.int64]) -> bool:
    """Return whether the timestamps decrease somewhere, but so seldom that the rows are in the order of logging."""
    decrease_count = np.count_nonzero(differences_ns < 0)
    max_count = max(MAX_DECREASE_FRACTION * len(differences_ns), 1)
    return bool(0 < decrease_count <= max_count and np.count_nonzero(differences_ns > 0) > decrease_count)
