"""Reading of a text file or a workbook into tables, with the parser that its content calls for."""

import io
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from morfast.errors import InputError
from morfast.files import decode_text
from morfast.io.fe_results.tables import delimited
from morfast.io.fe_results.tables.block import WHITESPACE_DIALECT, ResultTableBlock, create_sheet
from morfast.io.fe_results.tables.programs import abaqus, comsol, csi, mapdl
from morfast.io.tables.dialect import Dialect, detect_dialect, split_lines
from morfast.io.tables.workbooks import WORKBOOK_SIGNATURES, read_sheets

MAX_FILE_BYTES = 2 * 10**9
SAMPLE_CHARACTERS = 2**18

_REPORT_PARSERS = (
    (abaqus.REPORT_SIGNATURE, abaqus.parse_report),
    (mapdl.LISTING_SIGNATURE, mapdl.parse_listing),
    (csi.TEXT_SIGNATURE, csi.parse_text),
    (comsol.SIGNATURE, comsol.parse_spreadsheet),
)
"""The text formats that are not delimited tables, each with a pattern that the start of such a file contains."""


def read_table_blocks(file: Path, encoding: str | None = None) -> list[ResultTableBlock]:
    """Read every table of a file.

    Args:
        file: A text file or a workbook.
        encoding: The codec of a text file, or None to detect it.

    Raises:
        InputError: If the file is too large, cannot be decoded or contains no table.
    """
    if file.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"a table may be at most {MAX_FILE_BYTES // 10**9} GB; split it, or use Zarr or Exodus", file)
    with file.open("rb") as stream:
        is_workbook = stream.read(max(map(len, WORKBOOK_SIGNATURES))).startswith(WORKBOOK_SIGNATURES)
    blocks = _read_workbook(file) if is_workbook else _read_text(file, encoding)
    # The X of an XY report is a time or a strain, which must not be taken for a coordinate.
    if file.suffix.lower() == ".rpt" and not any(block.program == "abaqus" for block in blocks):
        raise InputError(abaqus.NO_FIELD_OUTPUT_CAUSE, file)
    if not blocks:
        raise InputError("found no rows under a header that names the node, the load case or x and y", file)
    return blocks


def _read_workbook(file: Path) -> list[ResultTableBlock]:
    sheets = [
        create_sheet(file, pa.array(["\t".join(row) for row in rows], pa.large_string()), Dialect("utf-8", "\t", "."))
        for _, rows in read_sheets(io.BytesIO(file.read_bytes()), file)
    ]
    return delimited.parse_sheets(sheets)


def _read_text(file: Path, encoding: str | None) -> list[ResultTableBlock]:
    text = decode_text(file.read_bytes(), file, encoding).lstrip("\ufeff").rstrip("\0\x1a")
    sample = "\n".join(split_lines(text[:SAMPLE_CHARACTERS]))
    line_ending = "\n" if "\n" in text else "\r"
    lines = pc.split_pattern(pa.array([text], pa.large_string()), line_ending).values
    # A file may be gigabytes long, so each copy of it is released as soon as the next exists.
    del text
    lines = pc.utf8_rtrim(lines, " \r")
    for signature, parse_report in _REPORT_PARSERS:
        if signature.search(sample):
            return parse_report(create_sheet(file, lines, WHITESPACE_DIALECT))
    dialect, _ = detect_dialect(sample.encode(), file, "utf-8")
    lines = pc.utf8_ltrim(lines, " \r")
    return delimited.parse_sheets([create_sheet(file, lines, dialect)])
