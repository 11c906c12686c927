"""Content hashes. They are stored, so a change to any representation below makes every store recompute its results."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from datetime import date, timedelta
from os import PathLike
from typing import Any

import xxhash

from morfast.periods import Period

FINGERPRINT_LENGTH = 24
_MIN_ROWWISE_COLUMN_COUNT = 1001


def compute_fingerprint(*parts: Any) -> str:
    """Compute a hexadecimal hash that is the same for equal values.

    Args:
        *parts: JSON values, which may contain bytes, paths, dates, sets, periods, settings sections, arrays, DataFrames
            and Datasets.

    Raises:
        TypeError: For any other type. Dataclasses are refused, because renaming a field would change the hash.
    """
    return _hash_bytes(json.dumps(parts, sort_keys=True, default=_convert_to_json).encode())


def fingerprint_names(names: Iterable[str]) -> str:
    """Hash a sequence of names that contain no line break, several times faster than `compute_fingerprint` does."""
    return _hash_bytes("\n".join(names).encode())


def _hash_bytes(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:FINGERPRINT_LENGTH]


def _convert_to_json(value: Any) -> Any:
    if isinstance(value, bytes):
        return _hash_bytes(value)
    if isinstance(value, PathLike | date | timedelta):
        return str(value)
    if isinstance(value, set | frozenset):
        return sorted(value)
    if isinstance(value, Period):
        return {"start": value.start, "end": value.end}
    # The remaining types are recognised by their attributes, so that their libraries need not be imported.
    if hasattr(type(value), "get_fingerprint_values"):
        return value.get_fingerprint_values()
    if hasattr(type(value), "data_vars"):
        variables = {name: [array.dims, array.attrs, array.values] for name, array in value.variables.items()}
        return [value.attrs, variables]
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(type(value), "columns"):
        return [[str(name), column.to_numpy()] for name, column in value.items()]
    if hasattr(value, "__array__"):
        return _convert_array(value.__array__())
    raise TypeError(f"cannot fingerprint a value of type {type(value).__name__}")


def _convert_array(array: Any) -> Any:
    if array.ndim == 0 or array.dtype.kind in "OUT":
        return array.tolist()
    digest = xxhash.xxh3_128()
    # Hashing a wide matrix row by row gives the same digest, and avoids copying it if it is a slice.
    is_wide_matrix = array.ndim == 2 and array.shape[1] >= _MIN_ROWWISE_COLUMN_COUNT
    for part in array if is_wide_matrix else [array]:
        digest.update(part.ravel().view("uint8").data)
    return [array.dtype.str, array.shape, digest.hexdigest()]
