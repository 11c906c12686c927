"""Scores a structure's model against ground truth that it was not trained on."""

from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from morfast.context import StructureContext
from morfast.errors import InputError
from morfast.instrumentation.sensors import compute_modelled_readings
from morfast.io.fe_results import read_snapshots
from morfast.periods import Period
from morfast.queries.findings import compute_findings
from morfast.queries.models import ModelVersion, get_current_model
from morfast.queries.posterior import load_posterior
from morfast.queries.readings import get_times_ns
from morfast.schemas.snapshots import list_field_names
from morfast.sensing.posterior.fields import Posterior
from morfast.sensing.scores import compute_posterior_statistics, summarise_scores

MAX_EVENT_COUNT = 2000
MAX_POINT_COUNT = 1000


def score_against_gauges(context: StructureContext, period: Period) -> pd.DataFrame:
    """Score the estimates at the check gauges, and the leave-one-out prediction of each sensor.

    Args:
        context: The structure.
        period: The period to score.

    Returns:
        For each comparison, a row for the whole period and one for each day. The columns are the relative error and
        the empirical coverage at each nominal level.

    Raises:
        InputError: If the structure has no model, or the period has no estimates.
    """
    # This raises the more specific error if there is no model.
    get_current_model(context)
    coverage = compute_findings(context, period).trust
    comparisons = {"check gauges": coverage.checks, "each from the others": coverage.leave_one_out}
    rows = {}
    for comparison_name, comparison in comparisons.items():
        if comparison is None:
            continue
        for period_name, score in {"all": comparison.overall, **comparison.days}.items():
            coverage_columns = {f"{level:.0%}": fraction for level, fraction in score.coverage.items()}
            rows[f"{comparison_name}, {period_name}"] = {"error": score.error, **coverage_columns}
    if not rows:
        raise context.create_error("there are no estimates to score; run `morfast reconstruct`, or give --truth")
    return pd.DataFrame(rows).T


def score_against_field(context: StructureContext, truth_file: Path) -> pd.DataFrame:
    """Score the posterior against FE results, at the points that have no sensor.

    Args:
        context: The structure.
        truth_file: The FE results. If they have timestamps, they are compared with the posterior of the logged
            readings at those times. Otherwise noisy readings are simulated from them.

    Returns:
        A row for each score of all fields together and of each field, with its value and bootstrap interval.

    Raises:
        InputError: If there is no model, or the results lack the fields, points or times that the comparison needs.
    """
    model_version = get_current_model(context)
    truth = read_snapshots(truth_file)
    rng = np.random.default_rng(0)
    fields = [name for name in model_version.model.fields if name in list_field_names(truth)]
    shared_points = truth.get_index("point").intersection(model_version.model.points)
    ungauged_points = shared_points.difference(model_version.sensors.point)
    if not fields or ungauged_points.empty:
        raise InputError(f"it shares no field and ungauged point with the model of {context.name}", truth_file)

    event_stride = 1 + (truth.sizes["event"] - 1) // MAX_EVENT_COUNT
    truth = truth.isel(event=slice(None, None, event_stride))
    if "time" in truth.coords and truth.time.dtype.kind == "M":
        posterior = _load_posterior_at_truth_times(context, truth, truth_file)
    else:
        posterior = _predict_from_simulated_readings(model_version, truth, truth_file, rng)

    scored_points = np.sort(rng.permutation(ungauged_points)[:MAX_POINT_COUNT])
    statistics = compute_posterior_statistics(posterior, truth[fields].sel(point=scored_points).compute())
    field_tables = {name: summarise_scores([statistics[:, [index]]]) for index, name in enumerate(fields)}
    table = pd.concat({"all": summarise_scores([statistics])} | field_tables)
    return table.set_axis([f"{field} {score}" for field, score in table.index])


def _load_posterior_at_truth_times(context: StructureContext, truth: xr.Dataset, truth_file: Path) -> Posterior:
    times_ns = get_times_ns(truth)
    posterior = load_posterior(context, Period(int(times_ns.min()), int(times_ns.max()) + 1))
    frame_indices = posterior.selection.get_index("time").get_indexer(truth.time.values)
    if (frame_indices < 0).any():
        missing_time = truth.time.values[frame_indices.argmin()]
        raise InputError(f"{context.name} has no frame at {missing_time} UTC", truth_file)
    return posterior.isel(time=frame_indices)


def _predict_from_simulated_readings(
    model_version: ModelVersion, truth: xr.Dataset, truth_file: Path, rng: np.random.Generator
) -> Posterior:
    sensors = model_version.sensors
    model = model_version.model
    reason = "it has no times, so the readings are simulated from it"
    if missing_fields := set(sensors.field) - set(list_field_names(truth)):
        raise InputError(f"{reason}, which needs the field {min(missing_fields)!r}", truth_file)
    if not sensors.point.isin(truth.point.values).all():
        raise InputError(f"{reason}, which needs the points of all sensors", truth_file)
    readings = compute_modelled_readings(truth, sensors)[model.channels]
    readings += rng.normal(0, model.noise, readings.shape)
    return model.predict(readings, history=readings)
