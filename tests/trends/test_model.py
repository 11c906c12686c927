"""The environmental model: its lags, its choice of terms, and its intervals."""

import numpy as np
import pandas as pd
import pytest

from morfast.periods import DAY, HOUR
from morfast.store.trend_serialisation import StoredTrendModel, deserialise_model, serialise_model
from morfast.trends.environment import ROW_NS, CelsiusScale, apply_lag, compute_input_series
from morfast.trends.fitting import fit_trend_model
from morfast.trends.regression import fit_regression
from morfast.trends.terms import Term, TermKind
from tests.fixtures.trends import NOISE_STD, START_NS, get_elapsed_days, simulate_structure, track_record


def fit_and_predict(observations, reference_days, environment=("T",)):
    reference = observations[get_elapsed_days(observations) < reference_days]
    thermometers = {name: CelsiusScale() for name in environment if name.startswith("T")}
    model = fit_trend_model(reference.drop(columns=list(environment)), reference[list(environment)], thermometers, {})
    times_ns = observations.index.to_numpy()
    return model, model.predict(times_ns, compute_input_series(model.inputs, observations, times_ns))


def test_lag_of_a_ramp_matches_the_closed_form():
    hours = np.arange(100) * ROW_NS / HOUR
    np.testing.assert_allclose(apply_lag(5 + hours, 3 * HOUR), 5 + hours - 3 * (1 - np.exp(-hours / 3)), atol=1e-12)


def test_held_out_errors_match_refitting_without_each_block():
    rng = np.random.default_rng(0)
    matrix = np.column_stack([np.ones(80), rng.normal(size=80)])
    values = matrix @ [2.0, 3.0] + rng.normal(size=80)
    terms = [Term(TermKind.CONSTANT), Term(TermKind.LINEAR, 0)]
    regression = fit_regression(matrix, values, terms, np.arange(2), np.zeros(80, bool), day_count=80)

    def compute_errors(is_trained, is_scored):
        return values[is_scored] - matrix[is_scored] @ np.linalg.lstsq(matrix[is_trained], values[is_trained])[0]

    blocks = regression.blocks
    expected = np.concatenate([compute_errors(blocks != block, blocks == block) for block in range(8)])
    np.testing.assert_allclose(regression.held_out_errors, expected, atol=1e-4)
    forward_errors = np.concatenate([compute_errors(blocks < origin, blocks >= origin) for origin in range(4, 8)])
    assert regression.forward_error == pytest.approx(np.sqrt(np.mean(forward_errors**2)), rel=1e-4)


def test_lagged_responses_are_predicted_with_calibrated_intervals():
    observations = simulate_structure(90, channel_count=12)
    model, prediction = fit_and_predict(observations, 60)
    errors = (observations[model.channels] - prediction.expected)[60 * 24 :]
    assert np.sqrt(np.mean(errors**2)) < 2 * NOISE_STD
    assert 0.85 < np.mean(errors.abs() < 1.645 * prediction.std[60 * 24 :]) < 0.98
    assert model.main_inputs == ["T"] * 12


def test_creep_is_expected_but_is_not_environmental():
    observations = simulate_structure(90, channel_count=1)
    observations["C0"] += 0.05 * get_elapsed_days(observations)
    _, prediction = fit_and_predict(observations, 60)
    assert abs(np.mean(observations["C0"].iloc[-100:] - prediction.expected[-100:, 0])) < 0.4
    assert prediction.expected[-1, 0] - prediction.environmental[-1, 0] == pytest.approx(0.05 * 60, rel=0.15)


def test_interval_widens_outside_the_conditions_seen():
    observations = simulate_structure(40, channel_count=1)
    _, ordinary = fit_and_predict(observations, 30)
    observations.iloc[-48:, 0] += 25
    _, hot = fit_and_predict(observations, 30)
    assert hot.std[-1, 0] > 3 * ordinary.std[-1, 0]


def test_dam_follows_a_power_of_its_level_and_the_season_from_uneven_weekly_readings():
    rng = np.random.default_rng(0)
    days = np.arange(0, 5 * 365, 7) + rng.uniform(0, 3, 261)
    level = 0.6 + 0.3 * np.sin(days / 41) + 0.05 * rng.normal(size=len(days))
    displacement = 40 * level**4 + 3 * np.cos(2 * np.pi * days / 365.25) + 0.002 * days + rng.normal(0, 0.2, len(days))
    observations = pd.DataFrame({"Level": 100 * level, "C0": displacement}, START_NS + (days * DAY).astype(np.int64))
    _, prediction = fit_and_predict(observations, 3 * 365, environment=("Level",))
    assert np.std((displacement - prediction.expected[:, 0])[days > 3 * 365]) < 0.4


def test_frost_in_the_reference_is_learnt():
    observations = simulate_structure(100, channel_count=4, start_ns=START_NS + 180 * DAY)
    model, prediction = fit_and_predict(observations, 100)
    is_frozen = observations["T"].rolling(12).max() < -1
    assert is_frozen.sum() > 50
    errors = (observations["C3"] - prediction.expected[:, model.channels.index("C3")])[is_frozen]
    # Frost adds from 1 to 4 in these rows.
    assert abs(errors.mean()) < 0.2
    assert errors.std() < 0.5


def test_second_thermometer_replaces_a_dead_one():
    observations = simulate_structure(40, channel_count=1)
    observations["T2"] = 1.02 * observations["T"] + np.random.default_rng(0).normal(0, 0.05, len(observations))
    for dead in ("T", "T2"):
        record = observations.copy()
        record.loc[START_NS + 35 * DAY :, dead] = np.nan
        _, prediction = fit_and_predict(record, 30, environment=("T", "T2"))
        assert np.std(record["C0"].iloc[-48:] - prediction.expected[-48:, 0]) < 3 * NOISE_STD


def test_no_prediction_is_made_without_the_only_thermometer():
    observations = simulate_structure(12, channel_count=1)
    observations.iloc[-24:, 0] = np.nan
    _, prediction = fit_and_predict(observations, 10)
    assert np.isnan(prediction.expected[-12:]).all()


def test_shared_factors_replace_a_thermometer():
    observations = simulate_structure(30, channel_count=8).drop(columns="T")
    record = track_record(observations, reference_days=20)
    assert (observations - record.expected).iloc[20 * 24 :].std().max() < 3 * NOISE_STD


@pytest.mark.parametrize("dropped_channels", [[], ["T"]])
def test_stored_model_is_the_fitted_one(dropped_channels):
    model = track_record(simulate_structure(5).drop(columns=dropped_channels), reference_days=5).model
    dataset = serialise_model(StoredTrendModel(model, {"C0": "mm"}))
    restored = deserialise_model(dataset)
    assert serialise_model(restored).identical(dataset)
    assert (restored.model.inputs, restored.model.terms) == (model.inputs, model.terms)
