"""Text decoding and atomic replacement of local files."""

import codecs
import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from secrets import randbits

import chardet

from morfast.errors import InputError

DETECTED_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "cp1252"]
"""Unrestricted detection misreads units such as µm/m, so any other encoding must be given as a setting."""

_ASCII_BYTES = bytes(range(128))

# These are the errors of Linux, macOS, FUSE drivers and Windows for a file system without hard links.
_NO_HARD_LINK_ERRORS = {errno.EPERM, errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOSYS, errno.EINVAL}


def detect_encoding(content: bytes) -> str:
    """Return Python's name of the codec, out of `DETECTED_ENCODINGS`, that `content` is most likely written in."""
    # Leading ASCII is valid in every candidate, so chardet would choose arbitrarily from it, and slowly. Trailing NUL
    # bytes pad a preallocated file, and would be classified as binary data.
    sample = b"" if content.isascii() else content.lstrip(_ASCII_BYTES).rstrip(b"\0")
    result = chardet.detect(sample, include_encodings=DETECTED_ENCODINGS)
    return codecs.lookup(result["encoding"] or "utf-8").name


def decode_text(content: bytes, file: str | PathLike[str] | None, encoding: str | None = None) -> str:
    """Decode a whole text file strictly.

    Args:
        content: The file's bytes.
        file: The file's name, for the error message.
        encoding: The codec that the user stated, or None to detect it.

    Raises:
        InputError: If `content` is not valid in that encoding.
    """
    encoding = encoding or detect_encoding(content)
    try:
        return content.decode(encoding)
    except UnicodeDecodeError as error:
        line_number = content.count(b"\n", 0, error.start) + 1
        cause = f"the text is not valid {encoding}; save the file as UTF-8, or set `encoding`"
        raise InputError(cause, file, f"line {line_number}") from None


@contextmanager
def stage_file(path: Path) -> Iterator[Path]:
    """Yield an unused temporary path in the directory of `path`, and delete whatever is left there on exit."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # Object-store listings ignore names that end in # and digits.
    temporary_path = path.with_name(f"{path.name}#{randbits(62)}")
    try:
        yield temporary_path
    finally:
        temporary_path.unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes, overwrite: bool = True) -> None:
    """Write a file so that it is either complete or unchanged, even after a power failure.

    Args:
        path: The destination. Missing parent directories are created.
        content: The bytes to write.
        overwrite: Whether an existing file is replaced.

    Raises:
        FileExistsError: If `overwrite` is false and `path` exists.
        InputError: If `overwrite` is false and the file system has no hard links.
    """
    with stage_file(path) as temporary_path:
        with temporary_path.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if overwrite:
            temporary_path.replace(path)
        else:
            _link_exclusively(path, temporary_path)


def _link_exclusively(path: Path, target: Path) -> None:
    try:
        path.hardlink_to(target)
    except OSError as error:
        if error.errno not in _NO_HARD_LINK_ERRORS:
            raise
        cause = (
            f"this file system cannot make hard links ({error.strerror}), which the store needs for safe commits; "
            "set `store` to a directory on NTFS, ext4, APFS or NFS, or to an s3:// address"
        )
        raise InputError(cause, path.parent) from None


def read_file_signature(path: Path) -> tuple[int, ...] | None:
    """Return a value that changes whenever the file at `path` is written or replaced, or None if it is inaccessible."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
