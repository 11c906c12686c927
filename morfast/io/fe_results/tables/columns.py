"""The meaning of the column headers in result tables."""

import re
from functools import lru_cache
from typing import NamedTuple

from morfast.io.fe_results.tables.block import Program
from morfast.io.tables.cell_parsing import classify_cell
from morfast.names import normalise_name
from morfast.signals.units import is_known_unit

_ID_SUFFIX = "(?:label|number|id|no|nr|index)?"
ROLE_PATTERNS = {
    "node": rf"(?:node|point|joint|knoten){_ID_SUFFIX}|nid|id|nodnr",
    "element": rf"(?:element|elem|cell){_ID_SUFFIX}|(?:area|shell|solid)elem(?:ent)?|eid",
    "member": rf"(?:member|beam|bar|girder|link|stab){_ID_SUFFIX}",
    "event": (
        "(?:event|case|loadcase|lastfall|outputcase|lc|combo|combination|snapshot|step|substep|loadstep|frame|set)"
        rf"{_ID_SUFFIX}|stepnum|increment|time|timestep|loadcasecombo"
    ),
    "variant": "variant",
    "run": "odbname",
    "part": "partinstancename|instance",
    "region": "sectionname|materialname",
    "face": "sectionpoint|sectionposition",
    "station": "station",
    "case_type": "casetype|steptype",
    # Rows for one point, element and event are averaged if they differ in these columns.
    "sample": "intpt|integrationpoint",
    "area": "area",
    "element_station": "elemstation",
    "field": "field|variable|component|quantity",
    "value": "value",
    "unit": "units?",
    "ignored": "frameelem|coordsys|coordtype|shelltype|specialjt|guid|unnamed[0-9]*|index|vtk.*|",
    "x": "globalx|x(?:location|coord|coordinate|orr)?|coordx|(?:coord)?coor1|points0",
    "y": "globaly|y(?:location|coord|coordinate|orr)?|coordy|(?:coord)?coor2|points1",
    "z": "globalz|z(?:location|coord|coordinate|orr)?|coordz|(?:coord)?coor3|points2",
}
"""For each role of a column, the pattern that its normalised header matches."""

PROGRAM_HEADERS: list[tuple[Program, set[str]]] = [
    ("csi", {"outputcase"}),
    ("csi", {"loadcasecombo"}),
    ("abaqus", {"nodelabel"}),
    ("abaqus", {"elementlabel"}),
    ("mechanical", {"nodenumber"}),
    ("mechanical", {"elementnumber"}),
    ("paraview", {"points0"}),
    ("midas", {"elem", "load"}),
]
"""The normalised headers that together mark a table of each program."""

HEADER_KEYWORD_PATTERN = (
    r"(node|point|joint|knoten|elem|cell|event|case|load|lastfall|output|time|step|station|member|x|global)"
    r"[a-z0 _:./-]{0,12}|[ne]?id|lc"
)
"""A vectorised pre-filter for the lines that `is_header` is then called on."""

_KEY_ROLES = ("node", "element", "event", "station", "x")
_UNIT_SPELLINGS = {"Radians": "rad", "Kip": "kip", "Kgf": "kgf", "Tonf": "tf", "tonf": "tf", "Lb": "lbf"}
_NAME_WITH_UNIT = re.compile(r"(.*?\S)\s*[(\[（]([^()\[\]]*)[)\]）]")
_LOAD_CASE_NAME = re.compile(r"(?:event|case|load|loadcase|lc|step|snapshot|unit|pos|position)\d+")
_NUMBERED_LABEL = r"(?i:(?:event|load[ _]?case|case|load|lc|step|node|point)[ _]?)?\d+"
_WIDE_HEADER_PATTERNS = (
    re.compile(rf"(?P<field>.+?)[ _:.-]+(?P<label>{_NUMBERED_LABEL})"),
    re.compile(rf"(?P<label>{_NUMBERED_LABEL})[ _:.-]+(?P<field>.+)"),
)
_COMPONENT_NUMBER = re.compile(r"[123]{1,2}")
FACE_NAMES = {"top": "top", "middle": "middle", "mid": "middle", "bottom": "bottom", "bot": "bottom"}
_ABAQUS_FACES = {"SNEG": "bottom", "SPOS": "top", "Mid, (": "middle"}


