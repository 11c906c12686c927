"""The reconstruction error of 24 optimised channels on the reference deck, against space-filling and PySensors layouts.

`python -m benchmarks.placement` prints the table of docs/gauges.md.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import xarray as xr
from pysensors import SSPOR
from pysensors.basis import SVD
from pysensors.optimizers import TPGR

import morfast
from benchmarks import print_table
from benchmarks.accuracy.reference import compute_nrmse, fit_least_squares, predict_least_squares
from morfast.settings.deck import DeckSettings
from morfast.structural.deck import GAUGED_FIELDS, create_reference_sensors, generate_deck_snapshots, simulate_events
from tests.fixtures.reference_deck import MOMENT_FIELDS, simulate_sensor_readings

CHANNEL_COUNT = 24
DECK = DeckSettings(grid=(64, 48), variants=1)


def create_candidates(snapshots: xr.Dataset) -> pd.DataFrame:
    """Create a table of the four reference channels, with their noise, at every point."""
    noise_by_field = create_reference_sensors(snapshots).groupby("field").noise.first()
    pairs = pd.MultiIndex.from_product([GAUGED_FIELDS, snapshots.point.values], names=["field", "point"])
    candidates = pairs.to_frame(index=False)
    channels = candidates.field + "-" + candidates.point.astype(str)
    return candidates.assign(channel=channels, noise=noise_by_field[candidates.field].to_numpy())


def compute_whitened_readings(snapshots: xr.Dataset, candidates: pd.DataFrame) -> np.ndarray:
    """Compute PySensors' input: each candidate's readings, with zero mean and in units of its noise.

    Args:
        snapshots: The fields, shape (event, point).
        candidates: The result of `create_candidates`.

    Returns:
        The readings, shape (event, candidate).
    """
    readings = np.hstack([snapshots[field].values for field in GAUGED_FIELDS])
    readings -= readings.mean(axis=0)
    return np.divide(readings, candidates.noise.to_numpy(np.float32), out=readings)


def select_with_pysensors(readings: np.ndarray, mode_count: int = CHANNEL_COUNT, use_tpgr: bool = False) -> np.ndarray:
    """Select `CHANNEL_COUNT` candidates with PySensors, and return their indices.

    Args:
        readings: The result of `compute_whitened_readings`.
        mode_count: The number of SVD modes.
        use_tpgr: Whether to use the two-point greedy optimiser instead of the default, pivoted QR.
    """
    optimiser = TPGR(CHANNEL_COUNT, noise=1.0) if use_tpgr else None
    model = SSPOR(SVD(mode_count, random_state=0), optimiser, CHANNEL_COUNT)
    return np.asarray(model.fit(readings, seed=0).selected_sensors)


def create_pysensors_model(modes: np.ndarray, sensor_indices: np.ndarray) -> SSPOR:
    """Create a PySensors model that can predict without being fitted.

    Args:
        modes: The normalised modes, shape (output, mode).
        sensor_indices: The rows of `modes` that are measured.
    """
    model = SSPOR(n_sensors=len(sensor_indices))
    model.basis_matrix_ = modes
    model.ranked_sensors_ = sensor_indices
    return model


def _iter_layouts(snapshots: xr.Dataset) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield the name and the sensor table of each layout."""
    candidates = create_candidates(snapshots)
    yield "morfast", morfast.place(snapshots, candidates, CHANNEL_COUNT)
    yield "morfast, for the moments alone", morfast.place(snapshots, candidates, CHANNEL_COUNT, fields=MOMENT_FIELDS)

    yield "Space-filling: 6 locations, 4 channels each", create_reference_sensors(snapshots)[:CHANNEL_COUNT]
    space_filling = create_reference_sensors(snapshots, CHANNEL_COUNT)
    location_indices = np.arange(CHANNEL_COUNT)
    alternating_rows = len(GAUGED_FIELDS) * location_indices + location_indices % len(GAUGED_FIELDS)
    yield "Space-filling: 24 locations, channels in turn", space_filling.iloc[alternating_rows]
    for field in GAUGED_FIELDS:
        yield f"Space-filling: 24 locations, {field} alone", space_filling[space_filling.field == field]

    readings = compute_whitened_readings(snapshots, candidates)
    for mode_count in (CHANNEL_COUNT, 2 * CHANNEL_COUNT):
        for optimiser, use_tpgr in (("QR", False), ("TPGR", True)):
            selected_indices = select_with_pysensors(readings, mode_count, use_tpgr)
            yield f"PySensors: {optimiser}, {mode_count} modes", candidates.iloc[selected_indices]


def _evaluate_layout(snapshots: xr.Dataset, test_events: xr.Dataset, sensors: pd.DataFrame) -> list[str]:
    """Return the NRMSE of the moments and of all fields on new events, by least squares from noisy readings."""
    weights = fit_least_squares(snapshots, sensors, snapshots)
    readings = simulate_sensor_readings(test_events, sensors, np.random.default_rng(0))
    estimates = predict_least_squares(weights, readings, [str(field) for field in test_events])
    return [f"{compute_nrmse(truth, estimates):.2%}" for truth in (test_events[list(MOMENT_FIELDS)], test_events)]


def main() -> None:
    """Print the reconstruction error of every layout."""
    snapshots = generate_deck_snapshots(DECK)
    test_events = simulate_events(DECK, "E0", 1000, seed=1)
    rows = ([name, *_evaluate_layout(snapshots, test_events, sensors)] for name, sensors in _iter_layouts(snapshots))
    print_table("NRMSE", ["Layout", "Mx, My, Mxy", "All seven fields"], rows)


if __name__ == "__main__":
    main()
