"""Tracked frequencies as channels of the trends."""

import numpy as np
import pytest

from morfast.periods import DAY
from morfast.trends.state import ChangeShape
from tests.fixtures.trends import filter_first_order, get_elapsed_days, simulate_structure, track_record

MODES = {"Mode 1.10 Hz": 1.1, "Mode 2.30 Hz": 2.3, "Mode 3.60 Hz": 3.6}
ONSET_DAY = 20


def simulate_observations(has_thermometer):
    """Simulate four gauges, and three frequencies that fall by 0.1% for each kelvin."""
    observations = simulate_structure(26, seed=1)
    observations["T"] += 15
    temperature = filter_first_order(observations["T"].to_numpy(), 6)
    noise = np.random.default_rng(0).normal(0, 0.001, (len(observations), len(MODES)))
    observations[list(MODES)] = np.array(list(MODES.values())) * (1 - 0.001 * temperature[:, None] + noise)
    return observations if has_thermometer else observations.drop(columns="T")


@pytest.mark.parametrize("has_thermometer", [True, False])
@pytest.mark.parametrize("names", [[], ["Mode 2.30 Hz"], list(MODES)], ids=["none", "one", "all"])
@pytest.mark.parametrize("gap_days", [0, 1])
def test_a_drop_is_structural_and_is_never_accepted(has_thermometer, names, gap_days):
    observations = simulate_observations(has_thermometer)
    days = get_elapsed_days(observations)
    observations.loc[days >= ONSET_DAY, names] *= 0.97
    observations.loc[(days >= ONSET_DAY - gap_days) & (days < ONSET_DAY), list(MODES)] = np.nan
    record = track_record(observations)
    assert sorted(change.channel for change in record.changes) == names
    for change in record.changes:
        assert change.is_structural and change.cleared_ns is None
        assert change.raised_ns <= observations.index[0] + (ONSET_DAY + 2) * DAY
    assert record.state.offsets == []


def test_a_rise_with_no_thermometer_may_be_frost_and_does_not_hide_a_later_drop():
    observations = simulate_observations(has_thermometer=False)
    days = get_elapsed_days(observations)
    observations["Mode 1.10 Hz"] *= np.select([days >= ONSET_DAY, days >= ONSET_DAY - 3], [0.95, 1.1], 1)
    rise, drop = track_record(observations).changes
    assert rise.shape == ChangeShape.POSSIBLE_FROST
    assert drop.shape != ChangeShape.POSSIBLE_FROST and drop.size < 0 and drop.cleared_ns is None
