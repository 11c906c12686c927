"""The environment channels that a model reads, and their values and thermal lags at any time.

A table of observations is a DataFrame with a column for each channel, indexed by nanoseconds since 1970, UTC.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from numba import njit

from morfast.periods import DAY, HOUR, MINUTE

ROW_NS = 10 * MINUTE
"""Faster readings are averaged over this duration, and the lag filters run at this step."""

TIME_CONSTANTS_NS = (HOUR, 3 * HOUR, 10 * HOUR, 36 * HOUR, 6 * DAY)
"""The time constants of the first-order lags, from a steel flange to a concrete pier."""

LOOK_BACK_NS = 32 * DAY
"""The history that the lags need. The slowest has then forgotten 99.5% of its initial value."""

MAX_INPUT_COUNT = 4
"""The thermometers of one structure are nearly collinear, so further inputs would add more variance than signal."""
MIN_ROWS_PER_INPUT = 6
MIN_COVERAGE = 0.7
"""An input must be known in this fraction of the reference rows, because the fit drops the other rows."""
MIN_INDEPENDENT_VARIANCE = 0.0025
"""A candidate is redundant if the chosen inputs leave less than this fraction of its variance."""
MIN_SUBSTITUTE_CORRELATION = 0.9
MIN_HOLD_NS = 3 * HOUR
HOLD_STEP_COUNT = 3
"""An environment reading stays valid for this number of its sampling steps, and at least for `MIN_HOLD_NS`."""


class CelsiusScale(NamedTuple):
    """The conversion of a thermometer's readings: degrees Celsius are factor × reading + offset."""

    factor: float = 1.0
    offset: float = 0.0


class Substitute(NamedTuple):
    """A channel that replaces a missing input, as factor × reading + offset with an error of `error_std`."""

    channel: str
    factor: float
    offset: float
    error_std: float


@dataclass(frozen=True)
class EnvironmentInput:
    """One input of the regression.

    Attributes:
        channel: The environment channel, or "" for a factor that the structural channels share.
        minimum: The lowest value in the reference period.
        maximum: The highest value in the reference period.
        hold_ns: The time for which a reading stays valid.
        celsius: The conversion to degrees Celsius, or None if the channel is not a thermometer.
        substitute: What replaces the channel where it has no readings.
    """

    channel: str
    minimum: float
    maximum: float
    hold_ns: int = 0
    celsius: CelsiusScale | None = None
    substitute: Substitute | None = None


class InputSeries(NamedTuple):
    """One input at the rows of a table.

    Attributes:
        value: The input, shape (time,). It is NaN where no reading is valid.
        lagged: The input after each lag of `TIME_CONSTANTS_NS`, shape (time, lag).
        unknown_fraction: The weight in each lag of times that had no valid reading, shape (time, lag).
        error_std: The error of the substitute where it is used, and otherwise zero, shape (time,).
    """

    value: np.ndarray
    lagged: np.ndarray
    unknown_fraction: np.ndarray
    error_std: np.ndarray

    @classmethod
    def from_values(cls, value: np.ndarray) -> InputSeries:
        """Create an exactly known input that has no lags."""
        no_lags = np.empty((len(value), 0))
        return cls(value, no_lags, no_lags, np.zeros(len(value)))


