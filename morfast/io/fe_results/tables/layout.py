"""The columns of one result table, by role, and their contents as numbers and as keys."""

import re
from collections import defaultdict
from contextlib import suppress
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from morfast.io.fe_results.tables.block import ResultTableBlock
from morfast.io.fe_results.tables.columns import FACE_NAMES, ResultHeader, get_column_role, parse_header
from morfast.io.fe_results.tables.keys import (
    CENTRE_LABEL,
    ELEMENT_KIND,
    KEY_SEPARATOR,
    NODE_KIND,
    POSITION_KIND,
    join_key,
)
from morfast.io.fe_results.tables.programs import csi
from morfast.io.tables.ambiguous_numbers import reject_ambiguous_numbers
from morfast.io.tables.cell_parsing import MISSING_MARKERS, parse_numbers
from morfast.io.tables.unit_suffixes import detect_unit_suffix, parse_numbers_with_unit
from morfast.names import normalise_name

MEMBER_END_PATTERN = re.compile(
    r"(?:part ?)?(?:(?P<start>i|start)|(?P<end>j|end)|(?P<numerator>\d+)/(?P<denominator>[1-9]\d*))"
    r"(?:[- ]?end)?(?: ?\[(?P<node>\w+)\])?",
    re.IGNORECASE,
)
"""A position along a member, such as I[12], 1/4 or J-End."""

_MISSING_VALUES = pa.array([*MISSING_MARKERS, "NoValue"])
_CORNER_HEADER = re.compile(r"(?:node|joint|point|uniquept)(?:[ij1-8]|start|end)|(?:[ij]|start|end)(?:node|joint)")
_QUALIFIER_HEADERS = ("face", "surface", "fibre", "fiber", "side", "layer", "part", "position", "location", "end")
_CENTRE_SPELLINGS = ("Cent", "CENT", "Center", "center", "Centre")
_CSI_LABEL_HEADERS = (
    *("story", "label", "uniquename", "shellobject", "solid", "column", "brace", "linkelem", "linkelement"),
    *("sectcutnum", "distance", "x2", "x3"),
)


