"""The merging of block faults into intervals and alarms, and their attribution to a changed member."""

import pandas as pd
import pytest

from morfast.assessment.change_attribution import attribute_changes
from morfast.assessment.change_detection import DetectedChange
from morfast.assessment.fault_intervals import BlockOutcome, merge_fault_intervals, merge_recurring_faults
from morfast.assessment.gauge_faults import BlockFault
from morfast.assessment.health_findings import GaugeFault
from morfast.assessment.structural_change import MEMBER
from morfast.periods import DAY, HOUR, SECOND, Period
from tests.fixtures.screening import BLOCK_NS

FAULTS_BY_SYMBOL = {"g": BlockFault("gain", 0.5, 20.0), "r": BlockFault("gain", 1.1, 9.0), "s": BlockFault("silent")}


def merge_pattern(pattern):
    """Merge one gauge's blocks: "." is healthy, "?" inconclusive, "g" half the gain, "r" a rise and "s" silent."""
    return merge_fault_intervals(
        BlockOutcome(
            Period(index * BLOCK_NS, (index + 1) * BLOCK_NS),
            {"A": FAULTS_BY_SYMBOL[symbol]} if symbol in FAULTS_BY_SYMBOL else {},
            {"A"} if symbol == "." else set(),
        )
        for index, symbol in enumerate(pattern)
    )


def list_alarms(pattern):
    return merge_recurring_faults(merge_pattern(pattern), len(pattern) * BLOCK_NS)


def test_a_fault_excludes_the_preceding_block_and_lasts_until_the_gauge_passes():
    (fault,) = merge_pattern("..g??g?..")
    assert (fault.period, fault.ongoing) == (Period(BLOCK_NS, 7 * BLOCK_NS), False)
    assert fault.raised == 3 * BLOCK_NS - SECOND


def test_a_new_reference_ends_a_fault():
    blocks = [
        BlockOutcome(Period(0, BLOCK_NS), {"A": FAULTS_BY_SYMBOL["g"]}, reference_start_ns=-DAY),
        BlockOutcome(Period(BLOCK_NS, 2 * BLOCK_NS), {}, reference_start_ns=BLOCK_NS),
    ]
    (fault,) = merge_fault_intervals(blocks)
    assert (fault.period.end, fault.ongoing) == (BLOCK_NS, False)


def test_only_a_long_dropout_is_an_alarm():
    assert list_alarms("..s..ss..") == []
    (alarm,) = list_alarms("..sss")
    assert (alarm.onset, alarm.raised, alarm.ongoing) == (2 * BLOCK_NS, 5 * BLOCK_NS - SECOND, True)


def test_an_intermittent_gauge_gives_two_alarms_however_often_it_fails():
    assert [alarm.ongoing for alarm in list_alarms("...g" * 2000 + "...")] == [False, True]


def test_the_times_of_alarms_do_not_depend_on_later_blocks():
    pattern = "..gg...g....g" + "." * 150 + "g.."
    final_alarms = list_alarms(pattern)
    for count in range(1, len(pattern)):
        expected = [alarm for alarm in final_alarms if alarm.raised < count * BLOCK_NS]
        for actual, final in zip(list_alarms(pattern[:count]), expected, strict=True):
            assert (actual.onset, actual.raised) == (final.onset, final.raised)
            assert actual.ongoing or actual.period == final.period


@pytest.mark.parametrize(
    ("gain", "onset_ns", "is_induced"),
    [(0.6, 0, True), (1.15, 5 * HOUR, True), (0.6, 5 * HOUR, False), (0.3, 0, False), (0.9, -5 * HOUR, False)],
)
def test_a_changed_member_absorbs_only_the_faults_that_it_could_induce(gain, onset_ns, is_induced):
    positions = pd.DataFrame({"x": [1.0, 2.0]}, index=["A", "B"])
    change = DetectedChange(MEMBER, Period(0, DAY), HOUR, True, {0: 0.02}, 6.0)
    fault = GaugeFault("B", "gain", Period(onset_ns, DAY), True, gain)
    faults, (alarm,) = attribute_changes([fault], [change], positions)
    assert faults == ([] if is_induced else [fault])
    assert list(alarm.changes) == (["A", "B"] if is_induced else ["A"])


@pytest.mark.parametrize(
    ("pattern", "expected"), [(".rr..", True), (".gg..", False), (".ggr.", False), (".rrs.", False), (".sss.", False)]
)
def test_only_a_modest_change_of_gain_that_ends_by_itself_may_be_structural(pattern, expected):
    (fault,) = merge_recurring_faults(merge_pattern(pattern), len(pattern) * BLOCK_NS)
    assert (fault.ongoing, fault.may_be_structural) == (False, expected)
