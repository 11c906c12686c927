"""The stored series that have a pyramid, and the conversion of one of their windows to a block of samples."""

from statistics import NormalDist

import numpy as np

from morfast.context import StructureContext
from morfast.queries.pyramid.blocks import EMPTY_BLOCK, Block, Trace, TraceKey
from morfast.signals.flags import FLAG_NAMES
from morfast.signals.unit_changes import convert_samples
from morfast.store import RawSeries, Series, Window
from morfast.store.backend.zarr_group import ZarrGroup
from morfast.store.readings.unit_changes import find_samples_in_other_units
from morfast.store.readings.window_format import read_channel_units
from morfast.store.series_metadata import SeriesName

READINGS = "readings"
"""The name of the raw readings among the sources. Each sampling rate is a source of its own."""

FLAG_VARIABLES = tuple(f"flag_{name}" for name in FLAG_NAMES)
"""The variable of each flag, in bit order. It is 1 where the flag is set, and NaN elsewhere."""

type _Traces = dict[TraceKey, Trace]


class Source:
    """A stored series whose variables are on (time, label).

    Args:
        key: The stored name of its pyramid.
        series: Its windows.
        variables: The variables to read, by the dimension of their labels.
    """

    settings_fingerprint = ""
    """Identifies the settings that the traces depend on, besides the windows."""

    def __init__(self, key: str, series: Series, variables: dict[str, tuple[str, ...]]) -> None:
        self.key = key
        self.series = series
        self._variables = variables

    def read_block(self, window: Window, name: str | None) -> Block:
        """Read the samples of a window.

        Args:
            window: A window of the series.
            name: The channel, hot spot or mode to read, or None for all.
        """
        group = self.series.open_window(window)
        if not group.has_array("time") or not (traces := self._read_traces(group, name)):
            return EMPTY_BLOCK
        times_ns = group.read_array("time").view(np.int64)
        step_ns = group.attrs.get("step_ns") or window.summary.get("step_ns", 0)
        if len(times_ns) > 1:
            # A baseline's rows are minutes, whatever the step of its frames.
            step_ns = max(step_ns, int(np.diff(times_ns[:100]).min()))
        return Block(times_ns, traces, step_ns)

    def list_keys(self, window: Window) -> list[TraceKey]:
        """List the stored variables of each label of `window`, without reading their values."""
        group = self.series.open_window(window)
        return [
            TraceKey(label, variable)
            for dim, variables in self._variables.items()
            for label in _find_columns(group, dim, None)
            for variable in variables
        ]

    def _read_traces(self, group: ZarrGroup, name: str | None) -> _Traces:
        traces = {}
        for dim, variables in self._variables.items():
            if not (columns := _find_columns(group, dim, name)):
                continue
            units = None if dim == "mode" else group.read_array("units")
            for variable in filter(group.has_array, variables):
                matrix = group.read_array(variable)
                for label, index in columns.items():
                    values = np.ascontiguousarray(matrix[:, index])
                    traces[TraceKey(label, variable)] = Trace("" if units is None else units[index], values, values)
        return traces


class _RawSource(Source):
    def __init__(self, series: RawSeries) -> None:
        super().__init__(f"{READINGS}:{series.step_ns}", series, {"channel": ("reading",)})

    def _read_traces(self, group: ZarrGroup, name: str | None) -> _Traces:
        units = read_channel_units(group)
        if name is None:
            rows = dict(zip(units, group.read_array("reading"), strict=True))
        else:
            rows = {name: group.read_row("reading", list(units).index(name))} if name in units else {}
        other_units = find_samples_in_other_units(group, units)
        traces = {}
        for channel, row in rows.items():
            values = convert_samples(row, units[channel], other_units.get(channel, ()), units[channel])
            traces[TraceKey(channel, "reading")] = Trace(units[channel], values, values)
        return traces


class _ConditionedSource(Source):
    def _read_traces(self, group: ZarrGroup, name: str | None) -> _Traces:
        traces = super()._read_traces(group, name)
        flags = group.read_array("flags")
        for channel, index in _find_columns(group, "channel", name).items():
            column = np.ascontiguousarray(flags[:, index])
            set_bits = int(np.bitwise_or.reduce(column))
            for bit, variable in enumerate(FLAG_VARIABLES):
                if set_bits >> bit & 1:
                    values = np.where(column >> bit & 1, np.float32(1), np.float32(np.nan))
                    traces[TraceKey(channel, variable)] = Trace("", values, values)
        return traces


class _EstimatesSource(Source):
    def _read_traces(self, group: ZarrGroup, name: str | None) -> _Traces:
        traces = super()._read_traces(group, name)
        # The estimate of a frame with no reading is the prior, which is not a measurement.
        unobserved_rows = np.flatnonzero(group.read_array("gauges") == 0)
        for trace in traces.values():
            trace.minimum[unobserved_rows] = np.nan
        return traces


class _TrendsSource(Source):
    def __init__(self, key: str, series: Series, variables: dict[str, tuple[str, ...]], interval: float) -> None:
        super().__init__(key, series, variables)
        self.settings_fingerprint = repr(interval)
        self._std_count = NormalDist().inv_cdf((1 + interval) / 2)

    def _read_traces(self, group: ZarrGroup, name: str | None) -> _Traces:
        traces = super()._read_traces(group, name)
        for channel in _find_columns(group, "channel", name):
            units, expected, _ = traces[TraceKey(channel, "expected")]
            half_width = self._std_count * traces.pop(TraceKey(channel, "std")).minimum
            for variable, bound in (("lower", expected - half_width), ("upper", expected + half_width)):
                traces[TraceKey(channel, variable)] = Trace(units, bound, bound)
        return traces


_DERIVED_VARIABLES: dict[str, dict[str, tuple[str, ...]]] = {
    SeriesName.CONDITIONED: {"channel": ("response", "flagged_response")},
    SeriesName.BASELINE: {"channel": ("baseline",)},
    SeriesName.ESTIMATES: {"hotspot": ("mean", "lower", "upper", "sustained")},
    SeriesName.TRENDS: {"channel": ("observed", "expected", "std")},
    SeriesName.MODE_TRACKS: {"mode": ("frequency", "damping_ratio"), "channel": ("rms", "peak")},
}

SOURCE_NAMES = (READINGS, *_DERIVED_VARIABLES)


def list_sources(context: StructureContext, source_name: str) -> list[Source]:
    """List the sources of one of `SOURCE_NAMES`: one for each sampling rate of the readings, or else exactly one."""
    if source_name == READINGS:
        return [_RawSource(series) for series in context.store.list_raw_series()]
    arguments = str(source_name), context.store.get_series(source_name), _DERIVED_VARIABLES[source_name]
    match source_name:
        case SeriesName.CONDITIONED:
            return [_ConditionedSource(*arguments)]
        case SeriesName.ESTIMATES:
            return [_EstimatesSource(*arguments)]
        case SeriesName.TRENDS:
            return [_TrendsSource(*arguments, context.settings.interval)]
    return [Source(*arguments)]


def _find_columns(group: ZarrGroup, dim: str, name: str | None) -> dict[str, int]:
    """Find the index along `dim` of the label `name`, or of every label if it is None."""
    labels = group.read_array(dim) if group.has_array(dim) else ()
    return {label: index for index, label in enumerate(labels) if name in (None, label)}
