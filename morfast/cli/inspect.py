"""The `morfast inspect` command."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from morfast.cli.inspect_modes import convert_modes_to_json, identify_file_modes, print_modes
from morfast.cli.options import JsonOption, StructureOption, TimezoneOption
from morfast.errors import SettingsError
from morfast.periods import SECOND, format_time, parse_timezone

if TYPE_CHECKING:
    from morfast.io.loggers.inspection import FileInspection

MAX_TIME_DESCRIPTIONS = 3


def inspect_logger_file(
    file: Annotated[str, typer.Argument(metavar="FILE", help="A logger file: a path or an s3:// address.")],
    timezone: TimezoneOption = None,
    assignments: Annotated[
        list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="A `logger` setting; repeatable.")
    ] = None,
    fleet: Annotated[Path | None, typer.Option(help="Take the time zone and settings from this fleet file.")] = None,
    structure: StructureOption = None,
    show_modes: Annotated[bool, typer.Option("--modes", help="Also identify the modes of vibration.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Show how one logger file is read: its time columns, its channels, and the columns that are ignored."""
    # The imports are deferred, so that `morfast --help` starts quickly.
    from morfast.context import select_structure
    from morfast.io.loggers.inspection import inspect_file
    from morfast.settings.loading import load_fleet
    from morfast.settings.logger import parse_logger_settings

    logger_values = {}
    if fleet:
        structure_settings = select_structure(load_fleet(fleet), structure).settings
        timezone = timezone or structure_settings.timezone
        logger_values = structure_settings.logger.model_dump(exclude_unset=True)
    if timezone:
        parse_timezone(timezone)
    logger_values |= _parse_assignments(assignments or [])
    inspection = inspect_file(file, parse_logger_settings(logger_values), timezone)
    modes = identify_file_modes(file, timezone, logger_values) if show_modes else None
    if as_json:
        print(json.dumps(_to_json(inspection) | ({} if modes is None else convert_modes_to_json(modes)), indent=2))
        return
    _print_inspection(inspection)
    if modes is not None:
        print_modes(modes)


def _parse_assignments(assignments: list[str]) -> dict[str, Any]:
    """Parse the values of `--set`. A name that is given several times gets a list of values."""
    values_by_name: dict[str, list[str]] = {}
    for assignment in assignments:
        name, separator, value = assignment.partition("=")
        if not separator:
            raise SettingsError(f"--set takes NAME=VALUE, such as date_order=dmy; got {assignment!r}")
        values_by_name.setdefault(name.removeprefix("logger."), []).append(value)
    return {name: values[0] if len(values) == 1 else values for name, values in values_by_name.items()}


def _print_inspection(inspection: FileInspection) -> None:
    # The imports are deferred, so that `morfast status` starts quickly.
    from rich.console import Console
    from rich.table import Column, Table

    first_ns = min(channel.first_ns for channel in inspection.channels.values())
    last_ns = max(channel.last_ns for channel in inspection.channels.values())
    console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
    console.print(f"Format: {', '.join(inspection.formats)}")
    console.print(f"Time:   {'; '.join(inspection.time_descriptions[:MAX_TIME_DESCRIPTIONS])}")
    console.print(f"Period: {format_time(first_ns)} to {format_time(last_ns)}\n")
    numeric_columns = [Column(title, justify="right") for title in ("Rate", "Samples", "Missing", "Minimum", "Maximum")]
    table = Table(Column("Channel", overflow="fold"), "Units", *numeric_columns, box=None, pad_edge=False)
    for name, channel in inspection.channels.items():
        counts = [f"{count:,}" for count in (channel.sample_count, channel.missing_count)]
        extremes = ["" if value is None else f"{value:.6g}" for value in (channel.minimum, channel.maximum)]
        table.add_row(name, channel.units, _format_rate(channel.step_ns), *counts, *extremes)
    console.print(table)
    if inspection.ignored_columns:
        descriptions = [f"{name} ({reason})" for name, reason in inspection.ignored_columns.items()]
        console.print(f"\nIgnored: {', '.join(descriptions)}")
    for warning in inspection.warnings:
        console.print(f"Warning: {warning}")


def _format_rate(step_ns: int) -> str:
    step_seconds = step_ns / SECOND
    return f"{1 / step_seconds:.6g} Hz" if step_seconds <= 1 else f"1 in {step_seconds:g} s"


def _to_json(inspection: FileInspection) -> dict[str, Any]:
    """Return the output of `--json`. Its keys are public, and independent of the attribute names."""
    channels = {
        name: {
            "units": channel.units,
            "step_ns": channel.step_ns,
            "first": channel.first_ns,
            "last": channel.last_ns,
            "samples": channel.sample_count,
            "missing": channel.missing_count,
            "lowest": channel.minimum,
            "highest": channel.maximum,
        }
        for name, channel in inspection.channels.items()
    }
    return {
        "formats": inspection.formats,
        "clocks": inspection.time_descriptions,
        "channels": channels,
        "left_out": inspection.ignored_columns,
        "notes": inspection.warnings,
    }
