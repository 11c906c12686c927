"""Detection of symmetries, and the mirror images that follow from them."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from morfast.sensing.reduction.reduce import reduce_snapshots
from morfast.settings.deck import DeckSettings
from morfast.structural.deck import create_reference_sensors, generate_deck_snapshots

X = np.linspace(0, 1, 41)
NOISE = 0.01
SENSORS = pd.DataFrame({"channel": ["a", "b"], "field": ["M", "V"], "point": [7, 25], "noise": NOISE})


def create_beam_snapshots(load_positions, stiffness=1.0):
    """Compute the moment, shear and curvature under a point load. Every call uses the same load magnitudes.

    Args:
        load_positions: The position of the load in each event, between 0 and 1.
        stiffness: The bending stiffness, as one value or one for each point.
    """
    position = load_positions[:, None]
    load = np.random.default_rng(1).lognormal(0, 0.3, position.shape)
    moment = load * np.minimum(X * (1 - position), position * (1 - X))
    shear = load * ((position > X) - position)
    fields = {"M": moment, "V": shear, "k": moment / stiffness}
    return xr.Dataset({name: (("event", "point"), values) for name, values in fields.items()}, {"x": ("point", X)})


def _reduce_for_auto(snapshots, sensors=SENSORS):
    return reduce_snapshots(snapshots, sensors, None, np.random.default_rng(0), as_published=False)


def test_the_image_of_an_event_is_the_event_with_its_load_mirrored():
    load_positions = np.random.default_rng(0).random(2000)
    mirrored = create_beam_snapshots(1 - load_positions)
    expected_readings = np.c_[mirrored.M[:, 7], mirrored.V[:, 25]]
    expected_states = np.hstack([mirrored[name] for name in mirrored])

    reduced = _reduce_for_auto(create_beam_snapshots(load_positions))
    [image] = reduced.mirror_images
    np.testing.assert_allclose(image.readings * NOISE + reduced.observation_model.mean, expected_readings, atol=1e-5)
    np.testing.assert_allclose(image.probe_values, expected_states @ reduced.probe_matrix.T, atol=1e-5)
    states = image.coefficients @ reduced.basis.modes.T * reduced.basis.entry_scale
    np.testing.assert_allclose(states, expected_states, atol=2e-3)


@pytest.mark.parametrize(("max_position", "stiffness"), [(0.8, 1.0), (1.0, 1 + 0.05 * X)], ids=["loads", "stiffness"])
def test_asymmetric_loads_or_stiffness_give_no_image(max_position, stiffness):
    load_positions = max_position * np.random.default_rng(0).random(2000)
    assert not _reduce_for_auto(create_beam_snapshots(load_positions, stiffness)).mirror_images


def test_two_way_traffic_has_a_half_turn_but_no_reflection():
    snapshots = generate_deck_snapshots(DeckSettings(grid=(24, 21), variants=1, events=3000))
    sensors = create_reference_sensors(snapshots, 3)
    reduced = _reduce_for_auto(snapshots, sensors)
    [image] = reduced.mirror_images
    # A half turn reverses the order of the grid's points.
    turned_readings = snapshots[sensors.field[0]].values[:, ::-1][:, sensors.point[0]]
    expected = (turned_readings - reduced.observation_model.mean[0]) / reduced.observation_model.noise[0]
    np.testing.assert_allclose(image.readings[:, 0], expected, atol=1e-3)
