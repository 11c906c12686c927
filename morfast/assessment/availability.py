"""Outages and availability, from the spans of time in which there is data. Timestamps are nanoseconds since 1970."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from morfast.periods import Period


class ObservedSpan(NamedTuple):
    """A period from one reading to a step after another, of which `observed_ns` has data."""

    period: Period
    observed_ns: int


class Shortfall(NamedTuple):
    """A time in which data is missing.

    Attributes:
        onset_ns: When the data began to be missing.
        raised_ns: When so much was missing that it counted.
        cleared_ns: When it ended, or None if it persists.
    """

    onset_ns: int
    raised_ns: int
    cleared_ns: int | None


def split_into_spans(times_ns: NDArray[np.int64], step_ns: int, max_gap_ns: int) -> list[ObservedSpan]:
    """Split the times of readings into fully observed spans.

    Args:
        times_ns: Ascending timestamps, of which there must be at least one.
        step_ns: The time that the last reading of a span represents.
        max_gap_ns: The longest time between two readings of one span.
    """
    runs = np.split(times_ns, np.flatnonzero(np.diff(times_ns) > max_gap_ns) + 1)
    periods = [Period(int(run[0]), int(run[-1]) + step_ns) for run in runs]
    return [ObservedSpan(period, period.duration_ns) for period in periods]


def find_outages(spans: Sequence[ObservedSpan], max_silence_ns: int, end_ns: int) -> list[Shortfall]:
    """Find the gaps between spans, and after the last, that are longer than `max_silence_ns`.

    Args:
        spans: The spans, in order of their starts. They may overlap.
        max_silence_ns: The longest gap that is not an outage.
        end_ns: The time up to which the record is examined. An outage that reaches it persists.
    """
    past_periods = [span.period for span in spans if span.period.start <= end_ns]
    outages = []
    covered_end_ns = past_periods[0].end if past_periods else end_ns
    for period in past_periods:
        if period.start - covered_end_ns > max_silence_ns:
            outages.append(Shortfall(covered_end_ns, covered_end_ns + max_silence_ns, period.start))
        covered_end_ns = max(covered_end_ns, period.end)
    if end_ns - covered_end_ns > max_silence_ns:
        outages.append(Shortfall(covered_end_ns, covered_end_ns + max_silence_ns, None))
    return outages


def compute_spanned_ns(spans: Sequence[ObservedSpan], period: Period, max_gap_ns: int) -> int:
    """Compute how much of a period lies within the spans or between two of them.

    Args:
        spans: The spans, in order of their starts.
        period: The period.
        max_gap_ns: The longest gap that counts.
    """
    groups: list[Period] = []
    for span in spans:
        if groups and span.period.start - groups[-1].end <= max_gap_ns:
            groups[-1] = Period.from_union([groups[-1], span.period])
        else:
            groups.append(span.period)
    return sum(max(group.clip_to(period).duration_ns, 0) for group in groups)


class AvailabilityCurve:
    """The observed time up to any instant. Within a span, the missing time is taken to be spread evenly.

    Args:
        spans: At least one span, in order of their starts. Time that several cover is counted once.
    """

    def __init__(self, spans: Sequence[ObservedSpan]) -> None:
        self._origin_ns = spans[0].period.start
        times_ns = [self._origin_ns]
        totals_ns = [0.0]
        for period, observed_ns in spans:
            start_ns = max(period.start, times_ns[-1])
            if period.end > start_ns:
                fraction = min(observed_ns / period.duration_ns, 1.0)
                times_ns += [start_ns, period.end]
                totals_ns += [totals_ns[-1], totals_ns[-1] + fraction * (period.end - start_ns)]
        self._times_ns = np.array(times_ns)
        self._totals_ns = np.array(totals_ns)

    def compute_availability(self, period: Period) -> float:
        """Compute the fraction of `period` that is observed."""
        start_total_ns, end_total_ns = self._interpolate_totals(np.array([period.start, period.end]))
        return min(float(end_total_ns - start_total_ns) / period.duration_ns, 1.0)

    def find_shortfalls(self, period: Period, look_back_ns: int, min_availability: float) -> list[Shortfall]:
        """Find the times at which too little of the preceding time was observed, testing at the ends of each span.

        Args:
            period: The period to examine. No look-back reaches before its start.
            look_back_ns: The duration over which the availability is computed.
            min_availability: The lowest availability that is not a shortfall.
        """
        is_inside = (self._times_ns > period.start) & (self._times_ns < period.end)
        ends_ns = np.unique(np.r_[self._times_ns[is_inside], period.end])
        starts_ns = ends_ns - np.minimum(ends_ns - period.start, look_back_ns)
        observed_ns = self._interpolate_totals(ends_ns) - self._interpolate_totals(starts_ns)
        is_short = observed_ns < min_availability * (ends_ns - starts_ns)
        edges = np.flatnonzero(np.diff(is_short, prepend=False, append=False)).reshape(-1, 2)
        return [
            Shortfall(
                onset_ns=int(ends_ns[first - 1]) if first else period.start,
                raised_ns=int(ends_ns[first]),
                cleared_ns=int(ends_ns[stop]) if stop < len(ends_ns) else None,
            )
            for first, stop in edges
        ]

    def _interpolate_totals(self, times_ns: NDArray[np.int64]) -> NDArray[np.float64]:
        return np.interp(times_ns - self._origin_ns, self._times_ns - self._origin_ns, self._totals_ns)
