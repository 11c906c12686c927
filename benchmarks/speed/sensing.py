"""Speed of the `auto` method on the reference deck, against `paper`, sbi's FMPE and PySensors."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from benchmarks.accuracy.reference import CachedDeckSetup
from benchmarks.fmpe import FmpeBaseline
from benchmarks.moving_traffic import CASES
from benchmarks.placement import create_pysensors_model
from benchmarks.speed.harness import RunCost, SpeedResult, measure_function
from morfast.sensing.scores import SCORE_NAMES, compute_sample_statistics, compute_scores
from morfast.store.model_serialisation import Model
from tests.fixtures.moving_traffic import RATE_HZ
from tests.fixtures.reference_deck import SHIFTED_DOMAIN_NAMES

SETUP = CachedDeckSetup()
HOTSPOT_POINTS = SETUP.scored_points[::12]
RUN_COUNT = 5
SAMPLE_COUNT = 500
SAMPLED_FRAME_COUNT = 200
SCORED_SAMPLE_COUNT = 64

# The baselines are so slow that they are measured on these few frames, and their time is extrapolated.
PAPER_FRAME_COUNT = 24
FMPE_FRAME_COUNT = 2


def run_benchmarks(directory: Path) -> Iterator[SpeedResult]:
    """Measure intervals and joint samples at the hot spots, and the mean of the full field."""
    model = SETUP.load_model("auto")
    paper_frame_cost = measure_paper_sampling_per_frame()
    yield from _measure_intervals(model, paper_frame_cost)
    yield from measure_temporal_intervals(paper_frame_cost)
    yield from _measure_sampling(model, paper_frame_cost, directory)
    yield from _measure_full_field(model)


def measure_paper_sampling_per_frame() -> RunCost:
    """Measure the time per frame that the `paper` method takes for 500 samples with 4 Heun steps."""
    sample_paper = partial(_sample_hotspots, SETUP.load_model("paper"), _create_readings(PAPER_FRAME_COUNT))
    return measure_function(sample_paper, RUN_COUNT).scale_time(1 / PAPER_FRAME_COUNT)


def _measure_intervals(model: Model, paper_frame_cost: RunCost) -> Iterator[SpeedResult]:
    for frame_count, all_fields in ((2000, False), (50_000, False), (50_000, True)):
        cost = measure_function(partial(_compute_interval, model, _create_readings(frame_count), all_fields), RUN_COUNT)
        outputs = "7 fields at 64 points" if all_fields else "64 hot spots"
        workload = f"Mean and 90% interval, {outputs}, {frame_count:,} frames"
        yield SpeedResult(workload, cost, "`paper`", paper_frame_cost.scale_time(frame_count))


def measure_temporal_intervals(paper_frame_cost: RunCost) -> Iterator[SpeedResult]:
    """Measure the temporal network on the traffic of all shifted domains. `paper` costs the same with any gauges."""
    for case in (CASES["records"], CASES["reference"]):
        readings = pd.concat([case.simulate_test(domain)[0] for domain in SHIFTED_DOMAIN_NAMES], ignore_index=True)
        readings.index = pd.date_range("2026-03-01", periods=len(readings), freq=pd.Timedelta(seconds=1 / RATE_HZ))
        points = np.linspace(0, np.prod(case.deck.grid) - 1, len(HOTSPOT_POINTS)).astype(int)
        cost = measure_function(partial(_compute_interval, case.load_model(), readings, False, points), RUN_COUNT)
        workload = (
            f"Mean and 90% interval, 64 hot spots, {len(readings):,} frames in time, {readings.shape[1]} channels"
        )
        yield SpeedResult(workload, cost, "`paper`", paper_frame_cost.scale_time(len(readings)))


def _measure_sampling(model: Model, paper_frame_cost: RunCost, log_directory: Path) -> Iterator[SpeedResult]:
    workload = f"{SAMPLE_COUNT} joint samples, {SAMPLED_FRAME_COUNT} frames"
    readings = _create_readings(SAMPLED_FRAME_COUNT)
    cost = measure_function(partial(_sample_hotspots, model, readings), RUN_COUNT)
    yield SpeedResult(workload, cost, "`paper`", paper_frame_cost.scale_time(SAMPLED_FRAME_COUNT))

    fmpe = FmpeBaseline(SETUP, log_directory)
    sample_fmpe = partial(fmpe.sample_fields, readings[:FMPE_FRAME_COUNT], HOTSPOT_POINTS, SAMPLE_COUNT)
    fmpe_cost = measure_function(sample_fmpe, run_count=2).scale_time(SAMPLED_FRAME_COUNT / FMPE_FRAME_COUNT)
    case = SETUP.create_case("E0", SAMPLED_FRAME_COUNT)
    truth = case.truth.sel(point=HOTSPOT_POINTS)
    ncrps = _compute_ncrps(truth, _sample_hotspots(model, case.readings, SCORED_SAMPLE_COUNT))
    fmpe_ncrps = _compute_ncrps(truth, fmpe.sample_fields(case.readings, HOTSPOT_POINTS, SCORED_SAMPLE_COUNT))
    yield SpeedResult(workload, cost, "sbi's FMPE", fmpe_cost, note=f"nCRPS {ncrps:.2%} against {fmpe_ncrps:.2%}")


def _measure_full_field(model: Model) -> Iterator[SpeedResult]:
    for frame_count in (100, 2000):
        readings = _create_readings(frame_count)
        cost = measure_function(partial(_compute_full_mean, model, readings), RUN_COUNT)
        workload = f"Mean of the full field, {frame_count:,} frames"
        yield SpeedResult(workload, cost, "PySensors", _measure_pysensors(model, readings))


def _measure_pysensors(model: Model, readings: pd.DataFrame) -> RunCost:
    """Measure PySensors' regularised reconstruction, with the model's modes and sensors."""
    mode_norms = np.linalg.norm(model.basis.modes, axis=0)
    sensor_indices = model.field_index.resolve_terms(SETUP.sensors).entry.to_numpy()
    baseline = create_pysensors_model(model.basis.modes / mode_norms, sensor_indices)
    return measure_function(partial(baseline.predict, readings.to_numpy(), prior=mode_norms, noise=0.05), RUN_COUNT)


def _create_readings(frame_count: int) -> pd.DataFrame:
    """Repeat the history of the V2 domain to `frame_count` rows."""
    history = SETUP.create_case("V2", 2).history
    return history.iloc[np.arange(frame_count) % len(history)].reset_index(drop=True)


def _compute_interval(
    model: Model, readings: pd.DataFrame, all_fields: bool, points: np.ndarray = HOTSPOT_POINTS
) -> tuple[xr.Dataset, xr.Dataset]:
    posterior = model.predict(readings)
    if all_fields:
        posterior = posterior.sel(point=points)
    else:
        posterior = posterior.combine(pd.DataFrame({"channel": points, "field": "Mx", "point": points}))
    return posterior.mean(), posterior.quantile([0.05, 0.95])


def _compute_full_mean(model: Model, readings: pd.DataFrame) -> xr.Dataset:
    return model.predict(readings).mean()


def _sample_hotspots(model: Model, readings: pd.DataFrame, sample_count: int = SAMPLE_COUNT) -> xr.Dataset:
    return model.predict(readings).sel(point=HOTSPOT_POINTS).sample(sample_count)


def _compute_ncrps(truth: xr.Dataset, samples: xr.Dataset) -> float:
    field_statistics = [compute_sample_statistics(truth[field].values, samples[field].values) for field in truth]
    return compute_scores(np.stack(field_statistics, axis=1))[SCORE_NAMES.index("nCRPS")]
