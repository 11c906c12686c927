"""The records that a verdict is made of: actions, checks, what they detect, and alarm episodes.

Timestamps are nanoseconds since 1970, UTC.
"""

import math
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal, Self

from morfast.periods import Period

ESCALATION_RATIO = 1.5
"""An episode is much worse once its magnitude has grown by this factor, which is beyond the noise of an estimate."""

type ReasonKind = Literal["structure", "limit", "fatigue", "data", "gauge", "intervals", "traffic"]

_PRINCIPAL_CAUSES = {"structure": "response", "limit": "exceeded", "fatigue": "life", "intervals": "coverage"}
"""The cause that the key of a detection omits, by kind. Released versions exported these keys without a cause."""


class Status(StrEnum):
    """The required action, most urgent first. Only the last may be shown in green."""

    INSPECT = "Inspect the structure"
    REVIEW = "Review limits and fatigue"
    RESTORE_DATA = "Restore the data"
    REPAIR_GAUGE = "Repair a gauge"
    CHECK_MODEL = "Check the model"
    NOT_EVALUATED = "Not evaluated"
    NO_ACTION = "No action"

    @property
    def rank(self) -> int:
        """The position in order of urgency, where 0 is the most urgent."""
        return list(Status).index(self)


@dataclass(frozen=True)
class Severity:
    """The status and the magnitude of an episode at one time."""

    status: Status
    magnitude: float

    def is_much_worse_than(self, earlier: Severity) -> bool:
        """Return whether the status is more urgent than in `earlier`, or the magnitude is much larger."""
        return self.status.rank < earlier.status.rank or self.magnitude > ESCALATION_RATIO * earlier.magnitude


class CheckOutcome(StrEnum):
    """The outcome of a check. It passes only on evidence from the period shown, under the current settings."""

    PASSED = "passed"
    FAILED = "failed"
    NOT_EVALUATED = "not evaluated"


@dataclass(frozen=True)
class Detection:
    """One occurrence of something that needs action, as a function of the stored data alone.

    Attributes:
        kind: What it concerns. This is the `kind` of the alarm, of its Prefect event and of its webhook post.
        cause: A short stored identifier within the kind, such as "gain" or "stale".
        subject: The gauge, hot spot or stage concerned, or "" for the whole structure. Together with `kind` and
            `cause` it identifies the matter, so it must not change as evidence accumulates.
        status: The action that it requires.
        onset_ns: An estimate of when it began.
        raised_ns: The time of the first reading at which the evidence sufficed. It does not depend on when the
            pipeline ran.
        cleared_ns: When it ended, or None if it persists at the end of the period.
        text: One or two sentences for the user.
        magnitude: A positive measure of how bad it is, comparable between detections of the same matter.
        certainty: The probability that it is real, or one minus the p-value of the test.
        evidence: The numbers and names behind it, such as a utilisation or a change in each gauge.
    """

    kind: ReasonKind
    cause: str
    subject: str
    status: Status
    onset_ns: int
    raised_ns: int
    cleared_ns: int | None
    text: str
    magnitude: float = 1.0
    certainty: float = 1.0
    evidence: dict[str, float | str] = field(default_factory=dict)

    @property
    def needs_acknowledgement(self) -> bool:
        """Whether it keeps its structure from green after it has ended, until someone acknowledges it."""
        return self.status in (Status.INSPECT, Status.REVIEW)

    @property
    def matter(self) -> tuple[str, str, str]:
        """The kind, cause and subject, which successive episodes of one matter share."""
        return self.kind, self.cause, self.subject

    @property
    def key(self) -> str:
        """The matter as text, such as "stale", "limit:midspan" or "gauge:S4:gain". Reports and webhooks export it."""
        if self.kind == "data":
            parts = [self.cause, self.subject]
        else:
            parts = [self.kind, self.subject, "" if self.cause == _PRINCIPAL_CAUSES.get(self.kind) else self.cause]
        return ":".join(filter(None, parts))

    @property
    def severity(self) -> Severity:
        """The status and the magnitude."""
        return Severity(self.status, self.magnitude)

    def overlaps(self, period: Period) -> bool:
        """Return whether any time from its onset until it cleared lies in `period`."""
        has_ended_before = self.cleared_ns is not None and max(self.cleared_ns, self.raised_ns + 1) <= period.start
        return self.onset_ns < period.end and not has_ended_before


@dataclass(frozen=True)
class CheckResult:
    """The result of one check over one period.

    Attributes:
        name: What was checked, such as "Limit of midspan".
        kind: What the check concerns.
        outcome: Whether it passed, failed or could not be evaluated.
        text: One sentence that gives the evidence, or says why there is none and how to get it.
        detectable_change: For a passed check, the smallest change that it would have detected, with its unit.
        detections: What it detected in the period, including what has ended. A check that is not evaluated at the
            end of the period may still have some.
    """

    name: str
    kind: ReasonKind
    outcome: CheckOutcome
    text: str
    detectable_change: str = ""
    detections: list[Detection] = field(default_factory=list)

    @classmethod
    def from_detections(
        cls, name: str, kind: ReasonKind, detections: list[Detection], passed_text: str, detectable_change: str = ""
    ) -> Self:
        """Create the result of a check that was evaluated.

        Args:
            name: What was checked.
            kind: What the check concerns.
            detections: What it detected. It fails if one of them persists or needs acknowledgement.
            passed_text: The sentence to give if it passes.
            detectable_change: The smallest change that it would have detected.
        """
        failures = [item for item in detections if item.cleared_ns is None or item.needs_acknowledgement]
        if failures:
            return cls(name, kind, CheckOutcome.FAILED, failures[-1].text, detections=detections)
        return cls(name, kind, CheckOutcome.PASSED, passed_text, detectable_change, detections)


@dataclass(frozen=True)
class Acknowledgement:
    """A person's acknowledgement of an alarm at the `severity` that it then had. It is never altered."""

    time_ns: int
    name: str
    note: str
    severity: Severity = Severity(Status.INSPECT, math.inf)


@dataclass(frozen=True)
class Episode:
    """An alarm: a detection with a lasting identity.

    Attributes:
        id: The identifier that `morfast acknowledge` takes.
        detection: The latest state of what was detected.
        acknowledgements: Those that it has received, oldest first.
        is_withdrawn: Whether its evidence no longer exists, as after a file or a setting was corrected.
    """

    id: str
    detection: Detection
    acknowledgements: list[Acknowledgement] = field(default_factory=list)
    is_withdrawn: bool = False

    @property
    def acknowledgement(self) -> Acknowledgement | None:
        """The first acknowledgement since which the episode has not become much worse, or None if there is none."""
        severity = self.detection.severity
        return next((item for item in self.acknowledgements if not severity.is_much_worse_than(item.severity)), None)

    @property
    def is_active(self) -> bool:
        """Whether it has neither ended nor been withdrawn."""
        return self.detection.cleared_ns is None and not self.is_withdrawn

    @property
    def awaits_acknowledgement(self) -> bool:
        """Whether it keeps its structure from green until someone acknowledges it."""
        return self.detection.needs_acknowledgement and self.acknowledgement is None and not self.is_withdrawn

    @property
    def requires_action(self) -> bool:
        """Whether it gives its status to the structure."""
        return self.is_active or self.awaits_acknowledgement
