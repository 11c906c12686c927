"""Detection of the columns that hold a table's time, from their names and the first batch of rows."""

from functools import partial
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from morfast.errors import InputError
from morfast.io.loggers.column_names import (
    MICROSECOND_NS,
    MILLISECOND_NS,
    TIME_UNITS_NS,
    find_column,
    find_time_unit_ns,
    has_time_word,
    is_time_name,
    match_calendar_field,
)
from morfast.io.loggers.column_values import to_numpy_floats
from morfast.io.loggers.timestamps.clock_text import create_time_reader
from morfast.io.loggers.timestamps.column_kinds import TimeColumnKind, classify_column
from morfast.io.loggers.timestamps.date_order import detect_date_order
from morfast.io.loggers.timestamps.numeric import (
    NumericTimeEncoding,
    detect_time_encoding,
    parse_calendar_dates,
    parse_numeric_times,
    parse_packed_times,
    scale_to_nanoseconds,
)
from morfast.io.loggers.timestamps.parser import (
    TimestampParser,
    convert_arrow_times,
    convert_arrow_timestamps,
    parse_with_format,
)
from morfast.io.loggers.timestamps.text import NO_TIME, ParsedTimes, find_utc_offset_ns, parse_timestamps
from morfast.io.loggers.types import InputFile, LoggerTable, RowBatch
from morfast.periods import DAY, MINUTE, SECOND
from morfast.settings.logger import LoggerSettings

SAMPLE_ROW_COUNT = 100_000
MAX_PLAUSIBLE_READING = 1e8
"""A number below this may be a gauge's reading or an elapsed time, rather than a date."""

_DATE_FIELDS = ("year", "month", "day", "day of year")


