"""Baselines of load tests with zeroed gauges, and across a stated re-zeroing."""

from dataclasses import replace

import numpy as np
import pytest

from morfast.periods import MINUTE, SECOND, Period
from morfast.settings.conditioning import ConditioningSettings
from morfast.signals.conditioner import Conditioner, TimeScales
from morfast.signals.flags import Flag
from tests.fixtures.conditioning import condition_series
from tests.fixtures.records import START_NS, SimulatedRecord

SENSITIVITIES = np.array([[60.0], [35], [-20], [100], [15]])


@pytest.mark.parametrize("hold_minutes", [10, 55, 90])
def test_staged_loads_are_kept_however_long_they_are_held(hold_minutes):
    cycle_minutes = hold_minutes + 30
    minutes = np.arange(2 * cycle_minutes * 60) / 60
    knots = [3, 4, 7, 8, 8 + hold_minutes, 10 + hold_minutes]
    load = np.interp(minutes % cycle_minutes, knots, [0, 0.1, 0.1, 1, 1, 0])
    # Each cycle leaves a permanent set, and the next file is zeroed again.
    permanent_set = np.interp(minutes % cycle_minutes, knots[-2:], [0, 0.05])
    record = SimulatedRecord(1, SENSITIVITIES * (load + permanent_set), noise=0.1, swing=0, offset=0)
    result = condition_series(record.simulate_readings(), record.step)
    for level in (0, 0.1, 1):
        retained = np.median(result.response[:, load == level] / SENSITIVITIES, axis=1)
        np.testing.assert_allclose(retained, level, atol=0.02)
    assert np.abs(result.response / SENSITIVITIES - load).max() < 0.15
    assert not result.flags.any()


def test_drift_of_zeroed_gauges_is_not_a_load_test():
    hours = np.arange(4 * 3600) / 3600
    record = SimulatedRecord(1, SENSITIVITIES * np.sin(2 * np.pi * hours / 24), noise=0.1, swing=0, offset=0)
    assert np.abs(condition_series(record.simulate_readings(), record.step).response).max() < 1


def test_a_stated_rezeroing_is_not_a_held_load():
    readings = SimulatedRecord(1, np.zeros((5, 3600)), swing=0).simulate_readings()
    readings = replace(readings, values=readings.values + 5 * SENSITIVITIES * (np.arange(3600) >= 3010))
    conditioner = Conditioner(
        readings.slice_period,
        TimeScales(SECOND, 40 * MINUTE),
        ConditioningSettings(),
        lambda channel: (-1e9, 1e9),
        rezero_times_ns=[START_NS + 50 * MINUTE],
    )
    result = conditioner.condition_period(Period(START_NS, START_NS + 60 * MINUTE))
    assert np.abs(result.response[result.flags == 0]).max() < 3
    assert (result.flags[:, 3010] & Flag.STEP).all()
    assert (result.flags > 0).mean() < 0.05
