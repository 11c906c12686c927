"""Reads one VTK file, in any of its XML or legacy forms, into NumPy arrays."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from morfast.errors import InputError
from morfast.io.fe_results.cell_blocks import build_cell_blocks
from morfast.io.fe_results.dataset_builder import MeshEntity, StepValues
from morfast.io.fe_results.vtk_integrity import has_complete_arrays
from morfast.io.tables.workbooks import import_optional_library
from morfast.mesh.tensor_components import split_components
from morfast.mesh.topology import CellBlocks
from morfast.names import normalise_name

LABEL_ARRAY_PATTERNS: dict[MeshEntity, re.Pattern[str]] = {
    "node": re.compile(r"(?:global|pedigree|ansys|original)?node(?:id|label|number|num|tag)s?"),
    "cell": re.compile(r"(?:global|pedigree|ansys|original)?(?:element|elem|ele)(?:id|label|number|num|tag)s?"),
}
"""The normalised names of the arrays that hold the solver's node and element numbers."""

_VERTEX_TYPES = (0, 1, 2)
_POLYLINE_TYPE = 4
_STRIP_TYPE = 6
_LEGACY_ARRAY_KINDS = ("Scalars", "Vectors", "Tensors", "Normals", "Fields")
_END_MARKER = "morfast_end_marker"
_INCOMPLETE_FILE_MESSAGE = "not a readable VTK grid: the file is truncated or corrupt; copy or export it again"
# VTK has one output window for the whole process.
_OUTPUT_WINDOW_LOCK = threading.Lock()


class Grid(NamedTuple):
    """A mesh with the values of one event.

    Attributes:
        positions: Node positions, shape (node, 3).
        blocks: The cells, without vertices.
        values: The floating-point arrays, by component.
        labels: The solver's numbers of the nodes and of the cells, where the file has them.
        units: The unit of each field that states one.
    """

    positions: np.ndarray
    blocks: CellBlocks
    values: StepValues
    labels: dict[MeshEntity, np.ndarray]
    units: dict[str, str]


def read_grid(file: Path) -> Grid:
    """Read a serial VTK file. Ghost cells are dropped.

    Raises:
        InputError: If `file` is missing, truncated or corrupt.
    """
    if not file.is_file():
        raise InputError("no such file", file)
    with _raise_logged_errors(file):
        data = _read_data_object(file)
    with _raise_logged_errors(file):
        if data is None or not data.IsA("vtkDataSet") or data.CheckAttributes():
            raise InputError("not a readable VTK grid: it has no mesh, or arrays that do not match the mesh", file)
        if not data.IsA("vtkUnstructuredGrid"):
            converter = _import_vtk("vtkFiltersCore", file).vtkAppendFilter()
            converter.AddInputData(data)
            converter.Update()
            data = converter.GetOutput()
        if data.HasAnyGhostCells():
            data.RemoveGhostCells()
        return _convert_grid(data, file)


def _import_vtk(module: str, file: Path) -> ModuleType:
    return import_optional_library(f"vtkmodules.{module}", "mesh", file)


@contextmanager
def _raise_logged_errors(file: Path) -> Iterator[None]:
    """Raise the errors and warnings that VTK logs, after which it would return an empty or partly filled grid."""
    core = _import_vtk("vtkCommonCore", file)
    with _OUTPUT_WINDOW_LOCK:
        previous_window = core.vtkOutputWindow.GetInstance()
        window = core.vtkStringOutputWindow()
        core.vtkOutputWindow.SetInstance(window)
        core.vtkLogger.SetStderrVerbosity(core.vtkLogger.VERBOSITY_OFF)
        try:
            yield
        finally:
            core.vtkOutputWindow.SetInstance(previous_window)
        log = window.GetOutput()
    text = log.decode(errors="replace") if isinstance(log, bytes) else log
    # A message follows a line with its source location. VTK reads newer file versions, but warns of them.
    messages = re.findall(r", line \d+\n(?:\w+ \(\w+\): )?(.*)", text)
    if reasons := [message for message in messages if "version" not in message.lower()]:
        raise InputError(f"not a readable VTK grid: {reasons[0].strip()[:200]}", file)


def _read_data_object(file: Path) -> Any:
    content = file.read_bytes()
    if b"# vtk" in content[:100].lower():
        return _read_legacy_file(content, file)
    if b"</VTKFile>" not in content[-1000:] or not has_complete_arrays(content):
        raise InputError(_INCOMPLETE_FILE_MESSAGE, file)
    reader = _import_vtk("vtkIOXML", file).vtkXMLGenericDataObjectReader()
    reader.SetFileName(str(file))
    reader.Update()
    return reader.GetOutput()


