"""Parsing of the cells of a measurement table that hold a number, a number with a unit, or a direction."""

import re
from typing import NamedTuple

import numpy as np

from morfast.errors import InputError
from morfast.signals.units import is_known_unit

NUMBER_PATTERN = r"[+-]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][+-]?\d+)?"
_AXIS_VECTORS = {"x": (1, 0, 0), "y": (0, 1, 0), "z": (0, 0, 1)}


class DimensionalValue(NamedTuple):
    """A number and its unit, which is "" if it has none."""

    value: float
    unit: str


def parse_direction(text: str) -> np.ndarray | None:
    """Parse an axis (x, -z), an angle in degrees from x towards y, or three components.

    Returns:
        A unit vector of shape (3,), or None if `text` is empty.

    Raises:
        InputError: If `text` has none of these forms.
    """
    if not text:
        return None
    if match := re.fullmatch(r"([+-]?)([xyz])", text.lower()):
        sign, axis = match.groups()
        vector = np.array(_AXIS_VECTORS[axis], float)
        return -vector if sign == "-" else vector
    if match := re.fullmatch(rf"({NUMBER_PATTERN}) *(?:°|deg|degrees)?", text.lower()):
        radians = np.radians(parse_number(match[1]))
        return np.array([np.cos(radians), np.sin(radians), 0.0])
    # Where whitespace or semicolons separate the components, a comma within one is a decimal mark.
    separator = r",?\s+|;\s*" if re.search(r"[\s;]", text) else ","
    components = re.split(separator, text.strip("()[] "))
    if len(components) == 3 and all(re.fullmatch(NUMBER_PATTERN, component) for component in components):
        vector = np.array([parse_number(component) for component in components])
        if vector.any():
            return vector / np.linalg.norm(vector)
    raise InputError(f"cannot read the direction {text!r}; give x, y or z, an angle in degrees, or a vector: 1 0 1")


def parse_dimensional_value(text: str, column: str, example: str) -> DimensionalValue:
    """Parse a number that may be followed by a unit.

    Args:
        text: The cell.
        column: The name of its column, for the error message.
        example: A valid cell, for the error message.
    """
    match = re.fullmatch(rf"(?P<number>{NUMBER_PATTERN})\s*(?P<unit>.*)", text)
    if not match or (match["unit"] and not is_known_unit(match["unit"])):
        raise InputError(f"cannot read the {column} {text!r}; give a number, with a unit if it has one: {example}")
    return DimensionalValue(parse_number(match["number"]), match["unit"])


def parse_number(text: str) -> float:
    """Parse a match of `NUMBER_PATTERN`, whose decimal mark may be a comma."""
    if re.fullmatch(r"[+-]?[1-9]\d{0,2},\d{3}", text):
        raise InputError(f"the comma in {text!r} may be a thousands separator or a decimal mark; use a point or none")
    value = float(text.replace(",", "."))
    if not np.isfinite(value):
        raise InputError(f"{text!r} is too large")
    return value
