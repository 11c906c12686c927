"""The calibrated temporal network, which leaves to the frame-wise estimator the frames in which time does not help."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from morfast.sensing.estimators.auto.amortised import AmortisedEstimate
from morfast.sensing.estimators.auto.estimator import CalibratedEstimator
from morfast.sensing.estimators.interface import PosteriorGroup
from morfast.sensing.estimators.temporal.features import (
    MOTION_LAGS,
    GridInputs,
    Motion,
    compute_motion,
    extract_grid_inputs,
)
from morfast.sensing.estimators.temporal.frame_grid import GridRun, compute_look_around_ns, iter_grid_runs
from morfast.sensing.estimators.temporal.network import TemporalNetwork
from morfast.sensing.estimators.windowed.block_decoder import BlockDecoder
from morfast.sensing.estimators.windowed.sampling import FrameSequence
from morfast.sensing.posterior.coefficients import CoefficientPosterior, CovarianceFactor
from morfast.sensing.posterior.observations import ObservationBatch
from morfast.sensing.posterior.random_streams import RandomStream
from morfast.sensing.posterior.spectral_draws import ErrorSpectrum

BLOCK_FRAMES = 2048
COVERAGE_RANGE = (0.2, 0.4)
"""The network's weight rises from 0 to 1 over this fraction of frames present nearby. At a record's end it is 0.5."""
MIN_NETWORK_WEIGHT = 0.02
"""A frame with a smaller weight gets the frame-wise estimate, with its error model."""
SLOW_STRIDE_FACTOR = 4
"""The slow pass multiplies the network's interval by this, so that slow loads move as far in one as usual loads do."""


class _RunGrid(NamedTuple):
    grid: GridInputs
    columns: np.ndarray  # of the requested frames
    noise_variance: np.ndarray  # (column,)


class EstimatedRun(NamedTuple):
    """The frames of one run of a block that the network estimates."""

    rows: np.ndarray  # ascending, within the block
    estimate: AmortisedEstimate


@dataclass(frozen=True, eq=False)
class TemporalEstimator:
    """The temporal network with its error model."""

    network: TemporalNetwork
    # It has the network's loadings and calibrators, and the frame-wise estimator's prior and ensemble.
    calibrated: CalibratedEstimator
    interval_ns: float
    motion_knots: np.ndarray  # (knot,) values of `Motion.change`
    motion_weights: np.ndarray  # (knot,) the weight of the network's mean against the frame-wise one
    spectrum: ErrorSpectrum  # of the error factors
    motion_lags: np.ndarray | None = None  # (lag,) of `Motion.change`, or None for `MOTION_LAGS`
    slow_weights: np.ndarray | None = None  # (knot,) the slow pass's share of the network's estimate; None for none

    @property
    def radius(self) -> int:
        """The number of intervals on either side of a frame on which its result depends."""
        return self.network.radius * (1 if self.slow_weights is None else SLOW_STRIDE_FACTOR)

    @property
    def look_around_ns(self) -> int:
        """The largest distance in time between a frame and a reading that its result depends on."""
        return compute_look_around_ns(self.interval_ns, self.radius)

    def create_decoder(self, frame_wise: CalibratedEstimator, observations: ObservationBatch) -> TemporalDecoder:
        """Create the decoder of `observations`, which uses `frame_wise` where the network has no weight."""
        return TemporalDecoder(estimator=frame_wise, observations=observations, block_size=BLOCK_FRAMES, temporal=self)

    def compute_weight(self, motion: Motion) -> np.ndarray:
        """Return the weight of the network's mean in each column."""
        weight = np.interp(motion.change, self.motion_knots, self.motion_weights)
        return weight * np.interp(motion.coverage, COVERAGE_RANGE, (0, 1))

    def compute_slow_weight(self, motion: Motion) -> np.ndarray:
        """Return the slow pass's share of the network's estimate in each column."""
        if self.slow_weights is None:
            return np.zeros_like(motion.change)
        return np.interp(motion.change, self.motion_knots, self.slow_weights)

    def create_posterior(self, observations: ObservationBatch, estimate: AmortisedEstimate) -> CoefficientPosterior:
        """Calibrate and adapt `estimate`, which is modified, and give its error factors their measured spectrum."""
        posterior = self.calibrated.calibrate_estimate(observations, estimate)

        def iter_factors() -> Iterator[CovarianceFactor]:
            for factor in posterior.iter_factors():
                yield factor._replace(spectrum=self.spectrum) if factor.stream is RandomStream.BASE else factor

        return replace(posterior, iter_factors=iter_factors)