class ResultTableLayout:
    """Assigns a role to each column of a table, and parses the columns.

    Attributes:
        block: The table.
        names: The normalised name of each column.
        columns_by_role: The column indices of each role. Those of None have no role, and may hold results.
    """

    def __init__(self, block: ResultTableBlock) -> None:
        self.block = block
        self.names = [normalise_name(parse_header(header).name) for header in block.headers]
        self._unit_suffixes = list(map(detect_unit_suffix, block.columns))
        self.columns_by_role: dict[str | None, list[int]] = defaultdict(list)
        for column, header in enumerate(block.headers):
            self.columns_by_role[get_column_role(header)].append(column)
        self._assign_corner_columns()
        if block.program == "csi":
            self._assign_csi_columns()
        self._assign_qualifier_columns()
        self._assign_member_columns()
        self._assign_fallback_columns()

    @property
    def has_results(self) -> bool:
        """Whether the table may hold results, as opposed to describing the model."""
        is_connectivity = self.columns_by_role["corner"] and not self.columns_by_role["event"]
        return not (is_connectivity or csi.is_geometry_title(self.block.title))

    def find_columns(self, *names: str) -> list[int]:
        """Return the columns that have one of the normalised `names`, in the order of `names`."""
        return [self.names.index(name) for name in names if name in self.names]

    def parse_column_header(self, column: int) -> ResultHeader:
        """Return the name and the unit of a column. The unit is in its header, its cells or the row of units."""
        return parse_header(self.block.headers[column], self._unit_suffixes[column] or self.block.units[column])

    def join_columns(self, columns: list[int]) -> pd.Categorical:
        """Join the cells of `columns` in each row with `KEY_SEPARATOR`. With no column, every row gets ""."""
        arrays = [self.block.columns[column] for column in columns] or [pa.repeat("", len(self.block.line_numbers))]
        # A label that was pasted with a no-break space looks the same as one with a space.
        keys = pc.replace_substring(pc.binary_join_element_wise(*arrays, KEY_SEPARATOR), "\xa0", " ")
        return keys.dictionary_encode().to_pandas().array

    def match_cells(self, column: int, pattern: str) -> np.ndarray:
        """Return whether each cell of `column` contains `pattern`, which is in RE2 syntax."""
        encoded = self.block.columns[column].dictionary_encode()
        return (
            pc.match_substring_regex(encoded.dictionary, pattern).take(encoded.indices).to_numpy(zero_copy_only=False)
        )

    def require_cells(self, columns: list[int]) -> None:
        """Raise an InputError that names the first empty cell of `columns`, if there is one."""
        for column in columns:
            if (row := pc.index(self.block.columns[column], "").as_py()) >= 0:
                raise self.block.create_error(row, f"{self.block.headers[column]} is empty")

    def parse_numeric_column(self, column: int) -> np.ndarray | None:
        """Parse a column as floats, with NaN for missing values, or return None if it is mainly text.

        Raises:
            InputError: If a mainly numeric column has a cell that is not a number, or an ambiguous one.
        """
        cells = self.block.columns[column]
        if self.block.decimal == ".":
            with suppress(pa.ArrowInvalid):
                return cells.cast(pa.float64()).to_numpy()
        if unit := self._unit_suffixes[column]:
            parsed = parse_numbers_with_unit(unit, cells, self.block.decimal, self.block.create_error)
        else:
            reject_ambiguous_numbers(cells, self.block.decimal, self.block.create_error)
            parsed = parse_numbers(cells, self.block.decimal)
        values = parsed.to_numpy(zero_copy_only=False)
        is_invalid = np.isnan(values) & ~pc.is_in(cells, _MISSING_VALUES).to_numpy(zero_copy_only=False)
        number_count = np.isfinite(values).sum()
        if not number_count or is_invalid.sum() > number_count:
            return None
        if is_invalid.any():
            row = int(is_invalid.argmax())
            raise self.block.create_error(row, f"{self.block.headers[column]} {cells[row].as_py()!r} is not a number")
        return values

    @cached_property
    def point_keys(self) -> pd.Categorical | None:
        """Each row's point, identified by node, else by element, else by position. None if no column does.

        Raises:
            InputError: If a node or element label is empty.
        """
        roles = self.columns_by_role
        label_columns = (roles["node"] or roles["element"])[:1]
        if label_columns:
            self.require_cells(label_columns)
            prefix = join_key(NODE_KIND if roles["node"] else ELEMENT_KIND, "" if roles["part"] else KEY_SEPARATOR)
            keys = self.join_columns([*roles["part"][:1], *label_columns])
            centres = dict.fromkeys(_CENTRE_SPELLINGS, CENTRE_LABEL) if roles["node"] and roles["element"] else {}
            return keys.rename_categories(prefix + keys.rename_categories(centres).categories)
        axis_columns = [roles[axis][0] for axis in "xyz" if roles[axis]]
        if not axis_columns:
            return None
        return self.join_columns(axis_columns).rename_categories(lambda key: join_key(POSITION_KIND, key))

    @cached_property
    def event_keys(self) -> pd.Categorical:
        """Each row's event, identified by its variant and event columns."""
        roles = self.columns_by_role
        empty_variant = "" if roles["variant"] else KEY_SEPARATOR
        keys = self.join_columns([*roles["variant"][:1], *roles["event"]])
        return keys.rename_categories(lambda key: empty_variant + key.rstrip(KEY_SEPARATOR))

    def _assign_corner_columns(self) -> None:
        """Find the columns that list the nodes of each member or element."""
        roles = self.columns_by_role
        corners = [column for column in roles[None] if _CORNER_HEADER.fullmatch(self.names[column])]
        owners = [*self.find_columns("uniquename", "frame"), *roles["member"], *roles["element"], *roles["area"]]
        if len(corners) > 1 and owners:
            self._assign_role(corners, "corner")
            self._assign_role(self.find_columns("frame"), "member")

    def _assign_qualifier_columns(self) -> None:
        """Find the faces of shells and the ends of members by their cells, since MIDAS heads both with "Part"."""
        roles = self.columns_by_role
        for column in [column for column in roles[None] if self.names[column] in _QUALIFIER_HEADERS]:
            cells = {*pc.unique(self.block.columns[column]).to_pylist()} - {""}
            if cells and all(normalise_name(cell) in FACE_NAMES for cell in cells):
                self._assign_role([column], "face")
            elif cells and (roles["member"] or roles["element"]) and all(map(MEMBER_END_PATTERN.fullmatch, cells)):
                self._assign_role([column], "end")

    def _assign_csi_columns(self) -> None:
        """Identify objects as CSI's programs do. In ETABS only the unique name differs between storeys."""
        roles = self.columns_by_role
        bridge = self.find_columns("bridgeobj", "girder")
        if bridge:
            self._assign_role(self.find_columns("girderdist", "distance")[:1], "station")
        unique_name = self.find_columns("uniquename")
        if roles["station"] or self.find_columns("link", "linkelem", "linkelement"):
            names = self.find_columns("story", "frame", "beam", "column", "brace", "link")
            self._assign_role([*roles["member"], *roles["element"]], "ignored")
            self._assign_role(bridge or unique_name or names, "member")
            if roles["station"]:
                # The points of a frame's stresses are on its cross-section.
                self._assign_role(self.find_columns("point"), "face")
        elif roles["element"]:
            self._assign_role([] if roles["area"] else unique_name, "area")
        elif not roles["corner"] and (joint := self.find_columns("elementname", "elmname", "jointelem", "uniquename")):
            self._assign_role([*roles["node"]], "ignored")
            self._assign_role(joint[:1], "node")
        self._assign_role([column for column in roles[None] if self.names[column] in _CSI_LABEL_HEADERS], "ignored")

    def _assign_member_columns(self) -> None:
        """With stations or ends, a frame or an element is a member. Without a member, a station labels the point."""
        roles = self.columns_by_role
        quantities = [column for column in roles["member"] if self._is_quantity_column(column)]
        self._assign_role([] if self.block.program == "csi" or roles["station"] else quantities, None)
        if (roles["station"] or roles["end"]) and not roles["member"]:
            self._assign_role((self.find_columns("frame") or roles["element"])[:1], "member")
        if roles["station"] and not roles["member"]:
            self._assign_role([*roles["node"]], "ignored")
            self._assign_role([*roles["station"]], "node")

    def _assign_fallback_columns(self) -> None:
        """Use columns with generic headers to label the events or the points, if no other column does."""
        roles = self.columns_by_role
        # MIDAS puts the load case under "Load", followed by the stage and the step if there are any.
        if "load" in self.names and roles["event"] == self.find_columns("step", "timestep"):
            loads = [column for column in self.find_columns("load", "stage") if self._is_label_column(column)]
            self._assign_role(loads, "event")
            roles["event"].sort()
        if not any(roles[role] for role in ("node", "element", "member", "x", "y", "z")):
            labels = self.find_columns("uniquename", "name", "label")
            self._assign_role(labels[:1], "node")
            self._assign_role(labels[1:], "ignored")

    def _is_label_column(self, column: int) -> bool:
        return bool(self._unit_suffixes[column]) or self.parse_numeric_column(column) is None

    def _is_quantity_column(self, column: int) -> bool:
        """Return whether a column holds results under a name such as "girder", which is also that of a role."""
        return bool(self.parse_column_header(column).unit or self.match_cells(column, r"^-\d|^\d*[.,]\d+$").any())

    def _assign_role(self, columns: list[int], role: str | None) -> None:
        for other_columns in self.columns_by_role.values():
            other_columns[:] = [column for column in other_columns if column not in columns]
        self.columns_by_role[role] += columns
