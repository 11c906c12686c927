"""The statistics that the report's charts need of each series."""

from statistics import NormalDist

import numpy as np
import xarray as xr

from morfast.context import StructureContext
from morfast.periods import MINUTE
from morfast.queries.aggregates.binned_rows import BinnedRows, BinnedSource, create_mean_statistics
from morfast.queries.readings import get_times_ns
from morfast.store import Window
from morfast.store.series_metadata import ConditionedMetadata, SeriesName

ENVELOPE_STATISTICS = {"low": "low_min", "mean_low": "mean_min", "mean_high": "mean_max", "high": "high_max"}
"""The statistic of each variable of the `envelope` series, in the order of the fields of `EnvelopeView`."""

ADAPTATION_LABELS = ("log_scale", "gate")
"""The columns of the `regimes` source that follow those of the regimes' probabilities."""


def create_envelope_source(context: StructureContext, row_duration_ns: int = MINUTE) -> BinnedSource:
    """Create the source of each hot spot's extremes and sustained load, from bins that last `row_duration_ns`."""
    return BinnedSource(context, SeriesName.ENVELOPE, _convert_envelope, row_duration_ns=row_duration_ns)


def create_regimes_source(context: StructureContext) -> BinnedSource:
    """Create the source of the regimes' probabilities and the adaptation of the structure `context`."""
    return BinnedSource(context, SeriesName.REGIMES, _convert_regimes)


def create_gauges_source(context: StructureContext) -> BinnedSource:
    """Create the source of the availability, baseline and flag counts of each channel of the structure `context`."""
    return BinnedSource(context, SeriesName.BASELINE, _convert_baseline)


def create_trends_source(context: StructureContext) -> BinnedSource:
    """Create the source of the observed and expected level of each channel of the structure `context`."""
    level = context.settings.interval
    return BinnedSource(context, SeriesName.TRENDS, lambda _, rows: convert_trend_rows(rows, level), level, 1)


def convert_trend_rows(rows: xr.Dataset, level: float) -> BinnedRows:
    """Compute the statistics of `rows` of the `trends` series, for an interval whose probability is `level`."""
    channels = rows["channel"].values.tolist()
    observed = rows["observed"].values
    residual = observed - rows["expected"].values
    # Expected values count only in rows with a reading, so that a gap in a bin does not look like a residual.
    half_width = np.where(np.isfinite(residual), NormalDist().inv_cdf((1 + level) / 2) * rows["std"].values, np.nan)
    statistics = {
        **create_mean_statistics("observed", observed),
        **create_mean_statistics("expected", observed - residual),
        **create_mean_statistics("residual", residual),
        **create_mean_statistics("half_width", half_width),
        "inside_count": (np.abs(residual) <= half_width).astype(float),
        "squared_residual_sum": np.nan_to_num(residual**2),
    }
    explanations = zip(channels, rows["main_environment"].values.tolist(), strict=True)
    attributes = _describe_channels(rows, "is_environment")
    attributes["main_environment"] = {channel: name for channel, name in explanations if name}
    return BinnedRows(get_times_ns(rows), channels, statistics, attributes)


def _convert_envelope(_: Window, envelope: xr.Dataset) -> BinnedRows:
    arrays = {name: variable.values for name, variable in envelope.variables.items()}
    statistics = {statistic: arrays[name] for name, statistic in ENVELOPE_STATISTICS.items()}
    # A window that an earlier release stored has no `sustained`.
    statistics |= create_mean_statistics("sustained", arrays.get("sustained", np.full_like(arrays["low"], np.nan)))
    return BinnedRows(get_times_ns(envelope), arrays["hotspot"].tolist(), statistics)


def _convert_regimes(_: Window, regimes: xr.Dataset) -> BinnedRows:
    labels = [*(f"Regime {index + 1}" for index in range(regimes.sizes["state"])), *ADAPTATION_LABELS]
    values = np.column_stack([regimes["probability"].values, np.log(regimes["scale"].values), regimes["gate"].values])
    return BinnedRows(get_times_ns(regimes), labels, create_mean_statistics("value", values))


def _convert_baseline(window: Window, minutes: xr.Dataset) -> BinnedRows:
    row_duration_ns = max(ConditionedMetadata.from_window(window).step_ns, MINUTE)
    flag_names = minutes["flag"].values.tolist()
    flag_counts = np.moveaxis(minutes["flagged"].values.astype(float), -1, 0)
    statistics = {
        "available_ns_sum": np.nan_to_num(minutes["availability"].values.astype(float)) * row_duration_ns,
        **create_mean_statistics("baseline", minutes["baseline"].values),
        **{f"{name}_count": counts for name, counts in zip(flag_names, flag_counts, strict=True)},
    }
    # The stored coordinate `temperature` marks every environment channel.
    attributes = _describe_channels(minutes, "temperature")
    return BinnedRows(get_times_ns(minutes), minutes["channel"].values.tolist(), statistics, attributes)


def _describe_channels(rows: xr.Dataset, environment_name: str) -> dict[str, dict[str, object]]:
    """Return the attributes `units` and `is_environment`, the latter from the coordinate `environment_name`."""
    channels = rows["channel"].values
    return {
        "units": dict(zip(channels.tolist(), rows["units"].values.tolist(), strict=True)),
        "is_environment": dict.fromkeys(channels[rows[environment_name].values].tolist(), True),
    }
