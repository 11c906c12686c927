"""Numbers that are followed by their unit in the same cell, such as "12.3 mm", as dashboards export them."""

import re
from collections.abc import Callable
from statistics import mode

import pyarrow as pa
import pyarrow.compute as pc

from morfast.errors import InputError
from morfast.io.tables.cell_parsing import classify_cell, is_unit, parse_numbers

SUFFIX_SAMPLE_SIZE = 25

# A space is required except before % and °, because "1A" and "2m" are more often labels than quantities.
_QUANTITY = re.compile(r"(?P<number>.{0,40}\d)(?:\s|(?=[%°]))(?P<unit>[^\s\d(\[-]\S{0,15})")


def extract_unit_suffix(cell: str) -> str:
    """Return the unit that follows the number in `cell`, or "" if the cell is not a number with a unit."""
    match = _QUANTITY.fullmatch(cell.strip())
    if match and is_unit(match["unit"]) and classify_cell(match["number"]) == "number":
        return match["unit"]
    return ""


def detect_unit_suffix(cells: pa.Array) -> str:
    """Return the most frequent unit suffix in the first cells of a column, or "" unless most of them have one."""
    if not pa.types.is_string(cells.type):
        return ""
    sample = cells.drop_null()[:SUFFIX_SAMPLE_SIZE].to_pylist()
    suffixes = [extract_unit_suffix(cell) for cell in sample if classify_cell(cell.strip()) != "blank"]
    units = list(filter(None, suffixes))
    return mode(units) if 2 * len(units) > len(suffixes) else ""


def parse_numbers_with_unit(
    unit: str, cells: pa.Array, decimal: str | None, create_error: Callable[[int, str], InputError]
) -> pa.Array:
    """Parse a column of numbers that are followed by `unit`.

    Args:
        unit: The suffix to remove.
        cells: The text, shape (row,).
        decimal: The decimal mark to assume if the cells do not show theirs, or None if it is unknown.
        create_error: Builds the exception from a row index and a cause.

    Returns:
        The values as float64, shape (row,), with null where a cell is not a number.

    Raises:
        InputError: If a cell has another unit. A dashboard that rescales values has also rounded them, so they are
            not converted.
    """
    numbers = pc.replace_substring_regex(cells, rf"{re.escape(unit)}\s*$", "")
    values = parse_numbers(numbers, decimal)
    unparsed_cells = pc.unique(cells.filter(values.is_null()).drop_null()).to_pylist()
    mismatched_cell = next(filter(extract_unit_suffix, unparsed_cells), None)
    if mismatched_cell is not None:
        cause = f"{mismatched_cell.strip()!r} is in a column of {unit}; export the numbers without formatting"
        raise create_error(pc.index(cells, mismatched_cell).as_py(), cause)
    return values
