"""Faults of all gauges together, and the harmless changes of traffic that resemble them."""

import numpy as np
import pytest

from morfast.assessment.block_screening import BlockScreener
from morfast.assessment.common_faults import LevelSeries, detect_common_faults
from morfast.assessment.reference_model import ReferenceModel
from morfast.assessment.segmentation import ReadingBlock
from morfast.periods import DAY, HOUR, SECOND
from tests.fixtures.screening import BLOCK_NS, THRESHOLDS, create_prior, create_screener, simulate_block

NORMAL = (1, 1, 1, 1)
SILENT = (np.nan,) * 4
WEAK = (0.5, 1, 1, 1)


def detect_from_levels(levels):
    starts = np.arange(len(levels)) * BLOCK_NS
    has_response = np.isfinite(levels).any(axis=1)
    return detect_common_faults(LevelSeries(starts, starts + BLOCK_NS, has_response, has_response, np.array(levels)))


def detect_from_phases(*phases):
    """Detect in consecutive phases, each a number of hours and its levels."""
    return detect_from_levels([levels for hours, levels in phases for _ in range(round(hours * HOUR / BLOCK_NS))])


def detect_after_change(**change):
    """Detect in an hour of normal blocks and two hours with the keyword arguments of `simulate_block`."""
    rng = np.random.default_rng(5)
    blocks = [simulate_block(rng) for _ in range(6)] + [simulate_block(rng, **change) for _ in range(12)]
    return detect_from_levels([create_screener().screen_block(block).levels for block in blocks])


@pytest.mark.parametrize("gain", [0.1, 0.5, 0.7, 2])
def test_a_gain_that_includes_the_noise_is_measured(gain):
    (fault,) = detect_after_change(gains=gain, noise_std=gain).faults
    assert (fault.kind, fault.ongoing) == ("gain", True)
    assert fault.gain == pytest.approx(gain, rel=0.1)
    assert fault.period.start == pytest.approx(HOUR, abs=2 * BLOCK_NS)


@pytest.mark.parametrize(("rate", "fault_count"), [(1, 1), (1.55, 0)])
def test_a_rush_hour_that_raises_the_floor_is_no_gain(rate, fault_count):
    assert len(detect_from_phases((2, NORMAL), (1, (1.4, rate, 1.5, 1)), (2, NORMAL)).faults) == fault_count


def test_a_reversal_is_detected():
    (fault,) = detect_after_change(gains=-1).faults
    assert (fault.kind, fault.period.start) == ("reversed", HOUR)


def test_a_fall_of_the_signal_alone_prevents_a_pass_without_an_alarm():
    result = detect_after_change(gains=0.5)
    assert result.faults == []
    assert result.weak_since_ns is not None


@pytest.mark.parametrize(
    "change",
    [
        pytest.param({"load_scale": 1.5, "load_rate": 0.9}, id="heavy traffic"),
        pytest.param({"load_scale": 0.5, "load_rate": 0.1}, id="light traffic"),
        pytest.param({"load_scale": 2, "load_rate": 1, "noise_std": 2}, id="festival"),
        pytest.param({"noise_std": 0.5}, id="better filter"),
        pytest.param({"noise_std": 3}, id="rain"),
    ],
)
def test_harmless_changes_pass(change):
    result = detect_after_change(**change)
    assert (result.faults, result.weak_since_ns, result.silent_since_ns) == ([], None, None)


def test_calm_weather_is_no_fall_in_gain_where_loads_are_continuous():
    rng = np.random.default_rng(6)

    def simulate_wind(scale):
        noise = simulate_block(rng, gains=0).passages
        response = rng.multivariate_normal(0 * create_prior().mean, create_prior().covariance, noise.shape[:2])
        return ReadingBlock((noise + scale * response).astype(np.float32))

    screener = BlockScreener(ReferenceModel.fit([simulate_wind(1) for _ in range(3)], create_prior()), THRESHOLDS)
    result = detect_from_levels([screener.screen_block(simulate_wind(0.2)).levels for _ in range(12)])
    assert (result.faults, result.weak_since_ns) == ([], None)


def test_a_short_silence_passes():
    assert detect_from_phases((4, NORMAL), (0.5, SILENT)).silent_since_ns is None


def test_a_first_quiet_night_prevents_a_pass_without_an_alarm():
    result = detect_from_phases((16, NORMAL), (8, SILENT))
    assert (result.faults, result.silent_since_ns) == ([], 16 * HOUR)


def test_a_quiet_night_passes_once_the_site_has_shown_one():
    result = detect_from_phases((16, NORMAL), (8, SILENT), (16, NORMAL), (9, SILENT))
    assert (result.faults, result.silent_since_ns) == ([], None)


def test_a_day_of_silence_is_an_alarm_that_clears_when_loads_return():
    (ongoing,) = detect_from_phases((2, NORMAL), (30, SILENT)).faults
    (ended,) = detect_from_phases((2, NORMAL), (30, SILENT), (1, NORMAL)).faults
    assert (ongoing.ongoing, ended.ongoing, ended.period.end) == (True, False, 32 * HOUR)
    assert ongoing.period.start == ended.period.start == 2 * HOUR
    assert ongoing.raised == ended.raised == 26 * HOUR - SECOND


def test_only_the_first_idle_weekend_is_an_alarm():
    assert len(detect_from_phases(*[(108, NORMAL), (60, SILENT)] * 4).faults) == 1


def test_a_weak_response_is_an_alarm_only_after_a_long_weekend():
    assert detect_from_phases((24, NORMAL), (80, WEAK), (24, NORMAL)).faults == []
    (fault,) = detect_from_phases((24, NORMAL), (120, WEAK)).faults
    assert (fault.kind, fault.gain) == ("weak response", 0.5)
    assert fault.raised == pytest.approx(5 * DAY, abs=HOUR)


def test_one_overload_does_not_end_a_weak_response():
    assert detect_from_phases((2, NORMAL), (3, WEAK), (1 / 6, (4, 1, 1, 1)), (0.5, WEAK)).weak_since_ns < 3 * HOUR
