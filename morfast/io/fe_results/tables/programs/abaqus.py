"""The field output reports of Abaqus/CAE: the annotated `.rpt` format, and the names in it and in the CSV format."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from morfast.errors import InputError
from morfast.io.fe_results.tables.block import ResultTableBlock, TextSheet

REPORT_SIGNATURE = re.compile(r"^ *ODB: .*\n\s*Step: ", re.MULTILINE)
NO_FIELD_OUTPUT_CAUSE = "has no table of field output; in Abaqus/CAE, write it with Report > Field Output"
FACELESS_VARIABLE = re.compile(r"(?:UR?|VR?|AR?|[RC][FM]|S[FMEK])(?:\d|_Magnitude)")
"""The fields that belong to no section point, although a row of a CSV report may name one."""

_SOURCE_HEADERS = {"ODB": "ODB Name", "Step": "Step", "Frame": "Frame"}
# Abaqus/CAE translates these headers in its Chinese and Japanese versions.
_LABEL_HEADERS = {
    "Element Label": "Element|单元|要素",
    "Node Label": "Node|[节结節][点]",
    "IntPt": r"\bInt\b|积分|積分",
}
# A column starts with its variable's name in capitals. The rest may have spaces, as in `S.Max. In-P`.
_VARIABLE_START = re.compile(r"(?<!\S)(?=[A-Z][A-Z0-9_]*(?:[.:]|\s|$))")
_LOCATION = re.compile(r"Loc (?P<number>\d+) ?:(?P<description>.*?)(?: from source (?P<source>\d+))?")
_SCOPE = re.compile(r".* for (?:part|region): (?P<part>[^.]+)\.?(?P<region>.*)")


def normalise_field_name(name: str) -> str:
    """Convert an Abaqus header to a field name: S-S11 to S11, and U-Magnitude to U_Magnitude."""
    match = re.fullmatch(r"([A-Z]+)[-.:](.+)", name)
    if not match:
        return name
    variable, component = match.groups()
    return component if re.fullmatch(r"[A-Z]+\d+", component) else f"{variable}_{component}"


def parse_report(sheet: TextSheet) -> list[ResultTableBlock]:
    """Parse the lines of an annotated report into tables with the columns of a CSV report.

    Raises:
        InputError: If it is not a field output report, or its rows are wrapped.
    """
    # The minima, maxima and totals under a table start with a word.
    is_row = sheet.match_lines(r"^\s*\d+\s")
    is_rule = sheet.match_lines(r"^\s*-{12,}$")
    has_locations = sheet.match_lines(r"@\s?Loc \d")
    header_indices = np.flatnonzero(has_locations[:-1] & is_rule[1:]) - 1
    if not header_indices.size:
        raise InputError(NO_FIELD_OUTPUT_CAUSE, sheet.file)
    preamble = _Preamble()
    blocks: list[ResultTableBlock] = []
    for start, (header_index, stop) in zip(
        [0, *header_indices], pairwise([*header_indices, len(sheet.lines)]), strict=False
    ):
        for line in sheet.lines[start:header_index].filter(~is_row[start:header_index]).to_pylist():
            preamble.update(line.strip())
        line_indices = header_index + np.flatnonzero(is_row[header_index:stop])
        if line_indices.size:
            blocks += _parse_table(sheet, header_index, line_indices, preamble)
        elif has_locations[header_index + 3 : header_index + 5].any():
            raise sheet.create_error(header_index, "the rows are wrapped; set the report's page width to No limit")
    return blocks


class _Preamble:
    """What the lines above a table state: its sources, its section points, and its part and region."""

    def __init__(self) -> None:
        self.sources: list[dict[str, str]] = []
        self.locations: dict[str, re.Match] = {}
        self.scope: dict[str, str] = {}

    def update(self, line: str) -> None:
        name, _, text = line.partition(": ")
        if name == "ODB":
            # A source after the list of locations starts a report that was appended.
            if self.locations:
                self.sources, self.locations = [], {}
            self.sources.append({})
        if name in _SOURCE_HEADERS and self.sources:
            self.sources[-1][_SOURCE_HEADERS[name]] = text.strip()
        elif location := _LOCATION.fullmatch(line):
            self.locations[location["number"]] = location
        elif scope := _SCOPE.fullmatch(line):
            self.scope = {"Part Instance Name": scope["part"], "Section Name": scope["region"]}

    def get_cells(self, location_number: str) -> dict[str, str]:
        """Return the columns that a CSV report would have for the values at a location."""
        location = self.locations.get(location_number)
        source = self.sources[int(location["source"] or 1) - 1 if location else 0]
        section_point = location["description"].partition(" at ")[2] if location else ""
        return source | self.scope | {"Section Point": section_point}


def _parse_table(
    sheet: TextSheet, header_index: int, line_indices: np.ndarray, preamble: _Preamble
) -> Iterator[ResultTableBlock]:
    """Yield a block for each location, which is a section point of one source."""
    label_text, *variables = map(str.strip, _VARIABLE_START.split(sheet.get_line(header_index)))
    label_matches = {header: re.search(pattern, label_text) for header, pattern in _LABEL_HEADERS.items()}
    labels = [
        header for _, header in sorted((match.start(), header) for header, match in label_matches.items() if match)
    ]
    location_numbers = re.findall(r"Loc (\d+)", sheet.get_line(header_index + 1))
    headers = [*labels, *variables]
    if not labels or len(variables) != len(location_numbers) or len(sheet.split_line(line_indices[0])) != len(headers):
        cause = "the headers do not match the rows; write the report with no limit on the page width, or as CSV"
        raise sheet.create_error(header_index, cause)
    table = sheet.parse_block(headers, line_indices, "abaqus")
    for number in dict.fromkeys(location_numbers):
        indices = [index for index, other in enumerate([number] * len(labels) + location_numbers) if other == number]
        block = replace(
            table,
            headers=[headers[index] for index in indices],
            units=[""] * len(indices),
            columns=[table.columns[index] for index in indices],
        )
        for header, cell in preamble.get_cells(number).items():
            block.append_column(header, cell)
        yield block
