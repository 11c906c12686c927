"""The contract of `Posterior`, for every method."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from morfast.errors import NoReadingsWarning
from morfast.sensing.posterior import coefficients, output_operator
from tests.sensing.cases import STRESS_PER_MOMENT

MOMENT_TOLERANCE = 2e-3
STRESS_TOLERANCE = MOMENT_TOLERANCE * STRESS_PER_MOMENT


def test_results_have_the_documented_dimensions(model, readings):
    posterior = model.predict(readings.to_xarray()).sel(point=[17, 3])
    assert list(posterior.mean()) == ["M", "stress"]
    assert dict(posterior.std().M.sizes) == {"time": 12, "point": 2}
    assert posterior.quantile([0.05, 0.95]).M.dims == ("quantile", "time", "point")
    assert posterior.sample(7).M.shape == (7, 12, 2)
    assert posterior.paths(7).M.shape == (7, 12, 2)


@pytest.mark.parametrize("method_name", ["sample", "paths"])
def test_selection_does_not_change_the_draws(model, readings, method_name):
    full_posterior = model.predict(readings)
    selected_posterior = model.predict(readings.iloc[[2, 9]]).sel(point=[5, 30])
    expected = getattr(full_posterior, method_name)(6, seed=3).isel(time=[2, 9], point=[5, 30])
    actual = getattr(selected_posterior, method_name)(6, seed=3)
    np.testing.assert_allclose(expected.M, actual.M, atol=MOMENT_TOLERANCE)


def test_output_blocks_and_caching_do_not_change_the_statistics(model, readings, monkeypatch):
    def compute_statistics():
        posterior = model.predict(readings)
        # The repeated quantiles would show a cached array that was modified in place.
        return posterior.quantile([0.1, 0.9]), posterior.mean(), posterior.std(), posterior.quantile([0.1, 0.9])

    readings.iloc[3:6, 1] = np.nan
    default_statistics = compute_statistics()
    monkeypatch.setattr(output_operator, "MAX_BLOCK_OUTPUTS", 7)
    monkeypatch.setattr(coefficients, "MAX_CACHED_OUTPUTS", 0)
    for expected, actual in zip(default_statistics, compute_statistics(), strict=True):
        np.testing.assert_allclose(expected.M, actual.M, atol=MOMENT_TOLERANCE)
        np.testing.assert_allclose(expected.stress, actual.stress, atol=STRESS_TOLERANCE)


def test_selecting_a_field_does_not_change_its_values(model, readings):
    posterior = model.predict(readings).sel(point=[30, 5])
    stress = posterior["stress"]
    levels = [0.1, 0.9]
    xr.testing.assert_allclose(stress.quantile(levels), posterior.quantile(levels)[["stress"]], atol=STRESS_TOLERANCE)
    xr.testing.assert_allclose(stress.sample(4), posterior.sample(4)[["stress"]], atol=STRESS_TOLERANCE)


def test_selected_fields_are_in_the_requested_order(model, readings):
    assert list(model.predict(readings)[["stress", "M"]].mean()) == ["stress", "M"]


def test_selecting_an_unknown_field_lists_the_known_fields(model, readings):
    with pytest.raises(KeyError, match="'Mx' from M, stress"):
        model.predict(readings)["Mx"]


def test_an_empty_selection_gives_empty_results(model, readings):
    assert model.predict(readings).isel(point=[]).quantile([0.1, 0.9]).M.shape == (2, 12, 0)
    assert model.predict(readings[:0]).sample(3).M.shape == (3, 0, 41)


def test_samples_agree_with_the_quantiles_and_the_std(model, readings):
    readings.iloc[:, 2] = np.nan
    posterior = model.predict(readings[:3]).sel(point=[12, 20])
    samples = posterior.sample(6000, seed=1).M
    lower, upper = posterior.quantile([0.05, 0.95]).M
    assert ((lower < samples) & (samples < upper)).mean() == pytest.approx(0.9, abs=0.02)
    np.testing.assert_allclose(samples.std("sample"), posterior.std().M, rtol=0.12)


def test_paths_are_continuous_in_time_and_samples_are_not(model, readings):
    constant_readings = readings * 0 + readings.iloc[0]
    posterior = model.predict(constant_readings).sel(point=12)
    assert posterior.paths(40).M.diff("time").std() < 0.2 * posterior.sample(40).M.diff("time").std()


def test_a_missing_channel_widens_the_interval_and_is_not_read_as_zero(model, beam):
    readings = beam.readings[:100]
    truth = beam.truth.M.values[:100, 22]
    complete = model.predict(readings).sel(point=22)
    incomplete = model.predict(readings.assign(G22=np.nan)).sel(point=22)
    assert incomplete.std().M.mean() > 3 * complete.std().M.mean()
    assert np.linalg.norm(incomplete.mean().M - truth) < 0.1 * np.linalg.norm(truth)


def test_a_frame_without_readings_gives_the_prior_and_a_warning(model, readings, beam):
    with pytest.warns(NoReadingsWarning):
        prior = model.predict(readings[:1] * np.nan).sel(point=20)
    training_values = beam.snapshots.M.values[:, 20]
    assert prior.mean().gauges == 0
    assert prior.mean().M.item() == pytest.approx(training_values.mean(), rel=0.01)
    assert prior.std().M.item() == pytest.approx(training_values.std(), rel=0.01)


def test_a_combination_of_fields_agrees_with_the_combined_draws(model, readings):
    posterior = model.predict(readings[:2])
    terms = pd.DataFrame({"channel": "c", "field": ["M", "stress"], "point": [12, 30], "weight": [2, -1e-6]})
    combination = posterior.combine(terms)
    mean = posterior.mean()
    expected_mean = 2 * mean.M[:, 12] - 1e-6 * mean.stress[:, 30]
    np.testing.assert_allclose(combination.mean()[:, 0], expected_mean, rtol=1e-4)
    draws = posterior.sample(4000)
    expected_std = (2 * draws.M[..., 12] - 1e-6 * draws.stress[..., 30]).std("sample")
    np.testing.assert_allclose(combination.std()[:, 0], expected_std, rtol=0.15)
