"""S-N curves of one or two slopes, and those of DNV-RP-C203.

The DNV constants are those of the 2016 edition, for air, for seawater with cathodic protection and for free corrosion.
"""

from dataclasses import dataclass
from math import inf, log10
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from morfast.assessment.rainflow import CATEGORY_CYCLES

REFERENCE_THICKNESS_MM = 25.0
"""The thickness above which the strength of a welded plate falls."""
DNV_ENVIRONMENTS = ("air", "cathodic", "free corrosion")
DNV_LOWER_SLOPE = 5.0
DNV_FREE_CORROSION_SLOPE = 3.0
DNV_KNEE_CYCLES = {"air": 1e7, "cathodic": 1e6}


@dataclass(frozen=True)
class SNCurve:
    """A continuous curve that is piecewise linear in log Δσ and log N.

    Attributes:
        log_intercept: log10 a of the first segment, N = a Δσ^−m with Δσ in MPa.
        slope: The inverse slope m of the first segment.
        lower_slope: The inverse slope beyond `knee_cycles`.
        knee_cycles: The endurance at which the slope changes. It is infinite for a curve of one slope.
        cut_off_cycles: A range with a longer endurance causes no damage.
    """

    log_intercept: float
    slope: float
    lower_slope: float
    knee_cycles: float = inf
    cut_off_cycles: float = inf

    @classmethod
    def from_category(
        cls, category: float, slope: float, lower_slope: float, knee_cycles: float, cut_off_cycles: float
    ) -> Self:
        """Create the curve that passes through `category`, in MPa, at `CATEGORY_CYCLES`. See the class for the rest."""
        anchor_cycles = min(knee_cycles, CATEGORY_CYCLES)
        anchor_range = category * (CATEGORY_CYCLES / anchor_cycles) ** (1 / lower_slope)
        return cls(log10(anchor_cycles * anchor_range**slope), slope, lower_slope, knee_cycles, cut_off_cycles)

    @property
    def category(self) -> float:
        """The stress range in MPa whose endurance is `CATEGORY_CYCLES`."""
        anchor_cycles = min(self.knee_cycles, CATEGORY_CYCLES)
        anchor_range = (10**self.log_intercept / anchor_cycles) ** (1 / self.slope)
        return anchor_range * (anchor_cycles / CATEGORY_CYCLES) ** (1 / self.lower_slope)

    def compute_damage(self, ranges: NDArray[np.float64]) -> NDArray[np.float64]:
        """Compute the damage 1/N of one cycle at each of the stress `ranges`, given in MPa."""
        damage = ranges**self.slope / 10**self.log_intercept
        if self.knee_cycles < inf:
            damage *= np.minimum(damage * self.knee_cycles, 1) ** (self.lower_slope / self.slope - 1)
        return np.where(damage >= 1 / self.cut_off_cycles, damage, 0.0)


class DnvClass(NamedTuple):
    """A detail class of DNV-RP-C203. Each intercept is log10 a of the curve's first segment."""

    slope: float
    air_intercept: float
    cathodic_intercept: float
    free_corrosion_intercept: float
    thickness_exponent: float

    def create_curve(self, environment: str) -> SNCurve:
        """Create the class's curve for `environment`, which is one of `DNV_ENVIRONMENTS`."""
        if environment == "free corrosion":
            return SNCurve(self.free_corrosion_intercept, DNV_FREE_CORROSION_SLOPE, DNV_FREE_CORROSION_SLOPE)
        intercept = self.air_intercept if environment == "air" else self.cathodic_intercept
        return SNCurve(intercept, self.slope, DNV_LOWER_SLOPE, DNV_KNEE_CYCLES[environment])


# The thickness exponents of C and C1 differ between editions, and these are the largest.
DNV_CLASSES = {
    "B1": DnvClass(4.0, 15.117, 14.917, 12.436, 0.0),
    "B2": DnvClass(4.0, 14.885, 14.685, 12.262, 0.0),
    "C": DnvClass(3.0, 12.592, 12.192, 12.115, 0.15),
    "C1": DnvClass(3.0, 12.449, 12.049, 11.972, 0.15),
    "C2": DnvClass(3.0, 12.301, 11.901, 11.824, 0.15),
    "D": DnvClass(3.0, 12.164, 11.764, 11.687, 0.2),
    "E": DnvClass(3.0, 12.010, 11.610, 11.533, 0.2),
    "F": DnvClass(3.0, 11.855, 11.455, 11.378, 0.25),
    "F1": DnvClass(3.0, 11.699, 11.299, 11.222, 0.25),
    "F3": DnvClass(3.0, 11.546, 11.146, 11.068, 0.25),
    "G": DnvClass(3.0, 11.398, 10.998, 10.921, 0.25),
    "W1": DnvClass(3.0, 11.261, 10.861, 10.784, 0.25),
    "W2": DnvClass(3.0, 11.107, 10.707, 10.630, 0.25),
    "W3": DnvClass(3.0, 10.970, 10.570, 10.493, 0.25),
}


def compute_thickness_factor(thickness_mm: float, exponent: float) -> float:
    """Compute the factor on stress ranges, (t / t_ref)^k, which is 1 for a thickness t below the reference."""
    return max(thickness_mm / REFERENCE_THICKNESS_MM, 1.0) ** exponent
