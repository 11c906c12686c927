"""CalculiX result files (.frd), in text or binary form.

`pyvista_frd` parses the mesh and the values. It merges the sets that have one time or frequency, gives zero to the
nodes that a block omits, and drops the type of analysis and the component names, so the block headers are read here.
"""

import logging
import re
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from morfast.errors import InputError
from morfast.io.fe_results.cell_blocks import build_cell_blocks
from morfast.io.fe_results.dataset_builder import StepValues, build_dataset
from morfast.io.fe_results.point_layout import build_cell_table, find_joints
from morfast.io.fe_results.result_sets import Analysis, ResultSet, concatenate_solver_files, stack_result_sets
from morfast.io.tables.workbooks import import_optional_library

logger = logging.getLogger(__name__)

ANALYSES: dict[int, Analysis] = {0: "static", 1: "transient", 2: "modal", 3: "static", 4: "buckling"}
"""The analysis of each value of ICTYPE in a block's header."""
IGNORED_BLOCKS = ("ERROR", "ERRORI", "HERROR", "HERRORI")
"""CalculiX adds its error estimate to any output of stress or heat flux."""
COMPLEX_BLOCKS = ("DISPI", "STRESSI", "TOSTRAII", "MESTRAII", "FORCI", "PDISP", "PSTRESS", "PFORC")
"""Steady-state dynamics has the ICTYPE of a transient analysis, and is recognised by these blocks."""

_BLOCK_HEADER = re.compile(
    rb"  100C.{6}(?P<value>.{12})(?P<node_count>.{12}).{20}(?P<analysis>.{2})(?P<set_number>.{5}).{10}"
    rb"(?P<encoding>[ \d]{0,2})[^\n]*\n -4 +(?P<name>\S+)[^\n]*\n(?P<components>(?: -5[^\n]*\n)+)"
)
# The types 2 and 4 are a vector and a matrix. A fifth number of 1 marks a component that the viewer computes.
_COMPONENT_RECORD = re.compile(rb" -5  (.{8}) +\d+ +(\d+) +(\d+) +(\d+) *(1?)")
_NODE_NUMBER_WIDTHS = {0: 5, 1: 10}
_BINARY_VALUE_TYPES = {2: "<f4", 3: "<f8"}


class _Block(NamedTuple):
    name: str
    field_names: list[str]
    step_index: int  # The index at which the library finds the block.
    node_numbers: np.ndarray | None  # None if the block has all nodes.


def read_files(files: list[Path]) -> xr.Dataset:
    """Read .frd files that share a mesh. Events are labelled with their total time."""
    return concatenate_solver_files(files, _read_file)


def _read_file(file: Path) -> xr.Dataset:
    pyvista_frd = import_optional_library("pyvista_frd", "calculix", file)
    content = bytearray(file.read_bytes())
    if not content[-100:].rstrip().endswith(b"9999"):
        raise InputError("the end record 9999 is missing: the file is truncated, or the analysis did not finish", file)
    headers = list(_BLOCK_HEADER.finditer(bytes(content)))
    # A distinct value for each block stops the library from merging and reordering them.
    for index, header in enumerate(headers):
        content[slice(*header.span("value"))] = f" {index:11.1f}".encode()
    with pyvista_frd.NativeFile.from_bytes(bytes(content)) as document:
        if document.diagnostics:
            problem = document.diagnostics[0]
            cause = f"an element of type {problem.element_type} is unsupported or has a wrong number of nodes"
            raise InputError(cause, file, f"line {problem.line}")
        if document.n_steps != len(headers):
            raise InputError("the header of a result block is corrupt", file)
        stacked = stack_result_sets(_list_result_sets(document, headers, file), file)
        blocks = build_cell_blocks(document.cell_types, document.cell_offsets, document.cell_connectivity)
        snapshots = build_dataset(document.points, blocks, stacked.fields, node_labels=document.node_ids)
        if blocks:
            snapshots = _remove_joint_averages(snapshots, find_joints(document.points, build_cell_table(blocks)), file)
    for name, field in snapshots.items():
        if re.search("_[xyz]{1,2}$", str(name)):
            field.attrs["axes"] = "global"
        if "STRAIN_" in str(name):
            field.attrs["shear"] = "tensor"
    return snapshots.assign_coords(stacked.event_coords)


