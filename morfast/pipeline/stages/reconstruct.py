"""The reconstruct stage: estimates the mean and the credible interval of every hot spot in every frame."""

from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from morfast.context import StructureContext
from morfast.periods import Period
from morfast.pipeline.jobs import Job, select_stale_jobs
from morfast.pipeline.stages.publishing import publish_window
from morfast.queries.look_around import load_margins
from morfast.queries.models import ModelVersion, get_current_model
from morfast.queries.posterior import fingerprint_estimates_inputs, load_adaptation
from morfast.queries.readings import get_times_ns, load_screened_readings, select_channel_values
from morfast.queries.sustained_load import interpolate_to_frames, load_window_load, predict_with_load
from morfast.store.series_metadata import ENVELOPE_BIN_COUNT, EstimatesMetadata, FrameExtent, SeriesName

if TYPE_CHECKING:
    from morfast.sensing.posterior.fields import Posterior


def plan_jobs(context: StructureContext, period: Period) -> list[Job]:
    """Plan a job for each conditioned window that has an adaptation, and whose estimates are missing or stale.

    Args:
        context: The structure.
        period: The period that the windows overlap.

    Returns:
        The jobs in order of time.
    """
    inputs_by_period = fingerprint_estimates_inputs(context, period)
    jobs = [Job(window_period, inputs) for window_period, inputs in inputs_by_period.items()]
    return select_stale_jobs(context.store.get_series(SeriesName.ESTIMATES), jobs)


def run_job(context: StructureContext, job: Job) -> None:
    """Estimate the hot spots in one window, and publish it to the `envelope` and `estimates` series.

    Args:
        context: The structure.
        job: A job from `plan_jobs`.
    """
    current = get_current_model(context)
    (window,) = context.store.get_series(SeriesName.CONDITIONED).list_windows(job.period)
    readings = load_screened_readings(context, window, current)
    adaptation = load_adaptation(context, job.period)
    load = load_window_load(context, job.period, current)
    posterior = predict_with_load(current, [(readings, load)], adaptation, load_margins(context, current, job.period))
    estimates = _estimate_hotspots(current, posterior, readings, load, context.settings.interval)
    metadata = EstimatesMetadata(FrameExtent.from_window(window), current.version)
    publish_window(context, SeriesName.ENVELOPE, job, _compute_envelope(estimates, job.period))
    # The estimates are published last, because their window marks the job as done.
    publish_window(context, SeriesName.ESTIMATES, job, estimates, metadata)


def _estimate_hotspots(
    current: ModelVersion, fields: Posterior, readings: xr.DataArray, load: xr.Dataset | None, level: float
) -> xr.Dataset:
    posterior = fields.combine(current.hotspots)
    lower, upper = posterior.quantile([(1 - level) / 2, (1 + level) / 2]).transpose("quantile", ...)
    names = lower.channel.to_numpy()
    sustained = (
        np.zeros(lower.shape) if load is None else interpolate_to_frames(load["sustained"].sel(hotspot=names), readings)
    )
    statistics = {
        "mean": posterior.mean(),
        "std": posterior.std(),
        "lower": lower,
        "upper": upper,
        "sustained": sustained,
    }
    variables = {name: (("time", "hotspot"), np.asarray(values, np.float32)) for name, values in statistics.items()}
    units = current.hotspot_table.units[names].to_numpy()
    coords = {"time": readings.time, "hotspot": names, "units": ("hotspot", units)}
    gauge_counts = np.isfinite(select_channel_values(readings, current.model.channels)).sum(axis=1, dtype=np.int32)
    return xr.Dataset(variables, coords, {"interval": level}).assign(gauges=("time", gauge_counts))


def _compute_envelope(estimates: xr.Dataset, window_period: Period) -> xr.Dataset:
    """Reduce the estimates to their extremes in bins, so that a chart shows every peak without reading every frame."""
    bin_width_ns = (window_period.end - window_period.start) // ENVELOPE_BIN_COUNT
    times_ns = get_times_ns(estimates)
    offsets_ns = (times_ns - window_period.start) % bin_width_ns
    bin_starts_ns, first_frames = np.unique(times_ns - offsets_ns, return_index=True)
    # The estimate of a frame with no reading is the prior, which is not a measurement.
    is_observed = estimates.gauges.to_numpy()[:, None] > 0

    def reduce_bins(reduction: np.ufunc, name: str) -> xr.Variable:
        observed_values = np.where(is_observed, estimates[name], np.nan)
        return xr.Variable(("time", "hotspot"), reduction.reduceat(observed_values, first_frames))

    frame_counts = np.diff(first_frames, append=len(times_ns)).astype(np.float32)
    sustained = np.add.reduceat(estimates["sustained"].values, first_frames) / frame_counts[:, None]
    variables = {
        "low": reduce_bins(np.fmin, "lower"),
        "mean_low": reduce_bins(np.fmin, "mean"),
        "mean_high": reduce_bins(np.fmax, "mean"),
        "high": reduce_bins(np.fmax, "upper"),
        "sustained": xr.Variable(("time", "hotspot"), sustained),
    }
    return xr.Dataset(variables, {"time": bin_starts_ns.astype("datetime64[ns]"), "hotspot": estimates.hotspot})
