"""`auto` on time series, against frame by frame and pyshred: `python -m benchmarks.temporal DIRECTORY [PART ...]`.

DIRECTORY holds `turbine` (NREL's pCrunch) and `earthquakes` (California Geological Survey, CSMIP). The parts are
`records`, `pile`, `traffic`, `pyshred` and `deck`. The last two need `pip install pysindy` and
`pip install --no-deps pyshred`, since pyshred pins NumPy 1.
"""

import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from time import process_time

import numpy as np
import pandas as pd
import xarray as xr

import morfast
from benchmarks import print_table
from benchmarks.accuracy.reference import compute_nrmse
from benchmarks.moving_traffic import CASES, SOURCE_RECORD_COUNT
from morfast.store.model_serialisation import Model
from tests.fixtures import time_series
from tests.fixtures.reference_deck import MOMENT_FIELDS, SHIFTED_DOMAIN_NAMES, simulate_sensor_readings
from tests.fixtures.time_series import PILE_SENSORS, TRAFFIC_SENSORS, RecordSplit

RECORD_SECONDS = 300
PILE_TRAINING_RECORDS = 12
PILE_TEST_RECORDS = 50
PATH_COUNT = 19
"""The extremes of this many paths bound a 90% interval."""
SPEEDS = (20, 40, 10, 5, 0.3)
SHRED_LAGS = 50
SHRED_EPOCHS = 20
SHRED_VALIDATION_FRACTION = 0.1


def _fit_model(snapshots: xr.Dataset, sensors: pd.DataFrame) -> Model:
    """Give the frame-wise network a single step, so that both estimators are least squares."""
    return morfast.fit(snapshots, sensors, steps=1)


def _load_splits(directory: Path) -> list[RecordSplit]:
    return [time_series.load_turbine(directory), time_series.load_earthquakes(directory)]


def _score_records(directory: Path) -> Iterator[list[object]]:
    for split in _load_splits(directory):
        start = process_time()
        model = _fit_model(*time_series.convert_to_source(split.training, split.inputs))
        training_seconds = process_time() - start
        for name, table in split.test.items():
            start = process_time()
            model.predict(table[split.inputs]).mean()
            prediction_seconds = process_time() - start
            scores = [
                float(score)
                for candidate in (replace(model, windowed=None), model)
                for score in time_series.score_record(candidate, split, table)
            ]
            yield [name, model.scores["window_seconds"], *scores, training_seconds, prediction_seconds]


def _fit_pyshred(split: RecordSplit) -> Callable[[pd.DataFrame], tuple[np.ndarray, float]]:
    """Train its default LSTM and decoder on standardised channels, and validate on the end of each record.

    Returns:
        A function from a table to the estimate of its hidden channels, and the CPU seconds of the network's pass.
    """
    # The other parts run without pyshred.
    import torch
    from pyshred import SHRED
    from pyshred.objects.dataset import TimeSeriesDataset

    training = pd.concat(split.training)
    mean, std = training.mean(), training.std()

    def create_dataset(tables: list[pd.DataFrame], rows: slice) -> TimeSeriesDataset:
        inputs, targets = [], []
        for table in tables:
            scaled = ((table - mean) / std).astype(np.float32)
            padded = np.pad(scaled[split.inputs].to_numpy(), [(SHRED_LAGS - 1, 0), (0, 0)])
            fractions = np.arange(len(table)) / len(table)
            is_used = (fractions >= rows.start) & (fractions < rows.stop)
            inputs.append(np.lib.stride_tricks.sliding_window_view(padded, SHRED_LAGS, 0).swapaxes(1, 2)[is_used])
            targets.append(scaled[split.outputs].to_numpy()[is_used])
        return TimeSeriesDataset(torch.tensor(np.concatenate(inputs)), torch.tensor(np.concatenate(targets)))

    torch.manual_seed(0)
    examples = create_dataset(split.training, slice(0, 1 - SHRED_VALIDATION_FRACTION))
    validation = create_dataset(split.training, slice(1 - SHRED_VALIDATION_FRACTION, 1))
    network = SHRED()
    # Its training loop does not shuffle.
    order = torch.randperm(len(examples))
    network.fit(TimeSeriesDataset(*examples[order]), validation, num_epochs=SHRED_EPOCHS, verbose=False)

    def estimate_outputs(table: pd.DataFrame) -> tuple[np.ndarray, float]:
        windows = create_dataset([table], slice(0, 1)).X
        start = process_time()
        with torch.no_grad():
            estimate = network(windows).numpy() * std[split.outputs].to_numpy() + mean[split.outputs].to_numpy()
        return estimate, process_time() - start

    return estimate_outputs


def _score_pyshred(directory: Path) -> Iterator[list[object]]:
    for split in _load_splits(directory):
        start = process_time()
        estimate_outputs = _fit_pyshred(split)
        training_seconds = process_time() - start
        for name, table in split.test.items():
            estimate, prediction_seconds = estimate_outputs(table)
            error = float(time_series.compute_scaled_error(split, estimate, table))
            yield [name, error, training_seconds, prediction_seconds]


