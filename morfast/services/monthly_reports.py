"""A report for each calendar month, in each structure's time zone. Each is written once."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from time import time_ns

import pandas as pd

from morfast.context import StructureContext, select_structures
from morfast.errors import MorfastError
from morfast.periods import DAY, Period, parse_timezone
from morfast.queries.outdated_results import find_outdated_cause
from morfast.queries.record_extent import get_record_period, load_logged_record
from morfast.report.output_directory import ReportDirectory
from morfast.report.pdf import find_browser
from morfast.services.report import REPORT_FAILURE_KEY, get_report_root, update_fleet_page, update_structure_page
from morfast.settings.fleet import FleetSettings
from morfast.store.series_metadata import SeriesName, is_provisional

MAX_WAIT_NS = DAY
"""A month whose last results are provisional waits this long for later readings. A stopped logger sends none."""


@dataclass
class MonthlyReports:
    """The result of `write_monthly_reports`.

    Attributes:
        paths: The fleet pages and the PDF files that were written.
        problems: One message for each page that is due but could not be written.
    """

    paths: list[Path] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


def write_monthly_reports(
    fleet: FleetSettings, names: Sequence[str] | None = None, pdf: bool = False
) -> MonthlyReports:
    """Write the missing pages of every month that has ended since each structure's record began.

    Args:
        fleet: The fleet's settings.
        names: The structures to report on, or None for all.
        pdf: Whether to print each of their monthly pages that has no PDF yet.

    Raises:
        SettingsError: If `fleet.report` is a URL, a name is unknown, or a PDF is asked for and there is no browser.
    """
    root = get_report_root(fleet)
    browser = find_browser(fleet.operations.browser) if pdf else None
    now_ns = time_ns()
    result = MonthlyReports()
    periods_by_month: dict[str, list[tuple[StructureContext, Period]]] = defaultdict(list)
    for context in select_structures(fleet, names):
        try:
            record_period = get_record_period(context)
        except (MorfastError, OSError) as error:
            result.problems.append(f"{context.name}: no monthly report was written: {error}")
            continue
        start_ns = record_period.start if record_period else now_ns
        for month, period in iter_ended_months(start_ns, now_ns, context.settings.timezone):
            periods_by_month[month].append((context, period))

    for month, periods in sorted(periods_by_month.items()):
        directory = ReportDirectory(root, f"monthly/{month}")
        with directory.create_lock():
            for context, period in periods:
                if problem := _write_missing_page(directory, context, period, now_ns, fleet.file.name):
                    result.problems.append(f"{context.name}: the report of {month} {problem}")
            pages = [page for name in fleet.structures if (page := directory.read_structure_metadata(name))]
            if not pages:
                continue
            previous_metadata = directory.read_fleet_metadata()
            if update_fleet_page(directory, fleet, pages, now_ns) != previous_metadata:
                result.paths.append(directory.index_path)
            if browser:
                result.paths += directory.print_missing_pdfs(browser, [context.name for context, _ in periods])
    return result


def iter_ended_months(start_ns: int, now_ns: int, timezone: str | None) -> Iterator[tuple[str, Period]]:
    """Yield the name, such as "2026-03", and the period of each month from that of `start_ns` that has ended.

    Args:
        start_ns: A time in the first month.
        now_ns: The current time.
        timezone: The zone whose midnight separates the months. None is UTC.
    """
    zone = parse_timezone(timezone or "UTC")
    first, current = (pd.Period(f"{pd.Timestamp(time, tz=zone):%Y-%m}") for time in (start_ns, now_ns))

    def get_start_ns(month: pd.Period) -> int:
        # Some zones change their clocks at midnight.
        return int(month.start_time.tz_localize(zone, ambiguous=True, nonexistent="shift_forward").value)

    for month in pd.period_range(first, current)[:-1]:
        yield str(month), Period(get_start_ns(month), get_start_ns(month + 1))


def _write_missing_page(
    directory: ReportDirectory, context: StructureContext, period: Period, now_ns: int, fleet_file_name: str
) -> str | None:
    """Write a month's page unless it exists or its results may still change. Return a problem as a predicate."""
    metadata = directory.read_structure_metadata(context.name)
    if metadata and all(reason.key != REPORT_FAILURE_KEY for reason in metadata.summary.reasons):
        return None
    record = load_logged_record(context)
    outdated_cause = find_outdated_cause(context, period, record.step_ns if record else 0, now_ns)
    windows = context.store.get_series(SeriesName.CONDITIONED).list_windows(period)
    if now_ns < period.end + MAX_WAIT_NS and (outdated_cause or any(map(is_provisional, windows))):
        return None
    if outdated_cause:
        return f"waits for `morfast run`: {outdated_cause}"
    error_message = update_structure_page(directory, context, period, now_ns, fleet_file_name).error_message
    return error_message and f"failed: {error_message}"
