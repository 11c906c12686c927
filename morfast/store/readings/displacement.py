"""Displaced readings: one of two different recordings that have the same times, as after a clock was set back.

A window shows only one value for each channel and time, so the stages never see the other recording. If the
timestamps of the two do not coincide, their rows are interleaved, and the stages see neither as it was.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from morfast.periods import Period
from morfast.sample_block import SampleBlock

DISPLACED_KEY = "displaced"
"""The key of a window's row that says whether it has displaced readings. Version 0.2.0 did not write it."""

RANGE_TOLERANCE = 0.02
"""The fraction of a channel's range within which two extremes count as equal, as they do after rounding."""

MIN_CORRECTION_AGREEMENT = 0.5
"""Two versions of a file are one recording if over this fraction of the values at their common times are equal."""


class Recording(NamedTuple):
    """The samples of one segment of a window, with the name of its file."""

    file_name: str
    samples: SampleBlock


class Displacement(NamedTuple):
    """A recording whose extremes in `period` go beyond those of the recording that has the same times."""

    displaced: Recording
    other: Recording
    period: Period


def find_displacements(recordings: Sequence[Recording]) -> Iterator[Displacement]:
    """Find the displaced recordings among a window's segments, which are in order of increasing priority.

    A recording that stays within the extremes of the one that overrides it is not listed: it hides no larger response.
    """
    periods = [Period(int(item.samples.timestamps[0]), int(item.samples.timestamps[-1]) + 1) for item in recordings]
    for first, second in combinations(range(len(recordings)), 2):
        if periods[first].overlaps(periods[second]):
            yield from _compare_recordings(
                recordings[first], recordings[second], periods[first].clip_to(periods[second])
            )


def find_period_rows(samples: SampleBlock, period: Period) -> slice:
    """Return the indices of the `samples` whose timestamps lie in `period`."""
    return slice(*np.searchsorted(samples.timestamps, [period.start, period.end]))


def _compare_recordings(overridden: Recording, stored: Recording, period: Period) -> Iterator[Displacement]:
    channels = [channel for channel in overridden.samples.units if channel in stored.samples.units]
    old = _select_channels(overridden.samples, channels)
    new = _select_channels(stored.samples, channels)
    tolerance = RANGE_TOLERANCE * np.fmax(_compute_range(old.values), _compute_range(new.values))
    old = old.select_samples(find_period_rows(old, period))
    new = new.select_samples(find_period_rows(new, period))
    if not old.values.size or not new.values.size:
        return
    _, old_rows, new_rows = np.intersect1d(old.timestamps, new.timestamps, return_indices=True)
    if overridden.file_name == stored.file_name and len(old_rows):
        agreement = np.mean(old.values[:, old_rows] == new.values[:, new_rows])
        if agreement > MIN_CORRECTION_AGREEMENT:
            return
    if _exceeds_extremes(old.values, new.values, tolerance):
        yield Displacement(overridden, stored, period)
    is_interleaved = 2 * len(old_rows) < min(len(np.unique(samples.timestamps)) for samples in (old, new))
    if is_interleaved and _exceeds_extremes(new.values, old.values, tolerance):
        yield Displacement(stored, overridden, period)


def _select_channels(samples: SampleBlock, channels: list[str]) -> SampleBlock:
    indices = {channel: index for index, channel in enumerate(samples.units)}
    values = samples.values[[indices[channel] for channel in channels]]
    units = {channel: samples.units[channel] for channel in channels}
    return SampleBlock(units, samples.timestamps, samples.ordinals, np.where(np.isfinite(values), values, np.nan))


def _compute_range(values: np.ndarray) -> np.ndarray:
    return np.fmax.reduce(values, axis=1) - np.fmin.reduce(values, axis=1)


def _exceeds_extremes(values: np.ndarray, other_values: np.ndarray, tolerance: np.ndarray) -> bool:
    """Return whether any channel of `values`, shape (channel, sample), goes beyond the extremes of `other_values`."""
    is_above = np.fmax.reduce(values, axis=1) > np.fmax.reduce(other_values, axis=1) + tolerance
    is_below = np.fmin.reduce(values, axis=1) < np.fmin.reduce(other_values, axis=1) - tolerance
    return bool((is_above | is_below).any())
