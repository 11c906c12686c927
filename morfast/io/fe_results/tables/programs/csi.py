"""The tables of SAP2000, ETABS, SAFE and CSiBridge: their titles, and the `name=value` text format."""

import re
from itertools import pairwise

import numpy as np
import pyarrow as pa

from morfast.io.fe_results.tables.block import ResultTableBlock, TextSheet
from morfast.names import normalise_name

TEXT_SIGNATURE = re.compile(r'^TABLE: +".*"\s+\w+=', re.MULTILINE)

RESULT_TITLE_PATTERNS = {
    "frame": r"element(?:forces|stresses)(?:frame|beam|column|brace)s?|(?:beam|column|brace)forces",
    "shell": r"(?:element(?:forces|stresses|strains)area\w*|shell(?:forces|stresses|strains))",
    "solid": r"element(?:stresses|strains)solids?",
    "girder": r"bridgeobject(?:girder)?(?:forces|stresses)",
    "joint": r"jointdisplacements(?:absolute)?",
    "link": r"element(?:forces|deformations)links?|link(?:forces|deformations)",
    "reaction": r"jointreactions",
    "velocity": r"jointvelocities(?:absolute)?",
    "acceleration": r"jointaccelerations(?:absolute)?",
}
"""For each kind of results, the pattern of its tables' normalised titles."""

_GEOMETRY_TITLE = re.compile(
    r"jointcoordinates|objectsandelementsjoints|(?:point|beam|column|brace|frame|link)objectconnectivity"
    r"|connectivity(?:frame|link|area)|arealocalaxesassignments\w*|areaassignmentslocalaxes|shellassignmentslocalaxes"
)
_ASSIGNMENT = re.compile(r'(\w+)=(?:"([^"]*)"|(\S*))')
_TEXT_UNITS = {
    r"Global[XYZ]|XorR|[YZ]|Station|(?:Girder)?Dist(?:ance)?|U[123]": "{length}",
    r"P|V[23]|F[123]": "{force}",
    r"T|M[123]": "{force}-{length}",
    r"R[123]": "rad",
    r"F(?:\d\d|Max|Min|VM)|V(?:\d\d|Max)": "{force}/{length}",
    r"M(?:\d\d|Max|Min)": "{force}-{length}/{length}",
    r"S(?:\d\d|Max|Mid|Min|VM)(?:Top|Bot|Avg)?": "{force}/{length}2",
}
"""The unit of each column, which the text format gives only as the model's units of force and length."""


def parse_title(line: str) -> str:
    """Return the normalised title in a `line` such as `TABLE:  Joint Coordinates`."""
    return normalise_name(line.partition(":")[2])


def get_result_kind(title: str) -> str:
    """Return the key of `RESULT_TITLE_PATTERNS` that the normalised `title` matches, or ""."""
    return next((kind for kind, pattern in RESULT_TITLE_PATTERNS.items() if re.fullmatch(pattern, title)), "")


def is_geometry_title(title: str) -> bool:
    """Return whether the table with the normalised `title` gives positions, connectivity or local axes."""
    return bool(_GEOMETRY_TITLE.fullmatch(title))


def is_known_title(title: str) -> bool:
    """Return whether the table with the normalised `title` holds results or geometry."""
    return bool(get_result_kind(title)) or is_geometry_title(title)


def parse_text(sheet: TextSheet) -> list[ResultTableBlock]:
    """Parse the tables of results and of geometry in the lines of an `.s2k` file."""
    unit_lines = sheet.lines.filter(sheet.match_lines('CurrUnits="')).to_pylist()
    model_units = re.search(r'CurrUnits="(?P<force>\w+), *(?P<length>\w+)', "".join(unit_lines))
    blocks = []
    for start, stop in pairwise([*np.flatnonzero(sheet.match_lines(r"^\s*TABLE:")), len(sheet.lines)]):
        title = parse_title(sheet.get_line(start))
        rows = _parse_rows(sheet, start + 1, stop) if is_known_title(title) else {}
        if not rows:
            continue
        # A row omits the cells that are blank.
        headers = list({header: None for row in rows.values() for header in row})
        columns = [pa.array([row.get(header, "") for row in rows.values()], pa.string()) for header in headers]
        has_units = model_units and get_result_kind(title) not in ("velocity", "acceleration")
        units = [_get_unit(header, model_units.groupdict()) if model_units and has_units else "" for header in headers]
        decimal = "," if any(re.search(r"=-?\d+,\d", line) for line in sheet.lines[start:stop].to_pylist()) else "."
        blocks.append(ResultTableBlock(sheet.file, headers, units, columns, np.array([*rows]), decimal, "csi", title))
    return blocks


def _parse_rows(sheet: TextSheet, start: int, stop: int) -> dict[int, dict[str, str]]:
    """Return the cells of each row by its line number. A line that ends with an underscore is continued."""
    rows: dict[int, dict[str, str]] = {}
    row: dict[str, str] = {}
    for line_number, line in enumerate(sheet.lines[start:stop].to_pylist(), start + 1):
        cells = {name: quoted or unquoted for name, quoted, unquoted in _ASSIGNMENT.findall(line)}
        if cells and not row:
            rows[line_number] = row
        row.update(cells)
        if not line.endswith(" _"):
            row = {}
    return rows


def _get_unit(header: str, model_units: dict[str, str]) -> str:
    templates = (template for pattern, template in _TEXT_UNITS.items() if re.fullmatch(pattern, header))
    return next(templates, "").format(**model_units)
