"""What each program's conventions say of a field: its axes and its measure of shear.

`schemas.nonlinear_fields` recognises nonlinear fields. Only names that are linear in other programs are marked here.
"""

import re

from morfast.io.fe_results.tables.block import Program, ResultTableBlock
from morfast.io.fe_results.tables.geometry import Geometry
from morfast.io.fe_results.tables.layout import ResultTableLayout
from morfast.io.fe_results.tables.programs import csi
from morfast.schemas.nonlinear_fields import NONLINEAR_ATTRIBUTE

_GLOBAL = {"axes": "global"}
_ENGINEERING = {"shear": "engineering"}
_NONLINEAR = {NONLINEAR_ATTRIBUTE: 1}
_CSI_AXES = {"axes": "local", "axes_rule": "csi"}
UNKNOWN_AXES = {"axes": "local", "axes_rule": "unknown"}

_ATTRIBUTES: dict[Program, dict[str, dict]] = {
    "abaqus": {
        r"UR?[123]": _GLOBAL,
        r"S[FMEK]\d|[A-Z]+\d\d_(?!solid).*": {"axes": "local", "axes_rule": "abaqus"},
        r"[LNEPI]?E(?:12|13|23)(?:_.*)?": _ENGINEERING,
    },
    "comsol": {
        r"solid\d*\.e(?:XY|YZ|XZ|xy|yz|xz)": {"shear": "tensor"},
    },
    "csi": {
        r"[FMVSEG]\d\d.*": _CSI_AXES,
        r"G\d\d.*": _ENGINEERING,
    },
    "mapdl": {
        r"EP[A-Z]{2}(?:XY|YZ|XZ)(?:_.*)?": _ENGINEERING,
        r"(?:S|EP[A-Z]{2})[123](?:_.*)?": _NONLINEAR,
    },
    "mechanical": {
        r"(?:Shear \w+ Strain|EPEL(?:XY|YZ|XZ))(?:_.*)?": _ENGINEERING,
        r"(?:Equivalent|Maximum|Minimum|Total) .*|.* Intensity.*": _NONLINEAR,
    },
    "midas": {
        r"(?:[FMV]|Sig-|Strain-)[xyz]{2}(?:_.*)?|(?:Shear|Moment)-[yz]": {"axes": "local", "axes_rule": "midas"},
        r"D[XYZ]|(?:Sig-|Strain-)[XYZ]{2}(?:_.*)?": _GLOBAL,
        r"(?:Angle|ANG)(?:_.*)?": _NONLINEAR,
    },
}
"""For each program, the attributes of the fields whose names match a pattern."""


def get_field_attributes(block: ResultTableBlock, field: str) -> dict:
    """Return the xarray attributes, other than the unit, of a `field` that is read from `block`."""
    attributes: dict = {}
    for pattern, pattern_attributes in _ATTRIBUTES.get(block.program, {}).items():
        if re.fullmatch(pattern, field):
            attributes |= pattern_attributes
    return attributes | dict(block.field_attributes)


def get_csi_table_attributes(layout: ResultTableLayout, geometry: Geometry) -> dict[str, str]:
    """Return the axes of all fields of the CSI table in `layout`, where its kind or the `geometry` decides them."""
    kind = csi.get_result_kind(layout.block.title)
    if layout.columns_by_role["member"]:
        return _CSI_AXES
    if kind == "shell" and geometry.local_angles:
        return UNKNOWN_AXES
    return _GLOBAL if kind == "solid" else {}
