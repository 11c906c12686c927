"""The structure of the windows of the `modes` and `mode_tracks` series. Every name here is part of the store format."""

import numpy as np
import pandera.xarray as pa

MODAL_PARAMETERS = ("frequency", "damping_ratio", "frequency_std", "damping_ratio_std")
TRACKED_VARIABLES = (*MODAL_PARAMETERS, "mac")
LEVEL_NAMES = ("rms", "peak")

_COMMON_COORDS = {
    "channel": pa.Coordinate(dims=("channel",), nullable=True),
    "units": pa.Coordinate(dims=("channel",), nullable=True),
    "spectrum_frequency": pa.Coordinate(dtype=np.float64, dims=("spectrum_frequency",), nullable=True),
}


def _declare_variables(names: tuple[str, ...], *dims: str) -> dict[str, pa.DataVar]:
    return {name: pa.DataVar(dtype=np.float64, dims=dims, nullable=True) for name in names}


MODES_SCHEMA = pa.DatasetSchema(
    {
        **_declare_variables(MODAL_PARAMETERS, "mode"),
        **_declare_variables(("shape",), "mode", "channel"),
        **_declare_variables(LEVEL_NAMES, "channel"),
        "spectrum": pa.DataVar(dtype=np.float32, dims=("spectrum_frequency", "rank"), nullable=True),
    },
    {**_COMMON_COORDS},
    strict=True,
    strict_coords=True,
)

MODE_TRACKS_SCHEMA = pa.DatasetSchema(
    {
        **_declare_variables(TRACKED_VARIABLES, "time", "mode"),
        **_declare_variables(LEVEL_NAMES, "time", "channel"),
        "spectrum": pa.DataVar(dtype=np.float32, dims=("time", "spectrum_frequency"), nullable=True),
    },
    {
        **_COMMON_COORDS,
        "time": pa.Coordinate(dtype=np.dtype("datetime64[ns]"), dims=("time",), nullable=True),
        "mode": pa.Coordinate(dims=("mode",), nullable=True),
    },
    strict=True,
    strict_coords=True,
)
