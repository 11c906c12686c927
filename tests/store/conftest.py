"""Fixtures that the tests of the store share."""

import pytest

from morfast.store import open_store
from morfast.store.backend.object_store import ObjectStore


@pytest.fixture
def store(tmp_path):
    return open_store(tmp_path).get_structure("north")


@pytest.fixture
def read_keys(monkeypatch):
    """The key of every object that has been read."""
    keys = []
    original_read_bytes = ObjectStore.read_bytes

    def read_bytes(objects, key, byte_range=None):
        keys.append(key)
        return original_read_bytes(objects, key, byte_range)

    monkeypatch.setattr(ObjectStore, "read_bytes", read_bytes)
    return keys
