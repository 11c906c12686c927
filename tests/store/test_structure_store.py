"""Opening a store, and its documents and blobs."""

import json
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from morfast.errors import InputError
from morfast.store import open_store
from morfast.store.backend.object_store import encode_key


def test_concurrent_threads_lose_no_document_version(tmp_path):
    document = open_store(tmp_path).get_structure("north").get_document("status")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(document.append_version, [{"index": index} for index in range(21)]))
    versions = document.list_versions()
    assert sorted(version["index"] for version in versions) == list(range(21))
    assert document.get_latest() == versions[-1]


def test_a_blob_is_never_overwritten(tmp_path):
    store = open_store(tmp_path).get_structure("north")
    store.put_blob("models/1.model", b"first")
    store.put_blob("models/1.model", b"second")
    assert pickle.loads(pickle.dumps(store)).get_blob("models/1.model") == b"first"


def test_structure_names_get_distinct_keys_inside_the_store(tmp_path):
    names = ["north", "North", "..", "../up", "a/b", "a_b", "Brücke", "morfast.json", "x" * 300, ""]
    store = open_store(tmp_path / "store")
    for name in names:
        store.get_structure(name).get_document("status").append_version({"name": name})
    for name in names:
        assert store.get_structure(name).get_document("status").list_versions() == [{"name": name}]
    assert len({encode_key(name).casefold() for name in names}) == len(names)
    assert [path.name for path in tmp_path.iterdir()] == ["store"]


def test_reading_a_missing_store_creates_nothing_and_imports_no_array_library(tmp_path):
    script = """
import sys
from morfast.store import open_store

store = open_store("store").get_structure("north")
assert store.get_document("status").get_latest() is None
assert store.get_series("example").list_windows() == []
assert store.list_raw_series() == []
assert not {"numpy", "pandas", "xarray", "zarr"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert not list(tmp_path.iterdir())


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "morfast.json").write_text(json.dumps({"format": 2}))
    with pytest.raises(InputError, match="upgrade morfast"):
        open_store(tmp_path)
