"""The structure of a window of each stored series: its variables, their dimensions and their types.

Every name here is part of the store format. The schemas check no values, so that their cost does not depend on the
size of a window.
"""

import numpy as np
import pandera.xarray as pa
from numpy.typing import DTypeLike


def _declare_variable(dtype: DTypeLike, *dims: str, required: bool = True) -> pa.DataVar:
    return pa.DataVar(dtype=dtype, dims=dims, nullable=True, required=required)


def _declare_float_variable(*dims: str, required: bool = True) -> pa.DataVar:
    """Declare a variable whose precision is left to the training method."""
    is_float = pa.Check(lambda variable: variable.dtype.kind == "f", error="must have a floating-point type")
    return pa.DataVar(dims=dims, checks=[is_float], nullable=True, required=required)


def _declare_coordinate(dim: str, dtype: DTypeLike | None = None) -> pa.Coordinate:
    return pa.Coordinate(dtype=dtype, dims=(dim,), nullable=True)


def _declare_series(variables: dict[str, pa.DataVar], coords: dict[str, pa.Coordinate]) -> pa.DatasetSchema:
    return pa.DatasetSchema(dict(variables), coords, strict=True, strict_coords=True)


_TIME = {"time": _declare_coordinate("time", np.dtype("datetime64[ns]"))}

# Text coordinates have no declared type, because NumPy and pandas each have several for text.
_CHANNELS = {
    "channel": _declare_coordinate("channel"),
    "units": _declare_coordinate("channel"),
    "temperature": _declare_coordinate("channel", np.bool_),
}
_HOTSPOTS = {
    "hotspot": _declare_coordinate("hotspot"),
    "units": _declare_coordinate("hotspot"),
}

CONDITIONED_SCHEMA = _declare_series(
    {
        "response": _declare_variable(np.float32, "time", "channel"),
        "flags": _declare_variable(np.uint8, "time", "channel"),
        "flagged_response": _declare_variable(np.float32, "time", "channel", required=False),
    },
    _TIME | _CHANNELS,
)

BASELINE_SCHEMA = _declare_series(
    {
        "baseline": _declare_variable(np.float64, "time", "channel"),
        "availability": _declare_variable(np.float32, "time", "channel"),
        "flagged": _declare_variable(np.int32, "time", "channel", "flag"),
        "logged_range": _declare_variable(np.float32, "time", "channel", required=False),
        "frame_range": _declare_variable(np.float32, "time", "channel", required=False),
    },
    _TIME | _CHANNELS | {"flag": _declare_coordinate("flag")},
)

SCREENING_SCHEMA = _declare_series(
    {
        "evidence": _declare_variable(np.float64, "block", "sum", "hypothesis", "gauge"),
        "sensitivity": _declare_variable(np.float64, "changed_gauge", "hypothesis", "gauge", required=False),
    },
    {},
)

SUSTAINED_SCHEMA = _declare_series(
    {
        "load": _declare_variable(np.float32, "time", "channel"),
        "load_std": _declare_variable(np.float32, "time", "factor"),
        "direction": _declare_variable(np.float32, "factor", "channel"),
        "sustained": _declare_variable(np.float32, "time", "hotspot"),
        "unresolved": _declare_variable(np.float32, "time", "hotspot"),
        "thermal": _declare_variable(np.float32, "time", "hotspot", required=False),
    },
    _TIME | {"channel": _declare_coordinate("channel"), "hotspot": _declare_coordinate("hotspot")},
)

GAINS_SCHEMA = _declare_series(
    {
        "gauge_gain": _declare_variable(np.float64, "gain_time", "channel"),
        "gauge_gain_std": _declare_variable(np.float64, "gain_time"),
        "evidence": _declare_float_variable("statistic"),
    },
    {"channel": _declare_coordinate("channel")},
)

SUMMARY_SCHEMA = _declare_series(
    {
        "features": _declare_variable(np.float64, "time", "feature"),
        "evidence": _declare_float_variable("time", "statistic"),
    },
    _TIME,
)

