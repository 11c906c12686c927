"""Clipped samples are found however few they are, and bound the true response."""

import numpy as np
import pytest
from scipy.optimize import minimize

from morfast.periods import ALWAYS, MINUTE, SECOND, Period
from morfast.settings.conditioning import ConditioningSettings
from morfast.signals.conditioner import Conditioner, TimeScales
from morfast.signals.flags import Flag
from morfast.signals.load_patterns import PATTERN_TOLERANCE, is_plausible_load
from morfast.signals.saturation import (
    estimate_largest_response,
    estimate_saturated_frames,
    extrapolate_clipped_runs,
    impute_clipped_samples,
)
from morfast.signals.window_assembly import assemble_window
from tests.fixtures.conditioning import condition_series
from tests.fixtures.crossings import NOISE, OFFSET, OVERLOAD, log_stresses, simulate_viaduct

POSITIONS = (2, 4.5, 7.5, 11, 14, 16.5, 18.5)


@pytest.fixture
def stresses():
    """An hour of 10 s crossings at 2 Hz, with one overload."""
    return simulate_viaduct(2, span_count=1, positions=POSITIONS, speed=2, headway_seconds=30)


@pytest.fixture
def second_moment(stresses):
    loaded = stresses[:, (stresses.max(axis=0) > 0) & (stresses.max(axis=0) < 60)]
    return loaded @ loaded.T / loaded.shape[1] + NOISE**2 * np.eye(len(POSITIONS))


