"""The compiled parser of plain numbers, against Python's `float` and against the reader without it."""

import numpy as np
import pytest
import xarray as xr

import morfast
from morfast.io.loggers.text import batch_reader
from morfast.io.loggers.text.plain_numbers import parse_plain_numbers


def create_number(rng):
    digits = "".join(rng.choice(list("0123456789"), rng.integers(1, 16)))
    split = rng.integers(len(digits) + 1)
    return rng.choice(["", "-"]) + (f"{digits[:split]}.{digits[split:]}" if rng.random() < 0.8 else digits)


@pytest.mark.parametrize(("separator", "decimal", "line_end"), [(",", ".", "\n"), (";", ",", "\r\n")])
def test_every_number_is_rounded_as_by_float(separator, decimal, line_end):
    rng = np.random.default_rng(0)
    rows = [[create_number(rng) for _ in range(3)] for _ in range(1000)]
    lines = [separator.join([row[0], "µ", *row[1:]]) for row in ([x.replace(".", decimal) for x in r] for r in rows)]

    columns = parse_plain_numbers(
        (line_end.join(lines) + line_end).encode(), [True, False, True, True], separator, decimal
    )

    assert columns.numbers.T.tolist() == [[float(cell) for cell in row] for row in rows]
    assert columns.text.decode() == "µ\n" * len(rows)
    assert not columns.has_empty_cell.any()


@pytest.mark.parametrize(
    "content",
    ["1,2", "1\n", "1,2,3\n", "1,-\n", "1,.\n", "1,1e3\n", "1, 2\n", "1,2.3.4\n", "1,2\r3,4\n", f"1,{'9' * 16}\n"],
)
def test_anything_but_plain_numbers_is_rejected(content):
    assert parse_plain_numbers(content.encode(), [True, True], ",", ".") is None


@pytest.mark.parametrize("cell", ["", "NAN", "1e-3", "7.", '"8"'])
def test_a_file_reads_the_same_with_and_without_it(cell, tmp_path, monkeypatch):
    path = tmp_path / "log.csv"
    rows = [f'"2026-03-01 10:00:{second:02}",{second / 8},{cell if second == 30 else -second}' for second in range(60)]
    path.write_text("\n".join(["time,A,B", *rows, ""]))
    datasets = []
    for min_bytes in (0, np.inf):
        monkeypatch.setattr(batch_reader, "MIN_COMPILED_PARSER_BYTES", min_bytes)
        datasets.append(morfast.read(path, "UTC"))

    xr.testing.assert_identical(*datasets)
    assert datasets[0]["A"][-1] == 59 / 8
