"""A fitted virtual sensor, which turns readings into posteriors and a history into an adaptation."""

import warnings
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from morfast.errors import NoReadingsWarning
from morfast.sensing.adaptation.gain_versions import apply_gauge_gains
from morfast.sensing.adaptation.history import SiteAdapter
from morfast.sensing.display import format_model_html, plot_model
from morfast.sensing.estimators.auto.estimator import CalibratedEstimator
from morfast.sensing.estimators.interface import CrossPrediction, Estimator
from morfast.sensing.estimators.temporal.estimator import TemporalEstimator
from morfast.sensing.estimators.windowed.estimator import WindowedEstimator
from morfast.sensing.parallel import split_into_chunks
from morfast.sensing.posterior.decoding import PosteriorDecoder
from morfast.sensing.posterior.drift import DriftPosterior
from morfast.sensing.posterior.fields import Posterior, create_selection
from morfast.sensing.posterior.linear_gaussian import JointGaussian
from morfast.sensing.posterior.observations import ObservationBatch
from morfast.sensing.readings import ReadingMatrix, ReadingsInput, compute_time_keys, extract_readings, is_time_axis
from morfast.sensing.reduction.field_index import FieldIndex
from morfast.sensing.reduction.observation_model import ObservationModel
from morfast.sensing.reduction.pod import Basis

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_CHUNK_FRAMES = 2048


class SensorPrior(NamedTuple):
    """The distribution of the noise-free readings, in the fields' units."""

    mean: np.ndarray  # (channel,)
    covariance: np.ndarray  # (channel, channel)


