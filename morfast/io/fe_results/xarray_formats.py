"""Zarr stores and NetCDF files, which xarray opens directly."""

import json
from pathlib import Path

import xarray as xr

from morfast.errors import InputError
from morfast.io.fe_results.dataset_builder import concatenate_files, fits_in_memory
from morfast.mesh.tensor_components import split_components
from morfast.schemas.snapshots import SNAPSHOT_DIMS

DIMENSION_ALIASES = {"event": ("case", "load_case", "snapshot", "step", "time"), "point": ("node", "nodes", "points")}
_ZARR_METADATA_FILES = ("zarr.json", ".zgroup", ".zarray")


def is_zarr_store(path: Path) -> bool:
    """Return whether `path` is the directory of a Zarr group or array."""
    return any((path / name).is_file() for name in _ZARR_METADATA_FILES)


def list_linked_files(file: Path) -> list[Path]:
    """List the contents of a Zarr store. A NetCDF file has none."""
    return sorted(file.rglob("*"))


def read_files(files: list[Path]) -> xr.Dataset:
    """Read Zarr stores or NetCDF files that share a mesh."""
    return concatenate_files(files, _read_file)


def _read_file(file: Path) -> xr.Dataset:
    if is_zarr_store(file):
        _reject_pickle_codecs(file)
        dataset = xr.open_dataset(file, engine="zarr", consolidated=False, cache=False, decode_timedelta=False)
        # Zarr lists its arrays in no fixed order, and the order of the fields affects training.
        dataset = xr.Dataset(dict(sorted(dataset.data_vars.items())), dataset.coords, dataset.attrs)
    else:
        dataset = xr.open_dataset(file, cache=False, decode_timedelta=False)
    if not fits_in_memory(dataset.nbytes):
        dataset = dataset.assign({name: _chunk_array(values) for name, values in dataset.items() if values.ndim > 1})
    return _split_fields(_rename_dimensions(dataset))


def _rename_dimensions(dataset: xr.Dataset) -> xr.Dataset:
    for dim, aliases in DIMENSION_ALIASES.items():
        present_aliases = [alias for alias in aliases if alias in dataset.dims]
        if present_aliases and dim not in dataset.dims:
            dataset = dataset.rename({present_aliases[0]: dim})
    return dataset


def _split_fields(dataset: xr.Dataset) -> xr.Dataset:
    """Replace each vector or tensor variable by one (event, point) variable per component."""
    for name, values in list(dataset.data_vars.items()):
        if not set(SNAPSHOT_DIMS) <= set(values.dims):
            continue
        values = values.transpose(*SNAPSHOT_DIMS, ...)
        labels = values[values.dims[-1]].values
        has_component_names = values.ndim == 3 and labels.dtype.kind in "OUT"
        component_names = list(map(str, labels)) if has_component_names else []
        components = split_components(str(name), values.data, len(SNAPSHOT_DIMS), component_names)
        fields = {field: (SNAPSHOT_DIMS, data, values.attrs) for field, data in components.items()}
        dataset = dataset.drop_vars([name]).assign(fields)
    return dataset


def _chunk_array(values: xr.DataArray) -> xr.DataArray:
    """Use the file's chunks as Dask chunks, or else split along the slowest-varying axis."""
    contiguous_chunks = {dim: -1 if index else "auto" for index, dim in enumerate(values.dims)}
    return values.chunk(values.encoding.get("preferred_chunks") or contiguous_chunks)


def _reject_pickle_codecs(store: Path) -> None:
    for name in _ZARR_METADATA_FILES:
        for file in store.glob(f"*/{name}"):
            metadata = json.loads(file.read_bytes())
            codecs = json.dumps([metadata.get(key) for key in ("codecs", "filters", "compressor")])
            if "pickle" in codecs.lower():
                raise InputError("this array is pickled, and unpickling can run code; save it as a numeric array", file)
