"""The thermal response of the hot spots, from thermal load cases and the thermometers that drive them."""

import numpy as np
import pandas as pd
import xarray as xr

from morfast.context import StructureContext
from morfast.errors import InputError
from morfast.io.fe_results import read_snapshots
from morfast.periods import HOUR, Period
from morfast.queries.models import ModelVersion
from morfast.queries.readings import get_times_ns
from morfast.sensing.invariants import Derivation
from morfast.settings.thermal import ThermalSettings
from morfast.signals.units import get_conversion, get_conversion_factor, is_temperature_unit
from morfast.store.series_metadata import SeriesName

MAX_THERMOMETER_AGE_NS = HOUR
"""A temperature is unknown at a time that is further than this from every reading."""


def load_case_responses(context: StructureContext, thermal: ThermalSettings, model_version: ModelVersion) -> np.ndarray:
    """Read each hot spot's response to each thermal load case.

    Args:
        context: The structure.
        thermal: Its `thermal` settings.
        model_version: The model that defines the hot spots.

    Returns:
        The responses, shape (case, component), for the components of the hot spots' `Derivation`. They are NaN for a
        hot spot that has no limit on total load.

    Raises:
        InputError: If the results do not hold one event for each case, or lack a field or point of such a hot spot.
    """
    results = read_snapshots(thermal.results, context.settings.encoding)
    if results.sizes["event"] != len(thermal.cases):
        cause = f"it holds {results.sizes['event']} load cases, but `thermal.cases` lists {len(thermal.cases)}"
        raise InputError(cause, thermal.results)
    table = model_version.hotspot_table
    derivation = Derivation.from_terms(model_version.hotspots)
    labels = pd.Index(derivation.component_labels)
    hotspots = pd.Index(derivation.channels)[derivation.channel_indices]
    is_needed = (table.limit_on[hotspots] == "total").to_numpy()
    responses = np.tile(np.where(is_needed, 0.0, np.nan), (len(thermal.cases), 1))
    terms = derivation.component_terms
    for term in terms[terms.channel.isin(labels[is_needed])].itertuples():
        column = labels.get_loc(term.channel)
        if term.field not in results or term.point not in results.get_index("point"):
            cause = f"hot spot {hotspots[column]} needs the field {term.field} at point {term.point}, which it lacks"
            raise InputError(cause, thermal.results)
        values = results[term.field].sel(point=term.point)
        factor = get_conversion_factor(values.attrs.get("units"), model_version.model.units.get(term.field))
        responses[:, column] += term.weight * factor * values.values
    return responses


def load_case_factors(context: StructureContext, thermal: ThermalSettings, times_ns: np.ndarray) -> np.ndarray:
    """Compute the factor on each thermal load case from the thermometers.

    Args:
        context: The structure.
        thermal: Its `thermal` settings.
        times_ns: Ascending timestamps, shape (time,).

    Returns:
        The factors, shape (time, case). They are NaN where a thermometer has no reading.

    Raises:
        InputError: If a channel that drives a case is not a thermometer.
    """
    if not len(times_ns):
        return np.zeros((0, len(thermal.cases)))
    period = Period(int(times_ns[0]), int(times_ns[-1]) + 1).add_margins(MAX_THERMOMETER_AGE_NS, MAX_THERMOMETER_AGE_NS)
    minutes = context.store.get_series(SeriesName.BASELINE).load_period(period, ["baseline"])
    factors = []
    for case in thermal.cases:
        terms = [
            weight * _select_temperature(context, minutes, channel, times_ns)
            for channel, weight in case.thermometers.items()
        ]
        factors.append((np.sum(terms, axis=0) - case.neutral) / case.kelvins)
    return np.column_stack(factors)


def load_temperatures(context: StructureContext, period: Period) -> pd.DataFrame:
    """Load the readings of every thermometer in `period`, in °C, with a row for each minute that has any."""
    minutes = context.store.get_series(SeriesName.BASELINE).load_period(period, ["baseline"])
    columns = {}
    for channel in minutes.indexes["channel"]:
        if _is_thermometer(thermometer := minutes.sel(channel=channel)):
            columns[channel] = _convert_to_celsius(thermometer)
    return pd.DataFrame(columns, pd.to_datetime(get_times_ns(minutes))).dropna(how="all")


def _is_thermometer(channel_minutes: xr.Dataset) -> bool:
    units = channel_minutes["units"].item()
    return bool(channel_minutes["temperature"].item()) and (not units or is_temperature_unit(units))


def _convert_to_celsius(thermometer: xr.Dataset) -> np.ndarray:
    conversion = get_conversion(thermometer["units"].item(), "degC")
    return conversion.factor * thermometer["baseline"].values + conversion.offset


def _select_temperature(
    context: StructureContext, minutes: xr.Dataset, channel: str, times_ns: np.ndarray
) -> np.ndarray:
    """Return a thermometer's nearest reading at each time, in °C."""
    if channel not in minutes.indexes["channel"]:
        return np.full(len(times_ns), np.nan)
    thermometer = minutes.sel(channel=channel)
    if not _is_thermometer(thermometer):
        raise context.create_error(
            f"thermal.cases: channel {channel} is not a thermometer; set its `units` under `channels`, such as degC"
        )
    readings = pd.Series(_convert_to_celsius(thermometer), get_times_ns(minutes)).dropna()
    return readings.reindex(times_ns, method="nearest", tolerance=MAX_THERMOMETER_AGE_NS).to_numpy()
