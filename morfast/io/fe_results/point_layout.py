"""Decides at which nodes the values of adjacent cells may be averaged, and gives a cell its own point at the others.

Values are averaged among the solids of one part, and among shells of one part that are coplanar and face the same
side. They are never averaged along line cells, each of which becomes a member with stations of its own.
"""

from typing import NamedTuple

import numpy as np

from morfast.io.fe_results.cell_blocks import get_cell_dimension
from morfast.mesh.members import build_member_coords
from morfast.mesh.topology import CellBlocks

MAX_NORMAL_DEVIATION_DEGREES = 10.0
"""Shells count as coplanar at a node if no normal is further than this from their mean normal."""


class CellTable(NamedTuple):
    """The cells of a mesh as flat arrays. A cell node is one entry of the concatenated connectivity."""

    nodes: np.ndarray  # (cell node,): the index of the node.
    cells: np.ndarray  # (cell node,): the index of the cell, in ascending order.
    dimensions: np.ndarray  # (cell,)
    labels: np.ndarray  # (cell,)
    parts: np.ndarray  # (cell,): a number for each material or body.

    def compute_first_indices(self) -> np.ndarray:
        """Return the index of each cell's first cell node."""
        return np.searchsorted(self.cells, np.arange(len(self.dimensions)))


def build_cell_table(
    blocks: CellBlocks, labels: np.ndarray | None = None, parts: np.ndarray | None = None
) -> CellTable:
    """Flatten `blocks`. By default the `labels` of the cells are their indices, and all have the same `parts`."""
    cell_counts = [len(connectivity) for _, connectivity in blocks]
    node_counts = np.repeat([connectivity.shape[1] for _, connectivity in blocks], cell_counts)
    cell_indices = np.arange(sum(cell_counts))
    return CellTable(
        nodes=np.concatenate([connectivity.ravel() for _, connectivity in blocks]).astype(int),
        cells=np.repeat(cell_indices, node_counts),
        dimensions=np.repeat([get_cell_dimension(*block) for block in blocks], cell_counts),
        labels=cell_indices if labels is None else labels,
        parts=np.zeros_like(cell_indices) if parts is None else parts,
    )


def find_discontinuities(positions: np.ndarray, table: CellTable) -> np.ndarray:
    """Return whether each cell node needs a point of its own, shape (cell node,).

    Args:
        positions: Node positions, shape (node, axis).
        table: The cells.
    """
    dimensions = table.dimensions[table.cells]
    highest_dimensions = np.zeros(len(positions), int)
    np.maximum.at(highest_dimensions, table.nodes, dimensions)
    may_share = (dimensions > 1) & (dimensions == highest_dimensions[table.nodes])
    nodes = table.nodes[may_share]
    cells = table.cells[may_share]

    node_parts = np.zeros(len(positions), int)
    node_parts[nodes] = table.parts[cells]
    normals = _compute_shell_normals(positions, table)[cells]
    normal_sums = np.zeros((len(positions), 3))
    np.add.at(normal_sums, nodes, normals)
    cosines = (normals * _normalise_rows(normal_sums)[nodes]).sum(axis=1)
    is_folded = normals.any(axis=1) & (cosines < np.cos(np.radians(MAX_NORMAL_DEVIATION_DEGREES)))
    is_discontinuous = is_folded | (table.parts[cells] != node_parts[nodes])
    return ~may_share | np.isin(table.nodes, nodes[is_discontinuous])


def find_joints(positions: np.ndarray, table: CellTable) -> np.ndarray:
    """Return whether members or shells meet at an angle at each node, or meet cells of another dimension.

    Args:
        positions: Node positions, shape (node, 3).
        table: The cells.
    """
    is_line = table.dimensions[table.cells] == 1
    is_joint = np.zeros(len(positions), bool)
    is_joint[table.nodes[find_discontinuities(positions, table) & ~is_line]] = True
    line_nodes = table.nodes[is_line]
    is_joint[np.intersect1d(line_nodes, table.nodes[~is_line])] = True
    first_indices = table.compute_first_indices()[table.cells[is_line]]
    tangents = _normalise_rows(positions[table.nodes[first_indices + 1]] - positions[table.nodes[first_indices]])
    node_tangents = np.zeros((len(positions), 3))
    node_tangents[line_nodes] = tangents
    cosines = np.abs((tangents * node_tangents[line_nodes]).sum(axis=1))
    is_joint[line_nodes[cosines < np.cos(np.radians(2 * MAX_NORMAL_DEVIATION_DEGREES))]] = True
    return is_joint | (np.bincount(line_nodes, minlength=len(positions)) > 2)


def build_point_coords(
    positions: np.ndarray, node_labels: np.ndarray, table: CellTable, is_discontinuous: np.ndarray
) -> dict[str, tuple]:
    """Label the nodes, followed by the cell nodes that have points of their own.

    Args:
        positions: Node positions, shape (node, axis).
        node_labels: The label of each node.
        table: The cells.
        is_discontinuous: The result of `find_discontinuities`.

    Returns:
        The coordinate `point`, with `member` and `station` if there are line cells and `element` if there are folds.
    """
    nodes = table.nodes[is_discontinuous]
    cells = table.cells[is_discontinuous]
    cell_labels = table.labels[cells].astype(str)
    is_line = table.dimensions[cells] == 1
    labels = (cell_labels + ":" + node_labels[nodes].astype(str)).astype(object)

    def prepend_nodes(values: np.ndarray, node_value: str | float) -> tuple[str, np.ndarray]:
        return "point", np.concatenate([np.full(len(positions), node_value), values])

    coords = {}
    if is_line.any():
        start_nodes = table.nodes[table.compute_first_indices()[cells]]
        stations = np.linalg.norm(positions[nodes] - positions[start_nodes], axis=1)
        labels[is_line] = build_member_coords(cell_labels[is_line], stations[is_line])["point"][1]
        coords["member"] = prepend_nodes(np.where(is_line, cell_labels, ""), "")
        coords["station"] = prepend_nodes(np.where(is_line, stations, np.nan), np.nan)
    if not is_line.all():
        coords["element"] = prepend_nodes(np.where(is_line, "", cell_labels), "")
    return {"point": ("point", np.concatenate([node_labels.astype(str), labels.astype(str)])), **coords}


def _compute_shell_normals(positions: np.ndarray, table: CellTable) -> np.ndarray:
    """Return the unit normal of each shell, and zero for any other cell, shape (cell, 3)."""
    positions = np.pad(np.asarray(positions, float), ((0, 0), (0, 3 - positions.shape[1])))
    is_shell = table.dimensions == 2
    first_indices = table.compute_first_indices()[is_shell]
    first, second, third = (positions[table.nodes[first_indices + corner]] for corner in range(3))
    normals = np.zeros((len(is_shell), 3))
    normals[is_shell] = _normalise_rows(np.cross(second - first, third - first))
    return normals


def _normalise_rows(vectors: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.divide(vectors, lengths, out=np.zeros_like(vectors), where=lengths > 0)
