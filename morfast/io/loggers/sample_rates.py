"""Separation of channels that one table logs at different rates."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from morfast.sample_block import SampleBlock

MAX_SLOW_ROW_FRACTION = 0.67
"""A channel with readings in more of the rows than this is at the table's rate, with gaps."""
MIN_SLOW_SAMPLES = 3


def split_by_rate(samples: SampleBlock) -> Iterator[SampleBlock]:
    """Yield a block for the channels at the table's rate, then one for each group logged regularly but less often."""
    is_missing = np.isnan(samples.values)
    slow_groups = _group_slow_channels(is_missing, samples.timestamps)
    if not slow_groups:
        yield samples
        return
    slow_row_masks = [~is_missing[channels[0]] for channels in slow_groups]
    fast_channels = sorted(set(range(len(is_missing))).difference(*slow_groups))
    if fast_channels:
        fast_samples = _select_channels(samples, fast_channels)
        has_fast_reading = ~is_missing[fast_channels].all(axis=0)
        if has_fast_reading.any():
            # A row that holds only slow readings is not a gap in the fast channels.
            has_slow_reading = np.any(slow_row_masks, axis=0)
            fast_samples = fast_samples.select_samples(has_fast_reading | ~has_slow_reading)
        yield fast_samples
    for row_mask, channels in zip(slow_row_masks, slow_groups, strict=True):
        yield _select_channels(samples, channels).select_samples(row_mask)


def _group_slow_channels(is_missing: np.ndarray, timestamps: np.ndarray) -> list[list[int]]:
    """Return the indices of the slow channels, grouped by the rows in which they have readings."""
    channels_by_pattern = defaultdict(list)
    for channel in np.flatnonzero(is_missing.any(axis=1)).tolist():
        rows = np.flatnonzero(~is_missing[channel])
        if _is_slow_channel(rows, timestamps):
            channels_by_pattern[is_missing[channel].tobytes()].append(channel)
    return list(channels_by_pattern.values())


def _is_slow_channel(rows: np.ndarray, timestamps: np.ndarray) -> bool:
    if not MIN_SLOW_SAMPLES <= len(rows) <= MAX_SLOW_ROW_FRACTION * len(timestamps):
        return False
    row_steps = np.diff(rows)
    if row_steps.mean() < 1.5 or np.median(row_steps) <= 1:
        return False
    return _is_regular(row_steps) or _is_regular(np.abs(np.diff(timestamps[rows])))


def _is_regular(steps: np.ndarray) -> bool:
    """Return whether at least 80% of the steps are within 10% of their median."""
    median_step = np.median(steps)
    return bool(median_step > 0 and np.mean(np.abs(steps - median_step) <= 0.1 * median_step) >= 0.8)


def _select_channels(samples: SampleBlock, indices: list[int]) -> SampleBlock:
    units = list(samples.units.items())
    return replace(samples, units=dict(units[index] for index in indices), values=samples.values[indices])
