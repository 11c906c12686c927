"""Step 6, the scale of operation: α̂(Γ) minimises the Gaussian negative log-likelihood of the history under R + αΓ.

The likelihood is held as sums over frames on the whole grid of α, so that any weighting of the history (step 8) is a
weighted sum of rows.
"""

from typing import NamedTuple, Self

import numpy as np

from morfast.sensing.adaptation.binning import sum_by_bin
from morfast.sensing.posterior.linear_gaussian import JointGaussian
from morfast.sensing.posterior.observations import group_by_missing_pattern

SCALE_GRID = 2.0 ** (np.arange(-72, 73) / 6)
LIKELIHOOD_COLUMN_COUNT = 1 + 2 * len(SCALE_GRID)

# Another noise level is accepted only if it reduces the deviance, −2 log-likelihood, by the sum of these two margins.
DEVIANCE_MARGIN_PER_FRAME = 0.25
DEVIANCE_MARGIN = 20
MAX_LOG2_NOISE_FACTOR = 10


class ScaleLikelihood(NamedTuple):
    """The terms of the deviance of whitened readings y ~ N(0, I + αΓ), summed over the frames of each row."""

    reading_count: np.ndarray  # (row, 1)
    quadratic_form: np.ndarray  # (row, α): Σ yᵀ(I + αΓ)⁻¹y
    log_determinant: np.ndarray  # (row, α): Σ log det(I + αΓ)

    @classmethod
    def from_readings(
        cls, gaussian: JointGaussian, readings: np.ndarray, bin_indices: np.ndarray, bin_count: int
    ) -> Self:
        """Sum the terms over the frames of each bin, with missing readings marginalised out.

        Args:
            gaussian: The distribution whose covariance is Γ.
            readings: The whitened readings, shape (frame, channel), with NaN where they are missing.
            bin_indices: The bin of each frame, shape (frame,).
            bin_count: The number of bins.
        """
        # Λ = (I + αΓ)⁻¹ = V diag(1 + αρ)⁻¹ Vᵀ
        ρ, V = gaussian.spectrum
        precision_eigenvalues = 1 / (1 + SCALE_GRID[:, None] * ρ)
        rotated = np.nan_to_num(readings) @ V
        counts = np.isfinite(readings).sum(axis=1)
        # The frames are summed before the grid is applied, since the grid is far wider.
        sums = sum_by_bin(np.c_[counts, counts > 0, rotated**2], bin_indices, bin_count)
        reading_count, frame_count, square_sums = np.split(sums, [1, 2], axis=1)
        quadratic_form = square_sums @ precision_eigenvalues.T
        log_determinant = frame_count * -np.log(precision_eigenvalues).sum(axis=1)

        for rows, missing_channels in group_by_missing_pattern(readings):
            if not 0 < len(missing_channels) < len(ρ):
                continue
            # The observed readings have the precision Λ_oo − Λ_om Λ_mm⁻¹ Λ_mo, and LLᵀ = Λ_mm at every α.
            missing_rows = V[missing_channels] * precision_eigenvalues[:, None]
            L = np.linalg.cholesky(missing_rows @ V[missing_channels].T)
            correction = (np.linalg.solve(L, missing_rows @ rotated[rows].T) ** 2).sum(axis=1).T
            np.subtract.at(quadratic_form, bin_indices[rows], correction)
            np.add.at(log_determinant, bin_indices[rows], 2 * np.log(np.diagonal(L, axis1=1, axis2=2)).sum(axis=1))
        return cls(reading_count, quadratic_form, log_determinant)

    @classmethod
    def from_matrix(cls, matrix: np.ndarray) -> Self:
        """Split a result of `to_matrix`, or any weighted sums of its rows."""
        return cls(*np.split(matrix, [1, 1 + len(SCALE_GRID)], axis=1))

    def to_matrix(self) -> np.ndarray:
        """Join the terms in their stored order, shape (row, LIKELIHOOD_COLUMN_COUNT)."""
        return np.hstack([self.reading_count, self.quadratic_form, self.log_determinant])

    def estimate_scale(self, noise_variance: np.ndarray) -> np.ndarray:
        """Return α̂ for each row, given the factor on R of each row. It is 1 where there are no readings."""
        # κI + αΓ = κ(I + (α/κ)Γ), so the grid holds α/κ.
        deviance = self.quadratic_form / noise_variance[:, None] + self.log_determinant
        α = noise_variance * SCALE_GRID[deviance.argmin(axis=1)]
        return np.where(self.reading_count[:, 0] > 0, α, 1.0)

    def estimate_noise_variance(self, frame_count: np.ndarray) -> np.ndarray:
        """Estimate the factor κ on R jointly with α, by the profile likelihood.

        Args:
            frame_count: The number of frames in each row, shape (row,).

        Returns:
            κ for each row, rounded to a power of 2. It is 1 unless the readings clearly favour another value.
        """
        # At each grid point the maximum-likelihood κ is the mean of the quadratic form.
        κ = np.maximum(self.quadratic_form / np.maximum(self.reading_count, 1e-9), 1e-12)
        profile_deviance = self.reading_count * (1 + np.log(κ)) + self.log_determinant
        min_deviance = profile_deviance.min(axis=1)
        fixed_noise_deviance = (self.quadratic_form + self.log_determinant).min(axis=1)
        margin = DEVIANCE_MARGIN_PER_FRAME * frame_count + DEVIANCE_MARGIN
        is_significant = fixed_noise_deviance > min_deviance + margin

        # Of the values that fit about equally well, the nearest to 1 is taken, so that weak data do not move it.
        is_plausible = profile_deviance <= (min_deviance + margin / 4)[:, None]
        nearest_indices = np.where(is_plausible, np.abs(np.log2(κ)), np.inf).argmin(axis=1)
        log2_factor = np.round(np.log2(κ[np.arange(len(κ)), nearest_indices]))
        return np.where(is_significant, 2.0 ** log2_factor.clip(-MAX_LOG2_NOISE_FACTOR, MAX_LOG2_NOISE_FACTOR), 1.0)
