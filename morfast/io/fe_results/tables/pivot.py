"""Pivoting of the records of one field to an (event, point) array."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from morfast.errors import InputError
from morfast.io.fe_results.tables.attributes import UNKNOWN_AXES, get_field_attributes
from morfast.io.fe_results.tables.keys import KeyIndex, find_key_indices
from morfast.io.fe_results.tables.records import FieldRecords
from morfast.signals.units import get_conversion_factor

type RecordsByField = dict[str, list[FieldRecords]]


def get_attributes(records: list[FieldRecords]) -> dict:
    """Return the xarray attributes of the field that `records` give."""
    first, *others = (get_field_attributes(part.block, part.field) for part in records)
    if any(other.get("axes") != first.get("axes") for other in others):
        first |= UNKNOWN_AXES
    return ({"units": records[0].unit} if records[0].unit else {}) | first


def pivot_records(
    records: list[FieldRecords],
    events: KeyIndex,
    point_indices: np.ndarray,
    is_required: np.ndarray,
    get_point_label: Callable[[int], object],
) -> np.ndarray:
    """Average the samples of one field into an (event, point) array, with NaN where it has no value.

    Args:
        records: The records of the field.
        events: The events of the source.
        point_indices: The column of each record.
        is_required: For each column, whether a value in one event requires a value in all.
        get_point_label: Names a column in an error message.

    Raises:
        InputError: If a required value is missing, or a sample has two values.
    """
    point_count = len(is_required)
    event_indices = find_key_indices(events.keys, [part.event_keys for part in records])
    values = concatenate_values(records)
    flat_indices = event_indices * point_count + point_indices
    unique_indices, inverse, counts = np.unique(flat_indices, return_inverse=True, return_counts=True)
    if len(unique_indices) < len(flat_indices):
        is_distinct = _find_distinct_records(records, flat_indices, values)
        values = values[is_distinct]
        inverse = inverse[is_distinct]
        counts = np.bincount(inverse)
    event_counts = np.bincount(unique_indices % point_count, minlength=point_count)
    is_incomplete = is_required & (event_counts > 0) & (event_counts < len(events))
    if is_incomplete.any():
        point = int(is_incomplete.argmax())
        event = np.setdiff1d(np.arange(len(events)), event_indices[point_indices == point])[0]
        cause = f"{records[0].field!r} has no value at point {get_point_label(point)} in event {events.labels[event]}"
        raise InputError(f"{cause}; check whether the table is truncated", records[-1].block.file)
    pivoted = np.full((len(events), point_count), np.nan)
    pivoted.flat[unique_indices] = np.bincount(inverse, values) / counts
    return pivoted


def concatenate_values(records: list[FieldRecords]) -> np.ndarray:
    """Concatenate the values in the `records` of one field, converted to the unit of the first."""
    try:
        return np.concatenate([part.values * get_conversion_factor(part.unit, records[0].unit) for part in records])
    except InputError as error:
        raise InputError(f"{records[0].field!r} changes its unit: {error.cause}", records[-1].block.file) from None


def _find_distinct_records(records: list[FieldRecords], flat_indices: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Mask out exact duplicates. Values for one point and event may differ only between samples."""
    samples = np.concatenate([part.samples for part in records])
    table = pd.DataFrame({"flat_index": flat_indices, "sample": samples, "value": values})
    is_distinct = ~table.duplicated().to_numpy()
    is_conflicting = is_distinct & table.duplicated(["flat_index", "sample"]).to_numpy()
    if is_conflicting.any():
        raise _create_conflict_error(records, int(is_conflicting.argmax()))
    return is_distinct


def _create_conflict_error(records: list[FieldRecords], index: int) -> InputError:
    """Create the error for the record at `index` in the concatenation of `records`."""
    part_indices = np.repeat(np.arange(len(records)), [len(part.rows) for part in records])
    part = records[part_indices[index]]
    row = np.concatenate([part.rows for part in records])[index]
    cause = f"{part.field!r} has two different values for this point and event"
    remedy = "if a column distinguishes the rows, name it `node`, `case`, `member` or `face`"
    return part.block.create_error(row, f"{cause}; {remedy}")
