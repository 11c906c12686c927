"""The owner's rules."""

import pandas as pd
import pytest
from pydantic import ValidationError

from morfast.periods import HOUR
from morfast.settings.trends import RuleSettings, resolve_patterns
from morfast.trends.rules import update_breaches


def list_breaches(values, split_hour=0, **rule):
    """Apply a rule to hourly values in two windows, and return the level and the hours of each raised breach."""
    table = pd.DataFrame({"C": values}, [hour * HOUR for hour in range(len(values))], dtype=float)
    rules = {"C": RuleSettings(**rule)}
    first_breaches = []
    update_breaches(first_breaches, rules, table.iloc[:split_hour], 0)
    breaches = [breach for breach in first_breaches if breach.cleared_ns is None]
    update_breaches(breaches, rules, table, split_hour * HOUR)
    breaches = [
        breach for breach in first_breaches if breach.cleared_ns is not None and breach not in breaches
    ] + breaches
    return [
        (item.level, item.onset_ns // HOUR, item.raised_ns // HOUR, item.cleared_ns and item.cleared_ns // HOUR)
        for item in breaches
        if item.raised_ns is not None
    ]


def test_levels_apply_to_the_magnitude_or_to_one_side():
    assert list_breaches([0, -3, 5], warning=2, alarm=[None, 4]) == [("warning", 1, 1, None), ("alarm", 2, 2, None)]


def test_minimum_duration_gives_the_same_breach_at_every_split():
    values = [0, 3, 0, 3, 3, 3, 0, 3] + [0] * 26
    for split_hour in range(len(values)):
        assert list_breaches(values, split_hour, warning=2, min_minutes=120) == [("warning", 3, 5, 31)]


def test_rate_is_measured_over_its_duration():
    values = [0, 0, 0, 1, 2, 3]
    assert list_breaches(values, rate_per_day=20, rate_hours=2) == [("rate", 4, 4, None)]
    assert list_breaches(values, rate_per_day=25, rate_hours=2) == []


@pytest.mark.parametrize("rule", [{}, {"warning": -1}, {"alarm": [2, 1]}, {"alarm": [None, None]}, {"warning": "high"}])
def test_invalid_rule_is_refused(rule):
    with pytest.raises(ValidationError):
        RuleSettings(**rule)


def test_exact_name_takes_precedence_over_patterns():
    assert resolve_patterns({"Tilt1": 1, "Tilt*": 2}, ["Tilt1", "Tilt2", "Gap"]) == {"Tilt1": 1, "Tilt2": 2}
