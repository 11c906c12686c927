"""Evaluation of a posterior statistic in chunks of frames and blocks of outputs, with bounded memory."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from math import prod

import numpy as np

from morfast.sensing.estimators.interface import Estimator, PosteriorGroup
from morfast.sensing.parallel import run_in_threads, split_into_chunks
from morfast.sensing.posterior.coefficients import CoefficientPosterior
from morfast.sensing.posterior.observations import ObservationBatch
from morfast.sensing.posterior.output_operator import OutputBlock, OutputOperator

MAX_CHUNK_VALUES = 2**25
MAX_CHUNK_DRAWS = 2**12
MAX_CACHE_BYTES = 2**29


@dataclass(frozen=True)
class PosteriorStatistic:
    """A function of the coefficient posterior, in the outputs' scaled units."""

    compute: Callable[[CoefficientPosterior, OutputOperator], np.ndarray]  # returns (frame, *extra_shape, output)
    extra_shape: tuple[int, ...] = ()
    needs_offset: bool = True  # false for a measure of dispersion
    is_random: bool = False


@dataclass(eq=False)
class PosteriorDecoder:
    """The frames of one call to `predict`, whose coefficient posteriors are inferred on demand.

    They are cached up to `MAX_CACHE_BYTES`, so that a mean and then an interval cost one pass through the estimator.
    """

    estimator: Estimator
    observations: ObservationBatch
    _cache: dict[bytes, list[PosteriorGroup]] = field(default_factory=dict, init=False)
    _cached_bytes: int = field(default=0, init=False)

    def decode_statistic(
        self, statistic: PosteriorStatistic, frame_indices: np.ndarray, outputs: OutputOperator
    ) -> np.ndarray:
        """Evaluate a statistic of some outputs in some frames.

        Args:
            statistic: The statistic.
            frame_indices: The rows of `observations` to evaluate.
            outputs: The linear functions of the coefficients.

        Returns:
            The values in the fields' units, shape (frame, *statistic.extra_shape, output).
        """
        result = np.empty((len(frame_indices), *statistic.extra_shape, len(outputs)), outputs.dtype)
        # Draws use a single block, since every block would repeat the same random numbers.
        blocks = [OutputBlock(slice(None), outputs)] if statistic.is_random else outputs.blocks

        def decode_chunk(chunk: slice) -> None:
            groups = self._get_posteriors(frame_indices[chunk], add_to_cache=not statistic.is_random)

            def decode_block(block: OutputBlock) -> None:
                _write_statistic(statistic, groups, block.operator, out=result[chunk, ..., block.columns])

            run_in_threads(decode_block, blocks)

        chunk_groups = self.group_chunks(frame_indices, self._choose_chunk_size(statistic, blocks))
        run_in_threads(partial(run_in_threads, decode_chunk), chunk_groups)
        return result

    def group_chunks(self, frame_indices: np.ndarray, max_chunk_size: int) -> list[list[slice]]:
        """Split `frame_indices` into chunks, in groups that are best decoded by the same thread."""
        return [split_into_chunks(len(frame_indices), max_chunk_size)]

    def infer_posteriors(self, frame_indices: np.ndarray) -> list[PosteriorGroup]:
        """Return the posterior of the coefficients in the frames `frame_indices`, in groups."""
        return self.estimator.infer_coefficients(self.observations[frame_indices])

    def _choose_chunk_size(self, statistic: PosteriorStatistic, blocks: list[OutputBlock]) -> int:
        values_per_output = prod(statistic.extra_shape)
        block_size = max((len(block.operator) for block in blocks), default=0)
        values_per_frame = max(values_per_output * block_size, 1)
        frame_count = min(self.estimator.max_chunk_frames, MAX_CHUNK_VALUES // values_per_frame)
        if statistic.is_random:
            frame_count = min(frame_count, MAX_CHUNK_DRAWS // values_per_output)
        return max(frame_count, 1)

    def _get_posteriors(self, frame_indices: np.ndarray, add_to_cache: bool) -> list[PosteriorGroup]:
        key = frame_indices.tobytes()
        if key in self._cache:
            return self._cache[key]
        groups = self.infer_posteriors(frame_indices)
        byte_count = sum(group.posterior.nbytes for group in groups)
        if add_to_cache and self._cached_bytes + byte_count < MAX_CACHE_BYTES:
            self._cached_bytes += byte_count
            self._cache[key] = groups
        return groups


def _write_statistic(
    statistic: PosteriorStatistic, groups: list[PosteriorGroup], outputs: OutputOperator, out: np.ndarray
) -> None:
    scale = outputs.scale.astype(out.dtype)
    for rows, posterior in groups:
        if isinstance(rows, slice):
            # A slice gives a view, so the product needs no temporary array.
            np.multiply(statistic.compute(posterior, outputs), scale, out=out[rows])
        else:
            out[rows] = statistic.compute(posterior, outputs) * scale
    if statistic.needs_offset and outputs.offset.any():
        out += outputs.offset.astype(out.dtype)
