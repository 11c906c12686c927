"""`auto` with the temporal network: its accuracy and calibration, and readings that are unlike the source."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.spatial.distance import cdist

import morfast
from morfast.sensing.estimators.auto.training import train_network
from morfast.sensing.estimators.auto.training_batches import TrainingBatchGenerator
from morfast.sensing.estimators.auto.training_problem import TrainingProblem
from morfast.sensing.estimators.temporal.excerpts import ExcerptSampler
from morfast.sensing.estimators.temporal.network import TemporalNetwork
from morfast.sensing.estimators.temporal.sizing import plan_fine_tuning, plan_training
from morfast.sensing.estimators.temporal.training import train_temporal_network
from morfast.sensing.reduction.reduce import reduce_snapshots
from morfast.settings.deck import DeckSettings
from morfast.store.model_serialisation import deserialise_model
from morfast.structural.deck import create_reference_sensors
from tests.fixtures.moving_traffic import create_girder_sensors, simulate_record, simulate_source
from tests.fixtures.reference_deck import simulate_sensor_readings
from tests.fixtures.time_series import score_simulation

DECK = DeckSettings(grid=(16, 11), variants=1)
POINTS = list(range(0, 176, 3))
STEPS = 300


@pytest.fixture(scope="module")
def sensors():
    return create_girder_sensors(DECK)


@pytest.fixture(scope="module")
def reports():
    return []


@pytest.fixture(scope="module")
def model(sensors, reports):
    """Its first field is My, which the gauges of kx determine poorly frame by frame."""
    source = simulate_source(DECK, 20, 40, np.random.default_rng(0))[["My", "kx"]]
    return morfast.fit(source, sensors, steps=STEPS, progress=lambda *report: reports.append(report))


@pytest.fixture
def simulate(sensors):
    """A function that returns a new record and its readings."""
    rng = np.random.default_rng(1)

    def simulate_readings(domain="V4", seconds=60, **options):
        record = simulate_record(DECK, domain, seconds, rng, **options)
        return record, simulate_sensor_readings(record, sensors, rng).set_axis(pd.Index(record.time.values))

    return simulate_readings


def compare_with_frame_wise(model, record, readings):
    """Return the error relative to the frame-wise one, and the coverage of the 95% interval."""
    error, coverage = score_simulation(model, record, readings, POINTS)
    return error / score_simulation(replace(model, windowed=None), record, readings, POINTS)[0], coverage


def test_the_network_is_chosen_and_follows_the_vehicles(model, simulate):
    assert model.scores["window_estimator"] == "network"
    assert model.scores["window_error_over_linear"] < 0.95
    error_ratio, coverage = compare_with_frame_wise(model, *simulate(seconds=120))
    assert error_ratio < 0.75
    assert coverage == pytest.approx(0.95, abs=0.025)


def test_the_progress_rises_to_its_total(model, reports):
    completed, totals = np.transpose(reports)
    assert (np.diff(completed) >= 0).all()
    assert completed[-1] == totals[0] == totals[-1] > STEPS


@pytest.mark.parametrize("speed", [0.02, 1, 50, 150])
def test_a_speed_that_the_source_lacked_is_estimated_as_well_as_frame_by_frame(model, simulate, speed):
    record, readings = simulate("V6", speed=speed)
    error, coverage = score_simulation(model, record, readings, POINTS)
    # A standing queue is a single event, so even the frame-wise coverage can be far from its nominal value.
    frame_error, frame_coverage = score_simulation(replace(model, windowed=None), record, readings, POINTS)
    assert error < 1.03 * frame_error
    assert coverage > min(frame_coverage, 0.95) - 0.03


def test_a_queue_is_followed_on_longer_intervals(model, simulate):
    record, readings = simulate("V6")
    single_pass_model = replace(model, windowed=replace(model.windowed, slow_weights=None))
    error, coverage = score_simulation(model, record, readings, POINTS)
    assert error < 0.92 * score_simulation(single_pass_model, record, readings, POINTS)[0]
    assert coverage > 0.9


@pytest.mark.parametrize("rate_hz", [10, 16, 50, 100])
def test_readings_at_another_rate_keep_the_network(model, simulate, rate_hz):
    error_ratio, coverage = compare_with_frame_wise(model, *simulate("V3", rate_hz=rate_hz))
    assert error_ratio < 0.92
    assert coverage > 0.9


@pytest.mark.parametrize("fault", ["dead", "flagged", "gaps"])
def test_missing_readings_keep_the_gain_and_the_coverage(model, simulate, fault):
    record, readings = simulate()
    rng = np.random.default_rng(2)
    if fault == "dead":
        readings = readings.drop(columns=readings.columns[[1, 7]])
    elif fault == "flagged":
        readings = readings.mask(rng.random(readings.shape) < 0.01)
    else:
        is_kept = (np.arange(len(readings)) % 200 < 170) & (rng.random(len(readings)) < 0.98)
        record, readings = record.isel(event=is_kept), readings[is_kept]
    error_ratio, coverage = compare_with_frame_wise(model, record, readings)
    assert error_ratio < 0.92
    assert 0.9 < coverage < 0.99


def test_readings_without_times_or_neighbours_are_estimated_frame_by_frame(model, simulate):
    _, readings = simulate(seconds=10)
    for table in (readings.reset_index(drop=True), readings[:1], readings[:5], readings[::-1], readings[::10]):
        expected = replace(model, windowed=None).predict(table).quantile([0.1, 0.9])
        xr.testing.assert_allclose(model.predict(table).quantile([0.1, 0.9]), expected)


def test_a_frame_without_readings_is_the_prior(model, simulate):
    _, readings = simulate(seconds=10)
    readings.iloc[100] = np.nan
    with pytest.warns(morfast.errors.NoReadingsWarning):
        temporal, frame_wise = (item.predict(readings) for item in (model, replace(model, windowed=None)))
    xr.testing.assert_allclose(temporal.isel(time=100).std(), frame_wise.isel(time=100).std())
    assert np.isfinite(temporal.std().My).all()


@pytest.mark.parametrize(
    ("rate_hz", "jitter", "speed"), [(20, 0, None), (20, 0.01, None), (9, 0, None), (60, 0.002, None), (20, 0.01, 5)]
)
def test_results_do_not_depend_on_chunks_or_selections(model, simulate, rate_hz, jitter, speed):
    rng = np.random.default_rng(3)
    _, readings = simulate(seconds=3000 / rate_hz, rate_hz=rate_hz, speed=speed)
    readings = readings.mask(rng.random(readings.shape) < 0.002)
    readings.iloc[2100:, 1] = np.nan
    seconds = readings.index + rng.uniform(-jitter, jitter, len(readings))
    readings.index = pd.Timestamp("2026-03-01") + pd.to_timedelta(seconds, "s")
    readings = readings.drop(readings.index[[*range(2000, 2030), 2060]])
    times = readings.index[[2048, 1990, 2047, 1990, 2100]]
    margin = pd.Timedelta(model.look_around_ns)
    whole = model.predict(readings)["My"].sel(point=[40, 90])
    chunk = model.predict(readings[times.min() - margin : times.max() + margin])["My"].sel(point=[40, 90], time=times)
    for statistic in (lambda p: p.mean(), lambda p: p.std(), lambda p: p.sample(3), lambda p: p.paths(3)):
        xr.testing.assert_allclose(statistic(chunk), statistic(whole).sel(time=times), atol=2e-3)


def test_paths_and_intervals_share_one_pass_over_the_frames(model, simulate, monkeypatch):
    estimated_counts = []
    predict = TemporalNetwork.predict

    def count_frames(*arguments):
        estimate = predict(*arguments)
        estimated_counts.append(len(estimate.mean))
        return estimate

    monkeypatch.setattr(TemporalNetwork, "predict", count_frames)
    _, readings = simulate(seconds=120)
    posterior = model.predict(readings)["My"].sel(point=[90])
    posterior.paths(50)
    posterior.quantile(0.9)
    assert sum(estimated_counts) == len(readings)


def test_paths_agree_with_the_closed_form_and_are_as_rough_as_the_errors(model, simulate):
    record, readings = simulate()
    posterior = model.predict(readings)["My"].sel(point=POINTS)
    drawn = (posterior.paths(16) - posterior.mean()).My.transpose("time", ...).values
    errors = record.My.values[:, POINTS] - posterior.mean().My.values
    peak = posterior.isel(time=[int(posterior.std().My.mean("point").argmax("time"))])
    np.testing.assert_allclose(peak.paths(3000).std("sample").My, peak.std().My, rtol=0.15)
    drawn_roughness, roughness = (np.diff(values, axis=0).std() / values.std() for values in (drawn, errors))
    assert drawn_roughness == pytest.approx(roughness, rel=0.35)


def test_a_history_of_heavier_errors_widens_the_interval(model, simulate):
    _, readings = simulate(seconds=10)
    adaptation = xr.Dataset({"scale": ("time", [4.0]), "gate": ("time", [True])})
    ratio = model.predict(readings, adaptation=adaptation).std().My / model.predict(readings).std().My
    assert 1.3 < ratio.median() <= 2.001


def test_a_loaded_model_gives_the_same_paths(model, simulate, tmp_path):
    _, readings = simulate(seconds=10)
    model.save(tmp_path / "deck.model")
    loaded = morfast.load(tmp_path / "deck.model")
    assert loaded.look_around_ns == model.look_around_ns
    xr.testing.assert_allclose(loaded.predict(readings).paths(2), model.predict(readings).paths(2))


@pytest.fixture(scope="module")
def problem():
    """Three records of 400 frames, with 56 channels."""
    rng = np.random.default_rng(4)
    source = simulate_source(DECK, 3, 20, rng)
    reduced = reduce_snapshots(source, create_reference_sensors(source, 14), None, rng, as_published=False)
    return TrainingProblem.from_snapshots(reduced)


def test_a_network_with_delay_lines_is_stored_and_depends_only_on_frames_within_its_radius(model, sensors):
    rng = np.random.default_rng(6)
    source = reduce_snapshots(simulate_source(DECK, 2, 20, rng), sensors, None, rng, as_published=False)
    problem = TrainingProblem.from_snapshots(source)
    sampler = ExcerptSampler.from_problem(problem, np.full(2, 400), stride=1, superpose=True)
    plan = plan_training(15, 1000)._replace(steps=5)
    trained = train_temporal_network(TrainingBatchGenerator(problem, 0, rng), sampler, plan, rng, lambda: None)
    stored = replace(model, windowed=replace(model.windowed, network=trained.network)).to_bytes()
    network = deserialise_model(stored).windowed.network
    network.weights["line_slowness_bias"] = np.full(plan.size.delay_line_count, 9, np.float32)

    readings = problem.examples[:400].draw_noisy_readings(rng)
    estimate_record = partial(trained._replace(network=network).estimate_record, problem.examples[:400], stride=1)
    means = [
        estimate_record(readings[200 - radius : 201 + radius]).estimate.mean[radius]
        for radius in (199, network.radius, network.radius - network.max_delay)
    ]
    np.testing.assert_allclose(means[1], means[0], atol=1e-5)
    assert not np.allclose(means[2], means[0], atol=1e-4)


def test_fine_tuning_starts_from_the_frame_wise_network(problem):
    rng = np.random.default_rng(5)
    frame_wise = train_network(problem, True, 10, rng, lambda: None)
    sampler = ExcerptSampler.from_problem(problem, np.full(3, 400), stride=1, superpose=True)
    batches = TrainingBatchGenerator(problem, 0, rng, frame_wise.feature_extractor)
    plan = plan_fine_tuning(frame_wise.weights, 1)._replace(learning_rate=0.0)
    trained = train_temporal_network(batches, sampler, plan, rng, lambda: None, frame_wise)

    # Equal frames have the amplitude of one frame, which the temporal network otherwise averages.
    readings = problem.examples[[200]].draw_noisy_readings(rng).repeat(8, axis=0)
    estimate = trained.estimate_record(problem.examples[:8], readings, stride=1).estimate
    expected = frame_wise.predict(readings, np.ones(8))
    assert not np.allclose(
        expected.mean, replace(frame_wise, weights=None).predict(readings, np.ones(8)).mean, atol=0.01
    )
    np.testing.assert_allclose(estimate.mean, expected.mean, atol=1e-3)
    factors = cdist(trained.error_model.loadings.T, frame_wise.loadings.T).argmin(axis=1)
    np.testing.assert_allclose(estimate.std, expected.std[:, [*factors, -1]], rtol=1e-3)
    np.testing.assert_allclose(trained.error_model.error_stds, frame_wise.error_stds, rtol=1e-4)
    np.testing.assert_allclose(trained.error_model.error_filters, frame_wise.error_filters, atol=1e-6)


def test_local_experts_learn_the_same_weights_on_any_number_of_threads(problem, monkeypatch):
    rng = np.random.default_rng(4)
    sampler = ExcerptSampler.from_problem(problem, np.full(3, 400), stride=1, superpose=True)
    batches = TrainingBatchGenerator(problem, 0, rng)
    readings = problem.examples[:400].draw_noisy_readings(rng)
    means = []
    for thread_count in ("1", "2"):
        monkeypatch.setenv("OMP_NUM_THREADS", thread_count)
        trained = train_temporal_network(
            batches, sampler, plan_training(56, 25), np.random.default_rng(0), lambda: None
        )
        means.append(trained.estimate_record(problem.examples[:400], readings, stride=1).estimate.mean)
    assert len(trained.network.neighbourhoods) > 1
    np.testing.assert_array_equal(*means)
    linear_mean = trained.error_model.predict(readings, np.ones(400)).mean
    error, linear_error = (
        problem.compute_squared_error(problem.examples[:400].coefficients - mean).sum()
        for mean in (means[0], linear_mean)
    )
    assert error < linear_error
