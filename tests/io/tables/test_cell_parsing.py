"""Classification of cells, and parsing of numbers with and without units."""

import pyarrow as pa
import pytest

from morfast import InputError
from morfast.io.tables.cell_parsing import classify_cell, classify_row, detect_decimal_mark, is_unit, parse_numbers
from morfast.io.tables.unit_suffixes import detect_unit_suffix, parse_numbers_with_unit

CELLS_BY_KIND = {
    "blank": ["", "#N/A", "--"],
    "number": ["1", "-1.5e3", "1.234,5", "(12)", "NAN"],
    "timestamp": ["10:30", "14.03.2026", "14 March 2026", "20260314T1030"],
    "text": ["S1", "12 mm", "Date Time, GMT+01:00"],
}


def create_row_error(row, cause):
    return InputError(cause, location=f"row {row}")


@pytest.mark.parametrize(("kind", "cells"), CELLS_BY_KIND.items())
def test_cells_are_classified(kind, cells):
    assert [classify_cell(cell) for cell in cells] == [kind] * len(cells)
    assert classify_row(cells) == (kind,) * len(cells)


@pytest.mark.parametrize(
    ("cell", "expected"),
    [("µm/m", True), ("m/s²", True), ("°C", True), ("[x]", True), ("counts", True), ("-3", False), ("Load", False)],
)
def test_units_are_recognised(cell, expected):
    assert is_unit(cell) == expected


@pytest.mark.parametrize(
    ("cells", "expected_mark"),
    [(["1.5"], "."), (["1,5", "1,234"], ","), (["0,123"], ","), (["1.234,5"], ","), (["1,234", "12", "a,b"], None)],
)
def test_decimal_mark_comes_from_unambiguous_numbers(cells, expected_mark):
    assert detect_decimal_mark(cells) == expected_mark


@pytest.mark.parametrize(
    ("cell", "decimal", "expected_value"),
    [
        (" -1.5e3 ", None, -1500),
        ("1,234.5", None, 1234.5),
        ("1.234,5", None, 1234.5),
        ("1'234.5", None, 1234.5),
        ("1\u00a0234,5", None, 1234.5),
        ("(12.5)", None, -12.5),
        ("12.5-", None, -12.5),
        ("−5", None, -5),
        ("１２", None, 12),
        ("1.5D+02", None, 150),
        ("1,234", ".", 1234),
        ("1,234", ",", 1.234),
        ("1,234", None, None),
        ("OVER", ".", None),
        (None, ".", None),
    ],
)
def test_number_is_parsed(cell, decimal, expected_value):
    assert parse_numbers(pa.array([cell], pa.string()), decimal).to_pylist() == [expected_value]


def test_column_overrides_the_assumed_decimal_mark():
    assert parse_numbers(pa.array(["1,5", "1,234", "1,5"]), ".").to_pylist() == [1.5, 1.234, 1.5]


@pytest.mark.parametrize(
    ("cells", "expected_unit"), [(["1 mm", "", "2.5 mm"], "mm"), (["5%"], "%"), (["1A", "2A"], ""), (["1 mm", "2"], "")]
)
def test_unit_suffix_is_detected_if_most_cells_have_one(cells, expected_unit):
    assert detect_unit_suffix(pa.array(cells)) == expected_unit


def test_unit_suffix_is_removed():
    values = parse_numbers_with_unit("mm", pa.array(["1,5 mm", "2", "OVER"]), None, create_row_error)
    assert values.to_pylist() == [1.5, 2, None]


def test_different_unit_suffix_is_rejected():
    with pytest.raises(InputError, match="row 1: '2 m' is in a column of mm"):
        parse_numbers_with_unit("mm", pa.array(["1 mm", "2 m"]), ".", create_row_error)
