"""Where the rows of a measurement table are: at a point, on a member or at a position, as interpolation weights."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy.spatial import KDTree

from morfast.errors import InputError
from morfast.instrumentation.cell_values import NUMBER_PATTERN, parse_number
from morfast.instrumentation.measurement_table import MeasurementTable
from morfast.mesh.members import ensure_member_cells, has_members
from morfast.mesh.point_clouds import locate_in_cloud
from morfast.mesh.point_location import (
    COINCIDENCE_TOLERANCE,
    CandidateStencils,
    InterpolationStencils,
    list_containing_stencils,
    locate_points,
)
from morfast.mesh.stations import locate_station, project_onto_member
from morfast.mesh.topology import MAX_EDGE_RATIO, get_cell_blocks, get_positions, has_cells, is_collinear
from morfast.schemas.sensors import find_point_indices


class RowGroup(NamedTuple):
    """Rows whose quantities are computed from the same fields.

    Attributes:
        rows: Their zero-based indices in the table.
        fields: The fields.
        is_frame: Whether the fields are known to be the forces of members.
    """

    rows: np.ndarray
    fields: Sequence[str]
    is_frame: bool


class RowLocations(NamedTuple):
    """The result of `locate_rows`.

    Attributes:
        positions: The position of each row, shape (row, 3). It is as given if the source has no coordinates.
        candidates: At least one stencil for each row, in the order of the rows. One on a discontinuity has several.
    """

    positions: np.ndarray
    candidates: CandidateStencils

    def select_first_stencils(self) -> InterpolationStencils:
        """Return one stencil for each row."""
        return self.candidates.stencils.select(np.unique(self.candidates.target_indices, return_index=True)[1])


def flag_defined_points(mesh: xr.Dataset, fields: Sequence[str]) -> np.ndarray:
    """Flag the points at which any of `fields` has a value, or all points if there are no fields."""
    if not fields or any(f"{field}_defined" not in mesh.coords for field in fields):
        return np.ones(mesh.sizes["point"], bool)
    return np.any([mesh[f"{field}_defined"].values for field in fields], axis=0)


def locate_rows(table: MeasurementTable, mesh: xr.Dataset, groups: Sequence[RowGroup]) -> RowLocations:
    """Find each row's position and stencils. A point takes precedence over a member, and a station over coordinates.

    Args:
        table: The measurements.
        mesh: The geometry of the source.
        groups: A partition of the rows. Each row is located among the points that have its fields.

    Raises:
        InputError: If a row's point, member, station or position is not in the source.
    """
    locator = _RowLocator(table, ensure_member_cells(mesh))
    candidates = CandidateStencils.concatenate([part for group in groups for part in locator.locate_group(group)])
    order = np.argsort(candidates.target_indices, kind="stable")
    return RowLocations(
        locator.positions, CandidateStencils(candidates.target_indices[order], candidates.stencils.select(order))
    )


class _RowLocator:
    def __init__(self, table: MeasurementTable, mesh: xr.Dataset) -> None:
        self._table = table
        self._mesh = mesh
        self._mesh_positions = get_positions(mesh)
        self.positions = table.rows[["x", "y", "z"]].to_numpy(float, copy=True)
        has_point = (table.rows.point != "").to_numpy()
        # In a source without members, the columns member and station are comments.
        self._uses_member = (table.rows.member != "").to_numpy() & ~has_point & has_members(mesh)
        self._has_position = ~np.isnan(self.positions).all(axis=1) & (self._mesh_positions is not None)
        self._uses_label = (has_point | ~self._has_position) & ~self._uses_member
        self._label_indices = self._find_label_indices(has_point)
        if self._mesh_positions is not None:
            self.positions[self._uses_label] = self._mesh_positions[self._label_indices[self._uses_label]]
            uses_station = self._uses_member & ((table.rows.station != "").to_numpy() | ~self._has_position)
            self.positions[uses_station] = self._mesh_positions[0]
            self.positions = _fill_missing_axes(table, self.positions, self._mesh_positions)

    def locate_group(self, group: RowGroup) -> list[CandidateStencils]:
        """List the stencils of the rows of `group`, whose indices count the table's rows and the mesh's points."""
        is_defined = flag_defined_points(self._mesh, group.fields)
        labelled_rows = group.rows[self._uses_label[group.rows]]
        if has_cells(self._mesh):
            # A node that lacks the field, such as a midside node or a joint, stands for its position.
            labelled_rows = labelled_rows[is_defined[self._label_indices[labelled_rows]]]
        stencils = InterpolationStencils.from_point_indices(self._label_indices[labelled_rows])
        parts = [CandidateStencils(labelled_rows, stencils)]
        for row in group.rows[self._uses_member[group.rows]]:
            try:
                parts += self._locate_on_member(row, is_defined)
            except InputError as error:
                raise self._table.create_error(row, error.cause) from None
        rows = np.setdiff1d(group.rows, np.concatenate([part.target_indices for part in parts]))
        if rows.size:
            candidates = _locate_positions(self._mesh, self.positions[rows], is_defined, group.is_frame)
            for row in np.delete(rows, candidates.target_indices)[:1]:
                raise self._table.create_error(row, self._describe_miss(self.positions[row], is_defined, group))
            parts.append(CandidateStencils(rows[candidates.target_indices], candidates.stencils))
        return parts

    def _find_label_indices(self, has_point: np.ndarray) -> np.ndarray:
        table, mesh = self._table, self._mesh
        # A row with no point and no coordinates refers to the point that has the row's name, as in a campaign.
        text_labels = [] if mesh.point.dtype.kind in "fiu" else mesh.point.values
        is_unresolved = self._uses_label & ~has_point & ~table.row_names.isin(text_labels)
        options = "a member and a station, or a point" if has_members(mesh) else "a point"
        has_coordinates = self._mesh_positions is not None
        hint = (
            f"give {options}, or x, y and z" if has_coordinates else f"the source has no coordinates, so give {options}"
        )
        table.reject_rows(is_unresolved, f"{hint}; the source has no point of this name")
        labels = table.rows.point.where(has_point, table.row_names)
        point_indices = np.zeros(len(labels), int)
        point_indices[self._uses_label] = find_point_indices(labels[self._uses_label], mesh, table.file)
        return point_indices

    def _locate_on_member(self, row: int, is_defined: np.ndarray) -> list[CandidateStencils]:
        """Set the row's position, and return its stencils, or none if the field has to be looked for there."""
        member = self._table.rows.member.iloc[row]
        indices = _find_member_points(self._mesh, member)
        station_text = self._table.rows.station.iloc[row]
        has_field = is_defined[indices].any()
        if has_field:
            indices = indices[is_defined[indices]]
        elif self._mesh_positions is None or not (station_text or self._has_position[row]):
            raise InputError(f"member {member!r} has no values of this field")
        stations = self._mesh.station.values[indices]
        if station_text:
            stencils = locate_station(stations, *_parse_station(station_text))
        elif self._has_position[row] and self._mesh_positions is not None:
            station = project_onto_member(stations, self._mesh_positions[indices], self.positions[row])
            stencils = locate_station(stations, station)
        else:
            # The member alone is enough if the value is the same all along it, as in a truss.
            stencils = InterpolationStencils.from_point_indices(np.arange(len(indices)))
        stencils.point_indices = indices[stencils.point_indices]
        if self._mesh_positions is not None:
            weighted = stencils.weights[..., None] * self._mesh_positions[stencils.point_indices]
            self.positions[row] = weighted.sum(axis=1).mean(axis=0)
        return [CandidateStencils(np.full(len(stencils.weights), row), stencils)] if has_field else []

    def _describe_miss(self, position: np.ndarray, is_defined: np.ndarray, group: RowGroup) -> str:
        defined_positions = np.asarray(self._mesh_positions)[is_defined]
        nearest = defined_positions[np.linalg.norm(defined_positions - position, axis=1).argmin()]
        cause = f"{_format_position(position)} lies off the mesh"
        if not is_defined.all():
            cause = f"the source has no {group.fields[0]!r} at this position, {_format_position(position)}"
        elif group.is_frame and not has_cells(self._mesh):
            cause = f"{_format_position(position)} is on no single line of points, so its member is unknown"
        advice = "; for a gauge off a member's axis, give the `member`" if has_members(self._mesh) else ""
        return f"{cause}; the nearest point is at {_format_position(nearest)}{advice}"


