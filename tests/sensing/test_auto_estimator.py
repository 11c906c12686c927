"""The `auto` method, from snapshots to posterior."""

import numpy as np
import pytest
from scipy.signal import lfilter

import morfast
from morfast.settings.deck import DeckSettings
from morfast.structural.deck import scale_stiffness
from tests.fixtures.reference_deck import DeckSetup
from tests.sensing.cases import GAUGE_POINTS, create_case, score_posterior, simulate_beam_moments


@pytest.mark.parametrize("field", ["M", "stress"])
def test_auto_beats_the_gaussian_reference_and_is_calibrated(models, beam, field):
    reference_scores = score_posterior(models["gaussian"].predict(beam.readings), beam.truth, beam.sensors)
    posterior = models["auto"].predict(beam.readings, history=beam.readings)
    scores = score_posterior(posterior, beam.truth[[field]], beam.sensors)
    assert scores["NRMSE"] < 0.7 * reference_scores["NRMSE"]
    assert scores["ACE"] < 0.035
    assert scores["95%"] == pytest.approx(0.95, abs=0.025)


def test_superposition_is_selected_for_a_linear_structure(models):
    assert models["auto"].scores["superposed"]


def test_heavier_traffic_needs_no_adaptation(models):
    moments = 1.6 * simulate_beam_moments(np.random.default_rng(1), 600)
    case = create_case({"M": moments}, GAUGE_POINTS, 1.0, np.random.default_rng(2))
    posterior = models["auto"].predict(case.readings, history=case.readings)
    assert not posterior.adaptation["gate"].item()
    assert score_posterior(posterior, case.truth, case.sensors)["95%"] > 0.92


@pytest.mark.parametrize("missing_channels", [["G15"], ["G4", "G9", "G28"]])
def test_intervals_are_calibrated_with_missing_channels(models, beam, missing_channels):
    posterior = models["auto"].predict(beam.readings.drop(columns=missing_channels))
    assert score_posterior(posterior, beam.truth, beam.sensors)["95%"] == pytest.approx(0.95, abs=0.04)


def test_an_unloaded_structure_is_estimated_as_unloaded(models, beam):
    noise = beam.readings * 0 + np.random.default_rng(0).normal(size=beam.readings.shape)
    posterior = models["auto"].predict(noise)
    assert posterior.std().M.mean() < 1.2
    assert (np.abs(posterior.mean().M) <= 2 * posterior.std().M + 1e-6).mean() > 0.9


def simulate_fifty_snapshots(rng):
    """Return too few training events for a network."""
    return simulate_beam_moments(rng, 650)


def simulate_gaussian_fields(rng):
    """Return random walks along the beam, for which least squares is optimal."""
    return rng.normal(size=(1600, 41)).cumsum(axis=1) * 10


def simulate_yielding_beam(rng):
    """Return a nonlinear response, whose events do not superpose."""
    return 150 * np.tanh(simulate_beam_moments(rng, 1600) / 150)


def simulate_slow_drift(rng):
    """Return events that are strongly correlated with their neighbours."""
    return lfilter([1], [1, -0.98], rng.normal(size=(1600, 41)).cumsum(axis=1), axis=0)


def simulate_large_offset(rng):
    """Return fields whose mean is far larger than their variation."""
    return 1e7 + simulate_beam_moments(rng, 700)


@pytest.mark.parametrize(
    ("simulate_field", "expected_estimator"),
    [
        (simulate_fifty_snapshots, "linear"),
        (simulate_gaussian_fields, "linear"),
        (simulate_yielding_beam, "network"),
        (simulate_slow_drift, "linear"),
        (simulate_large_offset, "linear"),
    ],
)
def test_auto_is_never_worse_than_the_gaussian_reference(simulate_field, expected_estimator):
    rng = np.random.default_rng(0)
    case = create_case({"M": simulate_field(rng)}, GAUGE_POINTS, 1.0, rng)
    model = morfast.fit(case.snapshots, case.sensors, steps=100)
    reference = morfast.fit(case.snapshots, case.sensors, "gaussian")
    scores = score_posterior(model.predict(case.readings), case.truth, case.sensors)
    reference_scores = score_posterior(reference.predict(case.readings), case.truth, case.sensors)
    assert scores["NRMSE"] < 1.02 * reference_scores["NRMSE"]
    assert scores["90%"] > 0.8
    assert model.scores["estimator"] == expected_estimator


def test_a_seed_gives_the_same_model_on_any_number_of_threads(beam, monkeypatch):
    def fit_model_bytes(thread_count):
        monkeypatch.setenv("OMP_NUM_THREADS", str(thread_count))
        return morfast.fit(beam.snapshots, beam.sensors, steps=30).to_bytes()

    assert fit_model_bytes(1) == fit_model_bytes(2)


def test_a_single_model_widens_its_intervals_only_on_a_structure_that_differs():
    setup = DeckSetup(DeckSettings(grid=(18, 21), variants=1), event_count=1500)
    model = morfast.fit(setup.generate_snapshots(), setup.sensors, steps=1)

    exact = setup.create_case("E0", 200, scale_stiffness(setup.deck))
    assert model.predict(exact.readings, history=exact.history).adaptation.discrepancy.item() == 0

    case = setup.create_case("E0", 200, scale_stiffness(setup.deck, 1.2, 0.85, 1.1))
    unadapted_scores = score_posterior(model.predict(case.readings), case.truth, setup.sensors)
    adapted_scores = score_posterior(model.predict(case.readings, history=case.history), case.truth, setup.sensors)
    assert unadapted_scores["95%"] < 0.88
    assert adapted_scores["95%"] > 0.92


def test_the_history_reduces_the_error_of_an_ensemble():
    setup = DeckSetup(DeckSettings(grid=(18, 21), variants=30), event_count=3000)
    model = morfast.fit(setup.generate_snapshots(), setup.sensors, steps=1)
    case = setup.create_case("E0", 200, scale_stiffness(setup.deck, 1.17, 0.85))
    unadapted_scores = score_posterior(model.predict(case.readings), case.truth, setup.sensors)
    adapted_scores = score_posterior(model.predict(case.readings, history=case.history), case.truth, setup.sensors)
    assert adapted_scores["NRMSE"] < 0.85 * unadapted_scores["NRMSE"]
    assert unadapted_scores["95%"] > 0.9
    assert adapted_scores["95%"] > 0.9
