"""The `operations` section."""

import os
import re
from datetime import timedelta
from typing import Annotated, Literal, get_args

from pydantic import AfterValidator, AnyHttpUrl, BeforeValidator, Field, SecretStr, ValidationError

from morfast.errors import SettingsError
from morfast.settings.base import ONE_OR_MORE, SettingsSection, TimezoneName

Steps = Literal["run", "ingest", "reconstruct", "report"]
ScheduleName = Literal[Steps, "monthly"]
SeverityName = Literal["inspect", "review", "data", "gauge", "model"]

_VARIABLE_PATTERN = re.compile(r"\$(?:(\w+)|\{(\w+)\})")

_UNIT_SECONDS = {
    "s": 1,
    "sec": 1,
    "second": 1,
    "min": 60,
    "minute": 60,
    "h": 3600,
    "hour": 3600,
    "d": 86400,
    "day": 86400,
}


def _parse_schedule(value: object) -> timedelta | str:
    text = str(value).strip()
    if len(text.split()) == 5:
        return text
    match = re.fullmatch(r"(\d+(?:\.\d+)?)\s*([a-z]+?)s?", text.lower())
    if not match or match[2] not in _UNIT_SECONDS or not float(match[1]):
        raise ValueError("give an interval such as `10 min` (s, min, h or d), or cron's five fields: `0 6 * * *`")
    return timedelta(seconds=float(match[1]) * _UNIT_SECONDS[match[2]])


def resolve_url(setting: SecretStr) -> str:
    """Return the URL that `setting` gives, either itself or as `$NAME` or `${NAME}` of an environment variable.

    Raises:
        SettingsError: If the variable is not set.
    """
    match = _VARIABLE_PATTERN.fullmatch(setting.get_secret_value())
    if not match:
        return setting.get_secret_value()
    name = match[1] or match[2]
    if url := os.environ.get(name, "").strip():
        return url
    raise SettingsError(f"the environment variable {name} is not set")


def _validate_service_url(setting: SecretStr) -> SecretStr:
    text = setting.get_secret_value()
    if not _VARIABLE_PATTERN.fullmatch(text) and ("://" not in text or "${" in text):
        raise ValueError("give a URL, or $NAME for an environment variable that holds the whole URL")
    return setting


def _validate_http_url(setting: SecretStr) -> SecretStr:
    text = _validate_service_url(setting).get_secret_value()
    try:
        return setting if _VARIABLE_PATTERN.fullmatch(text) else SecretStr(str(AnyHttpUrl(text)))
    except ValidationError:
        raise ValueError("give a URL that starts with http:// or https://") from None


HttpUrlSetting = Annotated[SecretStr, AfterValidator(_validate_http_url)]


class RouteSettings(SettingsSection):
    """A destination of notifications: an Apprise URL, and the alarms that it gets. No `structures` means all."""

    url: Annotated[SecretStr, AfterValidator(_validate_service_url)]
    severity: Annotated[tuple[SeverityName, ...], ONE_OR_MORE] = Field(get_args(SeverityName), min_length=1)
    structures: Annotated[tuple[str, ...], ONE_OR_MORE] = ()


class OperationsSettings(SettingsSection):
    """Schedules with their timeout and history, the printing of reports, and notifications."""

    schedules: dict[ScheduleName, Annotated[timedelta | str, BeforeValidator(_parse_schedule)]] = Field(
        {"run": timedelta(minutes=10)}, min_length=1
    )
    timezone: TimezoneName = "UTC"
    pdf: bool = False
    browser: str | None = None
    webhook: HttpUrlSetting | None = None
    routes: dict[str, RouteSettings] = Field(default_factory=dict)
    heartbeat: HttpUrlSetting | None = None
    timeout_hours: float = Field(3, gt=0, le=1000)
    history_days: float = Field(30, gt=0, le=100_000)

    @property
    def timeout_seconds(self) -> float:
        """The longest time that one job of a flow may take."""
        return self.timeout_hours * _UNIT_SECONDS["hour"]
