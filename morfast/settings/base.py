"""The base class and the value types that the sections of the fleet file share."""

import codecs
from datetime import date, datetime
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    ValidationInfo,
    model_validator,
)

from morfast.periods import Period, parse_time, parse_timezone


class SettingsSection(BaseModel):
    """A frozen group of settings, in which an unknown key is an error and never a silent default."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    FINGERPRINT_KEYS: ClassVar[tuple[str, ...]] = ()
    """The keys that are hashed even at their defaults. Stored fingerprints depend on this list, so it never changes."""

    def get_fingerprint_values(self) -> dict[str, Any]:
        """Return the JSON values that identify these settings in a stored result.

        A key outside `FINGERPRINT_KEYS` counts only where it differs from its default, so that adding an optional
        setting to morfast invalidates no stored result.
        """
        values = {}
        for key, serialised in self.model_dump(mode="json").items():
            value = getattr(self, key)
            default = type(self).model_fields[key].get_default(call_default_factory=True)
            if key in self.FINGERPRINT_KEYS or value != default:
                values[key] = _expand_sections(value, serialised)
        return values


def _expand_sections(value: Any, serialised: Any) -> Any:
    """Return `serialised`, the JSON form of `value`, with each nested section replaced by its fingerprint values."""
    if isinstance(value, SettingsSection):
        return value.get_fingerprint_values()
    if isinstance(value, tuple):
        return [_expand_sections(*pair) for pair in zip(value, serialised, strict=True)]
    if isinstance(value, dict):
        return {key: _expand_sections(value[key], item) for key, item in serialised.items()}
    return serialised


def _resolve_location(location: str, info: ValidationInfo) -> str:
    if "://" in location or not info.context:
        return location
    relative_path = Path(location.replace("\\", "/")).expanduser()
    return str(info.context["file"].parent / relative_path)


def _get_file_name(location: str) -> str:
    return Path(location).name


def _validate_timezone(name: str) -> str:
    parse_timezone(name)
    return name


def _validate_time(time: object) -> str:
    text = time.isoformat() if isinstance(time, date | datetime) else str(time)
    parse_time(text)
    return text


def _validate_encoding(name: str) -> str:
    try:
        # Unlike a lookup, decoding also refuses codecs that are not text encodings, such as base64.
        b" ".decode(name, "replace")
    except LookupError:
        raise ValueError(f"unknown encoding {name!r}; examples are utf-8, cp1250 and shift_jis") from None
    return codecs.lookup(name).name


def _wrap_in_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


ONE_OR_MORE = BeforeValidator(_wrap_in_list)
"""Lets a list setting be given as a single value."""

FileLocation = Annotated[str, AfterValidator(_resolve_location), PlainSerializer(_get_file_name, when_used="json")]
"""A path or an s3:// address. A relative path is resolved against the directory of the fleet file.

Only its last component goes into JSON, so that moving a fleet changes no fingerprint.
"""

TimezoneName = Annotated[str, AfterValidator(_validate_timezone)]

TimeText = Annotated[str, BeforeValidator(_validate_time)]
"""An ISO 8601 time. With no offset it is in the structure's time zone."""

EncodingName = Annotated[str, AfterValidator(_validate_encoding)]

PositiveNumber = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class PeriodSettings(SettingsSection):
    """A period from `start` up to, but not including, `end`."""

    FINGERPRINT_KEYS: ClassVar[tuple[str, ...]] = ("start", "end")

    start: TimeText
    end: TimeText

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        self.to_period(None)
        return self

    def to_period(self, timezone: str | None) -> Period:
        """Return the period, taking times with no offset to be in `timezone`, or in UTC if that is None."""
        return Period.from_user_times(self.start, self.end, timezone)
