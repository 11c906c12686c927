"""What every check receives."""

from dataclasses import dataclass

from morfast.assessment.findings import Findings
from morfast.context import StructureContext
from morfast.periods import Period


@dataclass(frozen=True)
class CheckInputs:
    """The structure and the period to check.

    Attributes:
        context: The structure.
        requested_period: The period as it was asked for, open ends included.
        findings: The measurements of the period, without checks, alarms or reasons. Its `period` has the open ends
            resolved, and is None if there are no readings.
        now_ns: The current time, which only the freshness of the data may depend on.
    """

    context: StructureContext
    requested_period: Period
    findings: Findings
    now_ns: int
