"""The attribution of several gauges' faults to the structure."""

from dataclasses import replace

import pandas as pd
import pytest

from morfast.assessment.change_attribution import attribute_changes
from morfast.assessment.change_detection import DetectedChange
from morfast.assessment.health_findings import GaugeFault
from morfast.assessment.structural_change import MEMBER
from morfast.periods import HOUR, MINUTE, SECOND, Period

POSITIONS = pd.DataFrame({"x": [1.0, 3.0, 5.0]}, index=["A", "B", "C"])
END_NS = 10 * HOUR


def create_fault(channel, onset_minutes, gain=None):
    onset_ns = onset_minutes * MINUTE
    kind = "noise" if gain is None else "gain"
    return GaugeFault(channel, kind, Period(onset_ns, END_NS), True, gain, onset_ns, onset_ns + 10 * MINUTE, 8.0)


def create_member_change(end_ns=END_NS):
    return DetectedChange(MEMBER, Period(HOUR, end_ns), 2 * HOUR, end_ns == END_NS, {2: 0.03}, 6.0)


def test_gains_that_change_together_are_a_change_of_the_structure():
    faults, (alarm,) = attribute_changes([create_fault("A", 60, 0.89), create_fault("B", 70, 1.15)], [], POSITIONS)
    assert faults == []
    assert list(alarm.changes.items()) == [("B", 0.15), ("A", -0.11)]
    assert (alarm.period.start, alarm.raised, alarm.ongoing) == (HOUR, 100 * MINUTE - SECOND, True)


@pytest.mark.parametrize(
    "second_fault",
    [
        create_fault("B", 180, 1.15),
        create_fault("B", 60, -1.0),
        create_fault("B", 60),
        replace(create_fault("B", 60, 0.8), period=Period(HOUR, 80 * MINUTE), ongoing=False),
    ],
)
def test_a_later_gross_noise_or_brief_fault_of_a_second_gauge_is_no_change_of_the_structure(second_fault):
    expected = [create_fault("A", 60, 1.2), second_fault]
    faults, alarms = attribute_changes(expected, [], POSITIONS)
    assert (set(faults), alarms) == (set(expected), [])


def test_noise_of_several_gauges_during_a_change_is_listed_under_its_alarm():
    noise_faults = [create_fault("A", 200), create_fault("B", 300)]
    faults, (alarm,) = attribute_changes(noise_faults, [create_member_change()], POSITIONS)
    assert (faults, alarm.erratic_gauges) == ([], ["A", "B"])


def test_gauges_that_turn_noisy_together_are_a_change_of_the_structure():
    faults, (alarm,) = attribute_changes([create_fault("A", 60), create_fault("B", 65)], [], POSITIONS)
    assert (faults, alarm.erratic_gauges, alarm.location) == ([], ["A", "B"], {"x": 2.0})


def test_noise_of_one_gauge_or_noise_that_outlasts_the_change_remains_a_fault():
    noise_faults = [create_fault("A", 200), create_fault("B", 300)]
    assert attribute_changes(noise_faults[:1], [create_member_change()], POSITIONS)[0] == noise_faults[:1]
    assert attribute_changes(noise_faults, [create_member_change(8 * HOUR)], POSITIONS)[0] == noise_faults