class TimeColumnDetector:
    """Builds the timestamp parser of one table. Each `_add_*` method that returns a bool reports whether it applied.

    Args:
        source: The file, whose name may show the date order.
        table: The table.
        first_batch: The table's first rows.
        settings: The logger settings, which override what would be detected.
    """

    def __init__(self, source: InputFile, table: LoggerTable, first_batch: RowBatch, settings: LoggerSettings) -> None:
        self._source = source
        self._table = table
        self._first_batch = first_batch
        self._settings = settings
        self._names = table.display_names
        self._parser = TimestampParser()
        if settings.time:
            self._candidates = [find_column(self._names, name, "time") for name in settings.time]
        else:
            self._candidates = sorted(range(len(self._names)), key=lambda index: not is_time_name(self._names[index]))
        self._kinds = {index: classify_column(first_batch, index) for index in self._candidates}
        # The order is reversed so that the first column for each calendar field wins.
        self._field_columns = {
            match_calendar_field(self._names[index]): index for index in reversed(self._list_unused_columns("number"))
        }

    def build_parser(self) -> TimestampParser:
        """Return the parser, which has no terms if no column holds a time."""
        self._parser.has_date = (
            self._add_stated_format() or self._add_date() or self._add_calendar_fields() or self._add_numeric_date()
        )
        if not self._parser.has_date:
            self._add_undated_time()
            return self._parser
        times_ns = self._parse_valid_times()
        is_date_only = not (times_ns % DAY).any()
        has_time_of_day_column = is_date_only and self._add_time_of_day()
        # A constant timestamp is the start of the recording.
        if not has_time_of_day_column and len(times_ns) > 1 and (times_ns == times_ns[0]).all():
            self._add_elapsed_time()
        self._add_second_fields()
        return self._parser

    def _list_unused_columns(self, kind: TimeColumnKind) -> list[int]:
        used_columns = self._parser.column_roles
        return [index for index in self._candidates if self._kinds[index] == kind and index not in used_columns]

    def _to_floats(self, cells: pa.Array) -> np.ndarray:
        return to_numpy_floats(cells, self._table.decimal)

    def _sample_values(self, index: int) -> np.ndarray:
        values = self._to_floats(self._first_batch.columns[index][:SAMPLE_ROW_COUNT])
        return values[np.isfinite(values)]

    def _parse_valid_times(self) -> np.ndarray:
        times_ns = self._parser.parse_batch(self._first_batch).times_ns
        return times_ns[times_ns != NO_TIME]

    def _find_unit_ns(self, index: int) -> int | None:
        if self._settings.time_unit:
            return TIME_UNITS_NS[self._settings.time_unit]
        return find_time_unit_ns(self._table.units[index], self._names[index])

    def _is_time_column(self, index: int) -> bool:
        return bool(self._settings.time) or is_time_name(self._names[index])

    def _add_stated_format(self) -> bool:
        time_format = self._settings.time_format
        if not time_format:
            return False
        columns = self._candidates
        if not self._settings.time:
            named_columns = [index for index in columns if has_time_word(self._names[index])]
            columns = (named_columns or self._list_unused_columns("date") or [0])[:1]
        self._parser.column_roles = dict.fromkeys(columns, time_format)
        self._parser.terms.append(lambda batch: parse_with_format([batch.columns[i] for i in columns], time_format))
        return True

    def _add_date(self) -> bool:
        headings = {index: self._table.format_heading(index) for index in self._list_unused_columns("date")}
        if not headings:
            return False
        # A column whose heading states its UTC offset is preferred, because it needs no time zone.
        index = min(headings, key=lambda index: find_utc_offset_ns(headings[index]) is None)
        if not pa.types.is_string(self._first_batch.columns[index].type):
            self._parser.add_column(index, "date and time", convert_arrow_timestamps)
            return True
        order = self._settings.date_order or self._detect_date_order(index)
        self._add_text_column(index, f"date, in the order {order}", order)
        return True

    def _detect_date_order(self, index: int) -> str:
        """Detect the order of a column of dates, with any column of times, which shows where midnight is passed."""
        columns = self._first_batch.columns
        time_columns = [other for other in self._list_unused_columns("time") if pa.types.is_string(columns[other].type)]
        is_date_only = time_columns and ":" not in (columns[index].drop_null()[0].as_py())
        read_times = create_time_reader(self._first_batch, time_columns[0]) if is_date_only else None

        def read_cells(batch: RowBatch) -> pa.Array:
            dates = batch.columns[index]
            return pc.binary_join_element_wise(dates, read_times(batch), " ") if read_times else dates

        batches = chain([self._first_batch], islice(self._table.iter_batches(), 1, None))
        formats = [value for key, value in self._table.metadata.items() if "format" in key.lower()]
        hints = " ".join([self._table.format_heading(index), *formats])
        return detect_date_order(map(read_cells, batches), self._source.name, hints)

    def _add_text_column(self, index: int, role: str, date_order: str | None) -> None:
        read_cells = create_time_reader(self._first_batch, index)
        self._parser.column_roles[index] = role
        self._parser.terms.append(lambda batch: parse_timestamps(read_cells(batch), date_order))

    def _add_calendar_fields(self) -> bool:
        columns = self._field_columns
        month_column = columns.get("month")
        day_column = columns.get("day")
        if "day of year" in columns and (month_column is None or day_column is None):
            month_column = None
            day_column = columns["day of year"]
        if "year" not in columns or day_column is None:
            return False

        def parse_dates(batch: RowBatch) -> ParsedTimes:
            years = self._to_floats(batch.columns[columns["year"]])
            months = None if month_column is None else self._to_floats(batch.columns[month_column])
            days = self._to_floats(batch.columns[day_column])
            return ParsedTimes(parse_calendar_dates(years, months, days), is_local=True)

        self._parser.column_roles |= {index: field for field, index in columns.items() if field in _DATE_FIELDS}
        self._parser.terms.append(parse_dates)
        return True

    def _add_numeric_date(self) -> bool:
        for index in self._list_unused_columns("number"):
            if encoding := self._detect_numeric_encoding(index):
                parse_cells = partial(parse_numeric_times, encoding=encoding, decimal=self._table.decimal)
                self._parser.add_column(index, encoding.name, parse_cells)
                return True
        return False

    def _detect_numeric_encoding(self, index: int) -> NumericTimeEncoding | None:
        if not (index == 0 or self._settings.time or has_time_word(self._names[index])):
            return None
        values = self._sample_values(index)
        encoding = detect_time_encoding(np.median(values), self._find_unit_ns(index)) if len(values) else None
        if encoding is None or values.min() <= 0 or not _is_mostly_monotonic(values):
            return None
        if encoding.maximum < MAX_PLAUSIBLE_READING:
            if not self._is_time_column(index) or values.min() <= encoding.minimum / 2:
                return None
            if encoding.unit_ns and not self._is_day_count(index, values):
                return None
        return encoding

    def _is_day_count(self, index: int, values: np.ndarray) -> bool:
        """Distinguish day numbers from elapsed seconds, which have at most three decimals or a stated start."""
        if self._find_unit_ns(index) or any(word in self._names[index].lower() for word in ("dat", "serial", "stamp")):
            return True
        return not self._settings.start and not np.allclose(values, values.round(3), rtol=0, atol=1e-9)

    def _add_time_of_day(self) -> bool:
        fields = self._field_columns
        time_columns = self._list_unused_columns("time")
        named_columns = list(filter(self._is_time_column, self._list_unused_columns("number")))
        if time_columns and pa.types.is_string(self._first_batch.columns[time_columns[0]].type):
            self._add_text_column(time_columns[0], "time of day", date_order=None)
        elif time_columns:
            self._parser.add_column(time_columns[0], "time of day", convert_arrow_times)
        elif "hhmm" in fields:
            self._add_packed_time(fields["hhmm"], "hhmm")
        elif "hhmmss" in fields:
            self._add_packed_time(fields["hhmmss"], "hhmmss")
        elif "h" in fields and self._sample_values(fields["h"]).max(initial=0) <= 24:
            self._add_time_field("h")
            if "min" in fields:
                self._add_time_field("min")
        elif named_columns:
            self._add_numeric_time_of_day(named_columns[0])
        elif "h" in fields:
            self._add_numeric_time_of_day(fields["h"])
        else:
            return False
        return True

    def _add_numeric_time_of_day(self, index: int) -> None:
        name = self._names[index]
        values = self._sample_values(index)
        heading = self._table.format_heading(index).lower()
        # A column named "Hour" gets here only with values over 24, so its name is not its unit.
        unit_ns = None if match_calendar_field(name) == "h" else self._find_unit_ns(index)
        if unit_ns:
            self._add_scaled_column(index, "time since midnight", unit_ns)
        elif values.max(initial=0) < 1:
            self._add_scaled_column(index, "fraction of a day", DAY, MILLISECOND_NS)
        elif "hhmm" in heading or _is_packed_time(values):
            self._add_packed_time(index, "hhmmss" if "ss" in heading or values.max() > 2400 else "hhmm")
        else:
            raise InputError(f"the unit of the time column {name!r} is unknown; set logger.time_unit or time_format")

    def _add_second_fields(self) -> None:
        """Add columns of seconds and their fractions, where the terms so far lack that resolution."""
        for field, period_ns in {"s": MINUTE, "ms": SECOND, "us": MILLISECOND_NS}.items():
            index = self._field_columns.get(field)
            if index is None or index in self._parser.column_roles:
                continue
            values = self._sample_values(index)
            if field == "us" and values.max(initial=0) >= 1000:
                period_ns = SECOND
            is_in_range = ((values >= 0) & (values * TIME_UNITS_NS[field] <= period_ns)).all()
            if is_in_range and not (self._parse_valid_times() % period_ns).any():
                self._add_time_field(field)

    def _add_undated_time(self) -> None:
        has_time_column = bool(self._list_unused_columns("time"))
        if not has_time_column and self._add_elapsed_time():
            return
        fields = self._field_columns.keys()
        has_time_fields = "hhmm" in fields or "hhmmss" in fields or {"h", "min"} <= fields
        if (has_time_column or has_time_fields) and self._add_time_of_day():
            self._parser.is_time_of_day = True
            self._add_second_fields()

    def _add_elapsed_time(self) -> bool:
        for index in self._list_unused_columns("number"):
            is_leading_time = index == 0 and (has_time_word(self._names[0]) or self._table.units[0] in TIME_UNITS_NS)
            if is_leading_time or self._is_time_column(index):
                unit_ns = self._find_unit_ns(index)
                role = "time since the start" if unit_ns else "time since the start, in seconds"
                self._add_scaled_column(index, role, unit_ns or SECOND)
                return True
        return False

    def _add_time_field(self, field: str) -> None:
        self._add_scaled_column(self._field_columns[field], field, TIME_UNITS_NS[field], MICROSECOND_NS)

    def _add_scaled_column(self, index: int, role: str, unit_ns: int, resolution_ns: int = 1) -> None:
        def parse_cells(cells: pa.Array) -> ParsedTimes:
            return ParsedTimes(scale_to_nanoseconds(self._to_floats(cells), unit_ns, resolution_ns), is_local=True)

        self._parser.add_column(index, role, parse_cells)

    def _add_packed_time(self, index: int, template: str) -> None:
        def parse_cells(cells: pa.Array) -> ParsedTimes:
            return ParsedTimes(parse_packed_times(self._to_floats(cells), len(template)), is_local=True)

        self._parser.add_column(index, template, parse_cells)


def _is_mostly_monotonic(values: np.ndarray) -> bool:
    directions = np.sign(np.diff(values))
    return abs(directions.sum()) >= 0.5 * np.abs(directions).sum()


def _is_packed_time(values: np.ndarray) -> bool:
    """Return whether the values are integers of the form hhmm or hhmmss."""
    return bool(not (values % 1).any() and (values % 100 < 60).all() and values.max() >= 100)
