"""Detection of faulty gauges by leave-one-out regression.

Traffic moves all gauges together. A faulty gauge disagrees with its prediction from the others, which still agree
among themselves.
"""

from dataclasses import dataclass, field
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray

from morfast.assessment.reference_model import MIN_GAUGES, ReferenceModel
from morfast.assessment.segmentation import (
    GaugeMask,
    Passages,
    compute_effective_sample_size,
    compute_noise_floor,
    find_available_gauges,
)

MIN_LOADED_PASSAGES = 3
"""Fewer passages give no usable standard error, so the gain is not tested."""
MIN_GAIN_Z_SCORE = 5.0
"""Every gauge is tested in every block, so a change of gain must exceed this many standard errors."""
RESIDUAL_BIAS_FRACTION = 0.5
"""Different traffic can bias a gauge's gain by this fraction of the relative residual of its prediction."""
MIN_NOISE_RATIO = 5.0
"""A gauge is noisy if its residual has grown by this factor, beyond any growth that the gauges share."""
MAX_HEALTHY_NOISE_RATIO = MIN_NOISE_RATIO / 2
"""A gauge is confirmed healthy only below this ratio. The hysteresis stops a marginal fault from toggling."""
MIN_SUSPECT_NOISE_RATIO = 2.0
"""Noise that has grown by this factor is no fault, but it biases the structural test, which omits that gauge."""
HEALTHY_GAIN_Z_SCORE = 2.0
"""A gauge is confirmed healthy if its change of gain, plus this many standard errors, is below the next limit."""
MAX_HEALTHY_GAIN_FRACTION = 0.75
"""That limit is this fraction of the smallest change of gain that could be a fault of the gauge."""
MIN_GROSS_GAIN_CHANGE = 0.5
"""A change of gain this large is always attributed to the gauge, and never to the structure."""

# Many gauges do not drift at once. The larger of these two limits applies to the faults that are not gross.
MAX_SIMULTANEOUS_DRIFTS = 2
GAUGES_PER_SIMULTANEOUS_DRIFT = 20


@dataclass(frozen=True)
class BlockFault:
    """The fault of one gauge in one block of time.

    Attributes:
        kind: The type of fault.
        gain: For a "gain" fault, the gauge's reading over its expected reading.
        test_statistic: The z-score of a change of gain, or the factor by which the noise has grown.
        onset_ns: When the fault began, which may be in the preceding block, or None if that is unknown.
    """

    kind: Literal["gain", "noise", "silent"]
    gain: float | None = None
    test_statistic: float | None = None
    onset_ns: int | None = None


@dataclass(frozen=True)
class ScreeningResult:
    """The outcome for the gauges of one block, by index. For any other gauge the test was inconclusive.

    Attributes:
        faults: The faulty gauges.
        healthy: The gauges that passed.
        suspect: The gauges whose noise has grown, but too little to be a fault.
    """

    faults: dict[int, BlockFault] = field(default_factory=dict)
    healthy: frozenset[int] = frozenset()
    suspect: frozenset[int] = frozenset()


@dataclass(frozen=True)
class LeaveOneOutRegression:
    """The regression of each gauge's readings on their prediction from the other gauges. Arrays have shape (gauge,).

    Attributes:
        gain: The least-squares slope.
        standard_error: The cluster-robust standard error of the slope, with passages as clusters.
        prediction_rms: The RMS of the prediction.
        residual_rms: The RMS of the regression's residual.
        effective_passages: The effective number of passages, weighted by the power of the prediction.
    """

    gain: NDArray
    standard_error: NDArray
    prediction_rms: NDArray
    residual_rms: NDArray
    effective_passages: NDArray

    @classmethod
    def fit(cls, readings: Passages, precision: NDArray) -> Self:
        """Fit the regression of every gauge.

        Args:
            readings: Passages with zero mean and no NaN.
            precision: The inverse covariance of the gauges, which defines the predictions, shape (gauge, gauge).

        Returns:
            The regressions.
        """
        prediction = predict_from_other_gauges(readings, precision)
        passage_square_sums = np.einsum("pfg,pfg->pg", prediction, prediction)
        square_sum = np.maximum(passage_square_sums.sum(axis=0), np.finfo(float).tiny)
        gain = np.einsum("pfg,pfg->g", prediction, readings) / square_sum
        residual = readings - gain * prediction
        passage_scores = np.einsum("pfg,pfg->pg", prediction, residual)
        return cls(
            gain=gain,
            standard_error=np.linalg.norm(passage_scores, axis=0) / square_sum,
            prediction_rms=np.sqrt(square_sum / (readings.shape[0] * readings.shape[1])),
            residual_rms=np.sqrt((residual**2).mean(axis=(0, 1))),
            effective_passages=compute_effective_sample_size(passage_square_sums),
        )

    @property
    def relative_residual(self) -> NDArray:
        """The RMS of the residual over that of the prediction."""
        return self.residual_rms / self.prediction_rms


