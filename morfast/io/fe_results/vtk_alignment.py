"""Joins the parts of a VTK grid, and matches the nodes and cells of one event to those of another."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from morfast.errors import InputError
from morfast.io.fe_results.dataset_builder import MeshEntity, StepValues
from morfast.io.fe_results.vtk_grids import Grid
from morfast.mesh.topology import compute_cell_centroids

POSITION_TOLERANCE = 1e-6
"""Positions closer than this fraction of the largest coordinate are equal. Files often have single precision."""


def join_grids(parts: Sequence[Grid]) -> Grid:
    """Join `parts` into one grid. A field is NaN in the parts that lack it.

    Nodes that several parts have, with one number and one position, are merged. Numbers that still repeat, as those
    of the instances of an Abaqus assembly do, are dropped.
    """
    parts = [part for part in parts if len(part.positions)] or parts[:1]
    grid = parts[0] if len(parts) == 1 else _merge_shared_nodes(_concatenate_grids(parts))
    unique_labels = {entity: labels for entity, labels in grid.labels.items() if pd.Index(labels).is_unique}
    return grid._replace(labels=unique_labels)


def align_values(grid: Grid, reference: Grid, file: Path) -> StepValues:
    """Return the values of `grid` in the order of the nodes and cells of `reference`.

    Nodes are matched by number, or else by position. If the positions differ and the connectivity does not, the mesh
    is taken to be deformed, and the order is kept.

    Raises:
        InputError: If the meshes differ. The message names `file`.
    """
    node_order = _match_nodes(grid, reference)
    if node_order is None:
        raise InputError("its nodes differ from those of the first step; all steps must have one mesh", file)
    orders: dict[MeshEntity, np.ndarray] = {"node": node_order}
    if any(entity == "cell" for entity, _ in grid.values):
        cell_order = _match_cells(grid, reference, node_order)
        if cell_order is None:
            raise InputError("its cells differ from those of the first step; all steps must have one mesh", file)
        orders["cell"] = cell_order
    return {key: values[orders[key[0]]] for key, values in grid.values.items()}


def _count_entities(grid: Grid) -> dict[MeshEntity, int]:
    return {"node": len(grid.positions), "cell": sum(len(connectivity) for _, connectivity in grid.blocks)}


def _concatenate_grids(parts: Sequence[Grid]) -> Grid:
    counts = [_count_entities(part) for part in parts]
    node_offsets = np.cumsum([0, *(count["node"] for count in counts[:-1])])
    blocks = [
        (name, connectivity + offset)
        for part, offset in zip(parts, node_offsets, strict=True)
        for name, connectivity in part.blocks
    ]
    values = {}
    for key in dict.fromkeys(key for part in parts for key in part.values):
        missing_values = [np.full(count[key[0]], np.nan, np.float32) for count in counts]
        arrays = [part.values.get(key, missing) for part, missing in zip(parts, missing_values, strict=True)]
        values[key] = np.concatenate(arrays)
    labels = {
        entity: np.concatenate([part.labels[entity] for part in parts])
        for entity in parts[0].labels
        if all(entity in part.labels for part in parts)
    }
    units = {name: unit for part in parts for name, unit in part.units.items()}
    return Grid(np.concatenate([part.positions for part in parts]), blocks, values, labels, units)


def _merge_shared_nodes(grid: Grid) -> Grid:
    if "node" not in grid.labels:
        return grid
    labels, first_indices, merged_indices = np.unique(grid.labels["node"], return_index=True, return_inverse=True)
    if not np.array_equal(grid.positions[first_indices][merged_indices], grid.positions):
        return grid
    values = dict(grid.values)
    for key in values:
        if key[0] == "node":
            # The mean skips the parts that lack the field.
            values[key] = pd.Series(values[key]).groupby(merged_indices).mean().to_numpy()
    blocks = [(name, merged_indices[connectivity]) for name, connectivity in grid.blocks]
    return Grid(grid.positions[first_indices], blocks, values, grid.labels | {"node": labels}, grid.units)


def _has_same_connectivity(grid: Grid, reference: Grid, node_order: np.ndarray) -> bool:
    return len(grid.blocks) == len(reference.blocks) and all(
        np.array_equal(connectivity, node_order[reference_connectivity])
        for (_, connectivity), (_, reference_connectivity) in zip(grid.blocks, reference.blocks, strict=True)
    )


def _match_nodes(grid: Grid, reference: Grid) -> np.ndarray | None:
    """Return the index in `grid` of each node of `reference`, or None if they do not correspond."""
    if len(grid.positions) != len(reference.positions):
        return None
    if "node" in grid.labels and "node" in reference.labels:
        order = pd.Index(grid.labels["node"]).get_indexer(reference.labels["node"])
        return order if (order >= 0).all() else None
    order = _match_positions(grid.positions, reference.positions)
    identity = np.arange(len(grid.positions))
    # Coincident nodes, as at a hinge, can be told apart only by their cells.
    if order is None and _has_same_connectivity(grid, reference, identity):
        return identity
    return order


def _match_cells(grid: Grid, reference: Grid, node_order: np.ndarray) -> np.ndarray | None:
    """Return the index in `grid` of each cell of `reference`, or None if they do not correspond."""
    if _has_same_connectivity(grid, reference, node_order):
        return np.arange(_count_entities(grid)["cell"])
    if _count_entities(grid) != _count_entities(reference):
        return None
    undeformed_positions = reference.positions[np.argsort(node_order)]
    centroids = compute_cell_centroids(undeformed_positions, grid.blocks)
    return _match_positions(centroids, compute_cell_centroids(reference.positions, reference.blocks))


def _match_positions(positions: np.ndarray, reference_positions: np.ndarray) -> np.ndarray | None:
    if np.array_equal(positions, reference_positions):
        return np.arange(len(positions))
    distances, order = KDTree(positions).query(reference_positions)
    is_close = distances.max() <= POSITION_TOLERANCE * np.abs(reference_positions).max()
    return order if is_close and pd.Index(order).is_unique else None
