"""Resolution of a UTC timestamp for every row of a table, from its time columns, its metadata and the settings."""

from collections.abc import Iterator
from datetime import tzinfo
from functools import cached_property

import numpy as np
import pyarrow as pa

from morfast.errors import InputError
from morfast.io.loggers.column_names import is_time_name
from morfast.io.loggers.timestamps.column_detection import TimeColumnDetector
from morfast.io.loggers.timestamps.date_order import detect_date_order
from morfast.io.loggers.timestamps.header_metadata import (
    find_stated_start,
    find_stated_step_ns,
    parse_start_from_file_name,
)
from morfast.io.loggers.timestamps.local_time import LocalTimeConverter
from morfast.io.loggers.timestamps.numeric import detect_time_encoding, parse_numeric_times
from morfast.io.loggers.timestamps.stated_zone import find_stated_zone
from morfast.io.loggers.timestamps.text import NO_TIME, ParsedTimes, parse_timestamps
from morfast.io.loggers.types import InputFile, LoggerTable, NoReadingsError, RowBatch
from morfast.io.tables.cell_parsing import classify_cell
from morfast.periods import DAY, SECOND, parse_timezone
from morfast.settings.logger import LoggerSettings

AS_LOGGED = "as logged"
"""A value for `timezone` that leaves local times unconverted, for a first look at a file."""

_AS_LOGGED_WARNING = "the times have no UTC offset and no timezone is set, so they are shown as logged"
_NO_TIMEZONE_ERROR = "the times have no UTC offset; set timezone to the logger's: Europe/Berlin, +01:00 or UTC"


