"""Reading of a whole logger file into an xarray Dataset."""

import warnings
from collections import defaultdict
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from morfast.errors import InputError
from morfast.io.loggers.blocks import LoggerBlock
from morfast.io.loggers.reader import read_blocks
from morfast.io.loggers.timestamps.resolver import AS_LOGGED
from morfast.periods import parse_timezone
from morfast.settings.logger import parse_logger_settings
from morfast.signals.unit_changes import is_same_unit
from morfast.unit_names import find_short_names


class LoggerDataset(xr.Dataset):
    """A Dataset in which a channel such as "S40 [microstrain]" also answers to "S40"."""

    __slots__ = ()

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, list):
            columns = {self._find_column(name): name for name in key}
            return (
                super().__getitem__(list(columns)).rename_vars({old: new for old, new in columns.items() if old != new})
            )
        return super().__getitem__(self._find_column(key))

    def __getattr__(self, name: str) -> Any:
        # xarray probes for private attributes before the variables exist.
        return super().__getattr__(name if name.startswith("_") else self._find_column(name))

    def __contains__(self, key: object) -> bool:
        return super().__contains__(self._find_column(key))

    def _find_column(self, key: Any) -> Any:
        if not isinstance(key, str) or key in self.variables:
            return key
        short_names = find_short_names(list(map(str, self.variables)))
        return next((column for column, name in short_names.items() if name == key), key)


class _MergedChannels(NamedTuple):
    """Every channel on the union of the blocks' times, and the number of samples that a later block overwrote."""

    times: np.ndarray
    values_by_channel: dict[str, np.ndarray]
    conflict_count: int


def read_logger_file(path: str | PathLike[str], timezone: str | None = None, **settings: Any) -> xr.Dataset:
    """Read a logger file of any supported format.

    Args:
        path: A local path or an s3:// URL.
        timezone: The time zone of timestamps that have no UTC offset. With None, they are returned as logged.
        **settings: The `logger` settings of the fleet file.

    Returns:
        A variable for each channel, named as in the file, on the dimension `time` in UTC. Channels at different rates
        are NaN at each other's times. Whatever was skipped or assumed is listed in `attrs["notes"]`, and is also
        issued as a warning. A name that ends in a unit also selects its channel without that unit.

    Raises:
        InputError: If the file cannot be read.
        SettingsError: If `timezone` or a setting is invalid.
    """
    if timezone is not None:
        parse_timezone(timezone)
    blocks = list(read_blocks(path, parse_logger_settings(settings), timezone or AS_LOGGED))
    units = _merge_units(blocks, path)
    merged = _merge_blocks(blocks)

    messages = [message for block in blocks for message in block.warnings]
    if merged.conflict_count:
        messages.append(f"{merged.conflict_count} samples occur twice with different values; the later values are used")
    for message in messages:
        warnings.warn(f"{path}: {message}", stacklevel=3)

    channel_attrs = {name: {"units": units[name], "step_ns": block.step_ns} for block in blocks for name in block.units}
    # Without `fastpath` and a prebuilt index, xarray imports Dask and pint to test whether the arrays are theirs,
    # which takes far longer than reading a typical file.
    variables = {
        name: xr.Variable("time", values, channel_attrs[name], fastpath=True)
        for name, values in merged.values_by_channel.items()
    }
    time_index = xr.indexes.PandasIndex(pd.Index(merged.times.view("M8[ns]"), copy=False), "time")
    attrs = {"step_ns": min(block.step_ns for block in blocks), "notes": messages}
    dataset_type = LoggerDataset if find_short_names(variables) else xr.Dataset
    return dataset_type(variables, xr.Coordinates.from_xindex(time_index), attrs)


def _merge_units(blocks: list[LoggerBlock], path: str | PathLike[str]) -> dict[str, str]:
    """Return each channel's last stated unit, or raise InputError if archived files or sheets differ in it."""
    units: dict[str, str] = {}
    for block in blocks:
        for name, unit in block.units.items():
            earlier_unit = units.get(name, "")
            if not is_same_unit(earlier_unit, unit):
                cause = f"the unit of {name!r} changes from {earlier_unit} to {unit}; read the two parts separately"
                raise InputError(cause, path, block.member or None)
            units[name] = unit or earlier_unit
    return units


def _merge_blocks(blocks: list[LoggerBlock]) -> _MergedChannels:
    times = np.concatenate([block.times for block in blocks])
    names = list(blocks[0].units)
    if (times[1:] > times[:-1]).all() and all(list(block.units) == names for block in blocks):
        values = np.concatenate([block.values for block in blocks], axis=1)
        return _MergedChannels(times, dict(zip(names, values, strict=True)), conflict_count=0)

    times = pd.unique(np.sort(times, kind="stable"))
    values_by_channel: dict[str, np.ndarray] = defaultdict(lambda: np.full(len(times), np.nan))
    conflict_count = 0
    for block in blocks:
        rows = np.searchsorted(times, block.times)
        for name, new_values in block.iter_channels():
            old_values = values_by_channel[name][rows]
            conflict_count += int(np.count_nonzero(np.abs(new_values - old_values) > 0))
            values_by_channel[name][rows] = np.where(np.isnan(new_values), old_values, new_values)
    return _MergedChannels(times, values_by_channel, conflict_count)
