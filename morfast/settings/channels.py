"""The `channels` section: what a logger column measures, and how it converts to the gauge's unit."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, FiniteFloat, model_validator

from morfast.settings.base import SettingsSection, TimeText


def _check_nonzero(gain: float) -> float:
    if gain == 0:
        raise ValueError("a gain of zero would erase the readings")
    return gain


Gain = Annotated[FiniteFloat, AfterValidator(_check_nonzero)]


class ChannelChange(SettingsSection):
    """How a gauge is logged from `start` on. A setting that is omitted keeps its previous value."""

    FINGERPRINT_KEYS = ("start", "column", "gain", "offset", "connected")

    start: TimeText
    column: str | None = None
    gain: Gain | None = None
    offset: FiniteFloat | None = None
    connected: bool = True


class ChannelSettings(SettingsSection):
    """A gauge's reading is gain × column + offset, in `units`."""

    FINGERPRINT_KEYS = ("column", "gain", "offset", "units", "range", "temperature", "changes")

    column: str | None = None
    gain: Gain | None = None
    offset: FiniteFloat = 0.0
    units: str | None = None
    range: tuple[float, float] | None = None
    temperature: bool | None = None
    role: Literal["structure", "environment"] | None = None
    changes: tuple[ChannelChange, ...] = ()

    @model_validator(mode="after")
    def _check_range_order(self) -> Self:
        if self.range and not self.range[0] < self.range[1]:
            raise ValueError("range must be [minimum, maximum], with the minimum first")
        return self
