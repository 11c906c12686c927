"""The tracked modes beside those of a `modes` source."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr

from morfast.assessment.mode_findings import TrackedMode
from morfast.context import StructureContext
from morfast.errors import InputError
from morfast.instrumentation.sensors import compute_modelled_readings
from morfast.io.fe_results import read_snapshots
from morfast.modal.model_comparison import ModePairs, ModeSet, pair_modes
from morfast.periods import Period
from morfast.queries.models import find_model_record, load_model_version
from morfast.queries.modes import load_modes
from morfast.queries.training_inputs import fingerprint_training_inputs
from morfast.settings.modes import ModalResultsSettings
from morfast.signals.units import get_conversion_factor, is_known_unit

_DERIVATIVE_ORDERS = {"velocity": 1, "acceleration": 2}
"""The prefixes of the fields that a `modes` source derives from its displacements."""
_PAIR_VARIABLES = ("computed_mode", "computed_frequency", "frequency_difference", "computed_mac")


def load_paired_modes(context: StructureContext, period: Period) -> xr.Dataset:
    """Load the tracked modes of a period, with their partners in the nominal model if a `modes` source is trained."""
    modes = load_modes(context, period)
    source = context.settings.source
    record = find_model_record(context)
    if not (record and source and source.modes and modes.sizes["mode"]):
        return modes
    # The sensors' terms may not apply to a changed source. The check of the results reports one that is unreadable.
    try:
        if record.inputs["source"] != fingerprint_training_inputs(context, source)["source"]:
            return modes
    except InputError:
        return modes
    current = load_model_version(context, record)
    terms = pd.concat([current.sensors, current.checks])
    (pairs,) = pair_with_models(modes, [source.modes], terms, context.settings.encoding)
    modes = modes.assign({name: ("mode", values) for name, values in zip(_PAIR_VARIABLES, pairs, strict=True)})
    modes["computed_frequency"].attrs["units"] = "Hz"
    return modes


def list_tracked_modes(context: StructureContext, period: Period) -> list[TrackedMode]:
    """Describe the modes that are tracked at the end of `period`, in order of frequency."""
    modes = load_paired_modes(context, period)
    results = []
    for name in modes["mode"].values.tolist():
        mode = modes.sel(mode=name)
        number, *pair = (float(mode.get(key, np.nan)) for key in _PAIR_VARIABLES)
        frequency_hz = float(mode["reference_frequency"])
        is_paired = np.isfinite(number)
        results.append(
            TrackedMode(name, frequency_hz, int(number), *pair) if is_paired else TrackedMode(name, frequency_hz)
        )
    return results


def pair_with_models(
    modes: xr.Dataset, models: Sequence[ModalResultsSettings], terms: pd.DataFrame, encoding: str | None
) -> list[ModePairs]:
    """Pair measured modes with those of each model.

    Args:
        modes: `reference_frequency` and `shape`, as `load_modes` gives them.
        models: The files of the models.
        terms: The terms of the gauges. A channel that has none takes no part.
        encoding: The codec of text files, or None to detect it.
    """
    channels = modes["channel"].values.tolist()
    units = modes["units"].values
    terms = terms[terms.channel.isin(channels)]
    gauge_units = terms.groupby("channel").units.first()
    factors = [_get_unit_factor(gauge_units.get(name, ""), unit) for name, unit in zip(channels, units, strict=True)]
    # Each unit gets the same weight, as the numbers of one may be a million times those of another.
    largest = pd.Series(np.nanmax(np.abs(modes["shape"].values), axis=0)).groupby(units).transform("max").to_numpy()
    measured = ModeSet(modes["reference_frequency"].values, modes["shape"].values / largest)
    pairs = []
    for model in models:
        frequencies_hz, readings = _read_computed_modes(model, terms, encoding)
        shapes = readings.reindex(columns=channels).to_numpy(float) * factors / largest
        pairs.append(pair_modes(measured, ModeSet(frequencies_hz, shapes)))
    return pairs


def _get_unit_factor(gauge_unit: str, measured_unit: str) -> float:
    is_convertible = is_known_unit(gauge_unit) and is_known_unit(measured_unit)
    return get_conversion_factor(gauge_unit, measured_unit) if is_convertible else 1.0


def _read_computed_modes(
    model: ModalResultsSettings, terms: pd.DataFrame, encoding: str | None
) -> tuple[np.ndarray, pd.DataFrame]:
    """Return a model's frequencies, and each gauge's reading in each mode. An acceleration is −ω² times its shape."""
    shapes = read_snapshots(model.shapes, encoding)
    frequencies_hz = np.array(model.frequencies or shapes["frequency"], float)
    if terms.empty:
        return frequencies_hz, pd.DataFrame(index=range(len(frequencies_hz)))
    for field in set(terms.field) - set(shapes):
        prefix, _, displacement = field.partition("_")
        factors = (2j * np.pi * frequencies_hz) ** _DERIVATIVE_ORDERS[prefix]
        shapes[field] = shapes[displacement] * xr.Variable("event", factors.real + factors.imag)
    return frequencies_hz, compute_modelled_readings(shapes, terms)
