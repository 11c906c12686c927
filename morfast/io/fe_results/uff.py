"""Universal File Format results: dataset 55 (data at nodes) and 2414 (data at nodes, on elements or at their nodes)."""

import logging
import math
import re
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xarray as xr

from morfast.errors import InputError
from morfast.io.fe_results.dataset_builder import MeshEntity, StepValues, build_dataset
from morfast.io.fe_results.result_sets import (
    MODE_COORDINATE,
    Analysis,
    ResultSet,
    concatenate_solver_files,
    stack_result_sets,
)
from morfast.io.fe_results.uff_mesh import UffDataset, UffMesh, read_mesh
from morfast.io.tables.workbooks import import_optional_library
from morfast.schemas.snapshots import SNAPSHOT_DIMS

logger = logging.getLogger(__name__)

ANALYSES: dict[int, Analysis] = {0: "static", 1: "static", 2: "modal", 4: "transient", 6: "buckling", 9: "static"}
LOCATIONS: dict[int, MeshEntity] = {1: "node", 2: "cell", 3: "cell_node"}
QUANTITIES = {
    2: ("stress", "{force}/{length}**2"),
    3: ("strain", "m/m"),
    4: ("element_force", ""),
    5: ("temperature", ""),
    8: ("displacement", "{length}"),
    9: ("reaction", "{force}"),
    11: ("velocity", "{length}/s"),
    12: ("acceleration", "{length}/s**2"),
}
"""The name and unit of each result type. Any other type is named after the dataset's title."""
COMPONENT_NAMES = {
    2: ("x", "y", "z"),
    3: ("x", "y", "z", "rx", "ry", "rz"),
    4: ("xx", "xy", "yy", "xz", "yz", "zz"),
    5: ("xx", "yx", "zx", "xy", "yy", "zy", "xz", "yz", "zz"),
}
"""The components of each data characteristic."""
LENGTH_UNITS = {1: "m", 100: "cm", 1000: "mm", 1 / 0.0254: "in", 1 / 0.3048: "ft"}
FORCE_UNITS = {1: "N", 0.001: "kN", 100: "cN", 1000: "mN", 1 / 4.448222: "lbf", 1 / 9.80665: "kgf"}
"""Dataset 164 states how many of the file's units make a metre and a newton."""

_COMPLEX_DATA_TYPES = (5, 6)
_READ_DATASET_TYPES = (15, 55, 164, 2411, 2412, 2414)
# pyuff skips the two records of dataset 55 that give the load case and the time of a static or transient analysis.
_DATASET_55_CASE_RECORDS = re.compile(rb"^ +-1 *\r?\n +55 *\r?\n(?:.*\n){6}(.*)\n(.*)\n", re.MULTILINE)


class _Result(NamedTuple):
    case: tuple  # The numbers that identify the load case, time step or mode.
    analysis: Analysis
    value: float  # The time or frequency.
    entity: MeshEntity
    name: str
    characteristic: int
    dataset: UffDataset


def read_files(files: list[Path]) -> xr.Dataset:
    """Read UFF files that share a mesh. Events are numbered from 1, or labelled with the times of a transient."""
    return concatenate_solver_files(files, _read_file)


def _read_file(file: Path) -> xr.Dataset:
    pyuff = import_optional_library("pyuff", "uff", file)
    content = file.read_bytes()
    delimiter_count = len(re.findall(rb"^ {4}-1 *\r?$", content, re.MULTILINE))
    if delimiter_count % 2 or not content.rstrip().endswith(b"    -1"):
        raise InputError("the last dataset has no end record: the file is truncated, or is not UFF", file)
    uff = pyuff.UFF(str(file))
    # pyuff silently skips a dataset whose delimiter is padded to other than 6 or 80 columns.
    if 2 * len(uff.get_dataset_types()) != delimiter_count:
        raise InputError("the lines '    -1' between datasets have stray spaces or line ends; export it again", file)
    indices = np.flatnonzero(np.isin(uff.get_dataset_types(), _READ_DATASET_TYPES)).tolist()
    datasets = list(map(uff.read_datasets, indices))
    mesh = read_mesh(datasets)
    stacked = stack_result_sets(_list_result_sets(datasets, content, mesh, file), file)
    if mesh.positions is None:
        fields = {name: (SNAPSHOT_DIMS, values) for name, values in stacked.fields.at_nodes.items()}
        snapshots = xr.Dataset(fields, {"point": mesh.node_numbers.to_numpy()})
    else:
        snapshots = build_dataset(
            mesh.positions,
            mesh.build_blocks(),
            stacked.fields,
            node_labels=mesh.node_numbers.to_numpy(),
            cell_labels=np.array([element.number for element in mesh.elements]),
            cell_parts=np.array([element.material for element in mesh.elements]),
        )
    if MODE_COORDINATE not in stacked.event_coords:
        _set_units(snapshots, datasets)
    _set_axes(snapshots, datasets)
    return snapshots.assign_coords(stacked.event_coords)


def _list_result_sets(datasets: list[UffDataset], content: bytes, mesh: UffMesh, file: Path) -> list[ResultSet]:
    datasets_55 = [dataset for dataset in datasets if dataset["type"] == 55]
    case_records = _DATASET_55_CASE_RECORDS.findall(content)
    results = [_parse_dataset_55(*pair) for pair in zip(datasets_55, case_records, strict=True)]
    for dataset in datasets:
        if dataset["type"] == 2414 and dataset["dataset_location"] in LOCATIONS:
            results.append(_parse_dataset_2414(dataset))
    results_by_case = defaultdict(list)
    for result in results:
        results_by_case[result.analysis, result.case, result.value].append(result)
    return [
        ResultSet(analysis, value, value if analysis == "transient" else number, partial(_read_case, group, mesh, file))
        for number, ((analysis, _, value), group) in enumerate(results_by_case.items(), 1)
    ]


