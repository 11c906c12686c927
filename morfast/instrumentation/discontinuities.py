"""Refusal of a position at which a field has several values: a joint of members, a jump or a fold between shells."""

import numpy as np
import pandas as pd
import xarray as xr

from morfast.instrumentation.locations import RowLocations
from morfast.instrumentation.measurement_table import MeasurementTable
from morfast.mesh.members import has_members

MAX_JUMP_FRACTION = 0.01
"""The sides of a discontinuity agree if their values differ by less than this fraction of the largest."""
MAX_COMPARED_EVENT_COUNT = 1000


def reject_discontinuities(
    table: MeasurementTable, field_weights: pd.DataFrame, locations: RowLocations, snapshots: xr.Dataset
) -> None:
    """Reject a row that is on several members or elements, or at a jump, unless all of them give the same value.

    Args:
        table: The measurements.
        field_weights: The columns row, field and weight.
        locations: The stencils of the rows.
        snapshots: The source.
    """
    rows, stencils = locations.candidates
    events = snapshots.isel(event=slice(None, None, 1 + snapshots.sizes["event"] // MAX_COMPARED_EVENT_COUNT))
    for row in np.flatnonzero(np.bincount(rows) > 1).tolist():
        options = stencils.select(np.arange(*np.searchsorted(rows, [row, row + 1])))
        point_indices, slots = np.unique(options.point_indices, return_inverse=True)
        point_values = sum(
            weight * events[field].variable.isel(point=point_indices).transpose("event", "point").values
            for field, weight in field_weights.loc[field_weights.row == row, ["field", "weight"]].to_numpy()
        )
        values = (np.asarray(point_values)[:, slots] * options.weights).sum(axis=2)
        if np.ptp(values, axis=1).max() > MAX_JUMP_FRACTION * np.abs(values).max():
            main_points = options.point_indices[np.arange(len(options.weights)), options.weights.argmax(axis=1)]
            raise table.create_error(row, _describe_discontinuity(snapshots.isel(point=np.unique(main_points))))


def _describe_discontinuity(points: xr.Dataset) -> str:
    members = list(filter(None, pd.unique(points.member.values.astype(str)))) if has_members(points) else []
    if len(members) > 1:
        return f"members {', '.join(members)} meet at this position with different values; give the `member`"
    if not members or (points.member == "").any():
        labels = ", ".join(points.point.values.astype(str))
        return f"the value differs between the points {labels}; give one as the `point`, or a position off their edge"
    if np.ptp(points.station.values):
        return f"the value varies along member {members[0]}; give the `station`, or x, y and z"
    station = f"{points.station.values[0]:g}"
    return f"the value jumps here on member {members[0]}; give the `member`, and the `station` {station}- or {station}+"
