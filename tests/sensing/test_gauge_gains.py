"""Estimation of the gauges' gains, and their separation from a structure that differs from its model."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import morfast
from morfast.sensing.adaptation.gauge_gains import MAX_GAIN_ERROR, GaugeGainEstimator
from morfast.settings.deck import DeckSettings
from morfast.structural.deck import scale_stiffness
from tests.fixtures.reference_deck import DeckSetup
from tests.sensing.cases import score_posterior

A = np.random.default_rng(0).normal(size=(30, 4)) * [40, 30, 20, 10]
ESTIMATOR = GaugeGainEstimator(A @ A.T, np.zeros(len(A), int))
GAINS = np.random.default_rng(1).normal(1, 0.025, len(A))
SETUP = DeckSetup(DeckSettings(grid=(18, 21), variants=1), location_count=12, event_count=1500)
DECK_GAINS = np.random.default_rng(2).normal(1, 0.03, 4 * SETUP.location_count)


def simulate_responses(gains, load_scale=1.0, frame_count=1500):
    rng = np.random.default_rng(3)
    loads = load_scale * rng.normal(size=(frame_count, A.shape[1]))
    return loads @ A.T * gains + rng.normal(size=(frame_count, len(A)))


@pytest.fixture(scope="module")
def deck_model():
    return morfast.fit(SETUP.generate_snapshots(), SETUP.sensors, steps=1)


def test_gains_are_recovered_up_to_a_common_factor():
    estimate = ESTIMATOR.estimate_gains(simulate_responses(GAINS))
    assert np.std(estimate.gains / GAINS) < 0.002


@pytest.mark.parametrize("load_scale", [0.0, 1.0, np.array([0.2, 1, 1, 4])], ids=str)
def test_exact_gauges_get_no_correction_under_any_traffic(load_scale):
    np.testing.assert_allclose(ESTIMATOR.estimate_gains(simulate_responses(1, load_scale)).gains, 1, atol=2e-3)


def test_a_dead_gauge_keeps_a_gain_of_one():
    responses = simulate_responses(GAINS)
    responses[:, 0] = np.nan
    responses[::10, 1] = np.nan
    gains = ESTIMATOR.estimate_gains(responses).gains
    assert gains[0] == 1
    assert np.std(gains[1:] / GAINS[1:]) < 0.003


def test_rare_loads_suffice():
    is_loaded = np.arange(60_000)[:, None] % 220 == 5
    estimate = ESTIMATOR.estimate_gains(simulate_responses(GAINS, is_loaded, len(is_loaded)))
    assert np.std(estimate.gains / GAINS) < 0.005


def test_a_gross_error_is_not_corrected_away():
    gains = ESTIMATOR.estimate_gains(simulate_responses(np.r_[1.5, np.ones(len(A) - 1)])).gains
    assert gains[0] <= 1 + MAX_GAIN_ERROR


@pytest.mark.parametrize("frame_count", [0, 10])
def test_too_few_frames_give_gains_of_one(frame_count):
    assert (ESTIMATOR.estimate_gains(simulate_responses(GAINS, frame_count=frame_count)).gains == 1).all()


def test_gain_errors_do_not_widen_the_intervals(deck_model):
    case = SETUP.create_case("E0", 300)
    posterior = deck_model.predict(case.readings * DECK_GAINS, history=case.history * DECK_GAINS)
    assert posterior.adaptation.discrepancy.item() == 0
    assert score_posterior(posterior, case.truth, SETUP.sensors)["ACE"] < 0.03


@pytest.mark.parametrize("gains", [1, DECK_GAINS], ids=["exact gauges", "gain errors"])
def test_a_different_structure_is_not_taken_for_gain_errors(deck_model, gains):
    case = SETUP.create_case("E0", 300, scale_stiffness(SETUP.deck, 1.1, 0.84, 1.11))
    posterior = deck_model.predict(case.readings * gains, history=case.history * gains)
    assert score_posterior(posterior, case.truth, SETUP.sensors)["95%"] > 0.92


def test_gains_equal_a_correction_of_the_readings(deck_model):
    case = SETUP.create_case("E0", 20)
    adaptation = deck_model.predict(case.readings, history=case.history * DECK_GAINS).adaptation
    gains = adaptation.gauge_gain.values[0]
    without_gains = adaptation.drop_vars("gauge_gain")
    expected = deck_model.predict(case.readings / gains, adaptation=without_gains).mean()
    xr.testing.assert_allclose(deck_model.predict(case.readings, adaptation=adaptation).mean(), expected, atol=1e-3)
    expected_readings = deck_model.cross_predict(case.readings / gains, without_gains)["mean"] * gains
    xr.testing.assert_allclose(deck_model.cross_predict(case.readings, adaptation)["mean"], expected_readings)


def test_gains_use_only_earlier_history(deck_model):
    record = SETUP.create_case("E0", 1).history * DECK_GAINS
    record = record.set_axis(pd.date_range("2026-03-01", periods=len(record), freq="1s"))
    changed_record = record.copy()
    changed_record.iloc[1000:, 3] *= 1.08
    posterior = deck_model.predict(record[:1000], history=record)
    changed_posterior = deck_model.predict(record[:1000], history=changed_record)
    xr.testing.assert_allclose(posterior.adaptation, changed_posterior.adaptation)
    assert posterior.adaptation.discrepancy[-1] == 0
    assert np.std(posterior.adaptation.gauge_gain[-1].values / DECK_GAINS) < 0.02
