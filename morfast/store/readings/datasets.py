"""Windows of raw readings as Datasets with a variable for each channel."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from secrets import token_hex
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from morfast.periods import Period
from morfast.signals.unit_changes import OTHER_UNITS_ATTRIBUTE, convert_samples
from morfast.store.backend.zarr_group import ZarrGroup
from morfast.store.concatenation import create_empty_dataset, select_period
from morfast.store.readings.merge import build_matrix_index
from morfast.store.readings.unit_changes import find_samples_in_other_units
from morfast.store.readings.window_format import read_channel_units
from morfast.store.series import Series, Window


class _OpenWindow(NamedTuple):
    """A window of which the times and channels have been read, but not the values."""

    group: ZarrGroup
    times_ns: np.ndarray
    units: dict[str, str]


class _ChunkSource(NamedTuple):
    """The samples of one window that belong to a Dask chunk, and their indices in that chunk."""

    group: ZarrGroup
    units: dict[str, str]
    window_slice: slice
    chunk_indices: slice | np.ndarray


@dataclass(eq=False)
class _ChunkPlan:
    """The length of one Dask chunk along time, and the windows that fill it."""

    length: int
    sources: list[_ChunkSource]


def load_raw_readings(
    series: Series, windows: list[Window], period: Period, channels: Iterable[str] | None, as_logged: bool = False
) -> xr.Dataset:
    """Load windows of one sampling rate into memory.

    Args:
        series: The raw series of that rate.
        windows: Its windows to load, in order of time.
        period: The period to which the result is limited.
        channels: The channels to include, or None for all.
        as_logged: Whether to leave the samples of one whole window in the units of their files, and to list those in
            `OTHER_UNITS_ATTRIBUTE`. Otherwise each channel is converted to its last unit.

    Returns:
        A variable along `time` for each channel, the coordinates `stamp` and `ordinal`, and the attribute `step_ns`.
    """
    parts = _open_windows(series, windows)
    if not parts:
        return create_empty_dataset()
    units = _merge_units(parts)
    times_ns = np.concatenate([part.times_ns for part in parts])
    if len(parts) == 1:
        values = parts[0].group.read_array("reading") if as_logged else _read_converted_values(parts[0], units)
    else:
        values = np.full((len(units), len(times_ns)), np.nan)
        offset = 0
        for part in parts:
            sample_indices = np.arange(offset, offset + len(part.times_ns))
            values[build_matrix_index(units, part.units, sample_indices)] = _read_converted_values(part, units)
            offset += len(part.times_ns)
    coordinates = {
        name: ("time", np.concatenate([part.group.read_array(name) for part in parts])) for name in ("stamp", "ordinal")
    }
    readings = _build_dataset(units, values, times_ns).assign_coords(coordinates)
    if as_logged:
        for channel, samples in find_samples_in_other_units(parts[0].group, units).items():
            readings.variables[channel].attrs[OTHER_UNITS_ATTRIBUTE] = samples
    if channels is not None:
        readings = readings.drop_vars(units.keys() - set(channels))
    return select_period(readings.assign_attrs(step_ns=parts[0].group.attrs["step_ns"]), period)


def open_raw_readings(raw_series: Sequence[Series], period: Period) -> xr.Dataset:
    """Open several sampling rates lazily, on the union of their times.

    Args:
        raw_series: A series for each rate.
        period: The period to which the result is limited.

    Returns:
        A Dask array along `time` for each channel. Computing one fetches only that channel.
    """
    # Dask takes about a second to import, and only lazy reads need it.
    import dask.array

    parts = [part for series in raw_series for part in _open_windows(series, series.list_windows(period))]
    parts.sort(key=lambda part: part.times_ns[0])
    times_ns = _merge_times(parts, period)
    if not len(times_ns):
        return create_empty_dataset()
    units = _merge_units(parts)
    plans = _plan_chunks(parts, times_ns)
    chunks = (tuple(plan.length for plan in plans),)
    name = f"readings-{token_hex(8)}"
    lazy_plans = dask.array.from_array(np.array(plans, object), 1, name=name)
    channel_arrays = [
        lazy_plans.map_blocks(
            _read_chunk, channel=channel, unit=units[channel], name=f"{name}-{index}", chunks=chunks, meta=np.empty(0)
        )
        for index, channel in enumerate(units)
    ]
    return _build_dataset(units, channel_arrays, times_ns)


def _open_windows(series: Series, windows: list[Window]) -> list[_OpenWindow]:
    def read_axes(window: Window) -> _OpenWindow:
        group = series.open_window(window)
        return _OpenWindow(group, group.read_array("time").view(np.int64), read_channel_units(group))

    return series.log.objects.map_concurrently(read_axes, windows)


def _read_converted_values(part: _OpenWindow, units: dict[str, str]) -> np.ndarray:
    """Read the values of a window, shape (channel, sample), in `units`."""
    values = part.group.read_array("reading")
    other_units = find_samples_in_other_units(part.group, part.units)
    if not other_units and part.units.items() <= units.items():
        return values
    return np.array(
        [
            convert_samples(row, unit, other_units.get(channel, ()), units[channel])
            for row, (channel, unit) in zip(values, part.units.items(), strict=True)
        ]
    )


def _merge_times(parts: list[_OpenWindow], period: Period) -> np.ndarray:
    """Return the sorted union of the windows' times within `period`."""
    arrays = [np.empty(0, np.int64)]
    for part in parts:
        start, stop = np.searchsorted(part.times_ns, [period.start, period.end])
        arrays.append(part.times_ns[start:stop])
    times_ns = np.concatenate(arrays)
    is_increasing = (times_ns[1:] > times_ns[:-1]).all()
    return times_ns if is_increasing else np.unique(times_ns)


