"""The sequential test for changes of members and gauges, on simulated blocks."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from morfast.assessment.block_screening import BlockScreener
from morfast.assessment.change_detection import detect_changes
from morfast.assessment.detection_limits import compute_detectable_changes, get_explained_end, has_marginal_change
from morfast.assessment.reference_model import LoadPrior, ReferenceModel
from morfast.assessment.segmentation import ReadingBlock
from morfast.assessment.structural_change import GAUGE, MEMBER, ScoreStatistic, SubspaceChangeDetector
from morfast.periods import DAY, SECOND
from tests.fixtures.screening import (
    BLOCK_NS,
    FRAME_COUNT,
    THRESHOLDS,
    create_change_series,
    create_gauge_factors,
    create_screener,
    simulate_block,
    simulate_response,
)

BLOCKS_PER_DAY = DAY // BLOCK_NS
EDGE_GIRDER = slice(0, 3)
INNER_GIRDER = slice(3, 6)


def simulate_statistics(*phases, seed=3):
    """Screen consecutive phases, each a block count and the keyword arguments of `simulate_block`."""
    rng = np.random.default_rng(seed)
    blocks = [simulate_block(rng, **arguments) for count, arguments in phases for _ in range(count)]
    return np.array([create_screener().screen_block(block).statistics for block in blocks])


def list_changes(statistics, temperatures=None):
    series = create_change_series(statistics, temperatures)
    changes = detect_changes(series, THRESHOLDS, lambda _: create_screener().compute_cross_sensitivity())
    return [change for change in changes if change.by_gauge]


def weaken(gauges, factor=1.05):
    return {"gains": create_gauge_factors(gauges, factor)}


def test_changing_traffic_is_no_change():
    phases = [(8, {}), (8, {"load_scale": 2}), (8, {"load_rate": 0.05}), (8, {"load_rate": 1, "load_scale": 0.5})]
    assert list_changes(simulate_statistics(*phases)) == []


@pytest.mark.parametrize("girder", [EDGE_GIRDER, INNER_GIRDER])
def test_a_changed_girder_is_located_with_its_onset(girder):
    onset_errors = []
    for seed in range(5):
        (change,) = list_changes(simulate_statistics((6, {}), (6, weaken(girder)), seed=seed))
        assert (change.kind, change.ongoing) == (MEMBER, True)
        assert next(iter(change.by_gauge)) in range(girder.start, girder.stop)
        onset_errors.append(abs(change.period.start - 6 * BLOCK_NS))
    # The onset is an estimate, which is a block late in about one case of 40.
    assert sum(onset_errors) <= BLOCK_NS


def test_a_small_change_of_one_gain_is_a_drift():
    (change,) = list_changes(simulate_statistics((6, {}), (6, weaken(4, 0.93))))
    assert change.kind == GAUGE
    assert change.by_gauge == {4: pytest.approx(-0.07, abs=0.015)}


@pytest.mark.parametrize("noise_std", [1.5, 2, 3, 4, 6, 10, 30])
def test_noise_on_one_gauge_is_no_change_of_a_member(noise_std):
    assert list_changes(simulate_statistics((24, {"noise_std": create_gauge_factors(4, noise_std)}))) == []


@pytest.mark.parametrize("drift", [1.02, 1.07])
def test_a_drifting_gauge_hides_no_later_change(drift):
    gains = create_gauge_factors(10, drift)
    changes = list_changes(
        simulate_statistics((12, {"gains": gains}), (6, {"gains": gains * weaken(EDGE_GIRDER)["gains"]}))
    )
    assert [change.period.start for change in changes if change.kind == MEMBER] == [12 * BLOCK_NS]


def test_a_recovery_and_a_relapse_are_two_changes_whose_times_do_not_depend_on_later_blocks():
    statistics = simulate_statistics((4, {}), (4, weaken(INNER_GIRDER)), (6, {}), (4, weaken(INNER_GIRDER)))
    final_changes = list_changes(statistics)
    assert [change.ongoing for change in final_changes] == [False, True]
    for count in range(1, len(statistics)):
        end_ns = count * BLOCK_NS
        expected = [change for change in final_changes if change.raised_ns < end_ns]
        for actual, final in zip(list_changes(statistics[:count]), expected, strict=True):
            assert (actual.period.start, actual.raised_ns) == (final.period.start, final.raised_ns)
            assert actual.period.end == min(final.period.end, end_ns)
            assert actual.ongoing == (final.ongoing or final.period.end > end_ns)


def test_a_worsening_change_grows_in_magnitude():
    statistics = simulate_statistics((6, weaken(INNER_GIRDER, 1.03)), (6, weaken(INNER_GIRDER, 1.09)))
    (early,), (late,) = list_changes(statistics[:6]), list_changes(statistics)
    assert max(late.by_gauge.values()) > 1.5 * max(early.by_gauge.values())


def test_the_stated_detectable_change_is_detected_and_a_third_of_it_is_not():
    gauge = 4
    detection_counts = {1: 0, 1 / 3: 0}
    for seed in range(20):
        rng = np.random.default_rng(seed)
        reference = create_screener(3, seed + 100).reference
        detector = SubspaceChangeDetector(reference, reference.gauges)
        covariance = reference.covariance
        shape = np.abs(covariance[gauge] / np.sqrt(covariance[gauge, gauge] * covariance.diagonal())) ** 10
        healthy = np.array([detector.compute_statistics(simulate_block(rng).passages) for _ in range(4)])
        detectable = compute_detectable_changes(create_change_series(healthy), THRESHOLDS, 0)[MEMBER, gauge]
        for fraction in detection_counts:
            blocks = [simulate_block(rng, 1 + fraction * detectable * shape) for _ in range(4)]
            series = create_change_series(np.array([detector.compute_statistics(block.passages) for block in blocks]))
            detection_counts[fraction] += bool(detect_changes(series, THRESHOLDS, lambda _: None))
    assert detection_counts[1] >= 16
    assert detection_counts[1 / 3] <= 2


@cache
def simulate_healthy_year():
    """Return the statistics and the temperatures of a year that starts in summer, with weekly traffic.

    The scores are Gaussian, with the covariance of screened blocks. The middle section of each girder strains less by
    0.1% for each kelvin of cooling, and the inner girders by 0.03%. Below 0 °C, frost adds the effect of 15 K.
    """
    rng = np.random.default_rng(4)
    sample = simulate_statistics((60, {}))
    days = np.arange(365 * BLOCKS_PER_DAY) / BLOCKS_PER_DAY
    weather = np.interp(days, np.arange(0, 366, 3), rng.normal(0, 3, 122))
    temperatures = 8 + 12 * np.cos(2 * np.pi * days / 365) + 4 * np.sin(2 * np.pi * days) + weather
    traffic = (0.6 + 0.5 * np.sin(2 * np.pi * days)) * np.where(days % 7 < 5, 1, 0.4)
    statistics = sample.mean(axis=0) * traffic[:, None, None, None]
    deviations = sample[:, ScoreStatistic.SCORE] - sample[:, ScoreStatistic.SCORE].mean(axis=0)
    weights = rng.normal(size=(len(days), len(sample))) * np.sqrt(traffic[:, None] / len(sample))
    statistics[:, ScoreStatistic.SCORE] = np.tensordot(weights, deviations, 1)
    statistics[:, ScoreStatistic.SCORE_VARIANCE] = deviations.var(axis=0) * traffic[:, None, None]
    cooling = 20 - temperatures + 15 * (temperatures < 0)
    sensitivities = create_gauge_factors(slice(3, 9), 0.9997) * create_gauge_factors(slice(1, None, 3), 0.999) - 1
    return add_gain_changes(statistics, np.outer(cooling, sensitivities)), temperatures


def add_gain_changes(statistics, gain_changes):
    """Add the expected scores of relative changes of gain, shape (block, gauge), to a copy of `statistics`."""
    gauge_scores = gain_changes * statistics[:, ScoreStatistic.INFORMATION, GAUGE]
    changed = statistics.copy()
    changed[:, ScoreStatistic.SCORE] += np.tensordot(gauge_scores, create_screener().compute_cross_sensitivity(), 1)
    return changed


def test_a_healthy_year_with_frost_raises_no_alarm():
    assert list_changes(*simulate_healthy_year()) == []


def test_the_same_seasons_raise_an_alarm_without_a_thermometer():
    statistics, _ = simulate_healthy_year()
    assert list_changes(statistics[180 * BLOCKS_PER_DAY : 181 * BLOCKS_PER_DAY])


@pytest.mark.parametrize("gauge", [1, 4, 10])
def test_a_brief_change_of_a_gauge_with_a_large_seasonal_change_is_no_change_of_a_member(gauge):
    statistics = simulate_statistics((3 * BLOCKS_PER_DAY, {}))
    is_changed = np.arange(len(statistics)) // (BLOCKS_PER_DAY // 2) == 3
    gain_changes = np.outer(0.04 + 0.04 * is_changed, create_gauge_factors(gauge, 2) - 1)
    changes = list_changes(add_gain_changes(statistics, gain_changes), np.full(len(statistics), 40.0))
    assert {change.kind for change in changes} == {GAUGE}


def test_a_change_smaller_than_the_allowance_is_detected_far_from_the_reference_temperature():
    statistics, temperatures = (
        values[95 * BLOCKS_PER_DAY : 110 * BLOCKS_PER_DAY] for values in simulate_healthy_year()
    )
    is_after_onset = np.arange(len(statistics)) >= 10 * BLOCKS_PER_DAY
    changed = add_gain_changes(statistics, np.outer(is_after_onset, create_gauge_factors(EDGE_GIRDER, 1.015) - 1))
    change = list_changes(changed, temperatures)[0]
    assert change.kind == MEMBER
    assert 10 * DAY - SECOND <= change.raised_ns < 12 * DAY


@pytest.mark.parametrize(("z_score", "is_marginal"), [(2.5, False), (3.8, True)])
def test_a_change_just_below_the_threshold_is_marginal(z_score, is_marginal):
    statistics = np.zeros((12, len(ScoreStatistic), 2, 3))
    statistics[:, [ScoreStatistic.INFORMATION, ScoreStatistic.SCORE_VARIANCE, ScoreStatistic.PASSAGE_COUNT]] = 100
    statistics[:, ScoreStatistic.SCORE, MEMBER, 0] = z_score * np.sqrt(100 / 12)
    series = create_change_series(statistics)
    assert detect_changes(series, THRESHOLDS, lambda _: None) == []
    assert has_marginal_change(series, THRESHOLDS, 0) == is_marginal


def create_transient_statistics(z_score):
    """Create the statistics of 24 blocks, in which a member's score has `z_score` over blocks 6 to 11 only."""
    statistics = np.zeros((24, len(ScoreStatistic), 2, 3))
    statistics[:, [ScoreStatistic.INFORMATION, ScoreStatistic.PASSAGE_COUNT]] = 1000
    statistics[:, ScoreStatistic.SCORE_VARIANCE] = 100
    statistics[6:12, ScoreStatistic.SCORE, MEMBER, 0] = z_score * np.sqrt(100 / 6)
    return statistics


