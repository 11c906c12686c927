"""Recognition of the rows of readings in a text file, by the kinds of their cells."""

from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from itertools import zip_longest
from statistics import mode

from morfast.io.loggers.column_names import has_time_word
from morfast.io.tables.cell_parsing import CellKind, RowKinds, classify_row
from morfast.io.tables.dialect import Dialect
from morfast.io.tables.unit_suffixes import extract_unit_suffix


class DataRowMatcher:
    """Recognises rows of readings by comparing them with `reference_rows`, which lie below any title or header.

    Attributes:
        unit_suffix_columns: The indices of the columns whose numbers are followed by a unit.
        column_kinds: The most frequent kind of cell in each column.
    """

    def __init__(self, reference_rows: list[list[str]]) -> None:
        self.unit_suffix_columns = _find_unit_suffix_columns(reference_rows)
        row_kinds = map(self.classify_row, reference_rows)
        self.column_kinds = compute_column_kinds(kinds for kinds in row_kinds if "number" in kinds)

    def classify_row(self, row: list[str]) -> RowKinds:
        """Return the kind of each cell in `row`."""
        # A quantity counts as a number only if the readings have units. Otherwise "100 Hz" beside a date is a title.
        if self.unit_suffix_columns:
            row = ["0" if extract_unit_suffix(cell) else cell for cell in row]
        return classify_row(row)

    def is_data_row(self, row_kinds: RowKinds) -> bool:
        """Return whether a row whose cells are of `row_kinds` holds readings."""
        return _is_data_row(row_kinds, self.column_kinds)

    def find_first_data_row(self, lines: list[str], start: int, dialect: Dialect) -> int | None:
        """Find where the readings begin.

        Undated rows with text in numeric columns, such as a list of events, are skipped if a new header follows them.
        So are rows with a date but no number, which may be remarks.

        Args:
            lines: The first lines of the file.
            start: The index of the first line to consider.
            dialect: The file's dialect.

        Returns:
            The index of the line, or None if no line holds readings.
        """
        first_index = None
        has_numbers = False
        for index in range(start, len(lines)):
            row = dialect.split_line(lines[index])
            row_kinds = self.classify_row(row)
            if self.is_data_row(row_kinds):
                if first_index is None:
                    first_index = index
                kind_pairs = set(zip(row_kinds, self.column_kinds, strict=False))
                has_numbers |= ("number", "number") in kind_pairs
                if has_numbers and ("timestamp" in self.column_kinds or ("text", "number") not in kind_pairs):
                    break
            elif first_index is not None and (_is_header_like(row, row_kinds) if has_numbers else any(row[1:])):
                is_repeated_header = row in map(dialect.split_line, lines[:first_index])
                if not is_repeated_header:
                    first_index = None
        return first_index


def compute_column_kinds(rows: Iterable[RowKinds]) -> RowKinds:
    """Return the most frequent kind of non-blank cell in each column of `rows`, which may differ in width."""
    return tuple(map(_find_modal_kind, zip_longest(*rows, fillvalue="blank")))


@lru_cache
def _find_modal_kind(column: RowKinds) -> CellKind:
    non_blank_kinds = [kind for kind in column if kind != "blank"]
    return mode(non_blank_kinds) if non_blank_kinds else "blank"


def _find_unit_suffix_columns(rows: list[list[str]]) -> set[int]:
    # The first reference row may be truncated, so the second one is tested if there is one.
    if not rows or "text" not in classify_row(rows[min(1, len(rows) - 1)]):
        return set()
    suffix_counts = Counter(index for row in rows for index, cell in enumerate(row) if extract_unit_suffix(cell))
    min_count = min(3, len(rows) - 1)
    return {index for index, count in suffix_counts.items() if count >= min_count}


def _is_header_like(row: list[str], row_kinds: RowKinds) -> bool:
    return "number" not in row_kinds and len(row) > 1 and any(map(has_time_word, row))


@lru_cache
def _is_data_row(row_kinds: RowKinds, column_kinds: RowKinds) -> bool:
    if "number" not in column_kinds:
        return False
    has_timestamps = "timestamp" in column_kinds
    time_column = column_kinds.index("timestamp" if has_timestamps else "number")
    if len(row_kinds) <= time_column or row_kinds[time_column] != column_kinds[time_column]:
        return False
    # These are the kinds that the row has in the columns where numbers are expected.
    counts = Counter(kind for kind, expected in zip(row_kinds, column_kinds, strict=False) if expected == "number")
    is_full_width = len(row_kinds) >= len(column_kinds)
    if has_timestamps:
        return counts["number"] > 0 or (is_full_width and not counts["timestamp"])
    has_numeric_majority = 2 * counts["number"] > column_kinds.count("number")
    return counts["number"] > counts["text"] and (is_full_width or has_numeric_majority)
