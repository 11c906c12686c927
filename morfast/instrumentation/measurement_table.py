"""Reading and validation of the tables whose rows state what is measured where: sensors, hot spots and candidates."""

import re
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from os import PathLike
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import pandera.pandas as pa

from morfast.errors import InputError
from morfast.instrumentation.cell_values import NUMBER_PATTERN
from morfast.io.tables.reader import read_table
from morfast.names import normalise_name
from morfast.schemas.sensors import MEMBER_COLUMNS, SECTION_COLUMNS, OptionalPath, format_labels, format_row_location
from morfast.schemas.validation import validate_data

type TableInput = str | PathLike[str] | pd.DataFrame

COLUMN_ALIASES = {"units": "unit", "field_units": "field_unit", "angle": "direction", "node": "point"}
LABEL_COLUMNS = ("channel", "name", "field", "point", "node", "sign", "check", "rosette", "member")
"""These columns are read as text even if they look numeric."""
MIN_MISSPELLING_SIMILARITY = 0.85


class UnvalidatedTable(NamedTuple):
    """A user's table with normalised headers, and its file, which is None for a DataFrame."""

    rows: pd.DataFrame
    file: OptionalPath


@dataclass
class MeasurementTable:
    """A validated table with every column of its schema.

    Attributes:
        rows: The table, indexed by line number. Blank text cells are "".
        name_column: The column that names each row. Rows with the same name form one measurement.
        file: The file that the table was read from, or None.
    """

    rows: pd.DataFrame
    name_column: str
    file: OptionalPath

    @classmethod
    def from_unvalidated(cls, table: UnvalidatedTable, schema: pa.DataFrameSchema) -> Self:
        """Validate a table, drop the columns that are not in the schema, and add the missing ones as blanks.

        Args:
            table: The user's table.
            schema: Its schema, whose first column names the rows.

        Raises:
            InputError: If the table is empty or violates the schema.
        """
        rows, file = table
        name_column = next(iter(schema.columns))
        if name_column not in rows:
            raise InputError(f"no column {name_column!r}; the columns are {', '.join(map(str, rows.columns))}", file)
        if rows.empty:
            raise InputError("the table has no rows", file)
        present_columns = [name for name in schema.columns if name in rows]
        text_columns = [name for name, column in schema.columns.items() if column.dtype is None]
        unescaped = {name: _unescape_cells(rows[name]) for name in present_columns if name in text_columns}
        rows = validate_data(schema.select_columns(present_columns), rows[present_columns].assign(**unescaped), file)
        texts = {
            name: format_labels(rows[name]) if name in present_columns else np.full(len(rows), "", object)
            for name in text_columns
        }
        return cls(rows.reindex(columns=list(schema.columns)).assign(**texts), name_column, file)

    @property
    def row_names(self) -> pd.Series:
        """The name of each row."""
        return self.rows[self.name_column]

    @property
    def name_indices(self) -> np.ndarray:
        """Each row's index among the distinct names, which are in order of first appearance."""
        return self._factorised_names[0]

    def create_error(self, row_index: int, cause: str) -> InputError:
        """Create an error that gives the file, the line and the name of a row.

        Args:
            row_index: The zero-based position of the row.
            cause: The rest of the message.
        """
        location = format_row_location(self.rows.index[row_index], self.file)
        return InputError(cause, self.file, f"{location} ({self.row_names.iloc[row_index]})")

    def reject_rows(self, is_invalid: pd.Series | np.ndarray, cause: str) -> None:
        """Raise an InputError for the first invalid row, if there is one.

        Args:
            is_invalid: A flag for each row.
            cause: The message.
        """
        if np.any(is_invalid):
            raise self.create_error(int(np.argmax(is_invalid)), cause)

    def merge_by_name(self, column: str, values: pd.Series | None = None) -> pd.Series:
        """Reduce a column to one value per name. It is enough for one of a name's rows to give the value.

        Args:
            column: The name of the column.
            values: A value for each row, to use instead of the column's.

        Returns:
            The values, indexed by name. Where no row gives one, it is NaN or "".

        Raises:
            InputError: If two rows of one name give different values.
        """
        if values is None:
            values = self.rows[column]
        stated = values.where(values != "").reset_index(drop=True)
        name_indices, names = self._factorised_names
        merged = stated.groupby(name_indices).first().set_axis(names)
        is_conflicting = stated.notna() & (stated != merged.to_numpy()[name_indices])
        self.reject_rows(is_conflicting, f"an earlier row gives another {column}")
        return merged if values.dtype.kind == "f" else merged.fillna("")

    @cached_property
    def _factorised_names(self) -> tuple[np.ndarray, pd.Index]:
        return pd.factorize(self.row_names)


