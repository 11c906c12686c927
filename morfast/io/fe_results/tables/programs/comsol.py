"""The spreadsheet format of COMSOL's data export: a preamble of `%` lines, the last of which is the header."""

import re

import numpy as np

from morfast.io.fe_results.tables.block import ResultTableBlock, TextSheet
from morfast.io.fe_results.tables.columns import get_column_role, is_header
from morfast.io.tables.dialect import Dialect

SIGNATURE = re.compile(r"\A(?:%.*\n)*% (?:Dimension|Version)[:,;]")

# A header is an expression, its unit and its parameters, as in `solid.sx (N/m^2) @ 2: F=10, t=0.5`. One space may be
# all that separates two headers.
_PARAMETER = r"[^\s,;=]+=[^\s,;\"]+(?: \w+(?=,|\s\s|$))?"
_EXPRESSION = r"(?:[^\s,;\"(]|\([^)]*\))+"
_UNIT = r"\((?:[^()]|\([^()]*\))*\)"
_HEADER = re.compile(rf"{_EXPRESSION}(?: {_UNIT})?(?: @ (?:\d+: )?(?:{_PARAMETER}(?:, {_PARAMETER})*|\d+))?")


def parse_spreadsheet(sheet: TextSheet) -> list[ResultTableBlock]:
    """Parse the lines of an export.

    Raises:
        InputError: If the export is in another of COMSOL's formats, or its header does not match its rows.
    """
    is_comment = sheet.match_lines("^%")
    line_indices = np.flatnonzero(~is_comment & sheet.match_lines(r"\d"))
    if not line_indices.size:
        return []
    header_index = int(np.flatnonzero(is_comment)[-1])
    if header_index > line_indices[0]:
        raise sheet.create_error(header_index, "in COMSOL's data export, set the data format to Spreadsheet")
    separator = next((mark for mark in ";," if mark in sheet.get_line(line_indices[0])), " ")
    sheet = sheet._replace(dialect=Dialect("utf-8", separator, "."))
    header_line = sheet.get_line(header_index).lstrip("% ")
    cell_count = len(sheet.split_line(line_indices[0]))
    candidates = (_HEADER.findall(header_line), re.split(r"\s{2,}|[,;\t]", header_line))
    headers = next((names for names in candidates if len(names) == cell_count), None)
    if headers is None:
        raise sheet.create_error(header_index, f"the header names {len(candidates[0])} of {cell_count} columns")
    if not is_header(headers):
        return []
    block = sheet.parse_block(headers, line_indices, "comsol")
    preamble = "\n".join(sheet.lines[:header_index].to_pylist())
    if length_unit := re.search(r"% Length unit[:,;]\s*(\S+)", preamble):
        block.units = [length_unit[1] if get_column_role(header) in ("x", "y", "z") else "" for header in headers]
    if all(re.search(r"@.*\blambda=", header) for header in headers if "@" in header) and "@" in header_line:
        block.append_column("Case Type", "Mode")
    return [block]
