"""Sustained load from simulated baselines of a beam, and of girders that a load moves alike."""

import numpy as np
import pytest
from scipy.signal import lfilter

from morfast.periods import DAY, HOUR, MINUTE, Period
from morfast.sustained.estimation import GaugeLevels, SustainedState, estimate_sustained_load
from morfast.sustained.fast_changes import HeldLoad, track_held_load
from morfast.sustained.margins import LOOK_AHEAD_NS, LOOK_BACK_NS
from morfast.sustained.shapes import GaugeShapes
from morfast.sustained.zero_levels import Rezeroing
from tests.fixtures.beams import GAUGE_POINTS, compute_moments, create_snapshots

STEP_NS = 2 * MINUTE
BEAM_EVENTS = create_snapshots().M.values[:, list(GAUGE_POINTS.values())] / 14
BEAM_SHAPE = compute_moments(np.array([10.0]), np.array([0.2]))[0, list(GAUGE_POINTS.values())]
GIRDER_EVENTS = 20 * (1 + 0.15 * np.random.default_rng(0).normal(size=(500, 3)))
STRUCTURES = {"beam": (BEAM_EVENTS, BEAM_SHAPE), "girders": (GIRDER_EVENTS, np.ones(3))}
FACE_SIGNS = np.array([1, -1, 1, -1])
FACE_SHAPE = np.kron(FACE_SIGNS, BEAM_SHAPE)
LAYOUTS = STRUCTURES | {"both faces": (np.kron(FACE_SIGNS, BEAM_EVENTS), FACE_SHAPE)}


def list_hours(duration_hours):
    return np.arange(0, duration_hours * HOUR, STEP_NS) / HOUR


def simulate_daily_drift(hours, gauge_count, seed=0, amplitude=15):
    """Simulate a daily cycle, in MPa, to which the gauges have unequal sensitivities and lags."""
    rng = np.random.default_rng(seed)
    phases = (hours[:, None] - rng.uniform(0, 1, gauge_count)) / 24 + rng.uniform()
    return amplitude * rng.uniform(0.6, 1, gauge_count) * np.sin(2 * np.pi * phases)


def estimate_load(structure, changes, rezeroings=(), period_ns=DAY, environmental=None, default_reference_ns=None):
    """Return the load and the unresolved change as multiples of the structure's load shape, period by period."""
    events, load_shape = LAYOUTS[structure]
    gauge_count = len(load_shape)
    shapes = GaugeShapes.from_prior(events.T @ events / len(events), np.full(gauge_count, 0.5), ["MPa"] * gauge_count)
    rng = np.random.default_rng(0)
    times_ns = np.arange(len(changes)) * STEP_NS
    explained = np.zeros(changes.shape) if environmental is None else environmental / shapes.scale
    levels = (changes + rng.normal(0, 100, gauge_count) + rng.normal(0, 0.05, changes.shape)) / shapes.scale - explained
    explained_std = np.full(len(levels), np.inf if environmental is None else 0.02)
    record = GaugeLevels(times_ns, levels, explained, explained_std)
    state = SustainedState.from_zero_levels(levels[:15], shapes)
    parts = []
    for period in Period(0, int(times_ns[-1]) + 1).list_windows(period_ns):
        rows = slice(*np.searchsorted(times_ns, [period.start - LOOK_BACK_NS, period.end + LOOK_AHEAD_NS]))
        visible = GaugeLevels(*(values[rows] for values in record))
        recent = [item for item in rezeroings if item.time_ns >= period.start - LOOK_BACK_NS]
        parts.append(estimate_sustained_load(visible, period, shapes, state, 0, recent, default_reference_ns))
        state = parts[-1].state
    weights = shapes.load_factors.T * shapes.scale @ load_shape / (load_shape @ load_shape)
    return np.vstack([part.mean for part in parts]) @ weights, np.vstack([part.unresolved for part in parts]) @ weights


@pytest.mark.parametrize("structure", STRUCTURES)
def test_a_permanent_step_outlasts_the_look_back(structure):
    hours = list_hours(72)
    load_shape = STRUCTURES[structure][1]
    changes = np.outer(100 * (hours > 5), load_shape) + simulate_daily_drift(hours, len(load_shape))
    load, _ = estimate_load(structure, changes)
    assert not load[hours < 4.5].any()
    np.testing.assert_allclose(load[hours > 5.5], 100, rtol=0.1)


@pytest.mark.parametrize("structure", STRUCTURES)
@pytest.mark.parametrize("removal_hours", [0.1, 5])
def test_repeated_loads_do_not_accumulate(structure, removal_hours):
    hours = list_hours(36)
    amplitude = np.interp(hours % 12, [2, 2.1, 4, 4 + removal_hours], [0, 80, 80, 0])
    load, _ = estimate_load(structure, np.outer(amplitude, STRUCTURES[structure][1]))
    assert load.max() == pytest.approx(80, rel=0.05)
    assert not load[hours % 12 > 10].any()


def test_a_row_of_a_step_that_has_one_gauge_is_no_less_certain_than_the_step():
    shapes = GaugeShapes.from_prior(BEAM_EVENTS.T @ BEAM_EVENTS / len(BEAM_EVENTS), np.full(7, 0.5), ["MPa"] * 7)
    times_ns = np.arange(60) * MINUTE
    changes = np.outer(100 * (times_ns > 30 * MINUTE), BEAM_SHAPE) / shapes.scale
    changes[30, 1:] = np.nan
    zeros = np.zeros(shapes.load_factors.shape[1])
    held, _ = track_held_load(times_ns, changes, shapes, HeldLoad(zeros, zeros), range(60))
    gauge_std = np.sqrt(held.variance @ shapes.load_factors.T**2) * shapes.scale
    assert gauge_std[30].max() < 10


