"""A window as a Zarr v3 group with consolidated metadata."""

import json
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from morfast.store.backend import zarr_array
from morfast.store.backend.object_store import REPAIR_ADVICE, DamagedStoreError, ObjectStore, encode_json, encode_key
from morfast.store.backend.zarr_array import ZarrArray

if TYPE_CHECKING:
    import xarray as xr

SHARDED_ENCODING = {"sharded": True}
"""The `encoding` of a float64 matrix in a Dataset that is to be stored so that `ZarrGroup.read_row` can read it."""

_DROPPED_ADVICE = "its window was dropped, and `morfast run` will compute it again"
_SUPERSEDED_CAUSE = (
    "this window no longer exists; if it was superseded after it was opened, a run or `morfast clean` has deleted it, "
    f"so open the series again; otherwise the store is damaged: {REPAIR_ADVICE}"
)
_ARRAY_METADATA_KEYS = {"shape", "data_type", "codecs", "dimension_names", "attributes"}


def write_group(
    objects: ObjectStore,
    path: str,
    variables: Mapping[str, ZarrArray],
    coordinates: Mapping[str, ZarrArray],
    attrs: Mapping[Any, Any],
) -> None:
    """Write arrays as a new group.

    Args:
        objects: The store.
        path: The key of the group's directory, which must be unused.
        variables: The data variables, by name. Any text is a valid name.
        coordinates: The coordinates, by name.
        attrs: The group's attributes, which must be serialisable as JSON.
    """
    names_by_key = {}
    metadata_by_key = {}
    contents = {}
    for name, array in {**variables, **coordinates}.items():
        key = encode_key(name)
        encoded = zarr_array.encode_array(array)
        names_by_key[key] = name
        metadata_by_key[key] = encoded.metadata
        contents[f"{path}/{key}/zarr.json"] = encode_json(encoded.metadata)
        if array.values.size:
            contents[_format_chunk_key(path, key, array.values.ndim)] = encoded.content
    group_metadata = {
        "zarr_format": 3,
        "node_type": "group",
        "attributes": {**attrs, "coordinates": " ".join(map(encode_key, coordinates)), "names": names_by_key},
        "consolidated_metadata": {"kind": "inline", "must_understand": False, "metadata": metadata_by_key},
    }
    contents[f"{path}/zarr.json"] = encode_json(group_metadata)
    objects.write_batch(contents)


def write_dataset(objects: ObjectStore, path: str, dataset: xr.Dataset) -> None:
    """Write a Dataset as a new group.

    Args:
        objects: The store.
        path: The key of the group's directory, which must be unused.
        dataset: The content.
    """

    def convert_variables(names: Iterable[Hashable]) -> dict[str, ZarrArray]:
        arrays = {}
        for name in names:
            variable = dataset.variables[name]
            is_sharded = variable.encoding == SHARDED_ENCODING and variable.size > 0
            arrays[str(name)] = ZarrArray(variable.dims, np.asarray(variable.values), variable.attrs, is_sharded)
        return arrays

    write_group(objects, path, convert_variables(dataset.data_vars), convert_variables(dataset.coords), dataset.attrs)


