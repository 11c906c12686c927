"""Objects as local files. obstore would not flush them to disk, and would pass each small read to another thread."""

import os
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

from morfast.files import write_atomically


def read_file(path: str, byte_range: tuple[int, int] | None) -> bytes:
    """Read a file.

    Args:
        path: The file's path.
        byte_range: The start and end offsets to read, or None for the whole file.
    """
    with open(path, "rb") as file:  # noqa: PTH123
        if byte_range is None:
            return file.read()
        start, end = byte_range
        file.seek(start)
        return file.read(end - start)


def list_entries(path: str) -> list[os.DirEntry[str]]:
    """List the directory at `path` in order of name. A missing directory is empty."""
    try:
        return sorted(os.scandir(path), key=lambda entry: entry.name)
    except FileNotFoundError:
        return []


def write_file(path: Path, content: bytes, overwrite: bool) -> bool:
    """Write a file atomically.

    Args:
        path: The destination.
        content: The bytes to write.
        overwrite: Whether an existing file is replaced.

    Returns:
        False if `overwrite` is false and the file exists.
    """
    try:
        write_atomically(path, content, overwrite)
    except FileExistsError:
        # The same error is raised if a parent of `path` is a file, which is not a lost race.
        if not path.exists():
            raise
        return False
    return True


def create_files(contents: Mapping[Path, bytes]) -> None:
    """Create new files. All are written before any is flushed, so that the disk's latency is paid about once."""
    for directory in dict.fromkeys(path.parent for path in contents):
        directory.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        files = [stack.enter_context(path.open("xb")) for path in contents]
        for file, content in zip(files, contents.values(), strict=True):
            file.write(content)
            file.flush()
        for file in files:
            os.fsync(file.fileno())
