"""Dewesoft's data files, read by Dewesoft's library in a child process because it crashes on corrupt ones."""

import json
import shutil
import struct
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any
from zipfile import ZipFile

import numpy as np
import pandas as pd

from morfast.errors import InputError
from morfast.io.loggers.formats.named_arrays import NamedArray, assemble_tables
from morfast.io.loggers.types import InputFile, LoggerTable
from morfast.io.tables.workbooks import import_optional_library
from morfast.settings.logger import LoggerSettings

BASE_TIMEOUT_SECONDS = 120
MIN_BYTES_PER_SECOND = 100_000
START_RESOLUTION = "10us"
"""The start is stored as a float of days, whose rounding error is about a microsecond."""

_INDEX_TAG = b"___INDEX"
_PAGE_TAG = b"PAG1"
_PAGE_HEADER_BYTES = 32
_STREAM_ENTRY = struct.Struct("<8sqqI18x")
"""A stream's name, the offsets of its first and its last page, and the bytes used in the last page."""


def read_tables(source: InputFile, settings: LoggerSettings) -> Iterator[LoggerTable]:
    """Yield a table for each group of scalar channels that share their times.

    Args:
        source: The unpacked file.
        settings: The logger settings.
    """
    try:
        import_optional_library("dwdatareader", "Dewesoft", source.name)
    except NotImplementedError, OSError:
        raise InputError("Dewesoft's library does not run on this platform; export the file from DewesoftX") from None
    directory = source.with_temporary_path().path.parent
    if source.head.startswith(b"PK"):
        _check_archive(source)
        # The library recognises a compressed file only by its suffix.
        path = shutil.copyfile(source.path, directory / "data.dxz")
    else:
        _check_streams(source)
        path = source.path
    contents = _convert_file(path, directory)
    if not contents["channels"]:
        raise InputError("the Dewesoft file has no samples at full rate; export its reduced data from DewesoftX")

    start = pd.Timestamp(contents["start"]).round(START_RESOLUTION)
    # A file without a start gives Dewesoft's epoch, 1899.
    time_attrs = {"units": "s", "start": start.isoformat() if start.year > 1970 else ""}
    arrays = [
        NamedArray("", "time", np.load(directory / name, mmap_mode="r"), time_attrs, axis_key=name)
        for name in dict.fromkeys(channel["times"] for channel in contents["channels"])
    ]
    for channel in contents["channels"]:
        values = np.load(directory / channel["values"], mmap_mode="r")
        arrays.append(NamedArray("", channel["name"], values, {"units": channel["unit"]}, axis_key=channel["times"]))
    yield from assemble_tables(source, settings, arrays, {})


def _check_archive(source: InputFile) -> None:
    with ZipFile(source.path) as archive:
        if member := archive.testzip():
            raise InputError(f"the Dewesoft file is corrupt: its stream {member} fails the checksum")


def _check_streams(source: InputFile) -> None:
    """Reject a file that lacks the last page of a stream, for which the library may return zeros."""
    index_tag_offset = source.head.find(_INDEX_TAG, 0, 512)
    if index_tag_offset < 0:
        return
    (index_offset,) = struct.unpack_from("<q", source.head, index_tag_offset + len(_INDEX_TAG))
    with source.path.open("rb") as stream:
        if not _is_page(stream, index_offset):
            return
        (stream_count,) = struct.unpack("<I8x", stream.read(12))
        for name, _, last_page, used_bytes in _STREAM_ENTRY.iter_unpack(stream.read(stream_count * _STREAM_ENTRY.size)):
            end = last_page + _PAGE_HEADER_BYTES + used_bytes
            if last_page > 0 and (end > source.size_bytes or not _is_page(stream, last_page)):
                stream_name = name.rstrip(b"\0").decode("ascii", "backslashreplace")
                raise InputError(f"the Dewesoft file is truncated: its stream {stream_name} ends at byte {end}")


def _is_page(stream: IO[bytes], offset: int) -> bool:
    """Read the header of the page at `offset`, and return whether there is one."""
    stream.seek(max(offset, 0))
    return stream.read(_PAGE_HEADER_BYTES).startswith(_PAGE_TAG)


def _convert_file(path: Path, output_directory: Path) -> dict[str, Any]:
    """Run the worker script, and return its channels.json."""
    script = Path(__file__).with_name("dewesoft_worker.py")
    command = [sys.executable, "-P", str(script), str(path), str(output_directory)]
    timeout = BASE_TIMEOUT_SECONDS + path.stat().st_size / MIN_BYTES_PER_SECOND
    try:
        process = subprocess.run(command, capture_output=True, timeout=timeout, check=False)
    except subprocess.TimeoutExpired:
        raise InputError(f"Dewesoft's library did not finish in {timeout:.0f} s; the file may be corrupt") from None
    if process.returncode:
        last_line = process.stderr.decode(errors="backslashreplace").strip().rpartition("\n")[2]
        cause = last_line or f"it exited with status {process.returncode}"
        raise InputError(f"Dewesoft's library cannot read the file, which may be corrupt or truncated: {cause}")
    return json.loads((output_directory / "channels.json").read_text(encoding="utf-8"))
