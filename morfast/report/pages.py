"""Rendering of a structure's files and of the fleet's files, in memory."""

import hashlib
import re
from collections import Counter
from functools import cache
from importlib.metadata import version
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from morfast.assessment.findings import Status
from morfast.report import charts, formatting, indicators, time_series_charts, trend_charts, verdict_tables
from morfast.report.evidence_charts import create_evidence_charts
from morfast.report.formatting import TimeFormatter
from morfast.report.maps import create_event_maps
from morfast.report.modal_charts import create_vibration_charts
from morfast.report.shared_library import load_plotly_source
from morfast.report.summary import StructureSummary
from morfast.report.tables import create_fleet_row, create_structure_tables, encode_csv, encode_json
from morfast.report.view_models import MAX_CHARTED, StructureView

MAX_TABLE_ROWS = 200
"""The limit on the rows of a table on a page. The CSV file has every row."""
MAX_EVIDENCE_ITEMS = 24
"""The limit on the items of an alarm's evidence on a page, which may have one for each of a thousand channels."""

_WINDOWS_DEVICE_NAME = re.compile(r"con|prn|aux|nul|com\d|lpt\d")

type ReportFiles = dict[str, bytes]
"""File contents by file name."""


def encode_directory_name(structure: str) -> str:
    """Return a structure's name if it is valid on every file system, and otherwise its valid characters and a hash."""
    slug = re.sub(r"[^a-z0-9_-]+", "-", structure.lower()).strip("-")[:60]
    if slug and slug == structure and not _WINDOWS_DEVICE_NAME.fullmatch(slug):
        return slug
    digest = hashlib.sha256(structure.encode()).hexdigest()[:8]
    return f"{slug or 'structure'}-{digest}"


def render_structure_files(view: StructureView, summary: StructureSummary, report_id: str) -> ReportFiles:
    """Render a structure's index.html, its report.json, and a CSV file for each table.

    Args:
        view: The data on the page.
        summary: The summary of `view.findings`.
        report_id: The ID to print on the page.
    """
    variables = create_structure_variables(view, summary, report_id)
    tables = variables["tables"]
    has_charts = view.gauges or view.envelope or view.trends or view.vibration or view.evidence
    page = _render_template("structure.html", **variables, plotly_source=load_plotly_source() if has_charts else None)
    document = create_fleet_row(summary) | {"id": report_id, "provenance": view.provenance, "tables": tables}
    csv_files = {f"{name}.csv": encode_csv(rows) for name, rows in tables.items()}
    return csv_files | {"report.json": encode_json(document), "index.html": page}


def create_structure_variables(view: StructureView, summary: StructureSummary, report_id: str) -> dict[str, Any]:
    """Create the variables of the template structure.html, other than those of its `scripts` block.

    Args:
        view: The data on the page.
        summary: The summary of `view.findings`.
        report_id: The ID to print on the page.
    """
    time_formatter = TimeFormatter(view.timezone)
    return {
        "view": view,
        "findings": view.findings,
        "summary": summary,
        "report_id": report_id,
        "time_formatter": time_formatter,
        "tables": create_structure_tables(view),
        "checks": verdict_tables.merge_unevaluated_checks(verdict_tables.sort_checks(view.findings.checks)),
        "alarms": verdict_tables.sort_episodes(view.findings.alarms),
        "comparisons": charts.list_comparisons(view.findings.trust),
        "figures": _create_figures(view, time_formatter),
    }


def render_fleet_files(
    summaries: list[StructureSummary],
    report_id: str,
    now_ns: int,
    time_formatter: TimeFormatter,
    is_chosen_period: bool = False,
) -> ReportFiles:
    """Render the fleet's index.html, fleet.csv and fleet.json.

    Args:
        summaries: One summary for each structure, most urgent first.
        report_id: The ID to print on the page.
        now_ns: The time of writing.
        time_formatter: The time zone in which the time of writing is shown.
        is_chosen_period: Whether the summaries are of a period that was asked for, and so not of the present.
    """
    rows = [{"rank": rank} | create_fleet_row(summary) for rank, summary in enumerate(summaries, 1)]
    page = _render_template(
        "fleet.html",
        summaries=summaries,
        status_counts=Counter(summary.status for summary in summaries),
        report_id=report_id,
        now_ns=now_ns,
        is_chosen_period=is_chosen_period,
        time_formatter=time_formatter,
    )
    document = {"id": report_id, "structures": rows}
    return {"fleet.csv": encode_csv(rows), "fleet.json": encode_json(document), "index.html": page}


