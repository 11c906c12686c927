"""The extremes of one series in a bounded number of bins, over any period from years down to single samples."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from morfast.context import StructureContext
from morfast.periods import Period
from morfast.queries.pyramid.blocks import Block, concatenate_blocks, merge_into_bins
from morfast.queries.pyramid.sources import FLAG_VARIABLES, READINGS, SOURCE_NAMES
from morfast.queries.pyramid.tiles import Pyramid, list_pyramids
from morfast.queries.pyramid.tree import BINS_PER_CHILD
from morfast.store import cached_snapshot
from morfast.store.series_metadata import SeriesName

DEFAULT_BIN_COUNT = 1000

# A level may give as few as this fraction of the requested bins, so that the default count reads two tiles at most.
_MIN_BIN_FRACTION = BINS_PER_CHILD / DEFAULT_BIN_COUNT
_MIN_BIN_WIDTH_NS = 1000
_MIN_GAP_STEP_COUNT = 1.5


class SeriesKind(NamedTuple):
    """One kind of series that can be charted.

    Attributes:
        title: Its name for users.
        source_name: Which of `SOURCE_NAMES` holds it.
        variables: Its variables, the principal one first.
        units: The unit of its values, or None if each series has its own.
    """

    title: str
    source_name: str
    variables: tuple[str, ...]
    units: str | None = None


SERIES_KINDS = {
    "hotspot": SeriesKind("hot spot", SeriesName.ESTIMATES, ("mean", "lower", "upper", "sustained")),
    "raw": SeriesKind("raw", READINGS, ("reading",)),
    "conditioned": SeriesKind("conditioned", SeriesName.CONDITIONED, ("response", "flagged_response", *FLAG_VARIABLES)),
    "baseline": SeriesKind("baseline", SeriesName.BASELINE, ("baseline",)),
    "trend": SeriesKind("trend", SeriesName.TRENDS, ("observed", "expected", "lower", "upper")),
    "frequency": SeriesKind("frequency", SeriesName.MODE_TRACKS, ("frequency",), "Hz"),
    "damping": SeriesKind("damping ratio", SeriesName.MODE_TRACKS, ("damping_ratio",), "1"),
    "vibration": SeriesKind("vibration level", SeriesName.MODE_TRACKS, ("rms", "peak")),
}
"""The kinds by the names that the explorer's addresses use."""


class SeriesId(NamedTuple):
    """A key of `SERIES_KINDS`, and the name of a channel, hot spot or mode."""

    kind: str
    name: str

    def __str__(self) -> str:
        return f"{self.kind}:{self.name}"


@dataclass(frozen=True)
class Extremes:
    """One series at one sampling rate.

    Attributes:
        block: The rows, and the traces of the series' variables that have any value.
        bin_width_ns: The width of the bins, or 0 if the rows are single samples.
    """

    block: Block
    bin_width_ns: int

    def find_gaps(self) -> NDArray[np.intp]:
        """Return the indices of the rows before which rows are missing."""
        max_interval_ns = int(_MIN_GAP_STEP_COUNT * self.block.step_ns)
        if self.bin_width_ns:
            max_interval_ns = max(max_interval_ns + -max_interval_ns % self.bin_width_ns, self.bin_width_ns)
        return np.flatnonzero(np.diff(self.block.times_ns) > max_interval_ns) + 1


def load_extremes(
    context: StructureContext, series_id: SeriesId, period: Period, bin_count: int = DEFAULT_BIN_COUNT
) -> list[Extremes]:
    """Load a series over a period, as single samples if they are few and otherwise as the extremes in equal bins.

    The result does not depend on whether the pyramid is current, and nothing is written.

    Args:
        context: The structure.
        series_id: The series.
        period: The period. Bins are whole, so the first and the last may reach beyond it.
        bin_count: The period is at most this many bins long. There are at most twice this many samples.

    Returns:
        An item for each sampling rate at which the series has values, fastest first. Only raw readings have several.
    """
    kind = SERIES_KINDS[series_id.kind]
    results = []
    with cached_snapshot():
        for pyramid in list_pyramids(context, kind.source_name):
            extremes = _load_from_pyramid(pyramid, series_id.name, period, bin_count)
            traces = {
                key: trace._replace(units=kind.units or trace.units)
                for key, trace in extremes.block.traces.items()
                if key.variable in kind.variables
            }
            if traces:
                results.append(replace(extremes, block=replace(extremes.block, traces=traces)))
    return results


def list_series(context: StructureContext) -> list[SeriesId]:
    """List the series that the structure `context` has had at any time, by kind and then by name."""
    with cached_snapshot():
        keys = {
            name: set().union(*(pyramid.list_keys() for pyramid in list_pyramids(context, name)))
            for name in SOURCE_NAMES
        }
    return [
        SeriesId(kind_name, name)
        for kind_name, kind in SERIES_KINDS.items()
        for name in sorted({key.name for key in keys[kind.source_name] if key.variable in kind.variables})
    ]


def _load_from_pyramid(pyramid: Pyramid, name: str, period: Period, bin_count: int) -> Extremes:
    tree = pyramid.tree
    max_stored_width_ns = period.duration_ns / (bin_count * _MIN_BIN_FRACTION)
    level = sum(tree.get_bin_width(level) <= max_stored_width_ns for level in range(1, tree.top_level + 1))
    bin_width_ns = -(-period.duration_ns // bin_count)
    bin_width_ns += -bin_width_ns % (tree.get_bin_width(level) if level else _MIN_BIN_WIDTH_NS)
    whole_bins = Period(period.start - period.start % bin_width_ns, period.end + -period.end % bin_width_ns)
    blocks = pyramid.iter_blocks(level, whole_bins, name)
    if level:
        return Extremes(merge_into_bins(blocks, bin_width_ns), bin_width_ns)
    sample_blocks = list(blocks)
    selected_blocks = [block.select_period(period) for block in sample_blocks]
    if sum(len(block.times_ns) for block in selected_blocks) <= 2 * bin_count:
        return Extremes(concatenate_blocks(selected_blocks), 0)
    return Extremes(merge_into_bins(sample_blocks, bin_width_ns), bin_width_ns)
