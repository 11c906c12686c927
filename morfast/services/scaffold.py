"""Generates a fleet file that runs without a model, and sensors tables for adding one, from logger files."""

import os
import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

from morfast.errors import InputError, SettingsError
from morfast.io.loggers.blocks import LoggerBlock
from morfast.io.loggers.discovery import list_files
from morfast.io.loggers.reader import read_blocks
from morfast.io.loggers.timestamps.resolver import AS_LOGGED
from morfast.io.tables.writer import format_csv
from morfast.settings.logger import parse_logger_settings
from morfast.signals.units import is_known_unit, is_temperature_unit

MAX_LISTED_ERRORS = 3

_DATE_PATTERN = re.compile(r"\d[\d\W_]+")
# This matches "Temp_3", "air temperature" and "DeckTemp", but not "temporary" or "attempt".
_THERMOMETER_NAME_PATTERN = re.compile(r"((?<![A-Za-z])(?i:temp)|(?<=[a-z])Temp)(?i:eratur[ea]?)?(?![A-Za-z])")
_SENSOR_COLUMNS = ["channel", "field", "point", "x", "y", "z", "direction", "unit", "noise", "check"]
_FLEET_HEADER = "# Paths are relative to this file.\nstore: store\nstructures:\n"
_INSTRUCTIONS_TEMPLATE = """\
    # The settings above give trends, alarms and a report. For estimates where there is no gauge, enter each gauge's
    # position in the sensors table, then uncomment that table and one source.
    # {sensors}
    # source: {{snapshots: fe-results.pvd}}
    # source: {{deck: {{span: 32, width: 16, girders: 5, lanes: 4}}}}
    # source: {{campaign: {{start: 2026-03-01, end: 2026-03-02}}}}
"""


@dataclass
class StructureScaffold:
    """What was inferred from a sample of one structure's logger files.

    Attributes:
        patterns: The glob patterns of the readable files, relative to the fleet file.
        channel_units: The units of each channel, as logged.
        logger_settings: The inferred `logger` settings that a later file could leave ambiguous.
        needs_timezone: Whether some timestamps have no UTC offset.
        read_errors: The error messages of the files that could not be read.
    """

    patterns: list[str] = field(default_factory=list)
    channel_units: dict[str, str] = field(default_factory=dict)
    logger_settings: dict[str, str] = field(default_factory=dict)
    needs_timezone: bool = False
    read_errors: list[str] = field(default_factory=list)

    @property
    def thermometers(self) -> list[str]:
        """The channels with a unit of temperature, and those with no unit whose name says that they measure it."""
        return [
            channel
            for channel, units in self.channel_units.items()
            if is_temperature_unit(units) or (not units and _THERMOMETER_NAME_PATTERN.search(channel))
        ]


def write_fleet_scaffold(directory: Path, fleet_file: Path, timezone: str | None) -> dict[str, StructureScaffold]:
    """Write a fleet file, and beside it a sensors table for each structure. No file is overwritten.

    Args:
        directory: The logger files. Each subdirectory is a structure, unless its name is a date.
        fleet_file: The fleet file to write.
        timezone: The `timezone` of every structure, if it is known.

    Returns:
        What was inferred about each structure, by name. One without patterns is not in the fleet file.

    Raises:
        InputError: If no logger file can be read.
        SettingsError: If `directory` does not exist, or an output file does.
    """
    if not directory.is_dir():
        raise SettingsError("there is no such directory", directory)
    scaffolds = {}
    for root, paths in _group_files_by_structure(directory.absolute()).items():
        name = re.sub(r"[^\w.-]+", "-", root.name) or "structure"
        scaffolds[name] = _infer_scaffold(root, paths, fleet_file)
    readable_scaffolds = {name: scaffold for name, scaffold in scaffolds.items() if scaffold.patterns}
    if not readable_scaffolds:
        errors = [error for scaffold in scaffolds.values() for error in scaffold.read_errors]
        raise InputError("; ".join(["found no logger file that can be read", *errors[:MAX_LISTED_ERRORS]]), directory)

    contents = {fleet_file: _FLEET_HEADER}
    for name, scaffold in readable_scaffolds.items():
        sensors_path = fleet_file.with_name(f"{name}-sensors.csv")
        contents[sensors_path] = format_csv(_build_sensors_table(scaffold))
        contents[fleet_file] += _format_structure_section(name, scaffold, sensors_path.name, timezone)
    for path in contents:
        if path.exists():
            raise SettingsError("this file exists already; move it, or give another --output", path)
    fleet_file.parent.mkdir(parents=True, exist_ok=True)
    for path, text in contents.items():
        path.write_text(text, encoding="utf-8", newline="")
    return scaffolds


def _group_files_by_structure(directory: Path) -> dict[Path, list[Path]]:
    """Group the files by their structure's root, which is a subdirectory not named as a date, or else `directory`."""
    paths_by_root = defaultdict(list)
    for file in list_files([str(directory)]):
        path = Path(file.location)
        parts = path.relative_to(directory).parts
        is_in_structure_directory = len(parts) > 1 and not _DATE_PATTERN.fullmatch(parts[0])
        root = directory / parts[0] if is_in_structure_directory else directory
        paths_by_root[root].append(path)
    return paths_by_root


