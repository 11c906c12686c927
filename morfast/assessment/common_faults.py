"""Detection of faults of all gauges together, from the levels of successive blocks.

Every decision about a block uses that block and earlier ones only, so a back-fill and a live run agree.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from morfast.assessment.fault_intervals import get_raised_time
from morfast.assessment.health_findings import CommonFault
from morfast.assessment.response_levels import compute_finite_median
from morfast.periods import DAY, HOUR, Period

MEDIAN_BLOCK_COUNT = 5
"""Each level is the median of this many blocks with a response, so that no single block decides."""

# The noise floor proves a change of gain outside these ratios, and its end within the next two.
GAIN_FAULT_NOISE_RATIOS = (0.8, 1.4)
HEALTHY_NOISE_RATIOS = (0.88, 1.2)

MAX_CONCLUSIVE_NOISE_RATIO = 0.6
"""A floor may fall a little with the traffic, so above this ratio the passages must also be as frequent as before."""
MAX_RISE_MISMATCH = 1.25
"""Rain or a crowd can raise the floor, so a rise is a gain only if the passages grow by the same factor within this."""
MAX_RISE_RATE = 1.3
"""Above this multiple of the reference period's rate of passages, loads overlap and leak into the floor."""
MIN_MAINTAINED_RATE = 0.6
"""Below this fraction of the reference period's rate of passages, the traffic is lighter."""
MIN_SKEWNESS_RATIO = 0.3
"""Loads push to a definite side if the skewness is at least this fraction of the reference period's."""

# The response is weak once the passages are smaller than the first ratio, until they exceed the second.
MAX_WEAK_SIZE_RATIO = 0.65
MIN_NORMAL_SIZE_RATIO = 0.8

HISTORY_NS = 14 * DAY
"""A run is compared with those that ended within this time before it, which includes a weekend."""
TYPICAL_RUN_MARGIN = 1.5
"""A run is unusual once it is this many times longer than any in that history."""
MIN_UNEVALUATED_RUN_NS = HOUR
"""An unusual run of silence or of weak response prevents a pass from this duration."""
MIN_UNTESTED_NS = 12 * HOUR
"""The same, for a run with a response that could not be tested, such as a night of cars only."""
MIN_SILENCE_ALARM_NS = DAY
MIN_WEAK_ALARM_NS = 4 * DAY
"""A weak response is an alarm once it has outlasted a long weekend without lorries."""

type _FaultKind = Literal["no response", "gain", "reversed", "weak response"]


@dataclass(frozen=True)
class LevelSeries:
    """The blocks that hold readings under one reference period, in time order. Arrays have the block axis first.

    Attributes:
        starts: The start of each block.
        ends: The end of each block.
        has_response: Whether the gauges responded to loads.
        is_tested: Whether loads were compared with the reference period, or the block lies within that period.
        levels: The `ResponseLevels` of each block, shape (block, 4).
    """

    starts: NDArray[np.int64]
    ends: NDArray[np.int64]
    has_response: NDArray[np.bool_]
    is_tested: NDArray[np.bool_]
    levels: NDArray[np.float64]


@dataclass(frozen=True)
class CommonFaultResult:
    """The faults, and the start of each unusual run that lasts until the final block, or None if there is none."""

    faults: list[CommonFault]
    silent_since_ns: int | None
    untested_since_ns: int | None
    weak_since_ns: int | None


class _LevelArrays(NamedTuple):
    """The fields of `ResponseLevels`, each with shape (block,)."""

    size: NDArray
    rate: NDArray
    noise: NDArray
    skewness: NDArray


class _Run(NamedTuple):
    """Consecutive blocks. `typical_ns` is the duration that the site's earlier runs make unremarkable."""

    first: int
    stop: int
    typical_ns: float


def detect_common_faults(series: LevelSeries) -> CommonFaultResult:
    """Detect silence, a common change of gain, a reversal and a lasting weak response."""
    levels = _smooth_levels(series)
    is_reversed = _apply_hysteresis(levels.skewness < -MIN_SKEWNESS_RATIO, levels.skewness > MIN_SKEWNESS_RATIO)
    has_reference_noise = (levels.noise > HEALTHY_NOISE_RATIOS[0]) & (levels.noise < HEALTHY_NOISE_RATIOS[1])
    has_gain_fault = _apply_hysteresis(_find_gain_evidence(levels), has_reference_noise)
    is_small = (levels.size < MAX_WEAK_SIZE_RATIO) & (levels.rate > MIN_MAINTAINED_RATE)
    is_weak = _apply_hysteresis(is_small, levels.size > MIN_NORMAL_SIZE_RATIO) & ~has_gain_fault

    raw_levels = _LevelArrays(*series.levels.T)
    silent_runs = _list_runs(series, ~series.has_response)
    weak_runs = _list_runs(series, is_weak)
    faults = [
        *_iter_long_runs(series, "no response", silent_runs, MIN_SILENCE_ALARM_NS, None),
        *_iter_long_runs(series, "weak response", weak_runs, MIN_WEAK_ALARM_NS, raw_levels.size),
        *_iter_proven_faults(series, "gain", has_gain_fault, raw_levels.noise),
        *_iter_proven_faults(series, "reversed", is_reversed, np.full(len(is_reversed), -1.0)),
    ]
    return CommonFaultResult(
        faults=sorted(faults, key=lambda fault: fault.raised),
        silent_since_ns=_find_trailing_run(series, silent_runs, MIN_UNEVALUATED_RUN_NS),
        untested_since_ns=_find_trailing_run(series, _list_runs(series, ~series.is_tested), MIN_UNTESTED_NS),
        weak_since_ns=_find_trailing_run(series, weak_runs, MIN_UNEVALUATED_RUN_NS),
    )


