"""The hot-spot table: the locations whose response is assessed, with their limits and fatigue details."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from morfast.errors import InputError
from morfast.instrumentation.derived_quantities import resolve_derived_measurements
from morfast.instrumentation.fatigue_columns import resolve_fatigue_columns
from morfast.instrumentation.measurement_table import MeasurementTable, TableInput, load_user_table
from morfast.instrumentation.plausibility import reject_implausible_thresholds
from morfast.schemas.hotspots import HOTSPOT_PROPERTIES, HOTSPOTS_SCHEMA
from morfast.sensing.invariants import FUNCTION_TITLES, find_derived_terms
from morfast.signals.units import get_conversion_factor

DEFAULT_GAMMA_MF = 1.35
"""The most conservative of the standard partial factors for fatigue strength."""


class HotspotTables(NamedTuple):
    """Resolved hot spots. Stores fingerprint these columns, so their names and order are fixed.

    Attributes:
        terms: The columns channel, field, point and weight, where the channel is the hot spot's name. With a
            derived hot spot, such as von Mises stress, there are also function and component.
        properties: Indexed by that name. It has x, y, z, units and field; lower_limit, upper_limit, limit_on,
            permanent and thermal, in those units; and detail, detail_kind, gamma_mf, prior_damage and to_mpa.
            Numbers that do not apply are NaN.
    """

    terms: pd.DataFrame
    properties: pd.DataFrame


def read_hotspots(source: TableInput, snapshots: xr.Dataset, encoding: str | None = None) -> HotspotTables:
    """Read a hot-spot table and resolve it against a source.

    Args:
        source: A CSV file, a workbook or a DataFrame.
        snapshots: The source whose fields and points the table refers to.
        encoding: The codec of a CSV file, or None to detect it.

    Raises:
        InputError: If the table is invalid, does not match the source, or is out of all proportion to its response.
    """
    table = MeasurementTable.from_unvalidated(load_user_table(source, HOTSPOTS_SCHEMA, encoding), HOTSPOTS_SCHEMA)
    terms, properties = resolve_derived_measurements(table, snapshots)
    properties = properties.assign(
        field=terms.groupby("channel", sort=False).field.agg(lambda fields: ", ".join(dict.fromkeys(fields))),
        **{column: table.merge_by_name(column) for column in HOTSPOT_PROPERTIES},
    )
    properties = resolve_fatigue_columns(table, properties)
    if (is_derived := find_derived_terms(terms)).any():
        functions = terms[is_derived].groupby("channel")["function"].first().reindex(properties.index, fill_value="")
        properties = _restrict_derived_hotspots(table, properties, functions)
    properties = _resolve_limits(table, properties)
    properties = _resolve_fatigue_details(table, properties)
    reject_implausible_thresholds(table, terms, properties, snapshots)
    return HotspotTables(terms, properties.rename_axis("name"))


def _reject_hotspots(table: MeasurementTable, is_invalid: pd.Series, cause: str) -> None:
    """Raise an InputError for the first invalid hot spot. `is_invalid` is indexed by name."""
    table.reject_rows(is_invalid[table.row_names].to_numpy(), cause)


def _restrict_derived_hotspots(table: MeasurementTable, properties: pd.DataFrame, functions: pd.Series) -> pd.DataFrame:
    """Refuse fatigue details on derived hot spots, and keep their limits on the side that a sum of loads bounds.

    `functions` is indexed by name, and is "" for a linear hot spot.
    """
    is_derived = functions != ""
    has_equivalent_load = "del_slope" in properties and properties.del_slope.notna()
    is_concave = functions == "min_principal"
    is_convex = is_derived & ~is_concave
    cause = (
        "fatigue needs a signed stress in a fixed direction, and the range of a derived quantity misses every reversal "
        "of load; give the `detail` to a hot spot with the stress and the `direction` across the weld"
    )
    _reject_hotspots(table, is_derived & (properties.detail.notna() | has_equivalent_load), cause)
    cause = "this derived quantity takes a limit or an upper_limit; for compression use the min principal value"
    _reject_hotspots(table, is_convex & properties.lower_limit.notna(), cause)
    cause = "the min principal value takes a limit or a lower_limit; for tension use the max principal value"
    _reject_hotspots(table, is_concave & properties.upper_limit.notna(), cause)
    is_non_negative = is_convex & (functions != "max_principal")
    cause = "`permanent` is this quantity under the permanent load alone, so it cannot be negative"
    _reject_hotspots(table, is_non_negative & (properties.permanent < 0), cause)
    # A hot spot that has both kinds of limit keeps them, so that `_resolve_limits` refuses it.
    is_converted = is_derived & properties.lower_limit.isna() & properties.upper_limit.isna()
    return properties.assign(
        field=properties.field.mask(is_derived, functions.replace(FUNCTION_TITLES) + " of " + properties.field),
        limit=properties.limit.mask(is_converted),
        lower_limit=properties.lower_limit.mask(is_converted & is_concave, -properties.limit),
        upper_limit=properties.upper_limit.mask(is_converted & is_convex, properties.limit),
    )


def _resolve_limits(table: MeasurementTable, properties: pd.DataFrame) -> pd.DataFrame:
    """Validate the limits, and replace a symmetric limit by a lower and an upper one."""
    has_one_sided = properties.lower_limit.notna() | properties.upper_limit.notna()
    has_symmetric = properties.limit.notna()
    has_limit = has_one_sided | has_symmetric
    is_reversed = properties.lower_limit >= properties.upper_limit
    _reject_hotspots(table, has_one_sided & has_symmetric, "give either a limit, or a lower_limit and an upper_limit")
    _reject_hotspots(table, is_reversed, "the lower_limit must be below the upper_limit")
    _reject_hotspots(table, has_limit & (properties.limit_on == ""), "a limit needs limit_on: set it to live or total")
    return properties.drop(columns="limit").assign(
        lower_limit=properties.lower_limit.fillna(-properties.limit),
        upper_limit=properties.upper_limit.fillna(properties.limit),
        limit_on=properties.limit_on.str.lower().where(has_limit, ""),
    )


def _resolve_fatigue_details(table: MeasurementTable, properties: pd.DataFrame) -> pd.DataFrame:
    """Validate the fatigue details, fill in their defaults, and add the conversion factor to MPa."""
    has_detail = properties.detail.notna()
    to_mpa = properties.units.where(has_detail).map(_get_mpa_factor, na_action="ignore").astype(float)
    cause = "a fatigue detail needs a stress: set its unit, such as MPa, and for a strain a weight such as `210 GPa`"
    _reject_hotspots(table, has_detail & to_mpa.isna(), cause)
    return properties.assign(
        detail_kind=properties.detail_kind.str.lower().replace("", "normal"),
        gamma_mf=properties.gamma_mf.fillna(DEFAULT_GAMMA_MF),
        prior_damage=properties.prior_damage.fillna(0.0),
        to_mpa=to_mpa,
    )


def _get_mpa_factor(unit: str) -> float:
    """Return the factor from `unit` to MPa, or NaN if it is not a unit of stress."""
    try:
        return get_conversion_factor(unit, "MPa") if unit else np.nan
    except InputError:
        return np.nan
