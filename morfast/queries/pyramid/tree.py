"""The shape of a source's pyramid: a tree over time, with a fingerprint of the windows below each node.

A node of level 0 is as wide as a window of the source, and each level is `FAN_OUT` times as wide as the one below.
Node `index` of a level starts at `index` times the level's width.
"""

from collections import defaultdict
from collections.abc import Sequence
from statistics import mode
from threading import Lock

from cachetools import LRUCache, cached

from morfast.periods import DAY, Period
from morfast.queries.pyramid.sources import Source
from morfast.store import Window, cached_snapshot
from morfast.store.fingerprints import fingerprint_names

ALGORITHM_VERSION = 1
"""Increment this after a change to the traces or to the two constants below, so that every tile is built again."""

FAN_OUT = 16
BINS_PER_CHILD = 400
MAX_NODE_WIDTH_NS = 50 * 365 * DAY


class WindowTree:
    """The nodes that hold any window of a source.

    Args:
        windows: The source's windows, in order of time.
        settings_fingerprint: The settings that the source's traces depend on.

    Attributes:
        widths_ns: The width of a node of each level.
        fingerprints: For each level, the fingerprint of each node by its index, in order of time.
        leaf_windows: The windows that overlap each node of level 0.
    """

    def __init__(self, windows: Sequence[Window], settings_fingerprint: str) -> None:
        leaf_width_ns = mode([window.period.duration_ns for window in windows] or [DAY])
        leaf_width_ns += -leaf_width_ns % BINS_PER_CHILD
        self.leaf_windows: dict[int, list[Window]] = {}
        for window in windows:
            for index in _list_indices(window.period, leaf_width_ns):
                self.leaf_windows.setdefault(index, []).append(window)
        prefix = [str(ALGORITHM_VERSION), settings_fingerprint]
        leaf_fingerprints = {
            index: fingerprint_names(prefix + [window.group for window in members])
            for index, members in self.leaf_windows.items()
        }
        self.widths_ns = [leaf_width_ns]
        self.fingerprints = [leaf_fingerprints]
        while self.widths_ns[-1] * FAN_OUT <= MAX_NODE_WIDTH_NS:
            children = defaultdict(list)
            for index, fingerprint in self.fingerprints[-1].items():
                children[index // FAN_OUT].append(fingerprint)
            self.widths_ns.append(self.widths_ns[-1] * FAN_OUT)
            self.fingerprints.append({index: fingerprint_names(members) for index, members in children.items()})

    @property
    def top_level(self) -> int:
        """The level of the widest nodes."""
        return len(self.widths_ns) - 1

    def get_bin_width(self, level: int) -> int:
        """Return the width in nanoseconds of the bins of a tile of `level`, which is at least 1."""
        return self.widths_ns[level - 1] // BINS_PER_CHILD

    def get_period(self, level: int, index: int) -> Period:
        """Return the period of node `index` of `level`."""
        return Period(index * self.widths_ns[level], (index + 1) * self.widths_ns[level])

    def list_nodes(self, level: int, period: Period) -> list[int]:
        """List the indices of the nodes of `level` that overlap `period` and hold a window."""
        indices = _list_indices(period, self.widths_ns[level])
        nodes = self.fingerprints[level]
        if len(indices) > len(nodes):
            return [index for index in nodes if index in indices]
        return [index for index in indices if index in nodes]


def load_window_tree(source: Source) -> WindowTree:
    """Return the tree of the current windows of `source`. A process lists them once for each commit to their log."""
    with cached_snapshot():
        snapshot = source.series.log.load_snapshot()
        with snapshot.lock:
            return _build_tree(source, snapshot.commit_id)


def _identify_tree(source: Source, commit_id: str) -> tuple[str, ...]:
    return source.key, source.settings_fingerprint, commit_id


@cached(LRUCache(maxsize=32), key=_identify_tree, lock=Lock())
def _build_tree(source: Source, commit_id: str) -> WindowTree:
    return WindowTree(source.series.list_windows(), source.settings_fingerprint)


def _list_indices(period: Period, width_ns: int) -> range:
    return range(period.start // width_ns, (period.end - 1) // width_ns + 1)
