"""Crossings of influence surfaces, with and without vibration."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from morfast.loads.streams import LaneStream, TrafficRecord
from morfast.loads.traffic import VehicleSample
from morfast.sensing.reduction.superposition import FieldFunctions
from morfast.settings.influence import InfluenceSettings
from morfast.store.model_serialisation import fit_model
from morfast.structural import influence_crossings, modal_response
from morfast.structural.influence_crossings import LEAD_FRAME_COUNT, InfluenceCrossings
from morfast.structural.influence_surfaces import generate_influence_snapshots
from tests.fixtures.influence_beam import (
    FREQUENCIES_HZ,
    MASS_PER_METRE,
    RIGIDITY,
    SENSORS,
    SPAN,
    WAVENUMBERS,
    X,
    write_beam_source,
)

RATE_HZ = 25


def compute_field(crossings, name, weights):
    return weights @ crossings.project_cases(0, [FieldFunctions(name, np.eye(len(X)), 1.0)])


class SingleAxle:
    """Traffic of one axle of 100 kN, which enters at the first frame that is kept."""

    speed = 60.0

    def sample_record(self, lane_lengths, frame_count, rate_hz, rng):
        axle = VehicleSample(np.zeros((1, 1)), np.full((1, 1), 100.0))
        stream = LaneStream(np.zeros(1), np.full(1, self.speed), np.zeros(1), axle)
        return TrafficRecord([stream], (np.arange(frame_count) - LEAD_FRAME_COUNT) / rate_hz)


def test_a_moving_load_gives_the_closed_form_response(tmp_path, monkeypatch):
    monkeypatch.setattr(influence_crossings, "MAX_DYNAMIC_LOAD_FRACTION", 0)
    monkeypatch.setattr(modal_response, "DAMPING_TOLERANCE_FACTOR", 1)
    settings = write_beam_source(tmp_path, has_modes=True)
    settings["modes"] |= {"frequency_tolerance": 0}
    crossings = replace(
        InfluenceCrossings.create(InfluenceSettings(**settings), 500), traffic=SingleAxle(), rate_hz=500
    )
    weights = crossings.simulate_weights(0, 200, np.random.default_rng(0))

    # While the load is on the beam, q'' + 2ζωq' + ω²q = 2P / (mL) sin(Ωt), from rest.
    t = np.arange(200)[:, None] / 500
    ω, Ω, ζ = 2 * np.pi * FREQUENCIES_HZ, WAVENUMBERS * SingleAxle.speed, 0.02
    forced = 200 / (MASS_PER_METRE * SPAN) / (ω**2 - Ω**2 + 2j * ζ * ω * Ω) / 1j
    pole = -ζ * ω + 1j * ω * np.sqrt(1 - ζ**2)
    free = -forced.real + 1j * ((1j * Ω * forced).real - pole.real * forced.real) / pole.imag
    for order, name in enumerate(["w", "velocity_w", "acceleration_w"]):
        q = (forced * (1j * Ω) ** order * np.exp(1j * Ω * t) + free * pole**order * np.exp(pole * t)).real
        expected = q @ np.sin(np.outer(WAVENUMBERS, X))
        assert np.linalg.norm(compute_field(crossings, name, weights) - expected) < 0.02 * np.linalg.norm(expected)
    assert 1.1 < compute_field(crossings, "w", weights).max() / (100 * SPAN**3 / (48 * RIGIDITY)) < 1.5


def test_ranges_vary_in_time_beside_the_traffic(tmp_path):
    settings = InfluenceSettings(**write_beam_source(tmp_path), ranges={"Heat": [-30, 50]})
    crossings = InfluenceCrossings.create(settings, RATE_HZ)
    rng = np.random.default_rng(0)
    weights = sparse.vstack([crossings.simulate_weights(0, 600, rng) for _ in range(10)]).toarray()
    assert -30 <= weights[:, -1].min() < -25
    assert 45 < weights[:, -1].max() <= 50
    assert weights[:, :-1].sum(axis=1).max() > 300


def score_model(model, source, sensors):
    """Return the error of M with and without times, and the coverage of the 95% interval, on new traffic."""
    rng = np.random.default_rng(5)
    weights = sparse.vstack([source.simulate_weights(0, 600, rng) for _ in range(12)])
    columns = {row.channel: compute_field(source, row.field, weights)[:, row.point] for row in sensors.itertuples()}
    readings = pd.DataFrame(columns) + rng.normal(0, sensors.noise, (weights.shape[0], len(sensors)))
    truth = compute_field(source, "M", weights)[:, 1:-1]
    seconds = readings.index / source.rate_hz + readings.index // 600 * 3600
    posteriors = [model.predict(readings.set_axis(pd.to_datetime(seconds, unit="s"))), model.predict(readings)]
    errors = [np.linalg.norm(posterior.mean().M.values[:, 1:-1] - truth) for posterior in posteriors]
    lower, upper = posteriors[0].quantile([0.025, 0.975]).M.transpose("quantile", ...).values[..., 1:-1]
    return *(errors / np.linalg.norm(truth)), np.mean((lower <= truth) & (truth <= upper))


def test_a_static_source_serves_a_bridge_that_vibrates(tmp_path):
    settings = InfluenceSettings(**write_beam_source(tmp_path))
    static = InfluenceCrossings.create(settings, RATE_HZ)
    model = fit_model(generate_influence_snapshots(settings), SENSORS, steps=1, crossings=static)
    vibrating = InfluenceCrossings.create(InfluenceSettings(**write_beam_source(tmp_path, has_modes=True)), RATE_HZ)
    for source, max_ratio in [(static, 0.9), (vibrating, 1.0)]:
        error, frame_wise_error, coverage = score_model(model, source, SENSORS)
        assert error < max_ratio * frame_wise_error
        assert 0.9 < coverage < 0.99


def test_an_accelerometer_serves_as_a_sensor(tmp_path):
    settings = InfluenceSettings(**write_beam_source(tmp_path, has_modes=True), traffic={"kind": "rail"})
    source = InfluenceCrossings.create(settings, 50)
    snapshots = source.generate_snapshots()
    assert snapshots.acceleration_w.units == "m/s^2"
    assert snapshots.sizes["event"] == settings.events
    sensors = SENSORS.copy()
    sensors.loc[len(sensors)] = ["A9", "acceleration_w", 9, 0.005]
    error, frame_wise_error, coverage = score_model(
        fit_model(snapshots, sensors, steps=1, crossings=source), source, sensors
    )
    assert error < 0.9 * frame_wise_error
    assert coverage == pytest.approx(0.95, abs=0.04)