def _find_member_points(mesh: xr.Dataset, member: str) -> np.ndarray:
    """Return the indices on `point` of the stations of `member`, from its start to its end.

    Raises:
        InputError: If the mesh has no such member.
    """
    indices = np.flatnonzero(mesh.member.values.astype(str) == member)
    if not indices.size:
        names = [name for name in pd.unique(mesh.member.values) if name != ""] or ["none"]
        raise InputError(f"the source has no member {member!r}; its members run from {names[0]} to {names[-1]}")
    return indices[np.argsort(mesh.station.values[indices], kind="stable")]


def _locate_positions(
    mesh: xr.Dataset, targets: np.ndarray, is_defined: np.ndarray, is_frame: bool
) -> CandidateStencils:
    """List the stencils of the targets that are on the part of the mesh where `is_defined` is true."""
    defined_mesh = mesh.isel(point=is_defined)
    parts = [_list_coincident_points(defined_mesh, targets)]
    if _has_discontinuities(mesh):
        parts.append(list_containing_stencils(defined_mesh, targets))
    else:
        if has_cells(mesh):
            stencils = locate_points(defined_mesh, targets)
        else:
            stencils = locate_in_cloud(defined_mesh, targets, is_frame)
            if not is_defined.all():
                stencils.relative_distance[_flag_undefined_regions(mesh, targets, is_defined)] = np.inf
        is_interpolated = stencils.is_on_mesh & ~np.isin(np.arange(len(targets)), parts[0].target_indices)
        parts.append(CandidateStencils(np.flatnonzero(is_interpolated), stencils.select(is_interpolated)))
    candidates = CandidateStencils.concatenate(parts)
    candidates.stencils.point_indices = np.flatnonzero(is_defined)[candidates.stencils.point_indices]
    return candidates


