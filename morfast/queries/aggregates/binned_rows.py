"""Rows of a time series as minima, maxima and sums, which merge into wider bins without loss."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from morfast.context import StructureContext
from morfast.periods import MINUTE, Period
from morfast.queries.aggregates.tiles import LEVELS, Tile, TileTree
from morfast.queries.readings import slice_period
from morfast.report.timeline import BinnedReducer, Timeline
from morfast.store import Window, compute_fingerprint
from morfast.store.series_metadata import SeriesName

_REDUCTIONS: dict[str, np.ufunc] = {"min": np.fmin, "max": np.fmax, "sum": np.add, "count": np.add}
"""The reduction of a statistic, by the last word of its name."""


@dataclass(frozen=True)
class BinnedRows:
    """Statistics of some rows or bins.

    Attributes:
        times_ns: The ascending start of each row, shape (row,).
        labels: The name of each column.
        statistics: Arrays of shape (row, label), whose names end in `_min`, `_max`, `_sum` or `_count`.
        attributes: JSON values by name and then by label, such as units. Those of later rows take precedence.
    """

    times_ns: np.ndarray
    labels: Sequence[str]
    statistics: Mapping[str, np.ndarray]
    attributes: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)

    def select_labels(self, labels: Collection[str]) -> Self:
        """Return only the columns that are among `labels`."""
        columns = [index for index, label in enumerate(self.labels) if label in labels]
        statistics = {name: values[:, columns] for name, values in self.statistics.items()}
        return replace(self, labels=[self.labels[index] for index in columns], statistics=statistics)


def create_mean_statistics(name: str, values: np.ndarray) -> dict[str, np.ndarray]:
    """Return the statistics from which `RowBinner.get_means(name)` averages `values`, ignoring NaN."""
    is_finite = np.isfinite(values)
    return {f"{name}_sum": np.where(is_finite, values, 0).astype(float), f"{name}_count": is_finite.astype(float)}


class RowBinner:
    """Reduces rows to the bins of a timeline.

    Args:
        timeline: The bins.
        parts: The first rows, in order of time.

    Attributes:
        attributes: The latest attributes of the rows.
    """

    def __init__(self, timeline: Timeline, parts: Iterable[BinnedRows] = ()) -> None:
        self._timeline = timeline
        self._reducers: dict[str, BinnedReducer] = {}
        self.attributes: defaultdict[str, dict[str, Any]] = defaultdict(dict)
        for rows in parts:
            self.add_rows(rows)

    def add_rows(self, rows: BinnedRows) -> None:
        """Merge `rows`, which follow those before, into the bins."""
        for name, values in rows.statistics.items():
            self._get_reducer(name).add_values(rows.times_ns, rows.labels, values)
        for name, values_by_label in rows.attributes.items():
            self.attributes[name] |= values_by_label

    def get_table(self, name: str) -> pd.DataFrame:
        """Return the statistic `name`, shape (bin, label), indexed by bin start."""
        return self._get_reducer(name).to_dataframe()

    def get_means(self, name: str) -> pd.DataFrame:
        """Return the means of the values that `create_mean_statistics(name, ...)` described. An empty bin is NaN."""
        return self.get_table(f"{name}_sum") / self.get_table(f"{name}_count")

    def to_rows(self) -> BinnedRows:
        """Return a row for each bin."""
        tables = {name: reducer.to_dataframe() for name, reducer in self._reducers.items()}
        labels: list[str] = next((table.columns.tolist() for table in tables.values()), [])
        statistics = {name: table.to_numpy() for name, table in tables.items()}
        return BinnedRows(np.concatenate(self._timeline.compute_bin_starts()), labels, statistics, self.attributes)

    def _get_reducer(self, name: str) -> BinnedReducer:
        if name not in self._reducers:
            self._reducers[name] = BinnedReducer(self._timeline, _REDUCTIONS[name.rpartition("_")[2]])
        return self._reducers[name]


@dataclass(frozen=True)
class BinnedSource:
    """The `AggregateSource` of a chart.

    Attributes:
        context: The structure.
        series_name: The series.
        convert_window: Gives the statistics of the rows of a window, which has at least one. The names of the
            statistics are the same for every window.
        settings: The settings that `convert_window` depends on.
        row_duration_ns: A row that starts less than this before a period overlaps it.
    """

    context: StructureContext
    series_name: SeriesName
    convert_window: Callable[[Window, xr.Dataset], BinnedRows]
    settings: object = None
    row_duration_ns: int = MINUTE

    @property
    def name(self) -> str:
        """The name of the series."""
        return self.series_name

    def iter_rows(self, period: Period, timeline: Timeline) -> Iterator[BinnedRows]:
        """Yield the rows of `period` in order of time, already binned wherever the bins of `timeline` allow it."""
        return TileTree(self.context, self).iter_parts(period, timeline.bin_width_ns)

    def fingerprint_settings(self) -> str:
        """Fingerprint `settings`."""
        return compute_fingerprint(self.settings)

    def fingerprint_window(self, window: Window) -> str:
        """Return the fingerprint of the content of `window`."""
        return window.fingerprint

    def load_windows(self, period: Period) -> Iterator[BinnedRows]:
        """Yield the rows of each window that overlap `period`."""
        series = self.context.store.get_series(self.series_name)
        for window in series.list_windows(period):
            dataset = series.load_window(window)
            if "time" in dataset.dims:
                rows = slice_period(dataset, period.add_margins(before_ns=self.row_duration_ns - 1))
                if rows.sizes["time"]:
                    yield self.convert_window(window, rows)

    def is_worth_storing(self, windows: list[Window]) -> bool:
        """Return whether there are several `windows`."""
        return len(windows) > 1

    def merge_tile(self, parts: Iterable[BinnedRows], tile: Tile) -> BinnedRows:
        """Reduce `parts` to the bins of `tile`."""
        return RowBinner(Timeline((tile.period,), LEVELS[tile.level].bin_width_ns), parts).to_rows()

    def serialise_tile(self, value: BinnedRows) -> xr.Dataset:
        """Return the stored form of `value`, with every statistic in one array."""
        values = np.reshape(
            list(value.statistics.values()), (len(value.statistics), len(value.times_ns), len(value.labels))
        )
        variables = {"binned": (("statistic", "bin", "label"), values), "bin_start": ("bin", value.times_ns)}
        attrs = {"statistics": list(value.statistics), "labels": value.labels, "attributes": dict(value.attributes)}
        return xr.Dataset(variables, attrs=attrs)

    def deserialise_tile(self, dataset: xr.Dataset) -> BinnedRows:
        """Read the rows from `dataset`."""
        statistics = dict(zip(dataset.attrs["statistics"], dataset["binned"].values, strict=True))
        return BinnedRows(dataset["bin_start"].values, dataset.attrs["labels"], statistics, dataset.attrs["attributes"])