def test_a_sudden_equal_change_of_all_gauges_is_not_drift():
    hours = list_hours(6)
    assert estimate_load("beam", np.outer(150 * (hours > 3), np.ones(7)))[0][-1] > 100


def test_a_transition_across_periods_gives_the_same_load():
    hours = list_hours(12)
    changes = np.outer(np.interp(hours, [5.9, 6.1], [0, 90]), BEAM_SHAPE) + simulate_daily_drift(hours, 7)
    np.testing.assert_allclose(
        estimate_load("beam", changes, period_ns=HOUR)[0], estimate_load("beam", changes)[0], atol=1e-3
    )


def test_slow_settlement_is_found_by_its_shape():
    hours = list_hours(48)
    changes = np.outer(hours, BEAM_SHAPE) + 10 * np.sin(2 * np.pi * hours / 24)[:, None]
    load, _ = estimate_load("beam", changes)
    np.testing.assert_allclose(load[hours > 10], hours[hours > 10], rtol=0.1)


def test_a_slow_change_that_only_partly_has_the_shape_of_a_load_is_unresolved():
    hours = list_hours(48)
    creep_shape = FACE_SHAPE + 0.45 * np.resize([1, 1, -1, -1], len(FACE_SHAPE))
    load, unresolved = estimate_load("both faces", np.outer(hours, creep_shape))
    assert not load[hours > 10].any()
    np.testing.assert_allclose(unresolved[hours > 20], hours[hours > 20], rtol=0.2)


def test_two_drifting_gauges_do_not_hide_a_slow_load():
    hours = list_hours(48)
    changes = np.outer(hours, FACE_SHAPE + np.r_[0.6, np.zeros(len(FACE_SHAPE) - 2), -0.6])
    load, _ = estimate_load("both faces", changes)
    np.testing.assert_allclose(load[hours > 10], hours[hours > 10], rtol=0.1)


@pytest.mark.parametrize("seed", range(5))
def test_sun_and_cloud_add_no_load(seed):
    hours = list_hours(24)
    rng = np.random.default_rng(seed)
    sunshine = lfilter([0.2], [1, -0.8], np.repeat(rng.integers(0, 2, 72), 10))
    changes = simulate_daily_drift(hours, 7, seed) + 15 * np.outer(sunshine, rng.uniform(0.6, 1, 7))
    assert not estimate_load("beam", changes)[0].any()


def test_a_thermal_response_with_the_shape_of_a_load_is_no_load_if_a_thermometer_explains_it():
    hours = list_hours(24)
    bowing = np.outer(30 * np.sin(2 * np.pi * hours / 24), BEAM_SHAPE)
    assert estimate_load("beam", bowing)[0].max() > 20
    assert not estimate_load("beam", bowing, environmental=0.95 * bowing)[0].any()


def test_a_load_that_a_young_default_reference_has_learnt_is_still_a_load():
    hours = list_hours(8)
    changes = np.outer(np.interp(hours, [1, 6], [0, 40]), BEAM_SHAPE)
    load, _ = estimate_load("beam", changes, environmental=changes, default_reference_ns=0)
    # The part that all gauges share is still taken as thermal.
    assert 30 < load[-1] < 40
    assert not estimate_load("beam", changes, environmental=changes)[0].any()


def test_a_held_load_follows_its_small_variations():
    hours = list_hours(8)
    amplitude = (hours > 1) * (60 + 1.5 * np.sin(2 * np.pi * hours))
    load, _ = estimate_load("beam", np.outer(amplitude, BEAM_SHAPE))
    assert np.std((load - amplitude)[hours > 2]) < 0.3


def test_a_thermometer_resolves_a_slow_load_that_moves_all_gauges_alike():
    hours = list_hours(24)
    drift = simulate_daily_drift(hours, 3, amplitude=5)
    changes = drift + np.interp(hours, [2, 20], [0, 70])[:, None] * np.array([1.1, 1, 0.9])
    load, unresolved = estimate_load("girders", changes)
    assert load[-1] + unresolved[-1] > 40
    assert estimate_load("girders", changes, environmental=drift)[0][-1] == pytest.approx(70, rel=0.1)


@pytest.mark.parametrize("structure", STRUCTURES)
@pytest.mark.parametrize("ramp_hours", [0.01, 10])
def test_a_change_in_one_gauge_is_no_load(structure, ramp_hours):
    hours = list_hours(30)
    changes = np.zeros((len(hours), len(STRUCTURES[structure][1])))
    changes[:, 1] = np.interp(hours, [3, 3 + ramp_hours], [0, 300])
    assert not estimate_load(structure, changes)[0].any()


def test_a_gauge_that_returns_with_a_new_offset_does_not_hide_a_later_load():
    hours = list_hours(60)
    changes = np.outer(np.interp(hours, [40, 55], [0, 50]), BEAM_SHAPE)
    changes[hours > 3, 2] += 400
    changes[(hours > 3) & (hours < 38), 2] = np.nan
    assert estimate_load("beam", changes)[0][-1] == pytest.approx(50, rel=0.05)


def test_a_stated_rezeroing_keeps_the_load():
    hours = list_hours(30)
    changes = np.outer(60 * (hours > 3), BEAM_SHAPE)
    changes[hours >= 8] -= changes[-1]
    assert not estimate_load("beam", changes)[0][-1]
    load, _ = estimate_load("beam", changes, [Rezeroing(8 * HOUR, np.ones(7, bool))])
    np.testing.assert_allclose(load[hours > 4], 60, rtol=0.05)