class ZarrGroup:
    """A stored group, of which only the metadata has been read.

    Args:
        objects: The store.
        path: The key of the group's directory.
        discard: Is called when a read meets damage, and returns whether the next run will compute the window again.

    Raises:
        DamagedStoreError: If the group does not exist, or its metadata is invalid.
    """

    def __init__(self, objects: ObjectStore, path: str, discard: Callable[[], bool] | None = None) -> None:
        self.objects = objects
        self.path = path
        self._discard = discard
        with self._handle_damage(f"{path}/zarr.json"):
            group_metadata = json.loads(self._read_object(f"{path}/zarr.json"))
            self.attrs: dict[str, Any] = group_metadata["attributes"]
            names_by_key = self.attrs.pop("names")
            metadata_by_key = group_metadata["consolidated_metadata"]["metadata"]
            self._coordinate_names = [names_by_key[key] for key in self.attrs.pop("coordinates").split()]
            self._metadata = {name: metadata_by_key[key] for key, name in names_by_key.items()}
            if not all(metadata.keys() >= _ARRAY_METADATA_KEYS for metadata in self._metadata.values()):
                raise ValueError("an array's metadata is incomplete")

    def verify_arrays(self) -> None:
        """Read every array, and raise `DamagedStoreError` if one is damaged or its two copies of metadata differ."""
        for name, metadata in self._metadata.items():
            self.read_array(name)
            key = f"{self.path}/{encode_key(name)}/zarr.json"
            with self._handle_damage(key):
                if self._read_object(key) != encode_json(metadata):
                    raise ValueError("the consolidated metadata differs")

    def has_array(self, name: str) -> bool:
        """Return whether the group has the variable or coordinate `name`."""
        return name in self._metadata

    def read_array(self, name: str) -> np.ndarray:
        """Read the whole of one variable or coordinate."""
        metadata = self._metadata[name]
        if 0 in metadata["shape"]:
            return np.empty(metadata["shape"], zarr_array.get_decoded_dtype(metadata))
        with self._handle_damage(self._get_chunk_key(name)):
            return zarr_array.decode_array(metadata, self._read_content(name))

    def read_row(self, name: str, row_index: int) -> np.ndarray:
        """Read one row of a sharded matrix without fetching the others.

        Args:
            name: The variable, which was written with `is_raw_readings`.
            row_index: The index along its first dimension.
        """
        metadata = self._metadata[name]
        row_count, row_length = metadata["shape"]
        row = np.empty(row_length, zarr_array.get_decoded_dtype(metadata))
        with self._handle_damage(self._get_chunk_key(name)):
            index = self._read_content(name, (0, zarr_array.compute_index_size(row_count)))
            start, end = zarr_array.parse_shard_index(index)[row_index]
            zarr_array.decode_row(metadata, self._read_content(name, (start, end)), row)
        return row

    def to_dataset(self, variables: Iterable[str] | None = None, lazy: bool = False) -> xr.Dataset:
        """Read the group as a Dataset with all of its coordinates.

        Args:
            variables: The data variables to include, or None for all. Names that the group lacks are ignored.
            lazy: Whether the data variables are Dask arrays, which are read when they are computed.
        """
        # Ingest uses this module but builds no Dataset, so it need not wait for xarray to load.
        import xarray as xr

        def create_variable(name: str) -> xr.Variable:
            metadata = self._metadata[name]
            is_deferred = lazy and name not in self._coordinate_names
            values = self._create_dask_array(name) if is_deferred else self.read_array(name)
            time_encoding = zarr_array.TIME_ENCODINGS.get(values.dtype.kind, {})
            attrs = {key: value for key, value in metadata["attributes"].items() if key not in time_encoding}
            return xr.Variable(metadata["dimension_names"], values, attrs)

        requested_names = self._metadata if variables is None else variables
        names = [name for name in requested_names if name in self._metadata and name not in self._coordinate_names]
        names += self._coordinate_names
        data_variables = dict(zip(names, self.objects.map_concurrently(create_variable, names), strict=True))
        coordinates = {name: data_variables.pop(name) for name in self._coordinate_names}
        return xr.Dataset(data_variables, coordinates, self.attrs)

    def _create_dask_array(self, name: str) -> Any:
        # Dask takes about a second to import, and only lazy reads need it.
        import dask.array

        metadata = self._metadata[name]
        task = dask.delayed(partial(self.read_array, name), pure=False)()
        return dask.array.from_delayed(task, tuple(metadata["shape"]), zarr_array.get_decoded_dtype(metadata))

    def _get_chunk_key(self, name: str) -> str:
        return _format_chunk_key(self.path, encode_key(name), len(self._metadata[name]["shape"]))

    def _read_content(self, name: str, byte_range: tuple[int, int] | None = None) -> memoryview:
        return memoryview(self._read_object(self._get_chunk_key(name), byte_range))

    def _read_object(self, key: str, byte_range: tuple[int, int] | None = None) -> bytes:
        content = self.objects.read_bytes(key, byte_range)
        if content is None:
            raise FileNotFoundError(key)
        return content

    @contextmanager
    def _handle_damage(self, key: str) -> Iterator[None]:
        """Convert the errors of reading and decoding the object `key` to a `DamagedStoreError`."""
        try:
            yield
        except DamagedStoreError:
            raise
        except FileNotFoundError:
            raise self._create_damage_error(key, "is missing", _SUPERSEDED_CAUSE) from None
        except zarr_array.ChecksumError:
            raise self._create_damage_error(key, "fails its checksum") from None
        # Invalid metadata makes the codecs raise any of these.
        except ValueError, LookupError, TypeError, AttributeError, RuntimeError:
            raise self._create_damage_error(key, "is invalid, or does not match its metadata") from None

    def _create_damage_error(self, key: str, defect: str, cause: str | None = None) -> DamagedStoreError:
        """Discard the window if possible. If not, `cause` replaces the usual message."""
        if self._discard and self._discard():
            return self.objects.create_corruption_error(key, defect, _DROPPED_ADVICE)
        error = self.objects.create_corruption_error(key, defect)
        error.cause = cause or error.cause
        return error


def _format_chunk_key(group_path: str, array_key: str, dimension_count: int) -> str:
    return f"{group_path}/{array_key}/c{'.0' * dimension_count}"
