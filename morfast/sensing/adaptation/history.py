"""The way from a structure's earlier readings to an adaptation: gauge gains, statistics, and their weights."""

from dataclasses import dataclass
from functools import reduce

import numpy as np
import pandas as pd
import xarray as xr

from morfast.regimes import compute_weighted_history
from morfast.sensing.adaptation.gain_versions import (
    apply_gauge_gains,
    create_gain_version,
    join_gain_versions,
    list_version_starts,
)
from morfast.sensing.adaptation.gauge_gains import GaugeGainEstimator
from morfast.sensing.estimators.interface import Estimator
from morfast.sensing.parallel import split_into_chunks
from morfast.sensing.posterior.observations import ObservationBatch
from morfast.sensing.readings import ReadingMatrix, compute_time_keys
from morfast.sensing.reduction.observation_model import ObservationModel

MAX_CHUNK_FRAMES = 2048
MAX_FRAMES_PER_BIN = 120
"""Sufficient statistics use at most this many evenly spaced frames of a bin, since closer frames are redundant."""
MAX_GAIN_FRAMES = 100_000
"""A longer history is subsampled before the gains are estimated, which bounds the memory."""


@dataclass(frozen=True, eq=False)
class SiteAdapter:
    """The parts of a model that adapt it to a history."""

    estimator: Estimator
    observation_model: ObservationModel
    gain_estimator: GaugeGainEstimator | None

    def estimate_gains(self, values: np.ndarray) -> xr.Dataset:
        """Return the gains from readings of shape (frame, channel), or an empty Dataset if there is no estimator."""
        if self.gain_estimator is None:
            return xr.Dataset()
        sampled = values[:: 1 + len(values) // MAX_GAIN_FRAMES]
        responses = (sampled - self.observation_model.unloaded) / self.observation_model.noise
        return create_gain_version(self.gain_estimator.estimate_gains(responses), self.observation_model.channels)

    def sum_statistics(
        self, matrix: ReadingMatrix, gains: xr.Dataset | None, bin_indices: np.ndarray, bin_count: int
    ) -> np.ndarray:
        """Sum the statistics of the corrected readings; see `VirtualSensor.compute_sufficient_statistics`."""
        rows = _subsample_bins(bin_indices, bin_count)
        values = matrix.values[rows]
        time_keys = compute_time_keys(matrix.time)[rows]
        apply_gauge_gains(values, time_keys, self.observation_model.unloaded, gains)
        observations = ObservationBatch.from_readings(time_keys, self.observation_model.whiten_readings(values))
        sampled_bins = bin_indices[rows]
        # An empty chunk gives zeros of the right shape when there are no frames.
        chunks = split_into_chunks(len(observations), MAX_CHUNK_FRAMES) or [slice(0)]
        chunk_sums = (
            self.estimator.compute_sufficient_statistics(observations[chunk], sampled_bins[chunk], bin_count)
            for chunk in chunks
        )
        return reduce(np.add, chunk_sums)

    def compute_adaptation(self, sufficient_statistics: np.ndarray) -> xr.Dataset:
        """Estimate one adaptation from each row; see `VirtualSensor.compute_adaptation`."""
        variables = self.estimator.compute_adaptation(sufficient_statistics)
        dims = ("time", "field")
        return xr.Dataset({name: (dims[: values.ndim], values) for name, values in variables.items()})

    def adapt_to_history(self, history: ReadingMatrix, queries: ReadingMatrix) -> xr.Dataset | None:
        """Step 8: weight the history by the HSMM's regimes, or pool it uniformly if there are no timestamps."""
        if not len(history.time):
            return None
        if history.time.dtype.kind == queries.time.dtype.kind == "M":
            return self._adapt_causally(history, queries)
        gains = self.estimate_gains(history.values)
        # Bins of this size are not subsampled, so every frame counts.
        bin_indices = np.arange(len(history.time)) // MAX_FRAMES_PER_BIN
        statistics = self.sum_statistics(history, gains, bin_indices, bin_indices[-1] + 1)
        return self.compute_adaptation(statistics.sum(axis=0, keepdims=True)).merge(gains)

    def _adapt_causally(self, history: ReadingMatrix, queries: ReadingMatrix) -> xr.Dataset:
        """Adapt each minute of `queries` to the history before it, corrected by the gains that apply in that minute."""
        history_times_ns = compute_time_keys(history.time)
        query_times_ns = compute_time_keys(queries.time)
        starts_ns = list_version_starts(history_times_ns, query_times_ns)[: None if self.gain_estimator else 0]
        versions = [self.estimate_gains(_select_earlier(history.values, history_times_ns, end)) for end in starts_ns]

        def sum_statistics_by_version(bin_indices: np.ndarray, bin_count: int) -> np.ndarray:
            """Return the statistics without gains and with each version side by side, so that one HSMM weights all."""
            blocks = []
            for gains, end_ns in zip([None, *versions], [*starts_ns, None], strict=True):
                # A version's queries end where the next one starts, and so does the history that they use.
                rows = slice(None) if end_ns is None else history_times_ns < end_ns
                if end_ns is not None and end_ns <= query_times_ns.min():
                    rows = slice(0)
                matrix = ReadingMatrix(history.time[rows], history.values[rows])
                blocks.append(self.sum_statistics(matrix, gains, bin_indices[rows], bin_count))
            return np.hstack(blocks)

        unloaded = self.observation_model.unloaded
        bin_starts_ns, statistics = compute_weighted_history(
            (history_times_ns, history.values - unloaded),
            (query_times_ns, queries.values - unloaded),
            self.observation_model.std,
            sum_statistics_by_version,
        )
        by_version = statistics.reshape(len(statistics), len(versions) + 1, -1)
        statistics = by_version[np.arange(len(statistics)), np.searchsorted(starts_ns, bin_starts_ns, side="right")]
        adaptation = self.compute_adaptation(statistics).assign_coords(time=bin_starts_ns.astype("datetime64[ns]"))
        return adaptation.merge(join_gain_versions(versions, starts_ns))


def _select_earlier(values: np.ndarray, times_ns: np.ndarray, end_ns: int) -> np.ndarray:
    rows = np.flatnonzero(times_ns < end_ns)
    return values[rows[:: 1 + len(rows) // MAX_GAIN_FRAMES]]


def _subsample_bins(bin_indices: np.ndarray, bin_count: int) -> np.ndarray:
    """Return the indices of at most `MAX_FRAMES_PER_BIN` evenly spaced frames of each bin."""
    rank_in_bin = pd.Series(bin_indices).groupby(bin_indices).cumcount().to_numpy()
    frame_counts = np.bincount(bin_indices, minlength=bin_count)
    strides = np.ceil(frame_counts / MAX_FRAMES_PER_BIN).astype(int)
    return np.flatnonzero(rank_in_bin % strides[bin_indices] == 0)
