"""A series: windows of time that do not overlap, each an immutable Zarr group.

The modules that need NumPy and xarray are imported on first use, so that listing windows does not load them.
"""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from morfast.periods import ALWAYS, Period
from morfast.store.backend.object_store import DamagedStoreError, encode_json
from morfast.store.backend.transaction_log import LogSnapshot, TableChanges, TransactionLog
from morfast.store.fingerprints import compute_fingerprint

if TYPE_CHECKING:
    import xarray as xr

    from morfast.store.backend.zarr_group import ZarrGroup

type WindowRow = dict[str, Any]
"""A window's row in a transaction log: the keys of `Window.to_row`, and for raw readings a few more."""

INTACT_NEIGHBOUR_COUNT = 8
"""Damage seldom stops at one window, so its neighbours are verified until this many in succession are intact."""

_COMPLETION_SERIES_NAMES = {"conditioned": "baseline", "envelope": "estimates", "hsmm": "regimes"}
"""For each series that no stage plans from, the series whose window marks the same job as done."""


@dataclass(frozen=True)
class Window:
    """The metadata of one version of one window.

    Attributes:
        period: The time that the window covers.
        version: One more than the highest version among the windows that it superseded.
        fingerprint: The hash of its content.
        inputs: The fingerprints of what it was computed from, by name.
        summary: JSON values that are available without opening its group.
        group: The name of its Zarr group.
    """

    period: Period
    version: int
    fingerprint: str
    inputs: Mapping[str, str]
    summary: Mapping[str, Any]
    group: str

    @classmethod
    def from_row(cls, row: Mapping[str, Any]) -> Self:
        """Deserialise a row of a transaction log."""
        period = Period(row["start"], row["end"])
        return cls(period, row["version"], row["fingerprint"], row["inputs"], row["summary"], row["group"])

    def to_row(self) -> WindowRow:
        """Serialise the window as a row of a transaction log."""
        return {
            "start": self.period.start,
            "end": self.period.end,
            "version": self.version,
            "fingerprint": self.fingerprint,
            "inputs": self.inputs,
            "summary": self.summary,
            "group": self.group,
        }

    def __hash__(self) -> int:
        return hash(self.group)


def format_row_key(start_ns: int) -> str:
    """Return the table key of the window that starts at `start_ns`. The keys sort in order of time."""
    return f"{start_ns + 2**63:020d}"


def list_window_rows(snapshot: LogSnapshot, table_name: str, period: Period) -> list[WindowRow]:
    """List the rows of the windows that overlap a period, in order of time.

    Args:
        snapshot: The log's tables.
        table_name: The table of windows.
        period: The period to search.
    """
    with snapshot.lock:
        table = snapshot.get_table(table_name)
        return [table[key] for key in _list_window_keys(snapshot, table_name, period)]


def _list_window_keys(snapshot: LogSnapshot, table_name: str, period: Period) -> list[str]:
    keys = snapshot.list_keys(table_name, format_row_key(period.start), format_row_key(period.end))
    # Windows do not overlap, so only the first can end before the period.
    return keys[1:] if keys and snapshot.get_table(table_name)[keys[0]]["end"] <= period.start else keys


