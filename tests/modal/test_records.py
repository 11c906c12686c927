"""Even spacing of readings, and their vibration levels."""

import numpy as np
import pytest

from morfast.modal.records import place_on_grid, remove_spikes_and_measure


def test_a_gap_is_filled_but_a_drifting_clock_makes_none():
    indices = np.delete(np.arange(5000), np.s_[100:110])
    grid = place_on_grid(indices * 1001, indices[None].astype(float), 1000)
    np.testing.assert_array_equal(np.flatnonzero(np.isfinite(grid[0])), indices)


def test_the_interleaved_rows_of_two_loggers_share_a_grid():
    values = np.array([[1, np.nan, 2, np.nan], [np.nan, 3, np.nan, 4]])
    np.testing.assert_array_equal(place_on_grid(np.array([0, 300, 1000, 1300]), values, 1000), [[1, 2], [3, 4]])


def test_levels_keep_an_impact_and_drop_a_spike():
    sine = np.sin(np.arange(40_000) * np.pi / 4)
    values = np.array([9.8 + sine, sine, np.full(len(sine), 9.8), sine * np.nan])
    values[0, [16, 1000]] = 1e6, 100
    values[1, 800:880] *= 30
    levels = remove_spikes_and_measure(values)
    np.testing.assert_allclose(levels.peak, [1, 30, 0, np.nan], atol=1e-3)
    assert levels.rms[0] == pytest.approx(np.sqrt(0.5), rel=1e-3)
