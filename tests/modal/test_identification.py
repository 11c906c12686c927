"""Identification on simulated and public records, with the faults of real ones."""

import numpy as np
import pytest
from scipy import signal

from morfast.modal.identification import identify_array_modes
from morfast.modal.selection import compute_mac
from tests.fixtures import ambient
from tests.fixtures.ambient import FRAME_COUNT, FREQUENCIES, RATE_HZ, simulate_record

TIME = np.arange(FRAME_COUNT) / RATE_HZ


@pytest.fixture
def rng():
    return np.random.default_rng(1000)


def assert_modes_match(record, values=None):
    modes = identify_array_modes(record.values if values is None else values, record.rate_hz)
    assert len(modes.frequency) == len(record.frequency)
    assert (np.abs(modes.frequency - record.frequency) < 4 * modes.frequency_std).all()
    assert (np.abs(modes.damping_ratio - record.damping_ratio) < 4 * modes.damping_ratio_std).all()
    assert modes.frequency == pytest.approx(record.frequency, rel=0.03)
    return modes


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"noise": 0.0},
        {"noise": 1.5},
        {"channel_count": 1},
        {"channel_count": 100, "noise": 1.0},
        {"frame_count": 3001},
        {"frequency": (2.0, 2.03, 6.0, 6.1)},
        {"frequency": (0.8, 2.2, 5.0), "damping_ratio": 0.1},
        {"frequency": (1.25, 2.5, 5.0)},
        {"damping_ratio": 0.002},
        {"frequency": np.linspace(1, 8, 20), "channel_count": 12, "damping_ratio": 0.01},
        {"create_envelope": ambient.create_traffic_envelope},
    ],
    ids=lambda options: "-".join(options) or "default",
)
def test_modes_and_shapes_are_identified(rng, options):
    record = simulate_record(rng, **options)
    modes = assert_modes_match(record)
    assert np.diag(compute_mac(record.shape, modes.shape)).min() > 0.9


def test_intervals_cover_the_true_values():
    errors, shape_errors = [], []
    for seed in range(1000, 1025):
        record = ambient.simulate_random_structure(np.random.default_rng(seed))
        modes = identify_array_modes(record.values, RATE_HZ)
        for true_index, index in enumerate(ambient.match_frequencies(record.frequency, modes.frequency)):
            assert index >= 0
            frequency_error = (modes.frequency[index] - record.frequency[true_index]) / modes.frequency_std[index]
            damping_error = modes.damping_ratio[index] - record.damping_ratio[true_index]
            errors.append([frequency_error, damping_error / modes.damping_ratio_std[index]])
            channels = np.argsort(np.abs(modes.shape[index]))
            error = modes.shape[index] - record.shape[true_index] / record.shape[true_index, channels[-1]]
            shape_errors.extend(np.abs(error[channels[:-1]]) / modes.shape_std[index, channels[:-1]])
    coverage = (np.abs(errors) < 1.645).mean(axis=0)
    assert ((coverage > 0.8) & (coverage < 0.97)).all()
    assert 0.8 < np.sqrt(np.mean(np.square(shape_errors))) < 1.3


def test_a_frequency_that_moves_within_the_record_is_one_mode():
    before, after = (simulate_record(np.random.default_rng(1), [value], 0.0005, 4).values for value in (3.0, 3.04))
    modes = identify_array_modes(np.concatenate([before, after[:6000]]), RATE_HZ)
    assert np.ptp(modes.poles.frequency[modes.poles.is_stable]) > 0.03
    assert modes.frequency == pytest.approx([3.0], rel=0.002)


def test_units_and_offsets_change_nothing(rng):
    record = simulate_record(rng)
    gains = np.array([1e-9, 1, 1e3, 9.81, 1e12, -1])
    expected = identify_array_modes(record.values, RATE_HZ)
    scaled = identify_array_modes((record.values + 1e6) * gains, RATE_HZ)
    assert scaled.frequency == pytest.approx(expected.frequency, rel=1e-4)
    assert np.diag(compute_mac(scaled.shape / gains, expected.shape)) == pytest.approx(1, abs=1e-4)


