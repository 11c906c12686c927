"""Which reference period applies when, and which of its rows a default reference must not learn."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import pandas as pd

from morfast.periods import DAY, EARLIEST, HOUR, LATEST, Period
from morfast.trends.environment import ROW_NS
from morfast.trends.regression import MIN_ROW_COUNT
from morfast.trends.state import Change, Offset, TrendState

REFIT_AGES_NS = (
    *(hours * HOUR for hours in (1, 2, 4, 8, 16)),
    *(days * DAY for days in (1, 2, 4, 8, 16, 32, 64, 128, 240, 380, 750)),
)
"""The ages of the record at which the default reference grows. It doubles, so a slow change that was too small to see
at one refit has as long again to show before the next. After the last it is frozen."""

ZERO_MARGIN_NS = HOUR
"""Rows this close to a stated change of zero are not used, because a baseline spreads the jump over them."""


class ReferencePlan(NamedTuple):
    """A model is fitted on `reference`, and predicts the rows in `scope`."""

    reference: Period
    scope: Period


class Exclusion(NamedTuple):
    """Rows of one channel that are not learnt."""

    channel: str
    period: Period


def plan_stated_references(references: Sequence[Period]) -> list[ReferencePlan]:
    """Apply each reference from its start until the next starts, and the first to earlier readings too."""
    bounds_ns = [EARLIEST, *(reference.start for reference in references[1:]), LATEST]
    return [
        ReferencePlan(reference, Period(*bounds))
        for reference, bounds in zip(references, pairwise(bounds_ns), strict=True)
    ]


def plan_default_references(first_ns: int, step_ns: int) -> list[ReferencePlan]:
    """Plan a reference that grows at whole hours and then at UTC midnights. Only the first predicts its own rows.

    Args:
        first_ns: The time of the first reading.
        step_ns: The sampling step of the first readings.
    """
    start_ns = first_ns // ROW_NS * ROW_NS
    min_age_ns = min(MIN_ROW_COUNT * max(step_ns, ROW_NS), REFIT_AGES_NS[-1])
    ends_ns = set()
    for age_ns in REFIT_AGES_NS:
        if age_ns >= min_age_ns:
            end_ns = start_ns + age_ns
            ends_ns.add(end_ns + -end_ns % (HOUR if age_ns < 2 * DAY else DAY))
    sorted_ends_ns = sorted(ends_ns)
    bounds_ns = [EARLIEST, *sorted_ends_ns[1:], LATEST]
    return [
        ReferencePlan(Period(start_ns, end_ns), Period(*bounds))
        for end_ns, bounds in zip(sorted_ends_ns, pairwise(bounds_ns), strict=True)
    ]


def list_exclusions(state: TrendState, ended_changes: Iterable[Change], first_reference: Period) -> list[Exclusion]:
    """List the rows that are, or may yet prove to be, part of a change.

    Args:
        state: The state at the time of the refit.
        ended_changes: The changes that ended earlier.
        first_reference: The first reference period, which is never excluded, so that no channel loses its model.
    """
    spans = [
        (change.channel, change.onset_ns, change.cleared_ns or LATEST) for change in (*ended_changes, *state.changes)
    ]
    spans += [(channel, excursion.onset_ns, LATEST) for channel, excursion in state.excursions.items()]
    spans += [(channel, onset_ns, LATEST) for channel, onset_ns in state.departures_ns.items()]
    # The row before the onset may already hold part of a step.
    return sorted(
        {Exclusion(channel, Period(max(start - ROW_NS, first_reference.end), end)) for channel, start, end in spans}
    )


def exclude_other_zeros(reference: Period, zero_times_ns: Mapping[str, Sequence[int]]) -> list[Exclusion]:
    """Exclude, for each channel, all of a stated reference but the longest part in which its zero did not change."""
    exclusions = []
    for channel, times_ns in zero_times_ns.items():
        inner_times_ns = sorted(time_ns for time_ns in times_ns if reference.start < time_ns < reference.end)
        starts_ns = [reference.start, *(time_ns + ZERO_MARGIN_NS for time_ns in inner_times_ns)]
        ends_ns = [*(time_ns - ZERO_MARGIN_NS for time_ns in inner_times_ns), reference.end]
        longest = max(map(Period, starts_ns, ends_ns, strict=True), key=lambda period: period.duration_ns)
        exclusions += [Exclusion(channel, Period(end=longest.start)), Exclusion(channel, Period(start=longest.end))]
    return exclusions


def correct_observations(
    observations: pd.DataFrame, offsets: Iterable[Offset], exclusions: Iterable[Exclusion] = ()
) -> pd.DataFrame:
    """Return a copy of the observations without the offsets, and with NaN in the excluded rows."""
    values = observations.to_numpy(copy=True)
    times_ns = observations.index.to_numpy()
    for channel, time_ns, size in offsets:
        if channel in observations:
            values[times_ns >= time_ns, observations.columns.get_loc(channel)] -= size
    for channel, period in exclusions:
        if channel in observations:
            is_excluded = (times_ns >= period.start) & (times_ns < period.end)
            values[is_excluded, observations.columns.get_loc(channel)] = float("nan")
    return pd.DataFrame(values, observations.index, observations.columns, copy=False)
