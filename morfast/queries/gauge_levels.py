"""The baselines of a model's sensors in the form that the separation of sustained load takes."""

import numpy as np
import pandas as pd
import xarray as xr

from morfast.context import StructureContext
from morfast.periods import MINUTE, Period, parse_time
from morfast.queries.gauge_faults import list_exclusions
from morfast.queries.models import ModelVersion
from morfast.queries.readings import get_times_ns, slice_period
from morfast.settings.trends import is_channel_match
from morfast.signals.units import get_conversion_factor, is_convertible_unit
from morfast.store.series_metadata import SeriesName
from morfast.sustained.estimation import GaugeLevels
from morfast.sustained.shapes import GaugeShapes
from morfast.sustained.zero_levels import Rezeroing
from morfast.trends.environment import ROW_NS

VIBRATION_UNITS = ("m/s", "m/s^2")
REZERO_MARGIN_NS = 3 * MINUTE
"""A stated time is approximate, so the levels this close to it are not used."""


def get_sensor_units(model_version: ModelVersion) -> pd.Series:
    """Return the unit of each sensor, by channel, in the model's order."""
    return model_version.sensors.groupby("channel", sort=False).units.first().fillna("")


def find_vibration_sensors(model_version: ModelVersion) -> np.ndarray:
    """Find the sensors that measure only acceleration or velocity, and so read zero under any sustained load.

    Their baselines are their own offsets. An accelerometer whose terms include a tilt is not among them.

    Returns:
        A flag for each sensor, in the model's order.
    """
    sensors = model_version.sensors
    # A campaign's field has no unit if its gauges differ in theirs.
    field_units = model_version.model.units
    pairs = zip(sensors.field, sensors.units.fillna(""), strict=True)
    term_units = pd.Series([field_units.get(field) or unit for field, unit in pairs])
    is_rate = {unit: any(is_convertible_unit(unit, rate) for rate in VIBRATION_UNITS) for unit in term_units.unique()}
    return term_units.map(is_rate).groupby(sensors.channel.to_numpy(), sort=False).all().to_numpy()


def create_gauge_shapes(model_version: ModelVersion) -> GaugeShapes:
    """Create the shapes of load and drift from a model's sensor prior."""
    model = model_version.model
    mean, covariance = model.get_sensor_prior()
    mean_load = mean - model.observation_model.unloaded
    units = get_sensor_units(model_version).tolist()
    return GaugeShapes.from_prior(
        covariance + np.outer(mean_load, mean_load), model.noise, units, find_vibration_sensors(model_version)
    )


def list_rezeroings(context: StructureContext, channels: list[str]) -> list[Rezeroing]:
    """List the stated re-zeroings of the logger, and the stated changes of single gauges among `channels`."""
    settings = context.settings
    rezero_times_ns = settings.conditioning.list_rezero_times_ns(settings.timezone)
    masks = {time_ns: np.ones(len(channels), bool) for time_ns in rezero_times_ns}
    for key, channel_settings in settings.channels.items():
        is_match = np.array([is_channel_match(channel, key) for channel in channels])
        for change in channel_settings.changes:
            time_ns = parse_time(change.start, settings.timezone)
            masks[time_ns] = masks.get(time_ns, False) | is_match
    return [Rezeroing(time_ns, masks[time_ns]) for time_ns in sorted(masks)]


