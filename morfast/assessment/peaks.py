"""Selection of a period's largest events from the few candidates that each window stores."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from morfast.assessment.findings import Peak
from morfast.periods import MINUTE, SECOND

MEAN_COLUMN = 0
"""The index of the mean on the last axis of an array of estimates, before the lower and the upper bound."""
MIN_EVENT_SEPARATION_NS = 30 * SECOND
"""Peaks that are closer in time belong to the same event."""
CANDIDATES_PER_EVENT = 2
"""An event may straddle two minutes, and then occupies two candidates."""


@dataclass(frozen=True)
class PeakCandidates:
    """Each hot spot's largest per-minute maxima, in descending order of magnitude.

    Attributes:
        time: The timestamps in nanoseconds, shape (rank, hotspot).
        estimate: The mean, lower bound and upper bound, shape (rank, hotspot, 3).
    """

    time: NDArray[np.int64]
    estimate: NDArray

    @classmethod
    def from_estimates(cls, times: NDArray[np.int64], estimates: NDArray, event_count: int) -> Self:
        """Select the candidates of one window.

        Args:
            times: Ascending timestamps in nanoseconds, shape (time,).
            estimates: The mean, lower bound and upper bound, shape (time, hotspot, 3).
            event_count: The number of events that the candidates must suffice for.

        Returns:
            The candidates.
        """
        magnitude = np.abs(estimates[..., MEAN_COLUMN])
        hotspots = np.arange(magnitude.shape[1])
        starts = find_minute_starts(times)
        offsets = np.array([minute.argmax(axis=0) for minute in np.split(magnitude, starts[1:])])
        minute_peak_frames = starts[:, None] + offsets
        order = np.argsort(-magnitude[minute_peak_frames, hotspots], axis=0, kind="stable")
        frames = minute_peak_frames[order[: CANDIDATES_PER_EVENT * event_count], hotspots]
        return cls(times[frames], estimates[frames, hotspots])


class PeakSelection(NamedTuple):
    """The peak of each hot spot, and the structure's largest events in descending order."""

    peaks: list[Peak]
    events: list[Peak]


def find_minute_starts(times: NDArray[np.int64]) -> NDArray[np.intp]:
    """Find the index of the first of the ascending timestamps in each minute that has any."""
    return np.unique(times // MINUTE, return_index=True)[1]


def select_peaks(
    candidates: Sequence[PeakCandidates], names: Sequence[str], units: Sequence[str], event_count: int
) -> PeakSelection:
    """Select each hot spot's peak, and the largest events by non-maximum suppression.

    Args:
        candidates: The candidates of each window.
        names: The name of each hot spot.
        units: The unit of each hot spot.
        event_count: The maximum number of events.

    Returns:
        The peaks and the events.
    """
    estimates = np.concatenate([window.estimate for window in candidates])
    times = np.concatenate([window.time for window in candidates])
    magnitude = np.abs(estimates[..., MEAN_COLUMN])

    def create_peak(row: int, hotspot: int) -> Peak:
        mean, lower, upper = estimates[row, hotspot].tolist()
        return Peak(names[hotspot], units[hotspot], int(times[row, hotspot]), mean, lower, upper)

    # Only values in the same unit are comparable, so each is normalised by the maximum in its unit.
    unit_array = np.asarray(units)
    has_same_unit = unit_array[:, None] == unit_array
    unit_maximum = np.where(has_same_unit, magnitude.max(axis=0), 0).max(axis=1)
    relative_magnitude = magnitude / np.maximum(unit_maximum, np.finfo(magnitude.dtype).tiny)
    events: list[Peak] = []
    while len(events) < event_count and relative_magnitude.max() > 0:
        row, hotspot = divmod(int(relative_magnitude.argmax()), len(names))
        event = create_peak(row, hotspot)
        events.append(event)
        relative_magnitude[np.abs(times - event.time) < MIN_EVENT_SEPARATION_NS] = 0
    peaks = [create_peak(row, hotspot) for hotspot, row in enumerate(magnitude.argmax(axis=0))]
    return PeakSelection(peaks, events)
