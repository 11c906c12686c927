"""Computes the assessment statistics of one window, without storing them.

The assess stage stores the result for whole windows. A report computes it for the windows that its period cuts.
"""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from morfast.assessment import coverage
from morfast.assessment.damage_blocks import DamageBlocks, split_at_blocks
from morfast.assessment.fatigue import RainflowAccumulator, merge_accumulators
from morfast.assessment.limits import Limit, UtilisationIntervals
from morfast.assessment.peaks import MEAN_COLUMN, PeakCandidates, find_minute_starts
from morfast.context import StructureContext
from morfast.periods import Period
from morfast.queries.assessment_statistics import AssessmentStatistics, list_evaluable_limits
from morfast.queries.fatigue_counters import list_cycle_counters
from morfast.queries.hotspot_paths import create_path_samplers
from morfast.queries.limit_evidence import EvidenceGaps, LimitEvidence
from morfast.queries.look_around import load_margins
from morfast.queries.models import ModelVersion, find_model_record, get_current_model
from morfast.queries.posterior import load_adaptation
from morfast.queries.readings import get_times_ns, load_screened_readings, select_channel_values, slice_period
from morfast.queries.sustained_load import (
    SustainedMetadata,
    list_sustained_windows,
    load_window_load,
    predict_with_load,
)
from morfast.store import compute_fingerprint
from morfast.store.series_metadata import AssessmentMetadata, ConditionedMetadata, SeriesName

if TYPE_CHECKING:
    from morfast.sensing.posterior.fields import Posterior

ALGORITHM_VERSION = 1
"""Increment this after a change to the results, so that every window is assessed again."""

MAX_LEAVE_ONE_OUT_FRAME_COUNT = 3000
"""The limit for one window. Frames that are closer together are strongly correlated, and add little information."""

MAX_PATH_VALUE_COUNT = 2**24
"""The number of values of the sample paths that are held in memory at once."""


@dataclass(frozen=True)
class WindowAssessment:
    """The assessment of all or part of the window `window_period`. `statistics` is None if no frame was observed."""

    window_period: Period
    metadata: AssessmentMetadata
    statistics: AssessmentStatistics | None
    gaps: EvidenceGaps = field(default_factory=lambda: EvidenceGaps({}, {}))


@dataclass(frozen=True)
class _PathStatistics:
    limit_intervals: list[UtilisationIntervals]
    rainflow_accumulators: list[RainflowAccumulator]
    damage_blocks: DamageBlocks | None = None


def fingerprint_assessment_inputs(context: StructureContext, period: Period) -> dict[Period, dict[str, str]]:
    """Fingerprint the inputs that an up-to-date assessment has, for each window of the current model's estimates.

    Args:
        context: The structure.
        period: The period that the windows overlap.

    Returns:
        The fingerprints by name, by the window's period.
    """
    record = find_model_record(context)
    if record is None:
        return {}
    settings = context.settings.assessment
    method = compute_fingerprint(ALGORITHM_VERSION, settings.paths, settings.events, settings.limit_probability)
    if context.settings.fatigue:
        method = compute_fingerprint(method, "damage blocks")
    thermal_inputs: dict[int, dict[str, str]] = {}
    for day in list_sustained_windows(context, period, record.fingerprint):
        fingerprints = SustainedMetadata.from_window(day).thermal_fingerprints
        thermal_inputs |= {start_ns: {"thermal": fingerprint} for start_ns, fingerprint in fingerprints.items()}
    return {
        window.period: {**window.inputs, "method": method, **thermal_inputs.get(window.period.start, {})}
        for window in context.store.get_series(SeriesName.ESTIMATES).list_windows(period)
        if window.inputs["model"] == record.fingerprint
    }


