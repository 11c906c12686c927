"""The parts of the temporal network, against brute force and closed forms."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from morfast.periods import SECOND
from morfast.sensing.estimators.interface import StagedProgress
from morfast.sensing.estimators.temporal.estimator import SLOW_STRIDE_FACTOR
from morfast.sensing.estimators.temporal.excerpts import SLOW_PASS_PROBABILITY, ExcerptSampler, _choose_direction
from morfast.sensing.estimators.temporal.frame_grid import iter_grid_runs
from morfast.sensing.estimators.temporal.sizing import choose_step_count, schedule_training
from morfast.sensing.estimators.temporal.training import _StackTaps
from morfast.sensing.nn import delay_lines
from morfast.sensing.nn.temporal_experts import (
    TemporalInputs,
    TemporalSize,
    apply_temporal_experts,
    decimate_columns,
    initialise_temporal_weights,
)

INTERVAL_NS = SECOND / 20
RADIUS = 50
SIZES = {1: TemporalSize(8, 4, 6, 0, (1, 2, 4, 8, 4)), 3: TemporalSize(8, 2, 0, 5, (1, 2, 4))}
"""By the number of experts."""
DELAY_LINE_SIZE = SIZES[1]._replace(delay_line_count=2)
NETWORKS = [*SIZES.items(), (1, DELAY_LINE_SIZE)]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def create_network(expert_count, size, rng):
    """Return a function from features, presence and a stride to the network's states."""
    weights = initialise_temporal_weights(np.zeros((expert_count, 4), int), 6, size, {}, rng)

    def apply_network(features, presence=None, stride=1, decimation=1):
        inputs = TemporalInputs(features, None, presence, np.ones(features.shape[2]), stride)
        return apply_temporal_experts(weights, size.dilations, inputs, decimation=decimation)

    return apply_network


def list_runs(seconds):
    return list(iter_grid_runs(np.round(np.asarray(seconds) * SECOND).astype(np.int64), INTERVAL_NS, RADIUS))


@pytest.mark.parametrize("expert_count", SIZES)
def test_a_frame_reaches_exactly_as_far_as_the_sum_of_the_dilations(expert_count, rng):
    apply_network = create_network(expert_count, SIZES[expert_count], rng)
    features = rng.normal(size=(expert_count, 6, 64))
    changed = features.copy()
    changed[..., 32] += 100
    affected = np.flatnonzero((apply_network(features) != apply_network(changed)).any(axis=1))
    radius = sum(SIZES[expert_count].dilations) + 1
    assert affected[[0, -1]].tolist() == [32 - radius, 32 + radius]


@pytest.mark.parametrize(("expert_count", "size"), NETWORKS)
def test_interleaved_excerpts_are_independent_and_a_gap_acts_as_their_end(expert_count, size, rng):
    apply_network = create_network(expert_count, size, rng)
    features = rng.normal(size=(expert_count, 6, 3 * 40))
    states = apply_network(features, presence=1.0 * (np.arange(3 * 40) < 3 * 25), stride=3)
    np.testing.assert_allclose(states[1::3][:25], apply_network(features[..., 1::3][..., :25]), atol=1e-9)


@pytest.mark.parametrize(("expert_count", "size"), NETWORKS)
@pytest.mark.parametrize("decimation", [2, 4, 8])
def test_decimation_gives_the_states_of_the_full_pass(expert_count, size, decimation, rng):
    apply_network = create_network(expert_count, size, rng)
    features = rng.normal(size=(expert_count, 6, 3 * 40))
    presence = 1.0 * (rng.random(3 * 40) < 0.9)
    expected = decimate_columns(apply_network(features, presence, 3).T, 3, decimation).T
    np.testing.assert_allclose(apply_network(features, presence, 3, decimation), expected, atol=1e-9)


@pytest.mark.parametrize("convert", [np.asarray, torch.tensor])
def test_delay_lines_interpolate_each_signal_at_multiples_of_the_slowness(convert, rng):
    weights = delay_lines.initialise_delay_weights(2, 5, rng)
    # This takes some frames to each end of the range of slowness.
    weights["line_slowness"] *= 50
    h = rng.normal(size=(5, 90))
    amplitude = rng.uniform(0.5, 2, 90)
    columns = np.arange(0, 90, 4)
    converted_weights = {name: convert(values) for name, values in weights.items()}
    stacked = np.asarray(delay_lines.append_delay_taps(converted_weights, convert(h), convert(amplitude), 1, columns))

    signals = (weights["line_signals"] @ h * amplitude).reshape(delay_lines.SIGNALS_PER_LINE, 2, 90)
    log_slowness = delay_lines.LOG_SLOWNESS_GAIN * weights["line_slowness"] @ h[:, columns]
    offsets = np.arange(-delay_lines.SIDE_TAP_COUNT, delay_lines.SIDE_TAP_COUNT + 1)
    delays = np.exp(log_slowness.clip(*delay_lines.LOG_SLOWNESS_RANGE))[:, None] * offsets[:, None]
    assert np.ceil(delays.max()) == delay_lines.MAX_DELAY
    expected = [
        np.interp(columns + delays[line], np.arange(-1, 91), np.pad(signal[line], 1)) / amplitude[columns]
        for signal in signals
        for line in range(2)
    ]
    np.testing.assert_allclose(stacked, np.vstack([h[:, columns], *expected]), atol=1e-9)


