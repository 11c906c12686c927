"""Conflicts, slow transfers, profiles and unusual keys on S3."""

from functools import partial

import pytest
from obstore.store import S3Store

from morfast.errors import SettingsError
from morfast.io import s3
from morfast.io.loggers.discovery import fetch_file, list_files
from morfast.store.backend import object_store
from morfast.store.backend.object_store import ObjectStore
from tests.fixtures.fake_s3 import PART_COUNT
from tests.fixtures.loggers import LoggedStructure, make_recording

LOCATION = "s3://bucket/fleet"
STALL_TIMEOUT_SECONDS = 1.0


@pytest.fixture
def objects(fake_s3):
    fake_s3.objects["fleet/morfast.json"] = b'{"format": 1}'
    return ObjectStore(LOCATION)


def test_a_conflict_is_retried_and_only_an_existing_object_counts_as_a_lost_race(fake_s3, objects):
    fake_s3.conflict_count = 2
    assert objects.write_bytes("key", b"first", overwrite=False)
    assert not objects.write_bytes("key", b"second", overwrite=False)
    assert objects.read_bytes("key") == b"first"
    fake_s3.conflict_count = 1
    assert objects.write_bytes("key", b"third")
    assert objects.read_bytes("key") == b"third"


def test_endless_conflicts_are_an_error(fake_s3, objects, monkeypatch):
    monkeypatch.setattr(object_store, "CONFLICT_RETRY_DELAYS_SECONDS", (0, 0))
    fake_s3.conflict_count = 10
    with pytest.raises(OSError, match="HTTP 409"):
        objects.write_bytes("key", b"content", overwrite=False)


def test_a_transfer_may_outlast_the_timeout_but_may_not_stall(fake_s3, monkeypatch):
    monkeypatch.setattr(s3, "STALL_TIMEOUT_SECONDS", STALL_TIMEOUT_SECONDS)
    monkeypatch.setattr(S3Store, "from_url", partial(S3Store.from_url, retry_config={"max_retries": 0}))
    objects = ObjectStore(LOCATION)
    objects.write_bytes("small", b"content")
    content = bytes(4 * s3.MIN_UPLOAD_BYTES_PER_TIMEOUT)
    fake_s3.part_delay_seconds = 1.3 * STALL_TIMEOUT_SECONDS / PART_COUNT
    objects.write_bytes("model", content)
    assert objects.read_bytes("model") == content
    fake_s3.part_delay_seconds = 3 * STALL_TIMEOUT_SECONDS
    with pytest.raises(OSError, match="cannot read the store"):
        objects.read_bytes("small")


@pytest.fixture
def profile_file(fake_s3, tmp_path, monkeypatch):
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
    path = tmp_path / "config"
    path.write_text(
        "[profile bridges]\naws_access_key_id = from-profile\naws_secret_access_key = dummy\n"
        f"region = eu-north-1\nendpoint_url = {fake_s3.url}\n"
    )
    monkeypatch.setenv("AWS_CONFIG_FILE", str(path))


def test_the_store_and_archives_use_a_profile(fake_s3, profile_file, monkeypatch):
    monkeypatch.setenv("AWS_PROFILE", "bridges")
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    # This makes no request, and ensures that those below go to the test's server.
    assert s3.open_bucket(LOCATION).config["endpoint"] == fake_s3.url
    ObjectStore(LOCATION).write_bytes("key", b"content")
    assert len(list_files([LOCATION])) == 2
    assert all("=from-profile/" in header and "/eu-north-1/" in header for header in fake_s3.authorisations)


def test_missing_credentials_and_an_unknown_profile_are_named(profile_file, monkeypatch):
    with pytest.raises(OSError, match="there are no AWS credentials"):
        ObjectStore(LOCATION)
    monkeypatch.setenv("AWS_PROFILE", "tunnels")
    with pytest.raises(SettingsError, match="tunnels"):
        list_files([LOCATION])


def test_directory_markers_are_skipped_and_keys_with_two_slashes_are_ingested(fake_s3, tmp_path):
    recording = make_recording()
    fake_s3.objects |= dict.fromkeys(["north/", "north/2026/", "north/old.csv/"], b"")
    fake_s3.objects["north//first.csv"] = recording[:150].csv_text.encode()
    fake_s3.objects["north/2026//second.csv"] = recording[150:].csv_text.encode()
    structure = LoggedStructure(tmp_path)
    for pattern in ("s3://logs/north/", "s3://logs/north/**/*.csv"):
        structure.settings["archives"] = [pattern]
        assert structure.run_ingest() == []
        assert structure.count_pending_files() == 0
        structure.assert_stored(recording)


def test_a_missing_object_is_an_error_that_names_it(fake_s3):
    with pytest.raises(OSError, match=r"s3://logs/absent\.csv: cannot read"), fetch_file("s3://logs/absent.csv"):
        pass