def condition_in_range(readings, valid_range):
    """Condition readings at 2 Hz, all of which have the same valid range."""
    scales = TimeScales(SECOND // 2, 40 * MINUTE)
    conditioner = Conditioner(readings.slice_period, scales, ConditioningSettings(), lambda _: valid_range)
    return conditioner.condition_period(Period(int(readings.time[0]), int(readings.time[-1]) + 1))


def split_at_level(stresses, level):
    """Return the valid readings and the clipping levels, each of shape (frame, gauge)."""
    return np.where(stresses < level, stresses, np.nan).T, np.where(stresses < level, np.nan, level).T


def test_every_clipped_sample_of_an_overload_is_flagged(stresses):
    readings = log_stresses(stresses, 2, saturation=70)
    signal = condition_series(readings, 0.5)
    np.testing.assert_array_equal(signal.flags, np.where(readings.values == 70 + OFFSET, Flag.CLIPPED, 0))


def test_two_clipped_samples_are_flagged(stresses):
    level = np.sort(stresses[3])[-2] - 1
    readings = log_stresses(stresses[3:4], 2, saturation=level)
    assert np.count_nonzero(condition_series(readings, 0.5).flags == Flag.CLIPPED) == 2


def test_single_clipped_frame_of_a_fast_lorry_is_flagged():
    readings = log_stresses(simulate_viaduct(2), 2, saturation=70)
    is_clipped = readings.values == 70 + OFFSET
    np.testing.assert_array_equal(condition_series(readings, 0.5).flags == Flag.CLIPPED, is_clipped)


def test_load_that_saturates_for_minutes_is_clipped_at_first(stresses):
    stresses += np.interp(np.arange(stresses.shape[1]), [1000, 1040, 1400, 1440], [0, 300, 300, 0])
    flags = condition_series(log_stresses(stresses, 2, saturation=200), 0.5).flags
    assert (flags[:, 1050] == Flag.FLAT | Flag.CLIPPED).all()


def test_cable_that_breaks_to_the_end_of_the_range_is_not_clipped(stresses):
    stresses[2, 1000:1400] = 1000
    flags = condition_series(log_stresses(stresses, 2, saturation=200), 0.5).flags
    assert (flags[2, 1000:1400] & Flag.FLAT).all()
    assert not (flags & Flag.CLIPPED).any()


@pytest.mark.parametrize("code", [None, 9999.0, np.inf])
def test_overload_beyond_the_range_is_a_lower_bound(stresses, code):
    readings = log_stresses(stresses, 2)
    is_beyond = readings.values > 70 + OFFSET
    if code:
        readings.values[is_beyond] = code
    signal = condition_in_range(readings, (0, 70 + OFFSET))
    np.testing.assert_array_equal(signal.flags, np.where(is_beyond, Flag.RANGE | Flag.CLIPPED, 0))
    frames = assemble_window([signal], [], dict.fromkeys(signal.channels, ""), ALWAYS).frames
    assert np.isnan(frames.response.values[is_beyond.T]).all()
    np.testing.assert_allclose(frames.flagged_response, np.where(is_beyond.T, 70, np.nan), atol=0.5)


def test_error_code_is_not_clipped(stresses):
    readings = log_stresses(stresses, 2)
    readings.values[3, [500, 2000, stresses[3, :1000].argmax()]] = [-9999, 9999, 9999]
    flags = condition_in_range(readings, (-3000, 3000)).flags
    assert flags[flags > 0].tolist() == [Flag.RANGE] * 3


def test_window_without_flags_has_no_flagged_response(stresses):
    signal = condition_series(log_stresses(stresses, 2), 0.5)
    window = assemble_window([signal], [], dict.fromkeys(signal.channels, ""), ALWAYS)
    assert list(window.frames) == ["response", "flags"]


def test_likely_frame_solves_the_bounded_least_squares_problem(stresses, second_moment):
    readings, levels = split_at_level(stresses[:, [stresses[3].argmax()]], 70)
    is_clipped = np.isfinite(levels[0])
    precision = np.linalg.inv(second_moment + PATTERN_TOLERANCE * np.diag(second_moment.diagonal()))
    bounds = [(70, None) if clipped else (value, value) for clipped, value in zip(is_clipped, readings[0], strict=True)]
    expected = minimize(lambda frame: frame @ precision @ frame, np.full(7, 70.0), bounds=bounds, tol=1e-12).x
    likely = estimate_saturated_frames(readings, levels, second_moment).likely[0]
    np.testing.assert_allclose(likely[is_clipped], expected[is_clipped], rtol=1e-3)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("level", [25, 70, 120])
def test_bounds_enclose_the_true_response(stresses, second_moment, level, sign):
    readings, levels = split_at_level(stresses, level)
    is_clipped = np.isfinite(levels)
    imputed = sign * impute_clipped_samples(sign * readings, sign * levels, second_moment)
    largest = sign * estimate_largest_response(sign * readings, sign * levels, second_moment)
    np.testing.assert_array_equal(imputed[~is_clipped], readings[~is_clipped])
    assert not (imputed[is_clipped] < level - 1e-9).any()
    assert stresses.max() <= np.nanmax(largest) < 2 * OVERLOAD


def test_gauge_at_its_limit_on_an_unloaded_structure_bounds_nothing(second_moment):
    readings, levels = split_at_level(np.array([[0, 0, 0, 500, 0, 0, 0.0]]).T, 400)
    assert np.isnan(impute_clipped_samples(readings, levels, second_moment)[0, 3])
    assert np.isnan(estimate_largest_response(readings, levels, second_moment)).all()


def test_extrapolation_continues_twice_the_slopes():
    readings = np.array([0, 10, 20, np.nan, np.nan, np.nan, 22, 17, 12])
    levels = np.where(np.isnan(readings), 25, np.nan)
    np.testing.assert_array_equal(extrapolate_clipped_runs(readings, levels)[3:6], [45, 45, 35])
    assert np.isinf(extrapolate_clipped_runs(readings[3:6], levels[3:6])).all()


def test_only_the_pattern_of_a_load_is_plausible(stresses, second_moment):
    overload = stresses[:, stresses[3].argmax()]
    frames = [overload, 1000 * overload, np.full(7, 150), 150 * np.eye(7)[3], overload * [1, -1, 1, 1, -1, 1, 1]]
    assert is_plausible_load(np.array(frames), second_moment).tolist() == [True, False, False, False, False]