def assess_window(context: StructureContext, window_period: Period, period: Period) -> WindowAssessment:
    """Compute the peaks, interval coverage, limit utilisation and rainflow counts of all or part of a window.

    Args:
        context: The structure.
        window_period: The period of a window that has estimates from the current model.
        period: The part of `window_period` to assess.

    Returns:
        The statistics, with the number and the duration of the frames that they represent.
    """
    current = get_current_model(context)
    (conditioned_window,) = context.store.get_series(SeriesName.CONDITIONED).list_windows(window_period)
    stored = context.store.get_series(SeriesName.ESTIMATES).load_period(period, ["mean", "lower", "upper", "gauges"])
    # The estimate of a frame with no reading is the prior, which is not a measurement.
    observed_frames = np.flatnonzero(stored.gauges.values)
    step_ns = ConditionedMetadata.from_window(conditioned_window).step_ns
    metadata = AssessmentMetadata(len(observed_frames), observed_ns=len(observed_frames) * step_ns)
    if not metadata.frame_count:
        return WindowAssessment(window_period, metadata, None)

    readings = slice_period(load_screened_readings(context, conditioned_window, current), period)
    readings = _select_frames(readings, observed_frames)
    times_ns = get_times_ns(readings)
    stored = stored.sel(hotspot=current.hotspot_table.index.to_numpy())
    estimates = np.stack([stored[name].values[observed_frames] for name in ("mean", "lower", "upper")], axis=-1)
    adaptation = load_adaptation(context, window_period)
    margins = load_margins(context, current, period)
    # The check gauges' readings have had their baseline removed, so they are compared with the transient response.
    posterior = predict_with_load(current, [(readings, None)], adaptation, margins.drop_loads())

    levels = coverage.list_coverage_levels(context.settings.interval)
    held_out_frames = _find_held_out_frames(context, times_ns)
    check_coverage = _compute_check_coverage(
        context, current, posterior.isel(time=held_out_frames), _select_frames(readings, held_out_frames), levels
    )
    stride = 1 + len(held_out_frames) // MAX_LEAVE_ONE_OUT_FRAME_COUNT
    leave_one_out_coverage = _compute_leave_one_out_coverage(
        current, _select_frames(readings, held_out_frames[::stride]), adaptation, levels
    )
    load = load_window_load(context, window_period, current)
    loaded = None if load is None else predict_with_load(current, [(readings, load)], adaptation, margins)
    evidence = LimitEvidence.from_readings(context, current, window_period, readings)
    path_statistics = _compute_path_statistics(context, current, posterior, loaded, times_ns, estimates, evidence)
    statistics = AssessmentStatistics(
        peaks=PeakCandidates.from_estimates(times_ns, estimates, context.settings.assessment.events),
        check_coverage=check_coverage,
        leave_one_out_coverage=leave_one_out_coverage,
        limit_intervals=path_statistics.limit_intervals,
        rainflow_accumulators=path_statistics.rainflow_accumulators,
        damage_blocks=path_statistics.damage_blocks,
    )
    return WindowAssessment(window_period, metadata, statistics, evidence.count_gaps())


def _select_frames(readings: xr.DataArray, frame_indices: NDArray[np.intp]) -> xr.DataArray:
    # The indices usually select every frame, in which case no copy is needed.
    return readings if len(frame_indices) == readings.sizes["time"] else readings.isel(time=frame_indices)


def _find_held_out_frames(context: StructureContext, times_ns: NDArray[np.int64]) -> NDArray[np.intp]:
    """Find the frames that the model was not trained on. Training frames would bias the coverage upwards."""
    source = context.settings.source
    if not (source and source.campaign):
        return np.arange(len(times_ns))
    campaign_period = source.campaign.to_period(context.settings.timezone)
    return np.flatnonzero((times_ns < campaign_period.start) | (times_ns >= campaign_period.end))


def _compute_check_coverage(
    context: StructureContext, current: ModelVersion, posterior: Posterior, readings: xr.DataArray, levels: list[float]
) -> NDArray[np.float64]:
    """Compare the check gauges' readings with the posterior's intervals, widened by the gauges' noise."""
    measured = select_channel_values(readings, current.check_channels)
    if not np.isfinite(measured).any():
        return coverage.create_empty_statistics(len(current.check_channels), levels)
    predicted = posterior.combine(current.checks)
    mean = predicted.mean().values
    # The bounds are the lower one at each level, followed by the upper one at each level.
    probabilities = np.concatenate([1 - np.array(levels), 1 + np.array(levels)]) / 2
    bounds = predicted.quantile(probabilities).values
    noise_std = _get_check_noise(context, current).to_numpy(np.float32)
    noise_half_widths = coverage.compute_half_widths(noise_std[None], [*levels, *levels])
    widths_below, widths_above = np.split(np.hypot(bounds - mean, noise_half_widths), 2)
    return coverage.compute_coverage_statistics(measured, mean, widths_below, widths_above)


def _get_check_noise(context: StructureContext, current: ModelVersion) -> pd.Series:
    """Return each check gauge's noise standard deviation, by default the median of the sensors in the same unit."""
    gauges = current.checks.groupby("channel", sort=False).first()
    source = context.settings.source
    if source and source.campaign:
        # A campaign's field is made of readings, so its posterior already includes their noise.
        return gauges.noise.fillna(0)
    sensor_units = current.sensors.groupby("channel").units.first()[current.model.channels]
    median_noise_by_unit = pd.Series(current.model.noise, sensor_units.index).groupby(sensor_units).median()
    return gauges.noise.fillna(gauges.units.map(median_noise_by_unit)).fillna(0)


