"""The `morfast report` command."""

import sys
from typing import Annotated

import typer

from morfast.cli.options import EndOption, FleetArgument, StartOption, StructuresOption
from morfast.errors import SettingsError


def generate_report(
    fleet: FleetArgument,
    structure: StructuresOption = None,
    start: StartOption = None,
    end: EndOption = None,
    monthly: Annotated[bool, typer.Option("--monthly", help="Write the missing reports of past months.")] = False,
    pdf: Annotated[bool, typer.Option("--pdf", help="Also print each page, with Chromium, Chrome or Edge.")] = False,
) -> None:
    """Write the fleet page and each structure's page from what is in the store, and archive a copy.

    With --start or --end, the pages go to a directory of that period, and the live pages stay as they are.
    """
    if monthly and (start or end):
        raise SettingsError("--monthly chooses its own periods; omit --start and --end")
    # The imports are deferred, so that `morfast --help` starts quickly.
    from morfast.services.monthly_reports import write_monthly_reports
    from morfast.services.report import write_report
    from morfast.settings.loading import load_fleet

    if monthly:
        months = write_monthly_reports(load_fleet(fleet), structure, pdf)
        problems = months.problems
        lines = [*map(str, months.paths)] or ["No monthly report was written."]
    else:
        report = write_report(load_fleet(fleet), structure, start, end, pdf=pdf)
        problems = report.problems
        lines = [f"{row.name}: {row.status}. {row.reason}" for row in report.rows]
        lines += [f"Archived as {report.issued}", *map(str, report.pdfs), str(report.index)]
    for problem in problems:
        print(problem, file=sys.stderr)
    print("\n".join(lines))
    if problems:
        raise typer.Exit(1)