def _score_deck() -> Iterator[list[object]]:
    """Give pyshred the hour of records that `auto` had, and only the scored moments as its outputs."""
    case = CASES["records"]
    tests = [case.simulate_test(domain) for domain in SHIFTED_DOMAIN_NAMES]
    points = tests[0][1].point.values

    def create_table(readings: pd.DataFrame, truth: xr.Dataset) -> pd.DataFrame:
        moments = np.hstack([truth[name].sel(point=points) for name in MOMENT_FIELDS])
        return readings.join(pd.DataFrame(moments, readings.index).add_prefix("M"))

    source = case.simulate_source([*case.sensors.point, *points])
    table = create_table(simulate_sensor_readings(source, case.sensors, np.random.default_rng(0)), source)
    records = [table.iloc[rows] for rows in np.split(np.arange(len(table)), SOURCE_RECORD_COUNT)]
    start = process_time()
    estimate_outputs = _fit_pyshred(RecordSplit(records, {}, list(case.sensors.channel)))
    training_seconds = process_time() - start
    model = case.load_model()

    def estimate_with_pyshred(readings: pd.DataFrame, truth: xr.Dataset) -> tuple[xr.Dataset, float]:
        estimate, seconds = estimate_outputs(create_table(readings, truth))
        return truth.copy(data=dict(zip(MOMENT_FIELDS, np.hsplit(estimate, len(MOMENT_FIELDS)), strict=True))), seconds

    def estimate_with_auto(readings: pd.DataFrame, _truth: xr.Dataset) -> tuple[xr.Dataset, float]:
        start = process_time()
        return model.predict(readings)[MOMENT_FIELDS].sel(point=points).mean(), process_time() - start

    for name, estimate_moments, seconds in (
        ("pyshred", estimate_with_pyshred, training_seconds),
        ("`auto`", estimate_with_auto, model.scores["cpu_seconds"]),
    ):
        estimates, prediction_seconds = zip(*(estimate_moments(*test) for test in tests), strict=True)
        errors = [compute_nrmse(truth, estimate) for (_, truth), estimate in zip(tests, estimates, strict=True)]
        yield [name, float(np.mean(errors)), round(seconds), sum(prediction_seconds)]


def _score_pile() -> Iterator[list[object]]:
    rng = np.random.default_rng(101)

    def simulate_record() -> xr.Dataset:
        return time_series.simulate_pile(rng, RECORD_SECONDS, *time_series.draw_sea_state(rng))

    model = _fit_model(xr.concat([simulate_record() for _ in range(PILE_TRAINING_RECORDS)], "event"), PILE_SENSORS)
    records = [simulate_record() for _ in range(PILE_TEST_RECORDS)]
    readings = [time_series.measure_record(record, PILE_SENSORS, rng) for record in records]
    for name, candidate in (("Frame by frame", replace(model, windowed=None)), ("Window", model)):
        rows = []
        for seed, (record, table) in enumerate(zip(records, readings, strict=True)):
            paths = candidate.predict(table)["stress"].sel(point=0).paths(PATH_COUNT, seed).stress
            ratios = time_series.compute_damage(paths) / time_series.compute_damage([record.stress.values[:, 0]])
            scores = time_series.score_simulation(candidate, record, table)
            rows.append([*scores, np.median(ratios), ratios.min() < 1 < ratios.max()])
        errors, coverages, ratios, is_covered = np.transpose(rows)
        yield [name, errors.mean(), errors.max(), coverages.mean(), ratios.min(), ratios.max(), is_covered.mean()]


def _score_traffic() -> Iterator[list[object]]:
    rng = np.random.default_rng(100)
    model = _fit_model(time_series.simulate_traffic(rng, 3 * RECORD_SECONDS), TRAFFIC_SENSORS)
    for speed in SPEEDS:
        record = time_series.simulate_traffic(rng, 2 * RECORD_SECONDS, speed)
        readings = time_series.measure_record(record, TRAFFIC_SENSORS, rng)
        frame_wise, windowed = (
            time_series.score_simulation(candidate, record, readings, time_series.HIDDEN_GIRDER_POINTS)
            for candidate in (replace(model, windowed=None), model)
        )
        yield [speed, *map(float, (*frame_wise, *windowed))]


def main() -> None:
    """Print a table for each requested part, or for all that need no pyshred."""
    directory = Path(sys.argv[1])
    scores = ["Frame-wise error", "95% covers", "Error", "95% covers"]
    timings = ["Training (CPU s)", "Prediction (CPU s)"]
    pile_columns = ["NRMSE", "Largest", "95% covers", "Damage ratio from", "to", "90% covers the damage"]
    tables = {
        "records": (["Record", "Half width (s)", *scores, *timings], _score_records(directory)),
        "pile": (["Estimator", *pile_columns], _score_pile()),
        "traffic": (["Speed (m/s)", *scores], _score_traffic()),
        "pyshred": (["Record", "Error", *timings], _score_pyshred(directory)),
        "deck": (["Estimator", "NRMSE", *timings], _score_deck()),
    }
    for part in sys.argv[2:] or ["records", "pile", "traffic"]:
        print_table(part.capitalize(), *tables[part])


if __name__ == "__main__":
    main()
