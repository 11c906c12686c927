"""One table of results as columns of text, which is what every text and workbook export is reduced to."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from morfast.errors import InputError
from morfast.io.tables.dialect import Dialect

CSV_BLOCK_BYTES = 2**24
WHITESPACE_DIALECT = Dialect("utf-8", " ", ".")

type Program = Literal["", "abaqus", "comsol", "csi", "mapdl", "mechanical", "midas", "paraview"]


@dataclass
class ResultTableBlock:
    """One table of a file, as text.

    Attributes:
        file: The file that contains the table.
        headers: The header of each column.
        units: Each column's cell in a row of units under the header, or "".
        columns: The cells of each column.
        line_numbers: The one-based line of each row.
        decimal: The decimal mark, or None if it is ambiguous.
        program: The program that wrote the table, or "" if that is not known.
        title: The name that the program gives the table.
        field_attributes: What the file states of all fields of the table.
    """

    file: Path
    headers: list[str]
    units: list[str]
    columns: list[pa.Array]
    line_numbers: np.ndarray
    decimal: str | None
    program: Program = ""
    title: str = ""
    field_attributes: Mapping[str, str] = field(default_factory=dict)

    def create_error(self, row: int, cause: str) -> InputError:
        """Create an error that names the file and the line of a row.

        Args:
            row: The index of the row in this block.
            cause: The rest of the message.
        """
        return InputError(cause, self.file, f"line {self.line_numbers[row]}")

    def append_column(self, header: str, cells: str | pa.Array) -> None:
        """Add a column, such as the load step that a listing states above its rows.

        Args:
            header: The name of the column.
            cells: The text of each row, or one text for all rows.
        """
        self.headers.append(header)
        self.units.append("")
        self.columns.append(pa.repeat(cells, len(self.line_numbers)) if isinstance(cells, str) else cells)


class TextSheet(NamedTuple):
    """The lines of a text file, or of one worksheet with tabs between its cells, and the number of each line."""

    file: Path
    lines: pa.Array
    dialect: Dialect
    line_numbers: np.ndarray

    def create_error(self, index: int, cause: str) -> InputError:
        """Create an error that names the file and the line at the zero-based `index`, followed by `cause`."""
        return InputError(cause, self.file, f"line {self.line_numbers[index]}")

    def get_line(self, index: int) -> str:
        """Return the line at the zero-based `index`."""
        return self.lines[index].as_py()

    def split_line(self, index: int) -> list[str]:
        """Return the cells of the line at the zero-based `index`."""
        return self.dialect.split_line(self.get_line(index))

    def match_lines(self, pattern: str) -> np.ndarray:
        """Return whether each line contains `pattern`, which is in RE2 syntax. Case is ignored."""
        return pc.match_substring_regex(self.lines, pattern, ignore_case=True).to_numpy(zero_copy_only=False)

    def parse_block(self, headers: list[str], line_indices: np.ndarray, program: Program = "") -> ResultTableBlock:
        """Split lines into the columns of a table.

        Args:
            headers: The name of each column.
            line_indices: The zero-based lines that are its rows.
            program: The program that wrote the table, if the file shows it.

        Raises:
            InputError: If a row has more cells than there are headers.
        """
        columns = self._parse_columns(line_indices, len(headers))
        units = [""] * len(headers)
        line_numbers = self.line_numbers[line_indices]
        return ResultTableBlock(self.file, [*headers], units, columns, line_numbers, self.dialect.decimal, program)

    def _parse_columns(self, line_indices: np.ndarray, column_count: int) -> list[pa.Array]:
        lines = self.lines.take(line_indices)
        if self.dialect.separator == " ":
            lines = pc.replace_substring_regex(pc.utf8_trim_whitespace(lines), r"\s+", " ")
        with suppress(pa.ArrowInvalid):
            table = _parse_csv(lines, self.dialect.separator, column_count)
            if len(table) == len(lines):
                return [pc.utf8_trim(column.combine_chunks(), ' \t"') for column in table.columns]
        # Arrow rejects rows of unequal length, so they are split one by one and the short ones are padded.
        rows = [self.dialect.split_line(line) for line in lines.to_pylist()]
        for line_index, row in zip(line_indices, rows, strict=True):
            if any(row[column_count:]):
                raise self.create_error(line_index, f"{len(row)} cells under {column_count} headers")
        return [
            pa.array([row[index] if index < len(row) else "" for row in rows], pa.string())
            for index in range(column_count)
        ]


def create_sheet(file: Path, lines: pa.Array, dialect: Dialect) -> TextSheet:
    """Create the sheet of all `lines` of a `file` or a worksheet, which are written in `dialect`."""
    return TextSheet(file, lines, dialect, np.arange(1, len(lines) + 1))


def _parse_csv(lines: pa.Array, separator: str, column_count: int) -> pa.Table:
    names = [str(index) for index in range(column_count)]
    text = pc.binary_join(pa.LargeListArray.from_arrays([0, len(lines)], lines), pa.scalar("\n", pa.large_string()))
    return pyarrow.csv.read_csv(
        pa.BufferReader(text[0].as_buffer()),
        pyarrow.csv.ReadOptions(column_names=names, block_size=CSV_BLOCK_BYTES),
        pyarrow.csv.ParseOptions(delimiter=separator),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    )
