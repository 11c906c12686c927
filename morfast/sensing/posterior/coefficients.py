"""The posterior of the POD coefficients c in some frames, as a mean plus a factor model of the error.

    c = mean + s(τ, η) × (Σ loadings @ (std ⊙ ξ) + Σ (filter ⊙ mean) × std × ξ)

The first sum is over `CovarianceFactor`s and the second over `MultiplicativeError`s. Every ξ is standard normal, and s
is the random scale of `scale_mixture`. Any linear function of the fields then has its mean, variance and quantiles in
closed form, and joint draws that agree with them. `PeakScaling` then scales each output's error by its size. Results
are in the outputs' scaled units, about their offsets.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from morfast.sensing.posterior.observations import RowSelection
from morfast.sensing.posterior.output_operator import OutputOperator, apply_matrix
from morfast.sensing.posterior.peak_scaling import PeakScaling
from morfast.sensing.posterior.random_streams import IndependentNormals, RandomStream
from morfast.sensing.posterior.scale_mixture import compute_mixing_scale, compute_mixture_quantiles
from morfast.sensing.posterior.spectral_draws import ErrorSpectrum

MAX_CACHED_OUTPUTS = 512


class CovarianceFactor(NamedTuple):
    """An additive error in the coefficients of some frames: loadings @ (std ⊙ ξ)."""

    rows: RowSelection
    loadings: np.ndarray  # (mode, factor)
    std: np.ndarray  # (row, factor) or (row, 1)
    stream: RandomStream
    spectrum: ErrorSpectrum | None = None  # of ξ in time, if it was measured


class MultiplicativeError(NamedTuple):
    """A filtered copy of the mean times one normal draw for each field, so that errors are largest under the loads."""

    filter: np.ndarray  # (mode,)
    std: np.ndarray  # (frame, field)


class TailCalibration(NamedTuple):
    """The calibrated scale and shape of the error distribution."""

    std_factor: np.ndarray  # (frame, field)
    tail_weight: np.ndarray  # (frame, field): τ


@dataclass(eq=False)
class CoefficientPosterior:
    """The posterior of the coefficients in some frames, with the statistics of any outputs."""

    time_keys: np.ndarray  # (frame,)
    mean: np.ndarray  # (frame, mode)
    # The factors are created on demand, since there may be one for each frame.
    iter_factors: Callable[[], Iterable[CovarianceFactor]]
    tails: TailCalibration | None = None
    # The first error is unfiltered, and stands for the structure's constant difference from its model.
    multiplicative_errors: Sequence[MultiplicativeError] = ()
    field_gain: np.ndarray | None = None  # (frame, field), a factor on the mean
    peak_scaling: PeakScaling | None = None  # it applies to every error but the first multiplicative one
    _cache: WeakKeyDictionary[OutputOperator, dict[str, np.ndarray]] = field(
        default_factory=WeakKeyDictionary, init=False
    )

    @property
    def nbytes(self) -> int:
        """An estimate of the memory that the posterior holds."""
        return 4 * self.mean.nbytes

    def compute_mean(self, outputs: OutputOperator) -> np.ndarray:
        """Return the mean of the outputs, shape (frame, output)."""
        return self._sum_means(outputs, self._get_component_means(outputs))

    def compute_std(self, outputs: OutputOperator) -> np.ndarray:
        """Return the standard deviation of the outputs, shape (frame, output)."""
        return self._get_std(outputs, self._get_component_means(outputs))

    def compute_quantiles(self, outputs: OutputOperator, levels: np.ndarray) -> np.ndarray:
        """Compute the marginal quantiles of the outputs.

        Args:
            outputs: The linear functions of the coefficients.
            levels: The probabilities, shape (level,).

        Returns:
            The quantiles, shape (frame, level, output).
        """
        component_means = self._get_component_means(outputs)
        std = self._get_std(outputs, component_means)[:, None]
        if self.tails is None:
            quantiles = compute_mixture_quantiles(np.zeros(1), levels).T * std
        else:
            field_quantiles = compute_mixture_quantiles(self.tails.tail_weight, levels)
            quantiles = outputs.broadcast_fields(field_quantiles.swapaxes(1, 2))
            quantiles *= std
        quantiles += self._sum_means(outputs, component_means)[:, None]
        return quantiles

    def draw_samples(self, outputs: OutputOperator, normals: IndependentNormals) -> np.ndarray:
        """Draw joint samples of the outputs.

        Args:
            outputs: The linear functions of the coefficients.
            normals: The source of standard normal draws.

        Returns:
            The samples, shape (frame, sample, output).
        """
        samples = self._draw_factor_errors(self.iter_factors(), outputs, normals)
        component_means = self._get_component_means(outputs)
        if self.multiplicative_errors:
            amplitudes = self._iter_multiplicative_amplitudes(outputs, component_means)
            errors = (
                outputs.sum_components(outputs.components.broadcast_fields(ξ) * amplitude[:, None])
                for amplitude, ξ in zip(amplitudes, self._draw_multiplicative_normals(normals), strict=True)
            )
            relative_error = next(errors)
            for error in errors:
                samples += error
        if self.peak_scaling is not None:
            samples *= self.peak_scaling.compute_factor(outputs, component_means)[:, None]
        if self.multiplicative_errors:
            samples += relative_error
        if self.tails is not None:
            η = normals.draw_normals(self.time_keys, RandomStream.TAILS, 1)
            mixing_scale = compute_mixing_scale(self.tails.tail_weight[:, None], η)
            samples *= outputs.broadcast_fields(self.tails.std_factor[:, None] * mixing_scale)
        samples += self._sum_means(outputs, component_means)[:, None]
        return samples

    def _get_cached(self, outputs: OutputOperator, name: str, compute: Callable[[], np.ndarray]) -> np.ndarray:
        """Let the mean, the standard deviation and the quantiles of a few outputs share their matrix products."""
        if len(outputs.components) > MAX_CACHED_OUTPUTS:
            return compute()
        results = self._cache.setdefault(outputs, {})
        if name not in results:
            results[name] = compute()
        return results[name]

    def _get_component_means(self, outputs: OutputOperator) -> np.ndarray:
        return self._get_cached(outputs, "component_means", lambda: self.mean @ outputs.components.modes.T)

    def _get_std(self, outputs: OutputOperator, component_means: np.ndarray) -> np.ndarray:
        return self._get_cached(outputs, "std", lambda: self._propagate_errors(outputs, component_means))

    def _sum_means(self, outputs: OutputOperator, component_means: np.ndarray) -> np.ndarray:
        if self.field_gain is not None:
            component_means = component_means * outputs.components.broadcast_fields(self.field_gain)
        return outputs.sum_components(component_means)

    def _propagate_errors(self, outputs: OutputOperator, component_means: np.ndarray) -> np.ndarray:
        """Return the standard deviation of the outputs. The errors are independent, so their variances add."""
        variance = np.zeros((len(self.time_keys), len(outputs)), np.float32)
        for factor in self.iter_factors():
            if factor.stream is RandomStream.MISSING_CHANNELS:
                # These loadings differ between patterns of missing channels, so caching them would gain nothing.
                output_loadings = outputs.modes @ factor.loadings
                unit_variance = np.einsum("of,of->o", output_loadings, output_loadings)
                variance[factor.rows] += np.square(factor.std) * unit_variance
            else:
                variance[factor.rows] += np.square(factor.std) @ outputs.compute_squared_loadings(factor.loadings).T
        amplitudes = self._iter_multiplicative_amplitudes(outputs, component_means)
        variances = (outputs.sum_components(np.square(amplitude, out=amplitude)) for amplitude in amplitudes)
        relative_variance = next(variances, 0)
        for filtered_variance in variances:
            variance += filtered_variance
        if self.peak_scaling is not None:
            peak_factor = self.peak_scaling.compute_factor(outputs, component_means)
            variance *= np.square(peak_factor, out=peak_factor)
        variance += relative_variance
        std = np.sqrt(variance, out=variance)
        if self.tails is not None:
            std *= outputs.broadcast_fields(self.tails.std_factor)
        return std

    def _iter_multiplicative_amplitudes(
        self, outputs: OutputOperator, component_means: np.ndarray
    ) -> Iterator[np.ndarray]:
        """Yield the signed standard deviation of each multiplicative error, as a new (frame, component) array."""
        for index, error in enumerate(self.multiplicative_errors):
            amplitude = outputs.components.broadcast_fields(error.std)
            amplitude *= component_means if index == 0 else (self.mean * error.filter) @ outputs.components.modes.T
            yield amplitude

    def _draw_multiplicative_normals(self, normals: IndependentNormals) -> list[np.ndarray]:
        """Return a (frame, sample, field) array for each multiplicative error."""
        field_count = self.multiplicative_errors[0].std.shape[1]
        draws = [normals.draw_normals(self.time_keys, RandomStream.DISCREPANCY, field_count)]
        if filtered_count := len(self.multiplicative_errors) - 1:
            filtered = normals.draw_normals(self.time_keys, RandomStream.MULTIPLICATIVE, filtered_count * field_count)
            draws += np.split(filtered, filtered_count, axis=2)
        return draws

    def _draw_factor_errors(
        self, factors: Iterable[CovarianceFactor], outputs: OutputOperator, normals: IndependentNormals
    ) -> np.ndarray:
        """Return the sum of the factors' errors in the outputs, shape (frame, sample, output)."""
        # It is cheaper to accumulate in whichever of the output space and the mode space is smaller.
        mode_count = self.mean.shape[1]
        in_output_space = len(outputs) < mode_count
        errors = np.zeros((len(self.time_keys), normals.sample_count, min(len(outputs), mode_count)), np.float32)
        for factor in factors:
            ξ = normals.draw_normals(
                self.time_keys[factor.rows], factor.stream, factor.loadings.shape[1], factor.spectrum
            )
            ξ *= factor.std[:, None]
            loadings = outputs.modes @ factor.loadings if in_output_space else factor.loadings
            errors[factor.rows] += apply_matrix(ξ, loadings)
        return errors if in_output_space else apply_matrix(errors, outputs.modes)
