"""A row's time as a sum of terms, such as a date, a time of day and milliseconds, each parsed from its columns."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from morfast.io.loggers.timestamps.text import NO_TIME, ParsedTimes, to_nanoseconds
from morfast.io.loggers.types import RowBatch

type TimeTerm = Callable[[RowBatch], ParsedTimes]


@dataclass
class TimestampParser:
    """Parses the time columns of one table.

    Attributes:
        terms: The functions whose results add up to the time. It is empty if no column holds a time.
        column_roles: A description of what each time column holds, by column index.
        has_date: False if the terms count from a start that the rows do not give.
        is_time_of_day: True if the terms give only the time of day, which wraps at midnight.
    """

    terms: list[TimeTerm] = field(default_factory=list)
    column_roles: dict[int, str] = field(default_factory=dict)
    has_date: bool = False
    is_time_of_day: bool = False

    def add_column(self, index: int, role: str, parse_cells: Callable[[pa.Array], ParsedTimes]) -> None:
        """Add a term that is parsed from one column.

        Args:
            index: The index of the column.
            role: What the column holds, as `morfast inspect` shows it.
            parse_cells: Parses a batch of the column's cells.
        """
        self.column_roles[index] = role
        self.terms.append(lambda batch: parse_cells(batch.columns[index]))

    def parse_batch(self, batch: RowBatch) -> ParsedTimes:
        """Return the sum of the terms for each row of `batch`, or `NO_TIME` where any term is invalid."""
        total = self.terms[0](batch)
        for parse_term in self.terms[1:]:
            term = parse_term(batch)
            is_invalid = (total.times_ns == NO_TIME) | (term.times_ns == NO_TIME)
            times_ns = np.where(is_invalid, NO_TIME, total.times_ns + term.times_ns)
            total = ParsedTimes(times_ns, total.is_local & term.is_local)
        return total


def convert_arrow_timestamps(cells: pa.Array) -> ParsedTimes:
    """Convert a column that has an Arrow date or timestamp type."""
    zone = getattr(cells.type, "tz", None)
    return ParsedTimes(to_nanoseconds(cells.cast(pa.timestamp("ns", zone), safe=False)), is_local=zone is None)


def convert_arrow_times(cells: pa.Array) -> ParsedTimes:
    """Convert a column that has an Arrow type for times of day or durations."""
    nanosecond_type = pa.duration("ns") if pa.types.is_duration(cells.type) else pa.time64("ns")
    return ParsedTimes(to_nanoseconds(cells.cast(nanosecond_type)), is_local=True)


def parse_with_format(columns: list[pa.Array], time_format: str) -> ParsedTimes:
    """Parse timestamps in a format that the user stated.

    Args:
        columns: The cells, each of shape (row,). The cells of a row are joined with spaces.
        time_format: A `strptime` pattern.
    """
    trimmed_columns = [pc.utf8_trim_whitespace(cells.cast(pa.string())) for cells in columns]
    texts = pc.binary_join_element_wise(*trimmed_columns, " ").to_numpy(zero_copy_only=False)
    times = pd.to_datetime(texts, format=time_format, errors="coerce", utc=True)
    return ParsedTimes(times.as_unit("ns").asi8, is_local="%z" not in time_format.lower())
