"""Batches of whitened readings, with the adaptation that applies to each frame."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import NamedTuple, Self

import numpy as np
import xarray as xr

from morfast.sensing.readings import compute_time_keys

type RowSelection = np.ndarray | slice


@dataclass(frozen=True, eq=False)
class ObservationBatch:
    """The input of an estimator: some frames' readings and their adaptation."""

    time_keys: np.ndarray  # (frame,) int64, which seed the random draws
    readings: np.ndarray  # (frame, channel), whitened; NaN marks a missing reading
    scale: np.ndarray  # (frame,) AST's α, or 1 where the gate is closed
    noise_variance: np.ndarray  # (frame,) of the whitened readings, so a factor on R
    discrepancy: np.ndarray  # (frame,) relative error of the structural model, as measured at the gauges
    log_gain: np.ndarray  # (frame, field) of the structure relative to the mean of its ensemble of models
    resolved_fraction: np.ndarray  # (frame, field) of the explainable variance of `log_gain`, from 0 to 1
    novelty: np.ndarray  # (frame,) the error from the site's new load patterns; see `NoveltyModel`
    gauge_gain_std: np.ndarray  # (frame,) the error that remains in the gains by which the readings were corrected

    @classmethod
    def from_readings(cls, time_keys: np.ndarray, readings: np.ndarray, adaptation: xr.Dataset | None = None) -> Self:
        """Give each frame the latest adaptation that starts no later than it.

        Args:
            time_keys: The time of each frame, shape (frame,).
            readings: The whitened readings, shape (frame, channel). They are not copied.
            adaptation: A result of `VirtualSensor.compute_adaptation`. One with no time coordinate applies to all
                times. Frames before its first time, and frames with no reading, are not adapted.
        """
        if adaptation is not None:
            adaptation = adaptation.assign(scale=adaptation["scale"].where(adaptation["gate"], 1.0))
        has_readings = np.isfinite(readings).any(axis=1) if adaptation is not None else False

        def expand_variable(name: str, default: float | list[float]) -> np.ndarray:
            if adaptation is None or name not in adaptation:
                return np.full((len(time_keys), *np.shape(default)), default)
            rows = find_start_rows(adaptation, str(adaptation[name].dims[0]), time_keys) * has_readings
            return np.insert(adaptation[name].values, 0, default, axis=0)[rows]

        return cls(
            time_keys,
            readings,
            scale=expand_variable("scale", 1.0),
            noise_variance=expand_variable("noise", 1.0),
            discrepancy=expand_variable("discrepancy", 0.0),
            log_gain=expand_variable("log_gain", [0.0]),
            resolved_fraction=expand_variable("narrowed", [0.0]),
            novelty=expand_variable("novelty", 0.0),
            gauge_gain_std=expand_variable("gauge_gain_std", 0.0),
        )

    def compute_missing_fraction(self) -> np.ndarray:
        """Return the fraction of each frame's readings that is missing."""
        return np.isnan(self.readings).mean(axis=1)

    def compute_field_gain(self, field_count: int) -> np.ndarray | None:
        """Return the factor on each field's mean, shape (frame, field), or None if it is 1 throughout."""
        if not self.log_gain.any():
            return None
        return np.exp(self.log_gain, dtype=np.float32) * np.ones(field_count, np.float32)

    def has_readings(self) -> np.ndarray:
        """Return whether each frame has at least one reading."""
        return np.isfinite(self.readings).any(axis=1)

    def __len__(self) -> int:
        return len(self.time_keys)

    def __getitem__(self, rows: RowSelection) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))


class MissingPattern(NamedTuple):
    """Frames in which the same channels are missing."""

    rows: RowSelection
    missing_channels: np.ndarray


def group_by_missing_pattern(readings: np.ndarray, *parameters: np.ndarray) -> Iterator[MissingPattern]:
    """Group the frames that can share one matrix factorisation.

    Args:
        readings: The readings, shape (frame, channel), with NaN where they are missing.
        *parameters: Further values that must be equal within a group, each of shape (frame,).
    """
    if not len(readings):
        return
    is_missing = np.isnan(readings)
    if (is_missing == is_missing[0]).all() and all((values == values[0]).all() for values in parameters):
        yield MissingPattern(slice(None), np.flatnonzero(is_missing[0]))
        return
    # Each frame's pattern and parameters become one byte string, so that a one-dimensional sort groups them.
    parameter_bytes = [values[:, None].copy().view(np.uint8) for values in parameters]
    key_bytes = np.ascontiguousarray(np.hstack([np.packbits(is_missing, axis=1), *parameter_bytes]))
    keys = key_bytes.view(f"V{key_bytes.shape[1]}")[:, 0]
    _, group_indices = np.unique(keys, return_inverse=True)
    group_ends = np.cumsum(np.bincount(group_indices))
    for rows in np.split(np.argsort(group_indices, kind="stable"), group_ends[:-1]):
        yield MissingPattern(rows, np.flatnonzero(is_missing[rows[0]]))


def find_start_rows(adaptation: xr.Dataset, dim: str, time_keys: np.ndarray) -> np.ndarray:
    """Return the one-based position along `dim` that applies at each of `time_keys`, or 0 where none has started."""
    if dim in adaptation.coords:
        start_keys = compute_time_keys(adaptation.get_index(dim))
    else:
        start_keys = np.array([np.iinfo(np.int64).min])
    return np.searchsorted(start_keys, time_keys, side="right")
