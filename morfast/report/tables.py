"""The report's CSV and JSON tables, with full precision and UTC times.

Users' spreadsheets and programs depend on the table names, column names and column order, so all are literals here.
"""

import json
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import pandas as pd

from morfast.assessment.findings import (
    EN_CURVE_NAME,
    CoverageAssessment,
    CredibleInterval,
    EquivalentLoad,
    Exceedance,
    FatigueAssessment,
    LimitCheck,
    Peak,
    PredictionScore,
    Reason,
)
from morfast.assessment.health_findings import GaugeFault, StructuralAlarm
from morfast.io.tables.writer import format_csv
from morfast.periods import Period, format_time
from morfast.report.summary import StructureSummary
from morfast.report.verdict_tables import serialise_check, serialise_episode, sort_checks, sort_episodes
from morfast.report.view_models import RegimesView, StructureView

FORMAT_VERSION = 1

type ReportRow = dict[str, Any]


def create_structure_tables(view: StructureView) -> dict[str, list[ReportRow]]:
    """Create a structure's tables, by file name without the suffix. Tables with no rows are omitted."""
    findings = view.findings
    row_sources: dict[str, Iterable[ReportRow]] = {
        "reasons": map(serialise_reason, findings.reasons),
        "checks": map(serialise_check, sort_checks(findings.checks)),
        "alarms": map(serialise_episode, sort_episodes(findings.alarms)),
        "peaks": map(_serialise_peak, findings.peaks),
        "events": map(_serialise_peak, findings.events),
        "limits": map(_serialise_limit_check, findings.limits),
        "exceedances": map(_serialise_exceedance, findings.exceedances),
        "fatigue": map(_serialise_fatigue, findings.fatigue),
        "stress_ranges": _iter_stress_range_rows(findings.fatigue),
        "sn_curves": _iter_curve_rows(findings.fatigue),
        "long_term_fatigue": _iter_long_term_rows(findings.fatigue),
        "fatigue_bins": _iter_environment_bin_rows(findings.fatigue),
        "equivalent_loads": map(_serialise_equivalent_load, findings.equivalent_loads),
        "coverage": _iter_coverage_rows(findings.trust),
        "gauge_faults": map(_serialise_gauge_fault, findings.health.gauge_faults),
        "structural_alarms": _iter_alarm_rows(findings.health.structural_alarms),
        "trends": _list_channel_rows(view.trends.table) if view.trends else [],
        "modes": view.vibration.modes.reset_index(names="mode").to_dict("records") if view.vibration else [],
        "vibration": _list_channel_rows(view.vibration.levels) if view.vibration else [],
        "gauges": _list_channel_rows(view.gauges.table) if view.gauges else [],
        "regimes": _list_regime_rows(view.regimes) if view.regimes else [],
        "problems": [{"problem": problem} for problem in view.problems],
        "warnings": [{"warning": warning} for warning in view.warnings],
    }
    tables = {name: list(rows) for name, rows in row_sources.items()}
    return {name: rows for name, rows in tables.items() if rows}


def create_fleet_row(summary: StructureSummary) -> ReportRow:
    """Create a structure's row of the fleet table, without its rank."""
    return {
        "structure": summary.name,
        "action": summary.label,
        "reason": summary.reason,
        "change": summary.change,
        **summary.metrics,
    }


def serialise_reason(reason: Reason) -> ReportRow:
    """Convert a reason to its row of reasons.csv, which is also its stored form."""
    return {"status": reason.status.value, "kind": reason.kind, "key": reason.key, "text": reason.text}


def encode_csv(rows: list[ReportRow]) -> bytes:
    """Encode rows as UTF-8 CSV with a byte-order mark, without which Excel assumes the local code page."""
    flat_rows = [{column: _encode_nested_cell(value) for column, value in row.items()} for row in rows]
    return format_csv(pd.DataFrame(flat_rows)).encode("utf-8-sig")


def encode_json(content: Mapping[str, Any]) -> bytes:
    """Encode a mapping as strict JSON that starts with `format_version`."""
    document = _replace_non_finite_numbers({"format_version": FORMAT_VERSION, **content})
    return json.dumps(document, indent=1, allow_nan=False).encode()


def _encode_nested_cell(value: Any) -> Any:
    """Encode a list or a mapping as JSON text, so that it fits in one cell."""
    if isinstance(value, dict | list):
        return json.dumps(_replace_non_finite_numbers(value), ensure_ascii=False) if value else ""
    return value


