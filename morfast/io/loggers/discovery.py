"""Listing and fetching of logger files in local directories and S3 buckets."""

import glob
import os
import re
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import NamedTuple

from morfast.errors import InputError, SettingsError
from morfast.io.s3 import open_archive_client
from morfast.periods import SECOND

_IGNORED_FILE = re.compile(
    r"(^|/)(\.[^/]*|~\$[^/]*|thumbs\.db|desktop\.ini|[^/]*\.(tmp|part|filepart|tdms_index))$", re.IGNORECASE
)

_DOWNLOAD_CHUNK_BYTES = 2**20


@dataclass(frozen=True, order=True)
class FileInfo:
    """A file as listed.

    Attributes:
        location: A local path or an s3:// URL.
        size: The size in bytes.
        modified_ns: The modification time in nanoseconds since 1970 UTC.
    """

    location: str
    size: int
    modified_ns: int


class _BucketPath(NamedTuple):
    bucket: str
    key: str


def is_ignored_file(name: str) -> bool:
    """Return whether `name` is an auxiliary file of an editor, an operating system or an unfinished upload."""
    return bool(_IGNORED_FILE.search(name.replace(os.sep, "/")))


def list_files(patterns: Iterable[str]) -> list[FileInfo]:
    """Return each file that matches one of the glob `patterns`, by name. A directory matches everything under it."""
    files_by_location: dict[str, FileInfo] = {}
    for pattern in patterns:
        files = _list_bucket_files(pattern) if "://" in pattern else _list_local_files(pattern)
        files_by_location |= {file.location: file for file in files}
    return [files_by_location[location] for location in sorted(files_by_location) if not is_ignored_file(location)]


@contextmanager
def fetch_file(location: str) -> Iterator[Path]:
    """Yield the path of a local file, or of a temporary download that exists until the context exits."""
    if "://" not in location:
        path = Path(location)
        if not path.is_file():
            raise InputError("this is a directory, not a file" if path.is_dir() else "there is no such file", location)
        yield path
        return
    bucket, key = _parse_s3_url(location)
    with TemporaryDirectory(prefix="morfast-") as directory:
        path = Path(directory, "download")
        with open_archive_client(location) as client, path.open("wb") as stream:
            stream.writelines(client.get_object(Bucket=bucket, Key=key)["Body"].iter_chunks(_DOWNLOAD_CHUNK_BYTES))
        yield path


def _list_local_files(pattern: str) -> Iterator[FileInfo]:
    # Paths stay strings, because Path objects are several times slower for a directory of many files.
    for location in _expand_local_pattern(pattern):
        try:
            status = os.stat(location)  # noqa: PTH116
        except FileNotFoundError:
            continue
        if stat.S_ISREG(status.st_mode):
            yield FileInfo(location, status.st_size, status.st_mtime_ns)


def _expand_local_pattern(pattern: str) -> list[str]:
    # A real directory may have brackets in its name, so the part of the pattern that exists is taken literally.
    path = Path(pattern)
    root = next((parent for parent in (path, *path.parents) if parent.exists()), None)
    if root is None:
        raise OSError(f"{pattern}: the drive or share {path.anchor} is not available; connect it, or use a UNC path")
    if not root.is_dir():
        return [str(root)] if root == path else []
    relative_pattern = "**" if root == path else _ignore_suffix_case(str(path.relative_to(root)))
    # Unlike Path.glob, glob.glob skips hidden directories.
    names = glob.glob(relative_pattern, root_dir=root, recursive=True)  # noqa: PTH207
    return [os.path.join(root, name) for name in names]  # noqa: PTH118


def _ignore_suffix_case(pattern: str) -> str:
    """Make *.dat also match A.DAT, as it does on the Windows machines that most loggers write to."""
    suffix = re.search(r"(\.\w+)+$", pattern)
    if suffix is None:
        return pattern
    any_case_suffix = re.sub(r"[a-zA-Z]", lambda letter: f"[{letter[0]}{letter[0].swapcase()}]", suffix[0])
    return pattern[: suffix.start()] + any_case_suffix


def _list_bucket_files(pattern: str) -> Iterator[FileInfo]:
    bucket, key = _parse_s3_url(pattern)
    key = key.rstrip("/")
    wildcard = re.search(r"[*?\[]", key)
    key_pattern = PurePosixPath(_ignore_suffix_case(key))

    def is_selected(candidate: str) -> bool:
        # The S3 console marks a directory with an empty object whose key ends in a slash.
        if candidate.endswith("/"):
            return False
        if wildcard:
            return PurePosixPath(candidate).full_match(key_pattern)
        return not key or candidate == key or candidate.startswith(f"{key}/")

    prefix = key[: key.rfind("/", 0, wildcard.start()) + 1] if wildcard else key
    with open_archive_client(pattern) as client:
        pages = client.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix)
        objects = [entry for page in pages for entry in page.get("Contents", ()) if is_selected(entry["Key"])]
    for entry in objects:
        modified_ns = round(entry["LastModified"].timestamp() * SECOND)
        yield FileInfo(f"s3://{bucket}/{entry['Key']}", entry["Size"], modified_ns)


def _parse_s3_url(location: str) -> _BucketPath:
    if not location.startswith("s3://"):
        raise SettingsError("logger files must be in a local directory or at an s3:// address", location)
    bucket, _, key = location.removeprefix("s3://").partition("/")
    return _BucketPath(bucket, key)
