"""Decoding with an estimator that uses neighbouring frames, and so is cheap only on many consecutive frames at once."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from threading import Lock

import numpy as np

from morfast.sensing.estimators.interface import PosteriorGroup
from morfast.sensing.parallel import split_into_chunks
from morfast.sensing.posterior.decoding import PosteriorDecoder
from morfast.sensing.posterior.observations import ObservationBatch

MAX_CACHED_FRAMES = 2**16


@dataclass(eq=False, kw_only=True)
class BlockDecoder[Block](PosteriorDecoder, ABC):
    """A decoder that estimates fixed blocks of frames, and caches them for all chunks and statistics that need them.

    The frame-wise `estimator` takes the frames for which a block has no posterior.
    """

    block_size: int
    _blocks: dict[int, Block] = field(default_factory=dict, init=False)
    _block_locks: dict[int, Lock] = field(default_factory=dict, init=False)

    @abstractmethod
    def estimate_block(self, frames: np.ndarray) -> Block:
        """Estimate the consecutive rows `frames` of `observations`."""

    @abstractmethod
    def iter_block_posteriors(
        self, block: Block, block_rows: np.ndarray, observations: ObservationBatch
    ) -> Iterator[PosteriorGroup]:
        """Yield the posteriors of those frames of `block` that have a window.

        Args:
            block: A result of `estimate_block`, which must not be modified.
            block_rows: The requested rows of `block`, in any order and possibly repeated. A group's rows index them.
            observations: The frames at `block_rows`.
        """

    def group_chunks(self, frame_indices: np.ndarray, max_chunk_size: int) -> list[list[slice]]:
        """Group the chunks by block if `frame_indices` is sorted, so that no thread waits for another's block."""
        block_steps = np.diff(frame_indices // self.block_size)
        if (block_steps < 0).any():
            return super().group_chunks(frame_indices, max_chunk_size)
        edges = np.r_[0, np.flatnonzero(block_steps) + 1, len(frame_indices)].tolist()
        return [
            [
                slice(start + chunk.start, start + chunk.stop)
                for chunk in split_into_chunks(stop - start, max_chunk_size)
            ]
            for start, stop in pairwise(edges)
        ]

    def infer_posteriors(self, frame_indices: np.ndarray) -> list[PosteriorGroup]:
        """Return the posterior of the coefficients in the frames `frame_indices`, in groups."""
        block_indices, block_rows = np.divmod(frame_indices, self.block_size)
        groups = []
        has_window = np.zeros(len(frame_indices), bool)
        for block_index in np.unique(block_indices).tolist():
            rows = np.flatnonzero(block_indices == block_index)
            observations = self.observations[frame_indices[rows]]
            block = self._get_block(block_index)
            for subset, posterior in self.iter_block_posteriors(block, block_rows[rows], observations):
                has_window[rows[subset]] = True
                groups.append(PosteriorGroup(rows[subset], posterior))
        if len(rows := np.flatnonzero(~has_window)):
            frame_groups = super().infer_posteriors(frame_indices[rows])
            groups += [PosteriorGroup(rows[subset], posterior) for subset, posterior in frame_groups]
        # Writing the results to a slice is faster than writing them to an array of rows.
        return [PosteriorGroup(slice(None), groups[0].posterior)] if len(groups) == 1 else groups

    def _get_block(self, block_index: int) -> Block:
        with self._block_locks.setdefault(block_index, Lock()):
            if (block := self._blocks.get(block_index)) is None:
                start = block_index * self.block_size
                block = self.estimate_block(np.arange(start, min(start + self.block_size, len(self.observations))))
                self._blocks[block_index] = block
        for oldest_index in list(self._blocks)[: -(MAX_CACHED_FRAMES // self.block_size)]:
            self._blocks.pop(oldest_index, None)
        return block
