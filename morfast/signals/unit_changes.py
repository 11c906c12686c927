"""A channel whose logged unit changes from one file to the next."""

from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from math import isclose
from typing import NamedTuple

import numpy as np
import xarray as xr

from morfast.errors import InputError
from morfast.signals.units import UnitConversion, get_conversion, is_known_unit, is_stated_unit

OTHER_UNITS_ATTRIBUTE = "other_units"
"""The attribute of a logged column that lists the `SamplesInUnit` which are not in the column's `units`."""


class SamplesInUnit(NamedTuple):
    """The indices, in increasing order, of the samples of a column that were logged in `unit`."""

    unit: str
    indices: np.ndarray


def is_same_unit(first: str, second: str) -> bool:
    """Return False only if two texts are both units, and give a number different meanings, as mm and um do."""
    if first == second or not (is_stated_unit(first) and is_stated_unit(second)):
        return True
    if not (is_known_unit(first) and is_known_unit(second)):
        return True
    try:
        return _is_identity(get_conversion(first, second))
    except InputError:
        return False


@lru_cache
def find_rescaling(source: str, target: str) -> UnitConversion | None:
    """Find the conversion between two logged units.

    Args:
        source: The unit of some samples.
        target: The unit of the channel.

    Returns:
        The conversion, or None if it changes nothing or if the units are not those of one quantity.
    """
    with suppress(InputError):
        conversion = get_conversion(source, target)
        return None if _is_identity(conversion) else conversion
    return None


def convert_samples(values: np.ndarray, unit: str, other_units: Sequence[SamplesInUnit], target: str) -> np.ndarray:
    """Convert a logged column to one unit. Samples in a unit of another quantity stay as they are.

    Args:
        values: The samples as logged, shape (sample,). They are not modified.
        unit: The unit of most of them.
        other_units: The samples that are in another unit.
        target: The unit to convert to.
    """
    conversion = find_rescaling(unit, target)
    converted = values * conversion.factor + conversion.offset if conversion else values
    for samples in other_units:
        factor, offset = find_rescaling(samples.unit, target) or (1.0, 0.0)
        converted = converted.copy()
        converted[samples.indices] = values[samples.indices] * factor + offset
    return converted


def find_first_indices(column: xr.Variable, indices: slice) -> dict[str, int]:
    """Find the index of the first sample in each unit of a logged column.

    Args:
        column: The samples as logged, with their `units` and any `OTHER_UNITS_ATTRIBUTE`.
        indices: The samples to search.
    """
    is_candidate = np.zeros(len(column), bool)
    is_candidate[indices] = ~np.isnan(column.values[indices])
    first_indices = {}
    for samples in column.attrs.get(OTHER_UNITS_ATTRIBUTE, ()):
        if len(selected := samples.indices[is_candidate[samples.indices]]):
            first_indices[samples.unit] = int(selected[0])
            is_candidate[selected] = False
    if is_candidate.any():
        first_indices[column.attrs.get("units", "")] = int(is_candidate.argmax())
    return first_indices


def _is_identity(conversion: UnitConversion) -> bool:
    return isclose(conversion.factor, 1) and conversion.offset == 0