def test_a_marginal_change_that_has_ended_counts_only_in_its_own_period():
    series = create_change_series(create_transient_statistics(3.9))
    assert detect_changes(series, THRESHOLDS, lambda _: None) == []
    assert has_marginal_change(series, THRESHOLDS, 0)
    assert not has_marginal_change(series, THRESHOLDS, 12 * BLOCK_NS)


def test_a_change_that_only_frost_at_the_reference_temperature_could_explain_is_marginal():
    series = create_change_series(create_transient_statistics(8), np.zeros(24))
    series = replace(series, reference_temperatures=np.zeros(24))
    assert detect_changes(series, THRESHOLDS, lambda _: None) == []
    assert has_marginal_change(series, THRESHOLDS, 0)


@pytest.mark.parametrize(("block_count", "is_marginal"), [(24, True), (BLOCKS_PER_DAY + 24, False)])
def test_a_drift_too_small_to_report_is_marginal_for_a_day(block_count, is_marginal):
    series = create_change_series(simulate_statistics((block_count, weaken(4, 1.03))))
    changes = detect_changes(series, THRESHOLDS, lambda _: create_screener().compute_cross_sensitivity())
    assert [(change.kind, change.by_gauge) for change in changes] == [(GAUGE, {})]
    assert has_marginal_change(series, THRESHOLDS, get_explained_end(changes)) == is_marginal


