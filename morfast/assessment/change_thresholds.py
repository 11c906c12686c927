"""The smallest changes that count, and the allowance that temperature adds to them.

Asphalt stiffens in the cold and a frozen deck stiffens further, which changes how the members share a load. The
allowance is a bound on that effect and not a fitted model, so it holds at temperatures that were never seen.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

FROST_BAND_CELSIUS = (-4.0, 4.0)
"""A deck may be partly frozen while its thermometers read within this band, as they lag or lead it."""
FROST_EQUIVALENT_KELVIN = 20.0
"""Freezing may change the response as much as this fall in temperature does."""


@dataclass(frozen=True)
class ChangeThresholds:
    """The settings of the tests of gauges and structure.

    Attributes:
        gauge_change: The smallest relative change of gain that is a fault within one block.
        structural_change: The smallest relative change of a member that is an alarm.
        change_per_kelvin: The largest relative change of one gauge that one kelvin could cause.
        assumes_shared_frost: Whether two periods in the frost band at one temperature are taken to be equally frozen.
    """

    gauge_change: float
    structural_change: float
    change_per_kelvin: float
    assumes_shared_frost: bool = False

    @property
    def min_changes(self) -> NDArray[np.float64]:
        """The smallest change to report in the sequential test, shape (hypothesis kind, 1)."""
        return np.array([[self.gauge_change / 2], [self.structural_change]])

    def compute_allowance(self, first_state: NDArray, second_state: NDArray) -> NDArray[np.float64]:
        """Compute the largest change of one gauge that the difference between two thermal states could cause.

        Args:
            first_state: Means of results of `compute_thermal_state`, shape (..., 3).
            second_state: The same, for the other side of the comparison.

        Returns:
            The allowance, shape (...). It is zero where a temperature is unknown.
        """
        temperature_difference, frost_difference, frost_uncertainty = np.moveaxis(
            np.abs(first_state - second_state), -1, 0
        )
        if not self.assumes_shared_frost:
            frost_uncertainty = np.maximum(first_state[..., -1], second_state[..., -1])
        frost_kelvin = FROST_EQUIVALENT_KELVIN * np.minimum(frost_difference + frost_uncertainty, 1)
        return self.change_per_kelvin * np.nan_to_num(temperature_difference + frost_kelvin)


def compute_thermal_state(temperature: ArrayLike) -> NDArray[np.float64]:
    """Compute the temperature in °C, the frost fraction and its uncertainty, along a new last axis.

    The fraction rises from 0 to 1 through the frost band. Its uncertainty is 1 in the middle of the band, where the
    deck may be in either state, and 0 outside it.
    """
    celsius = np.asarray(temperature, float)
    frost_fraction = np.interp(celsius, FROST_BAND_CELSIUS, (1, 0))
    return np.stack([celsius, frost_fraction, 4 * frost_fraction * (1 - frost_fraction)], axis=-1)