@dataclass(frozen=True, eq=False, repr=False)
class VirtualSensor:
    """A fitted map from the readings of some channels to the posterior of every field at every point."""

    method: str
    field_index: FieldIndex
    basis: Basis
    observation_model: ObservationModel
    estimator: Estimator
    scores: dict[str, Any] = field(default_factory=dict)  # the results of model selection
    # It replaces `estimator` in the frames that have a window.
    windowed: WindowedEstimator | TemporalEstimator | None = None

    def __repr__(self) -> str:
        summary = f"{len(self.channels)} channels to {', '.join(self.fields)} at {len(self.points)} points"
        return f"<morfast model ({self.method}): {summary}>"

    def _repr_html_(self) -> str:
        return format_model_html(self)

    def plot(self, field: str | None = None) -> Figure:
        """Plot the uncertainty that the gauges leave in `field`, which is by default the first."""
        return plot_model(self, field)

    @property
    def channels(self) -> list[str]:
        """The names of the channels that the model reads."""
        return self.observation_model.channels

    @property
    def noise(self) -> np.ndarray:
        """The standard deviation of each channel's noise, in its field's unit."""
        return self.observation_model.noise

    @property
    def fields(self) -> list[str]:
        """The names of the fields that the model estimates."""
        return self.field_index.fields

    @property
    def units(self) -> dict[str, str]:
        """The unit of each field that has one."""
        return self.field_index.units

    @property
    def points(self) -> np.ndarray:
        """The labels of the points at which the fields are estimated."""
        return self.field_index.points

    @property
    def look_around_ns(self) -> int:
        """The time before and after a frame within which `predict` uses other frames. It is 0 if it uses none."""
        return 0 if self.windowed is None else self.windowed.look_around_ns

    def predict(
        self, readings: ReadingsInput, history: ReadingsInput | None = None, adaptation: xr.Dataset | None = None
    ) -> Posterior:
        """Return the lazy posterior of the fields in every frame.

        Args:
            readings: A DataFrame with a column for each channel, a Dataset with a variable for each channel on `time`,
                or a DataArray on (time, channel), in the fields' units. NaN and absent channels count as missing.
                A frame's result may depend on the readings within `look_around_ns` of its time.
            history: Other readings of the same structure, to which the variance and the gauges' gains adapt.
            adaptation: A result of `compute_adaptation`, which is used if there is no `history`.

        Warns:
            NoReadingsWarning: If a frame has no reading, so that its result is the prior.
        """
        matrix = extract_readings(readings, self.channels)
        if history is not None and len(matrix.time):
            adaptation = self._adapter.adapt_to_history(extract_readings(history, self.channels), matrix)
        observations = self._whiten_in_place(matrix, adaptation)
        gauge_counts = np.isfinite(observations.readings).sum(axis=1)
        if not gauge_counts.all():
            empty_count = (gauge_counts == 0).sum()
            message = f"{empty_count} of {len(observations)} frames have no reading: their result is the prior"
            warnings.warn(message, NoReadingsWarning, stacklevel=2)
        return Posterior(
            field_index=self.field_index,
            basis=self.basis,
            decoder=self._create_decoder(observations, matrix.time),
            selection=create_selection(self.field_index, matrix.time, gauge_counts),
            fields=self.fields,
            adaptation=adaptation,
        )

    def widen_for_sustained_load(
        self, posterior: Posterior, load: np.ndarray, drift_std: np.ndarray, directions: np.ndarray
    ) -> Posterior:
        """Widen a posterior whose readings include a load that its adaptation has not seen, and that load's error.

        Args:
            posterior: A result of `predict`.
            load: That part of the readings, shape (frame, channel).
            drift_std: The standard deviation of its error along each direction, shape (frame, factor).
            directions: The readings' error for one unit of each factor, shape (factor, channel).
        """
        # The variance of the `auto` method follows each frame's amplitude, and that of the others follows α alone.
        if self.method != "auto":
            observations = posterior.decoder.observations
            power = np.square(load / self.noise).sum(axis=1) / np.trace(self.observation_model.covariance)
            # Frames of equal α share a factorisation, so the root of the power is rounded.
            rounded_power = np.square(np.round(np.sqrt(power), 1))
            scaled = replace(observations, scale=observations.scale + rounded_power)
            posterior = replace(posterior, decoder=PosteriorDecoder(self.estimator, scaled))
        readings = self.observation_model.mean + np.vstack([directions, -directions])
        direction_posterior = self.predict(pd.DataFrame(readings, columns=self.channels))
        return DriftPosterior.from_posterior(posterior, drift_std, direction_posterior)

    def compute_sufficient_statistics(
        self, readings: ReadingsInput, bin_indices: np.ndarray, bin_count: int, gains: xr.Dataset | None = None
    ) -> np.ndarray:
        """Sum the statistics that `compute_adaptation` needs over the frames of each bin.

        Args:
            readings: The readings, as for `predict`.
            bin_indices: The bin of each frame, shape (frame,).
            bin_count: The number of bins.
            gains: A result of `estimate_gauge_gains`, by which the readings are corrected.

        Returns:
            The sums, shape (bin, statistic). Any weighted sum of rows is a valid row.
        """
        matrix = extract_readings(readings, self.channels)
        return self._adapter.sum_statistics(matrix, gains, np.asarray(bin_indices), bin_count)

    def estimate_gauge_gains(self, readings: ReadingsInput) -> xr.Dataset:
        """Estimate the factor by which each gauge's readings exceed the true response.

        Returns:
            `gauge_gain` on (gain_time, channel) and its error `gauge_gain_std`, to be merged into an adaptation. The
            Dataset is empty if the model takes its gauges as exact.
        """
        return self._adapter.estimate_gains(extract_readings(readings, self.channels).values)

    def compute_adaptation(self, sufficient_statistics: np.ndarray) -> xr.Dataset:
        """Estimate one adaptation from each row of sufficient statistics.

        Returns:
            A Dataset on `time` with AST's `scale` and `gate`, and `noise`, a factor on the noise variance. The `auto`
            method adds `discrepancy` and `novelty`, and `log_gain` and `narrowed` on (time, field); see
            `ObservationBatch`.
        """
        return self._adapter.compute_adaptation(sufficient_statistics)

    def cross_predict(self, readings: ReadingsInput, adaptation: xr.Dataset | None = None) -> xr.Dataset:
        """Predict each reading from the other channels of its frame.

        Args:
            readings: The readings, as for `predict`.
            adaptation: With None, the prediction uses the fixed Gaussian of `get_sensor_prior`. Otherwise its variance
                follows the frame and the adaptation, like that of `predict`.

        Returns:
            The `mean` and the `std`, noise included, on (time, channel) and in the fields' units.
        """
        matrix = extract_readings(readings, self.channels)
        observations = self._whiten_in_place(matrix, adaptation)
        predict_chunk = self._cross_predict_from_prior if adaptation is None else self.estimator.cross_predict
        mean = np.empty(matrix.values.shape)
        std = np.empty(matrix.values.shape)
        for chunk in split_into_chunks(len(observations), MAX_CHUNK_FRAMES):
            mean[chunk], std[chunk] = predict_chunk(observations[chunk])
        mean = self.observation_model.mean + mean * self.noise
        apply_gauge_gains(mean, observations.time_keys, self.observation_model.unloaded, adaptation, exponent=1)
        dims = ("time", "channel")
        return xr.Dataset(
            {"mean": (dims, mean), "std": (dims, std * self.noise)},
            coords={"time": matrix.time.to_numpy(), "channel": self.channels},
        )

    def get_sensor_prior(self) -> SensorPrior:
        """Return the mean and the covariance of the noise-free readings, in the fields' units."""
        covariance = self.observation_model.covariance * np.outer(self.noise, self.noise)
        return SensorPrior(self.observation_model.mean, covariance)

    @property
    def _adapter(self) -> SiteAdapter:
        gain_estimator = self.estimator.gain_estimator if isinstance(self.estimator, CalibratedEstimator) else None
        return SiteAdapter(self.estimator, self.observation_model, gain_estimator)

    @cached_property
    def _whitened_sensor_prior(self) -> JointGaussian:
        return JointGaussian(np.empty((0, len(self.channels))), self.observation_model.covariance)

    def _create_decoder(self, observations: ObservationBatch, time: pd.Index) -> PosteriorDecoder:
        if self.windowed is None or not is_time_axis(time):
            return PosteriorDecoder(self.estimator, observations)
        assert isinstance(self.estimator, CalibratedEstimator)
        return self.windowed.create_decoder(self.estimator, observations)

    def _cross_predict_from_prior(self, observations: ObservationBatch) -> CrossPrediction:
        prediction = self._whitened_sensor_prior.predict_leave_one_out(
            observations.readings, observations.noise_variance
        )
        return CrossPrediction(prediction.mean, np.sqrt(prediction.signal_variance + prediction.noise_gain))

    def _whiten_in_place(self, matrix: ReadingMatrix, adaptation: xr.Dataset | None) -> ObservationBatch:
        """Overwrite `matrix.values` instead of copying it, since a day of 160 channels takes 2 GB."""
        time_keys = compute_time_keys(matrix.time)
        apply_gauge_gains(matrix.values, time_keys, self.observation_model.unloaded, adaptation)
        whitened = self.observation_model.whiten_readings(matrix.values, out=matrix.values)
        return ObservationBatch.from_readings(time_keys, whitened, adaptation)
