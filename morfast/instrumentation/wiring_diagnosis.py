"""Diagnosis of wiring faults at commissioning, from the correlations between gauges.

The source predicts how the gauges covary under load. A sign error, a unit error or a swapped cable changes that
covariance, and the matching correction restores it. A fault is reported only if its correction is large relative to
the remaining residual, so different traffic or a moderately inaccurate model produces no report.
"""

from typing import Literal, NamedTuple

import numpy as np

from morfast.instrumentation.wiring_likelihood import MIN_CORRELATION, TINY, WiringHypothesis, WiringLikelihood

RELATIVE_MODEL_ERROR = 0.1
"""The fraction of its signal by which a healthy gauge may differ from the model."""
SIGNAL_FLOOR = 0.3
"""A gauge's model error is at least that of a gauge with this fraction of the RMS signal of its kind."""
MIN_AMPLITUDE_RATIO = 1 / 100
MAX_AMPLITUDE_RATIO = 30.0
"""No traffic takes a gauge's amplitude outside these ratios to the source, or to the other gauges."""
MIN_MEAN_TO_RMS = 0.7
"""Above this ratio, the loads have a dominant direction."""
MIN_PREDICTED_SIGNAL_TO_RESIDUAL = 16
"""A gauge's slope is evaluated only if the power of its prediction exceeds that of the residuals by this factor."""
MIN_SLOPE = 0.2
MAX_SLOPE = 5
MIN_CORRELATION_FOR_GAIN_FAULT = 0.9


class WiringFault(NamedTuple):
    """One diagnosed fault.

    Attributes:
        kind: A reversed sign, a wrong scale factor, two swapped columns, or ("unresponsive") no response to load.
        gauges: The indices of the affected gauges: two for a swap, and else one.
        factor: For a wrong scale factor, the ratio of the readings to the true values.
    """

    kind: Literal["sign", "factor", "swap", "unresponsive"]
    gauges: tuple[int, ...]
    factor: float = 1.0


class WiringDiagnosis(NamedTuple):
    """The result of `diagnose_wiring`.

    Attributes:
        faults: The faults, in order of gauge.
        confirmed: Whether the other gauges predict each gauge. Where false, a sign error or swap is undetectable.
    """

    faults: list[WiringFault]
    confirmed: np.ndarray


class _RawMoments(NamedTuple):
    first: np.ndarray  # (gauge,)
    second: np.ndarray  # (gauge, gauge), about zero


class _UnitErrors(NamedTuple):
    gains: np.ndarray  # (gauge,): a power of 1000
    load_scale: float  # The amplitude of the observed loads relative to those of the source.


def diagnose_wiring(
    modelled: np.ndarray, readings: np.ndarray, noise: np.ndarray, kinds: np.ndarray
) -> WiringDiagnosis:
    """Find the sign errors, unit errors, swaps and unresponsive gauges that best explain the readings.

    Args:
        modelled: The source's noise-free readings relative to the unloaded state, shape (event, gauge).
        readings: The logged readings relative to the unloaded state, in the same units, shape (frame, gauge).
        noise: Each gauge's noise standard deviation, or NaN if it is unknown.
        kinds: A label for each gauge. Gauges with the same label have comparable amplitudes.
    """
    source = _add_model_error(_compute_weighted_moments(modelled), kinds)
    observed = _compute_weighted_moments(readings)
    stated_variance = np.nan_to_num(noise) ** 2
    gains, load_scale = _detect_unit_errors(source.second.diagonal(), observed.second.diagonal(), stated_variance)
    # The noise is capped, because a stated value far above the gauge's signal would hide every fault.
    noise_variance = np.fmin(stated_variance, observed.second.diagonal() / gains**2 / 4)
    likelihood = WiringLikelihood(observed.second, load_scale**2 * source.second + np.diag(noise_variance))
    hypothesis = likelihood.find_best_hypothesis(WiringHypothesis(np.arange(len(gains)), gains))

    # Second moments do not change if every sign is flipped, so the means decide, or else the majority of gauges.
    corrected = _RawMoments(
        observed.first[hypothesis.columns] / hypothesis.gains, hypothesis.correct_moments(observed.second)
    )
    direction = _compare_load_directions(source, corrected)
    if direction < 0 or (direction == 0 and np.mean(hypothesis.gains < 0) > 0.5):
        hypothesis = hypothesis.flip_signs(np.arange(len(gains)))
    return _classify_faults(likelihood, hypothesis)


