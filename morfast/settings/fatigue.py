"""The `fatigue` section: the environment channel by which damage is binned, and its long-term distribution."""

from itertools import pairwise
from math import ceil, log
from typing import Annotated, Self

from pydantic import Field, FiniteFloat, model_validator

from morfast.settings.base import PositiveNumber, SettingsSection

MAX_BIN_COUNT = 200
BINS_PER_WEIBULL_SCALE = 5
WEIBULL_TAIL_PROBABILITY = 1e-6
"""The bins end at the value that is exceeded for ten minutes in twenty years."""


class WeibullSettings(SettingsSection):
    """A Weibull distribution, P(X > x) = exp(−(x / scale)^shape), in the channel's unit."""

    scale: PositiveNumber
    shape: float = Field(ge=0.5, le=20)
    bin_width: PositiveNumber | None = None

    @model_validator(mode="after")
    def _check_bin_count(self) -> Self:
        if self._count_bins() > MAX_BIN_COUNT:
            raise ValueError(f"the distribution spans over {MAX_BIN_COUNT} bins; give a larger bin_width")
        return self

    def list_edges(self) -> list[float]:
        """List the edges of bins of equal width, from zero to beyond `WEIBULL_TAIL_PROBABILITY`."""
        return [index * self._get_bin_width() for index in range(self._count_bins() + 1)]

    def _get_bin_width(self) -> float:
        return self.bin_width or self.scale / BINS_PER_WEIBULL_SCALE

    def _count_bins(self) -> int:
        return ceil(self.scale * (-log(WEIBULL_TAIL_PROBABILITY)) ** (1 / self.shape) / self._get_bin_width())


class DistributionTableSettings(SettingsSection):
    """The relative frequency of each bin, in any unit such as percent or hours a year."""

    edges: tuple[FiniteFloat, ...] = Field(min_length=2, max_length=MAX_BIN_COUNT + 1)
    weights: tuple[Annotated[FiniteFloat, Field(ge=0)], ...]

    @model_validator(mode="after")
    def _check_bins(self) -> Self:
        if any(upper <= lower for lower, upper in pairwise(self.edges)):
            raise ValueError("edges must increase")
        if len(self.weights) != len(self.edges) - 1:
            raise ValueError(f"{len(self.edges)} edges need {len(self.edges) - 1} weights, not {len(self.weights)}")
        if not any(self.weights):
            raise ValueError("at least one of the weights must be above zero")
        return self


class FatigueSettings(SettingsSection):
    """The extrapolation of fatigue damage to the long term. docs/fatigue.md describes each key."""

    channel: str
    weibull: WeibullSettings | None = None
    table: DistributionTableSettings | None = None
    min_minutes: float = Field(60, ge=20, allow_inf_nan=False)
    max_unobserved: float = Field(0.1, ge=0, lt=1)
    load_exponent: float = Field(2, gt=0, le=4)

    @model_validator(mode="after")
    def _check_single_distribution(self) -> Self:
        if (self.weibull is None) == (self.table is None):
            raise ValueError("give exactly one of weibull, table")
        return self
