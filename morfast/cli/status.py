"""The `morfast status` command."""

import json
from datetime import timedelta
from typing import TYPE_CHECKING, Any

import typer

from morfast.cli.options import FleetArgument, JsonOption, StructuresOption
from morfast.periods import format_time

if TYPE_CHECKING:
    from morfast.services.status import StructureStatus


def show_status(fleet: FleetArgument, structure: StructuresOption = None, as_json: JsonOption = False) -> None:
    """Show each structure's freshness, backlog, last errors and warnings about logger files. Changes nothing."""
    # The imports are deferred, so that `morfast --help` starts quickly.
    from morfast.context import select_structures
    from morfast.services.status import get_structure_status
    from morfast.settings.loading import load_fleet

    statuses = [get_structure_status(context) for context in select_structures(load_fleet(fleet), structure)]
    if as_json:
        print(json.dumps([_to_json(status) for status in statuses], indent=2))
    else:
        for status in statuses:
            _print_status(status)
    if any(status.failed for status in statuses):
        raise typer.Exit(1)


def _print_status(status: StructureStatus) -> None:
    age = f" ({timedelta(seconds=status.reading_age_seconds)} ago)" if status.reading_age_seconds else ""
    backlog = timedelta(seconds=status.backlog_seconds)
    print(f"{status.structure_name}: FAILED" if status.failed else status.structure_name)
    print(f"  last reading   {_format_optional_time(status.last_reading_ns) or 'none'}{age}")
    print(f"  last estimate  {_format_optional_time(status.last_estimate_ns) or 'none'}")
    print(f"  model version  {status.model_version or 'none'}")
    print(f"  backlog        {status.pending_file_count} files, {backlog} of readings")
    for problem in status.problems:
        print(f"  problem        {problem}")
    for warning in status.warnings:
        print(f"  warning        {warning}")


def _to_json(status: StructureStatus) -> dict[str, Any]:
    """Return one element of the output of `--json`. Its keys are public, and independent of the attribute names."""
    return {
        "structure": status.structure_name,
        "last_reading": _format_optional_time(status.last_reading_ns),
        "reading_age_seconds": status.reading_age_seconds,
        "last_estimate": _format_optional_time(status.last_estimate_ns),
        "model_version": status.model_version,
        "files_waiting": status.pending_file_count,
        "backlog_seconds": status.backlog_seconds,
        "failed": status.failed,
        "problems": status.problems,
        "warnings": status.warnings,
    }


def _format_optional_time(time_ns: int | None) -> str | None:
    return None if time_ns is None else format_time(time_ns)
