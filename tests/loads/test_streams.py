"""Streams of lorries and trains, and the rate at which they are simulated."""

import numpy as np
import pytest
from pydantic import ValidationError

from morfast.loads.streams import AxleLattice
from morfast.loads.traffic_models import choose_crossing_rate, create_traffic_model
from morfast.loads.trains import FATIGUE_TRAINS, TRAINS_PER_DAY
from morfast.settings.influence import TrafficSettings

LANE_LENGTHS = [32.0] * 4


def sample_records(count, lane_lengths=LANE_LENGTHS, **settings):
    traffic = create_traffic_model(TrafficSettings(**settings))
    rng = np.random.default_rng(0)
    return [traffic.sample_record(lane_lengths, 1200, 20.0, rng) for _ in range(count)]


def compute_extents(stream, times):
    """Return the stations of each vehicle's first and last axle, each of shape (frame, vehicle)."""
    fronts = (times[:, None] - stream.entry_times) * stream.speeds
    return fronts, fronts - stream.vehicles.axle_offsets[:, -1]


def count_vehicles(record, lane_length=32):
    """Return the number of vehicles on each lane, shape (lane, frame)."""
    extents = (compute_extents(stream, record.travel_times) for stream in record.streams)
    return np.array([((fronts > 0) & (rears < lane_length)).sum(axis=1) for fronts, rears in extents])


def test_a_domain_has_its_number_of_vehicles_throughout_a_record():
    counts = np.mean([count_vehicles(record).sum(axis=0) for record in sample_records(80, domains={"V4": 1})], axis=0)
    np.testing.assert_allclose(counts.reshape(4, -1).mean(axis=1), 4, rtol=0.12)


def test_no_vehicle_catches_up_with_another_on_the_lane():
    for record in sample_records(20, domains={"V6": 1}):
        for stream in record.streams:
            fronts, rears = compute_extents(stream, record.travel_times)
            is_on_lane = (fronts[:, 1:] > 0) & (rears[:, :-1] < 32)
            assert (rears[:, :-1] - fronts[:, 1:])[is_on_lane].min(initial=np.inf) > 1.5


def test_speeds_range_from_a_standing_queue_to_a_motorway_unless_they_are_stated():
    records = sample_records(100)
    speeds = [np.median(record.streams[0].speeds) for record in records]
    assert min(speeds) < 3
    assert max(speeds) > 30
    assert any((np.diff(record.travel_times) == 0).sum() > 100 for record in records)
    speeds = [np.median(record.streams[0].speeds) for record in sample_records(30, speed=[36, 54])]
    assert 9 < min(speeds) < 11
    assert 14 < max(speeds) < 16.5


def test_the_lattice_keeps_the_total_load_and_its_centroid():
    (record,) = sample_records(1, [31.9], speed=70)
    lattice = AxleLattice([31.9], 0.25)
    weights = lattice.compute_weights(record)
    ((stations, offsets),) = lattice.lanes
    stream = record.streams[0]
    axle_stations = compute_extents(stream, record.travel_times)[0][..., None] - stream.vehicles.axle_offsets
    loads = stream.vehicles.axle_loads * ((axle_stations >= 0) & (axle_stations < 31.9))
    assert loads.any()
    np.testing.assert_allclose(weights.sum(axis=1), loads.sum(axis=(1, 2)), rtol=1e-5)
    moments = (loads * axle_stations).sum(axis=(1, 2))
    np.testing.assert_allclose(weights @ np.tile(stations, len(offsets)), moments, rtol=1e-5)


def test_a_track_carries_one_train_at_a_time_on_its_centreline():
    records = sample_records(40, [32.0, 32.0], kind="rail")
    counts = np.array([count_vehicles(record) for record in records])
    assert counts.max() == 1
    assert 0.15 < (counts.sum(axis=1) == 0).mean() < 0.7
    assert 0 < (counts.sum(axis=1) == 2).mean() < 0.15
    assert not any(stream.lateral_offsets.any() for record in records for stream in record.streams)


@pytest.mark.parametrize(("mix", "megatonnes_a_year"), [("standard", 24.95), ("heavy", 24.78)])
def test_the_built_in_trains_have_the_annual_tonnage_of_the_standard(mix, megatonnes_a_year):
    daily_kn = sum(count * sum(FATIGUE_TRAINS[number].loads_kn) for number, count in TRAINS_PER_DAY[mix].items())
    assert 365 * daily_kn / 1e7 == pytest.approx(megatonnes_a_year, abs=0.05)


@pytest.mark.parametrize(
    ("site_rate_hz", "highest_mode_hz", "expected_hz"),
    [(0, 0, 0), (1, 0, 0), (5, 0, 5), (25, 0, 25), (50, 0, 25), (128, 0, 128 / 6), (1000, 0, 20), (200, 15, 50)],
)
def test_the_rate_is_a_divisor_of_the_sites(site_rate_hz, highest_mode_hz, expected_hz):
    assert choose_crossing_rate(TrafficSettings(), LANE_LENGTHS, site_rate_hz, highest_mode_hz) == expected_hz


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"mix": "heavy"}, "not for kind: road"),
        ({"kind": "rail", "domains": {"V4": 1}}, "do not apply"),
        ({"speed": [90, 50]}, "minimum first"),
        ({"speed": 5000}, "km/h"),
    ],
)
def test_inconsistent_traffic_is_refused(settings, message):
    with pytest.raises(ValidationError, match=message):
        TrafficSettings(**settings)
