"""Parsing and conversion of units as loggers and engineers write them, with pint."""

import re
from functools import cache
from typing import Any, NamedTuple

from morfast.errors import InputError

UNIT_ALIASES = {
    r"(?:[uµμ]|micro) ?(?:strains?|str|eps|epsilon|e|ε)": "microstrain",
    r"(?:m|milli) ?(?:strains?|ε)": "millistrain",
    r"strains?|ε": "strain",
    r"(?:[°º] ?|deg(?:rees?)?[ _.]?)?c(?:elsius)?|℃": "degC",
    r"(?:[°º] ?|deg(?:rees?)?[ _.]?)f(?:ahrenheit)?": "degF",
    r"mV ?/ ?V": "millivoltage_ratio",
    r"[uµμ]V ?/ ?V": "microvoltage_ratio",
    r"V ?/ ?V": "voltage_ratio",
    r"counts?|cts|digits?|lsb": "count",
    r"bits?": "bit",
    r"g": "standard_gravity",
    r"mg": "millistandard_gravity",
    r"kn": "kN",
    r"knm": "(kN*m)",
    r"(?-i:Nm)": "(N*m)",
    r"(?-i:Nmm)": "(N*mm)",
    r"(?-i:MNm)": "(MN*m)",
    r"tonnef|tonf|tf": "force_metric_ton",
    r"kgf": "kgf",
    r"kips?": "kip",
    r"lbs?|lbf": "lbf",
    r"ksi": "ksi",
    r"psi": "psi",
    r"ksf": "(kip/ft**2)",
    r"psf": "(lbf/ft**2)",
    r"radians?": "radian",
    r"mm": "mm",
    r"cm": "cm",
    r"kpa": "kPa",
    r"mpa": "MPa",
    r"gpa": "GPa",
}
"""Case-insensitive patterns of whole words that pint does not know or misreads (g as gram, lb as a mass)."""

UNIT_PLACEHOLDERS = frozenset({"", "-", "?", "none", "n/a", "nan"})
"""The texts that files hold where no unit is stated."""

QUANTITY_KINDS = {
    "strain": "strain",
    "radian": "angle",
    "count": "count",
    "bit": "bit",
    "voltage_ratio": "voltage ratio",
}
"""The kinds of quantity that pint finds all dimensionless, by the name of the unit that each is defined from."""
UNCALIBRATED_KINDS = frozenset({"count", "bit", "voltage ratio"})
"""The outputs of transducers, which only a gain turns into a physical quantity."""

# pint would cancel these ratios, and lose that they are strains.
_EQUAL_LENGTH_RATIO = re.compile(r"(m|mm|in) ?/ ?\1")

# pint evaluates arithmetic, and a tower of powers would never finish. Long texts, numbers of several digits and
# powers of a number are therefore rejected before pint parses them.
MAX_UNIT_LENGTH = 60
_UNBOUNDED_ARITHMETIC = re.compile(r"\d\d|\d\W*(\*\*|\^|[⁰¹²³⁴-⁹])")

# This matches an exponent that is written without an operator, as in m/s2 or s-1.
_BARE_EXPONENT = re.compile(r"(?<=[a-zA-Z])(-?\d)")

# This matches the separator in a product of a force and a length, as in kN-m, Kip-in or N.mm.
_PRODUCT_SEPARATOR = re.compile(r"(?<=[a-z])[-.](?=(?:[cm]?m|in|ft)\b)", re.IGNORECASE)


class UnitConversion(NamedTuple):
    """The affine map between two units: target value = factor × source value + offset."""

    factor: float
    offset: float


def is_stated_unit(units: str | None) -> bool:
    """Return whether `units` is neither absent nor a placeholder such as "-"."""
    return (units or "").strip().casefold() not in UNIT_PLACEHOLDERS


def is_known_unit(units: str | None) -> bool:
    """Return whether `units` is stated and can be parsed."""
    return is_stated_unit(units) and _parse_unit(units) is not None


def is_temperature_unit(units: str | None) -> bool:
    """Return whether `units` has the dimension of temperature."""
    return is_known_unit(units) and _parse_unit(units).dimensionality == {"[temperature]": 1}


def is_convertible_unit(units: str | None, target: str) -> bool:
    """Return whether `units` is known, and has the dimension of the unit `target`."""
    return is_known_unit(units) and _parse_unit(units).dimensionality == _parse_unit(target).dimensionality


def is_uncalibrated_unit(units: str | None) -> bool:
    """Return whether `units` is the output of a transducer, such as mV/V or counts."""
    return is_known_unit(units) and not UNCALIBRATED_KINDS.isdisjoint(_list_kinds(_parse_unit(units)))


