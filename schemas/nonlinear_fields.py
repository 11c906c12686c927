"""Recognition of the fields that are not linear in the load, such as von Mises stress, by their names in FE programs.

Such a field of a sum of loads is not the sum of the fields, so it is never superposed, fitted or given to a gauge.
"""

import re
from collections.abc import Collection
from typing import NamedTuple

import pandas as pd
import xarray as xr

from morfast.errors import InputError
from morfast.names import normalise_name
from morfast.schemas.snapshots import list_field_names

NONLINEAR_ATTRIBUTE = "nonlinear"
"""This attribute of a field overrides its name. It is 0 or 1, because NetCDF has no Boolean attributes."""

_SYMBOL = r"(?:s|f|m|e|g|sig|sigma|σ|tau|τ|eps|ε|le|ee|ne|ep(?:el|to|pl|th)|stress|strain|solid[se])"
_FACE_PATTERN = re.compile(r"(top|bottom|bot|middle|(?<=\w\w)mid)$")
_FACES = {"top": "top", "bottom": "bottom", "bot": "bottom", "middle": "middle", "mid": "middle"}

# The first pattern that matches the whole name applies. The groups `prefix` and `suffix` together name the vector or
# tensor. A function of "" is one that morfast does not derive.
_NAME_PATTERNS = [
    (function, re.compile(pattern))
    for function, pattern in [
        ("", r".*(?:abs.*principal|principal.*(?:abs|angle|dir|vector)).*"),
        ("von_mises", r"(?P<prefix>.*?)(?:equivalent|eqv)?(?:(?:von|v)?mises|vmis|eqv)(?P<suffix>.*)"),
        ("von_mises", r"equiv(?:alent)?(?P<suffix>.*(?:stress|strain))"),
        ("von_mises", rf"(?P<prefix>{_SYMBOL})(?:vm|eq|equiv|equivalent)"),
        ("von_mises", r"(?P<prefix>sig)eff"),
        ("tresca", r"(?P<prefix>.*)tresca(?P<suffix>.*)"),
        ("tresca", r"(?P<prefix>s|ep(?:el|to|pl|th)|.*stress|.*strain)int(?:ensity)?"),
        ("max_shear", rf"(?P<prefix>{_SYMBOL}?)max(?:imum)?shear(?P<suffix>.*stress)?"),
        ("max_principal", r"(?P<prefix>.*?)(?:max|maximum|major|first)(?P<plane>inplane)?principal(?P<suffix>.*)"),
        ("min_principal", r"(?P<prefix>.*?)(?:min|minimum|minor|third)(?P<plane>inplane)?principal(?P<suffix>.*)"),
        ("max_principal", r"(?P<prefix>.*?)prin(?:cipal)?(?P<suffix>stress|strain)?(?:max|major|1)"),
        ("min_principal", r"(?P<prefix>.*?)prin(?:cipal)?(?P<suffix>stress|strain)?(?:min|minor|3)"),
        ("max_principal", rf"(?P<prefix>{_SYMBOL})(?:max|p1)"),
        ("min_principal", rf"(?P<prefix>{_SYMBOL})(?:min|p3)"),
        ("magnitude", r"(?P<prefix>.*)magnitude(?P<suffix>.*)"),
        ("magnitude", r"(?P<prefix>u|d|f|rot|disp|displacement)(?:sum|mag|xyz|resultant)"),
        ("magnitude", r"(?P<prefix>u)res"),
        ("magnitude", r"(?:total|resultant)(?P<suffix>deformation|displacement|translation)"),
        ("", rf"{_SYMBOL}(?:p2|angle|oct|maxavg|angleavg)|v(?:max|angle)|(?:solid|shell|beam)disp|peeq|rslt"),
        # Abaqus truncates its headers, and FE tables append a face or a section point to a name.
        ("", r"[a-z]{1,4}(?:(?:max|mid|min)(?:prin|inp).*|third(?:inv.*)?)"),
        ("", rf"(?:{_SYMBOL}|v)(?:max|min|vm|eff|int|angle|p[123])(?:avg|abs|top|bot|point\d|spos|sneg|solid).*"),
        ("", r"(?:solid|shell|beam|plate|truss)\d*(?:disp|[se]p[123]).*|straineff|(?:ep(?:el|to|pl|th)|[mva]|omg)sum"),
        ("", r"(?!.*(?:axis|axes)).*(?:principal|prin2|dircos|invariant|triaxiality|octahedral|minmax|woodarmer).*"),
        ("", r".*(?:strainenergy|energydensity|safetyfactor|factorofsafety|utili[sz]ation|maxshear).*"),
    ]
]
_NUMBERED_PATTERN = re.compile(r"(s|sig|sigma|σ|stress|e|eps|ε|strain|ep(?:el|to|pl|th))([123]|mid)")
_NUMBERED_FUNCTIONS = {"1": "max_principal", "3": "min_principal"}
_TENSOR_SUFFIXES = ("x", "xx", "xy", "11", "12", "eqv", "int")