def load_user_table(source: TableInput, schema: pa.DataFrameSchema, encoding: str | None = None) -> UnvalidatedTable:
    """Load a table and spell its headers as the schema does. Other columns, such as comments, are preserved.

    Args:
        source: A CSV file, a workbook or a DataFrame.
        schema: The schema that names the columns.
        encoding: The codec of a CSV file, or None to detect it.

    Raises:
        InputError: If a column is given twice, or a header looks like a misspelling of a missing column.
    """
    known_headers = [*schema.columns, *COLUMN_ALIASES]
    if isinstance(source, pd.DataFrame):
        table = UnvalidatedTable(source, None)
    else:
        table = UnvalidatedTable(read_table(source, known_headers, LABEL_COLUMNS, encoding=encoding), source)
    canonical_names = {normalise_name(header): COLUMN_ALIASES.get(header, header) for header in known_headers}

    def normalise_header(header: str) -> str:
        # An alias is an ordinary extra column if the table also has the column that it stands for.
        if COLUMN_ALIASES.get(header) in table.rows:
            return header
        return canonical_names.get(normalise_name(str(header)), header)

    rows = _move_header_units(table.rows).rename(columns=normalise_header)
    _validate_headers(rows.columns, schema, table.file)
    return UnvalidatedTable(rows, table.file)


def _move_header_units(rows: pd.DataFrame) -> pd.DataFrame:
    """Append to each unitless section property the unit of its header, as in `inertia_y [cm4]`, or the row below."""
    section_keys = set(map(normalise_name, SECTION_COLUMNS))
    row_units = rows.attrs.get("units", {})
    for header in rows.columns[~rows.columns.duplicated(keep=False)]:
        match = re.fullmatch(r"(.+?)\s*[(\[](.+)[)\]]", str(header))
        name, unit = match.groups() if match else (str(header), row_units.get(header))
        if unit and normalise_name(name) in section_keys:
            cells = format_labels(rows[header])
            is_bare_number = cells.str.fullmatch(NUMBER_PATTERN)
            cells = cells.mask(is_bare_number, cells + f" {unit}")
            rows = rows.assign(**{header: cells}).rename(columns={header: name})
    return rows


def _validate_headers(headers: pd.Index, schema: pa.DataFrameSchema, file: OptionalPath) -> None:
    duplicates = headers[headers.duplicated() & headers.isin(list(schema.columns))]
    if len(duplicates):
        raise InputError(f"two columns give {duplicates[0]!r}", file)
    # Headers such as "Station (km)" are common as comments. A row that needs its station is refused without one.
    missing_columns = [name for name in schema.columns if name not in headers and name not in MEMBER_COLUMNS]
    for header in headers:
        if header in schema.columns or header in COLUMN_ALIASES:
            continue
        # A header such as "x (m)" or "direciton" must not be silently ignored as a comment column.
        name = str(header).split("(")[0].split("[")[0].strip().lower()
        matches = get_close_matches(name, missing_columns, n=1, cutoff=MIN_MISSPELLING_SIMILARITY)
        if matches:
            raise InputError(f"unknown column {header!r}; if it is {matches[0]!r}, rename it", file)


def _unescape_cells(cells: pd.Series) -> pd.Series:
    """Remove the apostrophe with which spreadsheets, and morfast, stop a cell such as -z from being a formula."""
    text = format_labels(cells).astype("string").str.replace(r"^'([-+=@])", r"\1", regex=True)
    return text.mask(text == "")
