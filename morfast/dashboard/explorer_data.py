"""The explorer's JSON and CSV. In JSON, times are milliseconds since 1970 UTC and a missing value is null."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from morfast.assessment.verdict import Episode
from morfast.queries.pyramid.extremes import Extremes, SeriesId
from morfast.report.formatting import TimeFormatter

CSV_COLUMNS = ["kind", "name", "variable", "start", "end", "minimum", "maximum", "units"]

_NS_PER_MS = 10**6


def serialise_extremes(extremes: Extremes) -> dict[str, Any]:
    """Convert `extremes` to JSON values. Single samples have no `maximum`, since it equals their `minimum`."""
    variables = {}
    for key, trace in extremes.block.traces.items():
        maximum = _serialise_values(trace.maximum) if extremes.bin_width_ns else None
        variables[key.variable] = {
            "units": trace.units,
            "minimum": _serialise_values(trace.minimum),
            "maximum": maximum,
        }
    return {
        "timesMs": (extremes.block.times_ns // 1000 / 1000).tolist(),
        "binWidthMs": extremes.bin_width_ns / _NS_PER_MS,
        "gapIndices": extremes.find_gaps().tolist(),
        "variables": variables,
    }


def serialise_episode(episode: Episode, time_formatter: TimeFormatter) -> dict[str, Any]:
    """Convert an alarm to JSON values.

    Args:
        episode: The alarm, with its acknowledgements.
        time_formatter: The time zone of its texts.
    """
    detection = episode.detection
    return {
        "id": episode.id,
        "subject": detection.subject,
        "text": time_formatter.localise_times(detection.text),
        "isWithdrawn": episode.is_withdrawn,
        "raised": time_formatter.format_second(detection.raised_ns),
        "onsetMs": detection.onset_ns / _NS_PER_MS,
        "raisedMs": detection.raised_ns / _NS_PER_MS,
        "clearedMs": None if detection.cleared_ns is None else detection.cleared_ns / _NS_PER_MS,
        "acknowledgements": [
            {"time": time_formatter.format_minute(item.time_ns), "name": item.name, "note": item.note}
            for item in episode.acknowledgements
        ],
    }


def create_table(extremes_by_series: Mapping[SeriesId, Sequence[Extremes]]) -> pd.DataFrame:
    """Create a table of `CSV_COLUMNS`, with a row for each variable in each bin. A sample's `end` is its `start`."""
    tables = []
    for series_id, rates in extremes_by_series.items():
        for extremes in rates:
            starts = extremes.block.times_ns.view("datetime64[ns]")
            ends = starts + np.timedelta64(extremes.bin_width_ns, "ns")
            for key, trace in extremes.block.traces.items():
                columns = [*series_id, key.variable, starts, ends, trace.minimum, trace.maximum, trace.units]
                tables.append(pd.DataFrame(dict(zip(CSV_COLUMNS, columns, strict=True))).dropna(subset="minimum"))
    return pd.concat(tables) if tables else pd.DataFrame(columns=CSV_COLUMNS)


def _serialise_values(values: np.ndarray) -> list[float | None]:
    cells = values.astype(object)
    cells[~np.isfinite(values)] = None
    return cells.tolist()
