"""Speed from stored readings to stored estimates, on the reference deck at 20 Hz, through each interface."""

import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import yaml

from benchmarks.speed.harness import RunCost, SpeedResult, measure_command, measure_function
from benchmarks.speed.sensing import HOTSPOT_POINTS, SETUP, measure_paper_sampling_per_frame
from morfast.context import select_structure
from morfast.loads.crossings import TrafficInterval
from morfast.loads.traffic import TrafficDomain
from morfast.pipeline.runner import INGEST_STAGES, RECONSTRUCT_STAGES, run_stages
from morfast.settings.loading import load_fleet
from morfast.structural.deck import compute_response, simulate_crossing_loads
from tests.fixtures.reference_deck import simulate_sensor_readings

SAMPLE_RATE_HZ = 20
FILE_DURATION_SECONDS = 600
FILE_ROW_COUNT = FILE_DURATION_SECONDS * SAMPLE_RATE_HZ
ESTIMATION_STAGES = tuple(stage for stage in RECONSTRUCT_STAGES if stage != "assess")


def run_benchmarks(directory: Path) -> Iterator[SpeedResult]:
    """Measure records of three lengths, and then each command's time when there is nothing to do."""
    baseline_frame_cost = measure_paper_sampling_per_frame()
    for file_count, duration in ((1, "10 minutes"), (18, "3 hours"), (72, "12 hours")):
        fleet_file = _prepare_fleet(directory / str(file_count), file_count)
        baseline_cost = baseline_frame_cost.scale_time(file_count * FILE_ROW_COUNT)
        interfaces = {
            "API, first call": partial(_measure_in_process, fleet_file),
            "API, with the model loaded": partial(_measure_in_process, fleet_file),
            "`reconstruct`, which also assesses": partial(measure_command, "reconstruct", fleet_file),
            "`run`, which also reports": partial(measure_command, "run", fleet_file),
        }
        for interface, measure_interface in interfaces.items():
            shutil.rmtree(fleet_file.with_name("store"))
            shutil.copytree(fleet_file.with_name("initial-store"), fleet_file.with_name("store"))
            workload = f"Store to estimates, {duration}: {interface}"
            yield SpeedResult(workload, measure_interface(), "`paper`'s sampling", baseline_cost)
    yield SpeedResult("`morfast --help`", measure_command("--help"))
    for command in ("status", "reconstruct", "report", "run"):
        yield SpeedResult(f"`morfast {command}`, with nothing new", measure_command(command, fleet_file))


def _prepare_fleet(directory: Path, file_count: int) -> Path:
    """Write a fleet, ingest it, store the cached reference model in it, and copy the store to `initial-store`."""
    _write_logger_files(directory / "logger", file_count)
    SETUP.sensors.to_csv(directory / "sensors.csv", index=False)
    hotspots = pd.DataFrame({"name": HOTSPOT_POINTS, "field": "Mx", "point": HOTSPOT_POINTS})
    hotspots.to_csv(directory / "hotspots.csv", index=False)
    structure = {
        "timezone": "UTC",
        "archives": "logger/*",
        "sensors": "sensors.csv",
        "hotspots": "hotspots.csv",
        # Without a stated rate, the model would be trained again once conditioning has found the site's.
        "source": {"deck": {"grid": list(SETUP.deck.grid), "variants": 1, "events": 10, "rate": SAMPLE_RATE_HZ}},
    }
    fleet_file = directory / "fleet.yaml"
    fleet_file.write_text(yaml.safe_dump({"structures": {"deck": structure}}))
    with patch("morfast.store.model_serialisation.fit_model", return_value=SETUP.load_model("auto")):
        _run_stages_in_process(fleet_file, (*INGEST_STAGES, "train"))
    shutil.copytree(directory / "store", directory / "initial-store")
    return fleet_file


def _write_logger_files(directory: Path, file_count: int) -> None:
    """Write files that repeat the same traffic, with different noise."""
    directory.mkdir(parents=True)
    rng = np.random.default_rng(0)
    seconds = np.arange(FILE_ROW_COUNT) / SAMPLE_RATE_HZ
    schedule = [TrafficInterval(TrafficDomain(0.7, 1.0, 0.4), FILE_DURATION_SECONDS)]
    loading = simulate_crossing_loads(SETUP.deck, schedule, seconds)
    response = compute_response(SETUP.deck, loading, SETUP.sensors.point.unique())
    exact_readings = simulate_sensor_readings(response, SETUP.sensors.assign(noise=0.0), rng)
    for file_index in range(file_count):
        elapsed = pd.to_timedelta(seconds + FILE_DURATION_SECONDS * file_index, "s").round("ms")
        times = pd.Timestamp("2026-03-01") + elapsed
        readings = exact_readings + rng.normal(0, SETUP.sensors.noise, exact_readings.shape)
        readings.set_axis(times.rename("time")).to_parquet(directory / f"{file_index:03}.parquet", compression=None)


def _run_stages_in_process(fleet_file: Path, stages: tuple[str, ...]) -> None:
    result = run_stages(select_structure(load_fleet(fleet_file), "deck"), stages)
    if result.problems:
        raise RuntimeError(result.problems)


def _measure_in_process(fleet_file: Path) -> RunCost:
    return measure_function(partial(_run_stages_in_process, fleet_file, ESTIMATION_STAGES), run_count=1)