def predict_from_other_gauges(readings: Passages, precision: NDArray) -> NDArray[np.float64]:
    """Compute each gauge's Gaussian conditional mean given the other gauges, with the shape of `readings`."""
    return (readings @ _compute_coefficients(precision).astype(np.float32)).astype(np.float64)


def _compute_coefficients(precision: NDArray) -> NDArray:
    """Compute the matrix whose columns each predict one gauge from the others."""
    return np.eye(len(precision)) - precision / precision.diagonal()


class GaugeFaultDetector:
    """Tests the gain and the noise of each gauge against the reference period, one block at a time.

    Args:
        reference: The model of the healthy structure.
        min_gain_change: The smallest relative change of gain that is a fault.
    """

    def __init__(self, reference: ReferenceModel, min_gain_change: float) -> None:
        self.reference = reference
        self.min_gain_change = min_gain_change
        self._reference_regressions: dict[bytes, LeaveOneOutRegression] = {}

    def screen_gauges(self, readings: Passages, gain_allowance: float = 0.0) -> ScreeningResult:
        """Screen one block by backward elimination, because a fault contaminates the predictions of other gauges.

        Args:
            readings: The block's passages.
            gain_allowance: The relative change of gain that the block's temperature could explain.
        """
        if len(readings) < MIN_LOADED_PASSAGES:
            return ScreeningResult()
        gauges = self.reference.gauges & find_available_gauges(readings)
        with np.errstate(divide="ignore", invalid="ignore"):
            floor_ratio = np.nan_to_num(compute_noise_floor(readings) / self.reference.noise_floor, nan=1)
        faults: dict[int, BlockFault] = {}
        final_result = ScreeningResult()
        while gauges.sum() >= MIN_GAUGES:
            loaded = self.reference.select_loaded_passages(readings, gauges)
            if len(loaded) < MIN_LOADED_PASSAGES:
                break
            result = self._test_gauges(loaded, gauges, floor_ratio[gauges], gain_allowance)
            if not result.faults:
                final_result = result
                break
            faults |= result.faults
            gauges[list(result.faults)] = False

        drifting = {
            gauge
            for gauge, fault in faults.items()
            if fault.gain is not None and abs(fault.gain - 1) < MIN_GROSS_GAIN_CHANGE
        }
        # A change of many gauges stays in the readings, so that the structural test can detect it.
        if len(drifting) > max(MAX_SIMULTANEOUS_DRIFTS, len(gauges) // GAUGES_PER_SIMULTANEOUS_DRIFT):
            return ScreeningResult({gauge: fault for gauge, fault in faults.items() if gauge not in drifting})
        return ScreeningResult(faults, final_result.healthy, final_result.suspect)

    def locate_onset(self, readings: Passages, faults: dict[int, BlockFault], gauge: int) -> int | None:
        """Find the passage at which a gauge's fault began, by maximising the likelihood ratio of those after it.

        Args:
            readings: The passages of the block in which the fault was detected, after those of the preceding block.
            faults: The faults of that block.
            gauge: The gauge, which has a "gain" or a "noise" fault.

        Returns:
            An index into `readings`, or None if too few passages are complete.
        """
        gauges = self.reference.gauges & find_available_gauges(readings)
        gauges[list(faults)] = False
        gauges[gauge] = True
        (passage_indices,) = np.nonzero(np.isfinite(readings[..., gauges]).all(axis=(1, 2)))
        if len(passage_indices) < MIN_LOADED_PASSAGES:
            return None
        passages = readings[passage_indices][..., gauges]
        passages = passages - passages.mean(axis=1, keepdims=True)
        precision = self.reference.compute_precision(gauges)
        reference = self._get_reference_regression(gauges, precision)
        column = np.count_nonzero(gauges[:gauge])
        expected = reference.gain[column] * predict_from_other_gauges(passages, precision)[..., column]
        healthy_error = np.square(passages[..., column] - expected).mean(axis=1)
        fault = faults[gauge]
        if fault.gain is None:
            # The geometric mean of the old and the new variance separates them.
            faulty_error = (fault.test_statistic or MIN_NOISE_RATIO) * reference.residual_rms[column] ** 2
        else:
            faulty_error = np.square(passages[..., column] - fault.gain * expected).mean(axis=1)
        evidence_from_onset = np.cumsum((healthy_error - faulty_error)[::-1])[::-1]
        return int(passage_indices[evidence_from_onset.argmax()])

    def _test_gauges(
        self, loaded: Passages, gauges: GaugeMask, floor_ratio: NDArray, gain_allowance: float
    ) -> ScreeningResult:
        """Return the fault of the most anomalous gauge if it has one, and otherwise the healthy gauges."""
        precision = self.reference.compute_precision(gauges)
        reference = self._get_reference_regression(gauges, precision)
        current = LeaveOneOutRegression.fit(loaded, precision)

        gain = current.gain / reference.gain
        gain_change = np.abs(gain - 1)
        standard_error = np.hypot(current.standard_error, reference.standard_error)
        traffic_bias = RESIDUAL_BIAS_FRACTION * np.maximum(current.relative_residual, reference.relative_residual)
        uncertainty = np.hypot(MIN_GAIN_Z_SCORE * standard_error, traffic_bias)
        # Noise in the prediction attenuates the slope, the more so the less the block's loads reach the gauge.
        noise_variance = self.reference.noise_floor[gauges] ** 2 @ _compute_coefficients(precision) ** 2
        noise_variance = np.fmin(noise_variance, reference.residual_rms**2)
        attenuation = noise_variance / current.prediction_rms**2
        # Conversely, the slope of a reference with weak loads is too low, and stronger loads raise it.
        lost_attenuation = np.maximum(noise_variance / reference.prediction_rms**2 - attenuation, 0)
        uncertainty += attenuation + np.abs(gain) * lost_attenuation
        is_testable = current.effective_passages >= MIN_LOADED_PASSAGES
        has_gain_fault = is_testable & (gain_change > np.maximum(self.min_gain_change, uncertainty + gain_allowance))

        # Heavier traffic increases the residual of every gauge, so the threshold scales with the median ratio.
        noise_ratio = current.residual_rms / reference.residual_rms
        excess_residual = noise_ratio / max(1, np.median(noise_ratio))
        # One noisy gauge also increases the residuals of its neighbours, but not their noise floors.
        gauge_noise_ratio = np.minimum(noise_ratio, floor_ratio)
        excess_noise = gauge_noise_ratio / max(1, np.median(gauge_noise_ratio))
        is_noisy = np.maximum(excess_residual, excess_noise) > MIN_NOISE_RATIO
        # A gauge that the others predict poorly has a large residual already, which hides most of a rise in its noise.
        has_raised_floor = floor_ratio / max(1, np.median(floor_ratio)) > MIN_NOISE_RATIO
        is_noisy |= has_raised_floor & (excess_noise > MIN_SUSPECT_NOISE_RATIO)
        is_noisy &= current.residual_rms > self.min_gain_change * current.prediction_rms
        is_suspect = excess_noise > MIN_SUSPECT_NOISE_RATIO

        # Both terms are RMS errors in units of the reference residual, so they add in quadrature.
        gain_error = gain_change * current.prediction_rms / reference.residual_rms
        worst = int(np.argmax(np.hypot(gain_error * is_testable, noise_ratio * is_noisy)))
        gauge_indices = np.flatnonzero(gauges)
        if has_gain_fault[worst]:
            z_score = gain_change[worst] / standard_error[worst]
            fault = BlockFault("gain", float(f"{gain[worst]:.3g}"), float(f"{z_score:.3g}"))
            return ScreeningResult({int(gauge_indices[worst]): fault})
        if is_noisy.any():
            noisiest = int(np.argmax(gauge_noise_ratio * noise_ratio * is_noisy))
            fault = BlockFault("noise", test_statistic=float(f"{noise_ratio[noisiest]:.3g}"))
            return ScreeningResult({int(gauge_indices[noisiest]): fault})

        min_uncertainty = np.hypot(
            MIN_GAIN_Z_SCORE * reference.standard_error, RESIDUAL_BIAS_FRACTION * reference.relative_residual
        )
        max_healthy_change = MAX_HEALTHY_GAIN_FRACTION * np.maximum(self.min_gain_change, min_uncertainty)
        has_nominal_gain = gain_change + HEALTHY_GAIN_Z_SCORE * current.standard_error < max_healthy_change
        is_healthy = is_testable & has_nominal_gain & (noise_ratio < MAX_HEALTHY_NOISE_RATIO)
        return ScreeningResult(
            healthy=frozenset(gauge_indices[is_healthy].tolist()), suspect=frozenset(gauge_indices[is_suspect].tolist())
        )

    def _get_reference_regression(self, gauges: GaugeMask, precision: NDArray) -> LeaveOneOutRegression:
        key = gauges.tobytes()
        if key not in self._reference_regressions:
            self._reference_regressions[key] = LeaveOneOutRegression.fit(
                self.reference.passages[..., gauges], precision
            )
        return self._reference_regressions[key]