def _smooth_levels(series: LevelSeries) -> _LevelArrays:
    """Return the trailing median of each level at each block with a response, and NaN at the others."""
    levels = pd.DataFrame(series.levels)
    medians = levels[series.has_response].rolling(MEDIAN_BLOCK_COUNT, MEDIAN_BLOCK_COUNT // 2 + 1).median()
    return _LevelArrays(*medians.reindex(levels.index).to_numpy().T)


def _find_gain_evidence(levels: _LevelArrays) -> NDArray[np.bool_]:
    """Find the blocks in which the noise floor has moved, and the size of the passages has moved with it."""
    # The size is nearer to the floor's ratio than to 1, on a logarithmic scale.
    has_fallen = (levels.noise < GAIN_FAULT_NOISE_RATIOS[0]) & (levels.size < np.sqrt(levels.noise))
    has_fallen &= (levels.rate > MIN_MAINTAINED_RATE) | (levels.noise < MAX_CONCLUSIVE_NOISE_RATIO)
    mismatch = np.maximum(levels.size / levels.noise, levels.noise / levels.size)
    has_risen = (levels.noise > GAIN_FAULT_NOISE_RATIOS[1]) & (mismatch < MAX_RISE_MISMATCH)
    has_risen &= (levels.rate > MIN_MAINTAINED_RATE) & (levels.rate < MAX_RISE_RATE)
    return has_fallen | has_risen


def _apply_hysteresis(is_set: NDArray[np.bool_], is_reset: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Return the state that each `is_set` turns on and each `is_reset` turns off. It starts off."""
    last_event = np.maximum.accumulate(np.where(is_set | is_reset, np.arange(len(is_set)), 0))
    return is_set[last_event]


def _list_runs(series: LevelSeries, state: NDArray[np.bool_]) -> list[_Run]:
    edges = np.flatnonzero(np.diff(state, prepend=False, append=False)).reshape(-1, 2)
    runs = []
    # This holds the end and the duration of earlier runs, in order of time and of decreasing duration.
    longest: deque[tuple[int, int]] = deque()
    for first, stop in edges.tolist():
        while longest and longest[0][0] < series.starts[first] - HISTORY_NS:
            longest.popleft()
        run = _Run(first, stop, TYPICAL_RUN_MARGIN * longest[0][1] if longest else 0)
        duration_ns = _accumulate_durations(series, run)[-1]
        while longest and longest[-1][1] <= duration_ns:
            longest.pop()
        longest.append((series.ends[stop - 1], duration_ns))
        runs.append(run)
    return runs


def _accumulate_durations(series: LevelSeries, run: _Run) -> NDArray[np.int64]:
    """Return the logged time from the start of a run to the end of each of its blocks. Gaps do not count."""
    return np.cumsum(series.ends[run.first : run.stop] - series.starts[run.first : run.stop])


def _find_trailing_run(series: LevelSeries, runs: list[_Run], min_duration_ns: int) -> int | None:
    if not runs or runs[-1].stop < len(series.starts):
        return None
    is_unusual = _accumulate_durations(series, runs[-1])[-1] >= max(min_duration_ns, runs[-1].typical_ns)
    return int(series.starts[runs[-1].first]) if is_unusual else None


def _iter_long_runs(
    series: LevelSeries, kind: _FaultKind, runs: list[_Run], min_duration_ns: int, gains: NDArray | None
) -> Iterator[CommonFault]:
    for run in runs:
        offset = np.searchsorted(_accumulate_durations(series, run), max(min_duration_ns, run.typical_ns))
        if run.first + offset < run.stop:
            yield _create_fault(series, kind, run, run.first + int(offset), gains)


def _iter_proven_faults(
    series: LevelSeries, kind: _FaultKind, state: NDArray[np.bool_], gains: NDArray
) -> Iterator[CommonFault]:
    (response_indices,) = np.nonzero(series.has_response)
    for run in _list_runs(series, state):
        # A trailing median follows a step with a delay of half its length.
        position = max(int(np.searchsorted(response_indices, run.first)) - MEDIAN_BLOCK_COUNT // 2, 0)
        yield _create_fault(series, kind, run._replace(first=int(response_indices[position])), run.first, gains)


def _create_fault(
    series: LevelSeries, kind: _FaultKind, run: _Run, raised_index: int, gains: NDArray | None
) -> CommonFault:
    period = Period(int(series.starts[run.first]), int(series.ends[run.stop - 1]))
    gain = None if gains is None else float(f"{compute_finite_median(gains[run.first : run.stop]):.2g}")
    raised_ns = get_raised_time(int(series.ends[raised_index]))
    return CommonFault(kind, period, run.stop == len(series.starts), raised_ns, gain)
