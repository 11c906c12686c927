"""The result sets of a solver's file, which states the type of analysis of each, as events."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import xarray as xr

from morfast.errors import InputError
from morfast.io.fe_results.dataset_builder import MeshFields, StepValues, concatenate_files, group_by_entity

logger = logging.getLogger(__name__)

MODE_COORDINATE = "mode_frequency"
"""The coordinate on `event` that marks mode shapes: the natural frequency in Hz, or NaN for a buckling mode."""
TIME_TOLERANCE = 0.01
"""The largest deviation of evenly spaced times, relative to the step. Files round them to as few as six digits."""

type Analysis = Literal["static", "transient", "modal", "buckling", "other"]
"""Harmonic, spectrum and complex modal results are "other": their values are not simultaneous real responses."""


class ResultSet(NamedTuple):
    """One load case, time step or mode.

    Attributes:
        analysis: The type of analysis.
        value: The time of a static or transient set, or the frequency of a mode.
        label: The event label that the file gives.
        read_values: Reads the fields.
    """

    analysis: Analysis
    value: float
    label: float | int
    read_values: Callable[[], StepValues]


class StackedSets(NamedTuple):
    """The fields of the selected result sets, and the coordinates on `event`."""

    fields: MeshFields
    event_coords: dict[str, tuple]


def stack_result_sets(result_sets: Sequence[ResultSet], file: Path) -> StackedSets:
    """Read the load cases and time steps of a file, or its mode shapes if it has nothing else.

    A field that some sets lack, because its output was requested less often, is left out with a warning.

    Args:
        result_sets: All sets of the file, in order.
        file: The file, for messages.

    Raises:
        InputError: If there is no such set, or no field is in all of them.
    """
    selected = [entry for entry in result_sets if entry.analysis in ("static", "transient")]
    selected = selected or [entry for entry in result_sets if entry.analysis in ("modal", "buckling")]
    if not result_sets:
        raise InputError("holds no results; request displacements or stresses as output of the analysis", file)
    if not selected:
        cause = "holds only harmonic, spectrum or complex results, which are not load cases; run a static analysis"
        raise InputError(cause, file)
    steps = [entry.read_values() for entry in selected]
    common_keys = [key for key in steps[0] if all(key in step for step in steps)]
    if not common_keys:
        raise InputError("no supported field is in every step; request the same output in each step", file)
    if omitted_names := sorted({key[1] for step in steps for key in step.keys() - common_keys}):
        logger.warning("%s: left out %s, which some steps lack", file, ", ".join(omitted_names))
    arrays = {key: np.stack([step.pop(key) for step in steps]) for key in common_keys}
    return StackedSets(group_by_entity(arrays), _build_event_coords(selected))


def concatenate_solver_files(files: Sequence[Path], read_file: Callable[[Path], xr.Dataset]) -> xr.Dataset:
    """Concatenate the events of `files` as `concatenate_files` does. Separate analyses form no time series."""
    if len(files) == 1:
        return read_file(files[0])

    def read_load_cases(file: Path) -> xr.Dataset:
        snapshots = read_file(file)
        reject_mode_shapes(snapshots, file)
        return snapshots.drop_vars("time", errors="ignore")

    return concatenate_files(files, read_load_cases)


def reject_mode_shapes(snapshots: xr.Dataset, file: Path) -> None:
    """Raise an InputError that names `file` if the events of `snapshots` are mode shapes."""
    if MODE_COORDINATE in snapshots.coords:
        cause = "holds only mode shapes, whose scale is arbitrary; export the load cases of a static analysis"
        raise InputError(cause, file)


def _build_event_coords(result_sets: Sequence[ResultSet]) -> dict[str, tuple]:
    analyses = np.array([entry.analysis for entry in result_sets])
    values = np.array([entry.value for entry in result_sets], float)
    numbers = np.arange(len(result_sets)) + 1
    if analyses[0] in ("modal", "buckling"):
        frequencies = np.where(analyses == "modal", values, np.nan)
        return {
            "event": ("event", [f"mode {number}" for number in numbers]),
            MODE_COORDINATE: ("event", frequencies, {"units": "Hz"}),
        }
    labels = [entry.label for entry in result_sets]
    coords: dict[str, tuple] = {"event": ("event", labels if len(set(labels)) == len(labels) else numbers)}
    if len(values) > 1 and (analyses == "transient").all():
        times, step = np.linspace(values[0], values[-1], len(values), retstep=True)
        if np.abs(values - times).max() < TIME_TOLERANCE * step:
            coords["time"] = ("event", times, {"units": "s"})
    return coords
