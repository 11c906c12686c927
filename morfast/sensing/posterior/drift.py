"""A posterior whose readings share a slowly varying error, as those of a sustained load do."""

from dataclasses import dataclass, field, fields
from typing import Self

import numpy as np
from scipy.special import ndtri

from morfast.sensing.parallel import split_into_chunks
from morfast.sensing.posterior.decoding import PosteriorDecoder
from morfast.sensing.posterior.fields import MEAN_STATISTIC, STD_STATISTIC, Posterior
from morfast.sensing.posterior.random_streams import IndependentNormals, RandomStream

MAX_CHUNK_FRAMES = 1024


@dataclass(frozen=True, eq=False, kw_only=True)
class DriftPosterior(Posterior):
    """A posterior plus the model's response to the error Σₖ stdₖ(t) ξₖ dₖ in its readings, with ξ standard normal."""

    drift_std: np.ndarray = field(repr=False)  # (frame, factor)
    direction_decoder: PosteriorDecoder = field(repr=False)  # the readings b + dₖ of every factor, and then b − dₖ

    @classmethod
    def from_posterior(cls, posterior: Posterior, drift_std: np.ndarray, directions: Posterior) -> Self:
        """Add an error to the readings of a posterior.

        Args:
            posterior: The posterior, with all its frames selected.
            drift_std: The standard deviation of each factor, shape (frame, factor).
            directions: The posterior of the frames that `direction_decoder` describes.
        """
        values = {item.name: getattr(posterior, item.name) for item in fields(Posterior)}
        return cls(**values, drift_std=drift_std.astype(np.float32), direction_decoder=directions.decoder)

    def _decode_std(self) -> np.ndarray:
        variance = np.square(self._get_selected_drift_std()) @ np.square(self._compute_loadings())
        return np.sqrt(np.square(super()._decode_std()) + variance)

    def _decode_quantiles(self, levels: np.ndarray) -> np.ndarray:
        # This is exact for a normal posterior, and preserves the shape of any other.
        added_std = self._decode_std() - self._decode_statistic(STD_STATISTIC)
        quantiles = super()._decode_quantiles(levels)
        quantiles += ndtri(levels)[:, None] * added_std[:, None]
        return quantiles

    def _decode_samples(self, normals: IndependentNormals) -> np.ndarray:
        samples = super()._decode_samples(normals)
        loadings = self._compute_loadings()
        drift_std = self._get_selected_drift_std()
        time_keys = self.decoder.observations.time_keys[self.selection["frame_index"].values.ravel()]
        for chunk in split_into_chunks(len(time_keys), MAX_CHUNK_FRAMES):
            ξ = normals.draw_normals(time_keys[chunk], RandomStream.DRIFT, len(loadings))
            samples[chunk] += ξ * drift_std[chunk, None] @ loadings
        return samples

    def _get_selected_drift_std(self) -> np.ndarray:
        return self.drift_std[self.selection["frame_index"].values.ravel()]

    def _compute_loadings(self) -> np.ndarray:
        """Compute the response of the selected outputs to each dₖ by central differences, shape (factor, output)."""
        frame_indices = np.arange(2 * self.drift_std.shape[1])
        means = self.direction_decoder.decode_statistic(MEAN_STATISTIC, frame_indices, self._get_output_operator())
        positive, negative = np.split(means, 2)
        return (positive - negative) / 2
