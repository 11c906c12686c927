"""The `influence` source: unit-load results and the loads that combine them."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, FiniteFloat, model_validator

from morfast.settings.base import ONE_OR_MORE, FileLocation, PositiveNumber, SettingsSection
from morfast.settings.modes import PositiveRange, VibrationSettings

NumberPair = tuple[FiniteFloat, FiniteFloat]
DomainName = Literal["N0", "N1", "V1", "V2", "V3", "V4", "V5", "V6", "ordinary"]

MAX_EVENTS = 1_000_000
WHEEL_TRACK = 2.0
"""The distance, in m, between the wheels of an axle."""
RAIL_TRACK = 1.5
"""The distance, in m, between the centres of the rails at standard gauge."""
SPEED_LIMITS_KMH = (1, 600)
MIXES = {"road": ("long", "medium", "local"), "rail": ("standard", "heavy", "light")}
"""The built-in mixes of each kind of traffic, of which the first is the default."""

CrossingRate = Annotated[float | None, Field(ge=0, le=100_000)]
"""The frame rate in Hz for which crossings are simulated. None stands for the site's, and 0 for no crossings."""


class TrafficSettings(SettingsSection):
    """The vehicles that load a deck."""

    FINGERPRINT_KEYS = ("mix", "vehicles", "domains")

    kind: Literal["road", "rail"] = "road"
    mix: Literal["long", "medium", "local", "standard", "heavy", "light"] | None = None
    vehicles: FileLocation | None = None
    domains: dict[DomainName, PositiveNumber] | None = Field(None, min_length=1)
    speed: PositiveRange | None = None

    @property
    def default_track(self) -> float:
        """The distance, in m, between the wheels of an axle."""
        return RAIL_TRACK if self.kind == "rail" else WHEEL_TRACK

    @model_validator(mode="after")
    def _check_vehicle_source(self) -> Self:
        if self.mix and self.vehicles:
            raise ValueError("give either mix or vehicles")
        if self.mix and self.mix not in MIXES[self.kind]:
            raise ValueError(f"mix: {self.mix} is not for kind: {self.kind}, which has {', '.join(MIXES[self.kind])}")
        if self.domains and self.kind == "rail":
            raise ValueError("domains are kinds of road traffic, and do not apply to kind: rail")
        if self.speed and not SPEED_LIMITS_KMH[0] <= self.speed[0] <= self.speed[1] <= SPEED_LIMITS_KMH[1]:
            raise ValueError(f"speed must be from {SPEED_LIMITS_KMH[0]} to {SPEED_LIMITS_KMH[1]} km/h")
        return self


class InfluenceSettings(SettingsSection):
    """Unit-load results, combined by traffic on lanes, by ranges of load, or by both."""

    FINGERPRINT_KEYS = (
        "results",
        "positions",
        "unit_load",
        "lanes",
        "length_unit",
        "track",
        "traffic",
        "ranges",
        "events",
        "seed",
    )

    results: Annotated[tuple[FileLocation, ...], ONE_OR_MORE] = Field(min_length=1)
    positions: FileLocation | None = None
    unit_load: FiniteFloat | None = None
    lanes: tuple[Annotated[tuple[NumberPair, ...], Field(min_length=2)], ...] = Field((), max_length=100)
    length_unit: Literal["m", "cm", "mm", "ft", "in"] = "m"
    track: float = Field(WHEEL_TRACK, ge=0, le=10)
    traffic: TrafficSettings = TrafficSettings()
    ranges: dict[str, NumberPair] = Field(default_factory=dict)
    events: int = Field(8000, ge=10, le=MAX_EVENTS)
    seed: int = Field(0, ge=0)
    rate: CrossingRate = None
    modes: VibrationSettings | None = None

    @model_validator(mode="before")
    @classmethod
    def _set_default_track(cls, values: Any) -> Any:
        traffic = values.get("traffic") if isinstance(values, dict) else None
        kind = traffic.get("kind") if isinstance(traffic, dict) else getattr(traffic, "kind", None)
        return {"track": RAIL_TRACK} | values if kind == "rail" else values

    @model_validator(mode="after")
    def _check_loads(self) -> Self:
        if not self.lanes and (self.positions or self.traffic != TrafficSettings() or not self.ranges):
            raise ValueError("give lanes for traffic to follow, or only ranges for the load cases")
        if not self.lanes and (self.modes or self.rate):
            raise ValueError(
                "modes and rate apply to crossings, which need lanes; for random loads use the modes source"
            )
        if self.lanes and not self.unit_load:
            raise ValueError("give unit_load: the downward load, in kN, that each case of the results is for")
        for case, (low, high) in self.ranges.items():
            if low >= high:
                raise ValueError(f"ranges: {case}: a range must be [minimum, maximum], with the minimum first")
        return self
