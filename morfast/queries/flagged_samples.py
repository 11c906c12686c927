"""The utilisation that each limit would have reached, had the flagged samples of a window been real."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import xarray as xr

from morfast.assessment.limits import Limit
from morfast.context import StructureContext
from morfast.periods import Period
from morfast.queries.aggregates.records import Records, RecordSource
from morfast.queries.gauge_faults import list_exclusions
from morfast.queries.limit_evidence import LimitEvidence
from morfast.queries.models import ModelVersion
from morfast.queries.readings import (
    compute_sensor_moments,
    get_times_ns,
    load_flagged_readings,
    select_channel_values,
)
from morfast.queries.sustained_load import interpolate_to_frames, load_window_load
from morfast.sensing.invariants import find_derived_terms
from morfast.signals.load_patterns import is_plausible_load
from morfast.signals.saturation import estimate_largest_response
from morfast.store import Window
from morfast.store.series_metadata import BaselineMetadata, SeriesName

type AmbiguityCause = Literal["saturation", "flagged"]


@dataclass(frozen=True)
class AmbiguousFrame:
    """A frame in which a limit was exceeded if its flagged samples are real.

    Attributes:
        hotspot: The hot spot of the limit.
        cause: Whether a sensor was clipped, or had another flag.
        time_ns: The time of the frame.
        utilisation: The utilisation with the flagged samples restored, and the clipped ones at their upper bounds.
        channels: The flagged sensors.
    """

    hotspot: str
    cause: AmbiguityCause
    time_ns: int
    utilisation: float
    channels: tuple[str, ...]


def list_period_ambiguous_frames(
    context: StructureContext, period: Period, model_version: ModelVersion, limits: list[Limit]
) -> list[AmbiguousFrame]:
    """List the results of `list_ambiguous_frames` that lie in `period`, window by window."""
    records = create_flagged_samples_source(context, model_version, limits).list_records(period)
    return [
        AmbiguousFrame(hotspot, cause, time_ns, utilisation, tuple(channels))
        for hotspot, cause, time_ns, utilisation, channels in records
    ]


def create_flagged_samples_source(
    context: StructureContext, model_version: ModelVersion, limits: list[Limit]
) -> RecordSource:
    """Create the source whose records are the frames that `list_ambiguous_frames` gives for these arguments."""

    def search_window(baseline_window: Window, period: Period) -> Records:
        return [
            [frame.hotspot, frame.cause, frame.time_ns, frame.utilisation, list(frame.channels)]
            for window in context.store.get_series(SeriesName.CONDITIONED).list_windows(baseline_window.period)
            for frame in list_ambiguous_frames(context, window, model_version, limits)
            if period.start <= frame.time_ns < period.end
        ]

    return RecordSource(
        context,
        name="flagged_samples",
        series_name=SeriesName.BASELINE,
        is_candidate=lambda window: BaselineMetadata.from_window(window).has_flagged_response,
        search_window=search_window,
        # The inputs of an assessment name the exclusions, the sustained load and the thermal stress.
        other_series_names=(SeriesName.CONDITIONED, SeriesName.ASSESSMENT),
        settings=(model_version.fingerprint, context.settings.thermal is None),
    )


def list_ambiguous_frames(
    context: StructureContext, window: Window, model_version: ModelVersion, limits: list[Limit]
) -> list[AmbiguousFrame]:
    """List the frames in which flagged samples could hide an exceedance.

    Args:
        context: The structure.
        window: A window of the `conditioned` series.
        model_version: The model that estimates the hot spots.
        limits: The limits to evaluate, from `list_limits` with the `thermal` settings.

    Returns:
        The frames of each limit in turn, in order of time. Samples that no load could have caused give none.
    """
    exclusions = list_exclusions(context, window.period, model_version)
    readings = load_flagged_readings(context, window, exclusions, model_version)
    if readings.clipped is None or readings.suspect is None:
        return []
    channels = model_version.sensor_channels
    valid = select_channel_values(readings.valid, channels)
    levels = select_channel_values(readings.clipped, channels)
    suspect = select_channel_values(readings.suspect, channels)
    if np.isnan(levels).all() and np.isnan(suspect).all():
        return []

    second_moment = compute_sensor_moments(model_version)
    restored = estimate_largest_response(valid, levels, second_moment)
    is_saturated = np.isfinite(restored).any(axis=1)
    suspect_rows = np.flatnonzero(np.isfinite(suspect).any(axis=1))
    flagged = np.where(np.isnan(restored), suspect, restored)[suspect_rows]
    is_load = is_plausible_load(np.where(np.isnan(flagged), valid[suspect_rows], flagged), second_moment)
    restored[suspect_rows[is_load]] = flagged[is_load]
    rows = np.flatnonzero(np.isfinite(restored).any(axis=1))
    if not len(rows):
        return []

    frames = xr.DataArray(
        np.where(np.isnan(restored[rows]), valid[rows], restored[rows]),
        {"time": readings.valid.time.values[rows], "channel": channels},
    )
    responses = _estimate_hotspots(context, window, model_version, frames, [limit.hotspot for limit in limits])
    times_ns = get_times_ns(frames)
    evidence = LimitEvidence.from_readings(context, model_version, window.period, frames)
    ambiguous_frames = []
    for limit, response in zip(limits, responses.T, strict=True):
        thermal = evidence.compute_thermal_load(limit, response, slice(None))
        utilisations = limit.compute_utilisations(response + thermal).max(axis=0)
        for index in np.flatnonzero(utilisations > 1):
            cause: AmbiguityCause = "saturation" if is_saturated[rows[index]] else "flagged"
            names = tuple(channels[column] for column in np.flatnonzero(np.isfinite(restored[rows[index]])))
            ambiguous_frames.append(
                AmbiguousFrame(limit.hotspot, cause, int(times_ns[index]), float(utilisations[index]), names)
            )
    return ambiguous_frames


def _estimate_hotspots(
    context: StructureContext, window: Window, model_version: ModelVersion, frames: xr.DataArray, names: list[str]
) -> np.ndarray:
    """Return the posterior mean plus any stored sustained response, shape (frame, hot spot)."""
    terms = model_version.hotspots[model_version.hotspots.channel.isin(names)]
    mean = model_version.model.predict(frames).combine(terms).mean().sel(channel=names).transpose("time", "channel")
    stored = context.store.get_series(SeriesName.ESTIMATES).load_period(window.period, ["sustained"])
    if "sustained" not in stored:
        return mean.values
    sustained = stored["sustained"].reindex(time=frames.time.values, hotspot=names)
    responses = mean + np.nan_to_num(sustained.values)
    derived_terms = terms[find_derived_terms(terms)]
    if len(derived_terms) and (load := load_window_load(context, window.period, model_version)) is not None:
        # A derived quantity of two loads is not the sum of its values, so the load is added to the readings.
        loaded = model_version.model.predict(frames + interpolate_to_frames(load["load"], frames))
        derived_mean = loaded.combine(derived_terms).mean()
        responses.loc[{"channel": derived_mean.channel.values}] = derived_mean.values
    return responses.values