def get_conversion(source: str | None, target: str | None) -> UnitConversion:
    """Get the factor and offset that convert a value between two units.

    Args:
        source: The unit of the value.
        target: The unit to convert to.

    Returns:
        The conversion. It is the identity if either unit is not stated.

    Raises:
        InputError: A unit is unknown, or the two measure different quantities.
    """
    if source == target or not (is_stated_unit(source) and is_stated_unit(target)):
        return UnitConversion(factor=1.0, offset=0.0)
    for units in (source, target):
        if not is_known_unit(units):
            raise InputError(f"unknown unit {units!r}; write it as in mm, kN*m/m, MPa, microstrain or degC")
    source_unit = _parse_unit(source)
    target_unit = _parse_unit(target)
    if source_unit.dimensionality != target_unit.dimensionality:
        raise InputError(f"cannot convert {source} to {target}, which has another dimension; correct one of the units")
    if not _have_same_kind(source_unit, target_unit):
        raise InputError(f"cannot convert {source} to {target}, which measures another quantity, without a `gain`")
    converted_zero = _get_registry().Quantity(0.0, source_unit).m_as(target_unit)
    converted_one = _get_registry().Quantity(1.0, source_unit).m_as(target_unit)
    return UnitConversion(factor=converted_one - converted_zero, offset=converted_zero)


def get_conversion_factor(source: str | None, target: str | None) -> float:
    """Get the factor that converts a difference between two units.

    Args:
        source: The unit of the difference.
        target: The unit to convert to.

    Returns:
        The factor. It is 1 if either unit is not stated.

    Raises:
        InputError: A unit is unknown, or the two measure different quantities.
    """
    return get_conversion(source, target).factor


def get_base_units(units: str) -> tuple[str, float, dict[str, float]]:
    """Return pint's name of the known unit `units`, its factor to SI base units, and the exponent of each of those."""
    unit = _parse_unit(units)
    base = _get_registry().Quantity(1.0, unit).to_base_units()
    return str(unit), base.magnitude, dict(base.unit_items())


def _have_same_kind(source_unit: Any, target_unit: Any) -> bool:
    """Return whether two units of the same dimension also agree in their dimensionless factors."""
    source_kinds = _list_kinds(source_unit)
    target_kinds = _list_kinds(target_unit)
    if not source_unit.dimensionless:
        # Strains and radians are commonly left out of compound units, as in rad/m for a curvature.
        return source_kinds - {"strain", "angle"} == target_kinds - {"strain", "angle"}
    if not (source_kinds and target_kinds):
        # The unit "1" may stand for any physical ratio.
        return UNCALIBRATED_KINDS.isdisjoint(source_kinds | target_kinds)
    return source_kinds == target_kinds


def _list_kinds(unit: Any) -> set[str]:
    """List the kinds of dimensionless quantity in a pint unit. A ratio of lengths is a strain."""
    registry = _get_registry()
    kinds = set()
    dimensions = set()
    for name, _ in registry.Quantity(1, unit).unit_items():
        if dimensionality := registry.get_dimensionality(name):
            dimensions.add(str(dimensionality))
        else:
            root_name = str(registry.get_root_units(name)[1])
            kinds.add(QUANTITY_KINDS.get(name) or QUANTITY_KINDS.get(root_name, "fraction"))
    if unit.dimensionless and dimensions:
        kinds.add("strain" if dimensions == {"[length]"} else f"ratio of {sorted(dimensions)}")
    return kinds


@cache
def _get_registry() -> Any:
    # pint is slow to import, and most runs convert no unit.
    import pint

    registry: Any = pint.UnitRegistry(on_redefinition="ignore")
    registry.define("strain = []")
    registry.define("voltage_ratio = []")
    return registry


@cache
def _parse_unit(text: str) -> Any:
    """Return the pint unit that `text` names, or None if it names none."""
    text = text.strip().strip("[]")
    if len(text) > MAX_UNIT_LENGTH or _UNBOUNDED_ARITHMETIC.search(text):
        return None
    if _EQUAL_LENGTH_RATIO.fullmatch(text):
        text = "strain"
    text = _BARE_EXPONENT.sub(r"**\1", _PRODUCT_SEPARATOR.sub("*", text))
    for pattern, pint_name in UNIT_ALIASES.items():
        text = re.sub(rf"(?<![\w°])(?:{pattern})(?![^\W²³])", pint_name, text, flags=re.IGNORECASE)
    try:
        return _get_registry().parse_units(text)
    except Exception:
        # pint's parser propagates the exceptions of Python's tokenizer and of its arithmetic unchanged.
        return None
