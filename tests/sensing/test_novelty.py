"""Intervals under load cases that the source lacked, on a plate that scikit-fem solves."""

from dataclasses import replace

import numpy as np
import pytest

import morfast
from morfast.sensing.estimators.auto import model_selection
from tests.fixtures.load_cases import create_sensors, simulate_load_cases
from tests.fixtures.reference_deck import simulate_sensor_readings
from tests.sensing.cases import score_posterior

KNOWN_CASES = range(6)
NEW_CASES = range(100, 130)
WANDER = 0.1


@pytest.fixture(scope="module")
def fitted():
    rng = np.random.default_rng(0)
    snapshots = simulate_load_cases(KNOWN_CASES, 100, WANDER, rng).isel(event=rng.permutation(600))
    sensors = create_sensors(snapshots, 8)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(model_selection, "MIN_NETWORK_EVENTS", np.inf)
        return morfast.fit(snapshots, sensors), sensors


def simulate_site(cases, sensors):
    rng = np.random.default_rng(1)
    truth = simulate_load_cases(cases, 180 // len(cases), WANDER, rng)
    return simulate_sensor_readings(truth, sensors, rng), truth.isel(point=slice(9, None, 4))


def remove_novelty(model):
    return replace(model, estimator=replace(model.estimator, novelty=None))


def test_known_cases_are_not_widened(fitted):
    model, sensors = fitted
    readings, truth = simulate_site(KNOWN_CASES, sensors)
    posterior = model.predict(readings, history=readings)
    assert posterior.adaptation.novelty.item() == 0
    assert score_posterior(posterior, truth, sensors)["ACE"] < 0.03


def test_a_history_of_new_cases_restores_the_coverage(fitted):
    model, sensors = fitted
    readings, truth = simulate_site(NEW_CASES, sensors)
    assert score_posterior(remove_novelty(model).predict(readings, history=readings), truth, sensors)["95%"] < 0.85
    assert score_posterior(model.predict(readings, history=readings), truth, sensors)["95%"] > 0.92


def test_a_new_pattern_widens_its_own_frame_without_a_history(fitted):
    model, sensors = fitted

    def compute_widening(cases):
        readings, _ = simulate_site(cases, sensors)
        return (model.predict(readings).std().kx / remove_novelty(model).predict(readings).std().kx).median("point")

    assert (compute_widening(KNOWN_CASES) > 1.01).mean() < 0.03
    assert (compute_widening(NEW_CASES) > 1.5).mean() > 0.1


def test_more_noise_is_not_taken_for_new_patterns(fitted):
    model, sensors = fitted
    readings, _ = simulate_site(KNOWN_CASES, sensors.assign(noise=3 * sensors.noise))
    posterior = model.predict(readings, history=readings)
    ratio = posterior.std().kx / remove_novelty(model).predict(readings, history=readings).std().kx
    assert ratio.median() < 1.1


def test_a_source_of_one_pattern_has_no_model_of_others():
    snapshots = simulate_load_cases(range(1), 40, 0.0, np.random.default_rng(0))
    assert morfast.fit(snapshots, create_sensors(snapshots, 5)).estimator.novelty is None
