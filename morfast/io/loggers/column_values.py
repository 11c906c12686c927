"""Conversion of a column's cells to numbers, and masking of the sentinels that mark missing readings."""

import numpy as np
import pyarrow as pa

from morfast.io.tables.cell_parsing import parse_numbers
from morfast.settings.logger import LoggerSettings
from morfast.unit_names import remove_unit

SENTINEL_NEIGHBOURHOOD = 0.01
"""The relative distance within which other readings show that a default sentinel is itself a reading."""

_NUMERIC_ARRAY_TYPES = (
    pa.FloatingPointArray,
    pa.IntegerArray,
    pa.BooleanArray,
    pa.Decimal32Array,
    pa.Decimal64Array,
    pa.Decimal128Array,
    pa.Decimal256Array,
)


def is_numeric(cells: pa.Array) -> bool:
    """Return whether `cells` has a numeric or Boolean type."""
    return isinstance(cells, _NUMERIC_ARRAY_TYPES)


def to_arrow_floats(cells: pa.Array, decimal: str | None) -> pa.Array:
    """Convert a column of any type to float64.

    Args:
        cells: The column, shape (row,).
        decimal: The decimal mark of text cells, or None if it is unknown.

    Returns:
        The values, shape (row,), with null where a cell is not a number.
    """
    if isinstance(cells, pa.DoubleArray):
        return cells
    if is_numeric(cells):
        return cells.cast(pa.float64(), safe=False)
    if pa.types.is_string(cells.type):
        return parse_numbers(cells, decimal)
    return pa.nulls(len(cells), pa.float64())


def to_numpy_floats(cells: pa.Array, decimal: str | None) -> np.ndarray:
    """Convert a column of any type to a NumPy array of float64.

    Args:
        cells: The column, shape (row,).
        decimal: The decimal mark of text cells, or None if it is unknown.

    Returns:
        The values, shape (row,), with NaN where a cell is not a number.
    """
    return to_arrow_floats(cells, decimal).to_numpy(zero_copy_only=False)


def mask_sentinels(
    values: np.ndarray, names: list[str], default_sentinels: tuple[float, ...], settings: LoggerSettings
) -> None:
    """Set infinities and sentinels to NaN, in place.

    Args:
        values: The readings, shape (channel, sample).
        names: The name of each channel.
        default_sentinels: The format's sentinels, for channels that have none in `settings`. One is left as a
            reading if the channel has other readings close to it.
        settings: Supplies `missing` and `missing_by_channel`.
    """
    stated = settings.missing_by_channel
    sentinels_by_channel = [
        stated.get(name, stated.get(remove_unit(name), settings.missing)) if stated else settings.missing
        for name in names
    ]
    minima = np.fmin.reduce(values, axis=1)
    maxima = np.fmax.reduce(values, axis=1)
    for stated_sentinels in set(sentinels_by_channel):
        sentinels = default_sentinels if stated_sentinels is None else stated_sentinels
        for sentinel in (-np.inf, np.inf, *sentinels):
            # Single precision turns -999.9 into -999.90002.
            float32_sentinel = float(np.float32(sentinel))
            is_in_range = (minima <= max(sentinel, float32_sentinel)) & (maxima >= min(sentinel, float32_sentinel))
            for channel in np.flatnonzero(is_in_range):
                if sentinels_by_channel[channel] != stated_sentinels:
                    continue
                is_sentinel = (values[channel] == sentinel) | (values[channel] == float32_sentinel)
                if stated_sentinels is not None or not _has_neighbours(values[channel], sentinel, is_sentinel):
                    values[channel, is_sentinel] = np.nan


def _has_neighbours(values: np.ndarray, sentinel: float, is_sentinel: np.ndarray) -> bool:
    return bool((np.isclose(values, sentinel, rtol=SENTINEL_NEIGHBOURHOOD) & ~is_sentinel).any())