def _has_discontinuities(mesh: xr.Dataset) -> bool:
    """Return whether `mesh` has cells that are separate members, or separate shells at a fold."""
    if not has_cells(mesh):
        return False
    # With one value for each line cell, the cells of anything but a straight beam are members.
    if "point_cell" in mesh.coords and all(block.element_name.startswith("line") for block in get_cell_blocks(mesh)):
        return not is_collinear(mesh.node_position.values)
    return has_members(mesh) or "element" in mesh.coords


def _list_coincident_points(mesh: xr.Dataset, targets: np.ndarray) -> CandidateStencils:
    positions = np.asarray(get_positions(mesh))
    radius = COINCIDENCE_TOLERANCE * np.ptp(positions, axis=0).max()
    pairs = KDTree(targets).sparse_distance_matrix(KDTree(positions), radius, output_type="ndarray")
    pairs.sort(order=["i", "v", "j"])
    return CandidateStencils(pairs["i"], InterpolationStencils.from_point_indices(pairs["j"]))


def _flag_undefined_regions(mesh: xr.Dataset, targets: np.ndarray, is_defined: np.ndarray) -> np.ndarray:
    """Flag the targets in a cloud that are further from any point with a value than a midside node would be."""
    positions = np.asarray(get_positions(mesh))
    tree = KDTree(positions)
    distances, nearest_indices = tree.query(targets)
    spacings = tree.query(positions[nearest_indices], k=2)[0][:, 1]
    return KDTree(positions[is_defined]).query(targets)[0] > distances + MAX_EDGE_RATIO / 2 * spacings


def _parse_station(text: str) -> tuple[float, str]:
    match = re.fullmatch(rf"({NUMBER_PATTERN})\s*([-+]?)", text)
    if not match:
        raise InputError(
            f"cannot read the station {text!r}; give a number in the source's unit: 1.5, or 1.5+ at a jump"
        )
    return parse_number(match[1]), match[2]


def _fill_missing_axes(table: MeasurementTable, positions: np.ndarray, mesh_positions: np.ndarray) -> np.ndarray:
    """Fill in blank coordinates, which are allowed only along an axis on which the mesh has no extent."""
    lower = mesh_positions.min(axis=0)
    upper = mesh_positions.max(axis=0)
    extents = upper - lower
    for index, axis in enumerate("xyz"):
        if extents[index] > 1e-9 * extents.max():
            cause = f"give {axis}: the mesh extends from {lower[index]:g} to {upper[index]:g} along it"
            table.reject_rows(np.isnan(positions[:, index]), cause)
    return np.where(np.isnan(positions), lower, positions)


def _format_position(position: np.ndarray) -> str:
    return "({:g}, {:g}, {:g})".format(*position)
