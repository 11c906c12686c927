"""The gains stage: estimates each gauge's gain from the reference period, for the readings that follow it.

The gains are frozen with the reference, so a later change in a gauge or in the structure is not learnt. Screening
compares uncorrected readings, and does not use them.
"""

import numpy as np
import xarray as xr

from morfast.assessment.segmentation import sample_evenly
from morfast.context import StructureContext
from morfast.periods import Period
from morfast.pipeline.jobs import Job, select_stale_jobs
from morfast.pipeline.stages.publishing import add_algorithm_version, publish_window
from morfast.queries.models import find_model_record, get_current_model
from morfast.queries.readings import fingerprint_screened_readings, load_screened_readings, slice_period
from morfast.queries.reference_period import list_references
from morfast.store import Window, compute_fingerprint
from morfast.store.series_metadata import FrameExtent, SeriesName

ALGORITHM_VERSION = 1
"""Increment this after a change to the results, so that the gains are estimated again."""

MAX_WINDOW_COUNT = 24
MAX_FRAMES_PER_WINDOW = 4000
STATISTICS_BIN_COUNT = 30
"""The statistics of the reference have at most the weight of this many minutes of history."""


def plan_jobs(context: StructureContext, period: Period) -> list[Job]:
    """Plan a job for each finished segment of a reference period whose gains are missing or stale.

    Args:
        context: The structure.
        period: The period of the run. A segment that ends after it has no effect on it.

    Returns:
        The jobs in order of time, or none if the model does not estimate gains.
    """
    jobs = []
    for segment, source_period in list_source_periods(context).items():
        if segment.end <= period.end:
            inputs_by_period = fingerprint_screened_readings(context, source_period)
            readings = [inputs_by_period[window.period] for window in _sample_windows(context, source_period)]
            inputs = {"reference": compute_fingerprint(source_period, readings)}
            jobs.append(Job(segment, add_algorithm_version(inputs, ALGORITHM_VERSION)))
    return select_stale_jobs(context.store.get_series(SeriesName.GAINS), jobs)


def run_job(context: StructureContext, job: Job) -> None:
    """Estimate the gains up to the end of one segment, and publish them to the `gains` series.

    Args:
        context: The structure.
        job: A job from `plan_jobs`.
    """
    current = get_current_model(context)
    source_period = list_source_periods(context)[job.period]
    samples = []
    for window in _sample_windows(context, source_period):
        readings = slice_period(load_screened_readings(context, window, current), source_period)
        samples.append(readings[:: 1 + len(readings) // MAX_FRAMES_PER_WINDOW].copy())
    readings = xr.concat(samples, "time")
    gains = current.model.estimate_gauge_gains(readings)
    # The summaries of the reference are of uncorrected readings, so the segment stage uses these statistics instead.
    bin_indices = np.linspace(0, STATISTICS_BIN_COUNT, len(readings), endpoint=False).astype(int)
    statistics = current.model.compute_sufficient_statistics(readings, bin_indices, STATISTICS_BIN_COUNT, gains)
    publish_window(context, SeriesName.GAINS, job, gains.assign(evidence=("statistic", statistics.sum(axis=0))))


def remove_obsolete_windows(context: StructureContext) -> None:
    """Remove the gains of segments that are no longer part of a reference period."""
    series = context.store.get_series(SeriesName.GAINS)
    source_periods = list_source_periods(context)
    if obsolete_windows := [window for window in series.list_windows() if window.period not in source_periods]:
        series.remove_windows(obsolete_windows)


def list_source_periods(context: StructureContext) -> dict[Period, Period]:
    """Return the period from which gains are estimated, by each segment that has been followed by a reading."""
    record = find_model_record(context)
    conditioned = context.store.get_series(SeriesName.CONDITIONED)
    windows = conditioned.list_windows()
    if not (record and record.scores.get("gauge_gains") and windows):
        return {}
    references = list_references(context)
    if context.settings.list_reference_periods():
        # The further segments of a stated reference are not known to be healthy.
        references = [segments[:1] for segments in references]
    last_ns = FrameExtent.from_window(windows[-1]).last_ns
    return {
        segment: Period(segments[0].start, segment.end)
        for segments in references
        for segment in segments
        if segment.end <= last_ns and conditioned.list_windows(segment)
    }


def _sample_windows(context: StructureContext, period: Period) -> list[Window]:
    windows = context.store.get_series(SeriesName.CONDITIONED).list_windows(period)
    return [windows[index] for index in sample_evenly(len(windows), MAX_WINDOW_COUNT)]
