"""The table of checks."""

from collections.abc import Callable

from morfast.assessment.verdict import CheckResult
from morfast.queries.checks import (
    comfort,
    data,
    fatigue,
    health,
    intervals,
    limits,
    modes,
    signal_quality,
    sustained_load,
    trends,
    unexplained_changes,
)
from morfast.queries.checks.inputs import CheckInputs

CHECKS: tuple[Callable[[CheckInputs], list[CheckResult]], ...] = (
    health.run_checks,
    trends.run_checks,
    modes.run_checks,
    unexplained_changes.run_checks,
    limits.run_checks,
    comfort.run_checks,
    sustained_load.run_checks,
    fatigue.run_checks,
    data.run_checks,
    signal_quality.run_checks,
    intervals.run_checks,
)
"""Each returns no result where it does not apply to the structure, such as a limit check where no limit is set."""


def run_all_checks(inputs: CheckInputs) -> list[CheckResult]:
    """Run every check that applies to the structure."""
    return [result for run_checks in CHECKS for result in run_checks(inputs)]
