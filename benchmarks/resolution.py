"""The estimated loss of peaks between samples, against the true loss: `python -m benchmarks.resolution [SEED]`."""

import sys

import numpy as np

from benchmarks import print_table
from morfast.assessment.rainflow import count_closed_cycles
from morfast.periods import SECOND
from morfast.signals.resolution import MAX_PEAK_LOSS, compute_required_rate, estimate_peak_loss, measure_peak_sharpness
from tests.fixtures.crossings import FINE_RATE_HZ, simulate_hotspot

DEFAULT_SEED = 1000
NOISE = 0.4
MINUTES = 240
CASES = (
    # The crossing time in seconds, the position in the span, the mode in Hz, and the rates in Hz.
    (10.0, 0.5, None, (0.25, 0.5, 1, 2)),
    (10.0, 0.1, None, (0.5, 1)),
    (3.0, 0.5, None, (1, 2, 5)),
    (1.5, 0.5, 3.5, (1, 2, 4, 5, 10, 20)),
)


def _compute_damage(stress: np.ndarray) -> float:
    """Compute the damage on an S-N curve of slope 3, up to a factor."""
    return float(np.sum(count_closed_cycles(stress).ranges ** 3))


def _evaluate_rate(stress: np.ndarray, rate_hz: float, seed: int) -> list[object]:
    samples = stress[:: round(FINE_RATE_HZ / rate_hz)]
    lorry_count = 2 * MINUTES
    sampled_peaks = [part.max() for part in np.array_split(samples, lorry_count)]
    true_loss = 1 - np.mean(sampled_peaks) / stress.reshape(lorry_count, -1).max(axis=1).mean()
    damage_loss = 1 - _compute_damage(samples) / _compute_damage(stress)

    step_ns = round(SECOND / rate_hz)
    noisy = samples + np.random.default_rng(seed).normal(0, NOISE, len(samples))
    loss = estimate_peak_loss([measure_peak_sharpness(np.arange(len(noisy)) * step_ns, noisy, step_ns, NOISE)]) or 0.0
    verdict = "passed" if loss <= MAX_PEAK_LOSS else f"needs {compute_required_rate(rate_hz, loss):g} Hz"
    return [f"{rate_hz:g} Hz", f"{true_loss:.0%}", f"{damage_loss:.0%}", f"{loss:.0%}", verdict]


def main() -> None:
    """Print the true and the estimated loss for each response and rate."""
    seed = int(sys.argv[1]) if len(sys.argv) > 1 else DEFAULT_SEED
    rows = []
    for crossing_seconds, position, mode_hz, rates_hz in CASES:
        stress = simulate_hotspot(crossing_seconds, position, mode_hz, MINUTES, seed)
        name = f"{crossing_seconds:g} s, at {position:g} of the span" + (f", {mode_hz:g} Hz mode" if mode_hz else "")
        rows += [[name, *_evaluate_rate(stress, rate_hz, seed)] for rate_hz in rates_hz]
    header = ["Crossing", "Rate", "Peak lost", "Damage lost", "Estimated loss", "Check"]
    print_table(f"A lorry of about 20 MPa every 30 s for {MINUTES} minutes, with noise of {NOISE} MPa", header, rows)


if __name__ == "__main__":
    main()
