"""Recognition of the units in column names. pint is not used, because it is slow to import and knows too many words."""

import re
from collections import Counter
from collections.abc import Collection
from functools import lru_cache

_UNIT_SYMBOL = (
    r"(?:[µμumckMGh]?(?:m|s|g|N|Nm|Pa|V|A|Hz|ε|e|strain|rad|bar|Ohm|Ω)|[°º]\s?[CF]?|deg\s?[CF]?|[CK%t-]|KN|min|h|sec"
    r"|seconds?|micro-?strain|ue|uE|RH|psi|ksi|kips?|lbf?|in|ft|digits?|counts|bits|degrees|LSB|TS|RN)"
    r"(?:\^?\d|[²³])?"
)
UNIT_PATTERN = rf"{_UNIT_SYMBOL}(?:[/·*]{_UNIT_SYMBOL})*"
"""A unit in its usual spelling."""

UNIT_SPELLINGS = {
    r"(?:[uµμ]|micro)[ -]?(?:strains?|str?|eps|epsilon|e|ε|def)": "microstrain",
    r"(?:[*°º˚] ?|deg(?:rees?)?[ _.]*)c(?:elsius)?|℃|celsius|oc": "°C",
    r"(?:[*°º˚] ?|deg(?:rees?)?[ _.]*)f(?:ahrenheit)?|℉|fahrenheit": "°F",
    r"microns?|micromet(?:er|re)s?": "µm",
    r"millimet(?:er|re)s?": "mm",
    r"met(?:er|re)s?": "m",
    r"inch(?:es)?": "in",
    r"volts?": "V",
    r"millivolts?": "mV",
    r"kn[ .-]?m": "kN*m",
    r"% ?r\.?[hf]\.?": "%",
    r"m/s/s|m/sec\^?2|m s-2": "m/s^2",
    r"strains?": "strain",
    r"[uµμ]m ?/ ?m": "µm/m",
    r"n ?/ ?mm\^?[2²]": "MPa",
    r"m/s\^?[2²]": "m/s^2",
    **{unit: unit for unit in ("mm", "cm", "mm/m", "mm/s", "m/s", "kN", "kPa", "MPa", "hPa", "mbar", "bar", "psi")},
    **{unit: unit for unit in ("mV", "mV/V", "mA", "Hz", "kHz", "ohm", "mrad", "rad", "deg", "kg", "kip", "lbf")},
    r"(?-i:nm)": "nm",
}
"""The unit that each case-insensitive pattern stands for. Single letters are absent, since they often label gauges."""

BRACKETED_TEXT = re.compile(r"\s*[\[(]([^\[\]()]*)[\])]")
_COMMON_UNIT = re.compile(UNIT_PATTERN)
_TRAILING_TEXT = re.compile(rf"(.+?)(?:{BRACKETED_TEXT.pattern}|, ([^,]+))")


@lru_cache(maxsize=2**12)
def recognise_unit(text: str) -> str:
    """Return `text` if it is a unit in its usual spelling, that spelling if it has another, and otherwise ""."""
    text = text.strip().replace("\\", "/")
    if _COMMON_UNIT.fullmatch(text):
        return "" if re.fullmatch(r"-\d", text) else text
    return next((unit for pattern, unit in UNIT_SPELLINGS.items() if re.fullmatch(pattern, text, re.IGNORECASE)), "")


@lru_cache(maxsize=2**14)
def remove_unit(name: str) -> str:
    """Return a name such as "S40 [microstrain]" or "Temp, °C" without the unit at its end, if it has one."""
    match = _TRAILING_TEXT.fullmatch(name)
    if match and recognise_unit(match[2] or match[3] or ""):
        return match[1].rstrip(", ")
    return name


def find_short_names(columns: Collection[str]) -> dict[str, str]:
    """Find the columns that also answer to their name without its unit.

    Args:
        columns: The names of the columns of one table.

    Returns:
        The short name of each such column. A short name that two columns share, or that is a column, is left out.
    """
    short_names = {column: remove_unit(column) for column in columns}
    counts = Counter(short_names.values())
    return {column: name for column, name in short_names.items() if name != column and counts[name] == 1}
