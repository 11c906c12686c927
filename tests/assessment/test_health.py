"""End-to-end tests of gauge-fault and structural-change detection on simulated bridges."""

import numpy as np

from morfast.assessment.health_findings import HealthAssessment
from tests.fixtures.bridges import CASE_KINDS, create_bridge_case, screen_bridge

GAIN_FAULT, STIFFNESS_LOSS, OVERLOAD = CASE_KINDS[:3]
SEED = 2


def find_faulty_channels(health: HealthAssessment) -> set[str]:
    """Find the channels with a fault other than missing readings."""
    return {fault.channel for fault in health.gauge_faults if fault.kind != "silent"}


def test_gain_fault_is_attributed_to_its_gauge(tmp_path):
    bridge = create_bridge_case(GAIN_FAULT, seed=SEED)
    health = screen_bridge(bridge, tmp_path)
    assert find_faulty_channels(health) == {bridge.failing_gauge}
    assert health.structural_alarms == []
    assert health.not_evaluated is None


def test_stiffness_loss_is_located_at_its_girder(tmp_path):
    bridge = create_bridge_case(STIFFNESS_LOSS, seed=SEED)
    health = screen_bridge(bridge, tmp_path)
    distances = np.abs(np.array(bridge.deck.girder_positions) - health.structural_alarms[-1].location["y"])
    assert 1 + distances.argmin() == bridge.weakened_girder
    assert find_faulty_channels(health) == set()
    assert health.not_evaluated is None


def test_overload_traffic_raises_no_health_alarm(tmp_path):
    health = screen_bridge(create_bridge_case(OVERLOAD, seed=SEED), tmp_path)
    assert health.structural_alarms == []
    assert find_faulty_channels(health) == set()
    assert health.not_evaluated is None
