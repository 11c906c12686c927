"""Baseline removal on simulated records, against a rolling median: `python -m benchmarks.conditioning`."""

import numpy as np
import pandas as pd

from benchmarks import print_table
from tests.fixtures.conditioning import compute_retained_fraction, condition_series
from tests.fixtures.records import RECORDS, SimulatedRecord

SEED = 1000


def _subtract_rolling_median(values: np.ndarray, step_seconds: float) -> np.ndarray:
    """Subtract a centred median of 60 s, and of at least 15 rows, from `values`, shape (channel, time)."""
    table = pd.DataFrame(values.T)
    window_rows = max(round(60 / step_seconds), 15)
    return (table - table.rolling(window_rows, center=True, min_periods=1).median()).to_numpy().T


def _compute_rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(values**2)))


def _evaluate_record(record: SimulatedRecord) -> list[object]:
    readings = record.simulate_readings()
    conditioned = condition_series(readings, record.step)
    responses = (conditioned.response, _subtract_rolling_median(readings.values, record.step))
    errors = [_compute_rms(response - record.truth) for response in responses]
    retained = ["", ""]
    if record.static_load_rows:
        retained = [f"{compute_retained_fraction(record, response):.0%}" for response in responses]
    return [_compute_rms(record.truth), *errors, *retained, f"{np.mean(conditioned.flags > 0):.2%}"]


def main() -> None:
    """Print the errors of both methods on every simulated record."""
    header = ["Record", "Signal", "Error", "Rolling median's", "Static load retained", "By the median", "Flagged"]
    rows = ([name, *_evaluate_record(simulate_record(SEED))] for name, simulate_record in RECORDS.items())
    print_table("RMS in microstrain, noise included", header, rows)


if __name__ == "__main__":
    main()
