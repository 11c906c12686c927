"""Parsing of a text file's rows in batches. pyarrow parses them, and only the chunks that it rejects go to Python."""

import codecs
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import csv

from morfast.errors import InputError
from morfast.io.loggers.column_names import has_time_word
from morfast.io.loggers.text.header_detection import TextHeader
from morfast.io.loggers.text.lines import LINE_END, LONG_LINE_CAUSE, MAX_LINE_BYTES, check_line_lengths
from morfast.io.loggers.text.malformed_rows import MalformedRowParser
from morfast.io.loggers.types import InputFile, RowBatch
from morfast.io.tables.cell_parsing import MAX_FLOAT_DIGITS, MISSING_MARKERS
from morfast.settings.logger import LoggerSettings

BATCH_BYTES = 2**24
ARROW_BLOCK_BYTES = 2**21
RETRY_CHUNK_BYTES = 2**17
MAX_THREADS = 4
MIN_COMPILED_PARSER_BYTES = 2**26
"""Loading Numba takes as long as pyarrow needs for this much text, so a process uses it only on more."""


class _ParsedChunk(NamedTuple):
    """Whole lines of the file, and their columns, which are None if pyarrow rejected the lines."""

    content: bytes
    columns: list[pa.Array] | None


class CsvBatchReader:
    """Reads the rows below a header. Every line gives one row, null if it has no readings, so line numbers are known.

    Args:
        source: The file, in an encoding in which ASCII characters are single bytes.
        header: The file's detected header.
        settings: The logger settings.
    """

    _opened_bytes = 0
    """The total size of the files that this process has opened."""

    def __init__(self, source: InputFile, header: TextHeader, settings: LoggerSettings) -> None:
        self._source = source
        self._header = header
        self._dialect = header.dialect
        self._separator = "\t" if header.dialect.separator == " " else header.dialect.separator
        self._decimal = "," if header.dialect.decimal == "," else "."
        self._is_utf8 = codecs.lookup(header.dialect.encoding).name in ("utf-8", "utf-8-sig")
        self._modal_width, _ = Counter(map(len, header.sample_rows)).most_common(1)[0]
        self._column_types = [_select_column_type(header, index, settings) for index in range(len(header.names))]
        self._malformed_row_parser = MalformedRowParser(source, header, self._column_types)
        CsvBatchReader._opened_bytes += source.size_bytes

    def iter_batches(self) -> Iterator[RowBatch]:
        """Yield the rows in batches of about `BATCH_BYTES` of text, starting from the first row."""
        first_row = 0
        for chunk in self._iter_parsed_chunks():
            first_line = self._header.first_data_line + first_row
            check_line_lengths(chunk.content, first_line)
            batch = RowBatch(chunk.columns or self._parse_rejected_chunk(chunk.content, first_line), first_row)
            yield batch
            first_row += batch.row_count

    def _iter_parsed_chunks(self) -> Iterator[_ParsedChunk]:
        chunks = self._iter_chunks()
        # Callers often need only the first batch, so nothing is read ahead until the second is requested.
        first_chunk = next(chunks, None)
        if first_chunk is None:
            return
        yield self._parse_chunk(first_chunk, use_threads=len(first_chunk) > ARROW_BLOCK_BYTES)
        del first_chunk
        # One thread per chunk takes less CPU time than pyarrow's threads within each chunk.
        thread_count = min(pa.cpu_count(), MAX_THREADS)
        with ThreadPoolExecutor(thread_count) as executor:
            yield from executor.map(self._parse_chunk, chunks, buffersize=thread_count)

    def _iter_chunks(self) -> Iterator[bytes]:
        """Yield whole lines, starting from the first row of readings."""
        offset = self._find_data_offset()
        size_bytes = self._source.size_bytes
        with self._source.path.open("rb") as stream:
            while size_bytes - offset > BATCH_BYTES:
                stream.seek(offset + BATCH_BYTES)
                line_end = LINE_END.search(stream.read(MAX_LINE_BYTES))
                if line_end is None:
                    break
                stream.seek(offset)
                yield stream.read(BATCH_BYTES + line_end.end())
                offset = stream.tell()
            stream.seek(offset)
            content = stream.read(min(size_bytes - offset, BATCH_BYTES + MAX_LINE_BYTES))

        end = _find_last_line_end(content)
        unterminated_line = content[end:]
        if size_bytes - offset - end >= MAX_LINE_BYTES and unterminated_line.strip(b"\0"):
            raise InputError(LONG_LINE_CAUSE)
        if unterminated_line:
            content = content[:end]
            if self._malformed_row_parser.accept_last_line(unterminated_line, content):
                content += unterminated_line + b"\n"
        if content:
            yield content

    def _find_data_offset(self) -> int:
        head = self._source.head
        line_ends = list(islice(LINE_END.finditer(head), len(self._header.leading_rows)))
        if line_ends:
            return line_ends[-1].end()
        return len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0

    def _parse_chunk(self, content: bytes, use_threads: bool = False) -> _ParsedChunk:
        try:
            return _ParsedChunk(content, self._parse_lines(content, use_threads))
        except pa.ArrowInvalid, UnicodeDecodeError:
            # The parser of malformed rows knows the line numbers, so it reports an invalid encoding too.
            return _ParsedChunk(content, None)

    def _parse_lines(self, content: bytes, use_threads: bool) -> list[pa.Array]:
        if not self._is_utf8 and not content.isascii():
            content = content.decode(self._dialect.encoding).encode()
        if self._dialect.separator == " ":
            content = b"\n".join(b"\t".join(line.split()) for line in content.splitlines()) + b"\n"
        types = self._column_types[: self._modal_width]
        columns = self._parse_plain_lines(content, types) or self._parse_with_arrow(content, types, use_threads)
        return columns + [pa.nulls(len(columns[0]), dtype) for dtype in self._column_types[self._modal_width :]]

    def _parse_plain_lines(self, content: bytes, types: list[pa.DataType]) -> list[pa.Array] | None:
        """Parse the numbers with the compiled parser, or return None if it is not worth loading or rejects them."""
        if self._opened_bytes < MIN_COMPILED_PARSER_BYTES:
            return None
        from morfast.io.loggers.text.plain_numbers import parse_plain_numbers

        is_numeric = [pa.types.is_floating(dtype) for dtype in types]
        plain = parse_plain_numbers(content, is_numeric, self._separator, self._decimal)
        if plain is None:
            return None
        text_types = [pa.string()] * is_numeric.count(False)
        texts = iter(self._parse_with_arrow(plain.text, text_types, use_threads=False) if text_types else [])
        numbers = (
            pa.array(values, from_pandas=has_empty_cell)
            for values, has_empty_cell in zip(plain.numbers, plain.has_empty_cell.tolist(), strict=True)
        )
        return [next(numbers if is_number else texts) for is_number in is_numeric]

    def _parse_with_arrow(self, content: bytes, types: list[pa.DataType], use_threads: bool) -> list[pa.Array]:
        types_by_name = {str(index): dtype for index, dtype in enumerate(types)}
        has_quotes = b'"' in content
        quote = '"' if has_quotes else False
        table = csv.read_csv(
            pa.BufferReader(content),
            csv.ReadOptions(column_names=list(types_by_name), block_size=ARROW_BLOCK_BYTES, use_threads=use_threads),
            csv.ParseOptions(delimiter=self._separator, quote_char=quote, ignore_empty_lines=False),
            csv.ConvertOptions(
                column_types=types_by_name,
                null_values=MISSING_MARKERS,
                strings_can_be_null=True,
                decimal_point=self._decimal,
            ),
        )
        if has_quotes and table.num_rows < np.count_nonzero(np.frombuffer(content, np.uint8) == ord("\n")):
            raise pa.ArrowInvalid("an unmatched quote has joined several lines into one row")
        return table.combine_chunks().to_batches()[0].columns

    def _parse_rejected_chunk(self, content: bytes, first_line: int) -> list[pa.Array]:
        """Retry pyarrow on small parts of a chunk, so that the slow parser gets only those with malformed rows."""
        columns_by_part = []
        start = 0
        while start < len(content):
            end = content.find(b"\n", start + RETRY_CHUNK_BYTES) + 1 or len(content)
            part = self._parse_chunk(content[start:end])
            columns = part.columns or self._malformed_row_parser.parse_lines(part.content, first_line)
            columns_by_part.append(columns)
            first_line += len(columns[0])
            start = end
        return [pa.concat_arrays(column_parts) for column_parts in zip(*columns_by_part, strict=True)]


def _select_column_type(header: TextHeader, index: int, settings: LoggerSettings) -> pa.DataType:
    if header.column_kinds[index] != "number" or index in header.unit_suffix_columns:
        return pa.string()
    # Nanoseconds since 1970 have more digits than a float holds.
    first_row = header.sample_rows[0]
    if index < len(first_row) and first_row[index].isdigit() and len(first_row[index]) > MAX_FLOAT_DIGITS:
        return pa.string()
    # A time format may depend on leading zeros.
    name = header.names[index]
    if settings.time_format and (name in settings.time or has_time_word(name)):
        return pa.string()
    return pa.float64()


def _find_last_line_end(content: bytes) -> int:
    """Return the offset just after the last line ending, or 0 if there is none."""
    after_line_feed = content.rfind(b"\n") + 1
    after_carriage_return = content.rfind(b"\r", after_line_feed) + 1
    return max(after_line_feed, after_carriage_return)
