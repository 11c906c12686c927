"""The members of a frame, truss or grillage as mesh geometry.

Each station of a member is a point with its own node, and `line` cells join the stations of one member only. A jump,
as under a point load, is two points at one station with no cell between them. Nothing is therefore interpolated from
one member to another, or across a jump.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from morfast.mesh.topology import build_mesh_coords, get_positions, has_cells

JUMP_SUFFIX = "+"
_GEOMETRY_NAMES = ("node_position", "cell_nodes", "cell_type", "point_node")


def compute_station_positions(stations: ArrayLike, starts: ArrayLike, ends: ArrayLike) -> np.ndarray:
    """Compute the positions of stations on straight members.

    Args:
        stations: Each point's distance from its member's start, in the unit of the positions, shape (point,).
        starts: The position of the start of each point's member, shape (point, 3).
        ends: The position of the end of each point's member, shape (point, 3).

    Returns:
        The positions, shape (point, 3).
    """
    chords = np.asarray(ends, float) - np.asarray(starts, float)
    lengths = np.linalg.norm(chords, axis=1, keepdims=True)
    tangents = np.divide(chords, lengths, out=np.zeros_like(chords), where=lengths > 0)
    return np.asarray(starts, float) + np.asarray(stations, float)[:, None] * tangents


def build_member_coords(
    members: ArrayLike, stations: ArrayLike, positions: np.ndarray | None = None, length_unit: str = ""
) -> dict[str, tuple]:
    """Build the xarray coordinates of the stations of members. The points keep the order of the arguments.

    Args:
        members: The name of each point's member, shape (point,).
        stations: Each point's distance from its member's start. A station that a member repeats is a jump, and the
            side nearer the start must come first.
        positions: The position of each point, shape (point, 3). With None there are no x, y, z and no cells.
        length_unit: The unit of `stations` and `positions`, or "" if it is not known.

    Returns:
        The (dimensions, values[, attributes]) of each coordinate by name: `point`, with labels such as "22:1.5" and
        "22:1.5+", `member`, `station` and, with `positions`, those of `build_mesh_coords`.
    """
    members = np.asarray(members).astype(str)
    stations = np.asarray(stations, float)
    labels = pd.Series([f"{member}:{station + 0.0:.7g}" for member, station in zip(members, stations, strict=True)])
    repeat_counts = labels.groupby(labels).cumcount()
    labels += [JUMP_SUFFIX * count for count in repeat_counts]
    attributes = {"units": length_unit} if length_unit else {}
    coords: dict[str, tuple] = {
        "point": ("point", labels.to_numpy(str)),
        "member": ("point", members),
        "station": ("point", stations, attributes),
    }
    if positions is None:
        return coords
    segments = list_member_segments(members, stations)
    coords |= build_mesh_coords(positions, [("line", segments)] if len(segments) else [])
    return coords | {axis: (*coords[axis], attributes) for axis in "xyz" if axis in coords}


def list_member_segments(members: np.ndarray, stations: np.ndarray) -> np.ndarray:
    """List the pairs of successive stations of each member, except those on the two sides of a jump.

    Args:
        members: The name of each point's member, or "" for a point that is on none.
        stations: Each point's distance from its member's start.

    Returns:
        The indices of each segment's first and second point, shape (segment, 2).
    """
    order = np.lexsort((stations, pd.factorize(members)[0]))
    first, second = order[:-1], order[1:]
    is_segment = (members[first] == members[second]) & (members[first] != "") & (stations[second] > stations[first])
    return np.column_stack([first, second])[is_segment]


def has_members(mesh: xr.Dataset) -> bool:
    """Return whether the points of `mesh` have the coordinates `member` and `station`."""
    return all(name in mesh.coords and mesh[name].dims == ("point",) for name in ("member", "station"))


def ensure_member_cells(mesh: xr.Dataset) -> xr.Dataset:
    """Join the stations of a mesh that has members and positions but no cells. Any other mesh is returned unchanged."""
    positions = get_positions(mesh)
    if has_cells(mesh) or positions is None or not has_members(mesh):
        return mesh
    segments = list_member_segments(mesh.member.values, mesh.station.values)
    coords = build_mesh_coords(positions, [("line", segments)] if len(segments) else [])
    return mesh.assign_coords({name: coords[name] for name in _GEOMETRY_NAMES if name in coords})


def concatenate_points(parts: Sequence[xr.Dataset]) -> xr.Dataset:
    """Join snapshots that have the same events and different points, such as the joints and the stations of a frame.

    Args:
        parts: Snapshots whose points are nodes, not cells. A part need not have cells.

    Returns:
        The snapshots, with text labels. A field is NaN at the points of a part that lacks it. The points have
        positions, and keep their cells, only if every part has positions.
    """
    has_positions = all(get_positions(part) is not None for part in parts)
    text_names = {
        name for part in parts for name, values in part.coords.items() if values.dims == ("point",) and _is_text(values)
    }
    number_names = {"station", "x", "y", "z"} & {name for part in parts for name in part.coords}
    aligned_parts = []
    for part in parts:
        point_count = part.sizes["point"]
        defaults = {name: ("point", np.full(point_count, "")) for name in text_names}
        defaults |= {
            name: ("point", np.full(point_count, np.nan if name == "station" else 0.0)) for name in number_names
        }
        aligned = part.assign_coords({name: value for name, value in defaults.items() if name not in part.coords})
        aligned = aligned.drop_vars([*_GEOMETRY_NAMES, *([] if has_positions else "xyz")], errors="ignore")
        aligned_parts.append(aligned.assign_coords(point=part.point.values.astype(str)))
    joined = xr.concat(
        aligned_parts,
        "point",
        data_vars="minimal",
        coords="minimal",
        compat="override",
        join="exact",
        combine_attrs="drop_conflicts",
    )
    if has_positions and any(map(has_cells, parts)):
        joined = joined.assign_coords(_concatenate_cells(parts))
    return joined


def _is_text(values: xr.DataArray) -> bool:
    return values.dtype.kind in "UOT"


def _concatenate_cells(parts: Sequence[xr.Dataset]) -> dict[str, tuple]:
    """Renumber the nodes of parts that all have positions, and return the coordinates of the joined mesh."""
    corner_count = max(part.sizes.get("corner", 0) for part in parts)
    node_positions, point_nodes, cell_nodes, cell_types = [], [], [], []
    node_count = 0
    for part in parts:
        if has_cells(part):
            nodes = part.cell_nodes.values
            nodes = np.pad(nodes, ((0, 0), (0, corner_count - nodes.shape[1])), constant_values=-1)
            cell_nodes.append(np.where(nodes < 0, nodes, nodes + node_count))
            cell_types.append(part.cell_type.values)
        positions = part.node_position.values if has_cells(part) else np.asarray(get_positions(part))
        point_nodes.append(node_count + (part.point_node.values if has_cells(part) else np.arange(len(positions))))
        node_positions.append(positions)
        node_count += len(positions)
    return {
        "node_position": (("node", "axis"), np.concatenate(node_positions)),
        "cell_nodes": (("cell", "corner"), np.concatenate(cell_nodes)),
        "cell_type": ("cell", np.concatenate(cell_types)),
        "point_node": ("point", np.concatenate(point_nodes)),
    }