def _merge_units(parts: list[_OpenWindow]) -> dict[str, str]:
    """Return every channel, in order of first appearance, with its last non-empty unit."""
    units: dict[str, str] = {}
    for part in parts:
        for channel, unit in part.units.items():
            units[channel] = unit or units.get(channel, "")
    return units


def _plan_chunks(parts: list[_OpenWindow], times_ns: np.ndarray) -> list[_ChunkPlan]:
    """Split the merged time axis into chunks, starting a new one wherever a window starts."""
    first_times_ns = np.array([part.times_ns[0] for part in parts])
    last_times_ns = np.array([part.times_ns[-1] for part in parts])
    boundaries = np.unique(np.r_[0, np.searchsorted(times_ns, first_times_ns), len(times_ns)]).tolist()
    plans = []
    for start, stop in pairwise(boundaries):
        chunk_times_ns = times_ns[start:stop]
        is_overlapping = (first_times_ns <= chunk_times_ns[-1]) & (last_times_ns >= chunk_times_ns[0])
        sources = [_locate_source(parts[index], chunk_times_ns) for index in np.flatnonzero(is_overlapping)]
        plans.append(_ChunkPlan(stop - start, sources))
    return plans


def _locate_source(part: _OpenWindow, chunk_times_ns: np.ndarray) -> _ChunkSource:
    start, stop = np.searchsorted(part.times_ns, [chunk_times_ns[0], chunk_times_ns[-1] + 1])
    fills_chunk = stop - start == len(chunk_times_ns)
    chunk_indices = slice(None) if fills_chunk else np.searchsorted(chunk_times_ns, part.times_ns[start:stop])
    return _ChunkSource(part.group, part.units, slice(start, stop), chunk_indices)


def _read_chunk(plans: np.ndarray, channel: str, unit: str) -> np.ndarray:
    """Read one channel in `unit` for the single `_ChunkPlan` in the Dask block `plans`."""
    (plan,) = plans
    values = np.full(plan.length, np.nan)
    for source in plan.sources:
        if channel in source.units:
            row = source.group.read_row("reading", list(source.units).index(channel))
            other_units = find_samples_in_other_units(source.group, source.units).get(channel, ())
            window_values = convert_samples(row, source.units[channel], other_units, unit)[source.window_slice]
            earlier_values = values[source.chunk_indices]
            values[source.chunk_indices] = np.where(np.isnan(window_values), earlier_values, window_values)
    return values


def _build_dataset(units: dict[str, str], channel_arrays: Iterable[Any], times_ns: np.ndarray) -> xr.Dataset:
    variables = {
        channel: xr.Variable("time", values, {"units": unit})
        for (channel, unit), values in zip(units.items(), channel_arrays, strict=True)
    }
    return xr.Dataset(variables, {"time": times_ns.view("datetime64[ns]")})
