"""The `trends` section: the detection of lasting changes, and the owner's rules."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, FiniteFloat, TypeAdapter, ValidationError, model_validator

from morfast.settings.base import ONE_OR_MORE, PositiveNumber, SettingsSection
from morfast.unit_names import remove_unit

type _Bounds = tuple[FiniteFloat | None, FiniteFloat | None]


def _expand_level(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return value
    try:
        magnitude = TypeAdapter(PositiveNumber).validate_python(value)
    except ValidationError:
        raise ValueError("give a positive magnitude, or [minimum, maximum] with null for an open side") from None
    return (-magnitude, magnitude)


def _check_bounds(bounds: _Bounds) -> _Bounds:
    lower, upper = bounds
    if lower is None and upper is None:
        raise ValueError("give a minimum, a maximum or both")
    if lower is not None and upper is not None and not lower < upper:
        raise ValueError("give [minimum, maximum], with the minimum first")
    return bounds


Level = Annotated[_Bounds, BeforeValidator(_expand_level), AfterValidator(_check_bounds)]
"""The range that readings must stay in. A single number bounds their magnitude."""


class RuleSettings(SettingsSection):
    """The owner's rule for a channel, in the channel's unit."""

    warning: Level | None = None
    alarm: Level | None = None
    rate_per_day: PositiveNumber | None = None
    rate_hours: float = Field(24, gt=0, le=720)
    min_minutes: float = Field(0, ge=0, allow_inf_nan=False)

    @model_validator(mode="after")
    def _check_not_empty(self) -> Self:
        if self.warning is None and self.alarm is None and self.rate_per_day is None:
            raise ValueError("give at least one of warning, alarm and rate_per_day")
        return self


class TrendSettings(SettingsSection):
    """The `trends` section. The keys of `min_change` and `rules` are channel names or glob patterns."""

    false_alarms_per_year: float = Field(0.2, gt=0, le=52)
    load_hours: float = Field(6, ge=0.5, le=48)
    min_change: dict[str, PositiveNumber] = Field(default_factory=dict)
    exclude: Annotated[tuple[str, ...], ONE_OR_MORE] = ()
    rules: dict[str, RuleSettings] = Field(default_factory=dict)

    def is_excluded(self, channel: str) -> bool:
        """Return whether a channel is neither modelled nor used to explain others."""
        return any(is_channel_match(channel, pattern) for pattern in self.exclude)


def is_channel_match(channel: str, pattern: str) -> bool:
    """Return whether `pattern` is the channel's name or a glob pattern that matches it, with or without its unit."""
    return channel == pattern or fnmatchcase(channel, pattern) or _is_short_match(channel, pattern)


def _is_short_match(channel: str, pattern: str) -> bool:
    return remove_unit(pattern) == channel or fnmatchcase(remove_unit(channel), pattern)


def resolve_patterns[Value](values: dict[str, Value], channels: Iterable[str]) -> dict[str, Value]:
    """Return the value of each channel that has one: that of its exact name, or else of the last matching pattern."""
    resolved = {}
    for channel in channels if values else ():
        if patterns := [pattern for pattern in values if is_channel_match(channel, pattern)]:
            resolved[channel] = values[channel if channel in values else patterns[-1]]
    return resolved
