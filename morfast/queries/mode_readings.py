"""The calibrated readings of the channels that modes are identified from, at their logged rate."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from morfast.context import StructureContext
from morfast.modal.records import VibrationLevels, place_on_grid, remove_spikes_and_measure
from morfast.periods import SECOND, Period
from morfast.queries.mode_channels import ACCELERATION_UNIT, ModeChannels, is_acceleration_unit
from morfast.queries.mode_windows import IdentificationPlan
from morfast.signals.samples import ChannelSeries, concatenate_series
from morfast.signals.units import get_conversion_factor
from morfast.store import RawSeries, Window


class VibrationRecord(NamedTuple):
    """The readings of one rate in one window.

    Attributes:
        period: The time from the first reading to the last.
        rate_hz: The sampling rate.
        units: The unit of each channel, in the order of the channel axis.
        values: Evenly spaced readings on (frame, channel). Gaps, spikes and readings outside `range` are NaN.
        levels: The vibration levels of `values`.
    """

    period: Period
    rate_hz: float
    units: dict[str, str]
    values: np.ndarray
    levels: VibrationLevels


class VibrationReader:
    """Reads the records of windows of the `modes` series."""

    def __init__(self, context: StructureContext) -> None:
        self._channels = ModeChannels(context)
        self._mapping = self._channels.mapping
        # At a low rate, one raw window holds several windows of modes.
        self._load_raw_window = lru_cache(maxsize=2)(RawSeries.load_window)

    def iter_records(self, plan: IdentificationPlan) -> Iterator[VibrationRecord]:
        """Yield a record for each rate, fastest first. A channel that has several rates is read at the fastest."""
        read_channels: set[str] = set()
        for series, windows in plan.raw_windows.items():
            columns: dict[str, str] = {}
            for window in windows:
                for column, unit in series.get_channel_units(window).items():
                    columns[column] = unit or columns.get(column, "")
            selected = self._channels.select_channels(columns, plan.period)
            units = {channel: unit for channel, unit in selected.items() if channel not in read_channels}
            if units and (record := self._read_record(series, windows, plan.period, units)):
                read_channels |= record.units.keys()
                yield record

    def _read_record(
        self, series: RawSeries, windows: list[Window], period: Period, units: dict[str, str]
    ) -> VibrationRecord | None:
        samples = concatenate_series([self._calibrate_window(series, window, period, units) for window in windows])
        is_missing = np.isnan(samples.values)
        # The rows and channels of another logger of the same rate are no part of the record.
        rows = np.flatnonzero(~is_missing.all(axis=0))
        if not len(rows):
            return None
        times_ns = samples.time[rows]
        values = samples.values if len(rows) == len(samples.time) else samples.values[:, rows]
        values = place_on_grid(times_ns, values, series.step_ns)
        stored_units = {
            name: ACCELERATION_UNIT if is_acceleration_unit(units[name]) else units[name] for name in samples.channels
        }
        for row, (channel, unit) in zip(values, stored_units.items(), strict=True):
            row *= get_conversion_factor(units[channel], unit)
        levels = remove_spikes_and_measure(values)
        logged_period = Period(int(times_ns[0]), int(times_ns[-1]) + 1)
        return VibrationRecord(logged_period, SECOND / series.step_ns, stored_units, values.T, levels)

    def _calibrate_window(
        self, series: RawSeries, window: Window, period: Period, units: dict[str, str]
    ) -> ChannelSeries:
        samples = self._mapping.map_samples(self._load_raw_window(series, window), units).slice_period(period)
        for channel, row in zip(samples.channels, samples.values, strict=True):
            minimum, maximum = self._mapping.get_valid_range(channel)
            row[(row < minimum) | (row > maximum)] = np.nan
        return samples
