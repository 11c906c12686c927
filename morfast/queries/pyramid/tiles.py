"""A source's pyramid. A tile is the stored extremes of one node of its tree, from level 1 up.

A tile is only a cache. It records the fingerprint of each child, and whatever part of it is missing or stale is read
from the level below, down to the source's own windows.
"""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from morfast.context import StructureContext
from morfast.periods import ALWAYS, Period
from morfast.queries.pyramid.blocks import EMPTY_BLOCK, Block, Trace, TraceKey, merge_into_bins
from morfast.queries.pyramid.sources import Source, list_sources
from morfast.queries.pyramid.tree import load_window_tree
from morfast.store import Series, Window
from morfast.store.backend.zarr_group import SHARDED_ENCODING, ZarrGroup
from morfast.store.series_metadata import SeriesName


class Pyramid:
    """The tiles of one source, checked against the windows that it had when this object was created.

    Args:
        context: The structure.
        source: The series that the tiles summarise.
    """

    def __init__(self, context: StructureContext, source: Source) -> None:
        self.source = source
        self.tree = load_window_tree(source)
        self._log = context.store.get_series(SeriesName.PYRAMID).log

    def get_series(self, level: int) -> Series:
        """Return the tiles of `level`."""
        return Series(self._log, f"{self.source.key}:{self.tree.widths_ns[level]}")

    def get_inputs(self, level: int, index: int) -> dict[str, str]:
        """Return the inputs that the tile of node `index` of `level` has if it is current."""
        return {"source": self.source.key, "windows": self.tree.fingerprints[level][index]}

    def iter_blocks(self, level: int, period: Period, name: str | None) -> Iterator[Block]:
        """Yield blocks that cover a period in order of time, each from `level` or from a finer one.

        Args:
            level: The coarsest level to read. Level 0 gives samples.
            period: The period, whose ends must be edges of that level's bins.
            name: The channel, hot spot or mode to read, or None for all.
        """
        for index in self.tree.list_nodes(level, period):
            node_period = self.tree.get_period(level, index).clip_to(period)
            if level:
                yield from self._iter_tile_blocks(level, index, node_period, name)
            else:
                for window in self.tree.leaf_windows[index]:
                    yield self.source.read_block(window, name).select_period(node_period)

    def list_keys(self) -> set[TraceKey]:
        """List the traces of the whole record."""
        return self._list_keys(self.tree.top_level, ALWAYS)

    def compute_tile(self, level: int, index: int) -> xr.Dataset:
        """Compute the tile of node `index` of `level`, reading only the children that changed since it was stored."""
        period = self.tree.get_period(level, index)
        block = merge_into_bins(self.iter_blocks(level, period, None), self.tree.get_bin_width(level))
        children = {
            str(child): self.tree.fingerprints[level - 1][child] for child in self.tree.list_nodes(level - 1, period)
        }
        return _convert_to_dataset(block, children)

    def _find_tile(self, level: int, index: int) -> Window | None:
        return next(iter(self.get_series(level).list_windows(self.tree.get_period(level, index))), None)

    def _iter_tile_blocks(self, level: int, index: int, period: Period, name: str | None) -> Iterator[Block]:
        tile = self._find_tile(level, index)
        if tile is None:
            yield from self.iter_blocks(level - 1, period, name)
            return
        group = self.get_series(level).open_window(tile)
        block = _read_tile(group, name)
        if tile.inputs == self.get_inputs(level, index):
            yield block.select_period(period)
            return
        for child in self.tree.list_nodes(level - 1, period):
            child_period = self.tree.get_period(level - 1, child).clip_to(period)
            if group.attrs["children"].get(str(child)) == self.tree.fingerprints[level - 1][child]:
                yield block.select_period(child_period)
            else:
                yield from self.iter_blocks(level - 1, child_period, name)

    def _list_keys(self, level: int, period: Period) -> set[TraceKey]:
        keys: set[TraceKey] = set()
        for index in self.tree.list_nodes(level, period):
            if not level:
                keys.update(*map(self.source.list_keys, self.tree.leaf_windows[index]))
            elif (tile := self._find_tile(level, index)) and tile.inputs == self.get_inputs(level, index):
                keys.update(_read_keys(self.get_series(level).open_window(tile)))
            else:
                keys |= self._list_keys(level - 1, self.tree.get_period(level, index))
        return keys


def list_pyramids(context: StructureContext, *source_names: str) -> list[Pyramid]:
    """List the pyramids of some of `SOURCE_NAMES` for the structure `context`."""
    return [Pyramid(context, source) for name in source_names for source in list_sources(context, name)]


def _convert_to_dataset(block: Block, children: dict[str, str]) -> xr.Dataset:
    traces = block.traces.values()
    shape = len(traces), len(block.times_ns)

    def create_variable(rows: list[np.ndarray]) -> xr.Variable:
        return xr.Variable(("trace", "time"), np.array(rows, np.float64).reshape(shape), encoding=SHARDED_ENCODING)

    variables = {
        "minimum": create_variable([trace.minimum for trace in traces]),
        "maximum": create_variable([trace.maximum for trace in traces]),
    }
    coords = {
        "time": block.times_ns.view("datetime64[ns]"),
        "label": ("trace", np.array([key.name for key in block.traces], object)),
        "quantity": ("trace", np.array([key.variable for key in block.traces], object)),
        "units": ("trace", np.array([trace.units for trace in traces], object)),
    }
    return xr.Dataset(variables, coords, {"step_ns": block.step_ns, "children": children})


def _read_keys(group: ZarrGroup) -> list[TraceKey]:
    return list(map(TraceKey, group.read_array("label"), group.read_array("quantity"), strict=True))


def _read_tile(group: ZarrGroup, name: str | None) -> Block:
    rows = {key: row for row, key in enumerate(_read_keys(group)) if name in (None, key.name)}
    if not rows:
        return EMPTY_BLOCK
    units = group.read_array("units")
    if name is None:
        extremes = list(zip(group.read_array("minimum"), group.read_array("maximum"), strict=True))
    else:
        extremes = [(group.read_row("minimum", row), group.read_row("maximum", row)) for row in rows.values()]
    traces = {key: Trace(units[row], *pair) for (key, row), pair in zip(rows.items(), extremes, strict=True)}
    return Block(group.read_array("time").view(np.int64), traces, group.attrs["step_ns"])
