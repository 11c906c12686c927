"""Steps that the readers of FE results share: attaching values to a mesh, and concatenating steps and files."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

import dask
import dask.array as da
import numpy as np
import xarray as xr
from scipy import sparse

from morfast.errors import InputError
from morfast.io.fe_results.cell_blocks import convert_cell_block
from morfast.io.fe_results.point_layout import build_cell_table, build_point_coords, find_discontinuities
from morfast.mesh.elements import ELEMENT_TYPES
from morfast.mesh.topology import CellBlocks, build_mesh_coords, compute_cell_centroids
from morfast.schemas.snapshots import SNAPSHOT_DIMS

MAX_IN_MEMORY_BYTES = 2**28

type MeshEntity = Literal["node", "cell", "cell_node"]
"""A cell node is one node of one cell. Cell nodes are ordered as in the concatenated connectivity."""
type StepValues = dict[tuple[MeshEntity, str], np.ndarray]
"""The values of one event, by mesh entity and field name."""
type FieldArray = np.ndarray | da.Array


class MeshFields(NamedTuple):
    """NumPy or Dask arrays by field name, of shape (event, node), (event, cell) and (event, cell node)."""

    at_nodes: Mapping[str, Any]
    at_cells: Mapping[str, Any]
    at_cell_nodes: Mapping[str, Any] = {}


def fits_in_memory(byte_count: int) -> bool:
    """Return whether data of `byte_count` bytes should be loaded instead of being read lazily."""
    return byte_count <= MAX_IN_MEMORY_BYTES


def build_dataset(
    nodes: np.ndarray,
    blocks: CellBlocks,
    fields: MeshFields,
    node_labels: np.ndarray | None = None,
    cell_labels: np.ndarray | None = None,
    cell_parts: np.ndarray | None = None,
) -> xr.Dataset:
    """Build snapshots from a mesh and its fields.

    The points are the nodes, and the values of cells are averaged onto them, except where `point_layout` gives a cell
    points of its own. If all fields are constant over each cell, the points are the cells. If any element type is
    unsupported, the mesh is reduced to a point cloud.

    Args:
        nodes: Node positions, shape (node, axis).
        blocks: The cells.
        fields: The values.
        node_labels: The file's node numbers, shape (node,).
        cell_labels: The file's element numbers, shape (cell,).
        cell_parts: A number for each cell's material or body, between which nothing is averaged, shape (cell,).

    Raises:
        ValueError: If the connectivity refers to a node that does not exist.
    """
    for _, connectivity in blocks:
        if connectivity.size and (connectivity.min() < 0 or connectivity.max() >= len(nodes)):
            raise ValueError("a cell refers to a node that does not exist")
    at_cells = not (fields.at_nodes or fields.at_cell_nodes)
    point_fields = dict(fields.at_cells if at_cells else fields.at_nodes)
    labels = cell_labels if at_cells else node_labels
    label_coords = {} if labels is None else {"point": ("point", labels)}

    element_field_names = [name for name in {**fields.at_cell_nodes, **fields.at_cells} if name not in point_fields]
    if element_field_names:
        table = build_cell_table(blocks, cell_labels, cell_parts)
        is_discontinuous = find_discontinuities(nodes, table)
        point_indices = np.where(is_discontinuous, len(nodes) + is_discontinuous.cumsum() - 1, table.nodes)
        if is_discontinuous.any():
            labels = np.arange(len(nodes)) if labels is None else labels
            label_coords = build_point_coords(nodes, labels, table, is_discontinuous)
            point_nodes = np.concatenate([np.arange(len(nodes)), table.nodes[is_discontinuous]])
            point_fields = {name: values[:, point_nodes] for name, values in point_fields.items()}
            nodes = nodes[point_nodes]
            blocks = _replace_connectivity(blocks, point_indices)
        cell_incidence = _build_incidence_matrix(table.cells, point_indices, len(nodes))
        cell_node_incidence = _build_incidence_matrix(np.arange(len(point_indices)), point_indices, len(nodes))
        for name in element_field_names:
            if name in fields.at_cell_nodes:
                point_fields[name] = _average_onto_points(cell_node_incidence, fields.at_cell_nodes[name])
            else:
                point_fields[name] = _average_onto_points(cell_incidence, fields.at_cells[name])

    if not at_cells:
        point_fields = _interpolate_midside_nodes(point_fields, blocks)
    coords = _build_coords(nodes, blocks, at_cells) | label_coords
    return xr.Dataset({name: (SNAPSHOT_DIMS, values) for name, values in point_fields.items()}, coords)


def stack_steps(
    step_readers: Sequence[Callable[[], StepValues]], first_step: StepValues, files: Sequence[Path]
) -> MeshFields:
    """Stack the values of all steps along a leading event axis, lazily if they are large.

    Args:
        step_readers: For each step, a function that reads it.
        first_step: The result of the first reader, which determines the fields and their shapes.
        files: The file of each step, for error messages.

    Raises:
        InputError: If a step lacks a field of the first step, or has another shape.
    """

    def read_step(index: int) -> StepValues:
        step = step_readers[index]()
        for key, expected in first_step.items():
            if key not in step or step[key].shape != expected.shape:
                cause = f"{key[1]!r} is missing, or is on another mesh than in the first step"
                raise InputError(cause, files[index], f"step {index + 1}")
        return step

    step_count = len(step_readers)
    if fits_in_memory(step_count * sum(values.nbytes for values in first_step.values())):
        steps = [first_step, *map(read_step, range(1, step_count))]
        arrays = {key: np.stack([step[key] for step in steps]) for key in first_step}
    else:
        delayed_steps = [dask.delayed(read_step)(index) for index in range(step_count)]
        arrays = {
            key: da.stack([da.from_delayed(step[key], values.shape, values.dtype) for step in delayed_steps])
            for key, values in first_step.items()
        }
    return group_by_entity(arrays)


def group_by_entity(arrays: Mapping[tuple[MeshEntity, str], FieldArray]) -> MeshFields:
    """Convert `arrays`, whose keys are those of `StepValues`, to `MeshFields`."""
    groups: dict[MeshEntity, dict[str, FieldArray]] = {"node": {}, "cell": {}, "cell_node": {}}
    for (entity, name), array in arrays.items():
        groups[entity][name] = array
    return MeshFields(*groups.values())


def concatenate_files(files: Sequence[Path], read_file: Callable[[Path], xr.Dataset]) -> xr.Dataset:
    """Concatenate the events of files that share a mesh. With several files, event labels are dropped.

    Args:
        files: The files, in the order of their events.
        read_file: Reads one file.

    Raises:
        InputError: If a file has other fields or points than the first.
    """
    datasets = [read_file(file) for file in files]
    first = datasets[0]
    if len(datasets) == 1:
        return first
    datasets = [_reorder_points(dataset, first) for dataset in datasets]
    for file, dataset in zip(files, datasets, strict=True):
        is_compatible = (
            set(dataset) == set(first)
            and dataset.drop_dims("event").equals(first.drop_dims("event"))
            and dataset.sizes["point"] == first.sizes["point"]
        )
        if not is_compatible:
            raise InputError(f"its fields or points differ from those of {files[0].name}", file)
    unlabelled = [dataset.drop_vars("event", errors="ignore") for dataset in datasets]
    return xr.concat(unlabelled, "event", data_vars="minimal", coords="minimal", compat="override")


def _reorder_points(dataset: xr.Dataset, reference: xr.Dataset) -> xr.Dataset:
    """Give `dataset` the point order and the cells of `reference`, if it has the same labels in another order."""
    if "point" not in dataset.indexes or "point" not in reference.indexes:
        return dataset
    labels = dataset.indexes["point"]
    reference_labels = reference.indexes["point"]
    if labels.equals(reference_labels) or not labels.sort_values().equals(reference_labels.sort_values()):
        return dataset
    mesh_names = {"node_position", "cell_nodes", "cell_type", "point_node", "point_cell"} & set(reference.coords)
    reordered = dataset.sel(point=reference_labels).drop_vars(mesh_names, errors="ignore")
    return reordered.assign_coords({name: reference[name].variable for name in mesh_names})


def _build_coords(nodes: np.ndarray, blocks: CellBlocks, at_cells: bool) -> dict[str, tuple]:
    supported_blocks = []
    for name, connectivity in blocks:
        block = convert_cell_block(name, connectivity)
        if block is None:
            return build_mesh_coords(compute_cell_centroids(nodes, blocks) if at_cells else nodes, [])
        supported_blocks.append(block)
    return build_mesh_coords(nodes, supported_blocks, at_cells and bool(blocks))


def _replace_connectivity(blocks: CellBlocks, node_indices: np.ndarray) -> CellBlocks:
    """Return `blocks` with the concatenated connectivity `node_indices`."""
    parts = np.split(node_indices, np.cumsum([connectivity.size for _, connectivity in blocks])[:-1])
    return [(name, part.reshape(connectivity.shape)) for (name, connectivity), part in zip(blocks, parts, strict=True)]


def _build_incidence_matrix(sources: np.ndarray, points: np.ndarray, point_count: int) -> sparse.csr_array:
    """Return a (source, point) matrix that is 1 at each pair of `sources` and `points`."""
    return sparse.csr_array((np.ones(len(points)), (sources, points)), shape=(sources.max() + 1, point_count))


def _average_onto_points(weights: sparse.csr_array, values: FieldArray) -> FieldArray:
    """At each point, average the values that are not NaN, with `weights` of shape (source, point)."""
    if isinstance(values, da.Array):
        return values.rechunk({1: -1}).map_blocks(
            partial(_average_onto_points, weights),
            chunks=(values.chunks[0], weights.shape[1]),
            meta=np.empty((0, 0), values.dtype),
        )
    has_value = ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        return (np.where(has_value, values, 0) @ weights / (has_value @ weights)).astype(values.dtype)


def _interpolate_midside_nodes(fields: dict[str, FieldArray], blocks: CellBlocks) -> dict[str, FieldArray]:
    """Fill in the higher-order nodes of the cells that have a field at their corners only, as Ansys has stress."""
    quadratic_blocks = [block for block in (convert_cell_block(*block) for block in blocks) if block]
    quadratic_blocks = [(name, connectivity) for name, connectivity in quadratic_blocks if name[-1].isdigit()]
    if not quadratic_blocks:
        return fields
    first_events = dask.compute({name: values[0] for name, values in fields.items()})[0]
    filled_fields = dict(fields)
    for name, values in fields.items():
        is_missing = np.isnan(first_events[name])
        if not is_missing.any():
            continue
        weights = sum(_build_corner_weights(*block, is_missing) for block in quadratic_blocks)
        filled_fields[name] = np.where(is_missing, _average_onto_points(weights, values), values)
    return filled_fields


def _build_corner_weights(element_name: str, connectivity: np.ndarray, is_missing: np.ndarray) -> sparse.csr_array:
    """Return the (corner node, node) weights of linear interpolation in the cells whose corners all have values."""
    linear_element = ELEMENT_TYPES[element_name.rstrip("0123456789")]
    shape_functions = linear_element.evaluate_shape_functions(ELEMENT_TYPES[element_name].reference_nodes)
    cells = connectivity[~is_missing[connectivity[:, : linear_element.node_count]].any(axis=1)]
    targets, corners = np.nonzero(shape_functions > 1e-9)
    weights = np.tile(shape_functions[targets, corners], len(cells))
    indices = (cells[:, corners].ravel(), cells[:, targets].ravel())
    return sparse.csr_array((weights, indices), shape=(len(is_missing), len(is_missing)))
