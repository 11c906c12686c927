"""Small synthetic training and test sets, and the scores of a posterior on them."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from morfast.sensing.posterior.linear_gaussian import JointGaussian
from morfast.sensing.scores import SCORE_NAMES, compute_posterior_statistics, compute_scores
from tests.fixtures import beams
from tests.fixtures.reference_deck import simulate_sensor_readings

TEST_EVENT_COUNT = 600
GAUGE_POINTS = list(beams.GAUGE_POINTS.values())
STRESS_PER_MOMENT = 3e6
"""The beam's two fields differ by this factor, so that tests cover fields of very different magnitudes."""


class SensingCase(NamedTuple):
    """Training snapshots and sensors, with test events and their noisy readings."""

    snapshots: xr.Dataset
    sensors: pd.DataFrame
    truth: xr.Dataset
    readings: pd.DataFrame


def create_case(fields, gauge_points, noise, rng):
    """Split events into training snapshots and the last `TEST_EVENT_COUNT` test events.

    Args:
        fields: The values of each field, shape (event, point). The sensors measure the first field.
        gauge_points: The points with a sensor. The sensor at point 4 has the channel G4.
        noise: The standard deviation of the sensors' noise.
        rng: The generator of the noise.
    """
    events = xr.Dataset({name: (("event", "point"), values) for name, values in fields.items()})
    events = events.assign_coords(point=np.arange(events.sizes["point"]))
    channels = [f"G{point}" for point in gauge_points]
    sensors = pd.DataFrame({"channel": channels, "field": next(iter(fields)), "point": gauge_points, "noise": noise})
    snapshots = events.isel(event=slice(-TEST_EVENT_COUNT))
    truth = events.isel(event=slice(-TEST_EVENT_COUNT, None))
    return SensingCase(snapshots, sensors, truth, simulate_sensor_readings(truth, sensors, rng))


def simulate_beam_moments(rng, event_count):
    """Simulate the moments under one point load, and a second one in 30% of the events.

    Args:
        rng: The random generator.
        event_count: The number of events.
    """
    moments = 0
    for load_probability in (1, 0.3):
        positions = rng.uniform(0, beams.SPAN, event_count)
        loads = rng.lognormal(4, 0.4, event_count) * (rng.random(event_count) < load_probability)
        moments = moments + beams.compute_moments(positions, loads)
    return moments


def create_beam_case(rng, snapshot_count):
    """Create a beam with the fields M and stress, and seven moment gauges of unit noise.

    Args:
        rng: The random generator.
        snapshot_count: The number of training events.
    """
    moments = simulate_beam_moments(rng, snapshot_count + TEST_EVENT_COUNT)
    return create_case({"M": moments, "stress": STRESS_PER_MOMENT * moments}, GAUGE_POINTS, 1.0, rng)


def create_random_gaussian():
    """Create the Gaussian reference of a random A with 5 channels and 8 modes."""
    A = np.random.default_rng(0).normal(size=(5, 8))
    return JointGaussian(A.T, A @ A.T)


def score_posterior(posterior, truth, sensors):
    """Return the scores by name, at the interior points that have no sensor.

    Args:
        posterior: The posterior, with one frame for each event of `truth`.
        truth: The true fields.
        sensors: The sensor table.
    """
    truth = truth.isel(point=slice(1, -1)).drop_sel(point=sensors.point, errors="ignore")
    scores = compute_scores(compute_posterior_statistics(posterior, truth))
    return dict(zip(SCORE_NAMES, scores, strict=True))
