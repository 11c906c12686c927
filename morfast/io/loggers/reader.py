"""Reading of a logger file as blocks: fetch it, unpack it, detect its format, and read each of its tables."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from itertools import combinations
from os import PathLike, fspath
from typing import NamedTuple

from morfast.errors import InputError, MorfastError
from morfast.io.loggers.blocks import LoggerBlock
from morfast.io.loggers.column_names import is_time_name
from morfast.io.loggers.decoding import LoggerTextDecoder
from morfast.io.loggers.decompression import COPY_CHUNK_BYTES, Unpacker
from morfast.io.loggers.discovery import fetch_file
from morfast.io.loggers.formats.registry import detect_format
from morfast.io.loggers.table_reader import TableReader
from morfast.io.loggers.types import InputFile, LoggerTable, NoReadingsError
from morfast.io.tables.encoding import decode_chunks, format_encoding_warning, is_wide_encoding
from morfast.periods import Period
from morfast.settings.logger import LoggerSettings


class ReadFailure(NamedTuple):
    """A member of an archive that cannot be read. The blocks already yielded for it must be discarded.

    Attributes:
        member: The name within the archive, "" for a file that is not in one, or None for the whole archive.
        error: The cause.
    """

    member: str | None
    error: Exception


def read_blocks(path: str | PathLike[str], logger: LoggerSettings, timezone: str | None) -> Iterator[LoggerBlock]:
    """Read a logger file in blocks of bounded size.

    Args:
        path: A local path or an s3:// URL.
        logger: The logger settings.
        timezone: The time zone of timestamps that have no UTC offset, `AS_LOGGED`, or None to reject them.

    Raises:
        InputError: If the file, or any member of an archive, cannot be read.
    """
    for result in iter_read_results(fspath(path), logger, timezone):
        if isinstance(result, ReadFailure):
            raise result.error
        yield result


def iter_read_results(
    location: str, logger: LoggerSettings, timezone: str | None
) -> Iterator[LoggerBlock | ReadFailure]:
    """Read a logger file, and continue with the next member of an archive if one cannot be read.

    Args:
        location: A local path or an s3:// URL.
        logger: The logger settings.
        timezone: The time zone of timestamps that have no UTC offset, `AS_LOGGED`, or None to reject them.

    Yields:
        The blocks of each member in turn, followed by a failure if the member could not be read to its end.

    Raises:
        InputError: If the file does not exist or cannot be unpacked.
    """
    member = None
    with fetch_file(location) as path, _add_error_context(location):
        packed_file = InputFile(path, location)
        for source in Unpacker(packed_file.size_bytes).iter_files(packed_file):
            member = source.name.removeprefix(location).lstrip("/")
            try:
                with _add_error_context(source.name):
                    yield from _attach_warnings(_read_unpacked_file(source, logger, timezone), source, member)
            except InputError as error:
                yield ReadFailure(member, error)
        if member is None:
            raise InputError("the archive contains no files")


def _read_unpacked_file(source: InputFile, settings: LoggerSettings, timezone: str | None) -> Iterator[LoggerBlock]:
    with source.resources:
        source.decoder = LoggerTextDecoder(settings.encoding)
        source.timezone = timezone
        file_format = detect_format(source)
        if file_format.is_text:
            encoding = source.decoder.select_encoding(source.head)
            if is_wide_encoding(encoding):
                source = _transcode_to_utf8(source, encoding)
                encoding = "utf-8"
                file_format = detect_format(source)
            elif settings.encoding is None and source.head.isascii():
                encoding = source.decoder.select_encoding(_find_non_ascii_lines(source))
            settings = settings.model_copy(update={"encoding": encoding})
        tables = list(file_format.read_tables(source, settings))
        for block in _read_table_blocks(source, tables, settings, timezone):
            yield replace(block, format_name=file_format.name)


def _find_non_ascii_lines(source: InputFile) -> bytes:
    """Return the whole lines of the first chunk that is not ASCII. The last line of a growing file may be cut short."""
    with source.path.open("rb") as stream:
        while chunk := stream.read(COPY_CHUNK_BYTES):
            if not chunk.isascii():
                chunk += stream.readline(COPY_CHUNK_BYTES)
                return chunk[: max(chunk.rfind(b"\n"), chunk.rfind(b"\r")) + 1].replace(b"\0", b"")
    return b""


def _transcode_to_utf8(source: InputFile, encoding: str) -> InputFile:
    """Write a UTF-8 copy, because formats are detected and lines are split by ASCII bytes."""
    copy = source.with_temporary_path()
    with source.path.open("rb") as stream, copy.path.open("w", encoding="utf-8", newline="") as output:
        chunks = iter(partial(stream.read, COPY_CHUNK_BYTES), b"")
        output.writelines(decode_chunks(chunks, source.name, encoding))
    return copy


def _read_table_blocks(
    source: InputFile, tables: list[LoggerTable], settings: LoggerSettings, timezone: str | None
) -> Iterator[LoggerBlock]:
    conflicting_groups = _find_conflicting_groups(source, tables, settings, timezone)
    errors = []
    has_readings = False
    for table in tables:
        try:
            reader = TableReader(source, table, settings, timezone)
        except NoReadingsError as error:
            errors.append(error)
            source.add_warning(f"{table.group or ', '.join(table.names[:5])} has no times and was skipped")
            continue
        channel_prefix = f"{table.group}/" if table.group in conflicting_groups else ""
        for block in reader.iter_blocks(channel_prefix):
            has_readings = True
            yield block
    if not has_readings:
        raise errors[0] if errors else InputError("the file has a time column, but no column of readings")


def _find_conflicting_groups(
    source: InputFile, tables: list[LoggerTable], settings: LoggerSettings, timezone: str | None
) -> set[str]:
    """Find the sheets or groups that use the same column names at the same time, and so hold different gauges."""

    @cache
    def read_initial_period(index: int) -> Period | None:
        try:
            return TableReader(source, tables[index], settings, timezone).get_initial_period()
        except NoReadingsError:
            return None

    channel_names = [{name for name in table.names if not is_time_name(name)} for table in tables]
    conflicting_groups = set()
    for first, second in combinations(range(len(tables)), 2):
        if tables[first].group == tables[second].group or channel_names[first].isdisjoint(channel_names[second]):
            continue
        first_period = read_initial_period(first)
        second_period = read_initial_period(second)
        if first_period and second_period and first_period.overlaps(second_period):
            conflicting_groups |= {tables[first].group, tables[second].group}
    return conflicting_groups - {""}


def _attach_warnings(blocks: Iterator[LoggerBlock], source: InputFile, member: str) -> Iterator[LoggerBlock]:
    """Give each block the new warnings. Reading one block ahead lets the last block carry the final ones."""
    prefix = f"{member}: " if member else ""
    reported_count = 0
    has_encoding_warning = False
    block = next(blocks, None)
    while block is not None:
        guessed_encoding = source.decoder.guessed_encoding
        if guessed_encoding and not has_encoding_warning:
            encoding_warning = format_encoding_warning(guessed_encoding, block.units)
            if encoding_warning:
                source.add_warning(encoding_warning)
                has_encoding_warning = True
        next_block = next(blocks, None)
        new_warnings = list(source.warnings.values())[reported_count:]
        reported_count += len(new_warnings)
        yield replace(block, member=member, warnings=[prefix + warning for warning in new_warnings])
        block = next_block


@contextmanager
def _add_error_context(file_name: str) -> Iterator[None]:
    """Add the file's name to morfast's errors, and convert the errors of a format's library to InputError."""
    try:
        yield
    except MorfastError as error:
        raise type(error)(error.cause, error.file or file_name, error.location) from None
    except Exception as error:
        # A lack of memory or an operating-system error is not a property of the file, so a retry may succeed.
        if isinstance(error, MemoryError) or getattr(error, "errno", None):
            raise
        # Each library has different errors for a corrupt file, and some raise the base class Exception.
        raise InputError(f"cannot read the file, which may be corrupt or truncated: {error}", file_name) from error
