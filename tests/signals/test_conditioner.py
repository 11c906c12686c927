"""Tests of baseline removal and quality flags on simulated records whose true response is known."""

from dataclasses import replace

import numpy as np
import pytest

from morfast.periods import Period
from morfast.signals.flags import FLAG_NAMES, Flag
from tests.fixtures.conditioning import compute_retained_fraction, condition_series
from tests.fixtures.records import LIGHT_TRAFFIC, RECORDS, simulate_traffic

FAULT_CHANNEL = 3
FAULT_INDEX = 9000


@pytest.fixture(scope="module")
def record():
    """One hour of light traffic at 5 Hz."""
    return simulate_traffic(LIGHT_TRAFFIC, 1, 0.2, seed=0)


def inject_spike(values: np.ndarray) -> None:
    """Offset one sample."""
    values[FAULT_INDEX] += 900


def inject_flat_line(values: np.ndarray) -> None:
    """Hold one value for 200 seconds."""
    start = FAULT_INDEX - 300
    values[start : start + 1000] = values[start]


def inject_step(values: np.ndarray) -> None:
    """Offset every sample from the fault onwards."""
    values[FAULT_INDEX:] += 300


def inject_gap(values: np.ndarray) -> None:
    """Remove one sample."""
    values[FAULT_INDEX] = np.nan


def inject_overflow(values: np.ndarray) -> None:
    """Replace one sample by a logger's overflow value."""
    values[FAULT_INDEX] = 1e38


def test_held_load_is_retained_under_daily_thermal_cycle():
    record = RECORDS["A day with a queue, 1 Hz"](0)
    result = condition_series(record.simulate_readings(), record.step)
    assert compute_retained_fraction(record, result.response) == pytest.approx(1, abs=0.1)
    assert np.std(result.response - record.truth) < 2 * record.noise


def test_traffic_is_not_flagged(record):
    assert not condition_series(record.simulate_readings(), record.step).flags.any()


def test_response_is_independent_of_split_time(record):
    readings = record.simulate_readings()
    expected = condition_series(readings, record.step).response
    for split_index in np.random.default_rng(0).integers(1, len(readings.time), 4):
        split_ns = int(readings.time[split_index])
        earlier = condition_series(readings, record.step, Period(readings.time[0], split_ns))
        later = condition_series(readings, record.step, Period(split_ns, readings.time[-1] + 1))
        np.testing.assert_array_equal(np.hstack([earlier.response, later.response]), expected)


@pytest.mark.parametrize(
    ("inject_fault", "expected_flag"),
    [
        (inject_spike, Flag.SPIKE),
        (inject_flat_line, Flag.FLAT),
        (inject_step, Flag.STEP),
        (inject_gap, Flag.GAP),
        (inject_overflow, Flag.RANGE),
    ],
)
def test_fault_is_flagged_without_affecting_other_samples(record, inject_fault, expected_flag):
    readings = record.simulate_readings()
    inject_fault(readings.values[FAULT_CHANNEL])
    input_values = readings.values.copy()
    result = condition_series(readings, record.step)
    assert result.flags[FAULT_CHANNEL, FAULT_INDEX] & expected_flag
    assert not np.delete(result.flags, FAULT_CHANNEL, axis=0).any()
    assert np.abs(result.response - record.truth)[result.flags == 0].max() < 4
    np.testing.assert_array_equal(readings.values, input_values)


def test_clipped_peaks_are_flagged(record):
    channel = 2
    saturation_level = np.quantile(record.truth[channel], 0.99)
    readings = replace(record, swing=0.0, offset=0.0).simulate_readings()
    readings.values[channel] = readings.values[channel].clip(max=saturation_level)
    is_clipped = (condition_series(readings, record.step).flags[channel] & Flag.CLIPPED) > 0
    assert is_clipped[record.truth[channel] > 1.5 * saturation_level].mean() > 0.7


def test_stored_flag_labels_are_in_bit_order():
    assert [Flag[name.upper()] for name in FLAG_NAMES] == [1 << bit for bit in range(len(Flag))]
