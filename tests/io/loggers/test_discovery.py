"""Glob patterns select the same logger files in a local directory and in a bucket."""

from pathlib import Path, PureWindowsPath

import pytest

from morfast.io.loggers import discovery

FILE_NAMES = ["a.dat", "B.DAT", "notes.txt", "upload.dat.part", "2026/c.dat", "2026/03/d.dat"]
MATCHES_BY_PATTERN = {
    "*.dat": ["B.DAT", "a.dat"],
    "*/*.dat": ["2026/c.dat"],
    "**/*.dat": ["2026/03/d.dat", "2026/c.dat", "B.DAT", "a.dat"],
    "2026/**": ["2026/03/d.dat", "2026/c.dat"],
    "2026": ["2026/03/d.dat", "2026/c.dat"],
    "[a-c].dat": ["a.dat"],
    "notes.txt": ["notes.txt"],
    "absent/*.dat": [],
}


@pytest.mark.parametrize(("pattern", "expected_names"), MATCHES_BY_PATTERN.items())
def test_local_pattern_selects_files(tmp_path, pattern, expected_names):
    for name in FILE_NAMES:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    files = discovery.list_files([str(tmp_path / pattern)])
    assert [Path(file.location).relative_to(tmp_path).as_posix() for file in files] == expected_names


@pytest.mark.parametrize(("pattern", "expected_names"), MATCHES_BY_PATTERN.items())
def test_bucket_pattern_selects_files(fake_s3, pattern, expected_names):
    fake_s3.objects |= {f"north/{name}": b"" for name in [*FILE_NAMES, "", "2026/", "2026/03/"]}
    fake_s3.objects |= dict.fromkeys(["north/2026.zip.tmp", "north-west/a.dat"], b"")
    files = discovery.list_files([f"s3://logs/north/{pattern}"])
    assert [file.location for file in files] == [f"s3://logs/north/{name}" for name in expected_names]


def test_an_unmapped_drive_is_named(monkeypatch):
    class UnmappedPath(PureWindowsPath):
        def exists(self):
            return False

    monkeypatch.setattr(discovery, "Path", UnmappedPath)
    with pytest.raises(OSError, match=r"the drive or share Z:. is not available"):
        discovery.list_files([r"Z:\logger\*.dat"])
