"""Whether a window that was conditioned again differs from its stored version by more than a fraction of the noise."""

import numpy as np
import xarray as xr

from morfast.signals.window_assembly import AssembledWindow

MAX_NOISE_FRACTION = 0.1
"""The tolerance, as a fraction of a channel's median change between frames. For white noise that change is 0.95 σ."""

_BASELINE_DEPENDENT_VARIABLES = frozenset({"response", "flagged_response", "baseline", "logged_range", "frame_range"})


def is_within_tolerance(result: AssembledWindow, stored_frames: xr.Dataset, stored_minutes: xr.Dataset) -> bool:
    """Return whether the times, channels and flags are equal, and every value is within its channel's tolerance.

    Args:
        result: The window as it would be published now.
        stored_frames: The stored window of the `conditioned` series.
        stored_minutes: The stored window of the `baseline` series.
    """
    # A channel with no response, such as a thermometer, has a tolerance of zero.
    changes = np.abs(np.diff(result.frames["response"].values.T))
    typical_changes = [np.median(valid) if len(valid := row[np.isfinite(row)]) else 0.0 for row in changes]
    tolerances = MAX_NOISE_FRACTION * np.array(typical_changes)
    return _is_close(result.frames, stored_frames, tolerances) and _is_close(result.minutes, stored_minutes, tolerances)


def _is_close(dataset: xr.Dataset, stored: xr.Dataset, tolerances: np.ndarray) -> bool:
    if dataset.sizes != stored.sizes or dataset.variables.keys() != stored.variables.keys():
        return False
    for name, variable in dataset.variables.items():
        stored_variable = stored.variables[name]
        if name in _BASELINE_DEPENDENT_VARIABLES:
            is_close = np.allclose(variable.values, stored_variable.values, rtol=0, atol=tolerances, equal_nan=True)
        else:
            is_close = variable.equals(stored_variable)
        if not is_close:
            return False
    return True
