"""Conversion of one result table, long or wide, to records: values keyed by field, event and point."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from morfast.io.fe_results.tables.block import ResultTableBlock
from morfast.io.fe_results.tables.columns import (
    WideHeader,
    format_face_suffix,
    get_column_role,
    normalise_unit,
    parse_header,
    parse_wide_headers,
)
from morfast.io.fe_results.tables.geometry import Geometry, format_object_names
from morfast.io.fe_results.tables.keys import KEY_SEPARATOR, get_node_key, join_key, repeat_key
from morfast.io.fe_results.tables.layout import ResultTableLayout
from morfast.io.fe_results.tables.load_cases import find_excluded_rows
from morfast.io.fe_results.tables.owners import build_owner_keys
from morfast.io.fe_results.tables.programs import abaqus
from morfast.io.fe_results.tables.stations import build_fraction_keys, build_station_keys

_END_FIELD = re.compile(r"(?P<field>.+)-(?P<end>[IJ])")


@dataclass
class FieldRecords:
    """The values that one column of a table gives for one field. All arrays have shape (record,).

    Attributes:
        field: The name of the field.
        unit: The unit of `values`, or "".
        block: The table, for error messages.
        rows: The row of each value in `block`.
        event_keys: The event of each value.
        point_keys: The point of each value.
        owner_keys: The element, member or region that each value belongs to, or None if the table names none.
        samples: A hash of the integration point of each value. The samples of a point are averaged.
        values: The values, none of which is missing.
    """

    field: str
    unit: str
    block: ResultTableBlock
    rows: np.ndarray
    event_keys: pd.Categorical
    point_keys: pd.Categorical
    owner_keys: pd.Categorical | None
    samples: np.ndarray
    values: np.ndarray


class ParsedResultTable(NamedTuple):
    """The records of one table, whether its columns or headers label any events, and the kinds of rows left out."""

    layout: ResultTableLayout
    records: list[FieldRecords]
    has_event_labels: bool
    excluded_kinds: list[str]


class _FieldRows(NamedTuple):
    field: str
    unit: str
    rows: np.ndarray


def parse_result_table(layout: ResultTableLayout, geometry: Geometry) -> ParsedResultTable:
    """Convert a table to records. If it labels no events, the records have one event with an empty label.

    Args:
        layout: The table.
        geometry: The geometry of the source, which receives the positions of the table's stations.

    Raises:
        InputError: If a label is empty, or a numeric column contains text.
    """
    block = layout.block
    roles = layout.columns_by_role
    row_count = len(block.line_numbers)
    values_by_column = _parse_result_columns(layout)
    excluded_rows = find_excluded_rows(layout, values_by_column.values())
    state_rows = np.flatnonzero(~np.any([np.zeros(row_count, bool), *excluded_rows.values()], axis=0))
    headers = [layout.parse_column_header(column) for column in values_by_column]

    end_keys = _build_end_keys(layout, geometry, [header.name for header in headers])
    station_keys = None if end_keys else build_station_keys(layout, geometry, state_rows)
    point_keys = end_keys["I"] if end_keys else layout.point_keys if station_keys is None else station_keys
    is_nodal = point_keys is not None and not end_keys and station_keys is None
    owner_keys = build_owner_keys(layout, point_keys) if is_nodal and point_keys is not None else None
    samples = pd.util.hash_array(layout.join_columns([*roles["sample"], *([] if roles["node"] else roles["region"])]))
    wide_headers = None
    if point_keys is None or not roles["event"]:
        wide_headers = parse_wide_headers([header.name for header in headers], block.file.stem)
    if point_keys is None and not wide_headers:
        wide_headers = [WideHeader(block.file.stem, header.name) for header in headers]

    records = []
    for index, (column, values) in enumerate(values_by_column.items()):
        field, unit = headers[index]
        label = ""
        if wide_headers:
            field, label = wide_headers[index]
            if not unit:
                field, unit = parse_header(field)
        # The column's label identifies whichever of the event and the point the rows do not.
        events = layout.event_keys if roles["event"] else repeat_key(join_key("", label), row_count)
        point_columns = [point_keys if point_keys is not None else repeat_key(get_node_key(label), row_count)]
        if end_keys:
            match = _END_FIELD.fullmatch(field)
            field, point_columns = (
                (match["field"], [end_keys[match["end"]]]) if match else (field, [*end_keys.values()])
            )
        rows_with_values = state_rows[~np.isnan(values[state_rows])]
        for name, field_unit, rows in _split_rows_by_field(layout, column, _FieldRows(field, unit, rows_with_values)):
            owners = None if owner_keys is None else owner_keys[rows]
            records += [
                FieldRecords(
                    name, field_unit, block, rows, events[rows], points[rows], owners, samples[rows], values[rows]
                )
                for points in point_columns
                if rows.size
            ]
    return ParsedResultTable(layout, records, bool(roles["event"] or wide_headers), list(excluded_rows))


def _parse_result_columns(layout: ResultTableLayout) -> dict[int, np.ndarray]:
    values_by_column = {}
    for column in (*layout.columns_by_role[None], *layout.columns_by_role["value"]):
        values = layout.parse_numeric_column(column)
        if values is not None:
            values_by_column[column] = values
    return values_by_column


def _build_end_keys(layout: ResultTableLayout, geometry: Geometry, fields: list[str]) -> dict[str, pd.Categorical]:
    """Identify the ends I and J of each row's member, in a table with one row for a member. Otherwise return nothing.

    A value holds along the whole member, unless its field names an end, as Force-I does for a truss in MIDAS.
    """
    roles = layout.columns_by_role
    if any(roles[role] for role in ("station", "end", "node", "x", "y", "z")):
        return {}
    columns = roles["member"] or (roles["element"][:1] if any(map(_END_FIELD.fullmatch, fields)) else [])
    if not columns:
        return {}
    layout.require_cells(columns)
    members = format_object_names(layout, columns)
    if not roles["member"] and members[0] not in geometry.connectivity:
        return {}
    return {end: build_fraction_keys(geometry, members, np.full(len(members), float(end == "J"))) for end in "IJ"}


def _split_rows_by_field(layout: ResultTableLayout, column: int, column_rows: _FieldRows) -> Iterator[_FieldRows]:
    """Split a column that holds several fields, because other columns name the field or the face of a shell."""
    roles = layout.columns_by_role
    field, unit, rows = column_rows
    if layout.block.program == "abaqus":
        field = abaqus.normalise_field_name(field)
    is_value_column = get_column_role(field) == "value"
    name_columns = roles["field"] if is_value_column else []
    if is_value_column:
        field = layout.block.file.stem
    if not name_columns and not roles["face"]:
        yield _FieldRows(field, unit, rows)
        return
    # MIDAS puts the two faces side by side, each after a column that names it.
    face_columns = [face_column for face_column in roles["face"] if face_column < column][-1:] or roles["face"][:1]
    keys = pd.DataFrame(
        {
            "name": layout.join_columns(name_columns)[rows],
            "unit": layout.join_columns(roles["unit"][:1])[rows],
            "face": layout.join_columns(face_columns).map(format_face_suffix)[rows],
        }
    )
    # In Abaqus, a section such as `solid < STEEL >` is no face, and a displacement has none.
    is_faceless = layout.block.program == "abaqus" and (
        abaqus.FACELESS_VARIABLE.fullmatch(field)
        or all(layout.match_cells(face, "^[^:]*$").all() for face in face_columns)
    )
    has_suffix = keys.face.nunique() > 1 or not is_faceless
    groups = keys.groupby(list(keys), observed=True, sort=False).indices
    for (name_key, unit_cell, face_suffix), group in groups.items():
        name = re.sub(f"{KEY_SEPARATOR}+", "_", name_key.strip(KEY_SEPARATOR)) or field
        if has_suffix and face_suffix:
            name += f"_point{face_suffix[1:]}" if layout.names[face_columns[0]] == "point" else face_suffix
        yield _FieldRows(name, normalise_unit(unit_cell.strip("[]()")) or unit, rows[group])
