"""Writing of the report: a page for each structure and one for the fleet. Only pages that changed are rewritten."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from pathlib import Path
from time import time_ns

from morfast.assessment.findings import Findings, Reason, Status
from morfast.assessment.verdict import CheckOutcome, CheckResult
from morfast.context import StructureContext, select_structures
from morfast.errors import SettingsError
from morfast.periods import ALWAYS, LATEST, Period, parse_time
from morfast.pipeline.runner import RunResult
from morfast.queries.chart_data import add_chart_data
from morfast.queries.findings import compute_findings
from morfast.queries.ingest_warnings import list_ingest_warnings
from morfast.queries.provenance import describe_provenance, fingerprint_report_inputs
from morfast.queries.record_extent import load_logged_record
from morfast.queries.stage_results import get_stage_results
from morfast.report.formatting import TimeFormatter
from morfast.report.output_directory import ReportDirectory
from morfast.report.page_metadata import FleetPageMetadata, StructurePageMetadata
from morfast.report.pages import ReportFiles, render_fleet_files, render_structure_files
from morfast.report.pdf import find_browser
from morfast.report.summary import StructureSummary, merge_reasons, summarise_findings
from morfast.report.view_models import StructureView
from morfast.settings.fleet import FleetSettings
from morfast.store import compute_fingerprint

REPORT_FAILURE_KEY = "failed:report"
"""The key of the reason that a page has if it could not be built in full."""

_REPORT_ID_LENGTH = 12
_RERUN_ADVICE = "Run `morfast report` for it."


@dataclass(frozen=True)
class Report:
    """The result of `write_report`.

    Attributes:
        index: The path of the fleet page.
        issued: The directory of this report's issued copy, or None if it has none.
        rows: The summary of every structure in the fleet, most urgent first.
        problems: One message for each structure whose page could not be built in full.
        pdfs: The PDF files of the fleet page and of the requested structures, if they were asked for.
    """

    index: Path
    issued: Path | None
    rows: list[StructureSummary]
    problems: list[str]
    pdfs: list[Path] = field(default_factory=list)


@dataclass(frozen=True)
class PageUpdate:
    """The `metadata` of a structure's page, and the `error_message` if it could not be built in full."""

    metadata: StructurePageMetadata
    error_message: str | None = None


def write_report(
    fleet: FleetSettings,
    names: Sequence[str] | None = None,
    start: object = None,
    end: object = None,
    scheduled: bool = False,
    pdf: bool = False,
) -> Report:
    """Update the requested structures' pages and the fleet page from the store, and issue a copy of a new report.

    With `start` or `end` the pages go to a directory of that period, and the live pages stay as they are.

    Args:
        fleet: The fleet's settings.
        names: The structures to report on, or None for all. The others retain their existing pages.
        start: The start of the period, as the user gave it. None is an open start.
        end: The end of the period, as the user gave it. None is an open end.
        scheduled: Whether to issue a copy only for the first report of a UTC day, or a change of status or model.
        pdf: Whether to print the fleet page and the requested structures' pages.

    Raises:
        SettingsError: If `fleet.report` is a URL, a name is unknown, the period is invalid, or a PDF is asked for
            and there is no browser.
    """
    browser = find_browser(fleet.operations.browser) if pdf else None
    periods = {context.name: context.parse_period(start, end) for context in select_structures(fleet, names)}
    directory = ReportDirectory.from_user_times(get_report_root(fleet), start, end)
    pages = []
    problems = []
    with directory.create_lock():
        now_ns = time_ns()
        for context in select_structures(fleet):
            if context.name not in periods:
                if directory.is_live or directory.read_structure_metadata(context.name):
                    pages.append(_load_existing_page(directory, context, now_ns))
                continue
            context.is_scheduled = scheduled
            update = update_structure_page(directory, context, periods[context.name], now_ns, fleet.file.name)
            pages.append(update.metadata)
            if update.error_message is not None:
                problems.append(f"{context.name}: the report failed: {update.error_message}")

        metadata = update_fleet_page(directory, fleet, pages, now_ns)
        issued_copy = next(iter(directory.list_issued_copies(metadata.report_id)), None)
        if issued_copy is None and (not scheduled or directory.is_copy_due(metadata, now_ns)):
            issued_copy = directory.issue_copy(metadata, fleet.structures, now_ns)
        if browser:
            directory.print_missing_pdfs(browser, periods)

    pdfs = directory.list_pdf_paths(periods) if pdf else []
    return Report(directory.index_path, issued_copy, _rank_summaries(pages), problems, pdfs)