def test_dead_and_duplicate_channels_are_harmless(rng):
    record = simulate_record(rng)
    extra = [
        np.full(FRAME_COUNT, 3.0),
        np.full(FRAME_COUNT, np.nan),
        TIME,
        record.values[:, 0],
        rng.random(FRAME_COUNT),
    ]
    modes = assert_modes_match(record, np.column_stack([record.values, *extra]))
    assert np.flatnonzero(~modes.is_channel_used).tolist() == [6, 7, 8]
    assert not modes.shape[:, 6:9].any()
    assert modes.shape[:, 9] == pytest.approx(modes.shape[:, 0])


@pytest.mark.parametrize(("gap_count", "gap_length"), [(3, 800), (60, 25), (1200, 1)])
def test_gaps_add_no_damping(rng, gap_count, gap_length):
    record = simulate_record(rng)
    for start in rng.integers(0, FRAME_COUNT, gap_count):
        record.values[start : start + gap_length] = np.nan
    assert assert_modes_match(record).damping_ratio.mean() == pytest.approx(0.015, rel=0.2)


def test_drift_and_spikes_are_harmless(rng):
    record = simulate_record(rng)
    values = record.values + TIME[:, None] + 0.1 * rng.standard_normal(record.values.shape).cumsum(axis=0)
    values[rng.random(values.shape) < 0.001] = -9999
    assert_modes_match(record, values)


@pytest.mark.parametrize("kind", ["steady", "wandering", "intermittent"])
def test_harmonics_are_not_modes(rng, kind):
    record = simulate_record(rng)
    speed = 1 + 0.002 * np.sin(TIME / 40) * (kind == "wandering")
    is_running = (TIME > 200) | (kind != "intermittent")
    values = record.values.copy()
    for frequency in (1.7, 3.47, 6.25):
        values += np.outer(is_running * np.sin(2 * np.pi * frequency * speed.cumsum() / RATE_HZ), rng.normal(size=6))
    assert assert_modes_match(record, values).harmonic_frequency == pytest.approx([1.7, 3.47, 6.25], rel=0.002)


NOISE_FILTERS = {
    "white": lambda noise, rng: noise,
    "one channel": lambda noise, rng: noise[:, :1],
    "random walk": lambda noise, rng: noise.cumsum(axis=0),
    "heavy tails": lambda noise, rng: noise / np.abs(rng.standard_normal(noise.shape)),
    "bursts": lambda noise, rng: noise * ambient.create_traffic_envelope(rng, len(noise))[:, None],
    "quantised": lambda noise, rng: np.rint(noise / 4),
    "Butterworth": lambda noise, rng: signal.sosfilt(signal.butter(8, 0.5, output="sos"), noise, axis=0),
    "elliptic": lambda noise, rng: signal.sosfilt(signal.ellip(8, 0.5, 80, 0.7, output="sos"), noise, axis=0),
    "FIR": lambda noise, rng: signal.lfilter(signal.firwin(61, 0.3), 1, noise, axis=0),
    "decimated": lambda noise, rng: signal.decimate(noise, 2, axis=0),
}


@pytest.mark.parametrize("name", NOISE_FILTERS)
def test_noise_has_no_modes(rng, name):
    values = NOISE_FILTERS[name](rng.standard_normal((FRAME_COUNT, 4)), rng)
    assert identify_array_modes(values, RATE_HZ).frequency.tolist() == []


@pytest.mark.parametrize("values", [np.zeros((0, 3)), np.eye(100, 3), np.ones((999, 3)), np.full((999, 3), np.nan)])
def test_short_or_dead_records_have_no_modes(values):
    assert identify_array_modes(values, RATE_HZ).shape.shape == (0, 3)


def test_limits_on_frequency_select_from_the_same_modes(rng):
    values = simulate_record(rng).values
    frequency = identify_array_modes(values, RATE_HZ).frequency.tolist()
    assert identify_array_modes(values, RATE_HZ, max_frequency=3.0).frequency.tolist() == frequency[:3]
    assert (
        identify_array_modes(values, RATE_HZ, target_frequencies=[FREQUENCIES[-1]]).frequency.tolist() == frequency[-2:]
    )


@pytest.mark.parametrize(
    ("load_record", "min_found_count"), [(ambient.load_suspension_bridge, 6), (ambient.load_laboratory_frame, 10)]
)
def test_public_records(real_data, load_record, min_found_count):
    record = load_record(real_data)
    modes = identify_array_modes(record.values, record.rate_hz)
    found_count, false_count = ambient.count_found_and_false(record.frequency, modes.frequency)
    assert found_count >= min_found_count
    assert false_count <= 1
