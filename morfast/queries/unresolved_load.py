"""The times at which a limit is kept only if a change that may be either load or drift is drift."""

import numpy as np

from morfast.assessment.limits import Limit
from morfast.context import StructureContext
from morfast.periods import Period
from morfast.queries.aggregates.records import Records, RecordSource
from morfast.queries.readings import get_times_ns
from morfast.queries.sustained_load import SustainedMetadata, interpolate_to_frames
from morfast.store import Window
from morfast.store.series_metadata import SeriesName


def create_unresolved_load_source(
    context: StructureContext, model_fingerprint: str, limits: list[Limit]
) -> RecordSource:
    """Create the source whose records are the time and the hot spot of each such ambiguity.

    Args:
        context: The structure.
        model_fingerprint: The model whose sustained load is searched.
        limits: The limits that can be evaluated.
    """

    def has_unresolved_load(window: Window) -> bool:
        return window.inputs["model"] == model_fingerprint and SustainedMetadata.from_window(window).has_unresolved_load

    return RecordSource(
        context,
        name="unresolved_load",
        series_name=SeriesName.SUSTAINED,
        is_candidate=has_unresolved_load,
        search_window=lambda window, period: _find_ambiguities(context, window, period, limits),
        other_series_names=(SeriesName.ENVELOPE,),
        settings=(model_fingerprint, context.settings.thermal is None),
    )


def _find_ambiguities(context: StructureContext, window: Window, period: Period, limits: list[Limit]) -> Records:
    """Find the times and hot spots at which a limit is kept only if the unresolved change is drift."""
    envelope = context.store.get_series(SeriesName.ENVELOPE).load_period(period, ["mean_low", "mean_high"])
    if not envelope.sizes["time"]:
        return []
    rows = context.store.get_series(SeriesName.SUSTAINED).load_window(window)
    unresolved = interpolate_to_frames(rows["unresolved"], envelope["mean_low"])
    thermal = np.zeros_like(unresolved)
    if "thermal" in rows:
        thermal = np.nan_to_num(interpolate_to_frames(rows["thermal"], envelope["mean_low"]))
    ambiguities = []
    for limit in limits:
        if limit.hotspot in envelope.indexes["hotspot"]:
            column = rows.indexes["hotspot"].get_loc(limit.hotspot)
            extremes = envelope.sel(hotspot=limit.hotspot).to_dataarray().values + thermal[:, column]
            as_drift = limit.compute_utilisations(extremes).max(axis=(0, 1))
            as_load = limit.compute_utilisations(extremes + unresolved[:, column]).max(axis=(0, 1))
            times_ns = get_times_ns(envelope)[(as_drift <= 1) & (as_load > 1)]
            ambiguities += [[time_ns, limit.hotspot] for time_ns in times_ns.tolist()]
    return ambiguities