def _replace_non_finite_numbers(value: Any) -> Any:
    """Replace NaN by null, and infinity by a string, because an infinite life must not read as "not evaluated"."""
    if isinstance(value, dict):
        return {key: _replace_non_finite_numbers(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_replace_non_finite_numbers(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else json.dumps(value)
    return value


def _serialise_period(period: Period) -> ReportRow:
    return {"start": format_time(period.start), "end": format_time(period.end)}


def _serialise_interval(column: str, interval: CredibleInterval | None) -> ReportRow:
    return {
        column: interval.median if interval else None,
        f"{column}_lower": interval.lower if interval else None,
        f"{column}_upper": interval.upper if interval else None,
    }


def _serialise_peak(peak: Peak) -> ReportRow:
    return {
        "hotspot": peak.hotspot,
        "units": peak.units,
        "time": f"{pd.Timestamp(peak.time).isoformat(timespec='milliseconds')}Z",
        "mean": peak.mean,
        "lower": peak.lower,
        "upper": peak.upper,
    }


def _serialise_limit_check(check: LimitCheck) -> ReportRow:
    return {
        "hotspot": check.hotspot,
        "units": check.units,
        "limit": check.limit,
        "load": check.load,
        **_serialise_interval("utilisation", check.utilisation),
        "probability": check.probability,
        "not_evaluated": check.not_evaluated,
    }


def _serialise_exceedance(exceedance: Exceedance) -> ReportRow:
    return {
        **_serialise_period(exceedance.period),
        **_serialise_peak(exceedance.peak),
        "limit": exceedance.limit,
        "probability": exceedance.probability,
    }


def _serialise_fatigue(fatigue: FatigueAssessment) -> ReportRow:
    return {
        "hotspot": fatigue.hotspot,
        "category": fatigue.category,
        "partial_factor": fatigue.partial_factor,
        **_serialise_interval("damage", fatigue.damage),
        "observed": fatigue.observed,
        **_serialise_interval("total_damage", fatigue.total_damage),
        **_serialise_interval("remaining_years", fatigue.remaining_years),
        "not_evaluated": fatigue.not_evaluated,
    }


def _iter_curve_rows(assessments: list[FatigueAssessment]) -> Iterator[ReportRow]:
    """Yield the details whose damage the columns of fatigue.csv do not explain."""
    for fatigue in assessments:
        if fatigue.curve != EN_CURVE_NAME or fatigue.design_factor != 1:
            yield {"hotspot": fatigue.hotspot, "curve": fatigue.curve, "design_factor": fatigue.design_factor}


def _serialise_equivalent_load(load: EquivalentLoad) -> ReportRow:
    return {
        "hotspot": load.hotspot,
        "units": load.units,
        "slope": load.slope,
        "cycles": load.cycles,
        "frequency": load.frequency,
        **_serialise_interval("load", load.load),
        **_serialise_interval("long_term_load", load.long_term_load),
    }


def _iter_long_term_rows(assessments: list[FatigueAssessment]) -> Iterator[ReportRow]:
    for fatigue in assessments:
        if long_term := fatigue.long_term:
            yield {
                "hotspot": fatigue.hotspot,
                "channel": long_term.channel,
                "unobserved_probability": long_term.unobserved_probability,
                **_serialise_interval("annual_damage", long_term.annual_damage),
                **_serialise_interval("remaining_years", long_term.remaining_years),
                "not_evaluated": long_term.not_evaluated,
            }


def _iter_environment_bin_rows(assessments: list[FatigueAssessment]) -> Iterator[ReportRow]:
    for fatigue in assessments:
        for item in fatigue.long_term.bins if fatigue.long_term else []:
            yield {
                "hotspot": fatigue.hotspot,
                "from": item.lower,
                "to": item.upper,
                "probability": item.probability,
                "observed_hours": item.observed_hours,
                "annual_damage": item.annual_damage,
                "extrapolated": item.is_extrapolated,
            }


def _serialise_gauge_fault(fault: GaugeFault) -> ReportRow:
    return {
        "channel": fault.channel,
        "kind": fault.kind,
        **_serialise_period(fault.period),
        "ongoing": fault.ongoing,
        "gain": fault.gain,
    }


def _serialise_score(score: PredictionScore, against: str, channel: str = "", day: str = "") -> ReportRow:
    return {
        "against": against,
        "channel": channel,
        "day": day,
        "samples": score.samples,
        "error": score.error,
        "loaded_coverage": score.loaded_coverage,
        **{f"coverage_{100 * level:g}": fraction for level, fraction in sorted(score.coverage.items())},
    }


def _iter_coverage_rows(assessment: CoverageAssessment) -> Iterator[ReportRow]:
    comparisons = {"check gauges": assessment.checks, "each from the others": assessment.leave_one_out}
    for against, comparison in comparisons.items():
        if comparison is None:
            continue
        yield _serialise_score(comparison.overall, against)
        for day, score in comparison.days.items():
            yield _serialise_score(score, against, day=day)
        for channel, score in comparison.gauges.items():
            yield _serialise_score(score, against, channel=channel)


def _iter_stress_range_rows(assessments: list[FatigueAssessment]) -> Iterator[ReportRow]:
    for fatigue in assessments:
        edges = fatigue.range_edges
        for from_mpa, to_mpa, cycles in zip(edges, edges[1:], fatigue.cycles, strict=False):
            if cycles:
                yield {"hotspot": fatigue.hotspot, "from_mpa": from_mpa, "to_mpa": to_mpa, "cycles": cycles}


def _iter_alarm_rows(alarms: list[StructuralAlarm]) -> Iterator[ReportRow]:
    for alarm in alarms:
        for channel, change in alarm.changes.items():
            yield {
                **_serialise_period(alarm.period),
                "ongoing": alarm.ongoing,
                **alarm.location,
                "channel": channel,
                "change": change,
            }


def _list_channel_rows(table: pd.DataFrame) -> list[ReportRow]:
    return table.reset_index(names="channel").to_dict("records")


def _list_regime_rows(regimes: RegimesView) -> list[ReportRow]:
    return [{"regime": name, "share": fraction} for name, fraction in regimes.shares.items()]