class _MidnightUnwrapper:
    """Adds a date to consecutive batches of times of day, starting on the day of `start_ns`."""

    def __init__(self, start_ns: int) -> None:
        self._previous_ns = start_ns

    def add_dates(self, times: ParsedTimes) -> ParsedTimes:
        """Date the next batch. A step back by more than half a day starts a new day."""
        is_valid = times.times_ns != NO_TIME
        if not is_valid.any():
            return times
        previous_day, previous_time_of_day_ns = divmod(self._previous_ns, DAY)
        steps_ns = np.diff(times.times_ns[is_valid], prepend=previous_time_of_day_ns)
        days = previous_day + np.cumsum(steps_ns < -DAY // 2)
        times_ns = times.times_ns.copy()
        times_ns[is_valid] += days * DAY
        self._previous_ns = times_ns[is_valid][-1]
        return ParsedTimes(times_ns, times.is_local)


class TimestampResolver:
    """Gives each row of one table a UTC timestamp.

    Args:
        source: The file, which receives the warnings.
        table: The table.
        first_batch: The table's first rows, from which the time columns are detected.
        settings: The logger settings.
        timezone: The time zone of timestamps that have no UTC offset, `AS_LOGGED`, or None to reject them.

    Attributes:
        parser: The parser of the time columns.
        step_ns: The sampling step that the settings state or, if there is no time column, that the metadata states.

    Raises:
        NoReadingsError: If the table has neither a time column nor a rate.
        InputError: If its times are relative and the start is unknown.
    """

    def __init__(
        self,
        source: InputFile,
        table: LoggerTable,
        first_batch: RowBatch,
        settings: LoggerSettings,
        timezone: str | None,
    ) -> None:
        self._source = source
        self._table = table
        self._settings = settings
        self._timezone = timezone
        self.parser = TimeColumnDetector(source, table, first_batch, settings).build_parser()
        self.step_ns = self._find_step_ns(first_batch)
        self._start = None if self.parser.has_date else self._parse_start()
        # A first row of 00:00:00 is an elapsed time. If it were midnight, the start would be midnight too.
        if self.parser.is_time_of_day and self.parser.parse_batch(first_batch).times_ns[0] == 0:
            self.parser.is_time_of_day = False
        self._unwrapper = self._create_unwrapper()
        self._converter: LocalTimeConverter | None = None

    def format_description(self) -> str:
        """Describe how the timestamps are derived, for `morfast inspect`."""
        terms = [f"{self._table.display_names[index]} ({role})" for index, role in self.parser.column_roles.items()]
        if not terms:
            terms = ["the row's number times the step"]
        if self._start:
            terms.insert(0, f"the start, {self._find_start_text()}")
        return " + ".join(terms)

    def resolve_timestamps(self, batch: RowBatch) -> np.ndarray:
        """Return nanoseconds since 1970 UTC, or `NO_TIME`, for each row. The batches must be passed in order."""
        if self._start and not self.parser.is_time_of_day:
            start_ns = int(self._convert_to_utc(self._start, first_row=0)[0])
            elapsed_ns = self._compute_elapsed_ns(batch)
            return np.where(elapsed_ns == NO_TIME, NO_TIME, start_ns + elapsed_ns)
        return self._convert_to_utc(self._parse_dated_times(batch, self._unwrapper), batch.first_row)

    def _find_step_ns(self, first_batch: RowBatch) -> float | None:
        if self._settings.rate:
            return SECOND / self._settings.rate
        if self.parser.terms:
            return None
        step_ns = find_stated_step_ns(self._table.metadata)
        if not step_ns:
            raise NoReadingsError(self._describe_missing_time(first_batch))
        return step_ns

    def _describe_missing_time(self, first_batch: RowBatch) -> str:
        names = self._table.display_names
        for name, cells in zip(names, first_batch.columns, strict=False):
            if is_time_name(name) and len(values := cells.drop_null()):
                return (
                    f"column {name!r} starts with {values[0].as_py()!r}, which is neither a timestamp nor a number; "
                    'write a unit in the header only, as in "Time [s]", or name another column in logger.time'
                )
        return (
            f"found no time column among {', '.join(names[:8])}; "
            "name it in logger.time, or set logger.start and logger.rate"
        )

    def _find_start_text(self) -> str | None:
        return self._settings.start or find_stated_start(self._table.metadata)

    def _parse_start(self) -> ParsedTimes:
        text = self._find_start_text()
        if self._settings.start and "%" in self._settings.start:
            text = parse_start_from_file_name(self._source.name, self._settings.start)
        if text:
            cells = pa.array([text])
            encoding = detect_time_encoding(float(text), None) if classify_cell(text) == "number" else None
            if encoding:
                return parse_numeric_times(cells, encoding, ".")
            start = parse_timestamps(cells, self._settings.date_order or detect_date_order([cells], self._source.name))
            if start.times_ns[0] != NO_TIME:
                return start
        raise InputError(
            "the times are relative to a start that the file does not state; set logger.start to a time, "
            "or to the pattern of a time in each file's name, such as %Y%m%d_%H%M%S"
        )

    def _create_unwrapper(self) -> _MidnightUnwrapper | None:
        return _MidnightUnwrapper(self._start.times_ns[0]) if self._start else None

    def _parse_dated_times(self, batch: RowBatch, unwrapper: _MidnightUnwrapper | None) -> ParsedTimes:
        times = self.parser.parse_batch(batch)
        return unwrapper.add_dates(times) if unwrapper else times

    def _compute_elapsed_ns(self, batch: RowBatch) -> np.ndarray:
        if self.step_ns and not self.parser.terms:
            # Each time is computed from its row index, because summing a rounded step would drift.
            elapsed_ns = np.rint((batch.first_row + np.arange(batch.row_count)) * self.step_ns).astype(np.int64)
            # The column of a slower channel ends before the table does.
            has_value = np.any([cells.is_valid().to_numpy(zero_copy_only=False) for cells in batch.columns], axis=0)
            return np.where(has_value, elapsed_ns, NO_TIME)
        elapsed_ns = self.parser.parse_batch(batch).times_ns
        self._check_no_restart(elapsed_ns, batch.first_row)
        return elapsed_ns

    def _check_no_restart(self, elapsed_ns: np.ndarray, first_row: int) -> None:
        """Reject an elapsed time that increases and then returns to its first value, as in concatenated recordings."""
        valid_rows = np.flatnonzero(elapsed_ns != NO_TIME)
        valid_elapsed_ns = elapsed_ns[valid_rows]
        steps_ns = np.diff(valid_elapsed_ns)
        if not (steps_ns > 0).any():
            return
        is_restart = (steps_ns < 0) & (valid_elapsed_ns[1:] <= valid_elapsed_ns[0])
        if is_restart.any():
            row = first_row + valid_rows[is_restart.argmax() + 1]
            cause = "the elapsed time restarts, from an unknown start; split the file here"
            raise InputError(cause, location=self._table.format_location(row))

    @cached_property
    def _stated_zone(self) -> tzinfo | None:
        if self._settings.ignore_stated_zone:
            return None
        headings = map(self._table.format_heading, self.parser.column_roles)
        # An attribute of a binary file may be the zone of the site, and not that of the times.
        is_text = self._table.first_line is not None
        return find_stated_zone(headings, self._table.metadata if is_text else {}, self._source.add_warning)

    def _create_converter(self, zone: tzinfo) -> LocalTimeConverter:
        return LocalTimeConverter(zone, self._iter_local_times, self._source.add_warning)

    def _convert_to_utc(self, times: ParsedTimes, first_row: int) -> np.ndarray:
        is_local = (times.times_ns != NO_TIME) & times.is_local
        if not is_local.any():
            return times.times_ns
        fixed_offset = self._stated_zone.utcoffset(None) if self._stated_zone else None
        if fixed_offset is not None and self._converter is None:
            offset_ns = int(fixed_offset.total_seconds()) * SECOND
            # Some programs state the offset of one row, although their clock follows daylight saving time.
            zone_name = None if self._timezone == AS_LOGGED else self._timezone
            converter = self._create_converter(parse_timezone(zone_name)) if zone_name else None
            if not (converter and converter.follows_transition(times.times_ns[is_local], offset_ns)):
                return np.where(is_local, times.times_ns - offset_ns, times.times_ns)
            self._converter = converter
        if self._converter is None and self._stated_zone:
            self._converter = self._create_converter(self._stated_zone)
        if self._converter is None:
            if self._timezone == AS_LOGGED:
                self._source.add_warning(_AS_LOGGED_WARNING)
                return times.times_ns
            if self._timezone is None:
                raise InputError(_NO_TIMEZONE_ERROR)
            self._converter = self._create_converter(parse_timezone(self._timezone))
        format_location = self._table.format_location if self.parser.has_date else None
        utc_times_ns = self._converter.to_utc(np.where(is_local, times.times_ns, NO_TIME), first_row, format_location)
        return np.where(is_local, utc_times_ns, times.times_ns)

    def _iter_local_times(self) -> Iterator[np.ndarray]:
        """Read the table again and yield its local times. Of elapsed times, only the start is a local time."""
        if self._start and not self.parser.is_time_of_day:
            yield self._start.times_ns
            return
        unwrapper = self._create_unwrapper()
        for batch in self._table.iter_batches():
            times = self._parse_dated_times(batch, unwrapper)
            yield np.where(times.is_local, times.times_ns, NO_TIME)
