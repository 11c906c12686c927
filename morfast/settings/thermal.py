"""The `thermal` section: thermal load cases, and the thermometers that drive each."""

from pydantic import Field, FiniteFloat

from morfast.settings.base import FileLocation, PositiveNumber, SettingsSection


class ThermalCaseSettings(SettingsSection):
    """A load case whose factor is (Σ weight × thermometer − neutral) / kelvins, with thermometers in °C."""

    thermometers: dict[str, FiniteFloat] = Field(min_length=1)
    kelvins: PositiveNumber = 1.0
    neutral: FiniteFloat = 0.0


class ThermalSettings(SettingsSection):
    """FE results of thermal load cases on the source's points, and one entry of `cases` for each, in their order."""

    results: FileLocation
    cases: tuple[ThermalCaseSettings, ...] = Field(min_length=1)
