"""Units in the syntax of UDUNITS, which the CF conventions require."""

import re

from morfast.signals.units import get_base_units, is_known_unit

# These symbols mean the same to morfast and to UDUNITS. `g` does not: it is an acceleration here, and a mass there.
_SHARED_SYMBOL = r"(?:[cmk]?m|[kM]?N|[hkMG]?Pa|m?s|k?Hz|m?V|m?A|m?rad|m?bar|kg|K|k?W|psi|kip|lbf|ft|in)(?:\^-?\d)?"
_SHARED_UNIT = re.compile(rf"(?:1|{_SHARED_SYMBOL})(?:[*/]{_SHARED_SYMBOL})*|%")
_BASE_SYMBOLS = {
    "meter": "m",
    "kilogram": "kg",
    "second": "s",
    "ampere": "A",
    "kelvin": "K",
    "mole": "mol",
    "candela": "cd",
    "radian": "rad",
}
_NAMED_UNITS = {"degree_Celsius": "degC", "degree_Fahrenheit": "degF", "degree": "degree", "count": "count"}


def convert_to_cf_unit(units: str | None) -> str | None:
    """Return the UDUNITS spelling of `units`, such as "1e-06" for microstrain, or None if the unit is not known."""
    if units is None or not is_known_unit(units):
        return None
    if _SHARED_UNIT.fullmatch(units):
        return units
    name, factor, exponents = get_base_units(units)
    if name in _NAMED_UNITS:
        return _NAMED_UNITS[name]
    terms = [
        _BASE_SYMBOLS[base] + (f"{exponent:g}" if exponent != 1 else "")
        for base, exponent in exponents.items()
        if base in _BASE_SYMBOLS
    ]
    number = f"{factor:.12g}"
    return " ".join(terms if number == "1" and terms else [number, *terms])
