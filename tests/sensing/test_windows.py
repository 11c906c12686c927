"""The parts of windowed least squares, against closed forms and brute force."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.signal import lfilter

from morfast.periods import SECOND
from morfast.sensing.estimators.windowed.layout import WindowLayout
from morfast.sensing.estimators.windowed.records import Segment, find_records
from morfast.sensing.estimators.windowed.sampling import FrameSequence
from morfast.sensing.estimators.windowed.selection import FoldMoments, TimeSeries
from morfast.sensing.posterior.random_streams import CoherentNormals, RandomStream
from morfast.sensing.posterior.spectral_draws import ErrorSpectrum


@pytest.mark.parametrize("unit", ["seconds", "timestamps"])
def test_a_jump_in_time_or_a_new_variant_starts_a_record(unit):
    seconds = np.r_[0:4, 0:3, 10:16] / 2
    time = seconds if unit == "seconds" else pd.Timestamp("2026-01-01") + pd.to_timedelta(seconds, "s")
    records = find_records(xr.Dataset(coords={"time": ("event", time)}), variants=np.arange(13) // 10)
    assert records == (SECOND / 2, [slice(0, 4), slice(4, 7), slice(7, 10), slice(10, 13)])


@pytest.mark.parametrize("time", [np.zeros(5), np.arange(5)[::-1], list("abcde"), [0, 1, np.nan, 3, 4]])
def test_labels_that_are_not_increasing_times_give_no_records(time):
    assert find_records(xr.Dataset(coords={"time": ("event", time)}), np.zeros(5, int)) is None


def test_a_feature_is_the_mean_of_its_block_and_is_missing_if_any_reading_is():
    window = np.arange(-4.0, 5)
    window[1] = np.nan
    features = WindowLayout(np.array([0, 1, 2, 4])).average_blocks(window[None, :, None])
    np.testing.assert_array_equal(features.ravel(), [0, -1, 1, -2, 2, np.nan, 3.5])


@pytest.mark.parametrize("rate_hz", [1, 1.03, 1.5, 3])
def test_sampling_is_exact_for_a_cubic_at_any_rate(rate_hz):
    time_keys = np.round(np.arange(200) / rate_hz * SECOND).astype(np.int64)
    cubic = np.polynomial.Polynomial([1, 2, -0.1, 0.001])
    sequence = FrameSequence.from_times(time_keys, cubic(time_keys / SECOND)[:, None], 100 * SECOND)
    lags = np.arange(-20, 21)
    windows = sequence.sample_windows(np.array([100]), lags, SECOND, 1.1 * SECOND)
    np.testing.assert_allclose(windows.values.ravel(), cubic(100 / rate_hz + lags), rtol=1e-6)


def test_cross_validation_from_moments_equals_explicit_least_squares():
    rng = np.random.default_rng(0)
    readings = rng.normal(size=(100, 2))
    targets = np.roll(readings, 1, axis=0) + rng.normal(size=(100, 2))
    layout = WindowLayout(np.arange(3))
    segments = [Segment(slice(2, 50), 0), Segment(slice(50, 98), 1)]
    moments = FoldMoments.accumulate(TimeSeries(readings, targets), segments, layout, np.zeros(2))
    errors = moments.cross_validate(0.0, 0.0, np.array([3]))[0, 0] / moments.sums[0, 0, 0]
    X = np.hstack([np.roll(readings, lag, axis=0) for lag in (-1, 0, 1)])
    gain = np.linalg.lstsq(X[50:98], targets[50:98])[0]
    assert errors == pytest.approx(np.square(targets[2:50] - X[2:50] @ gain).sum(axis=1).mean())


def test_spectral_draws_have_the_autocorrelation_of_the_errors():
    correlations = np.array([0.9, 0.0])
    white_noise = np.random.default_rng(0).normal(size=(2, 30_000))
    errors = np.transpose([lfilter([1], [1, -ρ], noise) for ρ, noise in zip(correlations, white_noise, strict=True)])
    spectrum = ErrorSpectrum.fit([errors], SECOND)
    draws = CoherentNormals(100, seed=0).draw_normals(np.arange(-600, 600) * SECOND, RandomStream.BASE, 2, spectrum)
    for lag in (0, 1, 3, 10):
        autocorrelation = (draws[lag:] * draws[: len(draws) - lag]).mean(axis=(0, 1))
        np.testing.assert_allclose(autocorrelation, correlations**lag, atol=0.06)
