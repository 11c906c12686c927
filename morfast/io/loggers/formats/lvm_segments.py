"""The structure of a LabVIEW measurement file: its headers, and the byte ranges of the rows below each.

The tags follow National Instruments' "Specification for the LabVIEW Measurement File (.lvm)".
"""

import mmap
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain

from morfast.errors import InputError
from morfast.io.loggers.types import MAX_COLUMNS, InputFile

type Tags = dict[str, list[str]]
"""The cells of each line of a header, including the first, by that first cell."""

X_COLUMN = "X_Value"
MAX_RANGE_BYTES = 2**23
END_OF_HEADER = "***End_of_Header***"

# A row starts with a number or a separator, so a line that starts with text belongs to a header.
_TAG_LINE = rb"( *[A-Za-z*#\x80-\xff][^\r\n]*)"
_NON_BLANK = re.compile(rb"[^\s,;\0]")
_DECIMALS = re.compile(rb"[.,]\d*(?=(?:[eE][-+]?\d*)?$)")


@dataclass
class LvmSegment:
    """One header and its rows.

    Attributes:
        file_tags: The file header, which is repeated when a later session appends to the file.
        tags: The segment's header, whose cells are aligned with the columns.
        names: The name of each column.
        byte_ranges: The whole lines that hold the rows, in parts of about `MAX_RANGE_BYTES` at most.
    """

    file_tags: Tags
    tags: Tags
    names: tuple[str, ...]
    byte_ranges: list[range] = field(default_factory=list)

    @property
    def has_x_values(self) -> bool:
        """Whether the X column is filled. It is present, but empty, in a file without X values."""
        return self.file_tags.get("X_Columns", [])[1:2] != ["No"]

    def get_cell(self, tag: str, column: int) -> str:
        """Return the value of `tag` for `column`, or "" if the header has none."""
        cells = self.tags.get(tag, ())
        return cells[column] if column < len(cells) else ""


class LvmFile:
    """A memory-mapped file and its segments.

    Args:
        source: The file, in an encoding in which ASCII characters are single bytes.
        encoding: The encoding of its headers.

    Attributes:
        source: The file.
        content: Its bytes.
        separator: The separator of cells.
        newline: The last byte of each line.
        segments: The segments that have rows.
    """

    def __init__(self, source: InputFile, encoding: str) -> None:
        self.source = source
        self._encoding = encoding
        with source.path.open("rb") as stream:
            self.content = source.resources.enter_context(mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ))
        # The Separator tag is out of date in a file that a spreadsheet has saved.
        separator = re.search(rb"(?:_Version|X_Value|Date)([\t,;])", source.head)
        self.separator = separator[1].decode() if separator else "\t"
        self.newline = b"\n" if b"\n" in source.head else b"\r"
        self.segments = [segment for segment in list(self._iter_segments()) if segment.byte_ranges]

    def format_location(self, offset: int) -> str:
        """Describe the line that contains the byte at `offset`."""
        chunks = (self.content[start : min(start + 2**24, offset)] for start in range(0, offset, 2**24))
        return f"line {sum(chunk.count(self.newline) for chunk in chunks) + 1}"

    def _iter_segments(self) -> Iterator[LvmSegment]:
        """Yield each segment at its line of names. Its byte ranges are complete when the iteration ends."""
        file_tags: Tags = {}
        tags = file_tags
        segment = None
        is_in_header = True
        is_in_special_block = False
        end = 0
        for line in chain(re.finditer(self.newline + _TAG_LINE, self.content), [None]):
            rows_end = line.start() + 1 if line else len(self.content)
            is_header_open = END_OF_HEADER not in tags and is_in_header and (tags is file_tags or "Channels" in tags)
            if not (is_header_open or is_in_special_block) and _NON_BLANK.search(self.content, end, rows_end):
                if segment is None or (is_in_header and END_OF_HEADER in tags):
                    cause = f"rows follow a header without the line of names that starts with {X_COLUMN}"
                    raise InputError(cause, location=self.format_location(end))
                if is_in_header:
                    self.source.add_warning("lines of text among the rows were skipped", self.format_location(end))
                    is_in_header = False
                segment.byte_ranges += self._split_rows(end, rows_end)
            if line is None:
                return
            end = line.end()
            cells = self._split_line(line)
            tag = cells[0]
            if is_in_special_block or tag == "***Start_Special***":
                is_in_special_block = tag != "***End_Special***"
            elif tag == "LabVIEW Measurement":
                file_tags = tags = {}
                is_in_header = True
            elif tag == X_COLUMN:
                # A repeated line of names has no header of its own.
                segment_tags = segment.tags if segment and not is_in_header else tags
                segment = LvmSegment(file_tags, segment_tags, self._extract_names(cells))
                is_in_header = False
                yield segment
            else:
                if not is_in_header or (tags is file_tags and END_OF_HEADER in tags):
                    tags = {}
                    is_in_header = True
                tags[tag] = cells

    def _split_line(self, line: re.Match[bytes]) -> list[str]:
        try:
            text = line[1].decode(self._encoding)
        except UnicodeDecodeError:
            cause = f"the text is not valid {self._encoding}; set logger.encoding"
            raise InputError(cause, location=self.format_location(line.end())) from None
        return [cell.strip() for cell in text.split(self.separator)]

    def _extract_names(self, cells: list[str]) -> tuple[str, ...]:
        if len(cells) > MAX_COLUMNS:
            raise InputError(f"the file has more than {MAX_COLUMNS:,} columns")
        while not cells[-1]:
            cells.pop()
        return tuple(cells[:-1] if cells[-1] == "Comment" else cells)

    def _split_rows(self, start: int, end: int) -> Iterator[range]:
        """Yield ranges of whole lines, from the line after the offset `start` to the offset `end`."""
        start = self.content.find(self.newline, start) + 1
        if end == len(self.content):
            end = self._find_end_of_complete_rows(start)
        while start < end:
            part_end = self.content.find(self.newline, start + MAX_RANGE_BYTES, end) + 1 or end
            yield range(start, part_end)
            start = part_end

    def _find_end_of_complete_rows(self, start: int) -> int:
        """Exclude an unterminated last line, unless it has as many cells and decimals as the line above it."""
        last_start = self.content.rfind(self.newline) + 1
        last_line = self.content[last_start : last_start + MAX_RANGE_BYTES].rstrip(b"\0\r")
        if not last_line.strip():
            return last_start
        previous_start = self.content.rfind(self.newline, 0, last_start - 1) + 1
        previous_line = self.content[previous_start:last_start].rstrip(b"\r\n")
        if previous_start >= start and self._describe_row(last_line) == self._describe_row(previous_line):
            return last_start + len(last_line)
        self.source.add_warning("the last line is incomplete and was skipped")
        return last_start

    def _describe_row(self, line: bytes) -> tuple[int, bytes]:
        cells = line.split(self.separator.encode())
        decimals = _DECIMALS.search(cells[-1])
        return len(cells), re.sub(rb"\d", b"0", cells[-1][decimals.start() if decimals else 0 :])
