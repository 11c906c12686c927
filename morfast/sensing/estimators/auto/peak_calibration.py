"""Calibration of the joint samples at each field's extreme, by a spread that depends on the point's predicted size."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from morfast.sensing.posterior.coefficients import CoefficientPosterior
from morfast.sensing.posterior.output_operator import OutputOperator
from morfast.sensing.posterior.peak_scaling import PeakScaling
from morfast.sensing.posterior.random_streams import IndependentNormals

MAX_NORM_MODES = 48
"""A field's root mean square is taken from this many leading modes, which keeps it cheap."""
PEAK_QUANTILE = 0.3
"""The factor saturates at this quantile of the frames' ratios of peak to root mean square."""
RELATIVE_EXCESSES = np.linspace(0, 0.7, 8, dtype=np.float32)
SAMPLE_COUNT = 19
MAX_FIELD_PROBES = 512
MARGINAL_PROBE_COUNT = 48
MIN_IMPROVEMENT = 0.01
"""A field keeps a factor of 1 unless another reduces the sum of the coverage errors by this much."""


class HeldOutPosterior(NamedTuple):
    """The posterior of some held-out frames, without peak scaling, and their true values."""

    posterior: CoefficientPosterior
    probe_values: np.ndarray  # (frame, probe)


@dataclass(frozen=True, eq=False)
class PeakCalibrator:
    """The fitted parameters of `PeakScaling`."""

    peak_forms: np.ndarray  # (field, mode, mode): the quadratic form of the leading coefficients that gives peak²
    base: np.ndarray  # (field,)
    excess: np.ndarray  # (field,)

    @classmethod
    def fit(cls, held_out: Sequence[HeldOutPosterior], probes: OutputOperator, field_count: int) -> Self:
        """Choose each field's excess for the best coverage of both its extreme and its other points.

        Args:
            held_out: The calibrated posteriors, with the truth at `probes`.
            probes: Single entries of the fields.
            field_count: The number of fields.
        """
        mode_count = min(probes.modes.shape[1], MAX_NORM_MODES)
        peak_forms = np.zeros((field_count, mode_count, mode_count), np.float32)
        calibrator = cls(peak_forms, np.ones(field_count, np.float32), np.zeros(field_count, np.float32))
        coefficients = np.concatenate([item.posterior.mean for item in held_out])
        for field in np.unique(probes.field):
            columns = np.flatnonzero(probes.field == field)[:MAX_FIELD_PROBES]
            outputs = probes.select_outputs(columns)
            mean = np.concatenate([item.posterior.compute_mean(outputs) for item in held_out])
            leading_modes = outputs.modes[:, :mode_count]
            squared_rms = np.square(coefficients[:, :mode_count] @ leading_modes.T).mean(axis=1) + 1e-20
            squared_ratio = np.quantile(np.square(mean).max(axis=1) / squared_rms, PEAK_QUANTILE)
            peak_forms[field] = squared_ratio * leading_modes.T @ leading_modes / len(columns)

            unit_scaling = replace(
                calibrator, base=np.zeros_like(calibrator.base), excess=np.ones_like(calibrator.base)
            )
            peak_fraction = unit_scaling.predict(coefficients).compute_factor(outputs, mean)
            normals = IndependentNormals(SAMPLE_COUNT, seed=0)
            samples = np.concatenate([item.posterior.draw_samples(outputs, normals) for item in held_out])
            truth = np.concatenate([item.probe_values[:, columns] for item in held_out])
            calibrator.base[field], calibrator.excess[field] = _choose_factors(mean, peak_fraction, samples, truth)
        return calibrator

    def predict(self, coefficients: np.ndarray) -> PeakScaling:
        """Return the scaling of frames whose posterior mean is `coefficients`, shape (frame, mode)."""
        leading = coefficients[:, : self.peak_forms.shape[1]].astype(np.float32)
        products = leading @ np.hstack(list(self.peak_forms))
        squared_peak = np.vecdot(products.reshape(len(leading), *self.peak_forms.shape[:2]), leading[:, None])
        return PeakScaling(self.base, self.excess, 1 / squared_peak.clip(min=1e-20))


def _choose_factors(
    mean: np.ndarray, peak_fraction: np.ndarray, samples: np.ndarray, truth: np.ndarray
) -> tuple[float, float]:
    """Return one field's base and excess. Only `samples`, (frame, sample, probe), is not (frame, probe)."""
    # Each frame is turned so that its extreme is a maximum.
    signs = np.where(mean.max(axis=1) >= -mean.min(axis=1), 1, -1).astype(np.float32)[:, None]
    deviations = (samples - mean[:, None]) * signs[..., None]
    mean = mean * signs
    truth = truth * signs
    columns = slice(MARGINAL_PROBE_COUNT)
    candidates = []
    for relative_excess in RELATIVE_EXCESSES:
        factor = 1 + relative_excess * peak_fraction
        # A geometric mean of 1 keeps the coverage over all points.
        base = np.exp(-np.log(factor).mean())
        scaled_samples = deviations * (base * factor)[:, None]
        scaled_samples += mean[:, None]
        extreme_ranks = (scaled_samples.max(axis=2) < truth.max(axis=1)[:, None]).sum(axis=1)
        ranks = (scaled_samples[..., columns] < truth[:, None, columns]).sum(axis=1)
        low_ranks = ranks[peak_fraction[:, columns] < 0.5]
        cost = _compute_coverage_error(extreme_ranks) + _compute_coverage_error(low_ranks)
        candidates.append((cost + MIN_IMPROVEMENT * (relative_excess > 0), base, base * relative_excess))
    _, base, excess = min(candidates)
    return float(base), float(excess)


def _compute_coverage_error(ranks: np.ndarray) -> float:
    """Return the ACE of the central intervals, from the ranks of the truth among `SAMPLE_COUNT` samples."""
    frequencies = np.bincount(ranks, minlength=SAMPLE_COUNT + 1) / max(len(ranks), 1)
    lower_half, upper_half = np.split(frequencies - 1 / len(frequencies), 2)
    return float(np.abs(np.cumsum(lower_half + upper_half[::-1])[:-1]).mean())
