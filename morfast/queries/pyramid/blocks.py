"""Blocks of minima and maxima on a common time axis, and their reduction to bins."""

from collections.abc import Iterable
from dataclasses import dataclass
from statistics import median_low
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from morfast.periods import Period
from morfast.signals.unit_changes import find_rescaling

# These variables are differences, to which the offset of a temperature scale does not apply.
_DIFFERENCE_VARIABLES = frozenset({"response", "flagged_response", "rms", "peak"})


class TraceKey(NamedTuple):
    """One variable of one channel, hot spot or mode."""

    name: str
    variable: str


class Trace(NamedTuple):
    """The extremes of a variable in each row of a block, NaN where it has no value. A sample is its own extremes."""

    units: str
    minimum: np.ndarray
    maximum: np.ndarray


@dataclass(frozen=True)
class Block:
    """Rows that are either samples or bins. A bin that holds no sample has no row.

    Attributes:
        times_ns: The time of each sample, or the start of each bin, in increasing order.
        traces: The values of the rows.
        step_ns: The typical interval between the underlying samples, or 0 if it is unknown.
    """

    times_ns: NDArray[np.int64]
    traces: dict[TraceKey, Trace]
    step_ns: int

    def select_period(self, period: Period) -> Block:
        """Return a view of the rows whose times lie in `period`."""
        rows = slice(*np.searchsorted(self.times_ns, [period.start, period.end]))
        traces = {key: Trace(units, low[rows], high[rows]) for key, (units, low, high) in self.traces.items()}
        return Block(self.times_ns[rows], traces, self.step_ns)

    def reduce_to_bins(self, bin_width_ns: int) -> Block:
        """Reduce the rows to their extremes in bins that start at the multiples of `bin_width_ns` since 1970."""
        if not len(self.times_ns):
            return self
        bin_indices = self.times_ns // bin_width_ns
        first_rows = np.flatnonzero(np.concatenate([[True], bin_indices[1:] != bin_indices[:-1]]))
        traces = {
            key: Trace(units, np.fmin.reduceat(minimum, first_rows), np.fmax.reduceat(maximum, first_rows))
            for key, (units, minimum, maximum) in self.traces.items()
        }
        return Block(bin_indices[first_rows] * bin_width_ns, traces, self.step_ns)


EMPTY_BLOCK = Block(np.empty(0, np.int64), {}, 0)


def concatenate_blocks(blocks: Iterable[Block]) -> Block:
    """Concatenate blocks that are in order of time.

    Returns:
        A block of float64 values, with each trace that has any value, converted to the last unit that it has.
    """
    parts = [block for block in blocks if len(block.times_ns) and block.traces]
    if not parts:
        return EMPTY_BLOCK
    times_ns = np.concatenate([part.times_ns for part in parts])
    last_units: dict[TraceKey, str] = {}
    for part in parts:
        last_units |= {key: trace.units or last_units.get(key, "") for key, trace in part.traces.items()}
    extremes = {key: np.full((2, len(times_ns)), np.nan) for key in last_units}
    offset = 0
    for part in parts:
        rows = slice(offset, offset + len(part.times_ns))
        for key, trace in part.traces.items():
            values = extremes[key][:, rows]
            values[0] = trace.minimum
            values[1] = trace.maximum
            if trace.units != last_units[key] and (conversion := find_rescaling(trace.units, last_units[key])):
                values *= conversion.factor
                values += 0 if key.variable in _DIFFERENCE_VARIABLES else conversion.offset
        offset = rows.stop
    traces = {key: Trace(last_units[key], *values) for key, values in extremes.items() if not np.isnan(values).all()}
    return Block(times_ns, traces, median_low([part.step_ns for part in parts if part.step_ns] or [0]))


def merge_into_bins(blocks: Iterable[Block], bin_width_ns: int) -> Block:
    """Reduce blocks to one block of bins, holding only one of them in memory at a time.

    Args:
        blocks: Samples, or bins whose width divides `bin_width_ns`, in order of time.
        bin_width_ns: The width of the resulting bins.
    """
    return concatenate_blocks(block.reduce_to_bins(bin_width_ns) for block in blocks).reduce_to_bins(bin_width_ns)
