"""Electrical spikes are flagged, and lorries that cross a span between two samples are not."""

import numpy as np
import pytest

from morfast.periods import Period
from morfast.signals.flags import Flag
from tests.fixtures.conditioning import condition_series
from tests.fixtures.crossings import log_stresses, simulate_viaduct

VIADUCT = {}
BEAM = {"span_count": 1, "positions": (2, 4.5, 7.5, 11, 14, 16.5, 18.5), "speed": 2, "headway_seconds": 30}


@pytest.mark.parametrize("rate_hz", [1, 2, 5, 20])
@pytest.mark.parametrize(
    "layout",
    [
        pytest.param(VIADUCT, id="three spans"),
        pytest.param({"span_count": 5, "positions": (7, 13)}, id="two gauges a span"),
        pytest.param({"span_count": 4, "positions": (10,)}, id="one gauge a span"),
        pytest.param({"span_count": 6, "headway_seconds": 1200}, id="few lorries"),
        pytest.param({"headway_seconds": 15}, id="many lorries"),
    ],
)
def test_lorries_are_not_flagged(layout, rate_hz):
    readings = log_stresses(simulate_viaduct(rate_hz, minutes=40, **layout), rate_hz)
    assert not condition_series(readings, 1 / rate_hz).flags.any()


@pytest.mark.parametrize("rate_hz", [1, 2, 20])
@pytest.mark.parametrize("layout", [VIADUCT, BEAM], ids=["viaduct", "beam"])
@pytest.mark.parametrize("channels", [slice(4, 5), slice(None)], ids=["one channel", "all channels"])
def test_spikes_are_flagged(layout, rate_hz, channels):
    readings = log_stresses(simulate_viaduct(rate_hz, minutes=40, **layout), rate_hz)
    expected = np.zeros(readings.values.shape, np.uint8)
    expected[channels, 301 * rate_hz :: 487 * rate_hz] = Flag.SPIKE
    readings.values[expected > 0] += 400
    np.testing.assert_array_equal(condition_series(readings, 1 / rate_hz).flags, expected)


def test_spike_on_one_gauge_is_flagged_during_a_crossing():
    stresses = simulate_viaduct(2, **BEAM)
    index = stresses[3, :1000].argmax()
    stresses[3, index] += 200
    assert np.argwhere(condition_series(log_stresses(stresses, 2), 0.5).flags).tolist() == [[3, index]]


def test_spike_with_a_different_size_on_each_gauge_is_flagged():
    stresses = simulate_viaduct(2, **BEAM)
    stresses[:, 1000] += [300, -450, 200, 500, -250, 350, 600]
    assert (condition_series(log_stresses(stresses, 2), 0.5).flags[:, 1000] == Flag.SPIKE).all()


def test_single_sample_with_the_pattern_of_a_load_is_kept():
    stresses = simulate_viaduct(2, **BEAM)
    stresses[:, 1000] = stresses[:, stresses[3].argmax()]
    assert not condition_series(log_stresses(stresses, 2), 0.5).flags[:, 1000].any()


def test_gauges_of_one_faulty_fibre_do_not_confirm_each_other():
    stresses = simulate_viaduct(20, minutes=20)
    rows = 6000 + np.cumsum(np.random.default_rng(0).integers(2, 9, 300))
    stresses[:3, rows] -= np.array([[1800], [2500], [350]])
    assert (condition_series(log_stresses(stresses, 20), 0.05).flags[:3, rows] == Flag.SPIKE).all()


def test_flags_are_independent_of_split_time():
    stresses = simulate_viaduct(1, speed=5, headway_seconds=60)
    stresses[2, 700::611] -= 500
    readings = log_stresses(stresses, 1, saturation=35)
    expected = condition_series(readings, 1).flags
    assert np.bitwise_or.reduce(expected, axis=None) == Flag.SPIKE | Flag.CLIPPED
    for index in np.flatnonzero(expected.any(axis=0))[::9]:
        periods = Period(readings.time[0], readings.time[index]), Period(readings.time[index], readings.time[-1] + 1)
        np.testing.assert_array_equal(
            np.hstack([condition_series(readings, 1, part).flags for part in periods]), expected
        )


def test_standing_load_on_the_other_gauges_does_not_confirm_a_spike():
    stresses = simulate_viaduct(2, **BEAM)
    stresses += np.interp(np.arange(stresses.shape[1]), [1000, 1100, 1900, 2000], [0, 60, 60, 0])
    stresses[3, 1500:1520] += 300
    assert (condition_series(log_stresses(stresses, 2), 0.5).flags[3, 1500:1520] == Flag.SPIKE).all()
