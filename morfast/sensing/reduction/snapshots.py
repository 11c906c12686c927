"""Reading of snapshots in blocks of events, so that a source need not fit in memory."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import xarray as xr
from scipy import sparse

from morfast.errors import InputError
from morfast.sensing.reduction.field_index import FieldIndex

BLOCK_VALUES = 2**26
"""The largest number of values in a block, unless a single event has more."""


class SnapshotBlock(NamedTuple):
    """Consecutive events as state vectors."""

    events: slice
    values: np.ndarray  # (event, entry), single precision


class SnapshotMoments(NamedTuple):
    """The result of one pass over the snapshots, in the fields' units."""

    mean: np.ndarray  # (entry,)
    variance: np.ndarray  # (entry,)
    projections: np.ndarray  # (event, function), about their mean


@dataclass(frozen=True)
class SnapshotReader:
    """A source of snapshots, read as blocks of state vectors."""

    dataset: xr.Dataset
    field_index: FieldIndex
    gains: np.ndarray | None = None  # (event, field), which are divided out

    def __len__(self) -> int:
        return self.dataset.sizes["event"]

    def iter_blocks(self, origin: np.ndarray, scale: np.ndarray) -> Iterator[SnapshotBlock]:
        """Yield (values − origin) / scale for every event. Each block overwrites the buffer of the previous one.

        Args:
            origin: The state to subtract, shape (entry,).
            scale: The divisor of each field, shape (field,).
        """
        fields = self.field_index.fields
        field_origins = origin.reshape(len(fields), -1)
        block_size = max(1, min(BLOCK_VALUES // self.field_index.size, len(self)))
        buffer = np.empty((block_size, len(fields), len(self.field_index.points)), np.float32)
        for start in range(0, len(self), block_size):
            events = slice(start, min(start + block_size, len(self)))
            block = buffer[: events.stop - start]
            for index, name in enumerate(fields):
                values = self.dataset[name].variable[events].values
                np.subtract(values, field_origins[index], out=block[:, index], casting="unsafe")
            divisor = scale if self.gains is None else scale * self.gains[events]
            block /= divisor.astype(np.float32)[..., None]
            yield SnapshotBlock(events, block.reshape(len(block), -1))

    def compute_moments(self, matrix: sparse.csr_array) -> SnapshotMoments:
        """Compute the mean and variance of every entry, and linear functions of every event, in one pass.

        Args:
            matrix: The linear functions, shape (function, entry).

        Raises:
            InputError: If a value is NaN or infinite.
        """
        fields = self.field_index.fields
        # Sums about the first event avoid cancellation where the mean is far from zero.
        first_event = np.concatenate([self.dataset[name].variable[0].values for name in fields]).astype(float)
        sums = np.zeros(len(first_event))
        square_sums = np.zeros(len(first_event))
        block_projections = []
        used_entries = np.unique(matrix.indices)
        for block in self.iter_blocks(first_event, np.ones(len(fields))):
            sums += block.values.sum(axis=0, dtype=float)
            if not np.isfinite(sums).all():
                raise InputError("missing or infinite value", location=self._locate_non_finite_value(block))
            square_sums += np.einsum("ep,ep->p", block.values, block.values, dtype=float)
            block_projections.append((matrix[:, used_entries] @ block.values[:, used_entries].T).T)
        mean_offset = sums / len(self)
        variance = np.maximum(square_sums / len(self) - mean_offset**2, 0)
        projections = np.concatenate(block_projections)
        return SnapshotMoments(first_event + mean_offset, variance, projections - projections.mean(axis=0))

    def _locate_non_finite_value(self, block: SnapshotBlock) -> str:
        row, entry = np.argwhere(~np.isfinite(block.values))[0]
        field_position, point_position = divmod(entry, len(self.field_index.points))
        field = self.field_index.fields[field_position]
        return f"field {field!r}, event {block.events.start + row}, point {self.field_index.points[point_position]}"
