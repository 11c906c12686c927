"""The environmental model of every channel, and its prediction.

    expected = Σ coefficient × column
    std²     = error² + coefficients² + allowance²

The error is that of held-out blocks, and the coefficients' part is their block jackknife. The allowance is for what
the reference cannot show: ambiguous terms, other conditions, frost, missing history, and drift.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from morfast.periods import DAY, HOUR
from morfast.trends.environment import EnvironmentInput, InputSeries
from morfast.trends.shared_factors import SharedFactors
from morfast.trends.terms import FROST_CELSIUS, FULL_CYCLE_NS, Term, TermKind, build_design, compute_coldest_celsius

DAILY_CYCLE_NS = 40 * HOUR
"""A shorter reference is young: its held-out blocks have not seen the daily cycle."""

AMBIGUOUS_TERM_PROBABILITY = 0.25
SLOPE_ERROR = 0.1
"""The relative standard deviation of a sensitivity just outside the reference range."""
YOUNG_SLOPE_ERROR = 0.3
SLOPE_ERROR_GROWTH = 0.25
"""`SLOPE_ERROR` grows by this fraction for each reference range of distance, until it has doubled."""
FROST_SENSITIVITY_RATIO = 4.0
"""Frozen asphalt and ballast respond many times more strongly to each kelvin than they do above freezing."""

DRIFT_RATE = 0.5
"""A steady drift of this many slow errors in each reference duration could have gone unnoticed in the reference."""
SEASON_CURVATURE = 1.0
MAX_SEASON_HORIZON_NS = 120 * DAY
DAY_CURVATURE = 3.0
MAX_DAY_HORIZON_NS = 12 * HOUR
"""A reference that lies on the turning point of a cycle sees little of it, so the allowance grows quadratically, by
the curvatures above, until the cycle has turned again."""
CREEP_ERROR = 0.2
"""The relative standard deviation of a creep rate that may be seasonal. A full year reduces it to a third."""


class ChannelStatistics(NamedTuple):
    """The calibration of each channel. Every array has shape (channel,), and is NaN for a channel with no model.

    Attributes:
        start_ns: The time of the first reference row.
        end_ns: The time of the last reference row.
        error_std: The root mean square of the held-out errors.
        forward_std: That of fits on earlier blocks only, which is the least `std` outside the reference.
        frost_std: That of the held-out rows with frost, or `error_std` if that is larger.
        daily_std: The root mean square of their daily means.
        intraday_std: Their standard deviation within a day.
        difference_std: The root mean square of their change over `JUMP_ROW_COUNT` rows.
        slow_std: The root mean square of their block means, without the share of white noise.
        shared_std: The standard deviation of the part that the shared factors explain.
        degrees_of_freedom: The effective number of independent days behind `daily_std`.
        min_change: The smallest change that counts.
    """

    start_ns: np.ndarray
    end_ns: np.ndarray
    error_std: np.ndarray
    forward_std: np.ndarray
    frost_std: np.ndarray
    daily_std: np.ndarray
    intraday_std: np.ndarray
    difference_std: np.ndarray
    slow_std: np.ndarray
    shared_std: np.ndarray
    degrees_of_freedom: np.ndarray
    min_change: np.ndarray


class Prediction(NamedTuple):
    """Every array has shape (time, channel). `expected` is NaN where the model or one of its inputs is missing.

    Attributes:
        expected: The prediction.
        environmental: The prediction without creep and shared factors.
        driven: The part of the prediction that the inputs cause.
        std: The predictive standard deviation.
        environmental_std: The standard deviation of an observation about `environmental`.
        coefficient_std: The part of `std` that is due to the coefficients.
        allowance_std: The part of `std` that allows for what the reference cannot show.
        frost_std: The part of `allowance_std` that is due to frost.
    """

    expected: np.ndarray
    environmental: np.ndarray
    driven: np.ndarray
    std: np.ndarray
    environmental_std: np.ndarray
    coefficient_std: np.ndarray
    allowance_std: np.ndarray
    frost_std: np.ndarray


@dataclass(frozen=True)
class TrendModel:
    """The fitted regressions of all structural channels on common inputs.

    Attributes:
        channels: The structural channels.
        inputs: The environment channels that it reads, or else the shared factors.
        factors: The shared factors, if they are the inputs.
        terms: The terms of the design matrix.
        column_means: The reference mean of each column, shape (column,). That of the constant is zero.
        column_stds: The reference standard deviation of each column, shape (column,).
        coefficients: The coefficients of the standardised columns, shape (column, channel).
        deviations: Their jackknife deviations, shape (block, column, channel).
        form_deviations: The effect on them of the ambiguous terms, shape (column, channel).
        sensitivities: The magnitude of the response to one unit of each input, shape (input, channel).
        input_ranges: The lowest and the highest input that each channel has seen, shape (2, input, channel).
        main_inputs: The environment channel that explains each channel best, or "".
        statistics: The calibration of each channel.
    """

    channels: list[str]
    inputs: list[EnvironmentInput]
    factors: SharedFactors | None
    terms: list[Term]
    column_means: np.ndarray
    column_stds: np.ndarray
    coefficients: np.ndarray
    deviations: np.ndarray
    form_deviations: np.ndarray
    sensitivities: np.ndarray
    input_ranges: np.ndarray
    main_inputs: list[str]
    statistics: ChannelStatistics

    @property
    def durations_ns(self) -> np.ndarray:
        """The duration of each channel's reference."""
        return self.statistics.end_ns - self.statistics.start_ns

    @property
    def is_young(self) -> np.ndarray:
        """Whether each channel's reference is too short to have seen the daily cycle."""
        return self.durations_ns < DAILY_CYCLE_NS

    @property
    def has_environment(self) -> bool:
        """Whether the model reads an environment channel."""
        return any(item.channel for item in self.inputs)

    @property
    def has_thermometer(self) -> bool:
        """Whether one of its inputs is a thermometer."""
        return any(item.celsius for item in self.inputs)

    def predict(self, times_ns: np.ndarray, series: Sequence[InputSeries]) -> Prediction:
        """Predict every channel.

        Args:
            times_ns: The time of each row.
            series: The values of each of `inputs`.
        """
        design = build_design(self.terms, self.inputs, series, times_ns)
        is_unknown = np.isnan(design.matrix) @ (self.coefficients != 0) | np.isnan(self.statistics.error_std)
        matrix = np.nan_to_num((design.matrix - self.column_means) / self.column_stds)
        column_terms = [self.terms[index] for index in design.term_indices]
        is_creep = np.array([term.kind == TermKind.CREEP for term in column_terms])
        is_driven = np.array([term.input_index >= 0 for term in column_terms])

        expected = np.where(is_unknown, np.nan, matrix @ self.coefficients)
        creep = (matrix * is_creep) @ self.coefficients
        driven = (matrix * is_driven) @ self.coefficients
        environmental = expected - creep - (driven if self.factors else 0)

        statistics = self.statistics
        horizons_ns = np.maximum(times_ns[:, None] - statistics.end_ns, statistics.start_ns - times_ns[:, None]).clip(0)
        creep_error = np.where(self.durations_ns < FULL_CYCLE_NS, CREEP_ERROR, CREEP_ERROR / 3)
        frost_variance = self._compute_frost_variance(series, len(times_ns))
        allowance_variance = (
            frost_variance
            + self._compute_input_variance(series, len(times_ns))
            + AMBIGUOUS_TERM_PROBABILITY * (matrix @ self.form_deviations) ** 2
            + design.unknown_fraction**2 @ self.coefficients**2
            + (creep_error * creep * (horizons_ns > 0)) ** 2
            + (statistics.slow_std * self._compute_drift_factor(horizons_ns)) ** 2
        )
        coefficient_variance = np.sum((matrix @ self.deviations) ** 2, axis=0)
        # The daily error is estimated from few days, so it has Student's variance, which is larger by 2 / (ν − 2).
        error_variance = statistics.error_std**2 + statistics.daily_std**2 * 2 / (statistics.degrees_of_freedom - 2)
        variance = error_variance + coefficient_variance + allowance_variance
        std = np.where(is_unknown, np.nan, np.maximum(np.sqrt(variance), (horizons_ns > 0) * statistics.forward_std))
        # Shared factors and creep may be thermal or instrumental, so they count as error where they are left out.
        left_out_variance = (expected - environmental) ** 2 + statistics.shared_std**2
        return Prediction(
            expected=expected,
            environmental=environmental,
            driven=driven,
            std=std,
            environmental_std=np.sqrt(std**2 + left_out_variance),
            coefficient_std=np.sqrt(coefficient_variance),
            allowance_std=np.sqrt(allowance_variance),
            frost_std=np.sqrt(frost_variance),
        )

    def _compute_input_variance(self, series: Sequence[InputSeries], row_count: int) -> np.ndarray:
        """Return the variance that is due to inputs outside the reference range, and to substitutes."""
        variance = np.zeros((row_count, len(self.channels)))
        slope_error = np.where(self.is_young, YOUNG_SLOPE_ERROR, SLOPE_ERROR)
        for index, (item, values) in enumerate(zip(self.inputs, series, strict=True)):
            lowest, highest = self.input_ranges[:, index]
            distance = np.fmax(np.maximum(lowest - values.value[:, None], values.value[:, None] - highest), 0)
            growth = np.minimum(1 + SLOPE_ERROR_GROWTH * distance / (item.maximum - item.minimum), 2)
            input_variance = (slope_error * growth * distance) ** 2 + values.error_std[:, None] ** 2
            variance += input_variance * self.sensitivities[index] ** 2
        return variance

    def _compute_frost_variance(self, series: Sequence[InputSeries], row_count: int) -> np.ndarray:
        """Return the variance that frost adds: that of the reference's frost, and more where it is colder."""
        variance = np.zeros((row_count, len(self.channels)))
        statistics = self.statistics
        for index, (item, values) in enumerate(zip(self.inputs, series, strict=True)):
            coldest = compute_coldest_celsius(item, values)[:, None]
            if item.celsius is None or not (coldest < FROST_CELSIUS).any():
                continue
            seen_celsius = item.celsius.factor * self.input_ranges[0, index] + item.celsius.offset
            # The coldest readings are brief, so a frost counts as seen only if it was this margin deeper.
            depth = np.fmax(np.minimum(seen_celsius + 2 * FROST_CELSIUS, FROST_CELSIUS) - coldest, 0)
            std_per_kelvin = FROST_SENSITIVITY_RATIO * self.sensitivities[index] / item.celsius.factor
            seen_variance = (coldest < FROST_CELSIUS) * (statistics.frost_std**2 - statistics.error_std**2)
            unseen_variance = depth**2 * (std_per_kelvin**2 + statistics.error_std**2)
            variance = np.maximum(variance, seen_variance + unseen_variance)
        return variance

    def _compute_drift_factor(self, horizons_ns: np.ndarray) -> np.ndarray:
        """Return the drift that the reference cannot rule out, in units of `slow_std`."""
        durations_ns = self.durations_ns
        ratio = horizons_ns / durations_ns
        day_ratio = np.minimum(horizons_ns, MAX_DAY_HORIZON_NS) / durations_ns
        factor = np.sqrt(ratio + (DRIFT_RATE * ratio) ** 2) + self.is_young * DAY_CURVATURE * (day_ratio + day_ratio**2)
        if not self.has_thermometer:
            season_ratio = np.minimum(horizons_ns, MAX_SEASON_HORIZON_NS) / durations_ns
            factor += (durations_ns < FULL_CYCLE_NS) * SEASON_CURVATURE * season_ratio**2
        return factor
