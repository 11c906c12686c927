"""Fits and calibrates the model of every channel on a reference period."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from morfast.names import is_mode_name
from morfast.periods import DAY
from morfast.trends.environment import CelsiusScale, EnvironmentInput, InputSeries, compute_input_series, select_inputs
from morfast.trends.model import DAILY_CYCLE_NS, ChannelStatistics, TrendModel
from morfast.trends.regression import BLOCK_COUNT, MIN_ROW_COUNT, Regression, fit_regression
from morfast.trends.shared_factors import SharedFactors
from morfast.trends.terms import FROST_CELSIUS, MIN_REFERENCE_NS, build_design, compute_coldest_celsius, list_terms

JUMP_ROW_COUNT = 3
"""Averaging and the baseline's spline spread a jump over at most this number of rows."""
MIN_DAY_COUNT = 6
"""With fewer days, the scatter of the daily means is taken to be that of single rows."""
MIN_DAYS_PER_DEGREE = 3
"""A spell of weather lasts this number of days, however uncorrelated the errors of one reference happen to look."""
MIN_DEGREES_OF_FREEDOM = 5.0
"""Fewer would give a threshold that nothing passes. The allowances cover so short a reference instead."""
MAX_OUTLIER_FRACTION = 0.02
"""Outliers that are more frequent than this are part of normal life, such as sunshine, and count as error."""
MAX_FORWARD_ERROR_RATIO = 2.0
"""A larger forward error comes from conditions that only the later blocks hold, which the whole fit has seen."""
MIN_RELATIVE_ERROR = 0.003
"""No model is more exact than this fraction of a channel's standard deviation."""
CONSTANT_RELATIVE_ERROR = 0.01
"""A channel that never changed has an unknown resolution, which is taken to be this fraction of its reading."""
MIN_FREQUENCY_CHANGE = 0.01
"""The default smallest change of a tracked frequency, as a fraction. The mass of heavy traffic moves it by less."""
MIN_EXPLAINED_RATIO = 0.3
"""An input is named as a channel's main one only if its effect exceeds this fraction of the error."""


