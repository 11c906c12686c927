"""Unpacking of gzip, bzip2, xz, zip and tar files into temporary files, one member at a time."""

import bz2
import gzip
import lzma
import re
import tarfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any, NamedTuple
from zipfile import BadZipFile, ZipFile

from morfast.errors import InputError
from morfast.io.loggers.discovery import is_ignored_file
from morfast.io.loggers.types import InputFile, check_expansion

MAX_NESTING_DEPTH = 3
MAX_MEMBERS = 100_000
COPY_CHUNK_BYTES = 2**20

_DECOMPRESSORS_BY_SIGNATURE: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
# Excel and OpenDocument workbooks are zip files with one of these members.
_DEWESOFT_MEMBERS = {"SETUP", "DBDATA"}
_WORKBOOK_MEMBERS = {"[Content_Types].xml", "META-INF/manifest.xml"}
# zipfile raises RuntimeError for an encrypted member.
_ARCHIVE_ERRORS = (BadZipFile, gzip.BadGzipFile, lzma.LZMAError, tarfile.TarError, zlib.error, RuntimeError)


class _ArchiveMember(NamedTuple):
    name: str
    stream: Any


class Unpacker:
    """Unpacks one file of `packed_bytes` bytes, and applies the limits to the total over all levels of nesting."""

    def __init__(self, packed_bytes: int) -> None:
        self._packed_bytes = packed_bytes
        self._unpacked_bytes = 0
        self._member_count = 0

    def iter_files(self, source: InputFile, depth: int = 0) -> Iterator[InputFile]:
        """Unpack a file recursively.

        Args:
            source: A file that may be compressed or an archive.
            depth: The number of archives that enclose `source`.

        Yields:
            Each file inside `source`, or `source` itself if it is not packed. Each exists until the next is requested.

        Raises:
            InputError: If an archive is corrupt or exceeds a limit.
        """
        with source.path.open("rb") as packed_stream:
            try:
                members = self._open_members(source, packed_stream)
                if members is None:
                    yield source
                    return
                if depth == MAX_NESTING_DEPTH:
                    raise InputError(f"archives are nested more than {MAX_NESTING_DEPTH} deep; unpack the outer one")
                for member in members:
                    with TemporaryDirectory(prefix="morfast-") as directory, member.stream:
                        target = InputFile(Path(directory, "member"), member.name, warnings=dict(source.warnings))
                        self._extract_member(member, target, packed_stream if depth == 0 else None)
                        yield from self.iter_files(target, depth + 1)
            except _ARCHIVE_ERRORS as error:
                raise InputError(
                    f"cannot unpack the file, which is corrupt, incomplete or encrypted: {error}"
                ) from None

    def _open_members(self, source: InputFile, packed_stream: IO[bytes]) -> Iterator[_ArchiveMember] | None:
        """Return the members, each opened when it is requested, or None if `source` is not packed."""
        for signature, decompress in _DECOMPRESSORS_BY_SIGNATURE.items():
            if source.head.startswith(signature):
                return iter([_ArchiveMember(source.name, decompress(packed_stream))])
        if source.head.startswith(b"PK\x03\x04"):
            return self._open_zip_members(source, ZipFile(packed_stream))
        if re.match(rb"ustar[\0 ]", source.head[257:263]):
            return self._open_tar_members(source, tarfile.TarFile(fileobj=packed_stream))
        return None

    def _open_zip_members(self, source: InputFile, archive: ZipFile) -> Iterator[_ArchiveMember] | None:
        declared_bytes = sum(entry.file_size for entry in archive.infolist())
        check_expansion(self._unpacked_bytes + declared_bytes, self._packed_bytes)
        if _WORKBOOK_MEMBERS.intersection(archive.namelist()) or _DEWESOFT_MEMBERS.issubset(archive.namelist()):
            return None
        entries = [entry for entry in archive.infolist() if not entry.is_dir() and not is_ignored_file(entry.filename)]
        self._count_members(len(entries))
        return (_ArchiveMember(f"{source.name}/{entry.filename}", archive.open(entry)) for entry in entries)

    def _open_tar_members(self, source: InputFile, archive: tarfile.TarFile) -> Iterator[_ArchiveMember]:
        entries = [entry for entry in archive if entry.isfile() and not is_ignored_file(entry.name)]
        self._count_members(len(entries))
        return (_ArchiveMember(f"{source.name}/{entry.name}", archive.extractfile(entry)) for entry in entries)

    def _count_members(self, member_count: int) -> None:
        self._member_count += member_count
        if self._member_count > MAX_MEMBERS:
            raise InputError(f"the archive contains more than {MAX_MEMBERS:,} files; unpack it into a directory")

    def _extract_member(self, member: _ArchiveMember, target: InputFile, outer_stream: IO[bytes] | None) -> None:
        """Copy a member to `target`. The position in `outer_stream`, if given, exposes a decompression bomb early."""
        with target.path.open("wb") as output:
            try:
                # Unlike `read`, `read1` loses no data when the stream is truncated.
                while chunk := member.stream.read1(COPY_CHUNK_BYTES):
                    self._unpacked_bytes += output.write(chunk)
                    consumed_bytes = outer_stream.tell() if outer_stream else self._packed_bytes
                    check_expansion(self._unpacked_bytes, consumed_bytes)
            except EOFError:
                target.is_truncated = True
                target.add_warning("the compressed file is truncated; the data up to that point was read")
