"""Conversion of one table of a logger file to blocks of readings."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from morfast.errors import InputError
from morfast.io.loggers.blocks import LoggerBlock, LoggerBlockBuilder
from morfast.io.loggers.channel_columns import RESERVED_NAMES, ChannelColumns
from morfast.io.loggers.column_names import is_value_name
from morfast.io.loggers.column_values import mask_sentinels
from morfast.io.loggers.label_columns import MAX_LABELS
from morfast.io.loggers.ordering import split_into_sorted_recordings
from morfast.io.loggers.sample_rates import MAX_SLOW_ROW_FRACTION, split_by_rate
from morfast.io.loggers.timestamps.resolver import TimestampResolver
from morfast.io.loggers.timestamps.text import NO_TIME
from morfast.io.loggers.types import InputFile, LoggerTable, NoReadingsError, RowBatch
from morfast.names import normalise_glyphs
from morfast.periods import Period
from morfast.sample_block import SampleBlock
from morfast.settings.logger import LoggerSettings

MAX_INVALID_TIME_FRACTION = 0.01
MAX_FOOTER_ROWS = 6
MAX_ROWS_PER_TIMESTAMP = 1_000_000

# The auxiliary columns of a parsed batch borrow the reserved names, so that they cannot collide with a channel.
_TIMESTAMP_COLUMN, _LABEL_COLUMN, _UNIT_COLUMN = RESERVED_NAMES


class TableReader:
    """Reads one table. The constructor classifies the columns from the first batch of rows.

    Args:
        source: The file, which receives the warnings.
        table: The table.
        settings: The logger settings.
        timezone: The time zone of timestamps that have no UTC offset, `AS_LOGGED`, or None to reject them.

    Raises:
        NoReadingsError: If the table has no rows or no times.
    """

    def __init__(self, source: InputFile, table: LoggerTable, settings: LoggerSettings, timezone: str | None) -> None:
        self._source = source
        self._table = table
        self._settings = settings
        self._batches = table.iter_batches()
        first_batch = next(self._batches, None)
        if first_batch is None or not first_batch.row_count:
            raise NoReadingsError("found no rows of readings")
        self._resolver = TimestampResolver(source, table, first_batch, settings, timezone)
        timestamps = self._resolver.resolve_timestamps(first_batch)
        time_columns = set(self._resolver.parser.column_roles)
        self._channels = ChannelColumns(source, table, settings, first_batch, time_columns, timestamps)
        # The list lets `iter_blocks` release the first batch's memory once it is consumed.
        self._pending_rows = [self._parse_batch(first_batch, timestamps)]
        self._builders: dict[tuple[str, ...], LoggerBlockBuilder] = {}
        self._labels_by_spelling: dict[str, str] = {}
        self._units_by_label: dict[str, set[str]] = {}

    def get_initial_period(self) -> Period:
        """Return the period from the earliest to the latest timestamp of the first batch."""
        extremes = pc.min_max(self._pending_rows[0][_TIMESTAMP_COLUMN]).as_py()
        return Period(extremes["min"], extremes["max"])

    def iter_blocks(self, channel_prefix: str = "") -> Iterator[LoggerBlock]:
        """Yield the table's readings, with `channel_prefix` before each channel's name. Call this only once."""
        later_rows = (self._parse_batch(batch, self._resolver.resolve_timestamps(batch)) for batch in self._batches)
        for rows in _align_to_timestamps(chain([self._pending_rows.pop()], later_rows)):
            for samples in self._iter_samples(rows, channel_prefix):
                for same_rate_samples in split_by_rate(samples):
                    yield from self._build_blocks(same_rate_samples, len(samples.timestamps))

    def _build_blocks(self, samples: SampleBlock, table_row_count: int) -> Iterator[LoggerBlock]:
        channel_names = tuple(samples.units)
        if channel_names not in self._builders:
            # A stated rate is that of the table's rows, so it does not apply to slower channels.
            is_full_rate = len(samples.timestamps) > MAX_SLOW_ROW_FRACTION * table_row_count
            stated_step_ns = self._resolver.step_ns if is_full_rate else None
            self._builders[channel_names] = LoggerBlockBuilder(stated_step_ns, self._source.add_warning)
        for recording in split_into_sorted_recordings(samples, self._source.add_warning):
            yield replace(
                self._builders[channel_names].build_block(recording),
                time_description=self._resolver.format_description(),
                ignored_columns=dict(self._channels.ignored_columns),
            )

    def _parse_batch(self, batch: RowBatch, timestamps: np.ndarray) -> pa.Table:
        """Return the rows that have a timestamp, with the channels as numbers, and any labels and units as text."""
        columns = {_TIMESTAMP_COLUMN: timestamps, **self._channels.parse_values(batch)}
        if self._channels.label_columns:
            labels = [batch.columns[index].cast(pa.string()) for index in self._channels.label_columns]
            trimmed_labels = map(pc.utf8_trim_whitespace, labels)
            columns[_LABEL_COLUMN] = pc.binary_join_element_wise(*trimmed_labels, " ", null_handling="replace")
        if self._channels.unit_column is not None:
            columns[_UNIT_COLUMN] = batch.columns[self._channels.unit_column].cast(pa.string())
        rows = pa.table(columns)
        has_time = timestamps != NO_TIME
        if has_time.all():
            return rows
        self._check_rows_without_time(batch, rows, has_time)
        return rows.filter(has_time)

    def _check_rows_without_time(self, batch: RowBatch, rows: pa.Table, has_time: np.ndarray) -> None:
        """Warn of a few corrupt lines or a footer of totals, but reject a file with many unparsable times."""
        has_reading = np.any([rows[name].is_valid().to_numpy() for name in self._channels.names.values()], axis=0)
        invalid_rows = np.flatnonzero(~has_time & has_reading)
        if not len(invalid_rows):
            return
        location = self._table.format_location(batch.first_row + invalid_rows[0])
        time_cells = [batch.columns[index][invalid_rows[0]].as_py() for index in self._resolver.parser.column_roles]
        time_text = " ".join(str(cell) for cell in time_cells if cell is not None)[:60]

        last_valid_row = np.flatnonzero(has_time).max(initial=-1)
        trailing_count = np.count_nonzero(invalid_rows > last_valid_row)
        is_footer = trailing_count <= MAX_FOOTER_ROWS and not any(map(str.isdigit, time_text))
        invalid_count = len(invalid_rows) - trailing_count if is_footer else len(invalid_rows)
        starts_without_times = batch.first_row == 0 and not has_time.any()
        if starts_without_times or invalid_count > MAX_INVALID_TIME_FRACTION * batch.row_count:
            cause = f"cannot read {time_text!r} as a time" if time_text else "the row has readings but no time"
            remedy = "correct the row, or set logger.time, logger.date_order or logger.time_format"
            raise InputError(f"{cause}; {remedy}", location=location)
        self._source.add_warning("rows with no readable time were skipped", f"{location}, {time_text!r}")

    def _iter_samples(self, rows: pa.Table, channel_prefix: str) -> Iterator[SampleBlock]:
        """Yield the rows of each label of a long table, or all rows of a wide table. They are not yet sorted."""
        table_columns = _list_non_empty_columns(rows)
        for name in sorted(self._channels.units.keys() - table_columns):
            self._channels.ignored_columns.setdefault(name, "empty")
        is_long_table = bool(self._channels.label_columns)
        labelled_rows = _split_by_label(rows) if is_long_table else [("", rows)]
        for label, label_rows in labelled_rows:
            self._check_spelling(label)
            columns = _list_non_empty_columns(label_rows) if is_long_table else table_columns
            if not columns:
                continue
            units = {
                channel_prefix + _format_channel_name(label, column, table_columns): self._channels.units[column]
                for column in columns
            }
            main_channel = channel_prefix + label
            if self._channels.unit_column is not None and main_channel in units:
                units[main_channel] = self._read_label_unit(label, label_rows) or units[main_channel]
            values = _to_matrix(label_rows.select(columns))
            mask_sentinels(values, list(units), self._table.sentinels, self._settings)
            # The block builder assigns the ordinals, after sorting.
            ordinals = np.zeros(len(label_rows), np.int8)
            yield SampleBlock(units, label_rows[_TIMESTAMP_COLUMN].to_numpy(), ordinals, values)

    def _check_spelling(self, label: str) -> None:
        """Warn if a long table has two labels that are probably one, typed in two ways."""
        other_label = self._labels_by_spelling.setdefault(normalise_glyphs(label).casefold().rstrip("."), label)
        if other_label != label:
            self._source.add_warning(f"{other_label!r} and {label!r} are spelled differently, so they are two channels")

    def _read_label_unit(self, label: str, rows: pa.Table) -> str:
        """Return the one unit that a long table's column of units gives for `label`, or "" if it gives none."""
        units = self._units_by_label.setdefault(label, set())
        units.update(filter(None, pc.utf8_trim_whitespace(rows[_UNIT_COLUMN].unique()).to_pylist()))
        if len(units) > 1:
            first_unit, second_unit = sorted(units)[:2]
            raise InputError(
                f"{label!r} has rows in {first_unit} and in {second_unit}; "
                "convert them to one unit, or give each quantity a separate name"
            )
        return min(units, default="")


