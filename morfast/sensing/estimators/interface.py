"""The interface that every estimator implements, and the progress reporting that their training shares."""

from collections.abc import Callable
from itertools import count
from typing import NamedTuple, Protocol

import numpy as np

from morfast.sensing.posterior.coefficients import CoefficientPosterior
from morfast.sensing.posterior.observations import ObservationBatch, RowSelection

type TrainingProgressCallback = Callable[[int, int], None]
"""It receives the completed and the total number of training steps."""


class PosteriorGroup(NamedTuple):
    """The posterior of some frames of a batch."""

    rows: RowSelection
    posterior: CoefficientPosterior


class CrossPrediction(NamedTuple):
    """The distribution of each whitened reading, given the other channels of its frame."""

    mean: np.ndarray  # (frame, channel)
    std: np.ndarray  # (frame, channel), noise included


class Estimator(Protocol):
    """A method of inferring the POD coefficients from whitened readings."""

    @property
    def max_chunk_frames(self) -> int:
        """The largest number of frames to pass to `infer_coefficients` at once."""

    def infer_coefficients(self, observations: ObservationBatch) -> list[PosteriorGroup]:
        """Return the posterior of the coefficients, in groups that together cover every frame once."""

    def compute_sufficient_statistics(
        self, observations: ObservationBatch, bin_indices: np.ndarray, bin_count: int
    ) -> np.ndarray:
        """Sum the statistics that `compute_adaptation` needs over the frames of each bin.

        Args:
            observations: The frames, without adaptation.
            bin_indices: The bin of each frame, shape (frame,).
            bin_count: The number of bins.

        Returns:
            The sums, shape (bin, statistic). They are stored, so the order of the columns must not change.
        """

    def compute_adaptation(self, sufficient_statistics: np.ndarray) -> dict[str, np.ndarray]:
        """Return the variables of the adaptation Dataset, with a row for each row of the statistics."""

    def cross_predict(self, observations: ObservationBatch) -> CrossPrediction:
        """Predict each reading from the other channels, with the variance scaled like that of the posterior."""


def create_step_callback(progress: TrainingProgressCallback | None, total_steps: int) -> Callable[[], None]:
    """Return a function to call after each training step.

    Args:
        progress: The function that receives the running count, or None.
        total_steps: The total that `progress` receives.
    """
    step_numbers = count(1)

    def report_step() -> None:
        if progress is not None:
            progress(next(step_numbers), total_steps)

    return report_step


class StagedProgress:
    """One running count over consecutive trainings, each of which counts its own steps from 0.

    Args:
        progress: The function that receives the running count, or None.
    """

    def __init__(self, progress: TrainingProgressCallback | None) -> None:
        self._progress = progress
        self._completed_steps = 0
        self._total_steps = 0

    def start_stage(self, later_steps: int = 0) -> TrainingProgressCallback:
        """Return the callback of the next training, after which `later_steps` more steps are expected."""
        earlier_steps = self._completed_steps
        return lambda completed, total: self._report(earlier_steps + completed, earlier_steps + total + later_steps)

    def report_completion(self) -> None:
        """Count the steps that were expected but not needed."""
        if self._completed_steps < self._total_steps:
            self._report(self._total_steps, self._total_steps)

    def _report(self, completed_steps: int, total_steps: int) -> None:
        self._completed_steps, self._total_steps = completed_steps, total_steps
        if self._progress is not None:
            self._progress(completed_steps, total_steps)
