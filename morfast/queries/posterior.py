"""The posterior behind the stored estimates, and the adaptation and model from which it is rebuilt."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import pandas as pd
import xarray as xr

from morfast.context import StructureContext
from morfast.errors import InputError
from morfast.periods import Period
from morfast.queries.gauge_gains import fingerprint_gains, load_gauge_gains
from morfast.queries.look_around import add_neighbour_fingerprints, load_margins
from morfast.queries.models import ModelVersion, find_model_record, list_model_records, load_model_version
from morfast.queries.readings import fingerprint_screened_readings, load_screened_readings, slice_period
from morfast.queries.sustained_load import (
    SustainedMetadata,
    list_sustained_windows,
    load_window_load,
    predict_with_load,
)
from morfast.store import Window, compute_fingerprint
from morfast.store.series_metadata import EstimatesMetadata, RegimesMetadata, SeriesName

if TYPE_CHECKING:
    from morfast.sensing.posterior.fields import Posterior

ALGORITHM_VERSION = 2
"""Increment this after a change to the estimates, so that every window is reconstructed again."""

# These variables of the `regimes` series describe the regime, and are no part of the adaptation.
_REGIME_VARIABLES = ["probability", "regime", "level"]

_INPUT_DESCRIPTIONS = {
    "conditioned": "the conditioned readings",
    "excluded": "the gauge exclusions",
    "adaptation": "the adaptation of the intervals",
    "gains": "the gauges' gains",
    "sustained": "the sustained load",
    "neighbours": "the readings just before or after",
}


class StaleEstimatesError(InputError):
    """The posterior cannot be rebuilt, because an input of the stored estimates has been replaced."""


def load_posterior(context: StructureContext, period: Period) -> Posterior:
    """Rebuild the posterior behind the stored estimates, from which any part of the field can be decoded.

    Args:
        context: The structure.
        period: The period of the estimates.

    Returns:
        The posterior of each frame in `period` that has an estimate, from the model that made that estimate.

    Raises:
        InputError: If the period has no estimates, or has estimates from more than one model.
        StaleEstimatesError: If the readings, exclusions or adaptation have changed since the estimates were made.
    """
    model_version = get_model_of_estimates(context, period)
    estimate_windows = context.store.get_series(SeriesName.ESTIMATES).list_windows(period)
    _check_inputs_unchanged(context, estimate_windows, model_version)

    estimated_periods = {window.period for window in estimate_windows}
    windows = [
        (
            slice_period(load_screened_readings(context, window, model_version), period),
            load_window_load(context, window.period, model_version),
        )
        for window in context.store.get_series(SeriesName.CONDITIONED).list_windows(period)
        if window.period in estimated_periods
    ]
    estimated_period = Period.from_union(estimated_periods)
    margins = load_margins(context, model_version, estimated_period.clip_to(period))
    return predict_with_load(model_version, windows, load_adaptation(context, estimated_period), margins)


def load_posterior_or_empty(context: StructureContext, period: Period) -> Posterior:
    """Return the result of `load_posterior`, or the current model's posterior of no frame if `period` has no data."""
    all_series = [context.store.get_series(SeriesName.ESTIMATES), *context.store.list_raw_series()]
    record = find_model_record(context)
    if record is None or any(series.list_windows(period) for series in all_series):
        return load_posterior(context, period)
    model = load_model_version(context, record).model
    return model.predict(pd.DataFrame(columns=model.channels, index=pd.DatetimeIndex([], dtype="M8[ns]"), dtype=float))


def get_model_of_estimates(context: StructureContext, period: Period) -> ModelVersion:
    """Return the version of the model that made the stored estimates of a period.

    Args:
        context: The structure.
        period: The period of the estimates.

    Returns:
        The version, which after a retraining need not be the current one.

    Raises:
        InputError: If the period has no estimates, or has estimates from more than one model.
    """
    windows = context.store.get_series(SeriesName.ESTIMATES).list_windows(period)
    if not windows:
        raise context.create_error("there are no estimates in that period; run `morfast reconstruct` first")
    versions = sorted({EstimatesMetadata.from_window(window).model_version for window in windows})
    # A return to earlier settings gives a new version with the same fingerprint, which is the same model.
    if len({window.inputs["model"] for window in windows}) > 1:
        raise context.create_error(
            f"the estimates in that period come from several models (versions {', '.join(map(str, versions))}); "
            "run `morfast reconstruct` on the whole period, or choose a shorter one"
        )
    records = {record.version: record for record in list_model_records(context)}
    return load_model_version(context, records[versions[-1]])


