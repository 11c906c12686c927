"""The terms of the regression. Each is a group of columns of the design matrix, which a channel keeps or drops."""

from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from morfast.periods import DAY, HOUR
from morfast.trends.environment import EnvironmentInput, InputSeries

YEAR_NS = round(365.25 * DAY)
FULL_CYCLE_NS = 350 * DAY
"""A reference of this duration has seen every season."""

FROST_CELSIUS = 2.0
"""Parts of a structure may freeze while its thermometer reads less than this."""
FROST_SATURATION_KELVIN = 2.0
"""The depth of frost over which the stiffening of a wet deck levels off."""
FROST_LAG_INDICES = slice(1, 3)
"""Freezing and thawing follow the reading itself or these lags."""


class TermKind(StrEnum):
    """The kinds of term, from the most to the least plausible. The values are stored."""

    CONSTANT = "constant"
    LINEAR = "linear"
    HOUR_LAG = "hour_lag"
    SHORT_LAG = "short_lag"
    HALF_DAY_LAG = "half_day_lag"
    DAY_LAG = "day_lag"
    WEEK_LAG = "week_lag"
    FROST = "frost"
    SQUARE = "square"
    HIGHER_POWERS = "higher_powers"
    TIME_OF_DAY = "time_of_day"
    SEASON = "season"
    CREEP = "creep"


LAG_KINDS = (TermKind.HOUR_LAG, TermKind.SHORT_LAG, TermKind.HALF_DAY_LAG, TermKind.DAY_LAG, TermKind.WEEK_LAG)
"""The term of each of `TIME_CONSTANTS_NS`."""

MIN_REFERENCE_NS = {
    TermKind.CONSTANT: 0,
    TermKind.LINEAR: 0,
    TermKind.HOUR_LAG: 3 * HOUR,
    TermKind.SHORT_LAG: 12 * HOUR,
    TermKind.HALF_DAY_LAG: 30 * HOUR,
    TermKind.DAY_LAG: 6 * DAY,
    TermKind.WEEK_LAG: 25 * DAY,
    TermKind.FROST: 3 * DAY,
    TermKind.SQUARE: 12 * DAY,
    TermKind.HIGHER_POWERS: 25 * DAY,
    TermKind.TIME_OF_DAY: 3 * DAY,
    TermKind.SEASON: FULL_CYCLE_NS,
    TermKind.CREEP: 12 * DAY,
}
"""In a shorter reference, held-out blocks cannot distinguish a term from the simpler ones."""


class Term(NamedTuple):
    """A kind of term, and the index of the input that it reads, or -1 if it reads only the time."""

    kind: TermKind
    input_index: int = -1


class Design(NamedTuple):
    """A design matrix.

    Attributes:
        matrix: The columns of every term, shape (time, column). A column is NaN where its input is.
        unknown_fraction: How much of each value is due to times without readings, shape (time, column).
        term_indices: The index of each column's term, shape (column,).
    """

    matrix: np.ndarray
    unknown_fraction: np.ndarray
    term_indices: np.ndarray


def list_terms(inputs: Sequence[EnvironmentInput], duration_ns: int) -> list[Term]:
    """List the candidate terms in the order of `TermKind`.

    Args:
        inputs: The inputs of the model.
        duration_ns: The duration of the reference period.
    """
    terms = [Term(kind) for kind in (TermKind.CONSTANT, TermKind.TIME_OF_DAY, TermKind.SEASON)]
    # With no measured environment, part of the annual cycle would be mistaken for creep.
    if duration_ns >= FULL_CYCLE_NS or any(item.channel for item in inputs):
        terms.append(Term(TermKind.CREEP))
    for index, item in enumerate(inputs):
        kinds = [TermKind.LINEAR]
        if item.channel:
            kinds += [*LAG_KINDS, TermKind.SQUARE]
        if item.channel and item.celsius is None:
            kinds.append(TermKind.HIGHER_POWERS)
        if item.celsius and item.celsius.factor * item.minimum + item.celsius.offset < 0:
            kinds.append(TermKind.FROST)
        terms += [Term(kind, index) for kind in kinds]
    allowed_terms = [term for term in terms if duration_ns >= MIN_REFERENCE_NS[term.kind]]
    return sorted(allowed_terms, key=lambda term: list(TermKind).index(term.kind))


def build_design(
    terms: Sequence[Term], inputs: Sequence[EnvironmentInput], series: Sequence[InputSeries], times_ns: np.ndarray
) -> Design:
    """Evaluate the terms.

    Args:
        terms: The terms.
        inputs: The inputs of the model.
        series: The values of each input.
        times_ns: The time of each row.
    """
    blocks = []
    unknown_blocks = []
    for kind, index in terms:
        columns = _evaluate_time(kind, times_ns) if index < 0 else _evaluate_input(kind, inputs[index], series[index])
        block = np.column_stack(columns)
        unknown = np.zeros(block.shape)
        if kind in LAG_KINDS:
            unknown[:, 0] = series[index].unknown_fraction[:, LAG_KINDS.index(kind)]
        blocks.append(block)
        unknown_blocks.append(unknown)
    term_indices = np.repeat(np.arange(len(terms)), [block.shape[1] for block in blocks])
    return Design(np.hstack(blocks), np.hstack(unknown_blocks), term_indices)


def compute_coldest_celsius(item: EnvironmentInput, series: InputSeries) -> np.ndarray:
    """Return the lowest of an input's reading and its lags that govern frost. It is infinite for other inputs."""
    if item.celsius is None:
        return np.full(len(series.value), np.inf)
    return _compute_frost_temperatures(item, series).min(axis=0)


def _compute_frost_temperatures(item: EnvironmentInput, series: InputSeries) -> np.ndarray:
    factor, offset = item.celsius or (1.0, 0.0)
    return factor * np.vstack([series.value, series.lagged[:, FROST_LAG_INDICES].T]) + offset


def _evaluate_time(kind: TermKind, times_ns: np.ndarray) -> list[np.ndarray]:
    if kind == TermKind.CONSTANT:
        return [np.ones(len(times_ns))]
    if kind == TermKind.CREEP:
        return [times_ns / YEAR_NS]
    period_ns = DAY if kind == TermKind.TIME_OF_DAY else YEAR_NS
    angle = 2 * np.pi * (times_ns % period_ns) / period_ns
    return [function(harmonic * angle) for harmonic in (1, 2) for function in (np.cos, np.sin)]


def _evaluate_input(kind: TermKind, item: EnvironmentInput, series: InputSeries) -> list[np.ndarray]:
    if kind == TermKind.LINEAR:
        return [series.value]
    if kind in LAG_KINDS:
        return [series.lagged[:, LAG_KINDS.index(kind)] - series.value]
    if kind == TermKind.FROST:
        depths = np.maximum(-_compute_frost_temperatures(item, series), 0)
        return [*depths, *np.tanh(depths / FROST_SATURATION_KELVIN)]

    # Outside the reference range a power continues along its tangent, because a polynomial extrapolates badly.
    scaled = (2 * series.value - item.minimum - item.maximum) / (item.maximum - item.minimum)
    clipped = np.clip(scaled, -1, 1)
    powers = (2,) if kind == TermKind.SQUARE else (3, 4)
    return [clipped**power + power * clipped ** (power - 1) * (scaled - clipped) for power in powers]
