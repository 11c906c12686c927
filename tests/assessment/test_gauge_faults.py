"""The tests of one block: the presence of a response, gauge faults with their onsets, and the reference's growth."""

import numpy as np
import pytest

from morfast.assessment.block_screening import BlockScreener
from morfast.assessment.reference_model import InsufficientReferenceError, ReferenceModel
from morfast.assessment.segmentation import ReadingBlock
from tests.fixtures.screening import (
    GAUGE_COUNT,
    PASSAGE_COUNT,
    THRESHOLDS,
    create_gauge_factors,
    create_prior,
    create_screener,
    simulate_block,
)


@pytest.fixture
def rng():
    return np.random.default_rng(2)


@pytest.mark.parametrize("gauge_count", [1, 3, GAUGE_COUNT])
@pytest.mark.parametrize("noise_std", [1, 50])
def test_noise_of_any_size_is_no_response(rng, gauge_count, noise_std):
    blocks = [simulate_block(rng, gains=0, noise_std=noise_std) for _ in range(20)]
    assert not any(ReadingBlock(block.passages[..., :gauge_count]).has_response for block in blocks)


def test_one_vehicle_and_continuous_weak_loads_are_a_response(rng):
    one_vehicle = np.zeros((PASSAGE_COUNT, 1, 1))
    one_vehicle[7] = 1
    assert simulate_block(rng, gains=one_vehicle, load_rate=1).has_response
    assert simulate_block(rng, load_rate=1, load_scale=0.1).has_response


def test_a_missing_reading_in_every_passage_hides_no_response(rng):
    passages = simulate_block(rng).passages
    passages[np.arange(PASSAGE_COUNT), 0, rng.integers(GAUGE_COUNT, size=PASSAGE_COUNT)] = np.nan
    assert ReadingBlock(passages).has_response


def test_noise_cannot_be_a_reference(rng):
    with pytest.raises(InsufficientReferenceError, match="only noise"):
        ReferenceModel.fit([simulate_block(rng, gains=0) for _ in range(3)], create_prior())


def test_two_gauges_cannot_be_a_reference(rng):
    blocks = [simulate_block(rng, gains=create_gauge_factors(slice(2, None), np.nan))]
    with pytest.raises(InsufficientReferenceError, match="fewer than 3 gauges"):
        ReferenceModel.fit(blocks, create_prior())


@pytest.mark.parametrize("gain", [-1, 0, 0.8, 1.2, 3])
def test_a_wrong_gain_is_measured_at_its_gauge(rng, gain):
    faults = create_screener().screen_block(simulate_block(rng, create_gauge_factors(4, gain))).gauges.faults
    assert list(faults) == [4]
    assert faults[4].gain == pytest.approx(gain, abs=0.03)


@pytest.mark.parametrize(
    "traffic", [{}, {"load_scale": 3}, {"load_scale": 0.4}, {"load_rate": 1}, {"load_rate": 0.05}], ids=str
)
def test_other_traffic_gives_no_fault(rng, traffic):
    results = [create_screener().screen_block(simulate_block(rng, **traffic)).gauges for _ in range(10)]
    assert not any(result.faults or result.suspect for result in results)


def test_heavy_noise_is_a_fault_of_its_gauge(rng):
    block = simulate_block(rng, noise_std=create_gauge_factors(4, 15))
    faults = create_screener().screen_block(block).gauges.faults
    assert {gauge: fault.kind for gauge, fault in faults.items()} == {4: "noise"}


@pytest.mark.parametrize(("noise_std", "expected_kinds"), [(8, {4: "noise"}), (1, {})])
def test_noise_is_found_on_a_gauge_that_the_others_predict_poorly(rng, noise_std, expected_kinds):
    def simulate_with_local_loads(gauge_noise_std):
        passages = simulate_block(rng, noise_std=create_gauge_factors(4, gauge_noise_std)).passages
        passages[::6, :, 4] += rng.normal(0, 6, passages[::6, :, 4].shape)
        return ReadingBlock(passages)

    reference = ReferenceModel.fit([simulate_with_local_loads(1) for _ in range(12)], create_prior())
    faults = BlockScreener(reference, THRESHOLDS).screen_block(simulate_with_local_loads(noise_std)).gauges.faults
    assert {gauge: fault.kind for gauge, fault in faults.items()} == expected_kinds


@pytest.mark.parametrize(("temperature", "expected_gauges"), [(20, [4]), (-15, [])])
def test_the_gain_test_allows_for_temperature(rng, temperature, expected_gauges):
    block = simulate_block(rng, create_gauge_factors(4, 0.87), temperature=temperature)
    assert list(create_screener().screen_block(block).gauges.faults) == expected_gauges


@pytest.mark.parametrize("fault", [{"gains": create_gauge_factors(4, 0.7)}, {"noise_std": create_gauge_factors(4, 15)}])
def test_an_onset_in_the_preceding_block_is_located(rng, fault):
    faulty = [simulate_block(rng, load_rate=1, **fault) for _ in range(2)]
    passages = np.concatenate([simulate_block(rng).passages[:100], faulty[0].passages[100:], faulty[1].passages])
    faults = create_screener().screen_block(faulty[1]).gauges.faults
    assert create_screener().locate_onset(passages, faults, 4) == pytest.approx(100, abs=5)


def test_the_reference_grows_over_healthy_blocks(rng):
    screener = create_screener(3)
    grown = screener.extend_reference([simulate_block(rng) for _ in range(3)], may_grow=True)
    assert len(grown.reference.blocks) == 6


@pytest.mark.parametrize(
    "fault",
    [
        pytest.param({"gains": create_gauge_factors(4, 0.8)}, id="gauge"),
        pytest.param({"gains": create_gauge_factors(4, np.nan)}, id="silent"),
        pytest.param({"gains": create_gauge_factors(slice(3, 6), 1.05)}, id="member"),
        pytest.param({"gains": 0.5, "noise_std": 0.5}, id="common gain"),
    ],
)
def test_the_reference_does_not_grow_over_a_fault(rng, fault):
    screener = create_screener(3)
    blocks = [simulate_block(rng) for _ in range(2)] + [simulate_block(rng, **fault) for _ in range(4)]
    assert screener.extend_reference(blocks, may_grow=True) is screener


@pytest.mark.parametrize("may_grow", [True, False])
def test_a_gauge_that_begins_to_read_is_screened(rng, may_grow):
    blocks = [simulate_block(rng, create_gauge_factors(4, np.nan)) for _ in range(3)]
    screener = BlockScreener(ReferenceModel.fit(blocks, create_prior()), THRESHOLDS)
    extended = screener.extend_reference([simulate_block(rng) for _ in range(3)], may_grow)
    faulty_block = simulate_block(rng, create_gauge_factors(4, 0.3))
    assert not screener.screen_block(faulty_block).gauges.faults
    assert list(extended.screen_block(faulty_block).gauges.faults) == [4]
    assert (extended.reference is screener.reference) != may_grow
