"""Apache Parquet."""

from collections.abc import Iterator
from functools import partial

import pyarrow as pa
from pyarrow.parquet import ParquetFile

from morfast.io.loggers.decoding import LoggerTextDecoder
from morfast.io.loggers.types import BATCH_CELLS, InputFile, LoggerTable, RowBatch, check_expansion
from morfast.settings.logger import LoggerSettings

READ_BUFFER_BYTES = 2**20
UNNAMED_INDEX_COLUMN = "__index_level_0__"
"""The column in which pandas stores an index that has no name."""


def read_tables(source: InputFile, settings: LoggerSettings) -> Iterator[LoggerTable]:
    """Yield the file's one table.

    Args:
        source: The unpacked file.
        settings: The logger settings.
    """
    file = source.resources.enter_context(ParquetFile(source.path, pre_buffer=False, buffer_size=READ_BUFFER_BYTES))
    schema = file.schema_arrow
    check_expansion(file.metadata.num_rows * len(schema), source.size_bytes)
    names = ["" if name == UNNAMED_INDEX_COLUMN else name for name in schema.names]
    column_metadata = [_decode_metadata(field.metadata, source.decoder) for field in schema]
    units = [metadata.get("units") or metadata.get("unit", "") for metadata in column_metadata]
    iter_batches = partial(_iter_batches, file, max(1, BATCH_CELLS // len(schema)))
    yield LoggerTable(names, units, iter_batches, metadata=_decode_metadata(schema.metadata, source.decoder))


def _iter_batches(file: ParquetFile, batch_rows: int) -> Iterator[RowBatch]:
    first_row = 0
    for batch in file.iter_batches(batch_rows):
        yield RowBatch([_simplify_type(column) for column in batch.columns], first_row)
        first_row += len(batch)


def _decode_metadata(metadata: dict[bytes, bytes] | None, decoder: LoggerTextDecoder) -> dict[str, str]:
    return {decoder.decode_string(key): decoder.decode_string(value) for key, value in (metadata or {}).items()}


def _simplify_type(column: pa.Array) -> pa.Array:
    """Decode a dictionary, and cast every kind of text to the one string type that later steps expect."""
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    return column.cast(pa.string()) if column.type in (pa.large_string(), pa.string_view()) else column
