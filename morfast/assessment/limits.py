"""Utilisation of the owner's limits, and the probability of exceeding them, over the posterior paths."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from morfast.assessment.findings import CredibleInterval, Exceedance, LimitCheck, Peak
from morfast.assessment.peaks import MEAN_COLUMN, find_minute_starts
from morfast.periods import MINUTE, Period

# These are the stored columns of `UtilisationIntervals.times`.
_FIRST_FRAME = 0
_LAST_FRAME = 1
_PEAK_FRAME = 2

MIN_SUPPORTING_UTILISATION = 0.75
"""The errors have heavy tails, so in a long record one path reaches far beyond the others. Among few paths it would
stand for a far higher probability than it has, so it is an outlier unless a second path reaches this utilisation."""
MAX_EXCEEDANCE_GAP_NS = 10 * MINUTE
"""Exceedances of one limit that are at most this far apart are one occurrence, such as a convoy."""


@dataclass(frozen=True)
class Limit:
    """The limits of one hot spot. NaN is a limit or an allowance that was not given.

    Attributes:
        hotspot: The hot spot.
        units: The unit of the limits and allowances.
        lower: The lower limit.
        upper: The upper limit.
        load: Whether the limits apply to the live load, or to the total load with the allowances.
        permanent: The signed allowance for permanent load.
        thermal: The allowance for thermal load, which applies in both directions.
    """

    hotspot: str
    units: str
    lower: float
    upper: float
    load: Literal["live", "total"] = "live"
    permanent: float = np.nan
    thermal: float = np.nan

    @property
    def is_evaluable(self) -> bool:
        """Whether every allowance that the limits need is given."""
        return self.load == "live" or bool(np.isfinite(self.permanent + self.thermal))

    def compute_utilisations(self, live_load: NDArray) -> NDArray:
        """Compute the utilisation of the lower and of the upper limit, on a new first axis. Above 1 is exceeded."""
        permanent = self.permanent if self.load == "total" else 0.0
        thermal = self.thermal if self.load == "total" else 0.0
        utilisations = []
        for sign, limit in ((-1, self.lower), (1, self.upper)):
            if np.isnan(limit):
                utilisations.append(np.full_like(live_load, -np.inf))
            else:
                # This equals load over limit, in a form that is also defined for a limit of zero ("no tension").
                excess = sign * (live_load + permanent - limit) + thermal
                utilisations.append(1 + excess / (abs(limit) or abs(permanent) or 1.0))
        return np.array(utilisations)

    def get_governing_limit(self, live_load: float) -> float:
        """Get the limit, lower or upper, that has the higher utilisation under `live_load`."""
        return (self.lower, self.upper)[self.compute_utilisations(np.array(live_load)).argmax()]


@dataclass(frozen=True)
class UtilisationIntervals:
    """Time intervals, each with its highest utilisation of one limit.

    Attributes:
        times: The timestamps of the first frame, the last frame and the peak frame, shape (interval, 3). The peak
            frame is the one whose posterior mean has the highest utilisation.
        estimate: The mean, lower bound and upper bound in the peak frame, shape (interval, 3).
        utilisation: The highest utilisation on each path, shape (interval, path).
    """

    times: NDArray[np.int64]
    estimate: NDArray
    utilisation: NDArray

    @classmethod
    def from_paths(cls, limit: Limit, times: NDArray[np.int64], estimates: NDArray, paths: NDArray) -> Self:
        """Create one interval for each minute that has frames.

        Args:
            limit: The limits of the hot spot.
            times: Ascending timestamps in nanoseconds, shape (time,).
            estimates: The mean, lower bound and upper bound, shape (time, 3).
            paths: The posterior paths, shape (path, time).

        Returns:
            The intervals, in time order.
        """
        starts = find_minute_starts(times)
        # The frames carry no paths, because each minute's two extremes give its utilisation at less cost.
        frames = cls(np.column_stack([times, times, times]), estimates, np.empty((len(times), 0)))
        minutes = frames.merge_intervals(limit, starts)
        extremes = np.array([np.minimum.reduceat(paths, starts, axis=1), np.maximum.reduceat(paths, starts, axis=1)])
        return cls(minutes.times, minutes.estimate, limit.compute_utilisations(extremes).max(axis=(0, 1)).T)

    @classmethod
    def concatenate(cls, parts: Iterable[Self]) -> Self:
        """Concatenate the intervals of several parts, without merging any."""
        parts = list(parts)
        return cls(
            np.concatenate([part.times for part in parts]),
            np.concatenate([part.estimate for part in parts]),
            np.concatenate([part.utilisation for part in parts]),
        )

    def __getitem__(self, rows: NDArray | slice) -> Self:
        return type(self)(self.times[rows], self.estimate[rows], self.utilisation[rows])

    def resize_paths(self, path_count: int) -> Self:
        """Repeat or drop paths to leave `path_count`, so that results of different settings can be merged."""
        paths = np.arange(path_count) % self.utilisation.shape[1]
        return type(self)(self.times, self.estimate, self.utilisation[:, paths])

    @property
    def probability(self) -> NDArray:
        """The fraction of the paths that exceed the limit in each interval, or 0 if only an outlier does."""
        is_supported = (self.utilisation > MIN_SUPPORTING_UTILISATION).sum(axis=1) >= min(2, self.utilisation.shape[1])
        return (self.utilisation > 1).mean(axis=1) * is_supported

    def merge_intervals(self, limit: Limit, starts: Sequence[int] | NDArray = (0,)) -> Self:
        """Merge groups of consecutive intervals.

        Args:
            limit: The limits of the hot spot.
            starts: The index of the first interval of each group, ascending from 0. By default all form one group.

        Returns:
            One interval for each group.
        """
        first_rows = np.asarray(starts)
        mean_utilisation = limit.compute_utilisations(self.estimate[:, MEAN_COLUMN]).max(axis=0)
        peak_rows = first_rows + np.array([group.argmax() for group in np.split(mean_utilisation, first_rows[1:])])
        times = np.column_stack(
            [
                np.minimum.reduceat(self.times[:, _FIRST_FRAME], first_rows),
                np.maximum.reduceat(self.times[:, _LAST_FRAME], first_rows),
                self.times[peak_rows, _PEAK_FRAME],
            ]
        )
        return type(self)(times, self.estimate[peak_rows], np.maximum.reduceat(self.utilisation, first_rows))

    def merge_consecutive(self, limit: Limit) -> Self:
        """Merge the intervals that overlap or lie in consecutive minutes, and sort the results by time."""
        if not len(self.times):
            return self
        ordered = self[np.argsort(self.times[:, _FIRST_FRAME], kind="stable")]
        first_minutes = ordered.times[:, _FIRST_FRAME] // MINUTE
        last_minutes = np.maximum.accumulate(ordered.times[:, _LAST_FRAME]) // MINUTE
        starts_group = np.append(True, first_minutes[1:] - last_minutes[:-1] > 1)
        return ordered.merge_intervals(limit, np.flatnonzero(starts_group))


class LimitEvaluation(NamedTuple):
    """The check of one limit over a period, and its possible exceedances in time order."""

    check: LimitCheck
    exceedances: list[Exceedance]


def evaluate_limit(
    limit: Limit, all_intervals: UtilisationIntervals, exceeding_intervals: UtilisationIntervals, level: float
) -> LimitEvaluation:
    """Evaluate one limit over a period.

    Args:
        limit: The limits of the hot spot.
        all_intervals: Intervals that together cover the period's frames.
        exceeding_intervals: The intervals in which the limit may have been exceeded.
        level: The nominal coverage of the credible interval.

    Returns:
        The check and the exceedances.
    """
    period = all_intervals.merge_intervals(limit)
    (maximum,) = _list_exceedances(limit, period)
    utilisation = CredibleInterval.from_samples(period.utilisation[0], level)
    check = LimitCheck(limit.hotspot, limit.units, maximum.limit, limit.load, utilisation, maximum.probability)
    # Stored intervals may rest on an outlier.
    exceeding_intervals = exceeding_intervals[exceeding_intervals.probability > 0]
    return LimitEvaluation(check, _list_exceedances(limit, exceeding_intervals.merge_consecutive(limit)))


def group_exceedances(exceedances: Sequence[Exceedance]) -> list[list[Exceedance]]:
    """Group the `exceedances` of one limit, which are in time order, into separate occurrences."""
    groups: list[list[Exceedance]] = []
    for exceedance in exceedances:
        if not groups or exceedance.period.start - groups[-1][-1].period.end > MAX_EXCEEDANCE_GAP_NS:
            groups.append([])
        groups[-1].append(exceedance)
    return groups


def create_unevaluated_check(limit: Limit) -> LimitCheck:
    """Create the check of a limit that has no estimates or lacks an allowance, with the reason."""
    reason = "there are no estimates" if limit.is_evaluable else "it is on total load, and an allowance is missing"
    value = limit.lower if np.isnan(limit.upper) else limit.upper
    return LimitCheck(limit.hotspot, limit.units, value, limit.load, not_evaluated=reason)


def _list_exceedances(limit: Limit, intervals: UtilisationIntervals) -> list[Exceedance]:
    exceedances = []
    rows = zip(intervals.times.tolist(), intervals.estimate.tolist(), intervals.probability.tolist(), strict=True)
    for (first_ns, last_ns, peak_ns), (mean, lower, upper), probability in rows:
        minutes = Period(first_ns // MINUTE * MINUTE, (last_ns // MINUTE + 1) * MINUTE)
        peak = Peak(limit.hotspot, limit.units, peak_ns, mean, lower, upper)
        exceedances.append(Exceedance(minutes, peak, limit.get_governing_limit(mean), probability))
    return exceedances