def _read_legacy_file(content: bytes, file: Path) -> Any:
    """Read a legacy file with an empty array appended, which VTK reaches only if all else was complete.

    VTK fills a truncated text array with zeros, and logs nothing.
    """
    reader = _import_vtk("vtkIOLegacy", file).vtkGenericDataObjectReader()
    for kind in _LEGACY_ARRAY_KINDS:
        getattr(reader, f"ReadAll{kind}On")()
    with TemporaryDirectory() as directory:
        marked_file = Path(directory) / "grid.vtk"
        marked_file.write_bytes(content + f"\n\nFIELD end 1\n{_END_MARKER} 1 0 int\n".encode())
        reader.SetFileName(str(marked_file))
        reader.Update()
    data = reader.GetOutput()
    if data is not None and data.IsA("vtkDataSet"):
        for arrays in (data.GetPointData(), data.GetCellData(), data.GetFieldData()):
            if arrays.HasArray(_END_MARKER):
                arrays.RemoveArray(_END_MARKER)
                return data
    raise InputError(_INCOMPLETE_FILE_MESSAGE, file)


def _convert_grid(data: Any, file: Path) -> Grid:
    to_numpy = _import_vtk("util.numpy_support", file).vtk_to_numpy
    positions = np.array(to_numpy(data.GetPoints().GetData())) if data.GetNumberOfPoints() else np.empty((0, 3))
    blocks: CellBlocks = []
    cell_indices = np.empty(0, int)
    if data.GetNumberOfCells():
        cells = data.GetCells()
        cell_arrays = map(to_numpy, (data.GetCellTypes(), cells.GetOffsetsArray(), cells.GetConnectivityArray()))
        blocks, cell_indices = _convert_cells(*cell_arrays)
    grid = Grid(positions, blocks, {}, {}, {})
    sections: dict[MeshEntity, tuple] = {"node": (data.GetPointData(), np.arange(len(positions)))}
    if blocks:
        sections["cell"] = (data.GetCellData(), cell_indices)
    for entity, (arrays, indices) in sections.items():
        for array in filter(None, map(arrays.GetArray, range(arrays.GetNumberOfArrays()))):
            name = array.GetName() or "value"
            is_label = LABEL_ARRAY_PATTERNS[entity].fullmatch(normalise_name(name))
            if is_label and array.GetNumberOfComponents() == 1:
                grid.labels.setdefault(entity, to_numpy(array)[indices].astype(int))
            # Integer arrays are tags, and normals are geometry.
            elif array.GetDataTypeAsString() in ("float", "double") and name != "Normals":
                names = map(array.GetComponentName, range(array.GetNumberOfComponents()))
                component_names = [component.strip().lower() for component in names if component]
                components = split_components(name, to_numpy(array)[indices], component_names=component_names)
                grid.values.update({(entity, field): values for field, values in components.items()})
                if array.HasInformation() and (unit := array.GetInformation().Get(array.UNITS_LABEL())):
                    grid.units.update(dict.fromkeys(components, unit))
    return grid


def _convert_cells(
    cell_types: np.ndarray, offsets: np.ndarray, connectivity: np.ndarray
) -> tuple[CellBlocks, np.ndarray]:
    """Drop vertices, and split polylines and strips. Return the blocks, and each cell's index in the file."""
    blocks = []
    cell_indices = [np.empty(0, int)]
    start = 0
    for name, nodes in build_cell_blocks(cell_types, offsets, connectivity):
        cell_type = cell_types[start]
        indices = np.arange(start, start + len(nodes))
        start += len(nodes)
        if cell_type in _VERTEX_TYPES:
            continue
        if cell_type in (_POLYLINE_TYPE, _STRIP_TYPE):
            name, node_count = ("line", 2) if cell_type == _POLYLINE_TYPE else ("triangle", 3)
            windows = np.lib.stride_tricks.sliding_window_view(nodes, node_count, axis=1).copy()
            if cell_type == _STRIP_TYPE:
                # Every second triangle of a strip is listed clockwise.
                windows[:, 1::2] = windows[:, 1::2, ::-1]
            indices = indices.repeat(windows.shape[1])
            nodes = windows.reshape(-1, node_count)
        blocks.append((name, nodes))
        cell_indices.append(indices)
    return blocks, np.concatenate(cell_indices)
