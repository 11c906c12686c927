"""Time and memory on the largest realistic inputs: `python -m benchmarks.large [SECTION ...]`.

The inputs need 25 GB of disk space.
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import dask.array as da
import numpy as np
import xarray as xr

import morfast
from benchmarks.speed.harness import SpeedResult, measure_command, measure_python, print_result_header
from benchmarks.speed.ingest import GIGABYTE, CsvLoggerFleet
from benchmarks.speed.scaling import measure_files_to_estimates
from morfast.context import select_structure
from morfast.periods import ALWAYS
from morfast.queries.chart_series import ChartSeriesLoader
from morfast.settings.loading import load_fleet
from tests.fixtures.beams import BeamFleet

TRAINING_SCRIPT = """
import sys

import pandas as pd

import morfast

sensors = pd.DataFrame({"channel": range(40), "field": "u", "point": range(1000, 10**6, 25_000), "noise": 0.01})
morfast.fit(morfast.read_snapshots(sys.argv[1]), sensors, steps=100)
"""


def measure_large_file(directory: Path) -> Iterator[SpeedResult]:
    """Measure the ingestion of one 5 GB file."""
    fleet = CsvLoggerFleet(directory, channel_count=160)
    fleet.write_total_size(5 * GIGABYTE)
    yield SpeedResult(f"Ingest one file of {fleet.format_total_size()}", fleet.measure_ingest())


def measure_many_files(directory: Path) -> Iterator[SpeedResult]:
    """Measure the ingestion of one new file into stores that already hold many."""
    for file_count in (100, 10_000):
        fleet = CsvLoggerFleet(directory / str(file_count), channel_count=4)
        fleet.write_files(200, file_count)
        fleet.measure_ingest()
        fleet.write_files(200)
        yield SpeedResult(f"Add one file to {file_count:,}", fleet.measure_ingest())


def measure_large_source(directory: Path) -> Iterator[SpeedResult]:
    """Measure training on a beam's moments under one load, at a million points."""
    rng = np.random.default_rng(0)
    x = np.linspace(0, 1, 10**6, dtype=np.float32)
    positions = da.from_array(rng.uniform(0.05, 1, (5000, 1)).astype(np.float32), chunks=(10, 1))
    loads = da.from_array(rng.uniform(0.05, 1, (5000, 1)).astype(np.float32), chunks=(10, 1))
    moments = loads * da.minimum(x * (1 - positions), positions * (1 - x))
    path = directory / "source.zarr"
    snapshots = xr.Dataset({"u": (("event", "point"), moments)})
    snapshots.to_zarr(path, encoding={"u": {"compressors": None}}, consolidated=False)
    yield SpeedResult("Train on 10⁶ values × 5,000 snapshots", measure_python("-c", TRAINING_SCRIPT, path))


def measure_long_record(directory: Path) -> Iterator[SpeedResult]:
    """Measure the processing of a month of readings, and its report."""
    fleet = BeamFleet(directory, sample_rate_hz=20, file_format="parquet").write_fleet(range(2, 2 + 30 * 24))
    yield SpeedResult("A month of 7 gauges at 20 Hz, from files to estimates", measure_files_to_estimates(fleet))
    report_cost = measure_command("report", fleet.fleet_file)
    page_bytes = (directory / "report/structures/beam/index.html").stat().st_size
    peak_status = "preserved" if _has_every_peak_in_charts(fleet) else "lost"
    yield SpeedResult("Its report", report_cost, note=f"{page_bytes / 1e6:.1f} MB; peaks {peak_status}")


def _has_every_peak_in_charts(fleet: BeamFleet) -> bool:
    context = select_structure(load_fleet(fleet.fleet_file), "beam")
    findings = morfast.open_fleet(fleet.fleet_file)["beam"].findings()
    assert findings.period is not None
    windows = context.store.get_series("conditioned").list_windows(ALWAYS)
    hotspots = [peak.hotspot for peak in findings.peaks]
    envelope = ChartSeriesLoader(context, findings.period, windows).load_envelope(hotspots)
    assert envelope is not None
    return all(np.isclose(envelope.mean_high[peak.hotspot].max(), peak.mean) for peak in findings.peaks)


SECTIONS = {
    "one_file": measure_large_file,
    "many_files": measure_many_files,
    "source": measure_large_source,
    "month": measure_long_record,
}


def main() -> None:
    """Run the sections named on the command line, or all of them."""
    print_result_header()
    for section in sys.argv[1:] or SECTIONS:
        with TemporaryDirectory() as directory:
            for result in SECTIONS[section](Path(directory)):
                result.print_row()


if __name__ == "__main__":
    main()
