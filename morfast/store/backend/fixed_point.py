"""Lossless packing of logged decimals as 32-bit integers, with the `scale_factor` of the CF conventions.

The integers take less space than floats, and far less time to compress.
"""

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np

FILL_VALUE = np.iinfo(np.int32).min
MAX_DECIMAL_COUNT = 9
PROBE_COLUMN_COUNT = 64
"""The approximate number of columns from which the decimal count is estimated."""


class FixedPointMatrix(NamedTuple):
    """Packed values, with the Zarr attributes that describe their scaling."""

    integers: np.ndarray
    attrs: dict[Hashable, Any]


def pack_matrix(values: np.ndarray) -> FixedPointMatrix | None:
    """Pack a float64 matrix, or return None unless `unpack_values` would restore every value exactly."""
    decimal_count = _estimate_decimal_count(values)
    if decimal_count is None:
        return None
    integers = np.empty(values.shape, np.int32)
    # One row at a time fits in the processor's cache.
    for row, packed_row in zip(values, integers, strict=True):
        if not _pack_values(row, decimal_count, packed_row):
            return None
    attrs: dict[Hashable, Any] = {
        "decimals": decimal_count,
        "scale_factor": 1 / 10**decimal_count,
        "_FillValue": FILL_VALUE,
    }
    return FixedPointMatrix(integers, attrs)


def get_decimal_count(attrs: Mapping[Hashable, Any]) -> int | None:
    """Return the decimal count of the array that has these attributes, or None if it is not packed."""
    return attrs.get("decimals")


def unpack_values(integers: np.ndarray, decimal_count: int, out: np.ndarray) -> None:
    """Convert packed integers to floats.

    Args:
        integers: The packed values, with `FILL_VALUE` for NaN.
        decimal_count: The power of ten by which the values were multiplied.
        out: The float64 array that receives the result, with the shape of `integers`.
    """
    # Unlike a product with the scale factor, the quotient is the float nearest to the logged text.
    np.divide(integers, 10.0**decimal_count, out=out)
    if integers.min(initial=0) == FILL_VALUE:
        out[integers == FILL_VALUE] = np.nan


def _estimate_decimal_count(values: np.ndarray) -> int | None:
    """Return the smallest decimal count that represents a subset of the columns exactly."""
    column_stride = 1 + values.shape[1] // PROBE_COLUMN_COUNT
    probe = values[:, ::column_stride].ravel()
    buffer = np.empty(len(probe), np.int32)
    for decimal_count in range(MAX_DECIMAL_COUNT + 1):
        if _pack_values(probe, decimal_count, buffer):
            return decimal_count
    return None


def _pack_values(values: np.ndarray, decimal_count: int, out: np.ndarray) -> bool:
    """Pack `values` into `out`, and return whether the packing is lossless."""
    with np.errstate(invalid="ignore", over="ignore"):
        buffer = values * 10.0**decimal_count
        np.rint(buffer, out=out, casting="unsafe")
    unpack_values(out, decimal_count, buffer)
    # Bit patterns are compared, so that a negative zero counts as a mismatch.
    mismatches = np.flatnonzero(buffer.view(np.int64) != values.view(np.int64))
    out[mismatches] = FILL_VALUE
    return bool(np.isnan(values[mismatches]).all())