def _compute_weighted_moments(values: np.ndarray) -> _RawMoments:
    """Compute moments in which unloaded frames have no weight, and all heavily loaded frames contribute equally."""
    power = (values**2 / (np.mean(values**2, axis=0) + TINY)).mean(axis=1) + 1e-30
    weights = power / (power + np.average(power, weights=power) / 4) ** 2
    weights /= weights.sum()
    return _RawMoments(weights @ values, (values.T * weights) @ values)


def _add_model_error(moments: _RawMoments, kinds: np.ndarray) -> _RawMoments:
    power = moments.second.diagonal()
    kind_power = np.array([np.mean(power[kinds == kind]) for kind in kinds])
    error_variance = RELATIVE_MODEL_ERROR**2 * (power + SIGNAL_FLOOR**2 * kind_power) + TINY
    return _RawMoments(moments.first, moments.second + np.diag(error_variance))


def _detect_unit_errors(
    source_power: np.ndarray, observed_power: np.ndarray, noise_variance: np.ndarray
) -> _UnitErrors:
    """Attribute each implausible amplitude to the nearest power of 1000. The arguments are mean squares by gauge."""
    ratios = np.sqrt(np.maximum(observed_power, TINY) / source_power)
    is_plausible = (ratios > MIN_AMPLITUDE_RATIO) & (ratios < MAX_AMPLITUDE_RATIO)
    median_ratio = float(np.median(ratios[is_plausible])) if is_plausible.any() else 1.0
    is_too_small = ratios < MIN_AMPLITUDE_RATIO * median_ratio
    is_too_large = observed_power > MAX_AMPLITUDE_RATIO**2 * (median_ratio**2 * source_power + noise_variance)
    exponents = np.round(np.log10(ratios / median_ratio) / 3).clip(-4, 4)
    gains = np.where(is_too_small | is_too_large, 1000.0**exponents, 1.0)
    return _UnitErrors(gains, float(np.median(ratios / gains)))


def _compare_load_directions(source: _RawMoments, observed: _RawMoments) -> int:
    """Return 1 if the mean loads have the same direction, −1 if opposite, and 0 if either has no dominant one."""
    projection = source.first / source.second.diagonal()

    def compute_mean_to_rms(moments: _RawMoments) -> float:
        return projection @ moments.first / np.sqrt(projection @ moments.second @ projection + TINY)

    source_ratio = compute_mean_to_rms(source)
    observed_ratio = compute_mean_to_rms(observed)
    return int(np.sign(observed_ratio)) if min(source_ratio, abs(observed_ratio)) > MIN_MEAN_TO_RMS else 0


def _classify_faults(likelihood: WiringLikelihood, hypothesis: WiringHypothesis) -> WiringDiagnosis:
    agreement = likelihood.compute_agreement(hypothesis)
    is_consistent = agreement.correlation > MIN_CORRELATION
    # Readings that match no pattern of the model, such as pure noise, cannot show that a gauge reads too low.
    is_loaded = is_consistent.mean() >= 0.5
    can_detect_low_gain = is_loaded or np.median(np.abs(hypothesis.gains)) == 1
    min_predicted_power = MIN_PREDICTED_SIGNAL_TO_RESIDUAL * max(1, np.median(agreement.residual_power))
    faults = []
    for gauge, column in enumerate(hypothesis.columns.tolist()):
        # A pair is reported once. In a longer cycle, every gauge is reported.
        if gauge < column or (gauge > column and hypothesis.columns[column] != gauge):
            faults.append(WiringFault("swap", (gauge, column)))
        if hypothesis.gains[gauge] < 0:
            faults.append(WiringFault("sign", (gauge,)))
        unit_factor = abs(hypothesis.gains[gauge])
        slope = agreement.slope[gauge]
        is_predictable = is_loaded and agreement.predicted_power[gauge] > min_predicted_power
        is_proportional = agreement.correlation[gauge] > MIN_CORRELATION_FOR_GAIN_FAULT
        if is_predictable and not is_consistent[gauge] and abs(slope) < MIN_SLOPE:
            faults.append(WiringFault("unresponsive", (gauge,)))
        elif unit_factor > 1 or (unit_factor < 1 and can_detect_low_gain):
            faults.append(WiringFault("factor", (gauge,), unit_factor))
        elif is_predictable and is_proportional and not MIN_SLOPE < slope < MAX_SLOPE:
            faults.append(WiringFault("factor", (gauge,), float(f"{slope:.1g}")))
    # Reversing a gauge's sign would lower the log-likelihood by twice its predicted power.
    detection_threshold = likelihood.compute_threshold(hypothesis) * np.maximum(agreement.residual_power, 1)
    return WiringDiagnosis(faults, is_consistent & (2 * agreement.predicted_power > detection_threshold))