def test_the_gradient_of_the_delay_lines_matches_finite_differences(rng):
    weights = {name: torch.tensor(values) for name, values in delay_lines.initialise_delay_weights(1, 2, rng).items()}
    h = torch.tensor(rng.normal(size=(2, 12)), requires_grad=True)
    amplitude = torch.tensor(rng.uniform(0.5, 2, 12))
    assert torch.autograd.gradcheck(
        lambda values: delay_lines.append_delay_taps(weights, values, amplitude, 2, np.array([4, 7])), h
    )


@pytest.mark.parametrize("shift", [1, 3, 9])
def test_the_gradient_of_the_taps_matches_finite_differences(shift, rng):
    h = torch.tensor(rng.normal(size=(2, 4, 7)), requires_grad=True)
    assert torch.autograd.gradcheck(lambda values: _StackTaps.apply(values, 3, shift), h)


@pytest.mark.parametrize(("rate_hz", "stride"), [(10, 1), (20, 1), (25, 1), (50, 3), (128, 6), (200, 10)])
@pytest.mark.parametrize("jitter", [0, 0.1])
def test_readings_at_any_rate_get_the_nearest_stride_and_keep_their_gaps(rate_hz, stride, jitter, rng):
    frames = np.delete(np.arange(600), [100, 300, 301, 302])
    runs = list_runs((frames + rng.uniform(-jitter, jitter, len(frames))) / rate_hz)
    if rate_hz == 50 and jitter:
        # This rate is near the boundary between two strides, so only most frames share one.
        assert sum(len(run.columns) for run in runs if run.stride == stride) > 0.8 * len(frames)
        return
    [run] = runs
    assert run.stride == stride
    np.testing.assert_array_equal(run.columns, frames)


def test_a_long_gap_ends_a_run_and_sparse_readings_get_none():
    runs = list_runs(np.r_[np.arange(40) / 20, 10 + np.arange(40) / 20, 20 + np.arange(40) / 5])
    assert [run.rows for run in runs] == [slice(0, 40), slice(40, 80)]
    assert list_runs([3.0]) == []


@pytest.mark.parametrize("speed", [0, 0.37, 1, 2])
@pytest.mark.parametrize("direction", [1, -1])
def test_an_excerpt_resamples_one_record_at_its_speed(speed, direction, rng):
    sampler = ExcerptSampler(np.array([0, 50]), np.array([50, 30]), np.full(2, direction), np.zeros(2), 1, False)
    weights, is_present = sampler.draw_excerpts(16, 20, rng, speed)
    events = (weights @ np.arange(80.0)).reshape(20, 16)
    # A cubic is exact for a linear function, except within one event of a record's end.
    np.testing.assert_allclose(np.diff(events, axis=0)[is_present[1:]], direction * speed, atol=0.1)
    assert ((events < 49.5) == (events[0] < 49.5)).all()
    assert is_present.all() == (speed < 2)


def test_most_excerpts_of_a_slow_record_have_the_intervals_of_the_slow_pass(rng):
    sampler = ExcerptSampler(np.array([0, 50]), np.full(2, 50), np.ones(2), np.zeros(2), 1, False)
    weights, _ = replace(sampler, is_slow=np.array([False, True])).draw_excerpts(400, 2, rng, speed=1)
    first_events, second_events = (weights @ np.arange(100.0)).reshape(2, 400)
    steps = second_events - first_events
    assert set(steps[first_events < 50]) == {1}
    assert (steps[first_events >= 50] == SLOW_STRIDE_FACTOR).mean() == pytest.approx(SLOW_PASS_PROBABILITY, abs=0.07)


def test_sums_stay_within_one_variant(rng):
    variants = np.array([0, 1, 0, 1])
    sampler = ExcerptSampler(50 * np.arange(4), np.full(4, 50), np.ones(4), variants, 1, True)
    is_used = (abs(sampler.draw_excerpts(64, 8, rng).event_weights) @ np.eye(4).repeat(50, axis=0)) > 0
    assert is_used.sum(axis=1).max() == 2
    assert not (is_used[:, variants == 0].any(axis=1) & is_used[:, variants == 1].any(axis=1)).any()


def test_the_reflection_of_one_way_traffic_is_traversed_backwards(rng):
    load = np.convolve(rng.normal(size=2000), np.hanning(20))
    readings = np.c_[load[10:], load[5:-5], load[:-10]]
    assert _choose_direction(readings, readings[:, ::-1], 1) == -1
    assert _choose_direction(readings, readings, 1) == 1


def test_few_steps_or_frames_train_no_network():
    assert choose_step_count(10**6, 200) == choose_step_count(3000, None) == 0
    assert choose_step_count(10**6, 400) == 400


def test_many_channels_fine_tune_the_frame_wise_network_in_the_remaining_steps():
    assert schedule_training(10**6, 15, None, 1300) == (5000, False)
    assert schedule_training(10**6, 160, None, 0) == (5000, False)
    assert schedule_training(10**6, 160, 3000, 3000) == (3000, True)
    few, many, most = (
        schedule_training(10**6, *sizes) for sizes in [(56, None, 2500), (160, None, 4200), (900, None, 4200)]
    )
    assert few.steps > many.steps >= most.steps > 0
    assert many.total_steps == many.steps


def test_the_progress_of_consecutive_trainings_is_one_count():
    reports = []
    stages = StagedProgress(lambda *report: reports.append(report))
    stages.start_stage(later_steps=5)(3, 3)
    stages.start_stage()(2, 5)
    stages.report_completion()
    assert reports == [(3, 8), (5, 8), (8, 8)]