def fit_trend_model(
    responses: pd.DataFrame,
    environment: pd.DataFrame,
    thermometers: Mapping[str, CelsiusScale],
    min_changes: Mapping[str, float],
) -> TrendModel | None:
    """Fit the model of every channel.

    Args:
        responses: The observations of the structural channels in the reference period.
        environment: The observations of the environment channels, from `LOOK_BACK_NS` before it if there are any.
        thermometers: The scale of each environment channel that is a thermometer.
        min_changes: The smallest change that counts, for the channels that have one.

    Returns:
        The model of the channels that have at least `MIN_ROW_COUNT` rows, or None if there is none.
    """
    responses = responses.loc[:, responses.count() >= MIN_ROW_COUNT].dropna(how="all")
    if responses.empty:
        return None
    times_ns = responses.index.to_numpy()
    inputs, factors, series = _choose_inputs(responses, environment, thermometers)
    terms = list_terms(inputs, int(times_ns[-1] - times_ns[0]))
    design = build_design(terms, inputs, series, times_ns)
    is_complete = np.isfinite(design.matrix).all(axis=1)
    if is_complete.sum() < MIN_ROW_COUNT:
        return None
    column_means = design.matrix[is_complete].mean(axis=0)
    column_stds = design.matrix[is_complete].std(axis=0)
    # A column that is constant but for rounding must not be scaled up.
    column_stds[column_stds < 1e-9] = 1
    column_means[0] = 0
    matrix = (design.matrix - column_means) / column_stds

    has_frost = np.zeros(len(times_ns), bool)
    for item, values in zip(inputs, series, strict=True):
        has_frost |= compute_coldest_celsius(item, values) < FROST_CELSIUS
    input_values = np.reshape([values.value for values in series], (len(inputs), len(times_ns)))
    column_inputs = np.array([terms[index].input_index for index in design.term_indices])
    is_input_column = column_inputs[:, None] == np.arange(len(inputs))
    min_durations_ns = np.array([MIN_REFERENCE_NS[terms[index].kind] for index in design.term_indices])

    channels = list(responses.columns)
    coefficients = np.zeros((matrix.shape[1], len(channels)))
    deviations = np.zeros((BLOCK_COUNT, *coefficients.shape))
    form_deviations = np.zeros(coefficients.shape)
    sensitivities = np.zeros((len(inputs), len(channels)))
    input_ranges = np.zeros((2, *sensitivities.shape))
    main_inputs = [""] * len(channels)
    statistics = np.full((len(ChannelStatistics._fields), len(channels)), np.nan)
    for index, column in enumerate(np.ascontiguousarray(responses.to_numpy().T)):
        is_frequency = is_mode_name(channels[index])
        # What moves the gauges together may be damage, so it must not explain a frequency.
        ignores_factors = is_frequency and factors is not None
        rows = np.flatnonzero((is_complete | ignores_factors) & np.isfinite(column))
        if len(rows) < MIN_ROW_COUNT:
            continue
        duration_ns = times_ns[rows[-1]] - times_ns[rows[0]]
        is_allowed = (duration_ns >= min_durations_ns) & ~(ignores_factors & (column_inputs >= 0))
        term_indices = np.where(is_allowed, design.term_indices, -1)
        channel_matrix = np.nan_to_num(matrix[rows]) if ignores_factors else matrix[rows]
        day_count = 1 + int(np.count_nonzero(np.diff(times_ns[rows] // DAY)))
        regression = fit_regression(channel_matrix, column[rows], terms, term_indices, has_frost[rows], day_count)
        coefficients[:, index] = regression.coefficients
        deviations[:, :, index] = regression.deviations
        form_deviations[:, index] = regression.form_deviation

        effect_stds = np.std(channel_matrix @ (regression.coefficients[:, None] * is_input_column), axis=0)
        shared_std = float(np.linalg.norm(effect_stds)) if factors else 0.0
        default_min_change = MIN_FREQUENCY_CHANGE * float(np.median(column[rows])) if is_frequency else 0.0
        min_change = min_changes.get(channels[index], default_min_change)
        calibration = _calibrate_channel(
            times_ns[rows], column[rows], regression, has_frost[rows], shared_std, min_change
        )
        statistics[:, index] = calibration
        if ignores_factors:
            continue
        if inputs and effect_stds.max() > MIN_EXPLAINED_RATIO * calibration.error_std:
            main_inputs[index] = inputs[int(np.argmax(effect_stds))].channel
        if duration_ns < DAILY_CYCLE_NS:
            # A lag can hide the sensitivity from a young reference, so all of the variation is attributed to it.
            effect_stds = np.maximum(effect_stds, np.std(column[rows][regression.is_inlier]))
        seen = input_values[:, rows]
        sensitivities[:, index] = np.divide(
            effect_stds, seen.std(axis=1), np.zeros(len(inputs)), where=np.ptp(seen, 1) > 0
        )
        input_ranges[:, :, index] = seen.min(axis=1), seen.max(axis=1)
    return TrendModel(
        channels=channels,
        inputs=inputs,
        factors=factors,
        terms=terms,
        column_means=column_means,
        column_stds=column_stds,
        coefficients=coefficients,
        deviations=deviations,
        form_deviations=form_deviations,
        sensitivities=sensitivities,
        input_ranges=input_ranges,
        main_inputs=main_inputs,
        statistics=ChannelStatistics(*statistics),
    )


def _choose_inputs(
    responses: pd.DataFrame, environment: pd.DataFrame, thermometers: Mapping[str, CelsiusScale]
) -> tuple[list[EnvironmentInput], SharedFactors | None, Sequence[InputSeries]]:
    """Return the inputs, the shared factors if they are the inputs, and the inputs' reference values."""
    times_ns = responses.index.to_numpy()
    if inputs := select_inputs(environment, responses, thermometers):
        return inputs, None, compute_input_series(inputs, environment, times_ns)
    # In a young reference, what the channels share may as well be a load.
    is_young = times_ns[-1] - times_ns[0] < DAILY_CYCLE_NS
    # A loss of stiffness moves all frequencies together, and must not become a factor.
    is_gauge = np.array([not is_mode_name(channel) for channel in responses.columns])
    gauges = responses.loc[:, is_gauge].dropna(how="all")
    factors = None if is_young or gauges.empty else SharedFactors.fit(gauges)
    if factors is None:
        return [], None, []
    factors = factors.expand_channels(is_gauge)
    scores = factors.compute_scores(responses.to_numpy()).T
    if not np.isfinite(scores).any():
        return [], None, []
    inputs = [EnvironmentInput("", float(np.nanmin(score)), float(np.nanmax(score))) for score in scores]
    return inputs, factors, [InputSeries.from_values(score) for score in scores]


def _calibrate_channel(
    times_ns: np.ndarray,
    values: np.ndarray,
    regression: Regression,
    has_frost: np.ndarray,
    shared_std: float,
    min_change: float,
) -> ChannelStatistics:
    """Measure the held-out errors of one channel at each time scale. The fields of the result are scalars."""
    is_mature = times_ns[-1] - times_ns[0] >= DAILY_CYCLE_NS
    has_frequent_outliers = is_mature and np.mean(~regression.is_inlier) > MAX_OUTLIER_FRACTION
    is_counted = regression.is_inlier | has_frequent_outliers
    frost_std = _compute_rms(regression.held_out_errors[has_frost])
    # Frost has an error of its own, unless the reference holds little else.
    if np.mean(is_counted & ~has_frost) > 0.5:
        is_counted &= ~has_frost
    errors = regression.held_out_errors[is_counted]
    min_std = _compute_resolution(values)
    error_std = max(_compute_rms(errors), min_std)

    _, days, day_row_counts = np.unique(times_ns[is_counted] // DAY, return_inverse=True, return_counts=True)
    daily_means = np.bincount(days, errors) / day_row_counts
    daily_std = max(_compute_rms(daily_means), min_std) if len(daily_means) >= MIN_DAY_COUNT else error_std
    # The blocks that measure the errors also chose the terms, which makes the errors too small.
    optimism = np.sqrt(1 + min(1, 2 * int(np.count_nonzero(regression.coefficients)) / len(daily_means)))
    correlation = float(np.clip(daily_means[1:] @ daily_means[:-1] / len(daily_means) / daily_std**2, 0, 1))
    independent_day_count = len(daily_means) * min(1 / MIN_DAYS_PER_DEGREE, (1 - correlation**2) / (1 + correlation**2))

    _, blocks, block_row_counts = np.unique(regression.blocks[is_counted], return_inverse=True, return_counts=True)
    block_means = np.bincount(blocks, errors) / block_row_counts
    white_variance = _compute_rms(np.diff(errors)) ** 2 / 2
    slow_variance = np.mean(block_means**2 - white_variance / block_row_counts)
    return ChannelStatistics._make(
        [
            times_ns[0],
            times_ns[-1],
            error_std,
            min(regression.forward_error, MAX_FORWARD_ERROR_RATIO * error_std),
            max(frost_std, error_std),
            optimism * daily_std,
            max(_compute_rms(errors - daily_means[days]), min_std),
            max(_compute_rms(errors[JUMP_ROW_COUNT:] - errors[:-JUMP_ROW_COUNT]), min_std),
            optimism * np.sqrt(max(slow_variance, np.mean(block_means**2) / 4)),
            shared_std,
            max(independent_day_count, MIN_DEGREES_OF_FREEDOM),
            min_change,
        ]
    )


def _compute_resolution(values: np.ndarray) -> float:
    """Return the smallest credible error of a channel, given its rounding and its range."""
    steps = np.abs(np.diff(values))
    is_change = steps > 1e-12 * np.abs(values).max()
    if not is_change.any():
        return max(CONSTANT_RELATIVE_ERROR * abs(values[0]), 1e-9)
    # Only a channel that repeats readings shows its rounding.
    rounding_std = 0.0 if is_change.all() else steps[is_change].min() / 2
    return max(rounding_std, MIN_RELATIVE_ERROR * float(np.std(values)))


def _compute_rms(values: np.ndarray) -> float:
    return float(np.sqrt(values @ values / max(len(values), 1)))
