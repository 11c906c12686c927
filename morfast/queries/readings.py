"""Conditioned readings in the form that the model takes: one (time, channel) array in the gauges' units."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from morfast.context import StructureContext
from morfast.errors import InputError
from morfast.periods import Period
from morfast.queries.gauge_faults import GaugeExclusion, list_exclusions, list_exclusions_by_window
from morfast.queries.models import ModelVersion, find_model_record, get_current_model
from morfast.signals.flags import Flag
from morfast.signals.saturation import impute_clipped_samples
from morfast.signals.units import get_conversion_factor, is_stated_unit, is_uncalibrated_unit
from morfast.store import Window, compute_fingerprint
from morfast.store.instrumentation import Instrumentation
from morfast.store.series_metadata import SeriesName

_TRANSPOSE_BLOCK_COUNT = 64


class FlaggedReadings(NamedTuple):
    """The readings of a window on (time, channel), in the gauges' units. Each sample is in one array at most.

    Attributes:
        valid: The samples that have no flag.
        clipped: The levels that the clipped samples are known to exceed. None if no flagged sample may be real.
        suspect: The other flagged samples that may be real. None if `clipped` is.
    """

    valid: xr.DataArray
    clipped: xr.DataArray | None
    suspect: xr.DataArray | None


def load_gauge_readings(
    context: StructureContext,
    window: Window,
    exclusions: Iterable[GaugeExclusion] = (),
    instrumentation: Instrumentation | None = None,
) -> xr.DataArray:
    """Load the readings of the sensors and check gauges from a conditioned window.

    Args:
        context: The structure.
        window: A window of the `conditioned` series.
        exclusions: The readings to replace with NaN.
        instrumentation: The gauges to load. The default is those of the current model.

    Returns:
        The readings in each gauge's unit, as float32 on (time, channel). A reading that was not logged, was flagged
        or is excluded is NaN.

    Raises:
        InputError: If a gauge's logged unit cannot be converted to the unit of its field.
    """
    conditioned = context.store.get_series(SeriesName.CONDITIONED).load_window(window, ["response"])
    instrumentation = instrumentation or get_current_model(context)
    return _convert_to_gauges(context, conditioned["response"], list(exclusions), instrumentation)


def load_flagged_readings(
    context: StructureContext, window: Window, exclusions: Sequence[GaugeExclusion], instrumentation: Instrumentation
) -> FlaggedReadings:
    """Load the readings of a conditioned window, with the flagged samples that may be real.

    Args:
        context: The structure.
        window: A window of the `conditioned` series.
        exclusions: The readings to replace with NaN.
        instrumentation: The gauges to load.
    """
    series = context.store.get_series(SeriesName.CONDITIONED)
    conditioned = series.load_window(window, ["response", "flagged_response"])
    valid = _convert_to_gauges(context, conditioned["response"], exclusions, instrumentation)
    if "flagged_response" not in conditioned:
        return FlaggedReadings(valid, None, None)
    flagged = conditioned["flagged_response"]
    is_clipped = (series.open_window(window).read_array("flags") & np.uint8(Flag.CLIPPED)) > 0
    return FlaggedReadings(
        valid,
        clipped=_convert_to_gauges(context, flagged.where(is_clipped), exclusions, instrumentation),
        suspect=_convert_to_gauges(context, flagged.where(~is_clipped), exclusions, instrumentation),
    )


def load_screened_readings(context: StructureContext, window: Window, model_version: ModelVersion) -> xr.DataArray:
    """Load the readings of a conditioned window that the estimates are made from.

    Args:
        context: The structure.
        window: A window of the `conditioned` series.
        model_version: The model whose gauges are loaded.

    Returns:
        The readings on (time, channel), as `load_gauge_readings` returns them, with NaN for those of faulty gauges.
        A clipped sample of a sensor has a value wherever the estimate might otherwise fall below its clipping level.
    """
    exclusions = list_exclusions(context, window.period, model_version)
    readings, clipped, _ = load_flagged_readings(context, window, exclusions, model_version)
    if clipped is None:
        return readings
    channels = model_version.sensor_channels
    levels = select_channel_values(clipped, channels)
    rows = np.flatnonzero(np.isfinite(levels).any(axis=1))
    if len(rows):
        cells = np.ix_(rows, readings.indexes["channel"].get_indexer(channels))
        second_moment = compute_sensor_moments(model_version)
        readings.values[cells] = impute_clipped_samples(readings.values[cells], levels[rows], second_moment)
    return readings


def compute_sensor_moments(model_version: ModelVersion) -> NDArray[np.float64]:
    """Compute the mean products of the sensors' readings over the model's training loads, shape (sensor, sensor)."""
    model = model_version.model
    prior = model.get_sensor_prior()
    return prior.covariance + np.outer(prior.mean, prior.mean) + np.diag(model.noise**2)


def fingerprint_screened_readings(
    context: StructureContext, period: Period, model_version: ModelVersion | None = None
) -> dict[Period, dict[str, str]]:
    """Fingerprint the inputs of `load_screened_readings` for each conditioned window that overlaps a period.

    Args:
        context: The structure.
        period: The period of interest.
        model_version: The model whose gauges would be loaded. The default is the current one.

    Returns:
        The fingerprints `conditioned`, `excluded` and `model`, by the window's period. It is empty if there is no
        model.
    """
    model = model_version or find_model_record(context)
    if model is None:
        return {}
    exclusions = list_exclusions_by_window(context, period, model_version)
    return {
        window.period: {
            "conditioned": window.fingerprint,
            "excluded": compute_fingerprint(exclusions.get(window.period, [])),
            "model": model.fingerprint,
        }
        for window in context.store.get_series(SeriesName.CONDITIONED).list_windows(period)
    }


def select_channel_values(readings: xr.DataArray, channels: Sequence[str]) -> NDArray[np.float32]:
    """Copy some channels of the readings into a NumPy array.

    Args:
        readings: Readings on (time, channel).
        channels: The channels to copy, each of which must be in `readings`.

    Returns:
        The values, shape (time, len(channels)). They are in Fortran order whatever the layout of `readings`, so
        that sums over them always round alike.
    """
    channel_index = readings.indexes["channel"]
    column_indices = [channel_index.get_loc(channel) for channel in channels]
    return np.ascontiguousarray(readings.values.T[column_indices]).T


def get_times_ns(data: xr.Dataset | xr.DataArray) -> NDArray[np.int64]:
    """Return the `time` coordinate as nanoseconds since 1970."""
    return data.time.to_numpy().astype("datetime64[ns]").view(np.int64)


def slice_period[Data: (xr.Dataset, xr.DataArray)](data: Data, period: Period) -> Data:
    """Select the frames within a period.

    Args:
        data: Data with an increasing `time` coordinate.
        period: The period to select.

    Returns:
        A view of `data`.
    """
    return data.isel(time=_find_frames(get_times_ns(data), period))


def _convert_to_gauges(
    context: StructureContext,
    logged: xr.DataArray,
    exclusions: Sequence[GaugeExclusion],
    instrumentation: Instrumentation,
) -> xr.DataArray:
    """Select the gauges from a variable of a conditioned window, and convert each to the unit of its field."""
    terms = pd.concat([instrumentation.sensors, instrumentation.checks])
    gauge_units = terms.groupby("channel", sort=False).units.first()
    logged_channels = logged.indexes["channel"]
    logged_units = logged["units"].values
    response = _transpose_in_blocks(logged.values)

    # Each channel is contiguous in memory, because the model reads one channel at a time.
    values = np.full((len(gauge_units), response.shape[1]), np.nan, np.float32)
    for gauge_values, (channel, unit) in zip(values, gauge_units.items(), strict=True):
        if channel in logged_channels:
            logged_index = logged_channels.get_loc(channel)
            factor = _get_gauge_factor(context, channel, logged_units[logged_index], unit)
            np.multiply(response[logged_index], factor, out=gauge_values)

    times_ns = get_times_ns(logged)
    for exclusion in exclusions:
        values[gauge_units.index.get_loc(exclusion.channel), _find_frames(times_ns, exclusion.period)] = np.nan
    coords = {"time": logged.time, "channel": gauge_units.index.to_numpy()}
    return xr.DataArray(values.T, coords, dims=("time", "channel"))


def _get_gauge_factor(context: StructureContext, channel: str, logged_unit: str, field_unit: str) -> float:
    """Get the factor from a gauge's logged unit to that of its field, or raise an InputError that asks for a gain."""
    source = context.settings.source
    # The field of a campaign is made of readings, so it may be uncalibrated too.
    if not is_stated_unit(field_unit) and not (source and source.campaign) and is_uncalibrated_unit(logged_unit):
        cause = f"{logged_unit} is the output of a transducer, and no physical quantity"
    else:
        try:
            return get_conversion_factor(logged_unit, field_unit)
        except InputError as error:
            cause = error.cause
    raise context.create_error(
        f"gauge {channel}: its logged unit does not suit its field: {cause}; "
        f"to calibrate it, give it a `gain` and `units` under `channels`"
    )


def _find_frames(times_ns: NDArray[np.int64], period: Period) -> slice:
    return slice(*np.searchsorted(times_ns, [period.start, period.end]))


def _transpose_in_blocks(matrix: NDArray[np.float32]) -> NDArray[np.float32]:
    # A block fits in the CPU cache, which the whole matrix does not.
    return np.hstack([block.T.copy() for block in np.array_split(matrix, _TRANSPOSE_BLOCK_COUNT)])
