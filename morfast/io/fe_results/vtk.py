"""VTK grids, one per event, given as files or listed in a ParaView collection (PVD). A grid may have several parts."""

import re
from collections import defaultdict
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import xarray as xr

from morfast.errors import InputError
from morfast.io.fe_results.cell_blocks import get_cell_dimension
from morfast.io.fe_results.dataset_builder import StepValues, build_dataset, stack_steps
from morfast.io.fe_results.vtk_alignment import align_values, join_grids
from morfast.io.fe_results.vtk_grids import Grid, read_grid

GRID_SUFFIXES = (".vtu", ".vtk", ".vtp", ".vts", ".vtr", ".vti")
PART_LIST_SUFFIXES = (".pvtu", ".pvtp", ".pvts", ".pvtr", ".pvti", ".vtm")
"""Each of these files lists the grids that form one event."""

# Converters keep Abaqus's component names, which follow the array's name: LE_Centroid_le12.
_ABAQUS_COMPONENT_PATTERN = re.compile(r".*_(?:(?P<strain>e|le|ee|ne|pe)|s)[123]{2}")

type _Step = tuple[float, list[Path]]
"""A time of a collection, and the files of its parts."""


def list_linked_files(file: Path) -> list[Path]:
    """List the files that a PVD, parallel or multiblock file refers to, in order of time. A grid has none."""
    if file.suffix.lower() == ".pvd":
        parts = [part for _, step_parts in _read_collection(file) for part in step_parts]
    else:
        parts = _list_parts(file)
    return [linked for part in parts for linked in (part, *_list_parts(part))]


def read_files(files: list[Path]) -> xr.Dataset:
    """Read grids that share a mesh. Events are labelled with the times of a single PVD file, or else by file name."""
    steps: list[_Step] = []
    for file in files:
        steps += _read_collection(file) if file.suffix.lower() == ".pvd" else [(0.0, [file])]
    step_files = [parts[0] for _, parts in steps]
    first_grid = _read_parts(steps[0][1])
    step_readers = [partial(_read_step, parts, first_grid._replace(values={})) for _, parts in steps]
    fields = stack_steps(step_readers, first_grid.values, step_files)
    # Results on cells alone are labelled by index, as stores and sensors tables have them since 0.2.0.
    cell_labels = first_grid.labels.get("cell") if fields.at_nodes else None
    dataset = build_dataset(first_grid.positions, first_grid.blocks, fields, first_grid.labels.get("node"), cell_labels)
    _set_field_attributes(dataset, first_grid)
    is_single_collection = len(files) == 1 and files[0].suffix.lower() == ".pvd"
    labels = [time for time, _ in steps] if is_single_collection else [file.stem for file in step_files]
    return dataset.assign_coords(event=labels)


def _parse_index(file: Path) -> ElementTree.ElementTree[ElementTree.Element]:
    try:
        return ElementTree.parse(file)
    except (ElementTree.ParseError, OSError) as error:
        raise InputError(f"not a readable list of VTK files: {error}", file) from None


def _resolve_link(name: str, file: Path) -> Path:
    return file.parent / name.replace("\\", "/")


def _read_collection(file: Path) -> list[_Step]:
    """List the steps of a PVD file in order of time. A part that repeats a time starts another step."""
    elements = list(_parse_index(file).iter("DataSet"))
    if not elements:
        raise InputError("the collection lists no files", file)
    part_keys = [(element.get("group"), element.get("part")) for element in elements]
    repeat_counts: dict[tuple, int] = defaultdict(int)
    files_by_step = defaultdict(list)
    for element, part_key in zip(elements, part_keys, strict=True):
        stated_time = element.get("timestep")
        repeat_count = repeat_counts[stated_time, part_key]
        repeat_counts[stated_time, part_key] += 1
        try:
            time = float(stated_time or repeat_count)
        except ValueError:
            raise InputError(f"the timestep {stated_time!r} is not a number", file) from None
        files_by_step[time, repeat_count].append((str(part_key), _resolve_link(element.get("file", ""), file)))
    return [(time, [path for _, path in sorted(parts)]) for (time, _), parts in sorted(files_by_step.items())]


def _list_parts(file: Path) -> list[Path]:
    if file.suffix.lower() not in PART_LIST_SUFFIXES:
        return []
    links = [element.get("Source") or element.get("file") for element in _parse_index(file).iter()]
    if not any(links):
        raise InputError("lists no files", file)
    return [_resolve_link(link, file) for link in links if link]


def _read_parts(files: list[Path]) -> Grid:
    """Read the parts of one event. VTK's parallel readers are not used, because they skip a missing part."""
    return join_grids([read_grid(part) for file in files for part in _list_parts(file) or [file]])


def _read_step(files: list[Path], reference: Grid) -> StepValues:
    return align_values(_read_parts(files), reference, files[0])


def _set_field_attributes(dataset: xr.Dataset, grid: Grid) -> None:
    # In a mesh that is flat in z, the default local axes of Abaqus are the global ones.
    has_shells = any(get_cell_dimension(*block) == 2 for block in grid.blocks) and np.ptp(grid.positions[:, 2]) > 0
    for name, field in dataset.items():
        if name in grid.units:
            field.attrs["units"] = grid.units[str(name)]
        if match := _ABAQUS_COMPONENT_PATTERN.fullmatch(str(name)):
            if match["strain"]:
                field.attrs["shear"] = "engineering"
            if has_shells:
                field.attrs |= {"axes": "local", "axes_rule": "abaqus"}
