"""Selection of points by their position."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

AXIS_NAMES = ("x", "y", "z")
NEIGHBOUR_COUNT = 8
"""A position is on the structure if it is no further from the nearest point than this many other points are."""
TOLERANCE_RATIO = 0.03
"""The fraction of the structure's diagonal by which a position may miss it in any case."""
MAX_SLOPE = 3
"""An omitted coordinate follows from the given ones if it varies locally by at most this multiple of them."""


def select_positions(selection: xr.Dataset, positions: Mapping[str, Any]) -> xr.Dataset:
    """Select the points that are nearest to some positions, or those within a box.

    Args:
        selection: A Dataset whose coordinates x, y and z, as far as it has them, are on `point`.
        positions: By axis, a number, a sequence of numbers, or a slice whose ends are inclusive.

    Raises:
        ValueError: If an axis has no coordinate, or a position is off the structure or does not identify one point.
    """
    axis_names = [name for name in AXIS_NAMES if name in selection.coords and selection[name].dims == ("point",)]
    if "point" not in selection.dims:
        raise ValueError("there is no dimension `point` to search for a position")
    if missing := [name for name in positions if name not in axis_names]:
        alternative = f"{', '.join(axis_names)} or by " if axis_names else ""
        raise ValueError(f"the model's points have no coordinate {missing[0]}; select by {alternative}`point`")
    for name, bounds in positions.items():
        if isinstance(bounds, slice):
            lower = -np.inf if bounds.start is None else bounds.start
            upper = np.inf if bounds.stop is None else bounds.stop
            selection = selection.isel(point=(selection[name].values >= lower) & (selection[name].values <= upper))
    targets = {name: np.asarray(value, float) for name, value in positions.items() if not isinstance(value, slice)}
    if not targets:
        return selection
    arrays = np.broadcast_arrays(*targets.values())
    indices = [
        _find_nearest_point(selection, dict(zip(targets, values, strict=True)), axis_names)
        for values in zip(*(array.ravel() for array in arrays), strict=True)
    ]
    return selection.isel(point=np.array(indices, int) if arrays[0].ndim else indices[0])


def _find_nearest_point(selection: xr.Dataset, target: Mapping[str, float], axis_names: list[str]) -> int:
    description = ", ".join(f"{name}={value:g}" for name, value in target.items())
    coordinates = np.column_stack([selection[name].values for name in axis_names]).astype(float)
    given = coordinates[:, [axis_names.index(name) for name in target]]
    position = np.array(list(target.values()))
    distances = np.linalg.norm(given - position, axis=1)
    if not np.isfinite(distances).any():
        raise ValueError(f"no point is near {description}")
    index = int(np.nanargmin(distances))

    neighbour_distances = np.linalg.norm(given - given[index], axis=1)
    spacing = np.sort(neighbour_distances[neighbour_distances > 0])[:NEIGHBOUR_COUNT].max(initial=0)
    tolerance = TOLERANCE_RATIO * np.linalg.norm(np.nanmax(coordinates, axis=0) - np.nanmin(coordinates, axis=0))
    lower, upper = np.nanmin(given, axis=0), np.nanmax(given, axis=0)
    is_outside_box = np.linalg.norm(position - position.clip(lower, upper)) > tolerance
    if is_outside_box or distances[index] > max(spacing, tolerance):
        extent = ", ".join(
            f"{name} from {low:g} to {high:g}" for name, low, high in zip(target, lower, upper, strict=True)
        )
        raise ValueError(
            f"{description} is off the structure: the nearest point is {distances[index]:.3g} away, and the points "
            f"have {extent}"
        )

    neighbours = np.argsort(neighbour_distances, kind="stable")[:NEIGHBOUR_COUNT]
    for name in (name for name in axis_names if name not in target):
        values = selection[name].values
        is_steep = np.abs(values[neighbours] - values[index]) > MAX_SLOPE * neighbour_distances[neighbours].max()
        if is_steep.any() or np.ptp(values[neighbour_distances == 0]) > 0:
            raise ValueError(f"several points are near {description}; give {name} too")
    if len(labels := selection["point"].values[neighbour_distances == 0]) > 1:
        raise ValueError(f"the points {', '.join(map(str, labels))} coincide near {description}; select by `point`")
    return index
