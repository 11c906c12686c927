"""Stray windows of readings: a few rows whose timestamps lie far from the rest of the record.

They stay in the store and in `readings`, but no stage reads them. A logger that resumes after a long outage is no
exception for long, because its window stops being stray as soon as it has more rows.
"""

from bisect import bisect_left
from collections import defaultdict
from threading import Lock

from cachetools import LRUCache, cached

from morfast.periods import ALWAYS, DAY, HOUR, Period
from morfast.store.backend.transaction_log import LogSnapshot
from morfast.store.readings.rate_tables import WindowKey, find_reading_windows
from morfast.store.readings.segment_metadata import deserialise_segments
from morfast.store.series import WindowRow

MAX_STRAY_ROW_COUNT = 10

# A stray window is further than both of these from every regular window of the same channels.
MIN_STRAY_DISTANCE_NS = HOUR
MIN_STRAY_DISTANCE_STEPS = 1000

MAX_PLAUSIBLE_GAP_NS = 3653 * DAY
"""A gap of over ten years comes from a wrong date, whatever the sampling interval."""

type _Extent = tuple[int, int, int]
"""The times of a window's first and last rows, and its sampling interval."""


@cached(LRUCache(maxsize=16), key=lambda snapshot: snapshot.commit_id, lock=Lock())
def find_stray_windows(snapshot: LogSnapshot) -> dict[WindowKey, Period]:
    """Find the stray windows in a transaction log of readings, each with the period from its first row to its last."""
    rows = find_reading_windows(snapshot, ALWAYS)
    small_rows = {key: row for key, row in rows.items() if row["summary"]["frames"] <= MAX_STRAY_ROW_COUNT}
    if not small_rows:
        return {}
    extents = {key: (row["summary"]["first"], row["summary"]["last"], key.step_ns) for key, row in rows.items()}
    all_extents = sorted(extents.values())
    regular_extents: dict[str, list[_Extent]] = defaultdict(list)
    for key in sorted(rows.keys() - small_rows.keys(), key=extents.__getitem__):
        for channels in _list_channel_sets(rows[key]):
            regular_extents[channels].append(extents[key])
    total_row_count = sum(row["summary"]["frames"] for row in rows.values())

    strays = {}
    for key, row in small_rows.items():
        extent = extents[key]
        neighbours = [
            neighbour
            for channels in _list_channel_sets(row)
            for neighbour in _list_neighbours(regular_extents[channels], extent)
        ]
        if neighbours:
            is_stray = all(_compute_distance_ns(extent, other) > _get_max_gap_ns(extent, other) for other in neighbours)
        else:
            # Every window of manual readings is small, so only an implausible date marks a stray among them.
            distances_ns = [_compute_distance_ns(extent, other) for other in _list_neighbours(all_extents, extent)]
            is_minority = 2 * row["summary"]["frames"] < total_row_count
            is_stray = is_minority and min(distances_ns, default=0) > MAX_PLAUSIBLE_GAP_NS
        if is_stray:
            strays[key] = Period(extent[0], extent[1] + 1)
    return strays


def _list_channel_sets(row: WindowRow) -> set[str]:
    return {segment.channels_fingerprint for segment in deserialise_segments(row)}


def _list_neighbours(sorted_extents: list[_Extent], extent: _Extent) -> list[_Extent]:
    index = bisect_left(sorted_extents, extent)
    return [other for other in sorted_extents[max(index - 1, 0) : index + 2] if other != extent]


def _compute_distance_ns(extent: _Extent, other: _Extent) -> int:
    return max(extent[0] - other[1], other[0] - extent[1])


def _get_max_gap_ns(extent: _Extent, other: _Extent) -> int:
    step_ns = max(extent[2], other[2])
    return min(max(MIN_STRAY_DISTANCE_NS, MIN_STRAY_DISTANCE_STEPS * step_ns), MAX_PLAUSIBLE_GAP_NS)