def _list_non_empty_columns(rows: pa.Table) -> list[str]:
    row_count = len(rows)
    return [
        name
        for name, cells in zip(rows.column_names, rows.columns, strict=True)
        if cells.null_count < row_count and name not in RESERVED_NAMES
    ]


def _to_matrix(numbers: pa.Table) -> np.ndarray:
    """Return the values, shape (column, row), with NaN for null."""
    (batch,) = numbers.combine_chunks().to_batches()
    values = batch.to_tensor(null_to_nan=True, row_major=False).to_numpy().T
    # Adding zero turns -0.0 into 0.0, so that equal readings have equal bytes.
    values += 0.0
    return values


def _format_channel_name(label: str, column: str, columns: list[str]) -> str:
    """Join a label and a column name. The label alone names the only column, or the only column of values."""
    if label and (len(columns) == 1 or list(filter(is_value_name, columns)) == [column]):
        return label
    return f"{label} {column}".lstrip()


def _split_by_label(rows: pa.Table) -> Iterator[tuple[str, pa.Table]]:
    labels = pc.utf8_trim_whitespace(rows[_LABEL_COLUMN].fill_null("")).combine_chunks().dictionary_encode()
    if len(labels.dictionary) > MAX_LABELS:
        raise InputError(f"the table names more than {MAX_LABELS:,} channels; check logger.channel_column")
    codes = labels.indices.to_numpy()
    group_ends = np.cumsum(np.bincount(codes))
    row_groups = np.split(np.argsort(codes, kind="stable"), group_ends[:-1])
    for label, row_indices in zip(labels.dictionary.to_pylist(), row_groups, strict=True):
        yield label, rows.take(row_indices)


def _align_to_timestamps(batches: Iterator[pa.Table]) -> Iterator[pa.Table]:
    """Move the boundaries between batches so that the rows of one timestamp are never split."""
    rows = next(batches)
    for next_rows in filter(len, batches):
        next_timestamp = next_rows[_TIMESTAMP_COLUMN][0].as_py()
        boundary = np.flatnonzero(rows[_TIMESTAMP_COLUMN].to_numpy() != next_timestamp).max(initial=-1) + 1
        if len(rows) - boundary > MAX_ROWS_PER_TIMESTAMP:
            raise InputError(f"more than {MAX_ROWS_PER_TIMESTAMP:,} rows have the same timestamp; check logger.time")
        if boundary:
            yield rows[:boundary]
        rows = pa.concat_tables([rows[boundary:], next_rows]) if boundary < len(rows) else next_rows
    if len(rows):
        yield rows
