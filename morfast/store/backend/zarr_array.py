"""A codec for one array as Zarr v3 metadata and one stored object, in xarray's conventions.

A window is written once, which needs so little of Zarr that a direct write takes a small fraction of the time of
`to_zarr`. The tests read every kind of array back with `xarray.open_zarr`.
"""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import google_crc32c
import numpy as np
from numcodecs import Blosc, VLenUTF8, Zstd, blosc

from morfast.store.backend import fixed_point

# Blosc's internal threads are shared by the process, and are not safe to use from several threads.
blosc.use_threads = False

type ZarrMetadata = dict[str, Any]

TIME_ENCODINGS = {
    "M": {"units": "nanoseconds since 1970-01-01", "calendar": "proleptic_gregorian"},
    "m": {"units": "nanoseconds", "dtype": "timedelta64[ns]"},
}
"""The attributes that mark int64 values as datetimes or timedeltas, by NumPy dtype kind."""

_CHECKSUM_BYTES = 4
_INDEX_ENTRY_BYTES = 16
_BYTES_CODEC = {"name": "bytes", "configuration": {"endian": "little"}}
_CHECKSUM_CODEC = {"name": "crc32c"}
_ZSTD_CODEC = {"name": "zstd", "configuration": {"level": -1, "checksum": False}}
_FILL_VALUES = {"O": "", "f": "NaN", "b": False}


class ChecksumError(Exception):
    """A chunk or a shard index does not match its CRC-32C."""


class ZarrArray(NamedTuple):
    """An array to be stored.

    Attributes:
        dims: The dimension names.
        values: The data.
        attrs: The attributes, which must be serialisable as JSON.
        is_raw_readings: Whether `values` is a float64 matrix of logged readings, shape (channel, time). It is stored as
            one shard with a chunk for each channel, in fixed point if that is lossless.
    """

    dims: Sequence[Hashable]
    values: np.ndarray
    attrs: Mapping[Hashable, Any] = {}
    is_raw_readings: bool = False


class EncodedArray(NamedTuple):
    """An array's `zarr.json`, and its only chunk or shard."""

    metadata: ZarrMetadata
    content: bytes


def encode_array(array: ZarrArray) -> EncodedArray:
    """Compress an array and build its metadata."""
    values = array.values
    attrs = dict(array.attrs)
    if values.dtype.kind in TIME_ENCODINGS:
        attrs.update(TIME_ENCODINGS[values.dtype.kind].items())
        values = values.astype(f"{values.dtype.kind}8[ns]", copy=False).view(np.int64)
    if array.is_raw_readings and (packed := fixed_point.pack_matrix(values)):
        values = packed.integers
        attrs |= packed.attrs
    is_text = values.dtype.kind in "OUT"
    values = values.astype(object if is_text else values.dtype.newbyteorder("<"), copy=False)
    chunk_shape = [max(length, 1) for length in values.shape]
    codecs = _select_codecs(values.dtype)
    compressor = _create_compressor(codecs)
    if array.is_raw_readings:
        content = _build_shard([compressor.encode(row.ravel()) for row in values])
        codecs = [_describe_sharding(codecs, chunk_shape[1])]
    else:
        chunk = compressor.encode(VLenUTF8().encode(values.ravel()) if is_text else values.ravel())
        content = chunk + _compute_checksum(chunk)
    metadata = {
        "zarr_format": 3,
        "node_type": "array",
        "shape": values.shape,
        "data_type": "string" if is_text else values.dtype.name,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": chunk_shape}},
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
        "fill_value": _FILL_VALUES.get(values.dtype.kind, 0),
        "codecs": codecs,
        "dimension_names": array.dims,
        "attributes": attrs,
    }
    return EncodedArray(metadata, content)


def decode_array(metadata: ZarrMetadata, content: memoryview) -> np.ndarray:
    """Decode a whole array.

    Args:
        metadata: The array's `zarr.json`.
        content: Its chunk or shard.

    Raises:
        ChecksumError: If `content` is corrupt.
    """
    values = np.empty(metadata["shape"], get_decoded_dtype(metadata))
    if _is_sharded(metadata):
        byte_ranges = parse_shard_index(content[: compute_index_size(len(values))])
        for row, (start, end) in zip(values, byte_ranges, strict=True):
            decode_row(metadata, content[start:end], row)
        return values
    compressor = _create_compressor(metadata["codecs"])
    chunk = _verify_checksum(content)
    if values.dtype.kind == "O":
        return VLenUTF8().decode(compressor.decode(chunk)).reshape(values.shape)
    compressor.decode(chunk, values.reshape(-1).view(np.uint8))
    return values


