"""The input of a format's reader, which is one unpacked file, and its output, which is tables."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import pyarrow as pa

from morfast.errors import InputError
from morfast.io.loggers.decoding import LoggerTextDecoder

BATCH_CELLS = 4_000_000
MAX_COLUMNS = 10_000
MIN_HEAD_BYTES = 2**15
MAX_HEAD_BYTES = 2**22
MIN_HEAD_LINES = 120
MAX_EXPANSION_RATIO = 250
"""The limit on a file's unpacked size divided by its packed size. Real logs stay under 50."""
EXPANSION_ALLOWANCE_BYTES = 64_000_000
"""Any file may unpack to this size, whatever its expansion ratio."""


class NoReadingsError(InputError):
    """A table has no times or no numbers. If another table of the file has readings, this one is skipped."""


def check_expansion(unpacked_bytes: int, packed_bytes: int) -> None:
    """Guard against decompression bombs.

    Args:
        unpacked_bytes: The size after decompression. For an array format, its cell count is a lower bound.
        packed_bytes: The size of the file as stored.

    Raises:
        InputError: If the file expands by more than `MAX_EXPANSION_RATIO`.
    """
    if unpacked_bytes > max(EXPANSION_ALLOWANCE_BYTES, MAX_EXPANSION_RATIO * packed_bytes):
        raise InputError(
            f"the file unpacks to over {MAX_EXPANSION_RATIO} times its size, which is the limit; "
            "if it is a real log, store it uncompressed"
        )


@dataclass
class InputFile:
    """One unpacked file on the local disk. Errors need not name it, because `iter_read_results` adds the name.

    Attributes:
        path: The local path, which may be temporary.
        name: The location that the user knows, including the member's name for a file inside an archive.
        is_truncated: Whether the compressed stream that held the file ended early.
        warnings: The text of each warning with its location, by the message alone.
        resources: What a reader holds open until the file's tables have been read.
        decoder: Decodes the file's text, and records a guessed encoding.
        timezone: The zone of times without a UTC offset, for a format that must convert them itself.
    """

    path: Path
    name: str
    is_truncated: bool = False
    warnings: dict[str, str] = field(default_factory=dict)
    resources: ExitStack = field(default_factory=ExitStack)
    decoder: LoggerTextDecoder = field(default_factory=LoggerTextDecoder)
    timezone: str | None = None

    @cached_property
    def head(self) -> bytes:
        """The first bytes, enough for a header and some rows however wide they are."""
        with self.path.open("rb") as stream:
            head = stream.read(MIN_HEAD_BYTES)
            while len(head) < MAX_HEAD_BYTES and not _has_enough_lines(head):
                chunk = stream.read(len(head))
                if not chunk:
                    break
                head += chunk
        return head

    @property
    def size_bytes(self) -> int:
        """The size of the file on disk."""
        return self.path.stat().st_size

    def with_temporary_path(self) -> InputFile:
        """Return this file with an unused temporary path, to which a reader can write a converted copy."""
        directory = self.resources.enter_context(TemporaryDirectory(prefix="morfast-"))
        return replace(self, path=Path(directory, "copy"))

    def add_warning(self, message: str, location: str | None = None) -> None:
        """Record a warning. A message that recurs is reported once, with its first location.

        Args:
            message: What was assumed or skipped.
            location: The line, row or time to which it applies.
        """
        self.warnings.setdefault(message, f"{location}: {message}" if location else message)


class RowBatch(NamedTuple):
    """Consecutive rows of a table.

    Attributes:
        columns: The cells, each of shape (row,). A blank cell is null, and one that the logger marked as NaN is NaN.
        first_row: The index of the first row within the whole table.
    """

    columns: list[pa.Array]
    first_row: int

    @property
    def row_count(self) -> int:
        """The number of rows in the batch."""
        return len(self.columns[0])


@dataclass(frozen=True)
class LoggerTable:
    """Columns that share their rows, before it is known which hold the time and which hold channels.

    Attributes:
        names: Each column's name, or "" if it has none.
        units: Each column's unit, or "" if it has none.
        iter_batches: Returns the rows in batches, starting from the first row at each call.
        group: The sheet or group, in a file that has several.
        metadata: What the file states about the recording, such as its start and its rate.
        sentinels: The values that mark a missing reading in this format.
        decimal: The decimal mark of numbers in text cells, or None if it is unknown.
        first_line: The line number of the first row, in a text file.
    """

    names: list[str]
    units: list[str]
    iter_batches: Callable[[], Iterator[RowBatch]]
    group: str = ""
    metadata: Mapping[str, str] = field(default_factory=dict)
    sentinels: tuple[float, ...] = ()
    decimal: str | None = "."
    first_line: int | None = None

    @cached_property
    def display_names(self) -> list[str]:
        """The column names, with "column N" for a column that has none."""
        return [name or f"column {index + 1}" for index, name in enumerate(self.names)]

    def format_heading(self, index: int) -> str:
        """Return the name and the unit of the column at `index`, either of which may describe its format."""
        return f"{self.names[index]} {self.units[index]}"

    def format_location(self, row: int) -> str:
        """Describe the row with index `row` for an error message."""
        location = f"row {row + 1}" if self.first_line is None else f"line {self.first_line + row}"
        return f"{self.group}, {location}" if self.group else location

    def select_columns(self, indices: list[int]) -> LoggerTable:
        """Return the table of the columns at `indices`."""
        return replace(
            self,
            names=[self.names[index] for index in indices],
            units=[self.units[index] for index in indices],
            iter_batches=partial(self._iter_selected_batches, indices),
        )

    def _iter_selected_batches(self, indices: list[int]) -> Iterator[RowBatch]:
        for batch in self.iter_batches():
            yield RowBatch([batch.columns[index] for index in indices], batch.first_row)


def _has_enough_lines(head: bytes) -> bool:
    return any(
        line_end in head and len(head.split(line_end, MIN_HEAD_LINES)) > MIN_HEAD_LINES for line_end in (b"\n", b"\r")
    )
