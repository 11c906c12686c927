"""A watermark: the time before which a stage's windows were found up to date, so that planning can skip them.

It is only a cache. It applies while the fingerprint of the earlier inputs and outputs is unchanged, so a late file, a
changed setting or a replaced window makes the stage plan the whole record again.
"""

from collections.abc import Callable
from typing import NamedTuple

from morfast.periods import EARLIEST, Period
from morfast.store.backend.object_store import DamagedStoreError
from morfast.store.series import Series
from morfast.store.structure import StructureStore


class Watermark(NamedTuple):
    """The windows before `end_ns` are up to date, and depend on no input from `input_end_ns` on."""

    end_ns: int
    input_end_ns: int


NO_WATERMARK = Watermark(EARLIEST, EARLIEST)


class WatermarkRecord:
    """The stored watermark of one series.

    Args:
        store: The structure's store.
        series_name: The series that the watermark describes.
        fingerprint_prefix: Fingerprints the current settings, and the inputs and outputs before a watermark.
    """

    def __init__(self, store: StructureStore, series_name: str, fingerprint_prefix: Callable[[Watermark], str]) -> None:
        self._document = store.get_document(f"{series_name}-watermark")
        self._fingerprint_prefix = fingerprint_prefix

    def load_watermark(self) -> Watermark:
        """Return the stored watermark if it still applies, and otherwise `NO_WATERMARK`."""
        try:
            record = self._document.get_latest()
        except DamagedStoreError:
            return NO_WATERMARK
        if record is None:
            return NO_WATERMARK
        watermark = Watermark(record["end"], record["input_end"])
        return watermark if record["fingerprint"] == self._fingerprint_prefix(watermark) else NO_WATERMARK

    def store_watermark(self, watermark: Watermark) -> None:
        """Store a watermark. The caller must have verified it within the same `cached_snapshot`."""
        fingerprint = self._fingerprint_prefix(watermark)
        self._document.append_version(
            {"end": watermark.end_ns, "input_end": watermark.input_end_ns, "fingerprint": fingerprint}
        )


def list_group_names(series: Series, end_ns: int) -> list[str]:
    """List the Zarr groups of the windows that start before `end_ns`. A name identifies one version of one window."""
    return [window.group for window in series.list_windows(Period(end=end_ns))]
