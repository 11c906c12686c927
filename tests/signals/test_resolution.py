"""The loss of peaks between samples, and in the filter, is estimated from the readings alone."""

import numpy as np
import pytest

from morfast.periods import ALWAYS, SECOND
from morfast.signals.filter_loss import compute_filter_loss
from morfast.signals.resolution import (
    MAX_PEAK_LOSS,
    compute_required_rate,
    estimate_peak_loss,
    is_limit_resolved,
    measure_peak_sharpness,
)
from morfast.signals.window_assembly import assemble_window
from tests.fixtures.conditioning import condition_series
from tests.fixtures.crossings import FINE_RATE_HZ, log_stresses, simulate_hotspot

NOISE = 0.4


def estimate_loss(stress, rate_hz, selected_rows=slice(None)):
    """Sample a stress with noise, and estimate the loss."""
    samples = stress[:: round(FINE_RATE_HZ / rate_hz)]
    samples = samples + np.random.default_rng(0).normal(0, NOISE, len(samples))
    step_ns = round(SECOND / rate_hz)
    times_ns = np.arange(len(samples)) * step_ns
    return estimate_peak_loss([measure_peak_sharpness(times_ns[selected_rows], samples[selected_rows], step_ns, NOISE)])


@pytest.mark.parametrize("position", [0.5, 0.25, 0.1])
@pytest.mark.parametrize("sample_count", [5, 10, 20])
def test_loss_is_half_a_sample_of_the_crossing(position, sample_count):
    loss = estimate_loss(simulate_hotspot(sample_count, position, minutes=120), 1)
    assert loss == pytest.approx(1 / (2 * sample_count), abs=0.04)


@pytest.mark.parametrize(("rate_hz", "expected"), [(1, False), (2, False), (10, True), (20, True)])
def test_fast_crossing_with_a_mode_needs_a_high_rate(rate_hz, expected):
    assert (estimate_loss(-simulate_hotspot(1.5, mode_hz=3.5), rate_hz) <= MAX_PEAK_LOSS) is expected


@pytest.mark.parametrize(("rate_hz", "expected"), [(2, False), (10, True)])
def test_continuous_vibration_is_not_taken_for_noise(rate_hz, expected):
    stress = 10 * np.sin(2 * np.pi * 0.83 * np.arange(60_000) / FINE_RATE_HZ)
    assert (estimate_loss(stress, rate_hz) <= MAX_PEAK_LOSS) is expected


def test_gaps_are_not_taken_for_fast_changes():
    selected_rows = np.random.default_rng(0).uniform(size=3600) > 0.2
    assert estimate_loss(simulate_hotspot(10), 1, selected_rows) < MAX_PEAK_LOSS


@pytest.mark.parametrize("sample_count", [0, 300, 360_000])
def test_noise_has_no_loss(sample_count):
    assert estimate_loss(np.zeros(sample_count), 1) is None


@pytest.mark.parametrize(
    ("peak_loss", "utilisation", "expected"),
    [(0.05, 0.95, True), (0.18, 0.3, True), (0.18, 0.7, False), (0.4, 0.1, False)],
)
def test_limit_needs_a_margin_for_a_moderate_loss(peak_loss, utilisation, expected):
    assert is_limit_resolved(peak_loss, utilisation) is expected


def test_required_rate_is_a_round_number():
    assert [compute_required_rate(1, loss) for loss in (0.13, 0.25, 0.5)] == [5, 10, 20]


@pytest.mark.parametrize(("vibration", "expected"), [(0, True), (5, False)])
def test_vibration_that_the_filter_removes_is_a_loss(vibration, expected):
    stress = simulate_hotspot(10, minutes=20)[::10]
    stress += vibration * np.sin(2 * np.pi * 1.3 * np.arange(len(stress)) / 10)
    signal = condition_series(log_stresses(stress[None], 10), 0.1)
    minutes = assemble_window([signal], [], {"G00": ""}, ALWAYS, step_ns=SECOND).minutes
    assert (compute_filter_loss(minutes.logged_range.values, minutes.frame_range.values) <= MAX_PEAK_LOSS) is expected
