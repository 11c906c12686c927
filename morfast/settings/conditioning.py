"""The `conditioning` section."""

from typing import Annotated, Literal

from pydantic import Field

from morfast.periods import parse_time
from morfast.settings.base import ONE_OR_MORE, PeriodSettings, SettingsSection, TimeText


class ConditioningSettings(SettingsSection):
    """Frame rate, quality limits, baseline removal, and the level from which sustained load is measured."""

    FINGERPRINT_KEYS = ("rate", "baseline", "hold_minutes", "ignore")

    rate: float | None = Field(None, ge=1 / 86_400, le=10_000)
    baseline: Literal["unloaded", "none"] = "unloaded"
    hold_minutes: int = Field(40, ge=2, le=1440)
    ignore: tuple[Literal["flat", "clipped", "spike", "step"], ...] = ()
    zero: PeriodSettings | None = None
    rezeroed: Annotated[tuple[TimeText, ...], ONE_OR_MORE] = ()

    def list_rezero_times_ns(self, timezone: str | None) -> list[int]:
        """List the times at which the logger was re-zeroed, ascending. Those with no offset are in `timezone`."""
        return sorted({parse_time(text, timezone) for text in self.rezeroed})
