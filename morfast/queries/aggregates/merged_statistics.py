"""The assessment statistics of several windows, and their stored form in a tile."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from morfast.assessment.fatigue import CycleCounter, RainflowAccumulator, merge_accumulators
from morfast.assessment.limits import Limit, UtilisationIntervals
from morfast.assessment.peaks import CANDIDATES_PER_EVENT, MEAN_COLUMN, PeakCandidates
from morfast.queries.assessment_statistics import AssessmentStatistics

type _CoverageByDay = dict[str, NDArray[np.float64]]


@dataclass
class PeriodStatistics:
    """The merged statistics of a period.

    Attributes:
        frame_count: The number of frames with a sensor reading.
        observed_ns: The duration of those frames.
        peaks_by_window: The peak candidates of each window or tile.
        limit_intervals_by_hotspot: Each window's or tile's element of `AssessmentStatistics.limit_intervals`, by hot
            spot.
        check_coverage_by_day: The summed coverage statistics of the check gauges, by UTC date (2026-03-01).
        leave_one_out_coverage_by_day: The same for each sensor predicted from the others.
        rainflow_accumulators: The rainflow count of each fatigue detail over the whole period.
    """

    frame_count: int = 0
    observed_ns: int = 0
    peaks_by_window: list[PeakCandidates] = field(default_factory=list)
    limit_intervals_by_hotspot: dict[str, list[UtilisationIntervals]] = field(default_factory=dict)
    check_coverage_by_day: _CoverageByDay = field(default_factory=dict)
    leave_one_out_coverage_by_day: _CoverageByDay = field(default_factory=dict)
    rainflow_accumulators: list[RainflowAccumulator] = field(default_factory=list)

    @classmethod
    def from_parts(cls, parts: Iterable[Self], counters: Sequence[CycleCounter]) -> Self:
        """Merge the statistics of consecutive periods.

        Args:
            parts: The statistics in order of time.
            counters: The counter of each element of their `rainflow_accumulators`.
        """
        total = cls()

        # The rainflow counts are large, so they are merged as the parts are read and are never all in memory.
        def add_parts() -> Iterator[list[RainflowAccumulator]]:
            for part in filter(lambda part: part.frame_count, parts):
                total.frame_count += part.frame_count
                total.observed_ns += part.observed_ns
                total.peaks_by_window += part.peaks_by_window
                for hotspot, intervals in part.limit_intervals_by_hotspot.items():
                    total.limit_intervals_by_hotspot.setdefault(hotspot, []).extend(intervals)
                _add_coverage(total.check_coverage_by_day, part.check_coverage_by_day)
                _add_coverage(total.leave_one_out_coverage_by_day, part.leave_one_out_coverage_by_day)
                yield part.rainflow_accumulators

        total.rainflow_accumulators = merge_accumulators(add_parts(), counters)
        return total

    @classmethod
    def from_dataset(cls, dataset: xr.Dataset) -> Self:
        """Read a result of `to_dataset`."""
        stored = AssessmentStatistics.from_dataset(dataset) if dataset.variables else None
        if stored is None:
            return cls()
        attrs = dataset.attrs
        limit_intervals = zip(attrs["hotspots"], stored.limit_intervals, strict=True)
        return cls(
            frame_count=attrs["frames"],
            observed_ns=attrs["observed_ns"],
            peaks_by_window=[stored.peaks],
            limit_intervals_by_hotspot={hotspot: [intervals] for hotspot, intervals in limit_intervals},
            check_coverage_by_day=_split_days(stored.check_coverage, attrs["dates"]),
            leave_one_out_coverage_by_day=_split_days(stored.leave_one_out_coverage, attrs["dates"]),
            rainflow_accumulators=stored.rainflow_accumulators,
        )

    def to_dataset(self) -> xr.Dataset:
        """Return the stored form of a result of `merge_windows`. It is that of a window, with the days concatenated."""
        if not self.frame_count:
            return xr.Dataset()
        (peaks,) = self.peaks_by_window
        stored = AssessmentStatistics(
            peaks=peaks,
            check_coverage=_concatenate_days(self.check_coverage_by_day),
            leave_one_out_coverage=_concatenate_days(self.leave_one_out_coverage_by_day),
            limit_intervals=[intervals for (intervals,) in self.limit_intervals_by_hotspot.values()],
            rainflow_accumulators=self.rainflow_accumulators,
        )
        return stored.to_dataset().assign_attrs(
            frames=self.frame_count,
            observed_ns=self.observed_ns,
            hotspots=list(self.limit_intervals_by_hotspot),
            dates=list(self.check_coverage_by_day),
        )

    def merge_windows(self, limits: Mapping[str, Limit], event_count: int) -> Self:
        """Reduce the peaks and the limit intervals to one element each, which gives the same findings.

        Args:
            limits: The limit of each hot spot that has one.
            event_count: The number of events that the peaks must suffice for.
        """
        if not self.frame_count:
            return self
        limit_intervals = {}
        for hotspot, windows in self.limit_intervals_by_hotspot.items():
            whole = UtilisationIntervals.concatenate(window[:1] for window in windows).merge_intervals(limits[hotspot])
            limit_intervals[hotspot] = [UtilisationIntervals.concatenate([whole, *(window[1:] for window in windows)])]
        peaks = _select_candidates(self.peaks_by_window, event_count)
        return replace(self, peaks_by_window=[peaks], limit_intervals_by_hotspot=limit_intervals)


def _select_candidates(windows: Sequence[PeakCandidates], event_count: int) -> PeakCandidates:
    """Select the rows that hold any hot spot's largest candidates. They retain their order, which decides ties."""
    times_ns = np.concatenate([window.time for window in windows])
    estimates = np.concatenate([window.estimate for window in windows])
    order = np.argsort(-np.abs(estimates[..., MEAN_COLUMN]), axis=0, kind="stable")
    rows = np.unique(order[: CANDIDATES_PER_EVENT * event_count])
    return PeakCandidates(times_ns[rows], estimates[rows])


def _add_coverage(totals: _CoverageByDay, coverage_by_day: _CoverageByDay) -> None:
    for date, coverage in coverage_by_day.items():
        totals[date] = totals.get(date, 0.0) + coverage


def _concatenate_days(coverage_by_day: _CoverageByDay) -> NDArray[np.float64]:
    return np.concatenate(list(coverage_by_day.values()) or [np.empty((0, 0, 0))])


def _split_days(coverage: NDArray[np.float64], dates: Sequence[str]) -> _CoverageByDay:
    return dict(zip(dates, np.split(coverage, len(dates)), strict=True)) if dates else {}
