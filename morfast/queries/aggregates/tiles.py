"""Tiles of 1, 8 and 64 UTC days, each of which aggregates the windows of one series.

A tile that is missing or stale is computed in memory from the level below, so no result depends on what is stored.
"""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple, Protocol

import xarray as xr

from morfast.context import StructureContext
from morfast.periods import DAY, EARLIEST, HOUR, MINUTE, Period
from morfast.queries.record_extent import get_record_period
from morfast.store import Series, Window
from morfast.store.fingerprints import fingerprint_names
from morfast.store.series_metadata import SeriesName

ALGORITHM_VERSION = 1
"""Increment this after a change to the content of a tile, or to a search that `RecordSource` calls."""

SETTLING_NS = 6 * HOUR
"""A tile exists once the readings extend this far beyond it, when an increment no longer changes its windows."""


class TileLevel(NamedTuple):
    """The duration of a level's tiles, and the width of the bins in those that hold a time series."""

    width_ns: int
    bin_width_ns: int


LEVELS = (TileLevel(DAY, 5 * MINUTE), TileLevel(8 * DAY, HOUR), TileLevel(64 * DAY, HOUR))
TOP_LEVEL = len(LEVELS) - 1


class Tile(NamedTuple):
    """One tile: its index in `LEVELS`, its period, and the inputs that it has when it is up to date."""

    level: int
    period: Period
    inputs: dict[str, str]


class AggregateSource[Value](Protocol):
    """How the windows of one series are aggregated. No window may cross midnight."""

    @property
    def name(self) -> str:
        """The name of the tiles' tables."""

    @property
    def series_name(self) -> SeriesName:
        """The series."""

    def fingerprint_settings(self) -> str:
        """Fingerprint everything but the windows that a tile depends on."""

    def fingerprint_window(self, window: Window) -> str:
        """Return a text that changes whenever what `window` adds to a tile changes."""

    def load_windows(self, period: Period) -> Iterable[Value]:
        """Load the parts of the windows that lie in `period`, which is within one day, in order of time."""

    def is_worth_storing(self, windows: list[Window]) -> bool:
        """Return whether a tile of `windows` is quicker to read than they are."""

    def merge_tile(self, parts: Iterable[Value], tile: Tile) -> Value:
        """Merge `parts`, which are the windows or the smaller tiles of `tile` in order of time."""

    def serialise_tile(self, value: Value) -> xr.Dataset:
        """Return the stored form of a result of `merge_tile`."""

    def deserialise_tile(self, dataset: xr.Dataset) -> Value:
        """Read a result of `serialise_tile`."""


class TileTree[Value]:
    """The tiles of one source. Use it within `cached_snapshot`.

    Args:
        context: The structure.
        source: What the tiles aggregate.
    """

    def __init__(self, context: StructureContext, source: AggregateSource[Value]) -> None:
        self.source = source
        self._windows = context.store.get_series(source.series_name)
        self._log = context.store.get_series(SeriesName.AGGREGATES).log
        self._record_period = get_record_period(context) or Period(EARLIEST, EARLIEST)

    def iter_parts(self, period: Period, bin_width_ns: int = DAY) -> Iterator[Value]:
        """Yield the fewest tiles and windows that make up a period, in order of time.

        Args:
            period: The period.
            bin_width_ns: The width of the caller's bins. A level whose bins do not divide it is not used.
        """
        # The first tiles begin before the record, but hold nothing from there.
        start_ns = EARLIEST if period.start <= self._record_period.start else period.start
        return self._iter_parts(Period(start_ns, period.end), TOP_LEVEL, bin_width_ns)

    def list_stale_tiles(self, period: Period, level: int = TOP_LEVEL) -> list[Tile]:
        """List the missing and stale tiles in `period` up to `level`, each after the smaller ones that it holds."""
        tiles = []
        for part in self._divide_period(period, level):
            tile = self._find_tile(part, level)
            if tile is None or not self._find_stored_window(tile):
                tiles += self.list_stale_tiles(part, level - 1) if level else []
                tiles += [tile] if tile else []
        return tiles

    def compute_tile(self, tile: Tile) -> Value:
        """Compute `tile` from the level below it."""
        return self.source.merge_tile(self._iter_parts(tile.period, tile.level - 1, DAY), tile)

    def get_series(self, level: int) -> Series:
        """Return the stored tiles of `level`."""
        return Series(self._log, f"{self.source.name}:{level}")

    def remove_obsolete_tiles(self) -> None:
        """Remove the stored tiles whose windows no longer exist."""
        for series in map(self.get_series, range(len(LEVELS))):
            if obsolete := [tile for tile in series.list_windows() if not self._windows.list_windows(tile.period)]:
                series.remove_windows(obsolete)

    def _iter_parts(self, period: Period, level: int, bin_width_ns: int) -> Iterator[Value]:
        if level < 0:
            yield from self.source.load_windows(period)
            return
        for part in self._divide_period(period, level):
            tile = None if bin_width_ns % LEVELS[level].bin_width_ns else self._find_tile(part, level)
            if tile is None:
                yield from self._iter_parts(part, level - 1, bin_width_ns)
            elif window := self._find_stored_window(tile):
                yield self.source.deserialise_tile(self.get_series(level).load_window(window))
            else:
                yield self.compute_tile(tile)

    def _divide_period(self, period: Period, level: int) -> list[Period]:
        """Divide the part of `period` that has windows at the boundaries of a level's tiles."""
        windows = self._windows.list_windows(period)
        if not windows:
            return []
        extent = Period(windows[0].period.start, windows[-1].period.end)
        return [part.clip_to(period) for part in extent.list_windows(LEVELS[level].width_ns)]

    def _find_tile(self, period: Period, level: int) -> Tile | None:
        """Return the tile of `period`, or None unless that is a whole, settled tile that is worth storing."""
        if period.duration_ns < LEVELS[level].width_ns or period.end > self._record_period.end - SETTLING_NS:
            return None
        windows = self._windows.list_windows(period)
        if not self.source.is_worth_storing(windows):
            return None
        inputs = {"windows": fingerprint_names(map(self.source.fingerprint_window, windows))}
        return Tile(level, period, inputs | self._settings_inputs)

    def _find_stored_window(self, tile: Tile) -> Window | None:
        windows = self.get_series(tile.level).list_windows(tile.period)
        return next((window for window in windows if window.inputs == tile.inputs), None)

    @cached_property
    def _settings_inputs(self) -> dict[str, str]:
        return {"settings": self.source.fingerprint_settings(), "algorithm": str(ALGORITHM_VERSION)}
