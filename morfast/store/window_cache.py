"""A structure's store whose small windows are decoded once in each process, for runs that follow a schedule.

Each such run reads the last day's windows of several series again. A window is immutable, so its copy is never stale.
"""

from collections.abc import Iterable
from threading import Lock
from typing import TYPE_CHECKING

from cachetools import LRUCache

from morfast.store.series import Series, Window
from morfast.store.structure import StructureStore

if TYPE_CHECKING:
    import xarray as xr

MAX_CACHE_BYTES = 128 * 2**20
MAX_WINDOW_BYTES = 2**20
DATASET_OVERHEAD_BYTES = 20_000
"""The approximate size of the Python objects of a Dataset, apart from its arrays."""

_datasets: LRUCache = LRUCache(MAX_CACHE_BYTES, getsizeof=lambda entry: entry[1])
_lock = Lock()


class CachingStructureStore(StructureStore):
    """A `StructureStore` whose derived series use the cache."""

    def get_series(self, name: str) -> Series:
        """Return the derived series `name`."""
        return _CachingSeries(super().get_series(name).log)


class _CachingSeries(Series):
    def load_window(self, window: Window, variables: Iterable[str] | None = None) -> xr.Dataset:
        names = None if variables is None else tuple(variables)
        key = (window.fingerprint, names)
        with _lock:
            entry = _datasets.get(key)
        # Callers may modify the Datasets that they get.
        if entry is not None:
            return entry[0].copy(deep=True)
        dataset = super().load_window(window, names)
        if (byte_count := dataset.nbytes) <= MAX_WINDOW_BYTES:
            with _lock:
                _datasets[key] = (dataset.copy(deep=True), byte_count + DATASET_OVERHEAD_BYTES)
        return dataset
