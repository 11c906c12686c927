"""The readings on either side of a period, which a model that uses neighbouring frames needs at its ends."""

from collections.abc import Mapping

from morfast.context import StructureContext
from morfast.periods import Period
from morfast.queries.models import ModelVersion
from morfast.queries.readings import load_screened_readings, slice_period
from morfast.queries.sustained_load import LoadedReadings, ReadingMargins, load_window_load
from morfast.store import compute_fingerprint
from morfast.store.series_metadata import SeriesName


def load_margins(context: StructureContext, model_version: ModelVersion, period: Period) -> ReadingMargins:
    """Load the screened readings within the model's look-around of a period, with their sustained load.

    Args:
        context: The structure.
        model_version: The model. A frame-wise one has no margins, and nothing is read for it.
        period: The period whose frames are estimated.
    """
    look_around_ns = model_version.look_around_ns
    if not look_around_ns:
        return ReadingMargins()
    extended = period.add_margins(look_around_ns, look_around_ns)
    return ReadingMargins(
        before=_load_margin(context, model_version, Period(extended.start, period.start)),
        after=_load_margin(context, model_version, Period(period.end, extended.end)),
    )


def add_neighbour_fingerprints(
    context: StructureContext, inputs_by_period: Mapping[Period, dict[str, str]], look_around_ns: int, period: Period
) -> dict[Period, dict[str, str]]:
    """Name the neighbours that `load_margins` reads in the inputs of each window.

    Args:
        context: The structure.
        inputs_by_period: The fingerprints of the readings and the sustained load of each conditioned window that lies
            within `look_around_ns` of a window that overlaps `period`.
        look_around_ns: The model's look-around.
        period: The period of interest.

    Returns:
        The inputs of the windows that overlap `period`, each with the further key `neighbours`.
    """
    series = context.store.get_series(SeriesName.CONDITIONED)
    result = {}
    for window in series.list_windows(period):
        nearby_windows = series.list_windows(window.period.add_margins(look_around_ns, look_around_ns))
        neighbours = [inputs_by_period[other.period] for other in nearby_windows if other.period != window.period]
        result[window.period] = {**inputs_by_period[window.period], "neighbours": compute_fingerprint(neighbours)}
    return result


def _load_margin(context: StructureContext, model_version: ModelVersion, margin: Period) -> list[LoadedReadings]:
    if margin.end <= margin.start:
        return []
    parts = []
    for window in context.store.get_series(SeriesName.CONDITIONED).list_windows(margin):
        # Unlike a view, a copy does not keep the whole window in memory.
        readings = slice_period(load_screened_readings(context, window, model_version), margin).copy(deep=True)
        if readings.sizes["time"]:
            parts.append((readings, load_window_load(context, window.period, model_version)))
    return parts
