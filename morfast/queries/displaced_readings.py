"""The response in the readings that another recording of the same times has displaced, which no stage has seen."""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from morfast.assessment.limits import UtilisationIntervals
from morfast.assessment.peaks import MEAN_COLUMN, PeakCandidates
from morfast.context import StructureContext
from morfast.errors import InputError
from morfast.periods import Period
from morfast.queries.assessment_statistics import list_limits
from morfast.queries.channel_names import create_channel_mapping
from morfast.queries.limit_evidence import LimitEvidence
from morfast.queries.models import ModelVersion
from morfast.sample_block import SampleBlock
from morfast.signals.channel_mapping import ChannelMapping
from morfast.signals.units import get_conversion_factor
from morfast.store.backend.read_cache import read_through_cache
from morfast.store.backend.zarr_group import ZarrGroup
from morfast.store.readings.conflicts import deserialise_conflicts
from morfast.store.readings.displacement import DISPLACED_KEY, Displacement, Recording, find_displacements
from morfast.store.readings.rate_tables import find_reading_windows
from morfast.store.readings.segment_metadata import deduplicate_segments, deserialise_segments
from morfast.store.readings.strays import find_stray_windows
from morfast.store.readings.window_format import read_segment_samples
from morfast.store.series import WindowRow

EXTREME_FRAME_COUNT = 20
"""The number of frames that are kept at each end of each gauge's range. A hot spot's extremes lie among them."""


@dataclass(frozen=True)
class DisplacedResponse:
    """The extreme frames of one displaced recording in one window of readings.

    Attributes:
        file_name: The file that has the recording.
        period: The times that were logged twice.
        frames: The gauges' readings less the median of the other recording, with the times in nanoseconds as index.
        units: The unit of each gauge.
        range_excesses: How far each gauge goes beyond the window's other readings, as a fraction of their range.
    """

    file_name: str
    period: Period
    frames: pd.DataFrame
    units: dict[str, str]
    range_excesses: dict[str, float]


class DisplacedAssessment(NamedTuple):
    """The peaks of displaced readings, and their limit intervals by hot spot, in the form that a window stores."""

    peaks: PeakCandidates
    limit_intervals: dict[str, UtilisationIntervals]


def list_displaced_responses(context: StructureContext, period: Period) -> list[DisplacedResponse]:
    """List the displaced recordings that overlap a period, in order of time.

    Args:
        context: The structure.
        period: The period.
    """
    snapshot = context.store.readings_log.load_snapshot()
    stray_keys = find_stray_windows(snapshot)
    responses = []
    for key, row in find_reading_windows(snapshot, period).items():
        if key not in stray_keys and row.get(DISPLACED_KEY, bool(deserialise_conflicts(row))):
            cache_key = ("displaced", context.store_location, context.name, row["group"])
            responses += read_through_cache(cache_key, partial(_load_window_responses, context, row))
    return sorted((item for item in responses if item.period.overlaps(period)), key=lambda item: item.period)


def assess_displaced_readings(
    context: StructureContext, model_version: ModelVersion, period: Period
) -> list[DisplacedAssessment]:
    """Estimate the hot spots from the extreme frames of each displaced recording.

    Args:
        context: The structure.
        model_version: The model.
        period: The period whose frames are assessed.
    """
    assessments = []
    for response in list_displaced_responses(context, period):
        readings = _convert_to_sensor_readings(response, model_version)
        readings = readings[(readings.index >= period.start) & (readings.index < period.end)].dropna(how="all")
        if len(readings):
            assessments.append(_assess_frames(context, model_version, readings))
    return assessments


def _load_window_responses(context: StructureContext, row: WindowRow) -> list[DisplacedResponse]:
    log = context.store.readings_log
    samples = read_segment_samples(ZarrGroup(log.objects, log.get_group_path(row["group"])))
    segments = deduplicate_segments(deserialise_segments(row))
    recordings = [Recording(segment.file.name, samples[segment.fingerprint]) for segment in segments]
    mapping = create_channel_mapping(context)
    return [_extract_response(mapping, displacement) for displacement in find_displacements(recordings)]


