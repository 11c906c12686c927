"""Check that each limit has the evidence that it needs: informative gauges, temperatures, and load apart from drift."""

from collections import Counter

from morfast.assessment.time_text import format_time_span
from morfast.assessment.verdict import CheckOutcome, CheckResult, Detection, Status
from morfast.context import StructureContext
from morfast.periods import DAY, MINUTE, Period
from morfast.queries.aggregates.records import Records
from morfast.queries.assessment_statistics import list_evaluable_limits
from morfast.queries.checks.inputs import CheckInputs
from morfast.queries.limit_evidence import EvidenceGaps
from morfast.queries.models import find_current_model
from morfast.queries.sustained_inputs import find_zero_period
from morfast.queries.sustained_load import list_sustained_windows
from morfast.queries.unresolved_load import create_unresolved_load_source
from morfast.store.series_metadata import AssessmentMetadata, SeriesName

CHECK_NAME = "Sustained load"
AMBIGUITY_GAP_NS = DAY
"""An ambiguity that returns within this time, as the daily cycle makes it, has not ended."""


def run_checks(inputs: CheckInputs) -> list[CheckResult]:
    """Check that each limit has the evidence that it needs."""
    context = inputs.context
    period = inputs.findings.period
    current = find_current_model(context)
    if period is None or current is None:
        return []
    results = _check_zero_period(context) + _check_evidence_gaps(context, period, current.fingerprint)
    windows = list_sustained_windows(context, period, current.fingerprint)
    limits = list_evaluable_limits(current.hotspot_table, context.settings.thermal)
    # Windows that are missing or stale are the matter of the check for outdated results.
    if limits and windows:
        ambiguities = create_unresolved_load_source(context, current.fingerprint, limits).list_records(period)
        results.append(_check_unresolved_load(period, ambiguities))
    return results


def _check_zero_period(context: StructureContext) -> list[CheckResult]:
    zero = context.settings.conditioning.zero
    if zero is None or find_zero_period(context, zero.to_period(context.settings.timezone)):
        return []
    text = (
        f"`conditioning.zero` ({zero.start} to {zero.end}) has no readings, so sustained load is measured from the "
        "start of the record; correct its times."
    )
    return [CheckResult("Zero period", "limit", CheckOutcome.NOT_EVALUATED, text)]


def _check_evidence_gaps(context: StructureContext, period: Period, model_fingerprint: str) -> list[CheckResult]:
    """Report the hot spots that lack evidence in more frames than `assessment.availability` allows."""
    frame_count = 0
    uninformed: Counter[str] = Counter()
    without_temperature: Counter[str] = Counter()
    for window in context.store.get_series(SeriesName.ASSESSMENT).list_windows(period):
        if window.inputs["model"] == model_fingerprint:
            gaps = EvidenceGaps.from_window(window)
            frame_count += AssessmentMetadata.from_window(window).frame_count
            uninformed.update(gaps.uninformed)
            without_temperature.update(gaps.without_temperature)
    max_count = (1 - context.settings.assessment.availability) * frame_count
    results = []
    for name, counts, cause, remedy in (
        ("Informative gauges", uninformed, "no gauge with a reading constrains", "restore or add a gauge near it"),
        (
            "Thermal stress",
            without_temperature,
            "the thermometers of `thermal.cases` have no reading for",
            "check their names, or give the hot spot a `thermal` allowance",
        ),
    ):
        if hotspots := [hotspot for hotspot, count in counts.items() if count > max_count]:
            fraction = max(counts.values()) / frame_count
            text = f"In {fraction:.0%} of the frames {cause} {', '.join(hotspots)}, which is not evaluated; {remedy}."
            results.append(CheckResult(name, "limit", CheckOutcome.NOT_EVALUATED, text))
    return results


def _check_unresolved_load(period: Period, ambiguities: Records) -> CheckResult:
    groups: list[list[tuple[int, str]]] = []
    for time_ns, hotspot in sorted(ambiguities):
        if not groups or time_ns - groups[-1][-1][0] > AMBIGUITY_GAP_NS:
            groups.append([])
        groups[-1].append((time_ns, hotspot))

    detections = [_describe_ambiguity(group) for group in groups]
    if detections and detections[-1].raised_ns >= period.end:
        text = (
            f"{detections.pop().text} A thermometer, or a period of no load in `conditioning.zero`, may settle it; "
            "if the logger was re-zeroed, give the time in `conditioning.rezeroed`."
        )
        return CheckResult(CHECK_NAME, "limit", CheckOutcome.NOT_EVALUATED, text, detections=detections)
    return CheckResult.from_detections(
        CHECK_NAME,
        "limit",
        detections,
        "Sustained load is in the estimates, and no change that may be either load or drift could pass a limit.",
        "a slow change with the shape of a load that takes a hot spot past its limit",
    )


def _describe_ambiguity(ambiguities: list[tuple[int, str]]) -> Detection:
    """Describe an ambiguity as an alarm, which is raised once it has ended, so that someone can acknowledge it."""
    onset_ns = ambiguities[0][0]
    end_ns = ambiguities[-1][0] + MINUTE
    hotspots = ", ".join(dict.fromkeys(hotspot for _, hotspot in ambiguities))
    text = (
        f"A slow change {format_time_span(onset_ns, end_ns)} may be either load or drift. "
        f"If it is load, the limit of {hotspots} was passed."
    )
    return Detection(
        kind="limit",
        cause="unresolved_load",
        subject="",
        status=Status.REVIEW,
        onset_ns=onset_ns,
        raised_ns=end_ns + AMBIGUITY_GAP_NS,
        cleared_ns=end_ns + AMBIGUITY_GAP_NS,
        text=text,
        certainty=0.5,
        evidence={"hotspots": hotspots},
    )
