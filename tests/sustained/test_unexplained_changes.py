"""Changes that are neither load nor thermal, on twelve strain gauges with two shapes of load."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from morfast.periods import DAY, HOUR, MINUTE, Period
from morfast.sustained.change_records import ChangeState
from morfast.sustained.margins import LOOK_BACK_NS
from morfast.sustained.residuals import BaselineHistory, fit_residuals
from morfast.sustained.shapes import GaugeShapes
from morfast.sustained.unexplained_changes import ChangeTracker

GAUGE_COUNT = 12
STEP_NS = 10 * MINUTE
LOAD_SHAPES = np.sin(np.outer([1, 2], np.linspace(0.2, 3, GAUGE_COUNT)))
SETTLEMENT_SHAPE = np.cos(5 * np.linspace(0.2, 3, GAUGE_COUNT))
SHAPES = GaugeShapes.from_prior(
    50**2 * LOAD_SHAPES.T @ LOAD_SHAPES, np.full(GAUGE_COUNT, 0.5), ["microstrain"] * GAUGE_COUNT
)
GAUGE_3 = np.eye(GAUGE_COUNT)[3]


def list_hours(day_count):
    return np.arange(0, day_count * DAY, STEP_NS) / HOUR


def simulate_healthy_gauges(hours, seed):
    """Simulate seasons, sun, wind, creep and unequal lags. Return the baselines in microstrain, and a thermometer."""
    rng = np.random.default_rng(seed)
    fronts, cloud, *wind = lfilter([0.1], [1, -0.995], rng.normal(size=(4, len(hours))))
    daily_cycle = np.sin(2 * np.pi * hours / 24)
    air = 10 * np.sin(2 * np.pi * hours / 8760) + 4 * daily_cycle + 3 * fronts
    sun = 6 * daily_cycle.clip(min=0) * (1 + np.tanh(cloud))
    baselines = 60 * np.transpose(wind) @ LOAD_SHAPES + np.outer(hours / 8760, rng.normal(0, 100, GAUGE_COUNT))
    for gauge in range(GAUGE_COUNT):
        weight = rng.uniform(0.05, 0.3)
        thermal = rng.uniform(1, 8) * air + rng.uniform(-3, 1) * sun
        baselines[:, gauge] += thermal[0] + lfilter([weight], [1, weight - 1], thermal - thermal[0])
    return baselines + rng.normal(0, 0.2, baselines.shape), air + sun / 2


def track_changes(baselines, temperature=None, period_ns=DAY, environmental=0.0):
    """Return the last state of each change, after passing the state between periods as JSON."""
    times_ns = np.arange(len(baselines)) * STEP_NS
    temperatures = pd.DataFrame({} if temperature is None else {"T": temperature}, pd.to_datetime(times_ns))
    explained = np.broadcast_to(environmental / SHAPES.scale, baselines.shape)
    levels = baselines / SHAPES.scale
    zero_levels = np.broadcast_to(levels[0] - explained[0], levels.shape)
    state = ChangeState([], [0.0] * GAUGE_COUNT)
    changes = {}
    for period in Period(0, int(times_ns[-1]) + 1).list_windows(period_ns):
        rows = slice(*np.searchsorted(times_ns, [period.start - LOOK_BACK_NS, period.end]))
        history = BaselineHistory(times_ns[rows], levels[rows], explained[rows], zero_levels[rows], temperatures[rows])
        ChangeTracker(history, SHAPES, state, 6 * HOUR).process_period(period)
        changes |= {(change.gauge, change.start_ns): change for change in state.changes}
        stored = json.loads(json.dumps(state.to_json() | {"zero": []}, allow_nan=False))
        state = ChangeState.from_json(stored).drop_cleared_changes()
    return list(changes.values())


def track_added_change(shape, knots, sizes, seed=0, **options):
    hours = list_hours(4)
    baselines, temperature = simulate_healthy_gauges(hours, seed)
    return track_changes(baselines + np.outer(np.interp(hours, knots, sizes), shape), temperature, **options)


def test_lone_changes_equal_the_errors_of_fits_without_each_gauge():
    changes = np.random.default_rng(0).normal(size=GAUGE_COUNT)
    design = np.column_stack([np.ones(GAUGE_COUNT), LOAD_SHAPES.T])
    expected = [
        changes[gauge] - design[gauge] @ np.linalg.lstsq(np.delete(design, gauge, 0), np.delete(changes, gauge))[0]
        for gauge in range(GAUGE_COUNT)
    ]
    np.testing.assert_allclose(fit_residuals(changes[None], SHAPES).lone_changes[0], expected)


def test_a_lone_change_is_no_part_of_the_fitted_load_or_drift():
    fit = fit_residuals(100.0 * GAUGE_3[None], SHAPES)
    assert fit.is_isolated[0, 3]
    assert (fit.common_drift[0], fit.load[0]) == pytest.approx((0, 0), abs=1e-9)


def test_too_few_gauges_give_no_residual():
    changes = np.where(np.arange(GAUGE_COUNT) < 5, 100 * GAUGE_3, np.nan)
    assert not fit_residuals(changes[None], SHAPES).residuals.any()


@pytest.mark.parametrize("has_thermometer", [True, False])
def test_a_healthy_year_raises_nothing(has_thermometer):
    baselines, temperature = simulate_healthy_gauges(list_hours(365), 0)
    changes = track_changes(baselines, temperature if has_thermometer else None, 30 * DAY)
    assert not [change for change in changes if change.raised_ns]


@pytest.mark.parametrize("seed", range(3))
def test_a_lone_drift_is_that_gauges_and_clears_once_it_is_steady(seed):
    (change,) = [change for change in track_added_change(GAUGE_3, [23, 25], [0, 150], seed) if change.raised_ns]
    assert change.gauge == 3
    assert 23 * HOUR < change.raised_ns <= 25.5 * HOUR
    assert 36 * HOUR < change.cleared_ns < 62 * HOUR


def test_settlement_is_confirmed_once_it_has_outlasted_a_load():
    (change,) = track_added_change(SETTLEMENT_SHAPE, [20, 23], [0, 150])
    assert change.gauge is None
    assert change.raised_ns == change.start_ns + 6 * HOUR
    assert change.onset_ns == pytest.approx(20 * HOUR, abs=2 * HOUR)


def test_the_length_of_the_periods_changes_nothing():
    (daily,) = track_added_change(SETTLEMENT_SHAPE, [20, 23], [0, 150])
    (hourly,) = track_added_change(SETTLEMENT_SHAPE, [20, 23], [0, 150], period_ns=2 * HOUR)
    assert (hourly.onset_ns, hourly.raised_ns, hourly.cleared_ns) == (daily.onset_ns, daily.raised_ns, daily.cleared_ns)


def test_an_unusual_load_that_leaves_is_not_confirmed():
    changes = track_added_change(SETTLEMENT_SHAPE, [20, 20.2, 23, 23.2], [0, 150, 150, 0])
    assert changes
    assert all(change.cleared_ns and not change.raised_ns for change in changes)


def test_a_lasting_load_is_no_unexplained_change():
    assert track_added_change(LOAD_SHAPES[0] + 0.1 * SETTLEMENT_SHAPE, [20, 21], [0, 600]) == []


def test_a_gauge_that_returns_with_a_new_offset_has_not_drifted():
    assert track_added_change(GAUGE_3, [20, 20.3, 20.6], [0, np.nan, 400]) == []


def test_a_sunlit_gauge_is_reported_once_or_not_at_all_if_the_environment_explains_it():
    hours = list_hours(6)
    baselines, temperature = simulate_healthy_gauges(hours, 0)
    sunshine = np.outer(200 * np.sin(2 * np.pi * hours / 24).clip(min=0), GAUGE_3)
    assert len(track_changes(baselines + sunshine, temperature)) == 1
    assert track_changes(baselines + sunshine, temperature, environmental=0.9 * sunshine) == []
