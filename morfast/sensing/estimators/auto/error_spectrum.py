"""The behaviour in time of the frame-wise estimator's errors, for a source whose records gain nothing from a window."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from morfast.sensing.estimators.auto.estimator import CalibratedEstimator
from morfast.sensing.estimators.auto.training_problem import HeldOutFold
from morfast.sensing.posterior.spectral_draws import ErrorSpectrum
from morfast.sensing.reduction.reduce import ReducedSnapshots

MIN_RECORD_FRAMES = 200
MAX_RECORD_FRAMES = 6000
MAX_RECORD_COUNT = 12
CORRELATION_LAGS = (1, 2)
"""A sinusoid of any frequency has an autocorrelation of at least 0.5 in magnitude at one of these lags."""
MIN_AUTOCORRELATION = 0.3
"""Below this the events are independent load cases, whose `time` says nothing about the errors of real frames."""


def add_error_spectrum(
    estimator: CalibratedEstimator,
    folds: list[HeldOutFold],
    source: ReducedSnapshots,
    records: list[slice],
    interval_ns: float,
    rng: np.random.Generator,
) -> CalibratedEstimator:
    """Return `estimator` with the spectrum of its errors, or unchanged if the records cannot show it.

    Args:
        estimator: The frame-wise estimator.
        folds: Its held-out folds of `source`, or none if it was fitted on other events.
        source: The reduced frames.
        records: The runs of consecutive frames in `source`.
        interval_ns: The time between frames.
        rng: The generator of the readings' noise.
    """
    # A short run would turn a slow error into cycles. So if a network's held-out runs are all short, the shape of the
    # spectrum comes from whole records. The size of the errors is always that of held-out events.
    records = _select_long_runs(_list_held_out_runs(records, folds)) or _select_long_runs(records)
    records = records[:: 1 + len(records) // MAX_RECORD_COUNT]
    records = [slice(record.start, min(record.stop, record.start + MAX_RECORD_FRAMES)) for record in records]
    if not records or not _is_autocorrelated([source.readings[record] for record in records]):
        return estimator

    mode_energies = source.basis.compute_mode_energies()
    amortised = estimator.amortised.select_largest_factors(mode_energies)
    factor_errors = []
    for record in records:
        readings = source.readings[record]
        noisy_readings = readings + ~source.contains_noise * rng.standard_normal(readings.shape)
        mean = amortised.predict(noisy_readings, np.ones(len(readings))).mean
        for fold in folds:
            if len(rows := np.flatnonzero(fold.is_held_out[record])):
                mean[rows] = fold.estimator.predict(noisy_readings[rows], np.ones(len(rows))).mean
        factor_errors.append(amortised.project_errors(source.coefficients[record] - mean, mode_energies))
    return replace(estimator, amortised=amortised, error_spectrum=ErrorSpectrum.fit(factor_errors, interval_ns))


def _list_held_out_runs(records: list[slice], folds: list[HeldOutFold]) -> list[slice]:
    """Return the parts of `records` in which every frame is in one of `folds`."""
    if not folds:
        return records
    is_held_out = np.any([fold.is_held_out for fold in folds], axis=0)
    return [
        slice(record.start + run.start, record.start + run.stop)
        for record in records
        for (run,) in ndimage.find_objects(ndimage.label(is_held_out[record])[0])
    ]


def _select_long_runs(runs: list[slice]) -> list[slice]:
    return [run for run in runs if run.stop - run.start >= MIN_RECORD_FRAMES]


def _is_autocorrelated(records: list[np.ndarray]) -> bool:
    """Return whether the readings in `records`, each of shape (frame, channel), depend on the frames before them."""
    centred = [readings - readings.mean(axis=0) for readings in records]
    energy = sum(np.square(y).sum() for y in centred)
    products = (sum((y[lag:] * y[:-lag]).sum() for y in centred) for lag in CORRELATION_LAGS)
    return any(abs(product) > MIN_AUTOCORRELATION * energy for product in products)
