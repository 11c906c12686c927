"""Whether the stored results are those that a run would give with the current files, tables and settings."""

from collections.abc import Callable, Mapping
from functools import partial

from morfast.assessment.time_text import format_minute
from morfast.context import StructureContext
from morfast.errors import MorfastError
from morfast.periods import Period
from morfast.queries.conditioning_windows import fingerprint_baseline_inputs
from morfast.queries.mode_windows import fingerprint_modes_inputs, fingerprint_tracks_inputs
from morfast.queries.models import find_model_record
from morfast.queries.pending_files import list_overdue_files, load_archive_state
from morfast.queries.posterior import fingerprint_estimates_inputs
from morfast.queries.reference_period import fingerprint_screening_inputs
from morfast.queries.sustained_inputs import fingerprint_sustained_inputs
from morfast.queries.training_inputs import MEASURED_MODES_KEY, fingerprint_training_inputs
from morfast.queries.trend_windows import fingerprint_trend_inputs
from morfast.queries.window_assessment import fingerprint_assessment_inputs
from morfast.store.backend.read_cache import read_through_cache
from morfast.store.series_metadata import SeriesName

type _InputsFunction = Callable[[StructureContext, Period], Mapping[Period, Mapping[str, str]]]

_EXPECTED_INPUTS: dict[SeriesName, _InputsFunction] = {
    SeriesName.BASELINE: fingerprint_baseline_inputs,
    SeriesName.MODES: fingerprint_modes_inputs,
    SeriesName.MODE_TRACKS: fingerprint_tracks_inputs,
    SeriesName.TRENDS: fingerprint_trend_inputs,
    SeriesName.SCREENING: fingerprint_screening_inputs,
    SeriesName.SUSTAINED: fingerprint_sustained_inputs,
    SeriesName.ESTIMATES: fingerprint_estimates_inputs,
    SeriesName.ASSESSMENT: fingerprint_assessment_inputs,
}
"""For each series in the order of the stages, the function that gives the inputs of its windows when up to date."""

_TRAINING_INPUT_DESCRIPTIONS = {
    "tables": "the table of sensors or hot spots has changed",
    "source": "the source of the model has changed",
}


def find_outdated_cause(context: StructureContext, period: Period, step_ns: int, now_ns: int) -> str | None:
    """Say why the results of a period are out of date.

    Args:
        context: The structure.
        period: The period as it was requested.
        step_ns: The interval between the logger's rows.
        now_ns: The current time, which decides whether an unread file is merely the latest of a live logger.

    Returns:
        The first cause, as a clause, or None if the results are up to date.
    """
    try:
        return (
            _describe_unread_files(context, period, step_ns, now_ns)
            or _describe_outdated_model(context)
            or _describe_outdated_windows(context, period)
        )
    except (MorfastError, OSError) as error:
        return f"their inputs cannot be read ({error})"


def _describe_unread_files(context: StructureContext, period: Period, step_ns: int, now_ns: int) -> str | None:
    # A report evaluates two periods, which share the listing.
    state = read_through_cache(("archive", context.store_location, context.name), partial(load_archive_state, context))
    match list_overdue_files(state, period, step_ns, now_ns):
        case []:
            return None
        case [name]:
            return f"the logger file {name} has not been read as it is now"
        case names:
            return f"{len(names):,} logger files have not been read as they are now, first {names[0]}"


def _describe_outdated_model(context: StructureContext) -> str | None:
    source = context.settings.source
    if source is None:
        return None
    record = find_model_record(context)
    if record is None:
        return "the model has not been trained"
    if not record.has_blobs(context):
        return "the stored model is missing or was damaged"
    cache_key = ("training inputs", context.store_location, context.name)
    expected_inputs = read_through_cache(cache_key, partial(fingerprint_training_inputs, context, source))
    if record.inputs == expected_inputs:
        return None
    descriptions = (
        text for key, text in _TRAINING_INPUT_DESCRIPTIONS.items() if record.inputs[key] != expected_inputs[key]
    )
    has_other_modes = record.inputs.get(MEASURED_MODES_KEY) != expected_inputs.get(MEASURED_MODES_KEY)
    return next(descriptions, f"the {'measured modes' if has_other_modes else 'settings'} of the model have changed")


def _describe_outdated_windows(context: StructureContext, period: Period) -> str | None:
    stored_inputs = {
        name: {window.period: window.inputs for window in context.store.get_series(name).list_windows(period)}
        for name in _EXPECTED_INPUTS
    }
    for name, fingerprint_inputs in _EXPECTED_INPUTS.items():
        expected_inputs = fingerprint_inputs(context, period)
        stale_periods = {key for key, inputs in expected_inputs.items() if stored_inputs[name].get(key) != inputs}
        if name in (SeriesName.BASELINE, SeriesName.MODES, SeriesName.MODE_TRACKS):
            # The readings of these windows no longer exist.
            stale_periods |= stored_inputs[name].keys() - expected_inputs.keys()
        if name == SeriesName.ASSESSMENT and context.settings.source:
            # No assessment is expected of a window that has not yet been reconstructed with the current model.
            conditioned_windows = context.store.get_series(SeriesName.CONDITIONED).list_windows(period)
            stale_periods |= {window.period for window in conditioned_windows} - expected_inputs.keys()
        if stale_periods:
            return (
                f"the readings from {format_minute(min(stale_periods).start)} have not been assessed with the "
                f"current settings and version of morfast (series `{name}`)"
            )
    return None
