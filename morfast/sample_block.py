"""The container in which raw readings pass from the logger readers to the store."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np


@dataclass(frozen=True, eq=False)
class SampleBlock:
    """Samples of several channels on one time axis, sorted by timestamp and then by ordinal.

    Attributes:
        units: Each channel's unit as logged, by channel name, in the order of the rows of `values`.
        timestamps: The logged time of each sample in nanoseconds since 1970 UTC, shape (sample,).
        ordinals: Each sample's position among those that share its timestamp, shape (sample,).
        values: The readings, shape (channel, sample).
    """

    units: dict[str, str]
    timestamps: np.ndarray
    ordinals: np.ndarray
    values: np.ndarray

    @classmethod
    def concatenate(cls, blocks: Sequence[SampleBlock]) -> SampleBlock:
        """Join `blocks`, which must have the same channels, along time."""
        return SampleBlock(
            blocks[0].units,
            np.concatenate([block.timestamps for block in blocks]),
            np.concatenate([block.ordinals for block in blocks]),
            np.concatenate([block.values for block in blocks], axis=1),
        )

    def select_samples(self, indices: slice | np.ndarray) -> Self:
        """Return the samples at `indices`, of every channel."""
        return replace(
            self, timestamps=self.timestamps[indices], ordinals=self.ordinals[indices], values=self.values[:, indices]
        )

    def find_timestamp(self, timestamp: int) -> slice:
        """Return the indices of the samples that were logged with `timestamp`."""
        return slice(*np.searchsorted(self.timestamps, [timestamp, timestamp + 1]))
