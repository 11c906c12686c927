"""Splitting of delimited text and of worksheets into blocks: tables that each start with a header."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from morfast.io.fe_results.tables.block import ResultTableBlock, TextSheet
from morfast.io.fe_results.tables.columns import HEADER_KEYWORD_PATTERN, detect_program, get_column_role, is_header
from morfast.io.fe_results.tables.programs import csi, paraview
from morfast.io.tables.cell_parsing import classify_cell

# MIDAS appends the sums of the reactions as a table of their own.
_TITLE_PATTERN = r'^[\s,;"]*(table:|summation of)'
# Empty rows, comments and single text cells hold no results.
_NON_DATA_PATTERN = r'^[\s,;"|]*$|^"?(#|```)|^"?\pL[^,;\t|0-9]*[,;\t|]*$'
_SPREADSHEET_ERROR_PATTERN = r'^"?#(N/A|NV|[A-Z/0]+[!?])'
_TOTAL_PATTERN = r'^"?total\b'
_HEADER_PREFIX_CHARACTERS = "#% "


class _Section(NamedTuple):
    """The lines between two titles."""

    sheet: TextSheet
    title: str


def parse_sheets(sheets: list[TextSheet]) -> list[ResultTableBlock]:
    """Parse the tables of the sheets of one file.

    A CSI program exports its whole database. Beside its tables of results, only those of the geometry are read.
    """
    sections = [section for sheet in sheets for section in _split_sections(sheet)]
    if any(csi.get_result_kind(section.title) for section in sections):
        sections = [section for section in sections if csi.is_known_title(section.title)]
    return [block for section in sections for block in _parse_section(section)]


def _split_sections(sheet: TextSheet) -> Iterator[_Section]:
    title_indices = np.flatnonzero(sheet.match_lines(_TITLE_PATTERN)).tolist()
    for title_index, stop in pairwise([-1, *title_indices, len(sheet.lines)]):
        title = csi.parse_title(sheet.get_line(title_index)) if title_index >= 0 else ""
        indices = slice(title_index + 1, stop)
        yield _Section(sheet._replace(lines=sheet.lines[indices], line_numbers=sheet.line_numbers[indices]), title)


def _parse_section(section: _Section) -> Iterator[ResultTableBlock]:
    sheet = section.sheet
    is_data = ~sheet.match_lines(_NON_DATA_PATTERN) | sheet.match_lines(_SPREADSHEET_ERROR_PATTERN)
    is_total = sheet.match_lines(_TOTAL_PATTERN)
    is_csi_table = csi.is_known_title(section.title)
    header_indices = _find_repeated_header(sheet, is_data) if is_csi_table else _find_header_indices(sheet)
    for header_index, stop in pairwise([*header_indices, len(sheet.lines)]):
        line_indices = header_index + 1 + np.flatnonzero(is_data[header_index + 1 : stop])
        units = sheet.split_line(line_indices[0]) if line_indices.size else []
        if any(classify_cell(cell) == "number" for cell in units):
            units = []
        else:
            line_indices = line_indices[1:]
        if not line_indices.size:
            continue
        headers = _split_header(sheet, header_index, line_indices[0])
        totals = [index for index in line_indices[is_total[line_indices]] if _is_sum(headers, sheet.split_line(index))]
        line_indices = line_indices[~np.isin(line_indices, totals)]
        if not line_indices.size:
            continue
        block = sheet.parse_block(headers, line_indices, "csi" if is_csi_table else detect_program(headers))
        block.units = (units + block.units)[: len(headers)]
        block.title = section.title
        if block.program == "paraview":
            block.headers = paraview.rename_components(headers)
        yield block


def _is_sum(headers: list[str], cells: list[str]) -> bool:
    """Return whether a row that starts with "Total" sums the others, as opposed to being a load case of that name."""
    roles = [get_column_role(header) for header in headers]
    if roles[0] != "event":
        return True
    point_indices = [index for index, role in enumerate(roles) if role in ("node", "element", "member", "x")]
    if not point_indices:
        return cells[0].casefold().rstrip(":") == "total"
    return not all(index < len(cells) and cells[index] for index in point_indices)


def _find_repeated_header(sheet: TextSheet, is_data: np.ndarray) -> list[int]:
    """Return the index of the first row of a sheet, and of every row that repeats it."""
    if not is_data.any():
        return []
    return np.flatnonzero(sheet.match_lines(rf"^\Q{sheet.get_line(int(is_data.argmax()))}\E$")).tolist()


def _find_header_indices(sheet: TextSheet) -> list[int]:
    separator = "[ \t]" if sheet.dialect.separator == " " else re.escape(sheet.dialect.separator)
    optional_unit = r"(\([^)]*\)|\[[^]]*\])?"
    pattern = rf'(^|{separator})[ "#%]*({HEADER_KEYWORD_PATTERN})[ "]*{optional_unit}[ "]*({separator}|$)'
    candidates = np.flatnonzero(sheet.match_lines(pattern)).tolist()
    return [index for index in candidates if is_header(sheet.split_line(index))]


def _split_header(sheet: TextSheet, header_index: int, first_row_index: int) -> list[str]:
    """Split a header. Under whitespace its names may contain spaces, so it must give one name for each cell."""
    if sheet.dialect.separator != " ":
        return [header.lstrip(_HEADER_PREFIX_CHARACTERS) for header in sheet.split_line(header_index)]
    column_count = len(sheet.split_line(first_row_index))
    line = sheet.get_line(header_index).lstrip(_HEADER_PREFIX_CHARACTERS)
    words = sheet.dialect.split_line(line)
    widely_spaced_names = re.split(r"\s{2,}|\t", line)
    words_with_units = re.findall(r"\S+(?: [\[(]\S*[\])])?", line)
    for names in (words, widely_spaced_names, words_with_units):
        if len(names) == column_count:
            return names
    cause = f"whitespace separates {column_count} cells under {len(words)} names; save the table with commas or tabs"
    raise sheet.create_error(header_index, cause)
