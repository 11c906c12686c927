"""The built-in girder deck. The defaults are the reference deck; units are kN and m."""

from typing import Annotated, Self

from pydantic import Field, FiniteFloat, model_validator

from morfast.settings.base import ONE_OR_MORE, PositiveNumber, SettingsSection
from morfast.settings.influence import MAX_EVENTS, WHEEL_TRACK, CrossingRate, TrafficSettings

LANE_WIDTH = 3.5

MAX_VALUES = 2 * 10**8
"""The limit on events times grid points, at which the seven fields take 5.6 GB."""


CountOrPositions = Annotated[int, Field(ge=0, le=100)] | Annotated[tuple[FiniteFloat, ...], Field(max_length=100)]
PointCount = Annotated[int, Field(ge=2, le=1024)]


class DeckSettings(SettingsSection):
    """A simply supported orthotropic plate on girders, with x along the span and y across it."""

    FINGERPRINT_KEYS = (
        "span",
        "width",
        "girders",
        "lanes",
        "ei",
        "dx",
        "dy",
        "d1",
        "dk",
        "grid",
        "traffic",
        "events",
        "variants",
        "scatter",
        "seed",
    )

    span: float = Field(32.0, ge=2, le=200)
    width: float = Field(16.0, ge=WHEEL_TRACK, le=60)
    girders: CountOrPositions = 5
    lanes: CountOrPositions = 4
    ei: Annotated[tuple[PositiveNumber, ...], ONE_OR_MORE] = (3e7,)
    dx: PositiveNumber = 4.5e4
    dy: PositiveNumber = 4.5e4
    d1: float = Field(9e3, ge=0)
    dk: PositiveNumber = 1.8e4
    grid: tuple[PointCount, PointCount] = (48, 41)
    traffic: TrafficSettings = TrafficSettings()
    events: int = Field(8000, ge=10, le=MAX_EVENTS)
    variants: int = Field(40, ge=1, le=1000)
    scatter: float = Field(0.12, ge=0, le=0.5)
    seed: int = Field(0, ge=0)
    rate: CrossingRate = None

    @property
    def girder_positions(self) -> tuple[float, ...]:
        """The y of each girder, in m."""
        if isinstance(self.girders, int):
            return tuple((index + 0.5) * self.width / self.girders for index in range(self.girders))
        return self.girders

    @property
    def girder_stiffnesses(self) -> tuple[float, ...]:
        """The bending stiffness of each girder, in kN·m²."""
        return self.ei * len(self.girder_positions) if len(self.ei) == 1 else self.ei

    @property
    def lane_positions(self) -> tuple[float, ...]:
        """The y of each lane's centre line, in m."""
        if isinstance(self.lanes, int):
            return tuple(self.width / 2 + (index - (self.lanes - 1) / 2) * LANE_WIDTH for index in range(self.lanes))
        return self.lanes

    @property
    def lane_lengths(self) -> list[float]:
        """The length of each lane, in m."""
        return [self.span] * len(self.lane_positions)

    @model_validator(mode="after")
    def _check_geometry(self) -> Self:
        if not self.lane_positions:
            raise ValueError("a deck needs at least one lane")
        for y in self.lane_positions:
            if not WHEEL_TRACK / 2 <= y <= self.width - WHEEL_TRACK / 2:
                raise ValueError(
                    f"lanes: a lane at y = {y:g} m has wheels off the deck, which is {self.width:g} m wide"
                )
        for y in self.girder_positions:
            if not 0 <= y <= self.width:
                raise ValueError(f"girders: y = {y:g} m is off the deck, which is {self.width:g} m wide")
        if len(self.girder_stiffnesses) != len(self.girder_positions):
            raise ValueError(f"ei: give one value, or one for each of the {len(self.girder_positions)} girders")
        if self.d1**2 > 0.25 * self.dx * self.dy:
            raise ValueError("d1 may be at most half of √(dx·dy): that ratio is Poisson's")
        if self.events * self.grid[0] * self.grid[1] > MAX_VALUES:
            raise ValueError(f"events × grid points may be at most {MAX_VALUES:,}")
        return self
