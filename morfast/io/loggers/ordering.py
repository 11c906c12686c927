"""Sorting of a logger's rows by timestamp, and removal of the rows that it wrote twice."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd

from morfast.io.loggers.blocks import WarningCallback
from morfast.io.loggers.clock_errors import find_clock_resets, repair_stray_timestamps
from morfast.periods import format_time
from morfast.sample_block import SampleBlock
from morfast.signals.timestamps import find_runs

RESOLUTION_SAMPLE_ROWS = 10_000
MIN_COARSE_REPEAT_FRACTION = 0.15
MAX_ROW_COPIES = 3


def split_into_sorted_recordings(samples: SampleBlock, add_warning: WarningCallback) -> list[SampleBlock]:
    """Sort samples by timestamp, drop exact duplicates, and repair the errors of the logger's clock.

    Args:
        samples: The rows in the file's order, which may be newest first.
        add_warning: Records a warning.

    Returns:
        The sorted samples, in one block unless the clock was set back. Different rows with the same timestamp are all
        retained, in the file's order.
    """
    steps = np.diff(samples.timestamps)
    if (steps > 0).all():
        return [samples]
    if np.count_nonzero(steps < 0) > np.count_nonzero(steps > 0):
        samples = samples.select_samples(slice(None, None, -1))
    is_coarse = _has_coarse_timestamps(samples)
    if is_coarse and not (np.diff(samples.timestamps) < 0).any():
        return [samples]

    is_duplicate = _find_duplicate_rows(samples, is_coarse)
    if is_duplicate.any():
        add_warning("duplicate rows are read once", _format_first_time(samples, is_duplicate))
        samples = samples.select_samples(~is_duplicate)

    timestamps = repair_stray_timestamps(samples.timestamps, is_coarse)
    is_repaired = timestamps != samples.timestamps
    if is_repaired.any():
        message = "a timestamp is far out of sequence; its row is read at the time between its neighbours"
        add_warning(message, _format_first_time(samples, is_repaired))
        samples = replace(samples, timestamps=timestamps)

    resets = find_clock_resets(timestamps)
    if resets:
        add_warning("the clock was set back, so some times occur twice", format_time(int(timestamps[resets[0]])))
    parts = [samples.select_samples(slice(start, stop)) for start, stop in pairwise([0, *resets, len(timestamps)])]
    return [_sort_samples(part, is_coarse, add_warning) for part in parts]


def _sort_samples(samples: SampleBlock, is_coarse: bool, add_warning: WarningCallback) -> SampleBlock:
    steps = np.diff(samples.timestamps)
    if (steps < 0).any():
        add_warning(
            "the timestamps decrease; all rows are read, sorted by time", _format_first_time(samples, steps < 0)
        )
        return samples.select_samples(np.argsort(samples.timestamps, kind="stable"))
    if not is_coarse and (steps == 0).any():
        add_warning("different rows have the same timestamp; all are read", _format_first_time(samples, steps == 0))
    return samples


def _format_first_time(samples: SampleBlock, row_mask: np.ndarray) -> str:
    return format_time(int(samples.timestamps[row_mask.argmax()]))


def _has_coarse_timestamps(samples: SampleBlock) -> bool:
    """Return whether timestamps repeat because their resolution is coarser than the sampling step."""
    sample = samples.select_samples(slice(RESOLUTION_SAMPLE_ROWS))
    is_repeat = np.diff(sample.timestamps) == 0
    if not is_repeat.any() or is_repeat.mean() <= MIN_COARSE_REPEAT_FRACTION:
        return False
    # If the values change only when the timestamp does, the logger has written each row several times.
    has_changed = np.fmax.reduce(np.abs(np.diff(sample.values))) > 0
    changes_with_timestamp = has_changed[~is_repeat].sum() > 0.5 * (~is_repeat).sum()
    if len(is_repeat) > 1 and changes_with_timestamp and not has_changed[is_repeat].any():
        _, run_lengths = find_runs(samples.timestamps)
        return bool(run_lengths.max() > MAX_ROW_COPIES)
    return True


def _find_duplicate_rows(samples: SampleBlock, is_coarse: bool) -> np.ndarray:
    """Return a mask, shape (sample,), of the rows that repeat an earlier row's timestamp and values."""
    candidates = np.flatnonzero(pd.Index(samples.timestamps).duplicated(keep=False))
    value_hashes = pd.util.hash_pandas_object(pd.DataFrame(samples.values[:, candidates].T), index=False)
    keys = pd.DataFrame({"timestamp": samples.timestamps[candidates], "value_hash": value_hashes})
    if is_coarse:
        # A constant signal repeats its value within a timestamp, so only a later run of that timestamp is a copy.
        run_starts, _ = find_runs(samples.timestamps)
        run_indices = np.searchsorted(run_starts, candidates, "right")
        keys["occurrence"] = keys.groupby([run_indices, "value_hash"]).cumcount()
    is_duplicate = np.zeros(len(samples.timestamps), bool)
    is_duplicate[candidates] = keys.duplicated()
    return is_duplicate
