"""The measured modes that narrow a `modes` source, once their reference period is complete."""

from typing import NamedTuple

import xarray as xr

from morfast.context import StructureContext
from morfast.modal.track_state import MIN_ESTABLISHED_HIT_COUNT, MIN_RELIABLE_HIT_RATE
from morfast.periods import DAY, Period
from morfast.queries.modes import build_shapes, list_named_tracks, load_tracker_state
from morfast.store.series_metadata import SeriesName

DEFAULT_REFERENCE_NS = 8 * DAY
"""With no stated reference, the model is narrowed once, by the modes of these first UTC days."""


class ReferenceModes(NamedTuple):
    """A period, and the `reference_frequency` and `shape` of the modes that it identified regularly."""

    period: Period
    modes: xr.Dataset


def find_reference_modes(context: StructureContext) -> ReferenceModes | None:
    """Return the modes of the latest reference that has begun, or None if it is incomplete or has none."""
    tracks_series = context.store.get_series(SeriesName.MODE_TRACKS)
    days = tracks_series.list_windows()
    identifications = context.store.get_series(SeriesName.MODES).list_windows(days[-1].period) if days else []
    if not identifications:
        return None
    latest_ns = identifications[-1].period.start
    start_ns = days[0].period.start
    references = context.settings.list_reference_periods() or [Period(start_ns, start_ns + DEFAULT_REFERENCE_NS)]
    reference = next((item for item in reversed(references) if item.start <= latest_ns), None)
    if reference is None or latest_ns < reference.end or not (reference_days := tracks_series.list_windows(reference)):
        return None
    state = load_tracker_state(context, reference_days[-1])
    # Nothing after the reference changes these tracks, so the model is trained only once more.
    tracks = [
        track
        for track in list_named_tracks(state)
        if track.hit_count >= MIN_ESTABLISHED_HIT_COUNT and track.hit_rate >= MIN_RELIABLE_HIT_RATE
    ]
    if not tracks:
        return None
    frequencies = ("mode", [track.reference_hz for track in tracks])
    modes = xr.Dataset({"reference_frequency": frequencies, "shape": build_shapes(state, tracks)})
    return ReferenceModes(reference, modes)
