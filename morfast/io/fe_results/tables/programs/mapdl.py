"""The listings of Ansys MAPDL: PRNSOL, PRESOL, PRRSOL, PRETAB and NLIST, with or without their page headers."""

import re
from collections import defaultdict
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from morfast.io.fe_results.tables.block import ResultTableBlock, TextSheet
from morfast.io.tables.dialect import Dialect

LISTING_SIGNATURE = re.compile(
    r"^ *(?:\*{5} POST1 .*LISTING|PRINT (?P<item>\w+) .* PER (?:NODE|ELEMENT)|LIST ALL SELECTED NODES)", re.MULTILINE
)

_ROW_PATTERN = r"^\s*\d+(\s+|\s*-)([-.]?\d|\*|NaN)"
_HEADER = re.compile(r"(?:NODE|ELEM)(?:\s+[A-Z]\S*)+")
_STATEMENTS = {
    "Step": re.compile(r"LOAD STEP=\s*(\d+)"),
    "Substep": re.compile(r"SUBSTEP=\s*(\d+)"),
    "Case": re.compile(r"LOAD CASE=\s*(\d+)"),
    "Case Type": re.compile(r"^(FREQ|FACT)\w*\s*="),
    "Element": re.compile(r"^ELEMENT=\s*(\d+)"),
    "element_type": re.compile(r"^ELEMENT=\s*\d+\s+([A-Z]+)"),
    "Material Name": re.compile(r"FOR (MATERIAL\s+\d+)"),
    "face": re.compile(r"^SHELL .*RESULTS (?:ARE AT|FOR) (TOP/BOT|TOP|MID|BOT)"),
    "axes": re.compile(r"^THE FOLLOWING .* ARE IN (?:THE )?(\w+)"),
}
"""What the lines above the rows state. The capitalised ones become columns."""
_ANY_STATEMENT = re.compile("|".join(pattern.pattern for pattern in _STATEMENTS.values()))
_TENSOR_COMPONENTS = ("X", "Y", "Z", "XY", "YZ", "XZ")
_PRINCIPAL_COMPONENTS = ("1", "2", "3", "INT", "EQV")


class _Page(NamedTuple):
    """Consecutive rows, the number of the command that listed them, and the statements above them."""

    line_indices: np.ndarray
    command: int
    statements: dict[str, str]


def parse_listing(sheet: TextSheet) -> list[ResultTableBlock]:
    """Parse the lines of a file of listings. The pages that share their headers make one table.

    Raises:
        InputError: If a row is malformed, or the listing does not show what its columns or its repeated nodes are.
    """
    pages_by_table: dict[tuple[str, str], list[_Page]] = defaultdict(list)
    is_row = sheet.match_lines(_ROW_PATTERN)
    text_indices = np.flatnonzero(~is_row & sheet.match_lines(r"\S")).tolist()
    statements: dict[str, str] = {}
    header = item = ""
    is_listing = False
    command = 0
    stops = [*text_indices[1:], len(sheet.lines)]
    for index, stop, text in zip(text_indices, stops, sheet.lines.take(text_indices).to_pylist(), strict=True):
        line = text.strip()
        header = ""
        if title := LISTING_SIGNATURE.match(line):
            if re.search(r"DSYS=\s*[1-9]", line):
                raise sheet.create_error(index, "the nodes are not in global Cartesian axes; list them with DSYS,0")
            is_listing = True
            item = title["item"] or ""
            command += bool(item)
            # A page may break inside an element.
            statements = {name: cell for name, cell in statements.items() if name.lower().startswith("element")}
            if item or "ELEMENT NODAL" not in line:
                statements = {}
        elif line.startswith("LIST "):
            is_listing = False
        elif _HEADER.fullmatch(line):
            header = text
        elif _ANY_STATEMENT.search(line):
            matches = {name: pattern.search(line) for name, pattern in _STATEMENTS.items()}
            statements = statements | {name: " ".join(match[1].split()) for name, match in matches.items() if match}
        elif 0 < index < len(is_row) - 1 and is_row[index - 1] and is_row[index + 1] and is_listing:
            raise sheet.create_error(index, f"{line[:40]!r} is not a row of numbers")
        line_indices = index + np.flatnonzero(is_row[index:stop])
        if not is_listing or not line_indices.size:
            continue
        if title:
            header = _infer_header(sheet, item, line_indices[0])
        if header:
            pages_by_table[header, statements.get("axes", "")].append(_Page(line_indices, command, statements))
    return [_join_pages(sheet, header, axes, pages) for (header, axes), pages in pages_by_table.items()]


def _separate_numbers(lines: pa.Array) -> pa.Array:
    """Split numbers that run together, and restore the E that Fortran drops from an exponent of three digits."""
    lines = pc.replace_substring_regex(lines, r"(\.\d+)([-+]\d{3})(\s|-|$)", r"\1E\2\3")
    return pc.replace_substring_regex(lines, r"([\d.*])-", r"\1 -")