def load_gauge_levels(
    context: StructureContext,
    period: Period,
    model_version: ModelVersion,
    scale: np.ndarray,
    zero_baseline: np.ndarray | None = None,
) -> GaugeLevels:
    """Load the sensors' baselines, less what the environment explains.

    Args:
        context: The structure.
        period: The period to load.
        model_version: The model whose sensors are loaded.
        scale: The divisor of each sensor's level, in its unit.
        zero_baseline: The scaled baselines in the zero period, from which the environmental part is measured. The
            default is their median in `period`.

    Returns:
        The scaled levels, at the start of each minute that has one. Those of faulty and vibration sensors are NaN.
    """
    units = get_sensor_units(model_version)
    series = context.store.get_series(SeriesName.BASELINE)
    parts = [
        series.load_window(window, ["baseline"]) for window in series.list_windows(period) if window.summary["frames"]
    ]
    parts = [slice_period(part, period) for part in parts]
    times_ns = np.concatenate([np.zeros(0, np.int64), *map(get_times_ns, parts)])
    levels = np.vstack([np.zeros((0, len(units))), *(_select_sensors(part, "baseline", units) for part in parts)])
    levels[:, find_vibration_sensors(model_version)] = np.nan

    for exclusion in list_exclusions(context, period, model_version):
        rows = slice(*np.searchsorted(times_ns, [exclusion.period.start - MINUTE + 1, exclusion.period.end]))
        levels[rows, units.index.get_loc(exclusion.channel)] = np.nan
    expected, expected_std = _load_environmental(context, period, units, times_ns)
    margin_ns = REZERO_MARGIN_NS + ROW_NS * np.isfinite(expected).any()
    for time_ns, gauge_mask in list_rezeroings(context, list(units.index)):
        levels[np.ix_(np.abs(times_ns - time_ns) <= margin_ns, gauge_mask)] = np.nan

    levels /= scale
    if zero_baseline is None:
        zero_baseline = pd.DataFrame(levels).median().to_numpy()
    environmental = np.nan_to_num(expected / scale - zero_baseline)
    # The median is infinite unless most sensors have a model.
    environmental_std = np.median(np.nan_to_num(expected_std / scale, nan=np.inf), axis=1)
    record = GaugeLevels(times_ns, levels - environmental, environmental, environmental_std)
    has_level = np.isfinite(levels).any(axis=1)
    return GaugeLevels(*(values[has_level] for values in record))


def _load_environmental(
    context: StructureContext, period: Period, units: pd.Series, times_ns: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Interpolate the trends' `environmental` and its std. They are NaN where no environment channel is an input."""
    series = context.store.get_series(SeriesName.TRENDS)
    names = ("environmental", "environmental_std")
    row_times_ns = [np.zeros(0, np.int64)]
    parts = [np.zeros((len(names), 0, len(units)))]
    for window in series.list_windows(period):
        rows = series.load_window(window, names)
        if rows.data_vars and (is_explained := rows["main_environment"].values != "").any():
            row_times_ns.append(get_times_ns(rows))
            parts.append(np.array([_select_sensors(rows.isel(channel=is_explained), name, units) for name in names]))
    # Both kinds of row are means that are labelled by their start.
    centres_ns = np.concatenate(row_times_ns) + (ROW_NS - MINUTE) // 2
    values = np.concatenate(parts, axis=1)

    result = np.full((len(names), len(times_ns), len(units)), np.nan)
    for column in np.flatnonzero(np.isfinite(values[0]).any(axis=0)):
        is_valid = np.isfinite(values[0, :, column])
        known_ns = centres_ns[is_valid]
        is_covered = (times_ns >= known_ns[0] - ROW_NS) & (times_ns <= known_ns[-1] + ROW_NS)
        for variable, known in zip(result, values[:, is_valid, column], strict=True):
            variable[is_covered, column] = np.interp(times_ns[is_covered] - known_ns[0], known_ns - known_ns[0], known)
    return result[0], result[1]


def _select_sensors(dataset: xr.Dataset, name: str, units: pd.Series) -> np.ndarray:
    """Return a variable on (time, channel) for the sensors, in their `units`. An absent sensor is NaN."""
    values = np.full((dataset.sizes["time"], len(units)), np.nan)
    stored_values = dataset[name].values
    stored_units = dataset["units"].values
    for column, index in enumerate(dataset.indexes["channel"].get_indexer(units.index)):
        if index >= 0:
            values[:, column] = stored_values[:, index] * get_conversion_factor(stored_units[index], units.iloc[column])
    return values