class Series:
    """The windows in one table of a transaction log.

    Args:
        log: The transaction log.
        table_name: The table that holds the windows' rows.
    """

    def __init__(self, log: TransactionLog, table_name: str = "windows") -> None:
        self.log = log
        self.table_name = table_name

    def list_windows(self, period: Period = ALWAYS) -> list[Window]:
        """List the current windows that overlap `period`, in order of time."""
        return self._find_windows(self.log.load_snapshot(), period)

    def open_window(self, window: Window) -> ZarrGroup:
        """Open a window's Zarr group, reading only its metadata. A read that meets damage calls `discard_damaged`."""
        from morfast.store.backend.zarr_group import ZarrGroup

        return ZarrGroup(self.log.objects, self.log.get_group_path(window.group), partial(self.discard_damaged, window))

    def find_damage(self, window: Window) -> DamagedStoreError | None:
        """Read the whole of `window`, and return the first error if it is damaged. Nothing is changed."""
        from morfast.store.backend.zarr_group import ZarrGroup

        try:
            ZarrGroup(self.log.objects, self.log.get_group_path(window.group)).verify_arrays()
        except DamagedStoreError as error:
            return error
        return None

    def discard_damaged(self, window: Window) -> bool:
        """Drop a damaged window and its damaged neighbours, so that the next run computes them again.

        Returns:
            False if `window` has been superseded, or the store cannot be written.
        """
        with suppress(OSError, DamagedStoreError):
            windows = self._find_windows(self.log.load_snapshot(refresh=True), ALWAYS)
            if window in windows:
                index = windows.index(window)
                earlier = self._select_damaged(reversed(windows[:index]))
                self.invalidate_windows([*earlier, window, *self._select_damaged(windows[index + 1 :])])
                return True
        return False

    def get_completion_series(self) -> Series | None:
        """Return the other series whose windows mark this one's jobs as done, if there is one."""
        directory, _, name = self.log.prefix.rpartition("/")
        if name not in _COMPLETION_SERIES_NAMES:
            return None
        return Series(TransactionLog(self.log.objects, f"{directory}/{_COMPLETION_SERIES_NAMES[name]}"))

    def invalidate_windows(self, windows: list[Window]) -> None:
        """Remove `windows` in such a way that the next run plans their jobs again."""
        if completion := self.get_completion_series():
            completion.remove_windows({item for window in windows for item in completion.list_windows(window.period)})
        self.remove_windows(windows)

    def load_window(self, window: Window, variables: Iterable[str] | None = None) -> xr.Dataset:
        """Load a window into memory.

        Args:
            window: A window of this series.
            variables: The data variables to load, or None for all. Every coordinate is loaded.
        """
        return self.open_window(window).to_dataset(variables)

    def load_period(self, period: Period = ALWAYS, variables: Iterable[str] | None = None) -> xr.Dataset:
        """Load a period into memory.

        Args:
            period: The period to load.
            variables: The data variables to load, or None for all. Every coordinate is loaded.

        Returns:
            The concatenated windows. If there are none, a Dataset with an empty `time` and no variables.
        """
        from morfast.store.concatenation import concatenate_windows

        names = None if variables is None else list(variables)
        datasets = (self.load_window(window, names) for window in self.list_windows(period))
        return concatenate_windows(datasets, period)

    def open_period(self, period: Period = ALWAYS) -> xr.Dataset:
        """Return the Dataset of `load_period` with Dask arrays as data variables. Only the coordinates are read."""
        from morfast.store.concatenation import concatenate_windows

        datasets = (self.open_window(window).to_dataset(lazy=True) for window in self.list_windows(period))
        return concatenate_windows(datasets, period)

    def publish_window(
        self, period: Period, dataset: xr.Dataset, inputs: Mapping[str, str], summary: Mapping[str, Any] | None = None
    ) -> Window:
        """Store a new window, which supersedes every window that it overlaps.

        Args:
            period: The time that the window covers.
            dataset: Its content.
            inputs: The fingerprints of what it was computed from, by name.
            summary: Values to store in the log, which must be serialisable as JSON.

        Returns:
            The window as `list_windows` will return it.
        """
        from morfast.store.backend.zarr_group import write_dataset

        group_name = self.log.create_group_name(period.start)
        write_dataset(self.log.objects, self.log.get_group_path(group_name), dataset)
        json_summary = json.loads(encode_json(dict(summary or {})))
        fingerprint = compute_fingerprint(period, dataset, json_summary)
        window = Window(period, 1, fingerprint, dict(inputs), json_summary, group_name)

        def build_changes(snapshot: LogSnapshot) -> TableChanges:
            nonlocal window
            superseded = self._find_windows(snapshot, period)
            last_version = max((old_window.version for old_window in superseded), default=0)
            window = replace(window, version=last_version + 1)
            return {self.table_name: _build_deletions(superseded) | {format_row_key(period.start): window.to_row()}}

        self.log.commit_changes(build_changes)
        return window

    def remove_windows(self, windows: Iterable[Window]) -> None:
        """Remove windows whose inputs no longer exist. A newer version that was published meanwhile is not removed."""
        obsolete_windows = list(windows)

        def build_changes(snapshot: LogSnapshot) -> TableChanges:
            current = [window for window in obsolete_windows if window in self._find_windows(snapshot, window.period)]
            return {self.table_name: _build_deletions(current)} if current else {}

        self.log.commit_changes(build_changes)

    def _select_damaged(self, neighbours: Iterable[Window]) -> list[Window]:
        damaged_windows = []
        intact_count = 0
        for window in neighbours:
            intact_count += 1
            if self.find_damage(window):
                damaged_windows.append(window)
                intact_count = 0
            if intact_count == INTACT_NEIGHBOUR_COUNT:
                break
        return damaged_windows

    def _find_windows(self, snapshot: LogSnapshot, period: Period) -> list[Window]:
        # A run lists the whole record many times, so each row is parsed once.
        with snapshot.lock:
            table = snapshot.get_table(self.table_name)
            windows = snapshot.parsed_rows[self.table_name]
            keys = _list_window_keys(snapshot, self.table_name, period)
            windows.update({key: Window.from_row(table[key]) for key in keys if key not in windows})
            return [windows[key] for key in keys]


def _build_deletions(windows: Iterable[Window]) -> dict[str, Any]:
    return {format_row_key(window.period.start): None for window in windows}
