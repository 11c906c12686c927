"""Immutable Zarr windows, published by create-only commits, on a local disk or on S3.

Importing this package loads neither NumPy nor xarray, so that commands that read only logs and documents start quickly.
"""

from morfast.store.backend.read_cache import cached_snapshot
from morfast.store.backend.versioned_document import VersionedDocument
from morfast.store.fingerprints import compute_fingerprint
from morfast.store.series import Series, Window
from morfast.store.structure import RawSeries, Store, StructureStore, open_store

__all__ = [
    "RawSeries",
    "Series",
    "Store",
    "StructureStore",
    "VersionedDocument",
    "Window",
    "cached_snapshot",
    "compute_fingerprint",
    "open_store",
]