def _get_analysis(dataset: UffDataset) -> Analysis:
    return "other" if dataset["data_type"] in _COMPLEX_DATA_TYPES else ANALYSES.get(dataset["analysis_type"], "other")


def _get_quantity_name(result_type: int, title: str) -> str:
    if result_type in QUANTITIES:
        return QUANTITIES[result_type][0]
    return title if title.strip() not in ("", "NONE") else f"result_{result_type}"


def _parse_dataset_55(dataset: UffDataset, case_records: tuple[bytes, bytes]) -> _Result:
    # The integer record starts with the numbers of integers and reals.
    case = tuple(map(int, case_records[0].split()[2:]))
    value = float(case_records[1][:13].upper().replace(b"D", b"E").strip() or 0)
    name = _get_quantity_name(dataset["spec_data_type"], dataset["id1"])
    return _Result(case, _get_analysis(dataset), value, "node", name, dataset["data_ch"], dataset)


def _parse_dataset_2414(dataset: UffDataset) -> _Result:
    analysis = _get_analysis(dataset)
    case = tuple(dataset.get(f"record10_field{number}") for number in range(1, 9))
    value = dataset.get("record12_field2" if analysis == "modal" else "record12_field1") or 0.0
    entity = LOCATIONS[dataset["dataset_location"]]
    name = _get_quantity_name(dataset["result_type"], dataset["analysis_dataset_name"])
    return _Result(case, analysis, value, entity, name, dataset["data_characteristic"], dataset)


def _read_case(results: list[_Result], mesh: UffMesh, file: Path) -> StepValues:
    step: StepValues = {}
    for result in results:
        values = _read_node_values(result, mesh, file) if result.entity == "node" else _read_cell_values(result, mesh)
        if values is None:
            logger.warning("%s: left out %s, which has layers or lacks its elements", file, result.name)
            continue
        components = COMPONENT_NAMES.get(result.characteristic, ())
        if len(components) != values.shape[1]:
            components = components[:3] if result.characteristic == 3 and values.shape[1] == 3 else ()
        suffixes = [f"_{component}" for component in components or range(values.shape[1])]
        for suffix, column in zip(suffixes if len(suffixes) > 1 else [""], values.T, strict=True):
            if (result.entity, result.name + suffix) in step:
                cause = f"two datasets give {result.name!r} for one load case; give each load case its own number"
                raise InputError(cause, file)
            step[result.entity, result.name + suffix] = column
    return step


def _read_node_values(result: _Result, mesh: UffMesh, file: Path) -> np.ndarray:
    """Return the values on (node, component), with NaN at the nodes that the dataset omits."""
    dataset = result.dataset
    if dataset["type"] == 55:
        rows = np.column_stack([dataset[f"r{index + 1}"] for index in range(dataset["n_data_per_node"])])
    else:
        rows = np.array(dataset["data_at_node"])
    indices = mesh.node_numbers.get_indexer(dataset["node_nums"])
    if (indices < 0).any():
        raise InputError(f"node {dataset['node_nums'][indices.argmin()]} has results but is not defined", file)
    values = np.full((len(mesh.node_numbers), rows.shape[1]), np.nan)
    values[indices] = rows
    return values


def _read_cell_values(result: _Result, mesh: UffMesh) -> np.ndarray | None:
    """Return the values on (cell, component) or (cell node, component), or None if they cannot be assigned."""
    dataset = result.dataset
    component_count = dataset["number_of_data_values_for_the_data_component"]
    is_per_cell = result.entity == "cell"
    records = dataset["data_at_element" if is_per_cell else "data_at_nodes_on_element"]
    value_counts = dataset["NDVAL" if is_per_cell else "number_of_values_per_node"]
    if not mesh.elements or (value_counts != component_count).any():
        return None
    records_by_element = dict(zip(dataset["element_nums"].tolist(), records, strict=True))
    parts = []
    for element in mesh.elements:
        rows = np.hstack(records_by_element.get(element.number, [np.nan] * component_count))
        rows = rows.reshape(-1, component_count)
        if is_per_cell:
            parts.append(rows)
        elif len(rows) in (1, len(element.node_order)):
            # A single row holds for all nodes of the element.
            parts.append(np.broadcast_to(rows, (len(element.node_order), component_count))[element.node_order])
        else:
            return None
    return np.vstack(parts)


def _set_axes(snapshots: xr.Dataset, datasets: list[UffDataset]) -> None:
    """The format defines components as global, but programs write them in a node's own system where it has one."""
    systems = {system for dataset in datasets for system in dataset.get("disp_cs", ())}
    attributes = {"axes": "global"} if len(systems) <= 1 else {"axes": "local", "axes_rule": "unknown"}
    for name, field in snapshots.items():
        if re.search("_r?[xyz]{1,2}$", str(name)):
            field.attrs |= attributes


def _set_units(snapshots: xr.Dataset, datasets: list[UffDataset]) -> None:
    factors = next((dataset for dataset in datasets if dataset["type"] == 164), {})
    base_units = {
        quantity: unit
        for quantity, units in (("length", LENGTH_UNITS), ("force", FORCE_UNITS))
        for factor, unit in units.items()
        if math.isclose(factors.get(quantity, 0), factor, rel_tol=1e-4)
    }
    templates = dict(QUANTITIES.values())
    rotation_templates = {"displacement": "rad", "reaction": "{force}*{length}"}
    for name, field in snapshots.items():
        quantity, _, component = str(name).rpartition("_")
        template = (rotation_templates if component.startswith("r") else templates).get(quantity, "")
        if template and set(re.findall(r"{(\w+)}", template)) <= base_units.keys():
            field.attrs["units"] = template.format(**base_units)
