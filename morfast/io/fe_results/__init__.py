"""Finite element (FE) results as snapshots. A format is one module of this package and one entry of `FORMATS`."""

import glob
import re
from collections.abc import Callable
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xarray as xr

from morfast.errors import InputError, MorfastError
from morfast.io.fe_results import ansys, calculix, exodus, npz, tables, uff, vtk, xarray_formats, xdmf
from morfast.io.fe_results.dataset_builder import fits_in_memory
from morfast.io.fe_results.result_sets import reject_mode_shapes
from morfast.schemas.nonlinear_fields import mark_nonlinear_fields
from morfast.schemas.snapshots import list_field_names, validate_snapshots


@dataclass(frozen=True)
class ResultFormat:
    """A file format of FE results.

    Attributes:
        suffixes: The lower-case file name suffixes.
        read_files: Reads a list of files into one Dataset.
        list_linked_files: Lists the other files that a file refers to, for a format that has such references.
        accepts_encoding: Whether `read_files` takes an `encoding` keyword.
        is_native: Whether a solver writes it. Such files are ignored beside the files that were exported from them.
    """

    suffixes: tuple[str, ...]
    read_files: Callable[..., xr.Dataset]
    list_linked_files: Callable[[Path], list[Path]] | None = None
    accepts_encoding: bool = False
    is_native: bool = False


FORMATS = {
    "xarray": ResultFormat(
        (".zarr", ".nc", ".nc4", ".netcdf", ".h5", ".hdf5"), xarray_formats.read_files, xarray_formats.list_linked_files
    ),
    "npz": ResultFormat((".npz",), npz.read_files),
    "vtk": ResultFormat((".pvd", *vtk.GRID_SUFFIXES, *vtk.PART_LIST_SUFFIXES), vtk.read_files, vtk.list_linked_files),
    "xdmf": ResultFormat((".xdmf", ".xmf"), xdmf.read_files, xdmf.list_linked_files),
    "exodus": ResultFormat((".e", ".exo", ".ex2", ".exii"), exodus.read_files),
    "calculix": ResultFormat((".frd",), calculix.read_files, is_native=True),
    "ansys": ResultFormat((".rst",), ansys.read_files, is_native=True),
    "uff": ResultFormat((".uff", ".unv"), uff.read_files, is_native=True),
    "table": ResultFormat((".csv", ".tsv", ".txt", ".xlsx", ".xls"), tables.read_files, accepts_encoding=True),
    "report": ResultFormat((".rpt", ".lis", ".s2k", ".b2k"), tables.read_files, accepts_encoding=True, is_native=True),
}

INDEX_FILE_SUFFIXES = ((".pvd", ".xdmf", ".xmf"), vtk.PART_LIST_SUFFIXES)
"""These files list their data files, so any other file beside them is ignored. The first group takes precedence."""

CONVERSION_HINTS = {
    ".odb": "in Abaqus/CAE, write it as CSV with Report > Field Output",
    ".op2": "write the results as UFF, or export them as VTU or CSV from the postprocessor",
    ".sdb": "in SAP2000, export the result tables and Joint Coordinates to Excel",
}


class _ResultFiles(NamedTuple):
    result_format: ResultFormat
    files: list[Path]


