"""Each kind of wiring fault is identified, and correctly wired gauges produce no report."""

import numpy as np
import pytest

from morfast.instrumentation.wiring_diagnosis import WiringFault, diagnose_wiring

GAUGE_POSITIONS = np.linspace(0.1, 0.9, 8)


def simulate_moments(event_count, rng):
    """Return the (event, gauge) bending moments of a simply supported unit beam under one random point load."""
    load_positions = rng.uniform(size=(event_count, 1))
    influence = np.minimum(load_positions, GAUGE_POSITIONS) * (1 - np.maximum(load_positions, GAUGE_POSITIONS))
    return rng.lognormal(0, 0.3, (event_count, 1)) * influence


def diagnose_readings(readings):
    modelled = simulate_moments(500, np.random.default_rng(0))
    return diagnose_wiring(modelled, readings, np.full(8, np.nan), np.zeros(8, int))


@pytest.fixture
def readings():
    rng = np.random.default_rng(1)
    return simulate_moments(500, rng) + rng.normal(0, 0.002, (500, 8))


def test_correct_wiring_is_confirmed(readings):
    diagnosis = diagnose_readings(readings)
    assert diagnosis.faults == []
    assert diagnosis.confirmed.all()


@pytest.mark.parametrize(
    ("gain", "expected"),
    [
        (-1, WiringFault("sign", (2,))),
        (1000, WiringFault("factor", (2,), 1000)),
        (0.001, WiringFault("factor", (2,), 0.001)),
    ],
)
def test_wrong_gain_is_identified(readings, gain, expected):
    readings[:, 2] *= gain
    assert diagnose_readings(readings).faults == [expected]


def test_reversal_of_all_gauges_is_identified(readings):
    assert diagnose_readings(-readings).faults == [WiringFault("sign", (gauge,)) for gauge in range(8)]


def test_swapped_columns_are_identified(readings):
    readings[:, [1, 5]] = readings[:, [5, 1]]
    assert diagnose_readings(readings).faults == [WiringFault("swap", (1, 5))]


def test_unresponsive_gauge_is_identified(readings):
    readings[:, 3] = np.random.default_rng(2).normal(0, 0.002, len(readings))
    assert diagnose_readings(readings).faults == [WiringFault("unresponsive", (3,))]
