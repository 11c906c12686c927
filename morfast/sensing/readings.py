"""Conversion of a caller's readings to a (frame, channel) matrix."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from morfast.errors import InputError
from morfast.periods import SECOND
from morfast.schemas.sensors import format_label
from morfast.unit_names import find_short_names

type ReadingsInput = xr.Dataset | xr.DataArray | pd.DataFrame
type _ChannelColumn = pd.Series | xr.Variable | np.ndarray

MAX_TIME_SECONDS = 9e9
"""A larger number of seconds would overflow int64 nanoseconds."""
MAX_LISTED_CHANNELS = 8


class ReadingMatrix(NamedTuple):
    """Readings in the model's channel order."""

    time: pd.Index  # (frame,), in UTC with no time zone if it holds timestamps
    values: np.ndarray  # (frame, channel), in the fields' units; NaN marks a missing reading


class _ColumnsByChannel(NamedTuple):
    time: pd.Index
    columns: dict[str, _ChannelColumn]


def extract_readings(readings: ReadingsInput, channels: list[str]) -> ReadingMatrix:
    """Copy the given channels into a new matrix.

    Args:
        readings: A DataFrame with a column for each channel, a Dataset with a variable for each channel on `time`,
            or a DataArray on (time, channel). It is not modified.
        channels: The channels to extract, in order. Absent channels and infinite values become NaN.

    Raises:
        InputError: If `readings` has the wrong type or dimensions, is not numeric, or has none of `channels`.
    """
    time, columns = _get_columns(readings)
    columns = columns | {name: columns[column] for column, name in find_short_names(columns).items()}
    if not columns.keys() & set(channels):
        listed_channels = ", ".join(channels[:MAX_LISTED_CHANNELS])
        raise InputError(f"the readings have none of the model's channels ({listed_channels}, ...)")
    values = np.empty((len(channels), len(time)))
    for row, channel in zip(values, channels, strict=True):
        row[:] = _convert_to_floats(columns[channel], channel) if channel in columns else np.nan
        row[np.isinf(row)] = np.nan
    if getattr(time, "tz", None):
        time = time.tz_convert(None)
    return ReadingMatrix(time, values.T)


def list_channels(readings: ReadingsInput) -> list[str]:
    """List the channels of `readings` in their order. A Dataset's coordinates are not channels."""
    columns = _get_columns(readings).columns
    return [format_label(name) for name in readings.data_vars] if isinstance(readings, xr.Dataset) else list(columns)


def is_time_axis(time: pd.Index) -> bool:
    """Return whether the labels are timestamps or seconds. A RangeIndex holds row numbers."""
    if time.dtype.kind in "mM":
        return True
    return not isinstance(time, pd.RangeIndex) and _is_seconds(time)


def compute_time_keys(time: pd.Index) -> np.ndarray:
    """Convert time labels to int64 nanoseconds. Numbers count as seconds, and labels of any other type are hashed."""
    if time.dtype.kind in "mM":
        return time.as_unit("ns").asi8
    if _is_seconds(time):
        return np.round(time.to_numpy(float) * SECOND).astype(np.int64)
    return pd.util.hash_pandas_object(time).to_numpy().view(np.int64)


def _is_seconds(time: pd.Index) -> bool:
    return time.dtype.kind in "iuf" and bool((np.abs(time.to_numpy()) < MAX_TIME_SECONDS).all())


def _get_columns(readings: ReadingsInput) -> _ColumnsByChannel:
    match readings:
        case pd.DataFrame():
            return _get_data_frame_columns(readings)
        case xr.DataArray():
            return _get_data_array_columns(readings)
        case xr.Dataset():
            return _get_dataset_columns(readings)
    raise InputError(
        f"readings must be an xarray.Dataset, an xarray.DataArray or a pandas.DataFrame, not {type(readings).__name__}"
    )


def _get_data_frame_columns(readings: pd.DataFrame) -> _ColumnsByChannel:
    table = readings.set_index("time") if "time" in readings else readings
    channels = map(format_label, table.columns.tolist())
    # Creating a Series for each column takes longer than estimating a few hundred frames.
    is_float64 = all(dtype == np.float64 for dtype in set(table.dtypes))
    columns = table.to_numpy().T if is_float64 else [column for _, column in table.items()]
    return _ColumnsByChannel(table.index, dict(zip(channels, columns, strict=True)))


def _get_data_array_columns(readings: xr.DataArray) -> _ColumnsByChannel:
    if set(readings.dims) != {"time", "channel"}:
        raise InputError(f"a DataArray of readings must have the dimensions (time, channel), not {readings.dims}")
    channels = map(format_label, readings.get_index("channel").tolist())
    # The rows of the transpose are views, so the only copy is the one that `extract_readings` returns.
    columns = readings.transpose("channel", "time").values
    return _ColumnsByChannel(readings.get_index("time"), dict(zip(channels, columns, strict=True)))


def _get_dataset_columns(readings: xr.Dataset) -> _ColumnsByChannel:
    # A Dataset of scalars is a single frame.
    dataset = readings if readings.sizes else readings.expand_dims("time")
    if "time" not in dataset.dims:
        raise InputError(f"readings must have a dimension named time, but have {list(dataset.dims)}")
    variables = dataset.variables.items()
    return _ColumnsByChannel(dataset.get_index("time"), {format_label(name): column for name, column in variables})


def _convert_to_floats(column: _ChannelColumn, channel: str) -> np.ndarray:
    location = f"channel {channel!r}"
    if column.ndim != 1:
        raise InputError(f"must hold one value for each time, but has the shape {column.shape}", location=location)
    try:
        return column.to_numpy(float) if isinstance(column, pd.Series) else np.asarray(column, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"must hold numbers: {error}", location=location) from None
