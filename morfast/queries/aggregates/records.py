"""Tiles of the few JSON records that a check finds in windows which are slow to search."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain

import xarray as xr

from morfast.context import StructureContext
from morfast.periods import Period
from morfast.queries.aggregates.tiles import Tile, TileTree
from morfast.store import Window, compute_fingerprint
from morfast.store.series_metadata import SeriesName

type Records = list[list]


@dataclass(frozen=True)
class RecordSource:
    """The `AggregateSource` of a search.

    Attributes:
        context: The structure.
        name: The name of the search.
        series_name: The series whose windows it searches.
        is_candidate: Whether a window needs a search, which its metadata decides.
        search_window: Finds the records in a period of a window. Each is a list of JSON values.
        other_series_names: The other series that `search_window` reads, in the period of the window.
        settings: Everything else that it depends on.
    """

    context: StructureContext
    name: str
    series_name: SeriesName
    is_candidate: Callable[[Window], bool]
    search_window: Callable[[Window, Period], Records]
    other_series_names: tuple[SeriesName, ...]
    settings: object

    def list_records(self, period: Period) -> Records:
        """List the records of `period`, in the order of the windows."""
        return list(chain.from_iterable(TileTree(self.context, self).iter_parts(period)))

    def fingerprint_settings(self) -> str:
        """Fingerprint `settings`."""
        return compute_fingerprint(self.settings)

    def fingerprint_window(self, window: Window) -> str:
        """Fingerprint the content and the inputs of the windows that the search of `window` reads."""
        if not self.is_candidate(window):
            return ""
        all_series = map(self.context.store.get_series, self.other_series_names)
        windows = [window, *(other for series in all_series for other in series.list_windows(window.period))]
        return compute_fingerprint([(item.fingerprint, item.inputs) for item in windows])

    def load_windows(self, period: Period) -> Iterator[Records]:
        """Yield the records of each window's part of `period`."""
        for window in filter(self.is_candidate, self.context.store.get_series(self.series_name).list_windows(period)):
            yield self.search_window(window, window.period.clip_to(period))

    def is_worth_storing(self, windows: list[Window]) -> bool:
        """Return whether any of `windows` needs a search."""
        return any(map(self.is_candidate, windows))

    def merge_tile(self, parts: Iterable[Records], tile: Tile) -> Records:
        """Concatenate `parts` into the records of `tile`."""
        return list(chain.from_iterable(parts))

    def serialise_tile(self, value: Records) -> xr.Dataset:
        """Return the stored form of `value`."""
        return xr.Dataset(attrs={"records": value})

    def deserialise_tile(self, dataset: xr.Dataset) -> Records:
        """Read the records from `dataset`."""
        return dataset.attrs["records"]