def select_inputs(
    environment: pd.DataFrame, responses: pd.DataFrame, thermometers: Mapping[str, CelsiusScale]
) -> list[EnvironmentInput]:
    """Choose environment channels by forward selection on the variance of the responses that they explain.

    Args:
        environment: The observations of every environment channel.
        responses: The observations of the structural channels in the reference period.
        thermometers: The scale of each environment channel that is a thermometer.

    Returns:
        At most `MAX_INPUT_COUNT` inputs, the most informative first.
    """
    times_ns = responses.index.to_numpy()
    holds_ns = {}
    columns = {}
    for channel in environment:
        readings = environment[channel].dropna()
        if len(readings) > 1:
            holds_ns[channel] = max(MIN_HOLD_NS, HOLD_STEP_COUNT * int(np.median(np.diff(readings.index))))
            values, is_valid = _interpolate_readings(readings, times_ns, holds_ns[channel])
            if is_valid.mean() >= MIN_COVERAGE and np.ptp(values[is_valid]) > 0:
                columns[channel] = np.where(is_valid, values, np.nan)
    if not columns:
        return []

    candidates = pd.DataFrame(columns)
    remainders = _standardise_columns(candidates)
    targets = _standardise_columns(responses)
    inputs = []
    for _ in range(min(MAX_INPUT_COUNT, max(1, len(times_ns) // MIN_ROWS_PER_INPUT))):
        variances = np.mean(remainders**2, axis=0)
        is_independent = variances > MIN_INDEPENDENT_VARIANCE
        if not is_independent.any():
            break
        gains = np.sum((remainders.T @ targets) ** 2, axis=1) / np.maximum(variances, MIN_INDEPENDENT_VARIANCE)
        index = int(np.argmax(np.where(is_independent, gains, -1)))
        chosen = remainders[:, index]
        remainders = remainders - np.outer(chosen, chosen @ remainders / (chosen @ chosen))
        channel = candidates.columns[index]
        minimum, maximum = map(float, candidates[channel].agg(["min", "max"]))
        substitute = _find_substitute(candidates, channel)
        inputs.append(
            EnvironmentInput(channel, minimum, maximum, holds_ns[channel], thermometers.get(channel), substitute)
        )
    return inputs


def compute_input_series(
    inputs: Sequence[EnvironmentInput], observations: pd.DataFrame, times_ns: np.ndarray
) -> list[InputSeries]:
    """Interpolate each input and filter it with every lag.

    Args:
        inputs: The inputs, which are environment channels.
        observations: Observations that begin `LOOK_BACK_NS` before the first time, where there are any.
        times_ns: The ascending times of the result. There is at least one.
    """
    first_ns = (times_ns[0] - LOOK_BACK_NS) // ROW_NS * ROW_NS
    grid_ns = np.arange(first_ns, times_ns[-1] + ROW_NS, ROW_NS)
    return [_compute_series(item, observations, times_ns, grid_ns) for item in inputs]


def apply_lag(values: np.ndarray, time_constant_ns: int) -> np.ndarray:
    """Solve τ·dy/dt = x − y exactly for an x that is linear between samples `ROW_NS` apart, starting from y = x.

    Args:
        values: The samples of x, shape (..., time).
        time_constant_ns: The time constant τ.
    """
    step = ROW_NS / time_constant_ns
    decay = np.exp(-step)
    mean_decay = (1 - decay) / step
    initial = values[..., :1]
    inputs = np.ascontiguousarray(values - initial, float).reshape(-1, values.shape[-1])
    return initial + _filter_first_order(inputs, 1 - mean_decay, mean_decay - decay, decay).reshape(values.shape)


@njit(cache=True)
def _filter_first_order(inputs: np.ndarray, gain: float, previous_gain: float, decay: float) -> np.ndarray:
    """Apply y[k] = gain·x[k] + previous_gain·x[k−1] + decay·y[k−1] to each row, from rest.

    This is `scipy.signal.lfilter`, whose import would add 0.4 s to every command and worker.
    """
    outputs = np.empty_like(inputs)
    for row in range(inputs.shape[0]):
        state = 0.0
        for index in range(inputs.shape[1]):
            outputs[row, index] = state + gain * inputs[row, index]
            state = previous_gain * inputs[row, index] + decay * outputs[row, index]
    return outputs


def _compute_series(
    item: EnvironmentInput, observations: pd.DataFrame, times_ns: np.ndarray, grid_ns: np.ndarray
) -> InputSeries:
    readings = _get_readings(observations, item.channel)
    error_std = np.zeros(len(times_ns))
    if item.substitute:
        estimates = _get_readings(observations, item.substitute.channel)
        _, is_redundant = _interpolate_readings(readings, estimates.index.to_numpy(), item.hold_ns)
        _, is_measured = _interpolate_readings(readings, times_ns, item.hold_ns)
        error_std[~is_measured] = item.substitute.error_std
        replacements = item.substitute.factor * estimates[~is_redundant] + item.substitute.offset
        readings = pd.concat([readings, replacements]).sort_index()

    value, is_valid = _interpolate_readings(readings, times_ns, item.hold_ns)
    grid_values, is_grid_valid = _interpolate_readings(readings, grid_ns, item.hold_ns)
    signals = np.array([grid_values, ~is_grid_valid])
    filtered = np.array([apply_lag(signals, time_constant_ns) for time_constant_ns in TIME_CONSTANTS_NS])
    # A row reads the last grid point that is not after it, so that it depends on no later reading.
    lagged, unknown_fraction = filtered[:, :, (times_ns - grid_ns[0]) // ROW_NS].transpose(1, 2, 0)
    return InputSeries(np.where(is_valid, value, np.nan), lagged, unknown_fraction, error_std)


def _get_readings(observations: pd.DataFrame, channel: str) -> pd.Series:
    return observations[channel].dropna() if channel in observations else pd.Series([], pd.Index([], "int64"), float)


def _interpolate_readings(readings: pd.Series, times_ns: np.ndarray, hold_ns: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the interpolated values, and whether each time is within `hold_ns` of the preceding or first reading."""
    if readings.empty:
        return np.zeros(len(times_ns)), np.zeros(len(times_ns), bool)
    reading_times_ns = readings.index.to_numpy()
    preceding = np.maximum(np.searchsorted(reading_times_ns, times_ns, side="right") - 1, 0)
    is_valid = np.abs(times_ns - reading_times_ns[preceding]) <= hold_ns
    return np.interp(times_ns, reading_times_ns, readings.to_numpy()), is_valid


def _standardise_columns(table: pd.DataFrame) -> np.ndarray:
    standardised = (table - table.mean()) / table.std(ddof=0)
    return np.nan_to_num(standardised.to_numpy(), posinf=0, neginf=0)


def _find_substitute(candidates: pd.DataFrame, channel: str) -> Substitute | None:
    target = candidates[channel]
    correlations = candidates.drop(columns=channel).corrwith(target).dropna()
    if correlations.empty or correlations.max() < MIN_SUBSTITUTE_CORRELATION:
        return None
    name = str(correlations.idxmax())
    factor = float(correlations[name] * target.std() / candidates[name].std())
    errors = target - factor * candidates[name]
    return Substitute(name, factor, float(errors.mean()), float(errors.std()))