class NonlinearName(NamedTuple):
    """What the name of a nonlinear field states.

    Attributes:
        function: A key of `sensing.invariants.FUNCTIONS`, or "" if morfast does not derive the quantity.
        base: The normalised name of the vector or tensor, or "" if the name does not give it.
        face: "top", "middle" or "bottom" for a face of a shell, or "".
        is_in_plane: Whether it is a principal value of the in-plane components alone.
    """

    function: str
    base: str = ""
    face: str = ""
    is_in_plane: bool = False


def parse_nonlinear_name(name: str, field_names: Collection[str] = ()) -> NonlinearName | None:
    """Parse the name of a nonlinear quantity, such as `S.Mises`, `SEQV`, `SMaxTop` or `Total Deformation`.

    Args:
        name: The name of a field.
        field_names: The fields of the source. Beside `SX` or `S11`, the name `S1` is a principal value.

    Returns:
        The parts of the name, or None if it is not known to be nonlinear.
    """
    if match := re.fullmatch(r"\s*\|(.+)\|\s*", name):
        return NonlinearName("magnitude", normalise_name(match[1]))
    key = normalise_name(name)
    face_match = _FACE_PATTERN.search(key)
    face = _FACES[face_match[1]] if face_match else ""
    stem = key[: face_match.start()] if face_match else key
    for function, pattern in _NAME_PATTERNS:
        if match := pattern.fullmatch(stem):
            groups = match.groupdict(default="")
            base = groups.get("prefix", "") + groups.get("suffix", "")
            return NonlinearName(function, base, face, bool(groups.get("plane")))
    keys = {_FACE_PATTERN.sub("", normalise_name(field)) for field in field_names}
    if (match := _NUMBERED_PATTERN.fullmatch(stem)) and any(match[1] + suffix in keys for suffix in _TENSOR_SUFFIXES):
        return NonlinearName(_NUMBERED_FUNCTIONS.get(match[2], ""), match[1], face)
    # MIDAS names the direction of its principal values `Angle`, which elsewhere may be a rotation.
    return NonlinearName("") if stem == "angle" and keys & {"sigmax", "fmax", "mmax"} else None


def list_nonlinear_fields(snapshots: xr.Dataset) -> list[str]:
    """List the fields of `snapshots` that are nonlinear by their attribute, or else by their name."""
    names = list_field_names(snapshots)
    return [
        name
        for name in names
        if snapshots[name].attrs.get(NONLINEAR_ATTRIBUTE, parse_nonlinear_name(name, names) is not None)
    ]


def has_nonlinear_names(terms: pd.DataFrame) -> bool:
    """Return whether the name of any field in `terms` is that of a nonlinear quantity."""
    fields = terms.field.unique()
    return any(parse_nonlinear_name(field, fields) for field in fields)


def mark_nonlinear_fields(snapshots: xr.Dataset) -> xr.Dataset:
    """Return `snapshots` with `NONLINEAR_ATTRIBUTE` set to 1 on each nonlinear field."""
    names = list_nonlinear_fields(snapshots)
    return snapshots.assign({name: snapshots[name].assign_attrs({NONLINEAR_ATTRIBUTE: 1}) for name in names})


def drop_nonlinear_fields(snapshots: xr.Dataset, file: str | None = None) -> xr.Dataset:
    """Remove the nonlinear fields.

    Args:
        snapshots: Validated snapshots.
        file: The file that they came from, for the error message.

    Raises:
        InputError: If no field is left.
    """
    names = list_nonlinear_fields(snapshots)
    if names == list_field_names(snapshots):
        raise InputError(
            f"every field ({', '.join(names)}) is nonlinear in the load, so it can be neither superposed nor "
            "estimated; export the components, such as SX, SY and SXY, from which morfast derives it",
            file,
        )
    return snapshots.drop_vars(names)


def describe_nonlinear_field(name: str) -> str:
    """Return the error message for the use of the nonlinear field `name` where a linear one is needed."""
    return (
        f"{name!r} is nonlinear in the load, so no gauge measures it and the model does not hold it; name a "
        "component. A hot spot or `morfast.derive` can derive von Mises, principal values and magnitudes"
    )


def reject_nonlinear_gauges(terms: pd.DataFrame, snapshots: xr.Dataset, file: str | None = None) -> None:
    """Raise an InputError for the first gauge that refers to a nonlinear field.

    Args:
        terms: The gauges' terms, with the columns channel and field.
        snapshots: The source, with its nonlinear fields.
        file: The sensors table, for the error message.
    """
    invalid = terms[terms.field.isin(list_nonlinear_fields(snapshots))]
    if len(invalid):
        raise InputError(describe_nonlinear_field(invalid.field.iloc[0]), file, f"gauge {invalid.channel.iloc[0]}")
