"""The screen stage: tests each block of readings against the reference period, before anything is estimated from it."""

import numpy as np
import xarray as xr

from morfast.assessment.block_screening import BlockResult, BlockScreener
from morfast.assessment.gauge_faults import BlockFault
from morfast.assessment.structural_change import create_empty_statistics
from morfast.context import StructureContext
from morfast.periods import Period
from morfast.pipeline.jobs import Job, select_stale_jobs
from morfast.pipeline.stages.publishing import publish_window
from morfast.queries.models import get_current_model
from morfast.queries.reading_blocks import WindowReadings, load_window_readings
from morfast.queries.reference_models import FittedReference, get_fitted_reference
from morfast.queries.reference_period import fingerprint_screening_inputs, list_references, select_segments
from morfast.store.screening_metadata import ScreeningBlockMetadata, ScreeningMetadata, StoredBlockFault
from morfast.store.series_metadata import SeriesName

MAX_MISSING_FRACTION = 0.5
"""A gauge that lacks more than this fraction of a block's readings has the fault "silent"."""


def plan_jobs(context: StructureContext, period: Period) -> list[Job]:
    """Plan a job for each conditioned window whose screening is missing or stale.

    Args:
        context: The structure.
        period: The period that the windows overlap.

    Returns:
        The jobs in order of time, or none if there is no model.
    """
    jobs = [Job(*item) for item in fingerprint_screening_inputs(context, period).items()]
    return select_stale_jobs(context.store.get_series(SeriesName.SCREENING), jobs)


def run_job(context: StructureContext, job: Job) -> None:
    """Screen each block of one window, and publish the results to the `screening` series.

    Args:
        context: The structure.
        job: A job from `plan_jobs`.
    """
    (window,) = context.store.get_series(SeriesName.CONDITIONED).list_windows(job.period)
    current = get_current_model(context)
    channels = current.sensor_channels
    readings = load_window_readings(context, window, current)
    references = list_references(context)
    segments_by_block = {period: select_segments(references, period) for period in readings.list_block_periods()}
    fitted = {
        segments: get_fitted_reference(context, segments) for segments in dict.fromkeys(segments_by_block.values())
    }

    blocks: list[ScreeningBlockMetadata] = []
    statistics = []
    for period, segments in segments_by_block.items():
        reference = fitted[segments]
        result = BlockResult(create_empty_statistics(len(channels)))
        faults = _find_silent_gauges(readings, period)
        tested_period = _remove_reference(period, segments[0], is_first=segments[0] == references[0][0])
        if reference.screener and tested_period.duration_ns > 0:
            result = reference.screener.screen_block(readings.create_block(tested_period))
            search_period = Period(blocks[-1].period.start if blocks else period.start, period.end)
            faults |= _date_faults(reference.screener, readings, search_period, result.gauges.faults)
        blocks.append(_describe_block(readings, period, channels, reference, result, faults))
        statistics.append(result.statistics)

    dataset = xr.Dataset({"evidence": (("block", "sum", "hypothesis", "gauge"), np.array(statistics))})
    if reference.screener:
        sensitivity = reference.screener.compute_cross_sensitivity()
        dataset["sensitivity"] = (("changed_gauge", "hypothesis", "gauge"), sensitivity)
    publish_window(context, SeriesName.SCREENING, job, dataset, ScreeningMetadata(blocks, reference.failure, channels))


def _remove_reference(period: Period, reference: Period, is_first: bool) -> Period:
    """Return the part of a block to test, which may be empty. Only the first reference applies to earlier readings."""
    if is_first and period.start < reference.start and period.end <= reference.end:
        return Period(period.start, min(period.end, reference.start))
    return Period(max(period.start, reference.end), period.end)


def _find_silent_gauges(readings: WindowReadings, period: Period) -> dict[int, StoredBlockFault]:
    """Find the silent gauges. Each onset follows the gauge's last reading, in this block or the one before."""
    is_missing = np.isnan(readings.values[readings.find_frames(period)])
    frames = readings.find_frames(period.add_margins(before_ns=period.duration_ns))
    first_block_frame = frames.stop - frames.start - len(is_missing)
    faults = {}
    for gauge in np.flatnonzero(is_missing.mean(axis=0) > MAX_MISSING_FRACTION).tolist():
        first_missing_frame = first_block_frame + is_missing[:, gauge].argmax()
        (valid_frames,) = np.nonzero(np.isfinite(readings.values[frames, gauge][:first_missing_frame]))
        onset_frame = valid_frames[-1] + 1 if len(valid_frames) else 0
        faults[gauge] = StoredBlockFault("silent", onset_ns=int(readings.times_ns[frames][onset_frame]))
    return faults


def _date_faults(
    screener: BlockScreener, readings: WindowReadings, search_period: Period, faults: dict[int, BlockFault]
) -> dict[int, StoredBlockFault]:
    """Return the stored form of each fault, with its onset within `search_period`."""
    if not faults:
        return {}
    passages = readings.create_block(search_period).passages
    passage_times_ns = readings.get_passage_times(search_period)
    stored_faults = {}
    for gauge, fault in faults.items():
        index = screener.locate_onset(passages, faults, gauge)
        onset_ns = None if index is None else int(passage_times_ns[index])
        stored_faults[gauge] = StoredBlockFault(fault.kind, fault.gain, fault.test_statistic, onset_ns)
    return stored_faults


def _describe_block(
    readings: WindowReadings,
    period: Period,
    channels: list[str],
    reference: FittedReference,
    result: BlockResult,
    faults: dict[int, StoredBlockFault],
) -> ScreeningBlockMetadata:
    block = readings.create_block(period)
    return ScreeningBlockMetadata(
        period=period,
        faults={channels[gauge]: fault for gauge, fault in faults.items()},
        healthy_mask="".join("1" if gauge in result.gauges.healthy else "0" for gauge in range(len(channels))),
        relative_power=result.relative_power,
        reference=reference.period,
        has_response=block.has_response,
        levels=result.levels,
        temperature=block.temperature,
        reference_temperature=reference.screener.reference.temperature if reference.screener else np.nan,
    )
