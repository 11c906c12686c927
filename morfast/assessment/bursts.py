"""Loggers that record a burst at fixed intervals, whose pauses are not missing data."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from morfast.assessment.availability import ObservedSpan
from morfast.periods import MINUTE, Period

MIN_PAUSE_NS = 2 * MINUTE
"""A shorter gap lies within a burst."""
SCHEDULE_BURST_COUNT = 5
"""The schedule is that of the first bursts of the record, so a logger that later starts to drop out has none."""
MAX_IRREGULARITY = 0.1
"""The bursts of a schedule differ in length and in spacing by at most this fraction."""


class BurstSchedule(NamedTuple):
    """The duration of a burst, and the time from its start to that of the next."""

    duration_ns: int
    interval_ns: int


def merge_into_bursts(spans: Iterable[ObservedSpan]) -> list[ObservedSpan]:
    """Merge the consecutive spans that have no pause between them."""
    bursts: list[ObservedSpan] = []
    for span in spans:
        if bursts and span.period.start - bursts[-1].period.end < MIN_PAUSE_NS:
            previous = bursts.pop()
            span = ObservedSpan(Period(previous.period.start, span.period.end), previous.observed_ns + span.observed_ns)
        bursts.append(span)
    return bursts


def find_burst_schedule(bursts: Sequence[ObservedSpan]) -> BurstSchedule | None:
    """Return the schedule of a record's first bursts, or None if they are too few or irregular."""
    if len(bursts) < SCHEDULE_BURST_COUNT:
        return None
    # The logger may have been started within the first, and the last may be in progress.
    periods = [burst.period for burst in bursts[1:SCHEDULE_BURST_COUNT]]
    durations_ns = np.array([period.duration_ns for period in periods[:-1]])
    intervals_ns = np.diff([period.start for period in periods])
    is_regular = all(np.ptp(values) <= MAX_IRREGULARITY * values.min() for values in (durations_ns, intervals_ns))
    was_continuous = bursts[0].period.duration_ns > (1 + MAX_IRREGULARITY) * durations_ns.max()
    if was_continuous or not is_regular:
        return None
    return BurstSchedule(int(np.median(durations_ns)), int(np.median(intervals_ns)))


def extend_bursts(bursts: Sequence[ObservedSpan], schedule: BurstSchedule) -> list[ObservedSpan]:
    """Let each burst but the last stand for the scheduled pause after it, as far as it is complete."""
    pause_ns = schedule.interval_ns - schedule.duration_ns
    spans = []
    for burst, following in pairwise(bursts):
        extension_ns = min(pause_ns, following.period.start - burst.period.end)
        completeness = min(burst.observed_ns / schedule.duration_ns, 1)
        observed_ns = burst.observed_ns + round(completeness * extension_ns)
        spans.append(ObservedSpan(burst.period.add_margins(after_ns=extension_ns), observed_ns))
    return [*spans, bursts[-1]]
