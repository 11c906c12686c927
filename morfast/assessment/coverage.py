"""Empirical coverage of the credible intervals, from predictions of gauges and the readings of those gauges.

The statistics are additive sums, stored with shape (gauge, subset, sum). The subsets are all frames and the loaded
frames. The sums are the count, the squared errors, the squared readings, and the count inside each level's interval.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from morfast.assessment.findings import CoverageAssessment, GaugeComparison, PredictionScore
from morfast.periods import LATEST, Period

STANDARD_LEVELS = (0.5, 0.9, 0.95)
"""The nominal coverages that are always scored, besides the configured one."""
LOADED_FRACTION = 0.1
"""Most frames are unloaded and easy to cover, so this fraction with the largest predictions is also scored alone."""
MIN_SAMPLES = 100
"""A comparison with fewer readings does not contribute to the verdict."""
RECENT_DAY_COUNT = 7
"""An open-ended period is judged on its last days, so that neither old faults nor old successes decide."""

# Frames are strongly correlated, so these are engineering tolerances and not bounds on the sampling error.
MAX_SHORTFALL = 0.1
MAX_LOADED_SHORTFALL = 0.2

MIN_LOADED_ERROR = 0.05
"""A shortfall under the largest loads counts only above this relative error. Gauges with little noise miss narrow
intervals by their ordinary errors of calibration, and by ordinary differences between structure and model."""

# These are the stored indices of the subsets and of the sums.
_ALL_FRAMES = 0
_LOADED_FRAMES = 1
_SUBSET_COUNT = 2
_SAMPLE_COUNT = 0
_SQUARED_ERROR = 1
_SQUARED_READING = 2
_FIRST_LEVEL = 3


def list_coverage_levels(level: float) -> list[float]:
    """List the standard levels and `level`, in ascending order."""
    return sorted({*STANDARD_LEVELS, level})


def compute_half_widths(std: NDArray, levels: Sequence[float]) -> NDArray:
    """Compute the half-widths of the central intervals of normal distributions.

    Args:
        std: The standard deviations, of any shape.
        levels: The nominal coverages.

    Returns:
        The half-widths, shape (level, *std.shape).
    """
    z_scores = ndtri((1 + np.asarray(levels)) / 2).astype(std.dtype)
    return np.multiply.outer(z_scores, std)


def compute_coverage_statistics(
    measured: NDArray, mean: NDArray, lower_width: NDArray, upper_width: NDArray
) -> NDArray[np.float64]:
    """Compute the additive statistics of predictions against readings.

    Args:
        measured: The readings, shape (time, gauge). NaN is missing.
        mean: The predictions, shape (time, gauge).
        lower_width: The distance from `mean` to each interval's lower bound, shape (level, time, gauge).
        upper_width: The distance from `mean` to each interval's upper bound, shape (level, time, gauge).

    Returns:
        The statistics, shape (gauge, subset, sum).
    """
    error = measured - mean
    is_valid = np.isfinite(error)
    magnitude = np.where(is_valid, np.abs(mean), 0)
    is_loaded = is_valid & (magnitude >= np.quantile(magnitude, 1 - LOADED_FRACTION, axis=0))
    is_inside = (-lower_width <= error) & (error <= upper_width)
    terms = [is_valid, error**2, measured**2, *is_inside]
    sums = [[np.sum(term, axis=0, where=mask, dtype=np.float64) for term in terms] for mask in (is_valid, is_loaded)]
    return np.moveaxis(np.array(sums), -1, 0)


def create_empty_statistics(gauge_count: int, levels: Sequence[float]) -> NDArray[np.float64]:
    """Create the statistics of no frames.

    Args:
        gauge_count: The number of gauges.
        levels: The nominal coverages.

    Returns:
        Zeros, shape (gauge, subset, sum).
    """
    return np.zeros((gauge_count, _SUBSET_COUNT, _FIRST_LEVEL + len(levels)))


def summarise_coverage(days: dict[str, NDArray], gauges: Sequence[str], level: float) -> GaugeComparison | None:
    """Score the predictions overall, by gauge and by day.

    Args:
        days: The statistics of each day by ISO date, shape (gauge, subset, sum).
        gauges: The gauge names.
        level: The configured nominal coverage.

    Returns:
        The scores of the gauges and days that have readings, or None if none has.
    """
    days = {day: sums for day, sums in days.items() if sums[:, _ALL_FRAMES, _SAMPLE_COUNT].any()}
    if not days:
        return None
    sums_by_gauge = np.sum(list(days.values()), axis=0)
    return GaugeComparison(
        overall=_compute_score(sums_by_gauge.sum(axis=0), level),
        gauges={
            gauge: _compute_score(sums, level)
            for gauge, sums in zip(gauges, sums_by_gauge, strict=True)
            if sums[_ALL_FRAMES, _SAMPLE_COUNT]
        },
        days={day: _compute_score(days[day].sum(axis=0), level) for day in sorted(days)},
    )


def evaluate_coverage(
    level: float, checks: GaugeComparison | None, leave_one_out: GaugeComparison | None
) -> CoverageAssessment:
    """Evaluate whether the intervals are calibrated. They fail if either comparison shows undercoverage.

    Args:
        level: The configured nominal coverage.
        checks: The scores at the check gauges.
        leave_one_out: The scores at each sensor, predicted from the other sensors.

    Returns:
        The verdict, with its explanation.
    """
    comparisons = {"at the check gauges": checks, "at each gauge, predicted from the others": leave_one_out}
    scores = {
        label: comparison.overall
        for label, comparison in comparisons.items()
        if comparison and comparison.overall.samples >= MIN_SAMPLES
    }
    if not scores:
        return CoverageAssessment(level, checks=checks, leave_one_out=leave_one_out)
    descriptions = [_describe_coverage(score, level, label) for label, score in scores.items()]
    text = f"The {level * 100:g}% interval held {' and '.join(descriptions)}."
    if any(_is_undercovered(score, level) for score in scores.values()):
        return CoverageAssessment(level, "fails", f"The intervals are too narrow here. {text}", checks, leave_one_out)
    # The intervals are too wide if even the 50% interval reaches the nominal coverage.
    if level > 0.5 and all(score.coverage[0.5] > level for score in scores.values()):
        text = f"The intervals are wider than they need be. {text}"
        return CoverageAssessment(level, "too wide", text, checks, leave_one_out)
    return CoverageAssessment(level, "holds", text, checks, leave_one_out)


def evaluate_recent_coverage(assessment: CoverageAssessment) -> CoverageAssessment:
    """Return `assessment` with the verdict and text of its last days, unless those have too few readings."""
    days = _list_days(assessment)
    if not days or days[0] > _subtract_look_back(days[-1]):
        return assessment
    recent = _evaluate_days_until(assessment, days[-1])
    if recent.verdict == "not evaluated":
        return assessment
    return replace(assessment, verdict=recent.verdict, text=f"In the last {RECENT_DAY_COUNT} days: {recent.text}")


def find_undercovered_periods(assessment: CoverageAssessment) -> list[Period]:
    """Find the runs of UTC days on which the recent coverage failed. One that persists ends at `LATEST`."""
    periods: list[Period] = []
    for day in _list_days(assessment):
        day_start_ns = int(np.datetime64(day, "ns").view(np.int64))
        verdict = _evaluate_days_until(assessment, day).verdict
        is_open = bool(periods) and periods[-1].end == LATEST
        if verdict == "fails" and not is_open:
            periods.append(Period(start=day_start_ns))
        elif verdict in ("holds", "too wide") and is_open:
            periods[-1] = Period(periods[-1].start, day_start_ns)
    return periods


def _list_days(assessment: CoverageAssessment) -> list[str]:
    comparisons = filter(None, (assessment.checks, assessment.leave_one_out))
    return sorted({day for comparison in comparisons for day in comparison.days})


def _subtract_look_back(day: str) -> str:
    return str(np.datetime64(day) - np.timedelta64(RECENT_DAY_COUNT, "D"))


def _evaluate_days_until(assessment: CoverageAssessment, last_day: str) -> CoverageAssessment:
    days = [str(day) for day in np.datetime64(last_day) - np.arange(RECENT_DAY_COUNT).astype("timedelta64[D]")]
    checks = _pool_days(assessment.checks, days)
    return evaluate_coverage(assessment.level, checks, _pool_days(assessment.leave_one_out, days))


def _pool_days(comparison: GaugeComparison | None, days: Sequence[str]) -> GaugeComparison | None:
    """Return `comparison` with the overall coverage of only these days, or None if they have no readings."""
    scores = [comparison.days[day] for day in days if day in comparison.days] if comparison else []
    if comparison is None or not scores:
        return None
    sample_counts = [score.samples for score in scores]

    def compute_mean(values: Iterable[float | None]) -> float | None:
        pairs = [(value, count) for value, count in zip(values, sample_counts, strict=True) if value is not None]
        return sum(value * count for value, count in pairs) / sum(count for _, count in pairs) if pairs else None

    overall = replace(
        comparison.overall,
        samples=sum(sample_counts),
        coverage={
            level: float(np.average([score.coverage[level] for score in scores], weights=sample_counts))
            for level in comparison.overall.coverage
        },
        loaded_coverage=compute_mean(score.loaded_coverage for score in scores),
        loaded_error=compute_mean(score.loaded_error for score in scores),
    )
    return replace(comparison, overall=overall)


def _compute_score(sums: NDArray, level: float) -> PredictionScore:
    """Compute the score of statistics with shape (subset, sum)."""
    levels = list_coverage_levels(level)
    all_sums = sums[_ALL_FRAMES].tolist()
    loaded_sums = sums[_LOADED_FRAMES].tolist()
    coverage = {
        nominal: inside_count / all_sums[_SAMPLE_COUNT]
        for nominal, inside_count in zip(levels, all_sums[_FIRST_LEVEL:], strict=True)
    }
    score = PredictionScore(int(all_sums[_SAMPLE_COUNT]), _compute_relative_error(all_sums), coverage)
    if not loaded_sums[_SAMPLE_COUNT]:
        return score
    loaded_coverage = loaded_sums[_FIRST_LEVEL + levels.index(level)] / loaded_sums[_SAMPLE_COUNT]
    return replace(score, loaded_coverage=loaded_coverage, loaded_error=_compute_relative_error(loaded_sums))


def _compute_relative_error(sums: Sequence[float]) -> float:
    return (sums[_SQUARED_ERROR] / sums[_SQUARED_READING]) ** 0.5 if sums[_SQUARED_READING] else np.inf


def _describe_coverage(score: PredictionScore, level: float, label: str) -> str:
    text = f"{score.coverage[level]:.0%} of the readings {label}"
    if score.loaded_coverage is not None:
        text += f" ({score.loaded_coverage:.0%} under the largest loads)"
    return text


def _is_undercovered(score: PredictionScore, level: float) -> bool:
    if score.coverage[level] < level - MAX_SHORTFALL:
        return True
    if score.loaded_coverage is None or score.loaded_error is None:
        return False
    return score.loaded_coverage < level - MAX_LOADED_SHORTFALL and score.loaded_error > MIN_LOADED_ERROR