def _extract_response(mapping: ChannelMapping, displacement: Displacement) -> DisplacedResponse:
    period = displacement.period
    units = mapping.resolve_units(displacement.displaced.samples.units, period)
    units = {gauge: unit for gauge, unit in units.items() if not mapping.is_environment(gauge, unit)}
    displaced_gauge_readings = _map_to_gauges(mapping, displacement.displaced.samples, units)
    other_readings = _map_to_gauges(mapping, displacement.other.samples, units)
    is_displaced = (displaced_gauge_readings.index >= period.start) & (displaced_gauge_readings.index < period.end)
    displaced = displaced_gauge_readings[is_displaced]

    assessed = pd.concat([other_readings, displaced_gauge_readings[~is_displaced]])
    excesses = np.fmax(displaced.max() - assessed.max(), assessed.min() - displaced.min())
    range_excesses = (excesses / (assessed.max() - assessed.min())).replace(np.inf, 1.0).fillna(0.0)

    baseline = other_readings.loc[period.start : period.end].median().fillna(displaced.median())
    is_extreme = (displaced.rank(method="first") <= EXTREME_FRAME_COUNT) | (
        displaced.rank(method="first", ascending=False) <= EXTREME_FRAME_COUNT
    )
    frames = displaced[is_extreme.any(axis=1).to_numpy()] - baseline
    return DisplacedResponse(displacement.displaced.file_name, period, frames, units, range_excesses.to_dict())


def _map_to_gauges(mapping: ChannelMapping, samples: SampleBlock, units: dict[str, str]) -> pd.DataFrame:
    """Return the calibrated readings of the gauges in `units`, with NaN for those outside a gauge's valid range."""
    variables = {
        column: ("time", values, {"units": unit})
        for (column, unit), values in zip(samples.units.items(), samples.values, strict=True)
    }
    # Adding the ordinals gives distinct times to the rows that share a timestamp.
    times_ns = samples.timestamps + samples.ordinals
    series = mapping.map_samples(xr.Dataset(variables, {"time": times_ns.view("datetime64[ns]")}), units)
    readings = pd.DataFrame(series.values.T, times_ns, list(series.channels)).reindex(columns=list(units))
    for gauge in units:
        readings[gauge] = readings[gauge].where(readings[gauge].between(*mapping.get_valid_range(gauge)))
    return readings


def _convert_to_sensor_readings(response: DisplacedResponse, model_version: ModelVersion) -> pd.DataFrame:
    readings = pd.DataFrame(np.nan, response.frames.index, model_version.sensor_channels)
    for channel, unit in model_version.sensors.groupby("channel").units.first().items():
        # A unit that does not suit the field already makes the stages fail.
        with suppress(InputError):
            if channel in response.units:
                readings[channel] = response.frames[channel] * get_conversion_factor(response.units[channel], unit)
    return readings


def _assess_frames(
    context: StructureContext, model_version: ModelVersion, readings: pd.DataFrame
) -> DisplacedAssessment:
    settings = context.settings
    table = model_version.hotspot_table
    times_ns = readings.index.to_numpy()
    frames = xr.DataArray(readings.to_numpy(), {"time": times_ns.view("datetime64[ns]"), "channel": list(readings)})
    period = Period(int(times_ns.min()), int(times_ns.max()) + 1)
    evidence = LimitEvidence.from_readings(context, model_version, period, frames)
    posterior = model_version.model.predict(frames)
    hotspots = posterior.combine(model_version.hotspots)
    bounds = hotspots.quantile([(1 - settings.interval) / 2, (1 + settings.interval) / 2]).transpose("quantile", ...)
    columns = [array.sel(channel=table.index.to_numpy()).values for array in (hotspots.mean(), *bounds)]
    estimates = np.stack(columns, axis=-1)
    paths = hotspots.paths(settings.assessment.paths).transpose("channel", "sample", "time")
    limit_intervals = {}
    for limit in list_limits(table, settings.thermal):
        if limit.is_evaluable:
            limit_estimates = estimates[:, table.index.get_loc(limit.hotspot)]
            thermal = evidence.compute_thermal_load(limit, limit_estimates[:, MEAN_COLUMN], slice(None))
            limit_paths = paths.sel(channel=limit.hotspot).values + thermal
            minutes = UtilisationIntervals.from_paths(limit, times_ns, limit_estimates + thermal[:, None], limit_paths)
            exceeding = minutes[minutes.probability >= settings.assessment.limit_probability]
            limit_intervals[limit.hotspot] = UtilisationIntervals.concatenate(
                [minutes.merge_intervals(limit), exceeding]
            )
    peaks = PeakCandidates.from_estimates(times_ns, estimates, settings.assessment.events)
    return DisplacedAssessment(peaks, limit_intervals)
