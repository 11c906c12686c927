"""The store on a real S3 server."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import xarray as xr

from morfast.periods import Period
from morfast.store import open_store


def open_structure(location):
    return open_store(location).get_structure("Nord/1")


def test_concurrent_appends_lose_no_document_version(s3):
    location = s3.create_location()
    document = open_structure(location).get_document("status")
    assert document.get_latest() is None
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(document.append_version, [{"index": index} for index in range(12)]))
    versions = open_structure(location).get_document("status").list_versions()
    assert sorted(version["index"] for version in versions) == list(range(12))


def test_a_series_and_a_blob_are_read_back(s3):
    location = s3.create_location()
    dataset = xr.Dataset({"a": ("time", np.arange(3.0))}, {"time": np.arange(3).astype("M8[ns]")})
    store = open_structure(location)
    store.get_series("example").publish_window(Period(0, 3), dataset, {})
    store.put_blob("model", b"weights")
    reopened = open_structure(location)
    xr.testing.assert_identical(reopened.get_series("example").open_period().compute(), dataset)
    assert reopened.get_blob("model") == b"weights"