def get_report_root(fleet: FleetSettings) -> Path:
    """Return the fleet's `report` directory, or raise a SettingsError if it is a URL."""
    if "://" in fleet.report:
        raise SettingsError(f"`report` is {fleet.report!r}; set it to a directory on this machine", fleet.file)
    return Path(fleet.report)


def update_fleet_page(
    directory: ReportDirectory, fleet: FleetSettings, pages: list[StructurePageMetadata], now_ns: int
) -> FleetPageMetadata:
    """Write the fleet page unless it is current, and return its metadata.

    Args:
        directory: The directory of the pages, whose lock the caller holds.
        fleet: The fleet's settings.
        pages: The structures to list.
        now_ns: The time of writing.
    """
    metadata = _create_fleet_metadata(pages, directory.is_live)
    if directory.read_fleet_metadata() != metadata:
        summaries = _rank_summaries(pages)
        time_formatter = create_fleet_time_formatter(fleet)
        files = render_fleet_files(summaries, metadata.report_id, now_ns, time_formatter, not directory.is_live)
        directory.write_fleet_page(metadata, files)
    return metadata


def load_structure_view(context: StructureContext, period: Period, now_ns: int, fleet_file_name: str) -> StructureView:
    """Load everything on a structure's page but the data of its charts, which `add_chart_data` adds.

    Args:
        context: The structure.
        period: The requested period.
        now_ns: The current time, which decides whether the readings are stale.
        fleet_file_name: The name of the fleet file, for the commands on the page.
    """
    findings = compute_findings(context, period, now_ns)
    return StructureView(
        findings,
        context.settings.timezone,
        problems=_list_problem_texts(context),
        provenance=describe_provenance(context, findings.period or period),
        warnings=list_ingest_warnings(context, period),
        fleet_file_name=fleet_file_name,
    )


def _rank_summaries(pages: list[StructurePageMetadata]) -> list[StructureSummary]:
    return sorted((page.summary for page in pages), key=lambda summary: summary.urgency)


def _compute_report_id(*contents: object) -> str:
    return compute_fingerprint(*contents, version("morfast"))[:_REPORT_ID_LENGTH]


def _create_fleet_metadata(pages: list[StructurePageMetadata], is_live: bool) -> FleetPageMetadata:
    statuses = []
    for page in pages:
        reason_keys = [reason.key for reason in page.summary.reasons]
        statuses.append((page.summary.name, reason_keys, page.model_description))
    report_id = _compute_report_id([page.to_json() for page in pages])
    # The copy of a chosen period must not stand in for a schedule's copy of the day.
    return FleetPageMetadata(report_id, compute_fingerprint(statuses) if is_live else "")


def create_fleet_time_formatter(fleet: FleetSettings) -> TimeFormatter:
    """Use the structures' time zone if they all have the same one, and otherwise UTC."""
    timezones = {structure.timezone for structure in fleet.structures.values()}
    return TimeFormatter(timezones.pop() if len(timezones) == 1 else None)


def update_structure_page(
    directory: ReportDirectory, context: StructureContext, period: Period, now_ns: int, fleet_file_name: str
) -> PageUpdate:
    """Write a structure's page unless it is current. After any error, the page shows it with the results so far.

    Args:
        directory: The directory of the pages, whose lock the caller holds.
        context: The structure.
        period: The requested period.
        now_ns: The current time.
        fleet_file_name: The name of the fleet file, for the commands on the page.
    """

    def render_files(view: StructureView, metadata: StructurePageMetadata) -> ReportFiles:
        view = replace(view, written_ns=now_ns, is_chosen_period=not directory.is_live)
        return render_structure_files(view, metadata.summary, metadata.report_id)

    view = StructureView(Findings(context.name), context.settings.timezone, fleet_file_name=fleet_file_name)
    inputs_fingerprint = ""
    error_message = None
    try:
        inputs_fingerprint = fingerprint_report_inputs(context, period)
        view = load_structure_view(context, period, now_ns, fleet_file_name)
        metadata = _create_page_metadata(view, period, inputs_fingerprint)
        if directory.read_structure_metadata(context.name) == metadata:
            return PageUpdate(metadata)
        files = render_files(add_chart_data(context, view), metadata)
    except Exception as error:
        (error_message,) = RunResult.from_exception(error).problems
        view = add_report_failure(view, error_message)
        metadata = _create_page_metadata(view, period, inputs_fingerprint)
        if directory.read_structure_metadata(context.name) == metadata:
            return PageUpdate(metadata, error_message)
        files = render_files(view, metadata)
    directory.write_structure_page(metadata, files)
    return PageUpdate(metadata, error_message)