def test_loads_unlike_the_reference_have_a_larger_systematic_error():
    def compute_error(passages):
        statistics = create_screener().screen_block(ReadingBlock(passages)).statistics[:, MEMBER]
        return statistics[ScoreStatistic.REFERENCE_ERROR] / statistics[ScoreStatistic.INFORMATION]

    rng = np.random.default_rng(0)
    ordinary_error, heavy_error = (compute_error(simulate_block(rng, load_scale=scale).passages) for scale in (1, 2))
    # A uniform load, such as a crowd, strains the sections of a girder in fixed proportions.
    response = simulate_response(rng).reshape(-1, FRAME_COUNT, 4, 3).mean(axis=3).repeat(3, axis=2)
    crowd_error = compute_error((response + rng.normal(size=response.shape)).astype(np.float32))
    assert heavy_error == pytest.approx(ordinary_error, rel=0.1)
    assert (crowd_error > 3 * ordinary_error).all()


@pytest.mark.parametrize("seed", range(8))
def test_loads_much_stronger_than_those_of_a_noisy_reference_are_no_change(seed):
    rng = np.random.default_rng(seed)
    # The rows are the responses of four gauges on a mast to wind along and across the mean direction.
    patterns = np.array([[4, 1, 2, 0.5], [-0.3, 1.2, -0.15, 0.6]])

    def simulate_wind(scale):
        response = scale * rng.normal(size=(120, FRAME_COUNT, 2)) * [1, 0.3] @ patterns
        return ReadingBlock((response + rng.normal(size=response.shape)).astype(np.float32))

    reference = ReferenceModel.fit([simulate_wind(1) for _ in range(6)], LoadPrior(np.zeros(4), patterns.T @ patterns))
    screener = BlockScreener(reference, THRESHOLDS)
    results = [screener.screen_block(simulate_wind(8)) for _ in range(24)]
    series = create_change_series(np.array([result.statistics for result in results]))
    assert not any(result.gauges.faults for result in results)
    assert detect_changes(series, THRESHOLDS, lambda _: screener.compute_cross_sensitivity()) == []
