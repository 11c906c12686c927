"""The `gaussian` and `paper` methods, from snapshots to posterior."""

import numpy as np
import pytest

import morfast
from tests.sensing.cases import create_case, score_posterior


def test_the_reference_equals_gaussian_conditioning_on_the_observed_readings(models, beam):
    readings = beam.readings[:4].assign(G9=np.nan, G33=np.nan)
    observed_points = [4, 15, 22, 28, 37]
    prior_mean = beam.snapshots.M.values.mean(axis=0)
    covariance = np.cov(beam.snapshots.M.values.T)
    reading_covariance = covariance[np.ix_(observed_points, observed_points)] + np.eye(5)
    gain = covariance[:, observed_points] @ np.linalg.inv(reading_covariance)
    expected_mean = prior_mean + (readings.dropna(axis=1).to_numpy() - prior_mean[observed_points]) @ gain.T
    expected_variance = np.diag(covariance - gain @ covariance[observed_points])

    posterior = models["gaussian"].predict(readings)
    np.testing.assert_allclose(posterior.mean().M, expected_mean, atol=0.02)
    np.testing.assert_allclose(posterior.std().M[0] ** 2, expected_variance, rtol=1e-2, atol=1e-3)


@pytest.mark.parametrize(("amplitude", "expected_gate"), [(1.0, False), (2.0, True), (0.5, True)])
def test_ast_estimates_the_scale_and_preserves_the_mean(models, beam, amplitude, expected_gate):
    mean_readings = beam.readings.mean()
    history = mean_readings + amplitude * (beam.readings - mean_readings)
    unadapted = models["paper"].predict(beam.readings[:3])
    adapted = models["paper"].predict(beam.readings[:3], history=history)
    assert adapted.adaptation["scale"].item() == pytest.approx(amplitude**2, rel=0.25)
    assert adapted.adaptation["gate"].item() == expected_gate
    np.testing.assert_allclose(adapted.sample(500).M.mean("sample"), unadapted.mean().M, atol=0.01)
    assert np.sign(adapted.std().M.sum() - unadapted.std().M.sum()) == np.sign(amplitude - 1)


def test_morf_has_a_lower_crps_than_the_gaussian_reference(models, beam):
    readings = beam.readings[:150]
    truth = beam.truth.isel(event=slice(150))
    paper_scores = score_posterior(models["paper"].predict(readings), truth, beam.sensors)
    gaussian_scores = score_posterior(models["gaussian"].predict(readings), truth, beam.sensors)
    assert paper_scores["nCRPS"] < 0.97 * gaussian_scores["nCRPS"]


def test_unstated_noise_is_estimated_from_the_history():
    rng = np.random.default_rng(0)
    low_rank_field = rng.normal(size=(1200, 3)) @ rng.normal(size=(3, 40))
    case = create_case({"u": low_rank_field}, list(range(12)), 0.5, rng)
    model = morfast.fit(case.snapshots, case.sensors.drop(columns="noise"), "gaussian")
    adapted = model.predict(case.readings, history=case.readings)
    assert score_posterior(adapted, case.truth, case.sensors)["90%"] == pytest.approx(0.9, abs=0.06)
    assert score_posterior(model.predict(case.readings), case.truth, case.sensors)["90%"] < 0.5
