"""The owner's rules: levels and a rate of change that a channel must keep, each with a minimum duration."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from morfast.periods import DAY, HOUR, MINUTE
from morfast.settings.trends import RuleSettings
from morfast.trends.state import RuleBreach, RuleLevel

REARM_NS = DAY
"""A raised breach ends only after this long within the rule, so that a daily cycle across a level is one episode."""


def update_breaches(
    breaches: list[RuleBreach], rules: Mapping[str, RuleSettings], observations: pd.DataFrame, start_ns: int
) -> None:
    """Advance the breaches through the rows of one window.

    Args:
        breaches: The open breaches, which are updated and extended in place.
        rules: The rule of each channel that has one.
        observations: The observations of the window and of the time before it.
        start_ns: The start of the window.
    """
    for channel, rule in rules.items():
        readings = observations[channel].dropna()
        for level, bounds, series in _list_quantities(rule, readings):
            matches = (item for item in breaches if (item.channel, item.level) == (channel, level))
            breach = next(matches, None)
            window = series.loc[start_ns:]
            for time_ns, value in zip(window.index.tolist(), window.tolist(), strict=True):
                bound = min(max(value, bounds[0]), bounds[1])
                if value != bound:
                    if breach is None:
                        breach = RuleBreach(channel, level, time_ns, time_ns, bound, value)
                        breaches.append(breach)
                    _extend_breach(breach, time_ns, value, bound, round(rule.min_minutes * MINUTE))
                elif breach and breach.raised_ns is None:
                    breaches.remove(breach)
                    breach = None
                elif breach and time_ns - breach.last_ns >= REARM_NS:
                    breach.cleared_ns = time_ns
                    breach = None


def compute_rates(readings: pd.Series, duration_ns: int) -> pd.Series:
    """Compute the change per day since the last reading that is at least `duration_ns` earlier, where there is one."""
    times_ns = readings.index.to_numpy()
    values = readings.to_numpy()
    earlier = np.searchsorted(times_ns, times_ns - duration_ns, side="right") - 1
    rows = np.flatnonzero(earlier >= 0)
    rates = (values[rows] - values[earlier[rows]]) * DAY / (times_ns[rows] - times_ns[earlier[rows]])
    return pd.Series(rates, times_ns[rows])


def _list_quantities(
    rule: RuleSettings, readings: pd.Series
) -> Iterator[tuple[RuleLevel, tuple[float, float], pd.Series]]:
    """Yield each part of a rule, with its lower and upper bound and the series that they apply to."""
    for level, setting in ((RuleLevel.WARNING, rule.warning), (RuleLevel.ALARM, rule.alarm)):
        if setting is not None:
            lower, upper = setting
            yield level, (-np.inf if lower is None else lower, np.inf if upper is None else upper), readings
    if rule.rate_per_day is not None:
        rates = compute_rates(readings, round(rule.rate_hours * HOUR))
        yield RuleLevel.RATE, (-rule.rate_per_day, rule.rate_per_day), rates


def _extend_breach(breach: RuleBreach, time_ns: int, value: float, bound: float, min_duration_ns: int) -> None:
    breach.last_ns = time_ns
    if abs(value - bound) > abs(breach.extreme - breach.bound):
        breach.extreme = value
        breach.bound = bound
    if breach.raised_ns is None and time_ns - breach.onset_ns >= min_duration_ns:
        breach.raised_ns = time_ns
