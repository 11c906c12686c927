"""CSV output for spreadsheets."""

import csv
import io

import numpy as np
import pandas as pd

from morfast.io.tables.writer import format_csv, write_csv


def test_formulas_are_escaped_and_numbers_are_not():
    table = pd.DataFrame(
        {
            "=name": ["=1+1", " @sum", 'a,"b"\rc', None],
            "value": [-1.5, np.nan, 2, 3],
            "time": pd.to_datetime(["2026-03-01T12:00:00.05", None, None, None]),
        }
    )
    assert list(csv.reader(io.StringIO(format_csv(table), newline=""))) == [
        ["'=name", "value", "time"],
        ["'=1+1", "-1.5", "2026-03-01T12:00:00.050000Z"],
        ["' @sum", "", ""],
        ['a,"b"\rc', "2.0", ""],
        ["", "3.0", ""],
    ]


def test_rows_are_appended_without_a_header():
    stream = io.StringIO(newline="")
    write_csv(pd.DataFrame({"value": [1]}), stream)
    write_csv(pd.DataFrame({"value": [2]}), stream, header=False)
    assert stream.getvalue() == "value\r\n1\r\n2\r\n"
