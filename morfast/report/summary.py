"""The summary of a structure: its entry on the fleet page, and the top of its page."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Self

from morfast.assessment.findings import Findings, Reason, Status
from morfast.assessment.verdict import CheckOutcome
from morfast.periods import format_time
from morfast.report.formatting import TimeFormatter
from morfast.report.indicators import SummaryIndicator, get_overall_coverage, list_indicators

type SummaryMetrics = dict[str, str | int | float | None]
"""Columns of fleet.csv and keys of the JSON files."""


@dataclass(frozen=True)
class StructureSummary:
    """A structure's status. It is stored beside the page, so that a report on some structures can list the others.

    Attributes:
        name: The structure's name.
        reasons: The reasons for its status, most urgent first.
        period: The assessed period, formatted.
        change: The comparison with the previous period, as a sentence.
        indicators: The results shown under the reasons.
        metrics: The numbers behind the indicators.
        has_page: Whether the structure has a page to link to.
        timezone: The zone in which its card shows times. None means UTC, which the sentences are stored in.
    """

    name: str
    reasons: list[Reason]
    period: str = "No data"
    change: str = ""
    indicators: list[SummaryIndicator] = field(default_factory=list)
    metrics: SummaryMetrics = field(default_factory=dict)
    has_page: bool = False
    timezone: str | None = None

    @property
    def status(self) -> Status:
        """The most urgent status among the reasons."""
        return Findings(self.name, reasons=self.reasons).status

    @property
    def label(self) -> str:
        """The status as a built-in string."""
        return self.status.value

    @property
    def reason(self) -> str:
        """The text of the most urgent reason."""
        return self.reasons[0].text

    @property
    def urgency(self) -> tuple[int, float, str]:
        """The sort key of a fleet: by status, then by descending utilisation, then by name."""
        utilisation = float(self.metrics.get("utilisation") or 0)
        return self.status.rank, -utilisation, self.name

    def localise_times(self, text: str) -> str:
        """Convert the times in one of its sentences to the zone of its card."""
        return TimeFormatter(self.timezone).localise_times(text)

    def mark_outdated(self, reason: Reason) -> Self:
        """Return a copy with a reason that arose after the page was written. Good indicators become unknown."""
        indicators = [
            replace(indicator, severity="unknown") if indicator.severity == "good" else indicator
            for indicator in self.indicators
        ]
        return replace(self, reasons=merge_reasons(self.reasons, [reason]), indicators=indicators)


def merge_reasons(reasons: list[Reason], new_reasons: list[Reason]) -> list[Reason]:
    """Merge two lists of reasons, most urgent first.

    Args:
        reasons: The existing reasons. A "No action" reason among them is dropped if there is any new reason.
        new_reasons: The reasons to add. They precede existing reasons of the same status.
    """
    if new_reasons:
        reasons = [reason for reason in reasons if reason.status != Status.NO_ACTION]
    return sorted([*new_reasons, *reasons], key=lambda reason: reason.status.rank)


def summarise_findings(findings: Findings, time_formatter: TimeFormatter) -> StructureSummary:
    """Summarise the findings of a structure that has a page.

    Args:
        findings: The assessment of the period.
        time_formatter: The time zone of the summary's texts.
    """
    return StructureSummary(
        name=findings.structure,
        reasons=findings.reasons,
        period=time_formatter.format_period(findings.period) if findings.period else "No data",
        change=_describe_change(findings),
        indicators=list_indicators(findings, time_formatter),
        metrics=_compute_metrics(findings),
        has_page=True,
        timezone=time_formatter.timezone,
    )


def _describe_change(findings: Findings) -> str:
    """Describe the change since the previous period, which is compared only where there are estimates."""
    if findings.change:
        return findings.change.text
    return "There is no earlier period to compare with." if findings.freshness.frames else ""


def _compute_metrics(findings: Findings) -> SummaryMetrics:
    period = findings.period
    freshness = findings.freshness
    utilisations = [check.utilisation.median for check in findings.limits if check.utilisation]
    probabilities = [check.probability for check in findings.limits if check.probability is not None]
    outcome_counts = Counter(check.outcome for check in findings.checks)
    return {
        "start": format_time(period.start) if period else None,
        "end": format_time(period.end) if period else None,
        "last_frame": None if freshness.last_frame is None else format_time(freshness.last_frame),
        "stale": freshness.stale,
        "provisional": freshness.provisional,
        "availability": freshness.availability,
        "structural_alarms": len(findings.health.structural_alarms),
        "gauge_faults": len(findings.health.gauge_faults),
        "utilisation": max(utilisations, default=None),
        "limit_probability": max(probabilities, default=None),
        "intervals": findings.trust.verdict,
        "interval_level": findings.trust.level,
        "coverage": get_overall_coverage(findings),
        "failed_checks": outcome_counts[CheckOutcome.FAILED],
        "unevaluated_checks": outcome_counts[CheckOutcome.NOT_EVALUATED],
        "open_alarms": sum(episode.requires_action for episode in findings.alarms),
    }
