"""Parsing of the rows of a LabVIEW measurement file, in batches that may span many short segments."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from morfast.errors import InputError
from morfast.io.loggers.formats.lvm_segments import MAX_RANGE_BYTES, LvmFile, LvmSegment


class LvmRows(NamedTuple):
    """Consecutive rows of segments that have the same columns.

    Attributes:
        columns: The cells of each column, shape (row,), as float64, or as text if any is not a number.
        segment_indices: The index of each row's segment, shape (row,).
        line_indices: The index of each row among the lines of `byte_ranges`, shape (row,).
        byte_ranges: The parts of the file that hold the rows.
    """

    columns: list[pa.Array]
    segment_indices: np.ndarray
    line_indices: np.ndarray
    byte_ranges: list[range]

    def format_location(self, file: LvmFile, row: int) -> str:
        """Describe the line of the row with index `row`."""
        line_index = self.line_indices[row]
        for byte_range in self.byte_ranges:
            lines = file.content[byte_range.start : byte_range.stop].splitlines(keepends=True)
            if line_index < len(lines):
                break
            line_index -= len(lines)
        return file.format_location(byte_range.start + sum(map(len, lines[:line_index])))


def iter_rows(file: LvmFile, segments: Sequence[LvmSegment]) -> Iterator[LvmRows]:
    """Yield the rows of `segments`, which must have the same names, in batches of about `MAX_RANGE_BYTES` of text."""
    parts: list[tuple[int, range]] = []
    size_bytes = 0
    for index, segment in enumerate(segments):
        for byte_range in segment.byte_ranges:
            if size_bytes >= MAX_RANGE_BYTES:
                yield _parse_parts(file, segments[0], parts)
                parts = []
                size_bytes = 0
            parts.append((index, byte_range))
            size_bytes += len(byte_range)
    yield _parse_parts(file, segments[0], parts)


def _parse_parts(file: LvmFile, first_segment: LvmSegment, parts: list[tuple[int, range]]) -> LvmRows:
    segment_indices, byte_ranges = map(list, zip(*parts, strict=True))
    # Blank lines separate the segments, and a spreadsheet pads them with separators.
    texts = [_strip_blank_lines(file.content[part.start : part.stop], file, part) for part in byte_ranges]
    line_counts = [np.count_nonzero(np.frombuffer(text, np.uint8) == ord(file.newline)) for text in texts]
    byte_ranges = [range(part.start, part.start + len(text)) for part, text in zip(byte_ranges, texts, strict=True)]
    rows = LvmRows([], np.repeat(segment_indices, line_counts), np.arange(sum(line_counts)), byte_ranges)
    content = b"".join(texts)
    decimal = _detect_decimal_mark(file, first_segment)
    width = len(first_segment.names)
    column_types = dict.fromkeys(map(str, range(width)), pa.float64())
    try:
        table = csv.read_csv(
            pa.BufferReader(content),
            csv.ReadOptions(column_names=list(column_types), use_threads=False),
            csv.ParseOptions(delimiter=file.separator, quote_char=False),
            csv.ConvertOptions(column_types=column_types, null_values=[""], decimal_point=decimal),
        )
    except pa.ArrowInvalid:
        return _parse_irregular_rows(file, content, rows, width, decimal)
    if table.num_rows != len(rows.line_indices):
        return _parse_irregular_rows(file, content, rows, width, decimal)
    return rows._replace(columns=[column.combine_chunks() for column in table.columns])


def _strip_blank_lines(text: bytes, file: LvmFile, byte_range: range) -> bytes:
    """Return `text` with a final line ending, and without trailing blank lines unless more rows follow."""
    if len(byte_range) <= MAX_RANGE_BYTES:
        end = text.find(file.newline, len(text.rstrip(b" \t\r\n,;")))
        text = text[: end + 1 or None]
    return text if text.endswith(file.newline) else text + file.newline


def _detect_decimal_mark(file: LvmFile, segment: LvmSegment) -> str:
    """Return the mark that the header uses. Files from before LabVIEW 8.6 do not declare it."""
    cells = [*segment.file_tags.get("Decimal_Separator", ()), *segment.tags.get("Delta_X", ())]
    return "," if file.separator != "," and any("," in cell for cell in cells) else "."


def _parse_irregular_rows(file: LvmFile, content: bytes, rows: LvmRows, width: int, decimal: str) -> LvmRows:
    """Parse rows that have comments, missing cells or text, or that are separated by blank lines."""
    # The comments are not read, so their encoding does not matter.
    text = content.decode("latin-1").replace("\r" if file.newline == b"\n" else "\n", "")
    lines = pc.split_pattern(pa.array([text[:-1]]), file.newline.decode()).flatten()
    is_row = pc.not_equal(pc.utf8_trim(lines, " "), "").to_numpy(zero_copy_only=False)
    rows = rows._replace(segment_indices=rows.segment_indices[is_row], line_indices=rows.line_indices[is_row])
    cells = pc.split_pattern(lines.filter(is_row), file.separator)

    # One cell after the last column is the comment.
    surplus_cells = pc.list_slice(cells, width + 1)
    is_filled = pc.not_equal(pc.utf8_trim_whitespace(surplus_cells.flatten()), "")
    if is_filled.true_count and file.separator == "\t":
        row = pc.list_parent_indices(surplus_cells).filter(is_filled)[0].as_py()
        cause = f"the row has more cells than the {width} columns of its header; write a header for each segment"
        raise InputError(cause, location=rows.format_location(file, row))
    is_short = pc.list_value_length(cells).to_numpy() < width
    if is_short.any():
        location = rows.format_location(file, int(is_short.argmax()))
        file.source.add_warning("rows have fewer cells than names, so their last channels are missing", location)

    padded_cells = pc.list_slice(cells, 0, width, return_fixed_size_list=True)
    return rows._replace(
        columns=[_parse_cells(pc.list_element(padded_cells, index), decimal) for index in range(width)]
    )


def _parse_cells(cells: pa.Array, decimal: str) -> pa.Array:
    cells = pc.utf8_trim_whitespace(cells)
    cells = pc.if_else(pc.equal(cells, ""), None, cells)
    try:
        # LabVIEW can mix both marks in a file that declares the comma.
        return pc.replace_substring(cells, decimal, ".").cast(pa.float64())
    except pa.ArrowInvalid:
        return cells
