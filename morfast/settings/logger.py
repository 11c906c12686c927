"""The `logger` section: how to read a structure's logger files."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, ValidationError

from morfast.errors import SettingsError
from morfast.periods import parse_time
from morfast.settings.base import ONE_OR_MORE, EncodingName, SettingsSection

ColumnNames = Annotated[tuple[str, ...], ONE_OR_MORE]
MissingValues = Annotated[tuple[float, ...], ONE_OR_MORE]


def _validate_start(start: object) -> str:
    if "%" not in str(start):
        parse_time(str(start))
    return str(start)


def _parse_separator(name: str) -> str:
    separator = {"tab": "\t", "\\t": "\t", "space": " "}.get(name.lower(), name)
    if len(separator) != 1 or not separator.isascii() or separator in '"\r\n':
        raise ValueError("give one character, or tab, or space")
    return separator


def _parse_decimal(name: object) -> object:
    return " " if name == "space" else name


class LoggerSettings(SettingsSection):
    """Each setting overrides what would otherwise be detected from the file."""

    FINGERPRINT_KEYS = (
        "time",
        "time_format",
        "time_unit",
        "date_order",
        "start",
        "rate",
        "missing",
        "missing_by_channel",
        "ignore",
        "channel_column",
        "header_line",
        "names",
        "separator",
        "decimal",
        "encoding",
    )

    time: ColumnNames = ()
    time_format: str | None = None
    time_unit: Literal["d", "h", "min", "s", "ms", "us", "ns"] | None = None
    date_order: Annotated[Literal["dmy", "mdy", "ymd"], BeforeValidator(lambda name: str(name).lower())] | None = None
    start: Annotated[str, BeforeValidator(_validate_start)] | None = None
    rate: float | None = Field(None, gt=1e-8, le=1e8)
    missing: MissingValues | None = None
    missing_by_channel: dict[str, MissingValues] = Field(default_factory=dict)
    ignore: ColumnNames = ()
    channel_column: str | tuple[str, ...] | None = None
    header_line: int | None = Field(None, ge=1)
    names: ColumnNames = ()
    separator: Annotated[str, AfterValidator(_parse_separator)] | None = None
    decimal: Annotated[Literal[".", ",", " "], BeforeValidator(_parse_decimal)] | None = None
    encoding: EncodingName | None = None
    ignore_stated_zone: bool = False


def parse_logger_settings(settings: dict[str, Any]) -> LoggerSettings:
    """Validate `logger` settings that were given as keywords or command-line options."""
    try:
        return LoggerSettings(**settings)
    except ValidationError as error:
        problem = error.errors()[0]
        if problem["type"] == "extra_forbidden":
            cause = f"unknown setting; there are {', '.join(LoggerSettings.model_fields)}"
        else:
            cause = problem["msg"].removeprefix("Value error, ")
        raise SettingsError(f"{problem['loc'][0]}: {cause}") from None