def _infer_scaffold(root: Path, paths: list[Path], fleet_file: Path) -> StructureScaffold:
    """Infer a structure's settings from the first and the last file of each extension."""
    paths_by_extension = defaultdict(list)
    for path in paths:
        paths_by_extension[_get_extension(path)].append(path)
    samples_by_extension = {
        extension: list(dict.fromkeys([group[0], group[-1]])) for extension, group in paths_by_extension.items()
    }
    all_samples = [path for samples in samples_by_extension.values() for path in samples]
    scaffold = StructureScaffold(logger_settings=_infer_logger_settings(all_samples))
    relative_root = Path(os.path.relpath(root, fleet_file.absolute().parent)).as_posix()
    for extension, samples in samples_by_extension.items():
        readable_samples = [path for path in samples if _add_file_metadata(path, scaffold)]
        if readable_samples:
            relative_paths = [path.relative_to(root) for path in paths_by_extension[extension]]
            directory_patterns = dict.fromkeys(map(_build_directory_pattern, relative_paths))
            scaffold.patterns += [f"{relative_root}/{pattern}*{extension}" for pattern in directory_patterns]
    return scaffold


def _get_extension(path: Path) -> str:
    """Return up to two suffixes, such as `.csv.gz`, without those that are part of a number or date."""
    return "".join(suffix for suffix in path.suffixes[-2:] if suffix[1:2].isalpha()).lower()


def _build_directory_pattern(relative_path: Path) -> str:
    """Build a glob prefix that will also match next year's directory, but not that of another structure."""
    if len(relative_path.parts) == 1:
        return ""
    return "[0-9]*/**/" if _DATE_PATTERN.fullmatch(relative_path.parts[0]) else "**/"


def _infer_logger_settings(paths: list[Path]) -> dict[str, str]:
    """Find the `date_order` of the readable files, which a later file with a date such as 03/04/2026 cannot show."""
    detected_blocks = {}
    for path in paths:
        if (block := _read_first_block(path, {})) is not None:
            detected_blocks[path] = block

    def is_consistent(date_order: str) -> bool:
        settings = {"date_order": date_order}
        return all(_has_same_times(_read_first_block(path, settings), block) for path, block in detected_blocks.items())

    # Both orders are consistent, or neither is, if the files have year-first or numeric timestamps, or disagree.
    date_orders = [date_order for date_order in ("dmy", "mdy") if is_consistent(date_order)]
    return {"date_order": date_orders[0]} if len(date_orders) == 1 else {}


def _read_first_block(path: Path, settings: dict[str, str]) -> LoggerBlock | None:
    """Return None if the file cannot be read with these `logger` settings."""
    try:
        return next(read_blocks(path, parse_logger_settings(settings), AS_LOGGED), None)
    except InputError:
        return None


def _has_same_times(block: LoggerBlock | None, expected: LoggerBlock) -> bool:
    return block is not None and np.array_equal(block.times, expected.times)


def _add_file_metadata(path: Path, scaffold: StructureScaffold) -> bool:
    """Add a file's channels and its need of a time zone, or else its error, and return whether it was readable."""
    settings = parse_logger_settings(scaffold.logger_settings)
    try:
        for block in read_blocks(path, settings, AS_LOGGED):
            scaffold.channel_units |= block.units
    except InputError as error:
        scaffold.read_errors.append(str(error))
        return False
    try:
        next(read_blocks(path, settings, None))
    except InputError:
        scaffold.needs_timezone = True
    return True


def _build_sensors_table(scaffold: StructureScaffold) -> pd.DataFrame:
    thermometers = set(scaffold.thermometers)
    rows = [
        {"channel": channel, "unit": units if is_known_unit(units) else ""}
        for channel, units in scaffold.channel_units.items()
        if channel not in thermometers
    ]
    return pd.DataFrame(rows, columns=_SENSOR_COLUMNS)


def _format_structure_section(name: str, scaffold: StructureScaffold, sensors_name: str, timezone: str | None) -> str:
    entries = []
    if timezone:
        entries.append(_format_yaml_entry("timezone", timezone))
    elif scaffold.needs_timezone:
        entries.append("timezone: UTC  # Assumed. Set the zone of the logger's clock, such as Europe/Amsterdam.")
    entries.append(_format_yaml_entry("archives", scaffold.patterns))
    if scaffold.logger_settings:
        entries.append(_format_yaml_entry("logger", scaffold.logger_settings))
    entries += _list_channel_entries(scaffold)
    heading = _format_yaml_entry(name, None).removesuffix(" null")
    body = "".join(f"    {entry}\n" for entry in entries)
    instructions = _INSTRUCTIONS_TEMPLATE.format(sensors=_format_yaml_entry("sensors", sensors_name))
    return f"  {heading}\n{body}{instructions}"


def _list_channel_entries(scaffold: StructureScaffold) -> list[str]:
    """List the lines of the `channels` section: the thermometers, and a commented example of another role."""
    entries = ["# Environment channels explain the others, and raise no structural alarm. Add any that are missing."]
    if scaffold.thermometers:
        entries.append("channels:")
        entries += [f"  {_format_yaml_entry(name, {'temperature': True})}" for name in scaffold.thermometers]
        return [*entries, "  # Water level: {role: environment}"]
    return [*entries, "# channels:", "#   Air: {temperature: true}", "#   Water level: {role: environment}"]


def _format_yaml_entry(key: str, value: object) -> str:
    """Format `key: value` on one line, quoted as YAML requires."""
    mapping = yaml.safe_dump({key: value}, default_flow_style=True, allow_unicode=True, width=10**6)
    return mapping.strip().removeprefix("{").removesuffix("}")
