"""The stored screening windows, each with the order of the gauges that it was computed for."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from threading import Lock

from cachetools import LRUCache, cached

from morfast.context import StructureContext
from morfast.periods import Period
from morfast.queries.models import list_model_records, load_model_version
from morfast.store import Window
from morfast.store.screening_metadata import ScreeningMetadata
from morfast.store.series_metadata import SeriesName

MAX_CACHED_BLOCK_COUNT = 120_000
"""The metadata of this many blocks, which is that of over two years, takes about 100 MB."""


@dataclass(frozen=True)
class ScreeningWindow:
    """A window of the `screening` series.

    Attributes:
        window: The window.
        metadata: Its metadata.
        channels: The gauges in the order of its masks and arrays, or None if that cannot be known.
    """

    window: Window
    metadata: ScreeningMetadata
    channels: Sequence[str] | None


def list_screening_windows(context: StructureContext, period: Period) -> list[ScreeningWindow]:
    """List the screening windows that overlap `period`, in order of time."""
    get_only_channel_order = cache(partial(_find_only_channel_order, context))
    windows = []
    for window in context.store.get_series(SeriesName.SCREENING).list_windows(period):
        metadata = _parse_metadata(window)
        windows.append(ScreeningWindow(window, metadata, metadata.channels or get_only_channel_order()))
    return windows


# The health and the exclusions of a period list the same windows many times.
@cached(
    LRUCache(MAX_CACHED_BLOCK_COUNT, getsizeof=lambda metadata: len(metadata.blocks) + 1),
    key=lambda window: window.fingerprint,
    lock=Lock(),
)
def _parse_metadata(window: Window) -> ScreeningMetadata:
    return ScreeningMetadata.from_window(window)


def _find_only_channel_order(context: StructureContext) -> Sequence[str] | None:
    """Return the gauges if every version of the model has the same. A window of morfast 0.2.0 does not name its own."""
    orders = {tuple(load_model_version(context, record).sensor_channels) for record in list_model_records(context)}
    return orders.pop() if len(orders) == 1 else None