def read_snapshots(path: str | PathLike[str], encoding: str | None = None, allow_modes: bool = False) -> xr.Dataset:
    """Read FE results. Large results are returned as Dask arrays, which stay on disk.

    Args:
        path: A file, a Zarr store, or a directory or glob pattern that selects a series of files.
        encoding: The codec of text tables, or None to detect it. Other formats ignore it.
        allow_modes: Whether to return the mode shapes of a file that has no load cases, instead of rejecting it.

    Returns:
        One variable per field on (event, point), with the mesh in the coordinates.

    Raises:
        InputError: If the results are missing, corrupt or in an unsupported format.
    """
    result_format, files = _find_result_files(path)
    options = {"encoding": encoding} if result_format.accepts_encoding else {}
    try:
        snapshots = validate_snapshots(result_format.read_files(files, **options), path, check_values=False)
        if not allow_modes:
            reject_mode_shapes(snapshots, files[0])
        if fits_in_memory(snapshots.nbytes):
            snapshots.load().close()
        return validate_snapshots(mark_nonlinear_fields(_mask_undefined_points(snapshots)), path)
    except MorfastError:
        raise
    except Exception as error:
        # The libraries that parse these formats raise arbitrary exception types for corrupt input.
        reason = str(error) or "the file is corrupt"
        raise InputError(f"cannot be read as {files[0].suffix} results: {reason}", path) from error


def list_result_files(path: str | PathLike[str]) -> list[Path]:
    """List every file that `read_snapshots` reads for `path`."""
    result_format, files = _find_result_files(path)
    paths = []
    for file in files:
        paths.append(file)
        if result_format.list_linked_files:
            paths += result_format.list_linked_files(file)
    return [file for file in paths if not file.is_dir()]


def _find_result_files(location: str | PathLike[str]) -> _ResultFiles:
    if "://" in str(location):
        raise InputError("results are read from a local or mounted directory; copy them there", location)
    if xarray_formats.is_zarr_store(Path(location)):
        return _ResultFiles(FORMATS["xarray"], [Path(location)])
    files = _expand_location(location)
    index_groups = ([file for file in files if file.suffix.lower() in suffixes] for suffixes in INDEX_FILE_SUFFIXES)
    candidates = next(filter(None, index_groups), files)
    matches = []
    for result_format in FORMATS.values():
        matching_files = [file for file in candidates if file.suffix.lower() in result_format.suffixes]
        if matching_files:
            matches.append(_ResultFiles(result_format, matching_files))
    matches = [match for match in matches if not match.result_format.is_native] or matches
    if len(matches) > 1:
        raise InputError("holds results in several formats; choose one with a pattern such as *.vtu", location)
    if not matches:
        supported = ", ".join(suffix for result_format in FORMATS.values() for suffix in result_format.suffixes)
        hint = CONVERSION_HINTS.get(files[0].suffix.lower(), f"the formats are {supported}")
        raise InputError(f"these results are in no format that morfast reads; {hint}", location)
    return matches[0]


def _expand_location(location: str | PathLike[str]) -> list[Path]:
    """List the files of a directory or glob pattern in natural order, without hidden files and Office lock files."""
    path = Path(location)
    if path.is_dir():
        entries = list(path.iterdir())
    elif path.exists():
        return [path]
    else:
        # Path.glob does not accept an absolute pattern.
        entries = [Path(name) for name in glob.glob(str(path))]  # noqa: PTH207
    files = [entry for entry in entries if not entry.name.startswith((".", "~$"))]
    if not files:
        raise InputError("the directory is empty" if path.exists() else "no such file", location)
    return sorted(files, key=_get_natural_sort_key)


def _get_natural_sort_key(file: Path) -> list[str | int]:
    """Return a key that sorts step_2 before step_10."""
    parts = re.split(r"([0-9]+)", str(file))
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def _mask_undefined_points(snapshots: xr.Dataset) -> xr.Dataset:
    """Set a field to zero where it never has a value, as for shell moments on a beam, and add `<field>_defined`."""
    for name in list_field_names(snapshots):
        field = snapshots[name].variable
        # Only the first and last events of a lazy field are tested, to avoid reading all of it.
        tested_events = field[[0, -1]] if field.chunks else field
        is_defined = np.asarray(tested_events.notnull().any("event"))
        if is_defined.any() and not is_defined.all():
            mask = xr.Variable("point", is_defined)
            snapshots = snapshots.assign({name: field.where(mask, 0)}).assign_coords({f"{name}_defined": mask})
            snapshots[name].attrs = field.attrs
    return snapshots
