"""Ansys result files (.rst): displacements, and the stress and elastic strain of solids and shells in global axes.

The library's nodal results are not used, because they average across folds and materials and have one face only.
"""

import warnings
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy.spatial.transform import Rotation

from morfast.errors import InputError
from morfast.io.fe_results.cell_blocks import build_cell_blocks
from morfast.io.fe_results.dataset_builder import StepValues, build_dataset
from morfast.io.fe_results.result_sets import Analysis, ResultSet, concatenate_solver_files, stack_result_sets
from morfast.io.tables.workbooks import import_optional_library
from morfast.mesh.tensor_components import VTK_COMPONENT_NAMES
from morfast.mesh.topology import CellBlocks

ANALYSES: dict[int, Analysis] = {0: "static", 1: "buckling", 2: "modal", 4: "transient"}
"""The analysis of each value of ANTYPE."""
UNIT_SYSTEMS = {
    1: ("m", "Pa"),
    2: ("cm", "dyn/cm**2"),
    3: ("ft", "lbf/ft**2"),
    4: ("in", "psi"),
    5: ("m", "Pa"),
    6: ("mm", "MPa"),
    7: ("um", "MPa"),
}
"""The units of length and stress for each code of /UNITS."""
CONTINUUM_ELEMENTS = (42, 45, 65, 82, 92, 95, 182, 183, 185, 186, 187, 190, 285)
SHELL_ELEMENTS = (181, 281)
SURFACE_ELEMENTS = (*range(151, 157), *range(169, 179))
"""Surface effect and contact elements cover structural ones, and are left out of the mesh."""
FACES = ("bottom", "top", "middle")
"""The order of the faces in a shell's record. The last is present with KEYOPT(8) = 2."""
DOF_NAMES = {f"{name}{axis.upper()}": f"{name}_{axis}" for name in ("U", "ROT") for axis in "xyz"}

_SHELL_CORNER_COUNT = 4
_TENSOR_INDICES = np.array([[0, 3, 5], [3, 1, 4], [5, 4, 2]])
_COMPONENT_ROWS, _COMPONENT_COLUMNS = [0, 1, 2, 0, 1, 0], [0, 1, 2, 1, 2, 2]
# Indices of 32-bit words. The standard header starts at word 2, and the result header at word 105.
_FILE_TYPE_WORD, _UNITS_WORD, _ANALYSIS_WORD, _END_WORD, _SECTOR_COUNT_WORD = 2, 6, 112, 114, 125
_RESULT_FILE_TYPE = 12


class _TensorRecord(NamedTuple):
    key: str
    item_counts: tuple[int, ...]  # The possible numbers of items for each corner. The components come first.
    shear_factor: float  # The ratio of a stored shear component to that of the tensor.


TENSOR_RECORDS = {"S": _TensorRecord("ENS", (11, 6), 1.0), "EPEL": _TensorRecord("EEL", (7,), 2.0)}


class _Mesh(NamedTuple):
    positions: np.ndarray  # (node, 3)
    node_numbers: np.ndarray  # (node,)
    blocks: CellBlocks
    element_numbers: np.ndarray  # (cell,)
    element_types: np.ndarray  # (cell,): 181 for SHELL181.
    materials: np.ndarray  # (cell,)


def read_files(files: list[Path]) -> xr.Dataset:
    """Read .rst files that share a mesh. Events are labelled with the time of each result set."""
    return concatenate_solver_files(files, _read_file)


def _read_file(file: Path) -> xr.Dataset:
    reader = import_optional_library("ansys.mapdl.reader", "ansys", file)
    header = _read_header(file)
    analysis = ANALYSES.get(int(header[_ANALYSIS_WORD]), "other")
    # The library calls functions that PyVista has deprecated.
    with warnings.catch_warnings(action="ignore"):
        result = reader.read_binary(str(file))
        mesh = _read_mesh(result)
        result_sets = [
            ResultSet(analysis, time, time, partial(_read_values, result, mesh, index))
            for index, time in enumerate(result.time_values.tolist())
        ]
        stacked = stack_result_sets(result_sets, file)
    labels = (mesh.node_numbers, mesh.element_numbers)
    snapshots = build_dataset(mesh.positions, mesh.blocks, stacked.fields, *labels, cell_parts=mesh.materials)
    length_unit, stress_unit = UNIT_SYSTEMS.get(int(header[_UNITS_WORD]), ("", ""))
    units = {"U": length_unit, "ROT": "rad", "S": stress_unit, "EPEL": "m/m"}
    for name, field in snapshots.items():
        quantity = str(name).partition("_")[0]
        field.attrs["axes"] = "global"
        if units[quantity] and analysis in ("static", "transient"):
            field.attrs["units"] = units[quantity]
        if quantity == "EPEL":
            field.attrs["shear"] = "engineering"
    return snapshots.assign_coords(stacked.event_coords)


