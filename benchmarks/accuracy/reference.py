"""Models fitted on the reference deck, and the least-squares baseline.

Models are cached in benchmarks/output/models/. Delete that directory after a change to a method. Snapshots are not
cached, because they are faster to solve again than to read.
"""

import json
import time
from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr

from benchmarks import OUTPUT_DIRECTORY
from morfast.store.model_serialisation import Model, fit_model, load_model
from tests.fixtures.reference_deck import MOMENT_FIELDS, DeckCase, DeckSetup, simulate_sensor_readings

MODEL_DIRECTORY = OUTPUT_DIRECTORY / "models"


class CachedDeckSetup(DeckSetup):
    """A deck setup whose fitted models are cached on disk."""

    def get_cache_name(self, method: str) -> str:
        """Return the name, without a suffix, of a method's files in `MODEL_DIRECTORY`."""
        nx, ny = self.deck.grid
        return f"{method}-{nx}x{ny}-{self.deck.variants}decks-{self.location_count}places-{self.event_count}events"

    def load_model(self, method: str) -> Model:
        """Load a method's model. If it is not cached, fit it first, and record the time taken in a JSON file."""
        path = MODEL_DIRECTORY / f"{self.get_cache_name(method)}.model"
        if not path.exists():
            start_seconds = time.perf_counter()
            fit_model(self.generate_snapshots(), self.sensors, method, steps=self.steps).save(path)
            elapsed_seconds = round(time.perf_counter() - start_seconds)
            path.with_suffix(".json").write_text(json.dumps({"seconds": elapsed_seconds}))
        return load_model(path)

    def compute_least_squares_nrmse(self, case: DeckCase) -> float:
        """Compute the NRMSE of regression from readings to fields: the Gaussian reference without truncation."""
        path = MODEL_DIRECTORY / f"{self.get_cache_name('least-squares')}.npy"
        if not path.exists():
            snapshots = self.generate_snapshots()
            targets = snapshots[list(MOMENT_FIELDS)].sel(point=self.scored_points)
            MODEL_DIRECTORY.mkdir(parents=True, exist_ok=True)
            np.save(path, fit_least_squares(snapshots, self.sensors, targets))
        weights = np.load(path)[..., np.searchsorted(self.scored_points, case.truth.point)]
        return compute_nrmse(case.truth, predict_least_squares(weights, case.readings, MOMENT_FIELDS))


def compute_nrmse(truth: xr.Dataset, estimates: xr.Dataset) -> float:
    """Compute the norm of the error over the norm of the truth, averaged over the fields of `truth`.

    Args:
        truth: The true fields, shape (event, point).
        estimates: Estimates of at least those fields, in the same shape.
    """
    errors = [
        np.linalg.norm(estimates[name].values - field.values) / np.linalg.norm(field) for name, field in truth.items()
    ]
    return float(np.mean(errors))


def fit_least_squares(snapshots: xr.Dataset, sensors: pd.DataFrame, targets: xr.Dataset) -> np.ndarray:
    """Fit a ridge regression from readings to fields, whose penalty is the sensors' noise variance.

    Args:
        snapshots: The fields from which noise-free readings are taken.
        sensors: The sensor table.
        targets: The fields to predict in the same events, shape (event, point).

    Returns:
        The weights, shape (channel + 1, field, point). The last row is the intercept.
    """
    noise = sensors.noise.to_numpy()
    exact_readings = simulate_sensor_readings(snapshots, sensors.assign(noise=0.0), np.random.default_rng(0))
    whitened = exact_readings.to_numpy() / noise
    event_count, channel_count = whitened.shape
    target_values = targets.to_dataarray().transpose("event", ...).values.astype(float)
    deviations = whitened - whitened.mean(axis=0)
    normal_matrix = deviations.T @ deviations + (event_count - 1) * np.eye(channel_count)
    gain = np.linalg.solve(normal_matrix, deviations.T @ target_values.reshape(event_count, -1))
    intercept = target_values.mean(axis=0).ravel() - whitened.mean(axis=0) @ gain
    return np.vstack([gain / noise[:, None], intercept]).reshape(-1, *target_values.shape[1:])


def predict_least_squares(weights: np.ndarray, readings: pd.DataFrame, fields: Sequence[str]) -> xr.Dataset:
    """Predict fields, shape (time, point), from readings.

    Args:
        weights: The result of `fit_least_squares`.
        readings: The readings, shape (time, channel).
        fields: The names of the fields, in the order of `weights`.
    """
    estimates = np.tensordot(readings.to_numpy(), weights[:-1], 1) + weights[-1]
    return xr.Dataset({field: (("time", "point"), estimates[:, index]) for index, field in enumerate(fields)})