@dataclass(eq=False, kw_only=True)
class TemporalDecoder(BlockDecoder[list[EstimatedRun]]):
    """A decoder that runs the temporal network once over each block of frames."""

    estimator: CalibratedEstimator
    temporal: TemporalEstimator

    def __post_init__(self) -> None:
        observations = self.observations
        look_around_ns = self.temporal.look_around_ns
        self._sequence = FrameSequence.from_times(observations.time_keys, observations.readings, look_around_ns)

    def estimate_block(self, frames: np.ndarray) -> list[EstimatedRun]:
        """Estimate those of the consecutive `frames` in which the network has a weight."""
        temporal = self.temporal
        (start, _), (_, stop) = self._sequence.find_neighbours(frames[[0, -1]], temporal.look_around_ns)
        runs = iter_grid_runs(self._sequence.clock_ns[start:stop], temporal.interval_ns, temporal.radius)
        estimated_runs = (self._estimate_run(run, start, frames) for run in runs)
        return [run for run in estimated_runs if run is not None]

    def iter_block_posteriors(
        self, block: list[EstimatedRun], block_rows: np.ndarray, observations: ObservationBatch
    ) -> Iterator[PosteriorGroup]:
        """Yield a posterior for each run that has some of `block_rows`."""
        for run_rows, estimate in block:
            indices = np.searchsorted(run_rows, block_rows).clip(max=len(run_rows) - 1)
            if len(rows := np.flatnonzero(run_rows[indices] == block_rows)):
                selected = AmortisedEstimate(*(values[indices[rows]] for values in estimate))
                selected_observations = observations if len(rows) == len(block_rows) else observations[rows]
                yield PosteriorGroup(rows, self.temporal.create_posterior(selected_observations, selected))

    def _estimate_run(self, run: GridRun, offset: int, frames: np.ndarray) -> EstimatedRun | None:
        """Estimate the `frames` of `run`, whose rows count from the frame `offset`. Return None if none gets weight."""
        temporal = self.temporal
        extractor = temporal.calibrated.amortised.feature_extractor
        run_frames = np.arange(run.rows.start, run.rows.stop) + offset
        rows = np.flatnonzero((run_frames >= frames[0]) & (run_frames <= frames[-1]))
        if not len(rows):
            return None
        grid, columns, noise_variance = self._extract_grid(run, run_frames[0], rows)
        lags = MOTION_LAGS if temporal.motion_lags is None else tuple(temporal.motion_lags)
        motion = Motion(*(values[columns] for values in compute_motion(extractor, grid, noise_variance, lags)))
        weight = temporal.compute_weight(motion)
        is_estimated = grid.is_present[columns] & (weight >= MIN_NETWORK_WEIGHT)
        if not is_estimated.any():
            return None
        rows, columns, weight = rows[is_estimated], columns[is_estimated], weight[is_estimated]
        estimate = temporal.network.predict(extractor, grid, _convert_to_slice(columns))

        slow_weight = temporal.compute_slow_weight(motion)[is_estimated]
        if len(slow := np.flatnonzero(slow_weight)):
            slow_run = run._replace(stride=SLOW_STRIDE_FACTOR * run.stride)
            slow_grid, slow_columns, _ = self._extract_grid(slow_run, run_frames[0], rows[slow])
            slow_estimate = temporal.network.predict(extractor, slow_grid, slow_columns)
            for values, slow_values in zip(estimate, slow_estimate, strict=True):
                _blend_rows(values, slow, slow_values, slow_weight[slow])
        if len(blended := np.flatnonzero(weight < 1)):
            observations = self.observations[run_frames[rows[blended]]]
            frame_mean = self.estimator.amortised.predict(observations.readings, observations.noise_variance).mean
            _blend_rows(estimate.mean, blended, frame_mean, 1 - weight[blended])
        return EstimatedRun(run_frames[rows] - frames[0], estimate)

    def _extract_grid(self, run: GridRun, first_frame: int, rows: np.ndarray) -> _RunGrid:
        """Extract the inputs that the ascending `rows` of `run` depend on. Its row 0 is the frame `first_frame`."""
        # The look-around allows for sparse readings, so at the usual rate it holds more frames than the network uses.
        margin = self.temporal.network.radius * run.stride
        first, stop = np.searchsorted(run.columns, run.columns[rows[[0, -1]]] + [-margin, margin + 1])
        columns = run.columns[first:stop] - run.columns[first]
        observations = self.observations[first_frame + first : first_frame + stop]
        readings = _scatter_rows(observations.readings, columns, np.nan)
        noise_variance = _scatter_rows(observations.noise_variance, columns, 1)
        is_present = _scatter_rows(observations.has_readings(), columns, False)
        extractor = self.temporal.calibrated.amortised.feature_extractor
        grid = extract_grid_inputs(extractor, readings, noise_variance, is_present, run.stride)
        return _RunGrid(grid, columns[rows - first], noise_variance)


def _blend_rows(values: np.ndarray, rows: np.ndarray, other: np.ndarray, other_weight: np.ndarray) -> None:
    """Replace some `rows` of `values` by their weighted mean with `other`. `other_weight` has the shape (row,)."""
    values[rows] += ((other - values[rows]).T * other_weight.astype(values.dtype)).T


def _scatter_rows(values: np.ndarray, columns: np.ndarray, fill_value: float) -> np.ndarray:
    """Put each row of `values` at the index in `columns`, and `fill_value` at the other indices."""
    if columns[-1] < len(columns):
        return values
    scattered = np.full((columns[-1] + 1, *values.shape[1:]), fill_value, values.dtype)
    scattered[columns] = values
    return scattered


def _convert_to_slice(indices: np.ndarray) -> np.ndarray | slice:
    """Return ascending `indices` as a slice if they are consecutive, since a slice selects without a copy."""
    return slice(indices[0], indices[-1] + 1) if indices[-1] - indices[0] < len(indices) else indices
