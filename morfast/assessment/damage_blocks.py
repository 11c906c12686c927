"""The fatigue damage of each ten minutes, by which it can be related to the environment."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import Self

import numpy as np
from numpy.typing import NDArray

from morfast.assessment.fatigue import CycleCounter, RainflowAccumulator, merge_accumulators
from morfast.periods import MINUTE

BLOCK_NS = 10 * MINUTE


@dataclass(frozen=True)
class DamageBlocks:
    """The damage in blocks of `BLOCK_NS`, each counted alone with its residue as half cycles.

    Attributes:
        starts_ns: The start of each block, shape (block,).
        frame_counts: The number of observed frames in each block, shape (block,).
        damage: The damage, shape (block, counter, path).
    """

    starts_ns: NDArray[np.int64]
    frame_counts: NDArray[np.int64]
    damage: NDArray[np.float64]

    @classmethod
    def from_chunks(
        cls,
        times_ns: NDArray[np.int64],
        chunks: Sequence[slice],
        accumulators_by_chunk: Sequence[Sequence[RainflowAccumulator]],
        counters: Sequence[CycleCounter],
    ) -> Self:
        """Merge the counts of the chunks in each block.

        Args:
            times_ns: The times of the frames, shape (frame,).
            chunks: A result of `split_at_blocks`.
            accumulators_by_chunk: For each chunk, the count of each counter.
            counters: The counters.
        """
        damage = []
        for _, indices in groupby(range(len(chunks)), lambda index: times_ns[chunks[index].start] // BLOCK_NS):
            counts = merge_accumulators((accumulators_by_chunk[index] for index in indices), counters)
            pairs = zip(counts, counters, strict=True)
            damage.append([count.close_residue(counter).damage[:, 0] for count, counter in pairs])
        starts_ns, frame_counts = np.unique(times_ns // BLOCK_NS * BLOCK_NS, return_counts=True)
        return cls(starts_ns, frame_counts.astype(np.int64), np.array(damage))


def split_at_blocks(times_ns: NDArray[np.int64], chunks: Sequence[slice]) -> list[slice]:
    """Split consecutive `chunks` of the frames at `times_ns` further, so that each lies within one block."""
    _, block_starts = np.unique(times_ns // BLOCK_NS, return_index=True)
    edges = sorted({*block_starts.tolist(), *(int(chunk.start) for chunk in chunks), len(times_ns)})
    return [slice(start, end) for start, end in pairwise(edges)]
