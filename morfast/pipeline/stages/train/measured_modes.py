"""Narrows the family of a `modes` source to the models that fit the measured modes."""

import numpy as np
import pandas as pd
import xarray as xr

from morfast.context import StructureContext
from morfast.modal.model_comparison import MIN_FREQUENCY_TOLERANCE, narrow_family
from morfast.queries.modes import load_modes
from morfast.queries.paired_modes import pair_with_models
from morfast.queries.reference_modes import find_reference_modes
from morfast.queries.training_inputs import find_site_rate
from morfast.settings.modes import ModalResultsSettings, ModesSettings
from morfast.store.instrumentation import Instrumentation
from morfast.structural.modes import generate_modal_snapshots

VARIATION_QUANTILE = 0.95
"""The family must span this quantile of the measured frequencies' distances from their reference."""


def generate_narrowed_snapshots(context: StructureContext, instrumentation: Instrumentation) -> xr.Dataset:
    """Simulate the narrowed `modes` source, given the `instrumentation` that was resolved on the stated one."""
    source = context.settings.source
    assert source and source.modes
    settings = narrow_modes_source(context, source.modes, instrumentation)
    return generate_modal_snapshots(settings, find_site_rate(context), context.settings.encoding)


def narrow_modes_source(
    context: StructureContext, settings: ModesSettings, instrumentation: Instrumentation
) -> ModesSettings:
    """Return the source with only the models that fit, of which the best is nominal, and their `frequency_tolerance`.

    Args:
        context: The structure.
        settings: Its source, which is returned as it is if no measured mode has a computed partner.
        instrumentation: The gauges, resolved on that source.
    """
    reference = find_reference_modes(context)
    if reference is None:
        return settings
    models = settings.list_models()
    terms = pd.concat([instrumentation.sensors, instrumentation.checks])
    pairs_by_model = pair_with_models(reference.modes, models, terms, context.settings.encoding)
    ratios = load_modes(context, reference.period)["frequency"] / reference.modes["reference_frequency"]
    variation = max(float(np.nanquantile(np.abs(ratios - 1), VARIATION_QUANTILE)), MIN_FREQUENCY_TOLERANCE)
    family = narrow_family(pairs_by_model, variation)
    if family is None:
        return settings
    best, *others = (_select_files(models[index]) for index in family.model_indices)
    update = {**dict(best), "variants": tuple(others), "frequency_tolerance": family.frequency_tolerance}
    return settings.model_copy(update=update)


def _select_files(model: ModalResultsSettings) -> ModalResultsSettings:
    values = {key: getattr(model, key) for key in ModalResultsSettings.model_fields}
    return ModalResultsSettings.model_construct(**values)