def decode_row(metadata: ZarrMetadata, content: memoryview, out: np.ndarray) -> None:
    """Decode one row of a sharded matrix.

    Args:
        metadata: The matrix's `zarr.json`.
        content: The row's chunk.
        out: The float64 array that receives the row, shape (time,).

    Raises:
        ChecksumError: If `content` is corrupt.
    """
    compressor = _create_compressor(metadata["codecs"][0]["configuration"]["codecs"])
    chunk = _verify_checksum(content)
    decimal_count = fixed_point.get_decimal_count(metadata["attributes"])
    if decimal_count is None:
        compressor.decode(chunk, out.view(np.uint8))
    else:
        integers = np.empty(len(out), metadata["data_type"])
        compressor.decode(chunk, integers.view(np.uint8))
        fixed_point.unpack_values(integers, decimal_count, out)


def compute_index_size(chunk_count: int) -> int:
    """Return the size in bytes of the index at the start of a shard of `chunk_count` chunks."""
    return _INDEX_ENTRY_BYTES * chunk_count + _CHECKSUM_BYTES


def parse_shard_index(index: memoryview) -> list[list[int]]:
    """Return the start and end offsets of each chunk in a shard."""
    offsets_and_sizes = np.frombuffer(_verify_checksum(index), "<u8").reshape(-1, 2)
    return offsets_and_sizes.cumsum(axis=1).tolist()


def get_decoded_dtype(metadata: ZarrMetadata) -> np.dtype:
    """Return the dtype that `decode_array` gives for an array with this metadata."""
    for kind, encoding in TIME_ENCODINGS.items():
        if encoding.items() <= metadata["attributes"].items():
            return np.dtype(f"{kind}8[ns]")
    if _is_sharded(metadata):
        return np.dtype(np.float64)
    return np.dtype(object if metadata["data_type"] == "string" else metadata["data_type"])


def _is_sharded(metadata: ZarrMetadata) -> bool:
    return metadata["codecs"][0]["name"] == "sharding_indexed"


def _select_codecs(dtype: np.dtype) -> list[ZarrMetadata]:
    if dtype.kind == "O":
        return [{"name": "vlen-utf8", "configuration": {}}, _ZSTD_CODEC, _CHECKSUM_CODEC]
    if dtype == np.float64:
        # Logged floats repeat as whole values, which a byte shuffle would hide from the compressor.
        return [_BYTES_CODEC, _ZSTD_CODEC, _CHECKSUM_CODEC]
    # Times, counts and results share their high bytes, which a byte shuffle groups together.
    options = {"cname": "lz4", "clevel": 5, "shuffle": "shuffle", "typesize": dtype.itemsize, "blocksize": 0}
    return [_BYTES_CODEC, {"name": "blosc", "configuration": options}, _CHECKSUM_CODEC]


def _describe_sharding(row_codecs: list[ZarrMetadata], row_length: int) -> ZarrMetadata:
    configuration = {
        "chunk_shape": [1, row_length],
        "codecs": row_codecs,
        "index_codecs": [_BYTES_CODEC, _CHECKSUM_CODEC],
        "index_location": "start",
    }
    return {"name": "sharding_indexed", "configuration": configuration}


def _create_compressor(codecs: list[ZarrMetadata]) -> Any:
    _, compression, _ = codecs
    options = compression["configuration"]
    if compression["name"] == "zstd":
        return Zstd(options["level"])
    return Blosc(options["cname"], options["clevel"], Blosc.SHUFFLE)


def _build_shard(chunks: list[bytes]) -> bytes:
    sizes = np.array([len(chunk) + _CHECKSUM_BYTES for chunk in chunks])
    offsets = compute_index_size(len(chunks)) + np.cumsum(sizes) - sizes
    index = np.column_stack([offsets, sizes]).astype("<u8").tobytes()
    parts: list[bytes] = []
    for chunk in (index, *chunks):
        parts += [chunk, _compute_checksum(chunk)]
    return b"".join(parts)


def _compute_checksum(chunk: bytes) -> bytes:
    return google_crc32c.value(chunk).to_bytes(_CHECKSUM_BYTES, "little")


def _verify_checksum(content: memoryview) -> bytes:
    """Return `content` without its trailing checksum, which must match."""
    chunk = bytes(content[:-_CHECKSUM_BYTES])
    if _compute_checksum(chunk) != content[-_CHECKSUM_BYTES:]:
        raise ChecksumError
    return chunk
