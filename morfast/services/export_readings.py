"""Exports the raw readings of a period, one stored window at a time."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NoReturn

import numpy as np
import xarray as xr

from morfast.context import StructureContext
from morfast.errors import SettingsError
from morfast.io.exports import write_export
from morfast.periods import Period
from morfast.signals.unit_changes import convert_samples
from morfast.store.readings.rate_tables import list_steps
from morfast.store.structure import RawSeries


def export_readings(context: StructureContext, period: Period, path: Path, channels: Sequence[str], stride: int) -> int:
    """Write the readings as logged, on the union of the channels' times, and return the number of rows written.

    Args:
        context: The structure.
        period: The period to export.
        path: The output file, whose suffix selects CSV (.csv) or NetCDF (.nc).
        channels: The channels to export. An empty sequence selects all of them. Each is in its last unit.
        stride: Every `stride`-th row is exported.

    Raises:
        InputError: If the period has no readings.
        SettingsError: If a channel has no readings in the period, or `path` has another suffix.
    """
    units, block_periods = _plan_blocks(context, period)
    if unknown_channels := [channel for channel in channels if units and channel not in units]:
        raise SettingsError(f"no channel {unknown_channels[0]!r} in that period; there are {', '.join(units)}")
    units = {channel: units[channel] for channel in channels if units} or units
    row_count = 0

    def iter_blocks() -> Iterator[xr.Dataset]:
        nonlocal row_count
        for block_period in block_periods:
            block = _load_block(context, block_period, units)
            selected = block.isel(time=slice(-row_count % stride, None, stride))
            row_count += block.sizes["time"]
            if selected.sizes["time"]:
                yield selected.assign_attrs(structure=context.name)
        if not row_count:
            raise context.create_error("there are no readings in that period; run `morfast ingest` first")

    def reject_vtk() -> NoReturn:
        raise SettingsError("VTK holds fields only; export --readings to a .csv or .nc file", path)

    write_export(path, iter_blocks(), reject_vtk)
    return -(-row_count // stride)


def _plan_blocks(context: StructureContext, period: Period) -> tuple[dict[str, str], list[Period]]:
    """Return each channel's last unit, and periods that overlap at most one window of each rate."""
    log = context.store.readings_log
    all_series = [RawSeries(log, step_ns) for step_ns in list_steps(log.load_snapshot())]
    windows = [(series, window) for series in all_series for window in series.list_windows(period)]
    windows.sort(key=lambda item: item[1].period.start)
    units: dict[str, str] = {}
    for series, window in windows:
        units |= {name: unit or units.get(name, "") for name, unit in series.get_channel_units(window).items()}
    clipped_periods = [window.period.clip_to(period) for _, window in windows]
    boundaries = sorted({time_ns for item in clipped_periods for time_ns in (item.start, item.end)})
    return units, [Period(start, end) for start, end in pairwise(boundaries)]


def _load_block(context: StructureContext, period: Period, units: dict[str, str]) -> xr.Dataset:
    """Load the channels of `units`, without the rows in which none of them has a reading."""
    readings = context.store.open_readings(period)
    readings = readings.drop_vars(readings.data_vars.keys() - units.keys()).compute()
    values = np.full((len(units), readings.sizes["time"]), np.nan)
    for row, (channel, unit) in zip(values, units.items(), strict=True):
        if channel in readings:
            row[:] = convert_samples(readings[channel].values, readings[channel].attrs["units"], (), unit)
    variables = {name: ("time", row, {"units": unit}) for row, (name, unit) in zip(values, units.items(), strict=True)}
    return xr.Dataset(variables, {"time": readings["time"].values}).isel(time=~np.isnan(values).all(axis=0))
