"""The summarise stage: stores each minute's regime features and sufficient statistics for adaptation.

The segment stage works from these summaries, so that it never has to read the frames of the history again.
"""

import numpy as np
import xarray as xr

from morfast.context import StructureContext
from morfast.periods import Period
from morfast.pipeline.jobs import Job, select_stale_jobs
from morfast.pipeline.stages.publishing import add_algorithm_version, publish_window
from morfast.queries.gauge_gains import fingerprint_gains, load_gauge_gains
from morfast.queries.models import get_current_model
from morfast.queries.readings import (
    fingerprint_screened_readings,
    get_times_ns,
    load_screened_readings,
    select_channel_values,
)
from morfast.regimes import compute_bin_features
from morfast.store.series_metadata import SeriesName, SummaryMetadata

ALGORITHM_VERSION = 1
"""Increment this after a change to the results, so that every window is summarised again."""


def plan_jobs(context: StructureContext, period: Period) -> list[Job]:
    """Plan a job for each conditioned window whose summary is missing or stale.

    Args:
        context: The structure.
        period: The period that the windows overlap.

    Returns:
        The jobs in order of time, or none if there is no model.
    """
    jobs = [
        Job(window_period, add_algorithm_version(inputs | fingerprint_gains(context, window_period), ALGORITHM_VERSION))
        for window_period, inputs in fingerprint_screened_readings(context, period).items()
    ]
    return select_stale_jobs(context.store.get_series(SeriesName.SUMMARY), jobs)


def run_job(context: StructureContext, job: Job) -> None:
    """Summarise one window by minute, and publish it to the `summary` series.

    Args:
        context: The structure.
        job: A job from `plan_jobs`.
    """
    current = get_current_model(context)
    model = current.model
    (window,) = context.store.get_series(SeriesName.CONDITIONED).list_windows(job.period)
    readings = load_screened_readings(context, window, current)
    _, prior_covariance = model.get_sensor_prior()
    prior_std = np.sqrt(np.diag(prior_covariance))
    bins = compute_bin_features(get_times_ns(readings), select_channel_values(readings, model.channels), prior_std)
    bin_count = len(bins.starts)
    gains = load_gauge_gains(context, job.period)
    sufficient_statistics = model.compute_sufficient_statistics(readings, bins.bin_indices, bin_count, gains)
    dataset = xr.Dataset(
        {
            "features": (("time", "feature"), bins.features),
            "evidence": (("time", "statistic"), sufficient_statistics),
        },
        {"time": bins.starts.astype("datetime64[ns]")},
    )
    publish_window(context, SeriesName.SUMMARY, job, dataset, SummaryMetadata(bin_count))