def load_adaptation(context: StructureContext, period: Period) -> xr.Dataset:
    """Load the stored adaptation of the intervals.

    Args:
        context: The structure.
        period: The period to load.

    Returns:
        The adaptation of each minute and the gauges' gains, in the form that `Model.predict` takes.
    """
    regimes = context.store.get_series(SeriesName.REGIMES).load_period(period)
    record = find_model_record(context)
    look_around_ns = record.look_around_ns if record else 0
    gains = load_gauge_gains(context, period.add_margins(look_around_ns, look_around_ns))
    return regimes.drop_vars(_REGIME_VARIABLES).assign(gains.data_vars)


def fingerprint_posterior_inputs(
    context: StructureContext, period: Period, model_version: ModelVersion | None = None
) -> dict[Period, dict[str, str]]:
    """Fingerprint the inputs of the posterior for each conditioned window that overlaps a period.

    Args:
        context: The structure.
        period: The period of interest.
        model_version: The model of the posterior. The default is the current one.

    Returns:
        The fingerprints `conditioned`, `excluded`, `model` and `adaptation`, `sustained` and `gains` where they apply,
        and `neighbours` if the model has a look-around, by the window's period. A window that has no stored adaptation
        is left out.
    """
    model = model_version or find_model_record(context)
    windows = context.store.get_series(SeriesName.CONDITIONED).list_windows(period)
    if not (model and windows):
        return {}
    adaptation_fingerprints: dict[int, str] = {}
    for day in context.store.get_series(SeriesName.REGIMES).list_windows(period):
        adaptation_fingerprints |= RegimesMetadata.from_window(day).adaptation_fingerprints
    look_around_ns = model.look_around_ns
    read_period = Period.from_union(window.period for window in windows).add_margins(look_around_ns, look_around_ns)
    load_inputs: dict[int, dict[str, str]] = {}
    for day in list_sustained_windows(context, read_period, model.fingerprint):
        fingerprints = SustainedMetadata.from_window(day).load_fingerprints
        load_inputs |= {start_ns: {"sustained": fingerprint} for start_ns, fingerprint in fingerprints.items()}
    inputs_by_period = {
        window_period: inputs | load_inputs.get(window_period.start, {})
        for window_period, inputs in fingerprint_screened_readings(context, read_period, model_version).items()
    }
    if look_around_ns:
        inputs_by_period = add_neighbour_fingerprints(context, inputs_by_period, look_around_ns, period)
    return {
        window_period: {
            **inputs,
            "adaptation": adaptation_fingerprints[window_period.start],
            **fingerprint_gains(context, window_period.add_margins(look_around_ns, look_around_ns)),
        }
        for window_period, inputs in inputs_by_period.items()
        if window_period.start in adaptation_fingerprints
    }


def fingerprint_estimates_inputs(context: StructureContext, period: Period) -> dict[Period, dict[str, str]]:
    """Fingerprint the inputs that each up-to-date window of the `estimates` series has, by the window's period."""
    method = {"interval": compute_fingerprint(context.settings.interval), "algorithm": str(ALGORITHM_VERSION)}
    return {window: inputs | method for window, inputs in fingerprint_posterior_inputs(context, period).items()}


def _check_inputs_unchanged(
    context: StructureContext, estimate_windows: Sequence[Window], model_version: ModelVersion
) -> None:
    period = Period.from_union(window.period for window in estimate_windows)
    inputs_by_period = fingerprint_posterior_inputs(context, period, model_version)
    for window in estimate_windows:
        current_inputs = inputs_by_period.get(window.period, {})
        for key, description in _INPUT_DESCRIPTIONS.items():
            if current_inputs.get(key) != window.inputs.get(key):
                raise StaleEstimatesError(
                    f"the estimates of {window.period} are out of date, because {description} changed after they "
                    "were made; run `morfast reconstruct` first",
                    location=context.name,
                )