def _remove_joint_averages(snapshots: xr.Dataset, is_joint: np.ndarray, file: Path) -> xr.Dataset:
    """Remove tensors at joints, where CalculiX has averaged the members or shells that it did not expand to solids."""
    tensor_names = [name for name in snapshots if re.search("_[xyz]{2}$", str(name))]
    if not (tensor_names and is_joint.any()):
        return snapshots
    remedy = "use OUTPUT=3D on *NODE FILE and *EL FILE"
    logger.warning(
        "%s: left out stress and strain at %d joints, where they are averages; %s", file, is_joint.sum(), remedy
    )
    for name in tensor_names:
        snapshots[name].values[:, is_joint] = np.nan
    snapshots = snapshots.drop_vars([name for name in tensor_names if snapshots[name].isnull().all()])
    if not snapshots.data_vars:
        raise InputError(f"its stresses are averages over the members at each joint; {remedy}", file)
    return snapshots


def _list_result_sets(document: Any, headers: list[re.Match[bytes]], file: Path) -> list[ResultSet]:
    blocks_by_set = defaultdict(list)
    for index, header in enumerate(headers):
        name = header["name"].decode("latin-1")
        field_names = _parse_field_names(name, header["components"])
        node_numbers = _parse_node_numbers(header, len(field_names), document.n_points, file)
        if name not in IGNORED_BLOCKS:
            key = (header["set_number"], int(header["analysis"]), float(header["value"]))
            blocks_by_set[key].append(_Block(name, field_names, index, node_numbers))
    result_sets = []
    for (_, analysis_code, value), blocks in blocks_by_set.items():
        analysis = ANALYSES.get(analysis_code, "other")
        if analysis != "modal" and any(block.name in COMPLEX_BLOCKS for block in blocks):
            analysis = "other"
        elif analysis == "buckling" and value == 0:
            # The first set of a buckling step is the static response to its reference load.
            analysis = "static"
        result_sets.append(ResultSet(analysis, value, value, partial(_read_values, document, blocks)))
    return result_sets


def _parse_field_names(block_name: str, component_records: bytes) -> list[str]:
    """Name the stored components of a block: DISP_x, STRESS_xy, or NDTEMP for a scalar."""
    suffixes = []
    for label, component_type, row, column, is_computed in _COMPONENT_RECORD.findall(component_records):
        axes = {b"2": [int(row)], b"4": sorted([int(row), int(column)])}.get(component_type, [])
        if is_computed:
            continue
        if axes and set(axes) <= {1, 2, 3}:
            suffixes.append("".join("xyz"[axis - 1] for axis in axes))
        else:
            suffixes.append(label.decode("latin-1").strip())
    return [block_name] if len(suffixes) == 1 else [f"{block_name}_{suffix}" for suffix in suffixes]


def _parse_node_numbers(
    header: re.Match[bytes], component_count: int, mesh_node_count: int, file: Path
) -> np.ndarray | None:
    """Return the nodes of a block whose output was limited to a node set, or None if it has all nodes."""
    content = header.string
    node_count = int(header["node_count"])
    encoding = int(header["encoding"].strip() or 0)
    if encoding in _BINARY_VALUE_TYPES:
        record_type = np.dtype([("node", "<i4"), ("values", _BINARY_VALUE_TYPES[encoding], component_count)])
        numbers = np.frombuffer(content, record_type, node_count, header.end())["node"]
        return None if node_count == mesh_node_count else numbers
    records = content[header.end() - 1 : content.find(b"\n -3", header.end() - 1)]
    # The library skips a record that it cannot parse, which would leave zeros.
    if records.count(b"\n -1") != node_count or records.translate(None, b"0123456789 +-.Ee\r\n"):
        location = f"block {header['name'].decode('latin-1')} of set {int(header['set_number'])}"
        raise InputError(f"expected {node_count} records of finite numbers", file, location)
    if node_count == mesh_node_count:
        return None
    return np.array(re.findall(rb"\n -1(.{%d})" % _NODE_NUMBER_WIDTHS[encoding], records), "S10").astype(int)


def _read_values(document: Any, blocks: list[_Block]) -> StepValues:
    step: StepValues = {}
    for block in blocks:
        values = document.array(block.step_index, 0).reshape(document.n_points, -1)
        if block.node_numbers is not None:
            values[~np.isin(document.node_ids, block.node_numbers)] = np.nan
        step |= {("node", name): column for name, column in zip(block.field_names, values.T, strict=True)}
    return step
