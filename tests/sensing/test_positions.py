"""Selection of points by position."""

import numpy as np
import pytest
import xarray as xr

from morfast.sensing.posterior.positions import select_positions


def create_points(**coordinates):
    coords = {name: ("point", np.ravel(values)) for name, values in coordinates.items()}
    return xr.Dataset(coords=coords).assign_coords(point=lambda points: 100 + np.arange(points.sizes["point"]))


X, Y = np.meshgrid(np.linspace(0, 30, 31), np.linspace(0, 10, 41))
DECK = create_points(x=X, y=Y, z=0.002 * X * (30 - X))


def test_each_position_selects_the_nearest_point():
    x, y = np.random.default_rng(0).uniform(0, [[30], [10]], (2, 50))
    selected = select_positions(DECK, {"x": x, "y": y})
    np.testing.assert_allclose(selected.x, np.round(x))
    np.testing.assert_allclose(selected.y, np.round(4 * y) / 4)


def test_a_number_drops_the_dimension_and_slices_select_a_box():
    assert "point" not in select_positions(DECK, {"x": 3.2, "y": 10.1}).dims
    assert select_positions(DECK, {"x": slice(28, None), "y": slice(1, 2)}).sizes["point"] == 3 * 5


@pytest.mark.parametrize(
    ("points", "positions", "message"),
    [
        (DECK, {"x": 3000, "y": 5}, "off the structure.*x from 0 to 30"),
        (DECK, {"x": 10, "y": 11.5}, "off the structure"),
        (DECK.isel(point=np.ravel((X < 5) | (Y < 2))), {"x": 20, "y": 8}, "off the structure"),
        (DECK, {"x": 10}, "give y too"),
        (DECK, {"x": np.nan, "y": 1}, "no point is near"),
        (create_points(x=[0, 1, 1, 2]), {"x": 1}, "101, 102 coincide"),
        (create_points(x=[0, 1]), {"y": 1}, "no coordinate y; select by x or by `point`"),
        (xr.Dataset(coords={"point": [1]}), {"x": 1}, "no coordinate x; select by `point`"),
    ],
)
def test_a_position_that_identifies_no_single_point_is_refused(points, positions, message):
    with pytest.raises(ValueError, match=message):
        select_positions(points, positions)
