"""Writing of CSV for spreadsheets, with users' text escaped against formula injection."""

from os import PathLike
from typing import IO

import numpy as np
import pandas as pd

_FORMULA_PREFIXES = ("=", "+", "-", "@")


def write_csv(table: pd.DataFrame, target: str | PathLike[str] | IO[str], header: bool = True) -> None:
    """Write a table as CSV, without its index and with times as ISO 8601 in UTC.

    Args:
        table: The table.
        target: A path, or an open text stream.
        header: Whether to write the column names. Pass False to append further rows to a stream.
    """
    _format_table(table).to_csv(target, index=False, header=header, lineterminator="\r\n")


def format_csv(table: pd.DataFrame) -> str:
    """Return the text that `write_csv` would write for `table`."""
    return _format_table(table).to_csv(index=False, lineterminator="\r\n")


def _format_table(table: pd.DataFrame) -> pd.DataFrame:
    columns = table.reset_index(drop=True).items()
    return pd.DataFrame({_escape_formula(name): _format_column(column) for name, column in columns})


def _format_column(column: pd.Series) -> pd.Series:
    if column.dtype.kind in "biuf":
        return column
    codes, distinct_values = pd.factorize(column)
    if column.dtype.kind == "M":
        cells = list(np.datetime_as_string(distinct_values.to_numpy("datetime64[ns]"), unit="us", timezone="UTC"))
    else:
        cells = [_escape_formula(value) for value in distinct_values]
    # A missing value has the code -1, which selects the empty string at the end.
    return pd.Series(np.array([*cells, ""], dtype=object)[codes])


def _escape_formula(cell: object) -> object:
    """Prefix an apostrophe to text that a spreadsheet would otherwise evaluate as a formula."""
    if isinstance(cell, str) and (cell.lstrip().startswith(_FORMULA_PREFIXES) or cell.startswith(("\t", "\r"))):
        return f"'{cell}"
    return cell
