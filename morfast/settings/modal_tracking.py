"""The `modes` section of a structure: which channels give its modes, and the owner's comfort limits."""

from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from morfast.settings.base import ONE_OR_MORE, PositiveNumber, SettingsSection

MINUTES_PER_DAY = 1440


def _check_divides_day(minutes: int) -> int:
    if MINUTES_PER_DAY % minutes:
        raise ValueError("must divide a day into whole windows, as 10, 30 and 60 do")
    return minutes


class ComfortLimitSettings(SettingsSection):
    """The largest vibration in a window. An acceleration is in m/s², and any other quantity in its channel's unit."""

    peak: PositiveNumber | None = None
    rms: PositiveNumber | None = None

    @model_validator(mode="after")
    def _check_not_empty(self) -> Self:
        if self.peak is None and self.rms is None:
            raise ValueError("give at least one of peak and rms")
        return self


class ModalTrackingSettings(SettingsSection):
    """The `modes` section. `channels` and the keys of `comfort` are channel names or glob patterns.

    If `channels` is None, they are those in units of acceleration.
    """

    channels: Annotated[tuple[str, ...], ONE_OR_MORE] | None = None
    exclude: Annotated[tuple[str, ...], ONE_OR_MORE] = ()
    window_minutes: Annotated[int, Field(ge=1, le=240), AfterValidator(_check_divides_day)] = 30
    max_frequency: PositiveNumber | None = None
    comfort: dict[str, ComfortLimitSettings] = Field(default_factory=dict)