def _compute_leave_one_out_coverage(
    current: ModelVersion, readings: xr.DataArray, adaptation: xr.Dataset, levels: list[float]
) -> NDArray[np.float64]:
    """Compare each sensor's readings with its prediction from the other sensors."""
    model = current.model
    if not readings.sizes["time"]:
        return coverage.create_empty_statistics(len(model.channels), levels)
    predicted = model.cross_predict(readings, adaptation)
    half_widths = coverage.compute_half_widths(predicted["std"].values, levels)
    measured = select_channel_values(readings, model.channels)
    return coverage.compute_coverage_statistics(measured, predicted["mean"].values, half_widths, half_widths)


def _compute_path_statistics(
    context: StructureContext,
    current: ModelVersion,
    posterior: Posterior,
    loaded_posterior: Posterior | None,
    times_ns: NDArray[np.int64],
    estimates: NDArray[np.float32],
    evidence: LimitEvidence,
) -> _PathStatistics:
    """Evaluate limits and count cycles on sample paths. `estimates` is on (time, hotspot, [mean, lower, upper])."""
    table = current.hotspot_table
    settings = context.settings.assessment
    limits = list_evaluable_limits(table, context.settings.thermal)
    details = list_cycle_counters(table)
    names = {limit.hotspot for limit in limits} | {detail.hotspot for detail in details}
    if not names:
        return _PathStatistics([], [])

    terms = current.hotspots[current.hotspots.channel.isin(names)]
    samplers = create_path_samplers(terms, posterior, loaded_posterior)
    component_count = sum(len(sampler.derivation.channel_indices) for sampler in samplers)
    minutes_by_limit: list[list[UtilisationIntervals]] = [[] for _ in limits]
    accumulators_by_chunk = []
    has_blocks = bool(details and context.settings.fatigue)
    chunks = _split_at_minutes(times_ns, MAX_PATH_VALUE_COUNT // (settings.paths * component_count))
    chunks = split_at_blocks(times_ns, chunks) if has_blocks else chunks
    for frames in chunks:
        paths = {
            name: evidence.mask_prior(name, values, frames)
            for sampler in samplers
            for name, values in sampler.sample_paths(frames, settings.paths).items()
        }
        for limit, minutes in zip(limits, minutes_by_limit, strict=True):
            limit_estimates = estimates[frames, table.index.get_loc(limit.hotspot)]
            limit_estimates = evidence.mask_prior(limit.hotspot, limit_estimates.T, frames).T
            thermal = evidence.compute_thermal_load(limit, limit_estimates[:, MEAN_COLUMN], frames)
            limit_paths = paths[limit.hotspot] + thermal
            minutes.append(
                UtilisationIntervals.from_paths(
                    limit, times_ns[frames], limit_estimates + thermal[:, None], limit_paths
                )
            )
        accumulators = []
        for detail in details:
            counted_paths = paths[detail.hotspot] * np.float64(detail.unit_factor)
            accumulators.append(RainflowAccumulator.from_paths(counted_paths, detail))
        accumulators_by_chunk.append(accumulators)

    limit_intervals = [
        _merge_limit_minutes(limit, UtilisationIntervals.concatenate(minutes), settings.limit_probability)
        for limit, minutes in zip(limits, minutes_by_limit, strict=True)
    ]
    blocks = DamageBlocks.from_chunks(times_ns, chunks, accumulators_by_chunk, details) if has_blocks else None
    return _PathStatistics(limit_intervals, merge_accumulators(accumulators_by_chunk, details), blocks)


def _merge_limit_minutes(limit: Limit, minutes: UtilisationIntervals, min_probability: float) -> UtilisationIntervals:
    """Return one interval for all the minutes, followed by the runs of minutes in which the limit may be exceeded."""
    exceedances = minutes[minutes.probability >= min_probability].merge_consecutive(limit)
    return UtilisationIntervals.concatenate([minutes.merge_intervals(limit), exceedances])


def _split_at_minutes(times_ns: NDArray[np.int64], target_frame_count: int) -> list[slice]:
    """Split the frames into chunks of whole minutes, each of about `target_frame_count` frames."""
    minute_starts = find_minute_starts(times_ns)
    _, first_minutes = np.unique(minute_starts // max(target_frame_count, 1), return_index=True)
    edges = [*minute_starts[first_minutes], len(times_ns)]
    return [slice(start, end) for start, end in pairwise(edges)]
