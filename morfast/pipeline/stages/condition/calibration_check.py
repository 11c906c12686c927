"""The check that each gain is applied to one logged unit, since it cannot be right for both mV/V and V/V."""

from functools import cache
from itertools import combinations

import numpy as np
import xarray as xr

from morfast.context import StructureContext
from morfast.errors import InputError
from morfast.periods import Period
from morfast.signals.channel_mapping import CalibrationKey, ChannelMapping
from morfast.signals.unit_changes import is_same_unit
from morfast.store import Window
from morfast.store.readings.rate_tables import find_reading_windows
from morfast.store.readings.segment_metadata import map_segments_by_channels
from morfast.store.structure import RawSeries


class CalibrationCheck:
    """Compares the logged units of a window with those at the start and the end of each gain's period.

    Args:
        context: The structure.
        mapping: The mapping from its columns to its gauges.
    """

    def __init__(self, context: StructureContext, mapping: ChannelMapping) -> None:
        self._log = context.store.readings_log
        self._mapping = mapping
        self._get_boundary_windows = cache(self._list_boundary_windows)
        self._get_units = cache(self._load_units)

    def check_window(self, logged: xr.Dataset) -> None:
        """Raise an InputError if a gain that applies in the raw window `logged` also applies to another unit."""
        for key, starts_by_unit in self._mapping.find_calibrated_units(logged).items():
            boundaries = [self._get_units(*item).get(key, {}) for item in self._get_boundary_windows(key.period)]
            starts = {(start_ns, unit) for item in (starts_by_unit, *boundaries) for unit, start_ns in item.items()}
            for (first_ns, first_unit), (second_ns, second_unit) in combinations(sorted(starts), 2):
                if not is_same_unit(first_unit, second_unit):
                    first_time, second_time = np.array([first_ns, second_ns], "datetime64[ns]").astype("datetime64[s]")
                    raise InputError(
                        f"gauge {key.gauge}: its column is logged in {first_unit} at {first_time}Z and in "
                        f"{second_unit} at {second_time}Z, under one `gain`; add an entry to its `changes`, with the "
                        f"`start` of the readings in {second_unit} and their `gain`"
                    )

    def _list_boundary_windows(self, period: Period) -> set[tuple[int, Window]]:
        """List the first and the last window in `period` of each rate and header, with its sampling interval."""
        first_windows: dict[tuple[int, str], tuple[int, Window]] = {}
        last_windows = {}
        for key, row in find_reading_windows(self._log.load_snapshot(), period).items():
            item = (key.step_ns, Window.from_row(row))
            for header in map_segments_by_channels(row):
                first_windows.setdefault((key.step_ns, header), item)
                last_windows[key.step_ns, header] = item
        return {*first_windows.values(), *last_windows.values()}

    def _load_units(self, step_ns: int, window: Window) -> dict[CalibrationKey, dict[str, int]]:
        return self._mapping.find_calibrated_units(RawSeries(self._log, step_ns).load_window(window))
