"""The built-in deck satisfies statics, and its variants and reference sensors are as documented."""

import numpy as np
import pytest
import xarray as xr
from pydantic import ValidationError

from morfast.loads.traffic import Loading
from morfast.settings.deck import DeckSettings
from morfast.structural.deck import (
    REFERENCE_DECK,
    compute_fields_at,
    compute_response,
    create_reference_sensors,
    generate_deck_snapshots,
    sample_deck_variants,
    scale_stiffness,
    simulate_events,
)
from morfast.structural.plate import UNITS

COARSE_DECK = DeckSettings(grid=(16, 11), variants=1)
SHORT_DECK_SETTINGS = {"span": 12, "width": 7, "girders": [2.5, 4.5], "lanes": 1, "grid": (5, 15), "events": 50}
AXLE_LOAD_KN = 100.0


def create_axle_loading(station, lane=0, lateral_offset=0.0):
    return Loading(
        event_count=1,
        event_indices=np.array([0]),
        lane_indices=np.array([lane]),
        lateral_offsets=np.array([lateral_offset]),
        axle_stations=np.array([[station]]),
        axle_loads=np.array([[AXLE_LOAD_KN]]),
    )


def compute_named_fields(deck, loading, x, y):
    """Return the values of each field in the first event."""
    return dict(zip(UNITS, compute_fields_at(deck, loading, x, y)[:, 0], strict=True))


@pytest.fixture(scope="module")
def snapshots():
    return simulate_events(DeckSettings(grid=(32, 24)), "E0", 100)


def test_reference_deck_has_evenly_spaced_girders_and_lanes():
    np.testing.assert_allclose(REFERENCE_DECK.girder_positions, [1.6, 4.8, 8, 11.2, 14.4])
    np.testing.assert_allclose(REFERENCE_DECK.lane_positions, 2.75 + 3.5 * np.arange(4))


@pytest.mark.parametrize(("lane", "axle_x"), [(0, 10), (3, 22)])
def test_moments_across_midspan_integrate_to_the_static_moment(lane, axle_x):
    y = np.linspace(0, 16, 641)
    loading = create_axle_loading(10, lane, lateral_offset=0.13)
    moments = compute_named_fields(COARSE_DECK, loading, np.full_like(y, 16), y)["Mx"]
    assert np.trapezoid(moments, y) == pytest.approx(AXLE_LOAD_KN * min(axle_x, 32 - axle_x) / 2, rel=1e-3)


@pytest.mark.parametrize(("lane", "axle_x"), [(0, 10), (3, 22)])
def test_maximum_moment_is_under_the_axle(lane, axle_x):
    moments = compute_response(COARSE_DECK, create_axle_loading(10, lane)).Mx[0]
    peak = moments.isel(point=moments.argmax("point"))
    assert abs(peak.x - axle_x) <= 1
    assert abs(peak.y - COARSE_DECK.lane_positions[lane]) < 3


def test_axle_beyond_the_span_has_no_effect():
    assert not compute_response(COARSE_DECK, create_axle_loading(33)).to_dataarray().any()


def test_response_at_selected_points_equals_that_on_the_full_grid():
    points = [170, 3, 50]
    expected = simulate_events(COARSE_DECK, "V5", 3000, seed=4).sel(point=points)
    actual = simulate_events(COARSE_DECK, "V5", 3000, seed=4, points=points)
    xr.testing.assert_allclose(actual / expected.std(), expected / expected.std(), atol=1e-4)
    assert actual.Mx.dtype == np.float32


def test_weakened_girder_has_more_curvature_and_less_moment():
    loading = create_axle_loading(16, lane=2)
    x = np.array([16.0])
    y = np.array([11.2])
    healthy = compute_named_fields(COARSE_DECK, loading, x, y)
    weakened = compute_named_fields(scale_stiffness(COARSE_DECK, [1, 1, 1, 0.8, 1]), loading, x, y)
    assert 1.05 < weakened["kx"] / healthy["kx"] < 1.25
    assert 0.8 < weakened["Mx"] / healthy["Mx"] < 1


def test_variants_are_contiguous_and_share_the_traffic_of_the_nominal_deck():
    ensemble = generate_deck_snapshots(DeckSettings(**SHORT_DECK_SETTINGS, variants=4))
    nominal = generate_deck_snapshots(DeckSettings(**SHORT_DECK_SETTINGS, variants=1))
    assert ensemble.variant.values.tolist() == sorted(ensemble.variant.values)
    ratios = (ensemble.w / nominal.w).where(nominal.y == 2.5).mean("point").groupby("variant")
    assert ratios.mean().size == 4
    assert ratios.std().max() < 0.03 < ratios.mean().std()


def test_snapshots_are_deterministic():
    deck = DeckSettings(**SHORT_DECK_SETTINGS, variants=4)
    xr.testing.assert_identical(generate_deck_snapshots(deck), generate_deck_snapshots(deck))


def test_variant_stiffnesses_are_independent_and_log_normal():
    variants = sample_deck_variants(COARSE_DECK, 2000, np.random.default_rng(0))
    log_factors = np.log([(deck.ei[0] / 3e7, deck.dy / 4.5e4, deck.dk / 1.8e4) for deck in variants])
    np.testing.assert_allclose(np.cov(log_factors.T), 0.12**2 * np.eye(3), atol=0.0015)


def test_reference_sensors_have_four_channels_at_each_of_forty_points(snapshots):
    sensors = create_reference_sensors(snapshots)
    assert len(sensors) == sensors.channel.nunique() == 160
    assert sensors.point.nunique() == 40


def test_reference_sensors_are_in_farthest_point_order(snapshots):
    sensors = create_reference_sensors(snapshots)
    gauged = snapshots.sel(point=sensors.point.unique())
    assert np.hypot(gauged.x - 16, gauged.y - 8).values[:2] == pytest.approx([2, 13.7], abs=0.5)
    assert create_reference_sensors(snapshots, 12).point.tolist() == sensors.point[:48].tolist()


def test_reference_sensor_noise_is_five_percent_of_the_field_std(snapshots):
    sensors = create_reference_sensors(snapshots)
    gauged = snapshots.sel(point=sensors.point.unique())
    assert sensors.noise[sensors.field == "ky"].unique() == pytest.approx([0.05 * float(gauged.ky.std())])


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"width": 9}, "wheels off the deck"),
        ({"girders": [2, 17]}, "y = 17 m is off the deck"),
        ({"ei": [1e7, 2e7]}, "each of the 5 girders"),
        ({"dy": 100}, "Poisson"),
        ({"lanes": 0}, "at least one lane"),
        ({"grid": (1000, 1000)}, "at most"),
    ],
)
def test_invalid_deck_settings_are_rejected(settings, cause):
    with pytest.raises(ValidationError, match=cause):
        DeckSettings(**settings)
