"""`auto` on time series: its accuracy and calibration, and its behaviour on readings that are unlike the source."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import signal

import morfast
from morfast.periods import SECOND
from morfast.sensing.estimators.auto.error_spectrum import add_error_spectrum
from morfast.sensing.estimators.auto.model_selection import fit_auto
from morfast.sensing.reduction.reduce import reduce_snapshots
from morfast.store.model_serialisation import deserialise_model
from tests.fixtures import time_series
from tests.fixtures.time_series import (
    HIDDEN_GIRDER_POINTS,
    PILE_SENSORS,
    TRAFFIC_SENSORS,
    create_record,
    measure_record,
    score_simulation,
    simulate_pile,
    simulate_traffic,
)

SEA_STATES = [(0.5, 5, 1), (1, 7, 0.5), (2, 9, 1.5), (1.5, 6, 0.7), (0.7, 8, 1.2)]
"""The wave height, the wave period and the wind of each training record."""


@pytest.fixture(scope="module")
def pile_model():
    rng = np.random.default_rng(0)
    snapshots = xr.concat([simulate_pile(rng, 200, *state) for state in SEA_STATES], "event")
    return morfast.fit(snapshots, PILE_SENSORS, steps=1)


@pytest.fixture(scope="module")
def traffic_model():
    """The source is one record, which is held out in blocks."""
    return morfast.fit(simulate_traffic(np.random.default_rng(0), 800), TRAFFIC_SENSORS, steps=1)


@pytest.fixture
def rng():
    return np.random.default_rng(1)


@pytest.fixture
def pile(rng):
    """A new record and its readings."""
    record = simulate_pile(rng, 200)
    return record, measure_record(record, PILE_SENSORS, rng)


def remove_window(model):
    return replace(model, windowed=None)


def test_a_window_resolves_waves_that_act_below_the_gauges(pile_model, pile, rng):
    # The errors are narrow-band, so the coverage of one short record varies widely.
    records = [simulate_pile(rng, 200, *time_series.draw_sea_state(rng)) for _ in range(8)]
    scores = [score_simulation(pile_model, record, measure_record(record, PILE_SENSORS, rng)) for record in records]
    error, coverage = np.mean(scores, axis=0)
    assert error < 0.08
    assert 0.92 < coverage < 0.995
    assert score_simulation(remove_window(pile_model), *pile)[0] > 0.4
    assert pile_model.look_around_ns > pile_model.scores["window_seconds"] * SECOND > 0


def test_a_window_follows_vehicles_between_the_gauges(traffic_model, rng):
    record = simulate_traffic(rng, 300)
    # With a history the intervals allow for gain errors, so these gauges have some.
    readings = measure_record(record, TRAFFIC_SENSORS, rng) * rng.normal(1, 0.01, len(TRAFFIC_SENSORS))
    error, coverage = score_simulation(traffic_model, record, readings, HIDDEN_GIRDER_POINTS, history=readings)
    assert error < 0.5 * score_simulation(remove_window(traffic_model), record, readings, HIDDEN_GIRDER_POINTS)[0]
    assert coverage == pytest.approx(0.95, abs=0.02)


@pytest.mark.parametrize("speed", [0.3, 2, 10, 40])
def test_a_speed_that_the_source_lacked_is_estimated_as_well_as_frame_by_frame(traffic_model, rng, speed):
    record = simulate_traffic(rng, 300, speed)
    readings = measure_record(record, TRAFFIC_SENSORS, rng)
    error, coverage = score_simulation(traffic_model, record, readings, HIDDEN_GIRDER_POINTS)
    assert error < 1.1 * score_simulation(remove_window(traffic_model), record, readings, HIDDEN_GIRDER_POINTS)[0]
    assert coverage > 0.9


def test_the_interval_allows_for_the_effect_of_uncertain_gains(pile_model, pile):
    _, readings = pile
    gain_std = 0.05

    def predict_base_stress(gains, adaptation=None):
        return pile_model.predict(readings * gains, adaptation=adaptation)["stress"].sel(point=0)

    mean = predict_base_stress(1).mean().stress
    changes = [predict_base_stress(1 + 0.01 * unit).mean().stress - mean for unit in np.eye(readings.shape[1])]
    expected_variance = (gain_std / 0.01) ** 2 * sum(change.var() for change in changes)
    adaptation = pile_model.predict(readings, history=readings).adaptation
    exact, uncertain = (
        predict_base_stress(1, adaptation.assign(gauge_gain_std=adaptation.gauge_gain_std * 0 + value)).std().stress
        for value in (0, gain_std)
    )
    assert 0.7 < np.sqrt((uncertain**2 - exact**2).mean() / expected_variance) < 2


def test_a_constant_load_is_not_biased(pile_model, rng):
    stress = np.tile(10 * (1 - time_series.PILE_HEIGHTS), (1000, 1))
    readings = measure_record(create_record(10, stress=stress, acceleration=0 * stress), PILE_SENSORS, rng)
    assert pile_model.predict(readings).mean().stress.sel(point=0).mean() == pytest.approx(10, rel=0.015)


def test_independent_events_get_no_window_and_the_model_of_a_source_without_time(beam):
    timed_snapshots = beam.snapshots.assign_coords(time=("event", np.arange(beam.snapshots.sizes["event"]) / 20))
    timed, untimed = (morfast.fit(snapshots, beam.sensors, steps=1) for snapshots in (timed_snapshots, beam.snapshots))
    assert timed.look_around_ns == untimed.look_around_ns == 0
    assert timed.scores == untimed.scores | {"window_seconds": 0}
    assert replace(timed, scores=untimed.scores).to_bytes() == untimed.to_bytes()


@pytest.mark.parametrize("rate_hz", [9.8, 10.2, 15, 20])
def test_readings_at_another_rate_keep_the_window(pile_model, rng, rate_hz):
    record = simulate_pile(rng, 200, rate_hz=rate_hz)
    error, coverage = score_simulation(pile_model, record, measure_record(record, PILE_SENSORS, rng))
    assert error < 0.1
    assert coverage > 0.9


@pytest.mark.parametrize("stride", [2, 5, 400])
def test_sparse_readings_are_estimated_as_well_as_frame_by_frame(pile_model, rng, stride):
    record = simulate_pile(rng, 600).isel(event=slice(None, None, stride))
    readings = measure_record(record, PILE_SENSORS, rng)
    error, coverage = score_simulation(pile_model, record, readings)
    assert error <= 1.05 * score_simulation(remove_window(pile_model), record, readings)[0]
    assert coverage > 0.85


def test_jittered_timestamps_give_the_estimate_of_exact_ones(pile_model, pile, rng):
    _, readings = pile
    jittered = readings.set_axis(readings.index + rng.uniform(-0.02, 0.02, len(readings)))
    np.testing.assert_allclose(
        pile_model.predict(jittered).mean().stress, pile_model.predict(readings).mean().stress, atol=0.01
    )


def test_readings_without_times_are_estimated_frame_by_frame(pile_model, pile):
    for readings in (pile[1].reset_index(drop=True), pile[1][:1], pile[1][::-1]):
        expected = remove_window(pile_model).predict(readings).quantile([0.1, 0.9])
        xr.testing.assert_allclose(pile_model.predict(readings).quantile([0.1, 0.9]), expected)


@pytest.mark.parametrize(("fault", "max_error"), [("dead", 0.1), ("flagged", 0.1), ("gaps", 0.3)])
def test_missing_readings_cost_little_and_keep_the_coverage(pile_model, pile, rng, fault, max_error):
    record, readings = pile
    if fault == "dead":
        readings = readings.drop(columns="S4")
    elif fault == "flagged":
        readings = readings.mask(rng.random(readings.shape) < 0.01)
    else:
        is_kept = np.arange(len(readings)) % 100 < 80
        record, readings = record.isel(event=is_kept), readings[is_kept]
    error, coverage = score_simulation(pile_model, record, readings)
    assert error < max_error
    assert 0.9 < coverage < 0.998


def test_a_frame_without_readings_is_the_prior(pile_model, pile):
    readings = pile[1][:300].copy()
    readings.iloc[150] = np.nan
    with pytest.warns(morfast.errors.NoReadingsWarning):
        windowed, frame_wise = (model.predict(readings) for model in (pile_model, remove_window(pile_model)))
    xr.testing.assert_allclose(windowed.isel(time=150).std(), frame_wise.isel(time=150).std())


def test_more_noise_than_stated_widens_the_interval(pile_model, pile, rng):
    readings = measure_record(pile[0], PILE_SENSORS.assign(noise=4 * PILE_SENSORS.noise), rng)
    assert score_simulation(pile_model, pile[0], readings)[1] > 0.9


@pytest.mark.parametrize("jitter", [0, 0.02])
def test_results_do_not_depend_on_chunks_or_selections(pile_model, pile, rng, jitter):
    readings = pile[1].mask(rng.random(pile[1].shape) < 0.002)
    readings.iloc[900:, 1] = np.nan
    seconds = readings.index + rng.uniform(-jitter, jitter, len(readings))
    readings.index = pd.Timestamp("2026-03-01") + pd.to_timedelta(seconds, "s")
    times = readings.index[[1000, 850, 851, 850, 1100]]
    margin = pd.Timedelta(pile_model.look_around_ns)
    whole = pile_model.predict(readings).sel(point=[0, 3])
    chunk = pile_model.predict(readings[times.min() - margin : times.max() + margin]).sel(point=[0, 3], time=times)
    for statistic in (lambda p: p.mean(), lambda p: p.std(), lambda p: p.sample(3), lambda p: p.paths(3)):
        xr.testing.assert_allclose(statistic(chunk), statistic(whole).sel(time=times), atol=1e-3)


def test_concatenated_records_whose_times_restart_are_estimated_separately(pile_model, pile):
    first, second = pile[1][:400], pile[1][400:800].set_axis(pile[1].index[:400])
    expected = xr.concat([pile_model.predict(readings).mean() for readings in (first, second)], "time")
    np.testing.assert_allclose(pile_model.predict(pd.concat([first, second])).mean().stress, expected.stress, atol=1e-4)


def test_samples_and_paths_agree_with_the_closed_form(pile_model, pile):
    terms = pd.DataFrame({"channel": "difference", "field": "stress", "point": [0, 2], "weight": [1, -0.5]})
    posterior = pile_model.predict(pile[1]).isel(time=[3, 700]).combine(terms)
    for draws in (posterior.sample(4000), posterior.paths(4000)):
        np.testing.assert_allclose(draws.std("sample"), posterior.std(), rtol=0.07)
        assert (abs(draws.mean("sample") - posterior.mean()) < 0.07 * posterior.std()).all()


def test_a_loaded_model_gives_the_same_paths(pile_model, pile, tmp_path):
    pile_model.save(tmp_path / "pile.model")
    loaded = morfast.load(tmp_path / "pile.model")
    assert loaded.look_around_ns == pile_model.look_around_ns
    xr.testing.assert_allclose(loaded.predict(pile[1][:400]).paths(2), pile_model.predict(pile[1][:400]).paths(2))


def test_the_fatigue_interval_covers_the_true_damage(rng):
    sea_states = [time_series.draw_sea_state(rng) for _ in range(28)]
    records = [simulate_pile(rng, 200, *state) for state in sea_states]
    model = morfast.fit(xr.concat(records[:8], "event"), PILE_SENSORS, steps=1)
    bounds = []
    for record in records[8:]:
        paths = model.predict(measure_record(record, PILE_SENSORS, rng))["stress"].sel(point=0).paths(19).stress
        ratios = time_series.compute_damage(paths) / time_series.compute_damage([record.stress.values[:, 0]])
        # The extremes of 19 paths bound a 90% interval.
        bounds.append(np.quantile(ratios, [0, 0.5, 1]))
    lower, median, upper = np.transpose(bounds)
    assert np.mean((lower < 1) & (upper > 1)) >= 0.75
    np.testing.assert_allclose(median, 1, atol=0.1)


@pytest.mark.parametrize("frequency_hz", [0.5, 2.0])
def test_paths_without_a_window_have_the_damage_of_a_load_that_no_gauge_detects(rng, frequency_hz):
    def simulate_narrow_band(peak_hz):
        response = signal.lfilter(*signal.iirpeak(peak_hz, 2, fs=10), rng.standard_normal(6000))
        return response / response.std()

    def simulate_record():
        stress = np.outer(simulate_narrow_band(0.3), 1 - time_series.PILE_HEIGHTS)
        stress[:, 0] += 3 * simulate_narrow_band(frequency_hz)
        return create_record(10, stress=stress, acceleration=0 * stress)

    sensors = PILE_SENSORS[PILE_SENSORS.field == "stress"]
    model = deserialise_model(morfast.fit(simulate_record(), sensors, steps=1).to_bytes())
    assert model.look_around_ns == 0
    record = simulate_record()
    posterior = model.predict(measure_record(record, sensors, rng))["stress"].sel(point=0)
    # Noise alone takes a few frames past the threshold of new load patterns, which must not add large cycles.
    assert posterior.std().stress.max() < 5 * posterior.std().stress.median()
    paths = posterior.paths(9).stress
    ratios = time_series.compute_damage(paths) / time_series.compute_damage([record.stress.values[:, 0]])
    assert np.median(ratios) == pytest.approx(1, abs=0.3)


def test_the_spectrum_without_a_window_comes_from_held_out_frames_alone(rng):
    source = reduce_snapshots(simulate_pile(rng, 100), PILE_SENSORS, None, rng, as_published=False)
    estimator, _, [fold, *_] = fit_auto(source, 1, rng, None)
    folds = [fold._replace(is_held_out=np.arange(1000) >= 700)]

    def fit_spectrum(changed_frames):
        coefficients = source.coefficients.copy()
        coefficients[changed_frames] += 10
        changed_source = replace(source, coefficients=coefficients)
        arguments = estimator, folds, changed_source, [slice(0, 1000)], SECOND / 10, np.random.default_rng(0)
        return add_error_spectrum(*arguments).error_spectrum.frequencies.tolist()

    assert fit_spectrum(slice(0, 700, 2)) == fit_spectrum(slice(0)) != fit_spectrum(slice(700, 1000, 2))


@pytest.mark.parametrize("source", ["short records", "exact gauges", "a quiet record"])
def test_unusual_sources_get_a_window_with_valid_intervals(rng, source):
    snapshots = simulate_pile(rng, 600)
    sensors = PILE_SENSORS
    if source == "short records":
        snapshots = snapshots.assign_coords(time=snapshots.time % 3)
    elif source == "exact gauges":
        sensors = sensors.assign(noise=1e-4 * sensors.noise)
    else:
        snapshots = xr.concat([0 * simulate_pile(rng, 400), snapshots], "event")
    model = morfast.fit(snapshots, sensors, steps=1)
    record = simulate_pile(rng, 300)
    readings = measure_record(record, sensors, rng)
    error, coverage = score_simulation(model, record, readings)
    assert error < 0.8 * score_simulation(remove_window(model), record, readings)[0]
    assert coverage > 0.88


def test_a_family_of_models_keeps_its_spread_in_the_ungauged_field(rng):
    records = []
    for variant, stiffness in enumerate([0.8, 0.9, 1.0, 1.1, 1.25]):
        record = simulate_traffic(rng, 100)
        records.append(
            record.assign(stress=stiffness * record.moment).assign_coords(variant=("event", [variant] * 1000))
        )
    model = morfast.fit(xr.concat(records, "event"), TRAFFIC_SENSORS, steps=1)
    readings = measure_record(simulate_traffic(rng, 30), TRAFFIC_SENSORS, rng)
    posterior = model.predict(readings).sel(point=7)
    peak = posterior.isel(time=int(posterior.mean().moment.argmax("time")))
    relative_std = peak.std() / peak.mean()
    assert model.look_around_ns > 0
    assert relative_std.moment < 0.05
    assert 0.13 < relative_std.stress < 0.25


def test_the_turbine_tower_moments_follow_from_the_nacelle_and_platform_motions(real_data):
    split = time_series.load_turbine(real_data)
    model = morfast.fit(*time_series.convert_to_source(split.training, split.inputs), steps=1)
    error, coverage = time_series.score_record(model, split, split.test["Test2"])
    assert error <= 0.23
    assert coverage > 0.9


def test_a_model_of_weak_earthquakes_beats_frame_by_frame_in_strong_ones(real_data):
    split = time_series.load_earthquakes(real_data)
    model = morfast.fit(*time_series.convert_to_source(split.training, split.inputs), steps=1)
    for table in split.test.values():
        error, coverage = time_series.score_record(model, split, table)
        assert error < 0.9 * time_series.score_record(remove_window(model), split, table)[0]
        assert 0.88 <= coverage <= 0.99