def _create_page_metadata(view: StructureView, period: Period, inputs_fingerprint: str) -> StructurePageMetadata:
    # The ID includes the package's version, so it may depend on the class names in the findings' repr.
    report_id = _compute_report_id(
        repr(view.findings), view.problems, view.warnings, view.provenance, view.fleet_file_name
    )
    time_formatter = TimeFormatter(view.timezone)
    summary = summarise_findings(view.findings, time_formatter)
    if view.findings.period is None and period != ALWAYS:
        summary = replace(summary, period=f"{time_formatter.format_period(period)}, no data")
    return StructurePageMetadata(
        report_id=report_id,
        period=period,
        inputs_fingerprint=inputs_fingerprint,
        model_description=view.provenance.get("Model", ""),
        summary=summary,
    )


def add_report_failure(view: StructureView, error_message: str) -> StructureView:
    """Add `error_message` to `view` as a failed check and a reason, so that the page cannot be green."""
    text = f"This report failed: {error_message}"
    checks = [*view.findings.checks, CheckResult("Report", "data", CheckOutcome.FAILED, text)]
    reasons = merge_reasons(view.findings.reasons, [Reason(Status.RESTORE_DATA, "data", REPORT_FAILURE_KEY, text)])
    return replace(view, findings=replace(view.findings, checks=checks, reasons=reasons))


def _list_problem_texts(context: StructureContext) -> list[str]:
    """List every error of each stage's last run. An alarm quotes only the first of a stage."""
    return [
        f"{stage}: {problem.removeprefix(f'{context.name}: ')}"
        for stage, result in get_stage_results(context).items()
        for problem in result["problems"]
    ]


def _load_existing_page(directory: ReportDirectory, context: StructureContext, now_ns: int) -> StructurePageMetadata:
    """Describe a structure that was not requested. Its summary states if its page is missing or out of date."""
    metadata = directory.read_structure_metadata(context.name)
    if metadata is None:
        reason = Reason(Status.NOT_EVALUATED, "data", "unreported", f"It has no report yet. {_RERUN_ADVICE}")
        return StructurePageMetadata("", ALWAYS, "", "", StructureSummary(context.name, [reason]))
    # Earlier releases wrote a chosen period over the live page.
    is_misplaced = directory.is_live and metadata.period != ALWAYS
    if not is_misplaced and _has_same_inputs(context, metadata) and not _has_become_stale(context, metadata, now_ns):
        return metadata
    reason = Reason(Status.NOT_EVALUATED, "data", "outdated", f"Its page is out of date. {_RERUN_ADVICE}")
    return replace(metadata, summary=metadata.summary.mark_outdated(reason))


def _has_same_inputs(context: StructureContext, metadata: StructurePageMetadata) -> bool:
    try:
        return fingerprint_report_inputs(context, metadata.period) == metadata.inputs_fingerprint
    except Exception:
        # An unreadable store of one structure must not stop the report on the others.
        return False


def _has_become_stale(context: StructureContext, metadata: StructurePageMetadata, now_ns: int) -> bool:
    """Return whether an open-ended page shows its data as current, although it has since become stale."""
    metrics = metadata.summary.metrics
    if metadata.period.end != LATEST or not metrics["last_frame"] or metrics["stale"]:
        return False
    record = load_logged_record(context)
    return record is None or now_ns - parse_time(metrics["last_frame"]) > record.max_silence_ns
