"""Universal File Format, datasets 58 and 58b, in which each record is one function of time."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from morfast.errors import InputError
from morfast.io.loggers.formats.named_arrays import NamedArray, assemble_tables
from morfast.io.loggers.formats.step_units import parse_step_unit_ns
from morfast.io.loggers.types import InputFile, LoggerTable
from morfast.io.tables.workbooks import import_optional_library
from morfast.periods import SECOND
from morfast.settings.logger import LoggerSettings
from morfast.signals.timestamps import round_step

type UffRecord = dict[str, Any]
"""A dataset as pyuff returns it. "id1" is its title, and "id3" its date and time."""

FUNCTION_DATASET_TYPE = 58
GENERAL_FUNCTION_TYPE = 0
TIME_RESPONSE_FUNCTION_TYPE = 1
TIME_ABSCISSA_TYPE = 17
DIRECTION_NAMES = {1: "X", 2: "Y", 3: "Z", 4: "RX", 5: "RY", 6: "RZ"}
STEP_TOLERANCE = 5e-6
"""The format stores the step with six digits, with which a step of 1/30 s would drift."""


def read_tables(source: InputFile, settings: LoggerSettings) -> Iterator[LoggerTable]:
    """Yield a table for each group of time histories that share their times.

    Args:
        source: The unpacked file.
        settings: The logger settings.
    """
    file = import_optional_library("pyuff", "uff", source.name).UFF(str(source.path))
    function_indices = np.flatnonzero(file.get_dataset_types() == FUNCTION_DATASET_TYPE).tolist()
    records = list(filter(_is_time_history, map(file.read_datasets, function_indices)))
    if not records:
        raise InputError("the file contains no time histories (dataset 58, function type 1); spectra are not readings")
    if not source.path.read_bytes().rstrip().endswith(b"-1"):
        source.add_warning("the file is truncated; its last record was skipped")

    title_counts = Counter((record["id1"], record["id3"]) for record in records)
    times_by_axis = {}
    channels = []
    for record in records:
        start = record["id3"]
        elapsed_seconds = _compute_elapsed_seconds(record, settings)
        axis_key = (start, hash(elapsed_seconds.tobytes()))
        time_attrs = {"units": "s", "start": start}
        times_by_axis[axis_key] = NamedArray("", "time", elapsed_seconds, time_attrs, axis_key=axis_key)

        title = _clean_field(record["id1"])
        name = title if title and title_counts[record["id1"], start] == 1 else _format_response_name(record)
        attrs = {"units": _clean_field(record["ordinate_axis_units_lab"])}
        channels.append(NamedArray("", name, record["data"][: len(elapsed_seconds)], attrs, axis_key=axis_key))
    yield from assemble_tables(source, settings, [*times_by_axis.values(), *channels], {})


def _is_time_history(record: UffRecord) -> bool:
    if not np.isrealobj(record["data"]):
        return False
    if record["func_type"] == GENERAL_FUNCTION_TYPE:
        return record["abscissa_spec_data_type"] == TIME_ABSCISSA_TYPE
    return record["func_type"] == TIME_RESPONSE_FUNCTION_TYPE


def _find_abscissa_unit_ns(record: UffRecord) -> int:
    """Return the duration of the abscissa's unit, which some programs write in the axis label instead."""
    label = _clean_field(record["abscissa_axis_units_lab"])
    if not label:
        return parse_step_unit_ns(_clean_field(record["abscissa_axis_lab"])) or SECOND
    unit_ns = parse_step_unit_ns(label)
    if unit_ns is None:
        raise InputError(f"the abscissa's unit {label!r} is not a unit of time; set logger.time_unit")
    return unit_ns


def _compute_elapsed_seconds(record: UffRecord, settings: LoggerSettings) -> np.ndarray:
    # The table's reader applies a stated `time_unit` to the column of times, so it must not be scaled twice.
    unit_ns = SECOND if settings.time_unit else _find_abscissa_unit_ns(record)
    sample_count = min(record["num_pts"], len(record["data"]))
    is_evenly_spaced = record["abscissa_spacing"]
    if not is_evenly_spaced:
        return record["x"][:sample_count] * (unit_ns / SECOND)
    step_ns = round_step(record["abscissa_inc"] * unit_ns, STEP_TOLERANCE)
    return record["abscissa_min"] * (unit_ns / SECOND) + np.arange(sample_count) * step_ns / SECOND


def _clean_field(text: str) -> str:
    """Strip a text field, in which the format writes NONE for an absent value."""
    text = text.strip()
    return "" if text.upper() == "NONE" else text


def _format_response_name(record: UffRecord) -> str:
    """Name a record after its response entity, node and direction, as in "Deck 12+Z"."""
    name = f"{_clean_field(record['rsp_ent_name'])} {record['rsp_node']}".strip()
    direction = record["rsp_dir"]
    if abs(direction) not in DIRECTION_NAMES:
        return name
    sign = "-" if direction < 0 else "+"
    return f"{name}{sign}{DIRECTION_NAMES[abs(direction)]}"
