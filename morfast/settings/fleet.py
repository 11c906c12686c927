"""The fleet, its structures and their sources."""

from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, TypeAdapter, field_validator, model_validator

from morfast.periods import Period
from morfast.settings.assessment import AssessmentSettings
from morfast.settings.base import ONE_OR_MORE, EncodingName, FileLocation, PeriodSettings, SettingsSection, TimezoneName
from morfast.settings.channels import ChannelSettings
from morfast.settings.conditioning import ConditioningSettings
from morfast.settings.deck import DeckSettings
from morfast.settings.fatigue import FatigueSettings
from morfast.settings.influence import InfluenceSettings
from morfast.settings.logger import LoggerSettings
from morfast.settings.modal_tracking import ModalTrackingSettings
from morfast.settings.modes import ModesSettings
from morfast.settings.operations import OperationsSettings
from morfast.settings.thermal import ThermalSettings
from morfast.settings.trends import TrendSettings


class CampaignSettings(PeriodSettings):
    """A period in which the structure carried more gauges than it keeps. Its channels are the field."""

    FINGERPRINT_KEYS = ("start", "end", "channels", "exclude")

    channels: Annotated[tuple[str, ...], ONE_OR_MORE] = ("*",)
    exclude: Annotated[tuple[str, ...], ONE_OR_MORE] = ()


class SourceSettings(SettingsSection):
    """What a structure's model is learnt from."""

    FINGERPRINT_KEYS = ("snapshots", "influence", "deck", "campaign")

    snapshots: FileLocation | None = None
    influence: InfluenceSettings | None = None
    deck: DeckSettings | None = None
    campaign: CampaignSettings | None = None
    modes: ModesSettings | None = None

    @model_validator(mode="after")
    def _check_single_source(self) -> Self:
        if sum(value is not None for _, value in self) != 1:
            raise ValueError(f"give exactly one of {', '.join(type(self).model_fields)}")
        return self


class TrainingSettings(SettingsSection):
    """The arguments of `morfast.fit`."""

    FINGERPRINT_KEYS = ("method", "seed", "steps")

    method: Literal["auto", "gaussian", "paper"] = "auto"
    seed: int = Field(0, ge=0)
    steps: int | None = Field(None, gt=0)


class StructureSettings(SettingsSection):
    """The settings of one structure."""

    FINGERPRINT_KEYS = (
        "timezone",
        "archives",
        "logger",
        "channels",
        "conditioning",
        "sensors",
        "source",
        "training",
        "hotspots",
        "reference",
        "interval",
        "assessment",
    )

    timezone: TimezoneName | None = None
    archives: Annotated[tuple[FileLocation, ...], ONE_OR_MORE]
    logger: LoggerSettings = LoggerSettings()
    channels: dict[str, ChannelSettings] = Field(default_factory=dict)
    conditioning: ConditioningSettings = ConditioningSettings()
    sensors: FileLocation | None = None
    source: SourceSettings | None = None
    training: TrainingSettings = TrainingSettings()
    hotspots: FileLocation | None = None
    encoding: EncodingName | None = None
    reference: PeriodSettings | tuple[PeriodSettings, ...] | None = None
    interval: float = Field(0.9, gt=0, lt=1)
    assessment: AssessmentSettings = AssessmentSettings()
    trends: TrendSettings = TrendSettings()
    modes: ModalTrackingSettings = ModalTrackingSettings()
    thermal: ThermalSettings | None = None
    fatigue: FatigueSettings | None = None

    @field_validator("reference", mode="before")
    @classmethod
    def _parse_reference(cls, value: Any) -> Any:
        # Choosing the type here gives one error for a mistake, where a union would give one for each member.
        expected_type: Any = tuple[PeriodSettings, ...] if isinstance(value, list | tuple) else PeriodSettings | None
        return TypeAdapter(expected_type).validate_python(value)

    @model_validator(mode="after")
    def _check_reference_order(self) -> Self:
        if any(later.start < earlier.end for earlier, later in pairwise(self.list_reference_periods())):
            raise ValueError("reference: each period must start after the one before it has ended")
        return self

    def list_reference_periods(self) -> list[Period]:
        """List the stated reference periods in order.

        Each applies from its own start until the start of the next, and the first also applies to earlier readings.
        """
        sections = [self.reference] if isinstance(self.reference, PeriodSettings) else self.reference or ()
        return [section.to_period(self.timezone) for section in sections]


class FleetSettings(SettingsSection):
    """The whole fleet file."""

    store: FileLocation = Field("store", validate_default=True)
    report: FileLocation = Field("report", validate_default=True)
    operations: OperationsSettings = OperationsSettings()
    structures: dict[str, StructureSettings] = Field(min_length=1)
    _file: Path

    def model_post_init(self, context: Any) -> None:
        self._file = context["file"]

    @property
    def file(self) -> Path:
        """The absolute path of the fleet file."""
        return self._file
