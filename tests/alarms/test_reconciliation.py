"""The transitions of episodes, from scripted checks."""

from dataclasses import replace

import pytest

from morfast.alarms.episodes import create_episode_id
from morfast.alarms.reconciliation import CheckEvaluation, reconcile_episodes
from morfast.periods import EARLIEST
from tests.fixtures.detections import create_checks, create_detection, to_time_ns


def reconcile(records, *detections, end=10, previous_end=5, start=None, inputs="original", is_current=True, **options):
    evaluation = CheckEvaluation(
        structure_name="north",
        checks=options.get("checks", create_checks(*detections)),
        start_ns=EARLIEST if start is None else to_time_ns(start),
        end_ns=to_time_ns(end),
        previous_end_ns=to_time_ns(previous_end),
        now_ns=to_time_ns(end + 1),
        fingerprint_inputs=lambda time_ns: inputs,
        are_results_current=lambda: is_current,
    )
    return reconcile_episodes(records, evaluation)


@pytest.mark.parametrize("kind", ["structure", "limit", "gauge", "data"])
def test_a_live_run_and_a_back_fill_give_the_same_episodes(kind):
    final = [create_detection(kind, 1, 3), create_detection(kind, 4, 6), create_detection(kind, 8)]
    live = []
    for end in range(1, 11):
        visible = [item for item in final if item.raised_ns <= to_time_ns(end)]
        visible = [
            replace(item, cleared_ns=None) if (item.cleared_ns or 0) > to_time_ns(end) else item for item in visible
        ]
        live = reconcile(live, *visible, end=end, previous_end=end - 1)
    assert live == reconcile([], *final)
    assert len({record.id for record in live}) == 3


def test_an_id_is_fixed_and_depends_on_the_structure():
    assert create_episode_id("north", create_detection(), ()) == "a5a1bfbf6"
    assert create_episode_id("south", create_detection(), ()) != "a5a1bfbf6"


def test_an_episode_keeps_its_id_when_its_times_are_revised():
    (before,) = reconcile([], create_detection(onset=1, cleared=3))
    (after,) = reconcile([before], create_detection(onset=2, cleared=4), inputs="corrected")
    assert after.id == before.id
    assert after.detection.onset_ns == to_time_ns(2)


def test_another_subject_is_another_episode():
    records = reconcile([], create_detection(subject="a"))
    assert len(reconcile(records, create_detection(subject="b"), create_detection(subject="a"))) == 2


def test_an_active_episode_does_not_absorb_a_later_one():
    records = reconcile([], create_detection(onset=1))
    old, new = reconcile(records, create_detection(onset=8), inputs="corrected")
    assert old.is_withdrawn
    assert not new.is_withdrawn


def test_adjacent_episodes_are_distinct():
    records = reconcile([], create_detection(onset=1, cleared=2))
    assert len(reconcile(records, create_detection(onset=2, cleared=3))) == 2


@pytest.mark.parametrize("kind", ["structure", "limit", "gauge"])
@pytest.mark.parametrize("cleared", [None, 2])
def test_a_correction_withdraws_an_episode_and_undoing_it_restores_it(kind, cleared):
    detection = create_detection(kind, cleared=cleared)
    original = reconcile([], detection)
    (withdrawn,) = reconcile(original, inputs="corrected")
    assert withdrawn.is_withdrawn
    assert withdrawn.detection.cleared_ns is not None
    assert reconcile([withdrawn], detection) == original


@pytest.mark.parametrize("kind", ["structure", "limit", "gauge"])
def test_an_episode_is_unchanged_while_its_absence_is_inconclusive(kind):
    records = reconcile([], create_detection(kind))
    assert reconcile(records, inputs="corrected", is_current=False) == records
    unevaluated = create_checks(unevaluated_kinds=[kind])
    assert reconcile(records, inputs="corrected", checks=unevaluated) == records
    renamed = [replace(check, name="other") for check in unevaluated]
    assert reconcile(records, inputs="corrected", checks=renamed) == records


def test_removing_a_limit_withdraws_its_episode():
    (record,) = reconcile(reconcile([], create_detection()), inputs="corrected", checks=[])
    assert record.is_withdrawn


def test_later_readings_clear_a_structural_change_but_do_not_withdraw_it():
    (record,) = reconcile(reconcile([], create_detection("structure")))
    assert not record.is_withdrawn
    assert record.detection.cleared_ns == to_time_ns(10)


def test_a_data_fault_clears_despite_outdated_results_and_returns_as_a_new_episode():
    detection = create_detection("data")
    (cleared,) = reconcile(reconcile([], detection), checks=create_checks(unevaluated_kinds=["data"]), is_current=False)
    assert cleared.detection.cleared_ns == to_time_ns(11)
    assert not cleared.is_withdrawn
    first, second = reconcile([cleared], detection)
    assert first == cleared
    assert second.id != first.id
    assert reconcile([first, second], detection) == [first, second]


def test_a_partial_evaluation_keeps_what_precedes_it():
    ended, active = reconcile([], create_detection(onset=1, cleared=2), create_detection("gauge", onset=1))
    after = reconcile([ended, active], create_detection("gauge", onset=4), start=4, inputs="corrected")
    assert after[0] == ended
    assert after[1].id == active.id
    assert after[1].detection.onset_ns == active.detection.onset_ns
    assert after[1].detection.raised_ns == active.detection.raised_ns