HSMM_SCHEMA = _declare_series(
    {
        "weight": _declare_variable(np.float64, "state", "component"),
        "mean": _declare_variable(np.float64, "state", "component", "feature"),
        "spread": _declare_variable(np.float64, "state", "component", "feature"),
        "hazard": _declare_variable(np.float64, "state", "age"),
        "transition": _declare_variable(np.float64, "state", "next_state"),
    },
    {},
)

REGIMES_SCHEMA = _declare_series(
    {
        "probability": _declare_variable(np.float64, "time", "state"),
        "regime": _declare_variable(np.int64, "time"),
        "level": _declare_variable(np.float64, "time"),
        "scale": _declare_float_variable("time"),
        "gate": _declare_variable(np.bool_, "time"),
        "noise": _declare_float_variable("time"),
        # Only the `auto` method adapts these four.
        "discrepancy": _declare_float_variable("time", required=False),
        "log_gain": _declare_float_variable("time", "field", required=False),
        "narrowed": _declare_float_variable("time", "field", required=False),
    },
    _TIME,
)

ESTIMATES_SCHEMA = _declare_series(
    {
        "mean": _declare_variable(np.float32, "time", "hotspot"),
        "std": _declare_variable(np.float32, "time", "hotspot"),
        "lower": _declare_variable(np.float32, "time", "hotspot"),
        "upper": _declare_variable(np.float32, "time", "hotspot"),
        "sustained": _declare_variable(np.float32, "time", "hotspot", required=False),
        "gauges": _declare_variable(np.int32, "time"),
    },
    _TIME | _HOTSPOTS,
)

ENVELOPE_SCHEMA = _declare_series(
    {
        "low": _declare_variable(np.float32, "time", "hotspot"),
        "mean_low": _declare_variable(np.float32, "time", "hotspot"),
        "mean_high": _declare_variable(np.float32, "time", "hotspot"),
        "high": _declare_variable(np.float32, "time", "hotspot"),
        "sustained": _declare_variable(np.float32, "time", "hotspot", required=False),
    },
    _TIME | _HOTSPOTS,
)

PYRAMID_SCHEMA = _declare_series(
    {
        "minimum": _declare_variable(np.float64, "trace", "time"),
        "maximum": _declare_variable(np.float64, "trace", "time"),
    },
    _TIME | {name: _declare_coordinate("trace") for name in ("label", "quantity", "units")},
)

# A tile of the `assessment` series has that series' variables instead, so this schema is not strict.
AGGREGATES_SCHEMA = pa.DatasetSchema(
    {
        "binned": _declare_variable(np.float64, "statistic", "bin", "label", required=False),
        "bin_start": _declare_variable(np.int64, "bin", required=False),
    }
)

ASSESSMENT_SCHEMA = _declare_series(
    {
        "peak": _declare_variable(np.float32, "rank", "hotspot", "estimate"),
        "peak_time": _declare_variable(np.int64, "rank", "hotspot"),
        "checks": _declare_variable(np.float64, "check", "frames", "sum"),
        "leave_one_out": _declare_variable(np.float64, "sensor", "frames", "sum"),
        # These three are present if a hot spot has a limit that can be evaluated.
        "limit_times": _declare_variable(np.int64, "stretch", "instant", required=False),
        "limit_estimate": _declare_variable(np.float32, "stretch", "estimate", required=False),
        "limit_utilisation": _declare_float_variable("stretch", "path", required=False),
        # These three are present if a hot spot has a fatigue detail.
        "damage": _declare_variable(np.float64, "detail", "path", "power", required=False),
        "cycles": _declare_variable(np.float64, "detail", "range", required=False),
        "residue": _declare_variable(np.float64, "detail", "path", "turn", required=False),
        # These three are present if the structure also has `fatigue` settings.
        "block_start": _declare_variable(np.int64, "block", required=False),
        "block_frames": _declare_variable(np.int64, "block", required=False),
        "block_damage": _declare_variable(np.float64, "block", "detail", "path", required=False),
    },
    {},
)