def _read_header(file: Path) -> np.ndarray:
    """Read and check the leading words of the file. The library does not check bounds, and crashes if it is short."""
    header = np.fromfile(file, "<u4", _SECTOR_COUNT_WORD + 1)
    if len(header) <= _SECTOR_COUNT_WORD or header[_FILE_TYPE_WORD] != _RESULT_FILE_TYPE:
        raise InputError("not an Ansys result file", file)
    if file.stat().st_size < int(header[_END_WORD]) * header.itemsize:
        raise InputError("the file is truncated; copy it again", file)
    if header[_SECTOR_COUNT_WORD] > 1:
        raise InputError("results with cyclic symmetry are not read; solve the whole model", file)
    return header


def _read_mesh(result: Any) -> _Mesh:
    grid = result.quadgrid
    # A quadratic element may omit midside nodes, which the library numbers -1.
    if grid.cell_connectivity.min() < 0 or not all(element[10:].all() for element in result.mesh.elem):
        grid = result.grid
    element_types = np.asarray(grid.cell_data["ansys_elem_type_num"])
    is_structural = (grid.celltypes > 1) & ~np.isin(element_types, SURFACE_ELEMENTS)
    node_counts = np.diff(grid.cell_offsets)
    connectivity = np.asarray(grid.cell_connectivity)[is_structural.repeat(node_counts)]
    return _Mesh(
        positions=np.array(grid.points),
        node_numbers=np.array(grid.point_data["ansys_node_num"]),
        blocks=build_cell_blocks(
            grid.celltypes[is_structural], np.r_[0, node_counts[is_structural].cumsum()], connectivity
        ),
        element_numbers=np.asarray(grid.cell_data["ansys_elem_num"])[is_structural],
        element_types=element_types[is_structural],
        materials=np.asarray(grid.cell_data["ansys_material_type"])[is_structural],
    )


def _read_values(result: Any, mesh: _Mesh, set_index: int) -> StepValues:
    step = _read_displacements(result, mesh, set_index) if "NSL" in result.available_results else {}
    angle_records = _read_element_records(result, set_index, "EUL")
    for name, record in TENSOR_RECORDS.items():
        if records := _read_element_records(result, set_index, record.key):
            for face, tensors in _collect_tensors(mesh, records, angle_records, record).items():
                for component, values in zip(VTK_COMPONENT_NAMES[6], tensors.T, strict=True):
                    step["cell_node", f"{name}_{component}{face}"] = values
    return step


def _read_displacements(result: Any, mesh: _Mesh, set_index: int) -> StepValues:
    # The library would rotate the translations to global axes, but not the rotations.
    node_numbers, solution = result.nodal_solution(set_index, in_nodal_coord_sys=True)
    values_by_dof = dict(zip(result.result_dof(set_index), solution.T, strict=False))
    rotations = Rotation.from_euler("ZXY", np.array(result.mesh.node_angles), degrees=True)
    step: StepValues = {}
    for dofs in (list(DOF_NAMES)[:3], list(DOF_NAMES)[3:]):
        columns = [values_by_dof.get(dof, np.zeros(len(solution))) for dof in dofs]
        vectors = pd.DataFrame(np.column_stack(columns), node_numbers).reindex(mesh.node_numbers).to_numpy(copy=True)
        for dof, values in zip(dofs, rotations.apply(vectors).T, strict=True):
            if dof in values_by_dof:
                step["node", DOF_NAMES[dof]] = values
    return step