def _create_figures(view: StructureView, time_formatter: TimeFormatter) -> dict[str, Any]:
    """Create the figures for which `view` has data, by the names that the templates use."""
    findings = view.findings
    coverage = findings.trust
    figures: dict[str, Any] = {}
    figures["evidence"] = {
        episode_id: create_evidence_charts(evidence, time_formatter) for episode_id, evidence in view.evidence.items()
    }
    if coverage.checks or coverage.leave_one_out:
        figures["reliability"] = charts.create_reliability_diagram(coverage)
        figures["gauge_scores"] = charts.create_gauge_score_chart(coverage)
    if view.envelope:
        peaks = {peak.hotspot: peak for peak in findings.peaks}
        figures["hotspots"] = {
            hotspot: time_series_charts.create_hotspot_chart(view.envelope, peaks[hotspot], findings, time_formatter)
            for hotspot in view.envelope.low.columns
        }
        figures["close_ups"] = {
            hotspot: charts.create_close_up_chart(frames, peaks[hotspot], coverage.level)
            for hotspot, frames in view.close_ups.items()
        }
    if view.geometry and view.events:
        figures["maps"] = create_event_maps(view.geometry, view.events)
    fatigue_with_cycles = [fatigue for fatigue in findings.fatigue if any(fatigue.cycles)]
    figures["stress_ranges"] = {
        fatigue.hotspot: charts.create_stress_range_histogram(fatigue) for fatigue in fatigue_with_cycles[:MAX_CHARTED]
    }
    figures["binned_damage"] = {
        fatigue.hotspot: charts.create_binned_damage_chart(fatigue.long_term)
        for fatigue in findings.fatigue[:MAX_CHARTED]
        if fatigue.long_term and fatigue.long_term.bins
    }
    if view.trends:
        figures["trends"] = {
            channel: trend_charts.create_channel_charts(view.trends, channel, findings.alarms, time_formatter)
            for channel in view.trends.observed.columns
        }
    if view.vibration:
        figures["vibration"] = create_vibration_charts(view, time_formatter)
    if view.regimes:
        figures["regimes"] = time_series_charts.create_regime_chart(view.regimes, time_formatter)
        figures["adaptation"] = time_series_charts.create_adaptation_chart(view.regimes, time_formatter)
    if view.gauges:
        figures["availability"] = time_series_charts.create_availability_chart(view.gauges, time_formatter)
        figures["environment"] = time_series_charts.create_environment_charts(view.gauges, time_formatter)
    # The trend charts show the same series in more detail.
    if view.gauges and not view.trends:
        faulty_channels = {
            item.detection.subject for item in findings.alarms if item.is_active and item.detection.kind == "gauge"
        }
        figures["baselines"] = time_series_charts.create_baseline_charts(view.gauges, faulty_channels, time_formatter)
    return figures


def _render_template(template_name: str, **variables: Any) -> bytes:
    return get_template_environment().get_template(template_name).render(variables).encode()


@cache
def get_template_environment() -> Environment:
    """Return the Jinja environment of the report's templates, with their filters and globals."""
    environment = Environment(
        loader=PackageLoader("morfast.report"),
        extensions=["jinja2.ext.do"],
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.filters |= {
        "encode_directory_name": encode_directory_name,
        "format_count": formatting.format_count,
        "format_duration": formatting.format_duration,
        "format_interval": formatting.format_interval,
        "format_number": formatting.format_number,
        "format_percent": formatting.format_percent,
        "format_unit": formatting.format_unit,
    }
    environment.globals |= {
        "MAX_EVIDENCE_ITEMS": MAX_EVIDENCE_ITEMS,
        "MAX_TABLE_ROWS": MAX_TABLE_ROWS,
        "SEVERITY_BY_STATUS": indicators.SEVERITY_BY_STATUS,
        "Status": Status,
        "describe_episode_state": verdict_tables.describe_episode_state,
        "format_acknowledge_command": verdict_tables.format_acknowledge_command,
        "format_number": formatting.format_number,
        "format_percent": formatting.format_percent,
        "get_check_severity": indicators.get_check_severity,
        "get_episode_severity": indicators.get_episode_severity,
        "version": version("morfast"),
    }
    return environment
