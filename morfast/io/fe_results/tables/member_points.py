"""Snapshots on the stations of members."""

import logging

import numpy as np
import xarray as xr

from morfast.io.fe_results.tables.geometry import Geometry
from morfast.io.fe_results.tables.keys import KeyIndex, find_key_indices, list_distinct_keys, split_keys
from morfast.io.fe_results.tables.pivot import RecordsByField, get_attributes, pivot_records
from morfast.mesh.members import build_member_coords
from morfast.schemas.snapshots import SNAPSHOT_DIMS

logger = logging.getLogger(__name__)

ROUNDING_RATIO = 1e-9
"""Differences below this fraction of the largest value of any field are the solver's rounding errors."""


def build_member_snapshots(records_by_field: RecordsByField, events: KeyIndex, geometry: Geometry) -> xr.Dataset:
    """Pivot the records at stations. The two sides of a station are one point unless a field jumps there.

    Args:
        records_by_field: The records, all of which are at stations.
        events: The events of the source.
        geometry: The geometry of the source.
    """
    keys = list_distinct_keys([part.point_keys for records in records_by_field.values() for part in records])
    parts = split_keys(keys)
    order = np.lexsort((parts[3].to_numpy(int), parts[2].to_numpy(float), parts[1].factorize()[0]))
    keys = keys[order]
    members = parts[1].to_numpy(str)[order]
    stations = parts[2].to_numpy(float)[order]
    is_repeat = np.r_[False, (members[1:] == members[:-1]) & (stations[1:] == stations[:-1])]

    fields = {}
    for name, records in records_by_field.items():
        indices = find_key_indices(keys, [part.point_keys for part in records])
        values = pivot_records(
            records, events, indices, ~is_repeat, lambda point: f"{members[point]}:{stations[point]:g}"
        )
        # An event that has one row at a station is continuous there.
        for point in np.flatnonzero(is_repeat & np.isnan(values).any(axis=0)):
            values[:, point] = np.where(np.isnan(values[:, point]), values[:, point - 1], values[:, point])
        fields[name] = values
    tolerance = ROUNDING_RATIO * max(np.nanmax(np.abs(values)) for values in fields.values())
    is_kept = ~is_repeat
    for values in fields.values():
        is_kept[1:] |= (np.abs(np.diff(values, axis=1)) > tolerance).any(axis=0)

    positions = geometry.get_positions(keys[is_kept])
    is_unknown = np.isnan(positions).any(axis=1)
    if is_unknown.any() and geometry.axes:
        member = members[is_kept][is_unknown.argmax()]
        logger.warning(
            "the results have no coordinates, because the tables give no straight line for member %s", member
        )
    coords = build_member_coords(
        members[is_kept], stations[is_kept], None if is_unknown.any() else positions, geometry.length_unit
    )
    variables = {
        name: (SNAPSHOT_DIMS, values[:, is_kept], get_attributes(records_by_field[name]))
        for name, values in fields.items()
    }
    return xr.Dataset(variables, coords)
