"""One step of monitoring: predict the rows of a window, and advance the detector through them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from morfast.periods import DAY, HOUR
from morfast.trends.changes import ChangeDetector, DetectorSettings
from morfast.trends.environment import LOOK_BACK_NS, InputSeries, compute_input_series
from morfast.trends.model import TrendModel
from morfast.trends.references import ZERO_MARGIN_NS, correct_observations
from morfast.trends.residuals import Residuals, compute_tolerances
from morfast.trends.shared_factors import HeldJump
from morfast.trends.state import Offset, TrendState
from morfast.trends.terms import FULL_CYCLE_NS

RECENT_NS = 3 * DAY
RECENT_ROW_COUNT = 8
"""The detector sees the rows of `RECENT_NS` before the window, and at least this many of each slow channel."""

SEASONAL_RANGE_COUNT = 3.0
SEASONAL_REFERENCE_NS = 30 * DAY
"""The seasons may take a shared factor this many of its ranges beyond those of a month. More is a change."""
ANNUAL_RANGE_COUNT = 0.3
"""The same for a reference that has seen every season."""

ZERO_DURATION_NS = 3 * HOUR
ZERO_ROW_COUNT = 3
"""The level on each side of a stated change of zero is the median over this duration, and at least this many rows."""


class TrackedWindow(NamedTuple):
    """The results for the rows of a window. Each has shape (time, channel), on the channels of the model.

    Attributes:
        expected: The prediction, with the accepted offsets.
        std: The predictive standard deviation.
        environmental: `expected` without creep and shared factors.
        environmental_std: The standard deviation of an observation about `environmental`.
        tolerance: The shift from `expected` that becomes a change if it lasts.
    """

    expected: np.ndarray
    std: np.ndarray
    environmental: np.ndarray
    environmental_std: np.ndarray
    tolerance: np.ndarray


def drop_ended_entries(state: TrendState) -> None:
    """Remove from a state the changes and breaches that have ended, before it enters the next window."""
    state.changes = [change for change in state.changes if change.cleared_ns is None]
    state.breaches = [breach for breach in state.breaches if breach.cleared_ns is None]


def restart_state(state: TrendState, time_ns: int) -> TrendState:
    """Return the state with which a new stated reference starts at `time_ns`. Only the rules carry over."""
    changes = [replace(change, cleared_ns=time_ns) for change in state.changes]
    return TrendState(changes=changes, breaches=state.breaches)


def track_window(
    model: TrendModel,
    observations: pd.DataFrame,
    start_ns: int,
    state: TrendState,
    settings: DetectorSettings,
    zero_times_ns: Mapping[str, Sequence[int]],
) -> TrackedWindow:
    """Predict and test the rows of one window.

    Args:
        model: The model that applies to the window.
        observations: The observations of the window, which has at least one row, and of `LOOK_BACK_NS` before it.
        start_ns: The start of the window.
        state: The state after the previous window, without ended entries. It is updated in place.
        settings: The settings of the detector.
        zero_times_ns: For each channel, the stated times at which its zero changed.
    """
    responses = _select_recent_rows(observations.reindex(columns=model.channels), start_ns)
    times_ns = responses.index.to_numpy()
    first_row = int(np.searchsorted(times_ns, start_ns))
    corrected = correct_observations(responses, state.offsets).to_numpy()
    if model.factors:
        scores = model.factors.compute_scores(corrected)
        scores[:, 0], state.held_jump = model.factors.hold_jumps(
            times_ns, scores[:, 0], first_row, state.held_jump, settings.load_duration_ns
        )
        series = _limit_scores(model, scores)
    else:
        series = compute_input_series(model.inputs, observations, times_ns)
    prediction = model.predict(times_ns, series)

    values = corrected - prediction.expected
    for channel, channel_times_ns in zero_times_ns.items():
        if channel in responses:
            for time_ns in channel_times_ns:
                column = values[:, responses.columns.get_loc(channel)]
                _accept_stated_zero(model, channel, time_ns, times_ns, column, start_ns, state)
    tolerances, jump_tolerances = compute_tolerances(model, prediction, settings.false_alarms_per_year)
    residuals = Residuals(model, times_ns, first_row, values, prediction, tolerances, jump_tolerances)
    ChangeDetector(residuals, state, settings).process_window()

    rows = slice(first_row, None)
    zeros = pd.DataFrame(0.0, responses.index[rows], responses.columns)
    offsets = -correct_observations(zeros, state.offsets).to_numpy()
    return TrackedWindow(
        expected=prediction.expected[rows] + offsets,
        std=prediction.std[rows],
        environmental=prediction.environmental[rows] + offsets,
        environmental_std=prediction.environmental_std[rows],
        tolerance=np.where(np.isnan(prediction.expected[rows] + corrected[rows]), np.nan, tolerances[rows]),
    )


def _select_recent_rows(responses: pd.DataFrame, start_ns: int) -> pd.DataFrame:
    recent_row = int(np.searchsorted(responses.index, start_ns - RECENT_NS))
    is_known = responses.notna().to_numpy()
    is_sparse = is_known[recent_row : np.searchsorted(responses.index, start_ns)].sum(axis=0) < RECENT_ROW_COUNT
    sparse = is_known[:recent_row, is_sparse]
    is_selected = np.ones(len(responses), bool)
    is_selected[:recent_row] = (sparse & (np.cumsum(sparse[::-1], axis=0)[::-1] <= RECENT_ROW_COUNT)).any(axis=1)
    return responses[is_selected]


def _limit_scores(model: TrendModel, scores: np.ndarray) -> list[InputSeries]:
    """Clip the scores to what the seasons can explain, so that a larger common ramp shows in the residuals."""
    duration_ns = np.nanmax(model.durations_ns)
    range_count = SEASONAL_RANGE_COUNT * max(1.0, np.sqrt(SEASONAL_REFERENCE_NS / duration_ns))
    if duration_ns >= FULL_CYCLE_NS:
        range_count = ANNUAL_RANGE_COUNT
    series = []
    for item, score in zip(model.inputs, scores.T, strict=True):
        margin = range_count * (item.maximum - item.minimum)
        series.append(InputSeries.from_values(np.clip(score, item.minimum - margin, item.maximum + margin)))
    return series


def _accept_stated_zero(
    model: TrendModel,
    channel: str,
    time_ns: int,
    times_ns: np.ndarray,
    residuals: np.ndarray,
    start_ns: int,
    state: TrendState,
) -> None:
    """Estimate the offset that keeps a residual continuous across a stated change of zero, and apply it in place.

    The rows from which the offset is estimated are not tested, since a live run revises it with each of them.
    """
    # A model that was fitted after the change has the new zero, and says nothing about the rows before it.
    is_fitted_after = model.statistics.start_ns[model.channels.index(channel)] > time_ns
    if is_fitted_after:
        residuals[times_ns < time_ns] = np.nan
    if not start_ns - LOOK_BACK_NS < time_ns <= times_ns[-1] + ZERO_MARGIN_NS:
        return
    residuals[np.abs(times_ns - time_ns) < ZERO_MARGIN_NS] = np.nan
    before = np.flatnonzero(np.isfinite(residuals) & (times_ns < time_ns))
    after = np.flatnonzero(np.isfinite(residuals) & (times_ns > time_ns))
    span_ns = ZERO_MARGIN_NS + ZERO_DURATION_NS
    before = before[-max(ZERO_ROW_COUNT, int(np.sum(times_ns[before] >= time_ns - span_ns))) :]
    after = after[: max(ZERO_ROW_COUNT, int(np.sum(times_ns[after] <= time_ns + span_ns)))]
    if not len(after) or times_ns[after[-1]] < start_ns:
        return
    level_before = np.median(residuals[before]) if len(before) else 0.0
    correction = float(np.median(residuals[after]) - level_before)
    residuals[times_ns > time_ns] -= correction
    residuals[after] = np.nan
    earlier = [offset for offset in state.offsets if (offset.channel, offset.time_ns) == (channel, time_ns)]
    state.offsets = [offset for offset in state.offsets if offset not in earlier]
    state.offsets.append(Offset(channel, time_ns, correction + sum(offset.size for offset in earlier)))
    state.held_jump = HeldJump()