def _infer_header(sheet: TextSheet, item: str, line_index: int) -> str:
    """Return the header of a listing that was written without one, from its item and its number of columns."""
    value_count = len(_separate_numbers(sheet.lines[line_index : line_index + 1])[0].as_py().split()) - 1
    components: dict[int, tuple[str, ...]] = {}
    if item in ("U", "ROT"):
        components = {4: ("X", "Y", "Z", "SUM")}
    elif re.fullmatch(r"S|EP[A-Z]{2}", item):
        components = {5: _PRINCIPAL_COMPONENTS, 6: _TENSOR_COMPONENTS, 7: (*_TENSOR_COMPONENTS, "EQV")}
    if value_count not in components:
        raise sheet.create_error(line_index, "the listing does not name its columns; write it with /HEADER,DEFA")
    return " ".join(["NODE", *(item + component for component in components[value_count])])


def _join_pages(sheet: TextSheet, header: str, axes: str, pages: list[_Page]) -> ResultTableBlock:
    line_indices = np.concatenate([page.line_indices for page in pages])
    page_indices = np.repeat(np.arange(len(pages)), [len(page.line_indices) for page in pages])
    block = _parse_rows(sheet, header, line_indices)
    if "X" in block.headers:
        # The angles of NLIST are no results.
        block.headers = [name if name in ("NODE", "X", "Y", "Z") else "" for name in block.headers]
    statements = pd.DataFrame([page.statements | {"command": str(page.command)} for page in pages]).fillna("")
    if "Case Type" in statements:
        statements["Case Type"] = np.where(statements["Case Type"] == "", "", "Mode")
    has_faces = "face" in statements and not re.match(r"U|ROT|[FM][XYZ]", block.headers[1])
    for name in filter(str.istitle, statements):
        block.append_column(name, pa.array(statements[name].tolist(), pa.string()).take(page_indices))
    if has_faces:
        _append_faces(block, statements, page_indices)
    if axes:
        block.field_attributes = {"axes": "global"} if axes == "GLOBAL" else {"axes": "local", "axes_rule": "unknown"}
    return block


def _parse_rows(sheet: TextSheet, header: str, line_indices: np.ndarray) -> ResultTableBlock:
    names = header.split()
    original_lines = sheet.lines.take(line_indices)
    lines = pc.replace_substring_regex(pc.utf8_trim_whitespace(_separate_numbers(original_lines)), r"\s+", "\t")
    is_short = pc.less(pc.count_substring(lines, "\t"), len(names) - 1)
    aligned = [_align_cells(line, header) for line in original_lines.filter(is_short).to_pylist()]
    lines = pc.replace_with_mask(lines, is_short, pa.array(aligned, lines.type))
    rows = TextSheet(sheet.file, lines, Dialect("utf-8", "\t", "."), line_indices + 1)
    return rows.parse_block(names, np.arange(len(lines)), "mapdl")


def _align_cells(line: str, header: str) -> str:
    """Put each number of a row with blank cells, such as a reaction's, under the nearest name of the header."""
    name_centres = np.array([sum(name.span()) / 2 for name in re.finditer(r"\S+", header)])
    node, *numbers = re.finditer(r"-?[^\s-]+(?:(?<=E)-\d+)?", line)
    cells = [node[0]] + [""] * (len(name_centres) - 1)
    for number in numbers:
        # Two numbers in one cell are reported as not being a number.
        cells[1 + np.abs(name_centres[1:] - sum(number.span()) / 2).argmin()] += f" {number[0]}"
    return "\t".join(cells)


def _append_faces(block: ResultTableBlock, statements: pd.DataFrame, page_indices: np.ndarray) -> None:
    """Add the face of each row. With both faces listed, a node of a shell has a row for the top and one for the bottom.

    PRNSOL lists them in turn, and once for each side of a fold. PRESOL lists all nodes of an element for each face.
    """
    faces = statements["face"].to_numpy(object)[page_indices]
    section_codes = statements.groupby(list(statements)).ngroup().to_numpy()[page_indices]
    nodes = pd.Series(section_codes).groupby([section_codes, block.columns[0].dictionary_encode().indices.to_numpy()])
    row_counts = nodes.transform("size").to_numpy()
    occurrences = nodes.cumcount().to_numpy()
    is_paired = (faces == "TOP/BOT") & (row_counts > 1)
    if "element_type" in statements:
        is_paired &= (statements["element_type"] == "SHELL").to_numpy()[page_indices]
    if (is_ambiguous := is_paired & (row_counts % 2 == 1)).any():
        cause = "this node has neither one row nor two; list one face at a time, with /GRAPHICS,FULL and SHELL"
        raise block.create_error(int(is_ambiguous.argmax()), cause)
    is_bottom = occurrences >= row_counts // 2 if "Element" in statements else occurrences % 2 == 1
    faces = np.where(faces == "TOP/BOT", np.where(is_paired, np.where(is_bottom, "BOT", "TOP"), ""), faces)
    block.append_column("Section Point", pa.array(faces, pa.string()))
    if "Element" not in statements and (is_paired & (row_counts > 2)).any():
        sides = np.strings.add("side", (occurrences // 2 + 1).astype(str))
        block.append_column("Section Name", pa.array(sides, pa.string()))
