"""Independent loadings and moving traffic have the statistics and kinematics that their settings state."""

import numpy as np
import pytest

from morfast.loads.crossings import MIN_CLEARANCE_M, TrafficInterval, create_queue_schedule, simulate_crossings
from morfast.loads.traffic import DOMAINS, VehicleCatalogue, sample_loadings

LANE_LENGTHS = [32.0] * 4
CATALOGUE = VehicleCatalogue.from_flm4("long")
QUEUE_SCHEDULE = [
    TrafficInterval(DOMAINS["N1"], 30),
    *create_queue_schedule(100, 32),
    TrafficInterval(DOMAINS["V1"], 100),
]


def count_vehicles(loading):
    return np.bincount(loading.event_indices, minlength=loading.event_count)


def sample_domain(name, event_count=20_000, lane_lengths=LANE_LENGTHS):
    return sample_loadings(lane_lengths, {name: 1}, event_count, np.random.default_rng(0), CATALOGUE)


def simulate_schedule(schedule, times):
    return simulate_crossings(LANE_LENGTHS, schedule, times, np.random.default_rng(0), CATALOGUE)


def find_interval_indices(schedule, times):
    boundaries = np.cumsum([interval.seconds for interval in schedule[:-1]])
    return np.searchsorted(boundaries, times, side="right")


@pytest.mark.parametrize("name", ["N1", "V5", "V6"])
def test_vehicle_count_is_poisson_with_a_minimum_of_one(name):
    mean_count = DOMAINS[name].mean_vehicle_count
    counts = count_vehicles(sample_domain(name))
    assert counts.min() == 1
    assert counts.mean() == pytest.approx(mean_count + np.exp(-mean_count), rel=0.02)


@pytest.mark.parametrize("name", ["N1", "V5", "V6"])
def test_lorry_fraction_and_weight_match_the_domain(name):
    domain = DOMAINS[name]
    gross_weights = sample_domain(name).axle_loads.sum(axis=1)
    is_lorry = gross_weights > 60
    nominal_weight = np.dot([0.2, 0.05, 0.5, 0.15, 0.1], [200, 310, 490, 390, 450])
    lognormal_mean = np.exp((0.2**2 + 0.07**2) / 2)
    expected_weight = nominal_weight * domain.weight_factor * lognormal_mean
    assert is_lorry.mean() == pytest.approx(domain.lorry_fraction, abs=0.01)
    assert gross_weights[is_lorry].mean() == pytest.approx(expected_weight, rel=0.02)


@pytest.mark.parametrize("name", ["N1", "V5", "V6"])
def test_every_sampled_vehicle_has_an_axle_on_the_deck(name):
    stations = sample_domain(name).axle_stations
    assert ((stations > 0) & (stations < 32)).any(axis=1).all()


def test_long_deck_has_both_sparse_and_dense_events():
    counts = count_vehicles(sample_domain("V6", 2000, [320.0] * 4))
    assert np.quantile(counts, 0.05) < 12
    assert np.quantile(counts, 0.95) > 70


def test_vehicle_count_follows_the_schedule():
    schedule = [TrafficInterval(DOMAINS["N1"], 3000), TrafficInterval(DOMAINS["V6"], 3000, speed=8)]
    times = np.arange(6000.0)
    counts = count_vehicles(simulate_schedule(schedule, times))
    intervals = find_interval_indices(schedule, times)
    assert counts[intervals == 0].mean() == pytest.approx(1.3, rel=0.05)
    assert counts[intervals == 1].mean() == pytest.approx(9, rel=0.05)


def test_traffic_is_independent_of_the_sampling_rate():
    schedule = [TrafficInterval(DOMAINS["V4"], 60, speed=10)]
    fine = simulate_schedule(schedule, np.arange(600) / 10)
    coarse = simulate_schedule(schedule, np.arange(60.0))
    np.testing.assert_allclose(fine.axle_stations[fine.event_indices % 10 == 0], coarse.axle_stations)


def test_vehicle_crosses_the_whole_deck_at_the_speed_of_the_interval():
    loading = simulate_schedule([TrafficInterval(DOMAINS["V4"], 60, speed=10)], np.arange(600) / 10)
    is_first_vehicle = loading.lateral_offsets == loading.lateral_offsets[0]
    stations = loading.axle_stations[is_first_vehicle]
    np.testing.assert_allclose(np.diff(stations, axis=0), 1)
    assert stations[0, 0] < 1
    assert stations[-1, -1] > 31


def test_queue_is_stationary():
    times = np.arange(240.0)
    loading = simulate_schedule(QUEUE_SCHEDULE, times)
    events = np.flatnonzero(find_interval_indices(QUEUE_SCHEDULE, times) == 2)
    first = loading.slice_events(events[0], events[0] + 1)
    last = loading.slice_events(events[-1], events[-1] + 1)
    assert len(first.axle_stations) >= 5
    np.testing.assert_array_equal(first.axle_stations, last.axle_stations)


def test_vehicles_keep_the_minimum_clearance():
    loading = simulate_schedule(QUEUE_SCHEDULE, np.arange(240.0))
    are_consecutive = (np.diff(loading.event_indices) == 0) & (np.diff(loading.lane_indices) == 0)
    clearances = loading.axle_stations[:-1, -1] - loading.axle_stations[1:, 0]
    assert clearances[are_consecutive].min() >= MIN_CLEARANCE_M - 1e-9
