"""XDMF time series on a fixed mesh.

meshio's reader is not used, because it reads one temporal collection and FEniCS writes one for each field.
"""

from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import h5py
import numpy as np
import xarray as xr

from morfast.errors import InputError
from morfast.io.fe_results.dataset_builder import MeshEntity, StepValues, build_dataset, concatenate_files, stack_steps
from morfast.io.tables.workbooks import import_optional_library
from morfast.mesh.tensor_components import split_components
from morfast.mesh.topology import CellBlocks

TENSOR6_COMPONENT_NAMES = ("xx", "xy", "xz", "yy", "yz", "zz")
MESH_ENTITIES: dict[str, MeshEntity] = {"Node": "node", "Cell": "cell"}
"""The supported values of an attribute's `Center`."""


class _HeavyDataPath(NamedTuple):
    file: Path
    hdf5_path: str  # Empty for a raw binary file.


def list_linked_files(file: Path) -> list[Path]:
    """List the HDF5 and binary files that hold the arrays of an XDMF file."""
    items = [item for item in _parse_xml(file).iter("DataItem") if item.get("Format") in ("HDF", "Binary")]
    return sorted({_resolve_heavy_data(item, file).file for item in items})


def read_files(files: list[Path]) -> xr.Dataset:
    """Read XDMF files that share a mesh."""
    return concatenate_files(files, _read_file)


def _read_file(file: Path) -> xr.Dataset:
    root = _parse_xml(file)
    geometry = root.find(".//Geometry")
    topology = root.find(".//Topology")
    if geometry is None or topology is None or len(geometry) != 1 or len(topology) != 1:
        raise InputError("expected an unstructured grid with a Geometry and a Topology", file)
    if root.find(".//Grid[@CollectionType='Spatial']") is not None:
        raise InputError("the mesh is split into parts; merge them in ParaView with Merge Blocks", file)
    axis_names = geometry.get("GeometryType") or geometry.get("Type") or "XYZ"
    nodes = _read_data_item(geometry[0], file).reshape(-1, len(axis_names))
    attributes_by_time = _group_attributes_by_time(root)
    times = sorted(attributes_by_time)
    step_readers = [partial(_read_step, attributes_by_time[time], file) for time in times]
    fields = stack_steps(step_readers, step_readers[0](), [file] * len(times))
    return build_dataset(nodes, _read_cell_blocks(topology, file), fields).assign_coords(event=times)


def _parse_xml(file: Path) -> Element:
    try:
        return ElementTree.parse(file).getroot()
    except ElementTree.ParseError as error:
        raise InputError(f"not valid XML: {error}", file) from None


def _group_attributes_by_time(root: Element) -> dict[float, list[Element]]:
    """Group the Attribute elements by time. A file with no time series has one step, at time zero."""
    attributes_by_time: dict[float, list[Element]] = defaultdict(list)
    static_attributes = []
    for parent in root.iter():
        for index, grid in enumerate(parent.findall("Grid")):
            time_element = grid.find("Time[@Value]")
            for attribute in grid.findall("Attribute"):
                if time_element is not None:
                    attributes_by_time[float(time_element.attrib["Value"])].append(attribute)
                elif parent.get("CollectionType") == "Temporal":
                    attributes_by_time[float(index)].append(attribute)
                else:
                    static_attributes.append(attribute)
    # Beside a time series, static attributes such as a thickness map describe the model and are not results.
    return attributes_by_time or {0.0: static_attributes}


def _read_cell_blocks(topology: Element, file: Path) -> CellBlocks:
    meshio_xdmf = import_optional_library("meshio.xdmf.common", "mesh", file)
    topology_type = (topology.get("TopologyType") or topology.get("Type") or "").lower()
    connectivity = _read_data_item(topology[0], file)
    if topology_type == "polyvertex":
        return []
    if topology_type == "mixed":
        return [(block.type, block.data) for block in meshio_xdmf.translate_mixed_cells(connectivity.ravel())]
    element_names = {xdmf_name.lower(): name for xdmf_name, name in meshio_xdmf.xdmf_to_meshio_type.items()}
    stated_count = topology.get("NumberOfElements")
    cell_count = int(stated_count.split()[0]) if stated_count else len(connectivity)
    return [(element_names.get(topology_type, topology_type), connectivity.reshape(cell_count, -1).astype(int))]


def _read_step(attributes: list[Element], file: Path) -> StepValues:
    step: StepValues = {}
    for attribute in attributes:
        name = attribute.get("Name", "value")
        if attribute.get("ItemType") == "FiniteElementFunction":
            raise InputError(f"{name!r} is a FEniCS checkpoint; write it with XDMFFile.write instead", file)
        entity = MESH_ENTITIES.get(attribute.get("Center", "Node"))
        if entity is None:
            continue
        values = _read_data_item(attribute[0], file)
        if values.dtype.kind == "f":
            component_names = TENSOR6_COMPONENT_NAMES if attribute.get("AttributeType") == "Tensor6" else ()
            components = split_components(name, values, component_names=component_names)
            step |= {(entity, field): component for field, component in components.items()}
    return step


def _resolve_heavy_data(item: Element, file: Path) -> _HeavyDataPath:
    file_name = (item.text or "").strip()
    hdf5_path = ""
    if item.get("Format") == "HDF":
        file_name, _, hdf5_path = file_name.rpartition(":")
    return _HeavyDataPath(file.parent / file_name.replace("\\", "/"), hdf5_path)


def _read_data_item(item: Element, file: Path) -> np.ndarray:
    if item.get("Reference") or item.get("ItemType", "Uniform") != "Uniform":
        raise InputError("references and slices in a DataItem are not read; save it from ParaView as .pvd", file)
    shape = [int(length) for length in item.attrib["Dimensions"].split()]
    number_type = item.get("DataType") or item.get("NumberType") or "Float"
    if item.get("Format", "XML") == "XML":
        return np.array((item.text or "").split(), float if number_type == "Float" else int).reshape(shape)
    heavy_data = _resolve_heavy_data(item, file)
    if item.get("Format") == "HDF":
        with h5py.File(heavy_data.file) as hdf5_file:
            return hdf5_file[heavy_data.hdf5_path][()].reshape(shape)
    byte_order = ">" if item.get("Endian") == "Big" else "<"
    dtype = np.dtype(f"{byte_order}{number_type[0].lower()}{item.get('Precision', 4)}")
    return np.fromfile(heavy_data.file, dtype, int(np.prod(shape)), offset=int(item.get("Seek", 0))).reshape(shape)
