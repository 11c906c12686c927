"""The observations that trends are fitted on: baselines of fast gauges, slow readings and tracked frequencies."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np
import pandas as pd
import xarray as xr

from morfast.context import StructureContext
from morfast.errors import InputError
from morfast.periods import MINUTE, Period
from morfast.queries.channel_names import create_channel_mapping
from morfast.signals.units import get_conversion
from morfast.store import RawSeries, Window
from morfast.store.series_metadata import SeriesName
from morfast.trends.environment import ROW_NS

MIN_SLOW_STEP_NS = MINUTE
"""A sensor at this step or a longer one resolves no passing load, so its readings are used and not its baseline."""
MAX_MISSING_MINUTE_COUNT = 1
"""A fast gauge that lacks more minutes of a row than the others has no value in it, so a short absence shows."""


@dataclass(frozen=True)
class Observations:
    """A table with a column for each channel, indexed by nanoseconds since 1970, and each channel's unit."""

    table: pd.DataFrame
    units: dict[str, str]

    @classmethod
    def from_dataset(cls, dataset: xr.Dataset, variable: str) -> Self:
        """Convert a variable on (time, channel) of a stored window."""
        channels = dataset["channel"].values.tolist()
        table = pd.DataFrame(dataset[variable].values, dataset["time"].values.view(np.int64), channels, copy=False)
        return cls(table, dict(zip(channels, dataset["units"].values.tolist(), strict=True)))

    @classmethod
    def concatenate(cls, parts: Sequence[Observations], units: Mapping[str, str] | None = None) -> Self:
        """Concatenate consecutive parts, in the given units or else in those that each channel has first."""
        merged_units: dict[str, str] = {}
        for part in reversed(parts):
            merged_units |= part.units
        merged_units |= {channel: unit for channel, unit in (units or {}).items() if channel in merged_units}
        tables = [part.convert_units(merged_units) for part in parts if not part.table.empty]
        table = pd.concat(tables) if tables else pd.DataFrame(index=pd.Index([], "int64"))
        channels = sorted(merged_units)
        return cls(table if table.columns.tolist() == channels else table.reindex(columns=channels), merged_units)

    def convert_units(self, units: Mapping[str, str]) -> pd.DataFrame:
        """Return the table in other units, as a logger's new program may have changed them."""
        if self.units == units:
            return self.table
        table = self.table.copy()
        for channel, unit in self.units.items() - units.items():
            # A unit that cannot be converted is a wrong label.
            with suppress(InputError):
                conversion = get_conversion(unit, units[channel])
                table[channel] = table[channel] * conversion.factor + conversion.offset
        return table

    def slice_period(self, period: Period) -> Observations:
        """Return the rows in a period."""
        return Observations(self.table.loc[period.start : period.end - 1], self.units)


class ObservationReader:
    """Reads observations from the raw readings, and from the `baseline` and `mode_tracks` series."""

    def __init__(self, context: StructureContext) -> None:
        self._baseline = context.store.get_series(SeriesName.BASELINE)
        self._tracks = context.store.get_series(SeriesName.MODE_TRACKS)
        self._mapping = create_channel_mapping(context)
        raw_series = context.store.list_raw_series()
        has_baseline = context.settings.conditioning.baseline != "none"
        self._fast_series = [series for series in raw_series if has_baseline and series.step_ns < MIN_SLOW_STEP_NS]
        self._slow_series = [series for series in raw_series if series not in self._fast_series]
        self._load_readings = lru_cache(maxsize=len(raw_series) + 1)(self._calibrate_window)

    def load_observations(self, period: Period) -> Observations:
        """Load the rows of a period that lies within one UTC day. The fastest rate of a channel takes precedence."""
        parts = [self._load_baselines(period), *self._load_frequencies(period)]
        for series in self._slow_series:
            windows = series.list_windows(period)
            readings = [self._load_readings(series, window).slice_period(period) for window in windows]
            parts.append(Observations.concatenate(readings))
        parts = [part for part in parts if not part.table.empty]
        merged = Observations.concatenate(parts)
        table = merged.table.groupby(level=0).first() if len(parts) > 1 else merged.table
        return Observations(table.dropna(how="all"), merged.units)

    def list_fast_channels(self, period: Period) -> set[str]:
        """List the channels whose observations in a period are baselines."""
        columns: dict[str, str] = {}
        for series in self._fast_series:
            for window in series.list_windows(period):
                columns |= series.get_channel_units(window)
        return set(self._mapping.resolve_units(columns, period))

    def _load_baselines(self, period: Period) -> Observations:
        channels = sorted(self.list_fast_channels(period))
        windows = self._baseline.list_windows(period) if channels else []
        datasets = [self._baseline.load_window(window, ["baseline"]) for window in windows]
        minutes = Observations.concatenate([Observations.from_dataset(item, "baseline") for item in datasets if item])
        units = {channel: minutes.units[channel] for channel in channels if channel in minutes.units}
        table = minutes.slice_period(period).table[list(units)]
        rows = table.groupby(table.index // ROW_NS * ROW_NS)
        counts = rows.count()
        is_complete = counts.ge(counts.max(axis=1) - MAX_MISSING_MINUTE_COUNT, axis=0)
        return Observations(rows.mean().where(is_complete), units)

    def _load_frequencies(self, period: Period) -> list[Observations]:
        """Load each tracked frequency into the row that holds the centre of its window."""
        parts = []
        for window in self._tracks.list_windows(period):
            day = self._tracks.load_window(window, ["frequency"])
            names = day["mode"].values.tolist()
            table = pd.DataFrame(day["frequency"].values, day["time"].values.view(np.int64) // ROW_NS * ROW_NS, names)
            parts.append(Observations(table.groupby(level=0).mean(), dict.fromkeys(names, "Hz")).slice_period(period))
        return parts

    def _calibrate_window(self, series: RawSeries, window: Window) -> Observations:
        units = self._mapping.resolve_units(series.get_channel_units(window), window.period)
        samples = self._mapping.map_samples(series.load_window(window), units)
        bounds = np.reshape([self._mapping.get_valid_range(name, units[name]) for name in samples.channels], (-1, 2))
        values = samples.values.T
        values = np.where((values >= bounds[:, 0]) & (values <= bounds[:, 1]), values, np.nan)
        times_ns = samples.time // ROW_NS * ROW_NS if series.step_ns < ROW_NS else samples.time
        table = pd.DataFrame(values, times_ns, list(samples.channels))
        return Observations(table.groupby(level=0).mean(), {channel: units[channel] for channel in samples.channels})