def _read_element_records(result: Any, set_index: int, key: str) -> dict[int, tuple[np.ndarray, np.ndarray]]:
    """Return the record `key` and the corner node numbers of each element that has one, by element number."""
    try:
        numbers, records, corners = result.element_solution_data(set_index, key)
    except ValueError:
        # The file or this set has no such output.
        return {}
    rows = zip(numbers.tolist(), records, corners, strict=True)
    return {number: (record, nodes) for number, record, nodes in rows if record is not None}


def _collect_tensors(mesh: _Mesh, records: dict, angle_records: dict, layout: _TensorRecord) -> dict[str, np.ndarray]:
    """Return the global components at each cell node, shape (cell node, 6), by face suffix."""
    cell_nodes = [nodes for _, connectivity in mesh.blocks for nodes in mesh.node_numbers[connectivity]]
    offsets = np.cumsum([0, *map(len, cell_nodes)])
    angles = np.zeros((offsets[-1], 3))
    local_tensors: dict[str, np.ndarray] = {}
    for cell, (number, element_type) in enumerate(zip(mesh.element_numbers, mesh.element_types, strict=True)):
        is_shell = element_type in SHELL_ELEMENTS
        if number not in records or not (is_shell or element_type in CONTINUUM_ELEMENTS):
            continue
        record, corners = records[number]
        corners = corners[:_SHELL_CORNER_COUNT] if is_shell else corners
        faces = _split_faces(record, len(corners), is_shell, layout)
        corner_angles = _get_corner_angles(angle_records.get(number, [np.zeros(3)])[0], len(corners))
        if corner_angles is None:
            continue
        # Degenerate elements repeat nodes, and their cells list them in another order.
        is_corner = cell_nodes[cell][:, None] == corners
        targets = offsets[cell] + np.flatnonzero(is_corner.any(axis=1))
        sources = is_corner.argmax(axis=1)[is_corner.any(axis=1)]
        angles[targets] = corner_angles[sources]
        for face, values in faces.items():
            if face not in local_tensors:
                local_tensors[face] = np.full((offsets[-1], 6), np.nan)
            local_tensors[face][targets] = values[sources]
    return {face: rotate_tensors(values, angles, layout.shear_factor) for face, values in local_tensors.items()}


def _split_faces(record: np.ndarray, corner_count: int, is_shell: bool, layout: _TensorRecord) -> dict[str, np.ndarray]:
    """Split a record into (corner, 6) components by face suffix. One with a layout for layers gives none."""
    face_lists = [[f"_{face}" for face in FACES[:count]] for count in (2, 3)] if is_shell else [[""]]
    for item_count in layout.item_counts:
        for faces in face_lists:
            if len(record) == len(faces) * corner_count * item_count:
                return dict(zip(faces, record.reshape(len(faces), corner_count, item_count)[..., :6], strict=True))
    return {}


def _get_corner_angles(record: np.ndarray, corner_count: int) -> np.ndarray | None:
    """Return the Euler angles of the element axes, shape (corner, 3), or None if a layer is rotated against them."""
    if len(record) < 3 * corner_count:
        return None if record[3:].any() else np.broadcast_to(record[:3], (corner_count, 3))
    return None if record[3 * corner_count :].any() else record[: 3 * corner_count].reshape(-1, 3)


def rotate_tensors(components: np.ndarray, angles: np.ndarray, shear_factor: float) -> np.ndarray:
    """Rotate symmetric tensors from element axes to global axes: T' = R T Rᵀ.

    Args:
        components: xx, yy, zz, xy, yz and xz in element axes, shape (tensor, 6).
        angles: Ansys's THXY, THYZ and THZX in degrees, shape (tensor, 3).
        shear_factor: 2 for engineering shear strain, and otherwise 1.
    """
    factors = np.array([1, 1, 1, shear_factor, shear_factor, shear_factor])
    rotations = Rotation.from_euler("ZXY", angles, degrees=True).as_matrix()
    rotated = rotations @ (components / factors)[:, _TENSOR_INDICES] @ rotations.swapaxes(1, 2)
    return rotated[:, _COMPONENT_ROWS, _COMPONENT_COLUMNS] * factors
