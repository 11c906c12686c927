"""Candidate gauges for placement: a sensors table in which the point `*` is a wildcard for every point."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from morfast.errors import InputError
from morfast.instrumentation.locations import flag_defined_points
from morfast.instrumentation.measurement_table import MeasurementTable, TableInput, UnvalidatedTable, load_user_table
from morfast.instrumentation.sensors import resolve_sensor_terms
from morfast.instrumentation.terms import describe_source, parse_quantities
from morfast.mesh.members import has_members
from morfast.mesh.topology import extract_mesh
from morfast.schemas.sensors import MEMBER_COLUMNS, SENSORS_SCHEMA
from morfast.schemas.snapshots import list_field_names

type ForbiddenZone = Mapping[str, tuple[float | None, float | None]]
"""A box, as the range of each coordinate that bounds it: {"x": (10, 12), "y": (None, 3)}."""

POINT_WILDCARD = "*"


class CandidateTables(NamedTuple):
    """Resolved candidates.

    Attributes:
        table: The user's table with its wildcards expanded, and each row's channel as an extra index level.
        terms: The terms of the channels that are outside every forbidden zone.
    """

    table: pd.DataFrame
    terms: pd.DataFrame


def read_candidates(
    source: TableInput | None,
    snapshots: xr.Dataset,
    forbidden: Iterable[ForbiddenZone] = (),
    encoding: str | None = None,
) -> CandidateTables:
    """Read a table of candidates and resolve it against a source.

    Args:
        source: A CSV file, a workbook or a DataFrame, or None for every field at every point.
        snapshots: The source whose fields and points the table refers to.
        forbidden: The zones in which no gauge may be installed. A single zone is accepted too.
        encoding: The codec of a CSV file, or None to detect it.

    Raises:
        InputError: If the table or a zone is invalid, or does not match the source.
    """
    if source is None:
        fields = list_field_names(snapshots)
        source = pd.DataFrame({"channel": fields, "field": fields, "point": POINT_WILDCARD})
    user_table = load_user_table(source, SENSORS_SCHEMA, encoding)
    rows = _expand_wildcards(user_table, snapshots)
    table = MeasurementTable.from_unvalidated(UnvalidatedTable(rows, user_table.file), SENSORS_SCHEMA)
    table.reject_rows(table.rows.rosette != "", "candidates are ranked by channel; give each leg a separate row")
    terms = resolve_sensor_terms(table, snapshots)
    zones = [forbidden] if isinstance(forbidden, Mapping) else forbidden
    for zone in zones:
        terms = terms[~_is_in_zone(terms, zone)]
    return CandidateTables(rows.set_index(pd.Index(table.row_names, name="channel"), append=True), terms)


def _expand_wildcards(table: UnvalidatedTable, snapshots: xr.Dataset) -> pd.DataFrame:
    rows = table.rows
    if "channel" not in rows or "point" not in rows:
        return rows
    is_wildcard = (rows.point == POINT_WILDCARD).to_numpy(bool, na_value=False)
    if not is_wildcard.any():
        return rows
    mesh = extract_mesh(snapshots)
    wildcards = MeasurementTable.from_unvalidated(UnvalidatedTable(rows[is_wildcard], table.file), SENSORS_SCHEMA)
    expanded = {}
    for quantity in parse_quantities(wildcards, describe_source(snapshots).resolver):
        for index in quantity.rows:
            is_selected = flag_defined_points(mesh, quantity.fields)
            if has_members(mesh) and (member := wildcards.rows.member.iloc[index]):
                is_selected &= mesh.member.values.astype(str) == member
                if not is_selected.any():
                    raise wildcards.create_error(index, f"the source has no member {member!r} with this field")
            expanded[index] = _repeat_for_each_point(rows[is_wildcard].iloc[[index]], mesh.isel(point=is_selected))
    return pd.concat([rows[~is_wildcard], *(expanded[index] for index in sorted(expanded))])


def _repeat_for_each_point(row: pd.DataFrame, mesh: xr.Dataset) -> pd.DataFrame:
    """Repeat a one-row table for each point of `mesh`, with the channel `<channel>-<point>`."""
    points = mesh.point.values
    names = [*"xyz", *(MEMBER_COLUMNS if has_members(mesh) else ())]
    locations = {name: mesh[name].values for name in names if name in mesh.coords}
    channels = np.char.add(f"{row.channel.item()}-", points.astype(str))
    return row.iloc[np.zeros(len(points), int)].assign(channel=channels, point=points, **locations)


def _is_in_zone(terms: pd.DataFrame, zone: ForbiddenZone) -> np.ndarray:
    if not isinstance(zone, Mapping) or not zone or not set(zone) <= set("xyz"):
        raise InputError(f'a forbidden zone gives ranges of x, y or z, as in {{"x": (10, 12)}}; not {zone!r}')
    if terms.x.isna().any():
        raise InputError("the source has no coordinates, so there can be no forbidden zones")
    is_inside = np.ones(len(terms), bool)
    for axis, (start, end) in zone.items():
        bounds = (-np.inf if start is None else start, np.inf if end is None else end)
        is_inside &= terms[axis].between(min(bounds), max(bounds)).to_numpy()
    return is_inside
