"""Snapshots on nodes, on elements or on bare positions."""

import logging

import numpy as np
import xarray as xr

from morfast.errors import InputError
from morfast.io.fe_results.tables.element_shapes import ElementShapes
from morfast.io.fe_results.tables.geometry import Geometry
from morfast.io.fe_results.tables.keys import CENTRE_LABEL, ELEMENT_KIND, KeyIndex, find_key_indices
from morfast.io.fe_results.tables.pivot import RecordsByField, get_attributes, pivot_records
from morfast.io.fe_results.tables.shared_nodes import SharedNodes
from morfast.mesh.topology import CellBlocks, build_mesh_coords
from morfast.schemas.snapshots import SNAPSHOT_DIMS

logger = logging.getLogger(__name__)


def build_node_snapshots(records_by_field: RecordsByField, events: KeyIndex, geometry: Geometry) -> xr.Dataset:
    """Pivot the records that are not at stations.

    Args:
        records_by_field: The records.
        events: The events of the source.
        geometry: The geometry of the source.

    Raises:
        InputError: If a value is missing or given twice, or only some nodes have coordinates.
    """
    nodes = KeyIndex([part.point_keys for records in records_by_field.values() for part in records])
    owned_records = {
        name: records
        for name, records in records_by_field.items()
        if any(part.owner_keys is not None for part in records)
    }
    shared = SharedNodes(owned_records, events, nodes, geometry) if owned_records else None
    fields = {}
    for name, records in records_by_field.items():
        if shared and name in owned_records:
            fields[name] = shared.node_values[name]
        else:
            indices = find_key_indices(nodes.keys, [part.point_keys for part in records])
            fields[name] = pivot_records(records, events, indices, np.ones(len(nodes), bool), nodes.labels.__getitem__)
    positions = geometry.get_positions(nodes.keys)
    _check_positions(records_by_field, nodes, positions, geometry)
    cell_blocks = (shared and shared.cell_blocks) or _build_connected_cells(nodes, positions, geometry)
    coords: dict[str, tuple] = {"point": ("point", nodes.labels)}

    if shared and shared.split_points.node_indices.size:
        split = shared.split_points
        # A field that is continuous, such as a displacement, has the node's value at each owner's point.
        for name, values in fields.items():
            split_values = shared.split_values.get(name, np.nan)
            fields[name] = np.hstack(
                [values, np.where(np.isnan(split_values), values[:, split.node_indices], split_values)]
            )
        has_values = np.any([~np.isnan(values[0]) for values in fields.values()], axis=0)
        fields = {name: values[:, has_values] for name, values in fields.items()}
        node_labels = nodes.labels.astype(str)
        labels = np.r_[node_labels, split.owner_labels + ":" + node_labels[split.node_indices]]
        coords = {"point": ("point", labels[has_values])}
        if split.is_element.any():
            elements = np.r_[np.full(len(nodes), ""), np.where(split.is_element, split.owner_labels, "")]
            coords["element"] = ("point", elements[has_values])
        positions = np.vstack([positions, split.positions])[has_values]
        cell_blocks = [(name, (has_values.cumsum() - 1)[cells]) for name, cells in shared.cell_blocks]

    if not np.isnan(positions).any():
        coords |= _build_position_coords(positions, cell_blocks, geometry)
    elif geometry.axes:
        label = coords["point"][1][np.isnan(positions).any(axis=1).argmax()]
        logger.warning("the results have no coordinates, because no table gives those of point %s", label)
    variables = {
        name: (SNAPSHOT_DIMS, values, get_attributes(records_by_field[name])) for name, values in fields.items()
    }
    return xr.Dataset(variables, coords)


def _check_positions(
    records_by_field: RecordsByField, nodes: KeyIndex, positions: np.ndarray, geometry: Geometry
) -> None:
    """Refuse coordinates for only some nodes, except from CSI's programs, which add joints when they mesh."""
    block = next(iter(records_by_field.values()))[0].block
    is_node = (nodes.key_parts[0] != ELEMENT_KIND) & (nodes.key_parts.iloc[:, -1] != CENTRE_LABEL)
    is_missing = np.isnan(positions) & is_node.to_numpy()[:, None]
    if geometry.axes and block.program != "csi" and is_missing.any():
        point, axis = np.argwhere(is_missing)[0]
        raise InputError(f"point {nodes.labels[point]} has results but no {'xyz'[axis]} coordinate", block.file)


def _build_connected_cells(nodes: KeyIndex, positions: np.ndarray, geometry: Geometry) -> CellBlocks:
    """Return the cells that the tables of connectivity give, if they use every node and no other."""
    elements = [corners for corners in geometry.connectivity.values() if len(corners) > 1]
    indices = nodes.keys.get_indexer([corner for corners in elements for corner in corners])
    if not np.array_equal(np.unique(indices), np.arange(len(nodes))):
        return []
    return ElementShapes(np.array([len(corners) for corners in elements]), positions[indices]).build_cell_blocks(
        indices
    )


def _build_position_coords(positions: np.ndarray, cell_blocks: CellBlocks, geometry: Geometry) -> dict[str, tuple]:
    attributes = {"units": geometry.length_unit} if geometry.length_unit else {}
    coords = build_mesh_coords(positions, cell_blocks)
    axes = {axis: (*coords.pop(axis), attributes) for axis in "xyz"}
    return {axis: axes[axis] for axis in geometry.axes} | coords
