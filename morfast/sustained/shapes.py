"""The shapes that a load and that thermal drift give to the gauges' levels.

Levels are divided by `GaugeShapes.scale`, so that a typical load has a root mean square of 1 on the gauges of the
most common unit, and a uniform change of temperature moves all of those gauges by the same amount.
"""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from morfast.errors import InputError
from morfast.signals.units import get_conversion_factor, is_known_unit

DRIFT_PER_KELVIN = {"microstrain": 12.0, "MPa": 2.5}
"""The free expansion of steel or concrete, as a strain and as a stress in steel. It bounds a gauge's thermal drift."""
RELATIVE_DRIFT_PER_KELVIN = 0.2
"""The same for any other quantity, as a fraction of a typical load."""

SEASONAL_KELVINS = 15.0
"""The standard deviation of the temperature about that of the zero period, where no thermometer bounds it."""

MINOR_UNIT_SCALE_FACTOR = 3
"""Gauges in another unit share no known drift with the rest, so they may scatter this many times as much."""
MAX_FACTOR_COUNT = 32
MIN_RELATIVE_EIGENVALUE = 1e-8

DEFAULT_SCATTER_RATIO = 0.35
"""The largest standard deviation of the gauges' thermal sensitivities, relative to their mean."""
MIN_SCATTER_RATIO = 0.01
MIN_LEARNING_ROW_COUNT = 10
INDEPENDENT_ROW_COUNT = 5
"""Baselines are smooth, so a zero period holds only about this many independent errors."""
STANDARD_ERROR_COUNT = 4
"""Sensitivities differ only beyond this many standard errors. The errors of a baseline have the shape of a load."""


@dataclass(frozen=True, eq=False)
class GaugeShapes:
    """The prior of the gauges' scaled levels.

    Attributes:
        scale: The divisor of each gauge's level, in its unit, shape (gauge,).
        noise: The scaled standard deviation of each gauge's noise, shape (gauge,).
        load_factors: F, such that a typical load is Fξ with ξ standard normal, shape (gauge, factor).
        thermal_direction: The levels for one unit of common thermal drift, shape (gauge,).
        scatter_ratio: The largest standard deviation about that direction, relative to the common drift.
        drift_per_kelvin: The largest common drift for a change of 1 K.
        min_scatter_ratio: The smallest value of that standard deviation, relative to the common drift.
    """

    scale: np.ndarray
    noise: np.ndarray
    load_factors: np.ndarray
    thermal_direction: np.ndarray
    scatter_ratio: float
    drift_per_kelvin: float
    min_scatter_ratio: float = 0.0

    @classmethod
    def from_prior(
        cls, second_moment: np.ndarray, noise: np.ndarray, units: Sequence[str], is_vibration: np.ndarray | None = None
    ) -> Self:
        """Create the shapes from a model's sensor prior.

        Args:
            second_moment: The mean outer product of the readings under load, shape (gauge, gauge).
            noise: The standard deviation of each gauge's noise, shape (gauge,).
            units: The unit of each gauge.
            is_vibration: Whether each gauge reads zero under a sustained load, shape (gauge,). By default none does.
        """
        unit_names = np.array(units)
        is_static = np.ones(len(units), bool) if is_vibration is None else ~is_vibration
        ((main_unit, _),) = Counter(unit_names[is_static].tolist() or units).most_common(1)
        is_main = unit_names == main_unit
        variance = np.diag(second_moment) + noise**2
        scale = np.sqrt([variance[unit_names == unit].mean() for unit in units])
        scale[~is_main] *= MINOR_UNIT_SCALE_FACTOR

        eigenvalues, eigenvectors = np.linalg.eigh(
            second_moment * np.outer(is_static, is_static) / np.outer(scale, scale)
        )
        is_retained = eigenvalues >= MIN_RELATIVE_EIGENVALUE * eigenvalues[-1]
        factors = (eigenvectors * np.sqrt(eigenvalues.clip(min=0)))[:, is_retained][:, -MAX_FACTOR_COUNT:]
        drift_per_kelvin = _get_drift_per_kelvin(main_unit, float(scale[is_main][0]))
        return cls(scale, noise / scale, factors, is_main.astype(float), DEFAULT_SCATTER_RATIO, drift_per_kelvin)

    def learn_thermal_direction(self, unloaded_levels: np.ndarray) -> Self:
        """Return the shapes with the drift that a period of no load shows, if that is close to common drift.

        Args:
            unloaded_levels: The scaled levels, shape (row, gauge). NaN is missing.
        """
        is_main = self.thermal_direction > 0
        levels = unloaded_levels[:, is_main]
        levels = levels[np.isfinite(levels).all(axis=1)]
        if len(levels) < MIN_LEARNING_ROW_COUNT or not np.ptp(levels.mean(axis=1)):
            return self
        levels = levels - levels.mean(axis=0)
        common = levels.mean(axis=1)
        sensitivity = common @ levels / (common @ common)
        standard_error = np.std(levels - np.outer(common, sensitivity)) / common.std() / np.sqrt(INDEPENDENT_ROW_COUNT)
        # Unequal sensitivities may also be unequal lags, whose direction changes, so they count as scatter too.
        scatter_ratio = float(np.linalg.norm([sensitivity.std(), standard_error, MIN_SCATTER_RATIO]))
        # Gauges that differ much are unlikely to keep to one direction, and gauges that differ little may.
        significant_variance = max(sensitivity.var() - (STANDARD_ERROR_COUNT * standard_error) ** 2, 0)
        min_scatter_ratio = float(min(significant_variance, DEFAULT_SCATTER_RATIO**2))
        if scatter_ratio >= DEFAULT_SCATTER_RATIO:
            return replace(self, min_scatter_ratio=min_scatter_ratio)
        direction = self.thermal_direction.copy()
        shrinkage = significant_variance / scatter_ratio**2 * (1 - (scatter_ratio / DEFAULT_SCATTER_RATIO) ** 2)
        direction[is_main] += shrinkage * (sensitivity - 1)
        return replace(
            self, thermal_direction=direction, scatter_ratio=scatter_ratio, min_scatter_ratio=min_scatter_ratio
        )

    def remove_common_drift(self, levels: np.ndarray, fraction: float = 1.0) -> np.ndarray:
        """Subtract `fraction` of the projection on the thermal direction from finite levels, shape (..., gauge)."""
        direction = self.thermal_direction
        return levels - fraction * (levels @ direction / (direction @ direction))[..., None] * direction


def _get_drift_per_kelvin(unit: str, typical_load: float) -> float:
    if is_known_unit(unit):
        for known_unit, drift in DRIFT_PER_KELVIN.items():
            with suppress(InputError):
                return drift * get_conversion_factor(known_unit, unit) / typical_load
    return RELATIVE_DRIFT_PER_KELVIN