class ResultHeader(NamedTuple):
    """A column header, split into its name and its unit, which is "" if none is stated."""

    name: str
    unit: str


class WideHeader(NamedTuple):
    """A header of a wide table, split into the field and the label of the event or point."""

    field: str
    label: str


@lru_cache(maxsize=2**12)
def get_column_role(header: str) -> str | None:
    """Return the key of `ROLE_PATTERNS` that `header` matches, or None for a column that may hold results."""
    key = normalise_name(parse_header(header).name)
    return next((role for role, pattern in ROLE_PATTERNS.items() if re.fullmatch(pattern, key)), None)


def detect_program(headers: list[str]) -> Program:
    """Return the program that writes a table with these `headers`, or "" if they are typical of none."""
    names = set(map(normalise_name, headers))
    return next((program for program, marks in PROGRAM_HEADERS if marks <= names), "")


def is_header(cells: list[str]) -> bool:
    """Return whether the cells of a line are the header of a result table."""
    if not any(get_column_role(cell) in _KEY_ROLES or cell.casefold() == "member" for cell in cells):
        return False
    # A data row may have a load case named "Load case" or "X", but it then starts with a number or has a decimal one.
    non_empty = [cell for cell in cells if cell]
    numbers = [cell for cell in non_empty if classify_cell(cell) == "number"]
    return len(non_empty) > 1 and non_empty[0] not in numbers and all(cell.isdigit() for cell in numbers)


def parse_header(header: str, default_unit: str = "") -> ResultHeader:
    """Split a header into its name and its unit.

    Args:
        header: The text, which may end with a unit in brackets. Other text in brackets is part of the name.
        default_unit: The unit to use if the header has no brackets, such as that of a row of units.
    """
    match = _NAME_WITH_UNIT.fullmatch(header)
    if not match:
        return ResultHeader(header, normalise_unit(default_unit.strip("[]()")))
    unit = normalise_unit(match[2])
    # Abaqus marks an absolute value with (a), and MIDAS a fibre with (+y). Neither is a unit of time.
    if unit and (re.fullmatch(r"a|[-+].*", unit) or not is_known_unit(unit)):
        return ResultHeader(header, "")
    return ResultHeader(match[1], unit)


def normalise_unit(unit: str) -> str:
    """Convert SAP2000's unit notation, such as KN-m for kN·m. Placeholders for no unit become ""."""
    for spelling, symbol in _UNIT_SPELLINGS.items():
        unit = re.sub(rf"\b{spelling}(?=s?\b)", symbol, unit)
    unit = re.sub(r"(?<=[A-Za-z])[-·](?=[A-Za-z])", "*", unit)
    return "" if unit.lower() in ("-", "text", "unitless", "yes/no") else unit


def format_face_suffix(cell: str) -> str:
    """Convert a face or an Abaqus section point to the suffix of a field name, such as _top or _layer2_bottom."""
    suffix = ""
    layer = re.search(r"Layer = (\d+)", cell)
    if layer and "composite" in cell:
        suffix += f"_layer{layer[1]}"
    faces = [face for abaqus_face, face in _ABAQUS_FACES.items() if abaqus_face in cell]
    name = faces[0] if faces else normalise_name(cell.rpartition(":")[2].replace("= -", "minus"))
    if name:
        suffix += f"_{FACE_NAMES.get(name, name)}"
    return suffix


def parse_wide_headers(names: list[str], default_field: str) -> list[WideHeader] | None:
    """Split the headers of a wide table, such as w@LC1, Mx_12 or LC1, into fields and labels.

    Args:
        names: The headers of all result columns, without units.
        default_field: The field of headers that consist of a label only.

    Returns:
        One entry per header, or None if the headers are just field names.
    """
    if all("@" in name for name in names):
        partitions = [name.rpartition("@") for name in names]
        return [WideHeader(field.strip(), label.strip()) for field, _, label in partitions]
    if all(name.isdigit() or _LOAD_CASE_NAME.fullmatch(normalise_name(name)) for name in names):
        return [WideHeader(default_field, name) for name in names]
    for pattern in _WIDE_HEADER_PATTERNS:
        matches = list(filter(None, map(pattern.fullmatch, names)))
        are_components = all(_COMPONENT_NUMBER.fullmatch(match["label"]) for match in matches)
        if len(matches) == len(names) and not are_components:
            return [WideHeader(match["field"], match["label"]) for match in matches]
    return None
