"""The features of a window: single frames near its centre, and means over longer blocks of frames farther out.

Features are ordered by distance and then by channel, so those of a shorter window are a prefix of the whole.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

MAX_FEATURES = 1200
MAX_BLOCKS_PER_SIDE = 64
SINGLE_FRAME_COUNTS = (32, 24, 16, 12, 8, 6, 4, 3, 2, 1)
"""The candidates for n, where the block that starts d frames from the centre has max(1, d // n) frames."""


@dataclass(frozen=True, eq=False)
class WindowLayout:
    """A partition of the lags on either side of a frame into blocks."""

    block_ends: np.ndarray  # (1 + block,) the largest lag in each block of one side, after 0 for the centre

    @classmethod
    def create(cls, max_half_width: int, channel_count: int, max_features: int) -> Self:
        """Create the finest layout that reaches `max_half_width` with at most `max_features`, or else the longest.

        Args:
            max_half_width: The largest lag, in frames.
            channel_count: The number of channels.
            max_features: A limit on the number of features, in addition to `MAX_FEATURES`.
        """
        max_blocks = np.clip((min(max_features, MAX_FEATURES) // channel_count - 1) // 2, 0, MAX_BLOCKS_PER_SIDE)
        for single_frame_count in SINGLE_FRAME_COUNTS:
            block_ends = [0]
            while block_ends[-1] < max_half_width:
                block_ends.append(min(block_ends[-1] + max(1, block_ends[-1] // single_frame_count), max_half_width))
            if len(block_ends) - 1 <= max_blocks:
                break
        return cls(np.array(block_ends[: max_blocks + 1]))

    @property
    def half_width(self) -> int:
        """The largest lag, in frames."""
        return int(self.block_ends[-1])

    @property
    def lags(self) -> np.ndarray:
        """Every lag of the window, in ascending order."""
        return np.arange(-self.half_width, self.half_width + 1)

    @cached_property
    def block_sizes(self) -> np.ndarray:
        """The number of frames in the centre, and then in the earlier and the later block at each distance."""
        return np.r_[1, np.diff(self.block_ends).repeat(2)]

    @cached_property
    def nested_block_counts(self) -> np.ndarray:
        """The numbers of blocks, centre included, of nested windows with half widths of about 0, 1, 2, 4 and so on."""
        half_widths = np.r_[0, 2 ** np.arange(self.half_width.bit_length()), self.half_width]
        return 2 * np.unique(np.searchsorted(self.block_ends, half_widths)) + 1

    def truncate(self, block_count: int) -> Self:
        """Return the layout of the first `block_count` blocks."""
        return type(self)(self.block_ends[: (block_count + 1) // 2])

    def average_blocks(self, windows: np.ndarray) -> np.ndarray:
        """Convert windows, shape (frame, lag, channel), to features, shape (frame, block, channel). NaN propagates."""
        missing = np.isnan(windows)
        if not missing.any():
            return self._averaging_matrix @ windows
        means = self._averaging_matrix @ np.where(missing, 0, windows)
        return np.where(self._averaging_matrix @ missing.astype(float) > 0, np.nan, means)

    @cached_property
    def _averaging_matrix(self) -> np.ndarray:
        """The weight of each lag in each block, shape (block, lag)."""
        lags = self.lags
        block_indices = 2 * np.searchsorted(self.block_ends, np.abs(lags)) - (lags < 0)
        return (block_indices == np.arange(len(self.block_sizes))[:, None]) / self.block_sizes[:, None]
