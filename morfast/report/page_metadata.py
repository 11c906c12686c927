"""The description of what a page was built from, and its stored form in `.written.json`.

Released versions have written these keys, so they are literals and must not change.
"""

from dataclasses import dataclass
from typing import Any, Self

from morfast.assessment.findings import Reason, Status
from morfast.periods import Period
from morfast.report.indicators import SummaryIndicator
from morfast.report.summary import StructureSummary
from morfast.report.tables import serialise_reason


@dataclass(frozen=True)
class StructurePageMetadata:
    """What a structure's page was built from.

    Attributes:
        report_id: The ID that is printed on the page.
        period: The requested period, including any open end.
        inputs_fingerprint: The fingerprint of the settings, model, windows and stage results behind the page.
        model_description: The model versions behind the estimates, as the provenance section states them.
        summary: The structure's entry on the fleet page.
    """

    report_id: str
    period: Period
    inputs_fingerprint: str
    model_description: str
    summary: StructureSummary

    def to_json(self) -> dict[str, Any]:
        """Return the stored form."""
        return {
            "id": self.report_id,
            "period": {"start": self.period.start, "end": self.period.end},
            "inputs": self.inputs_fingerprint,
            "model": self.model_description,
            "summary": _serialise_summary(self.summary),
        }

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> Self:
        """Parse the stored form."""
        return cls(
            report_id=content["id"],
            period=Period(content["period"]["start"], content["period"]["end"]),
            inputs_fingerprint=content["inputs"],
            model_description=content["model"],
            summary=_deserialise_summary(content["summary"]),
        )


@dataclass(frozen=True)
class FleetPageMetadata:
    """What the fleet page was built from.

    Attributes:
        report_id: The ID that is printed on the page. It changes with any structure's page.
        status_fingerprint: The fingerprint of the structures' reason keys and models. It covers no other number.
    """

    report_id: str
    status_fingerprint: str

    def to_json(self) -> dict[str, Any]:
        """Return the stored form."""
        return {"id": self.report_id, "standing": self.status_fingerprint}

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> Self:
        """Parse the stored form."""
        return cls(report_id=content["id"], status_fingerprint=content["standing"])


def _serialise_summary(summary: StructureSummary) -> dict[str, Any]:
    indicators = [
        {"label": indicator.label, "tone": indicator.severity, "value": indicator.value, "note": indicator.detail}
        for indicator in summary.indicators
    ]
    return {
        "name": summary.name,
        "reasons": [serialise_reason(reason) for reason in summary.reasons],
        "period": summary.period,
        "change": summary.change,
        "facts": indicators,
        "figures": summary.metrics,
        "has_page": summary.has_page,
        "timezone": summary.timezone,
    }


def _deserialise_summary(content: dict[str, Any]) -> StructureSummary:
    reasons = [Reason(Status(item["status"]), item["kind"], item["key"], item["text"]) for item in content["reasons"]]
    indicators = [
        SummaryIndicator(item["label"], item["tone"], item["value"], item["note"]) for item in content["facts"]
    ]
    return StructureSummary(
        name=content["name"],
        reasons=reasons,
        period=content["period"],
        change=content["change"],
        indicators=indicators,
        metrics=dict(content["figures"]),
        has_page=content["has_page"],
        timezone=content.get("timezone"),
    )
