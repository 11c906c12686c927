"""The `modes` source: mode shapes and static load cases, and the spectra of the loads that excite them."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, FiniteFloat, model_validator

from morfast.settings.base import ONE_OR_MORE, FileLocation, PositiveNumber, SettingsSection

type SpectrumName = Literal["kaimal", "jonswap", "harmonic", "white"]


def _expand_single_value(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else (value, value)


def _check_order(bounds: tuple[float, float]) -> tuple[float, float]:
    if bounds[0] > bounds[1]:
        raise ValueError("a range must be [minimum, maximum], with the minimum first")
    return bounds


_RANGE_VALIDATORS = BeforeValidator(_expand_single_value), AfterValidator(_check_order)
NumberRange = Annotated[tuple[FiniteFloat, FiniteFloat], *_RANGE_VALIDATORS]
PositiveRange = Annotated[tuple[PositiveNumber, PositiveNumber], *_RANGE_VALIDATORS]


def _check_damping(ratio: float) -> float:
    if not 1e-4 <= ratio < 0.5:
        raise ValueError("damping is a fraction of critical, from 0.0001 to below 0.5: write 0.01 for 1%")
    return ratio


DampingRatios = Annotated[
    tuple[Annotated[float, AfterValidator(_check_damping)], ...], ONE_OR_MORE, Field(min_length=1)
]


class VibrationSettings(SettingsSection):
    """The modes that crossings of influence surfaces excite. The keys are those of `ModesSettings`."""

    shapes: FileLocation
    frequencies: Annotated[tuple[PositiveNumber, ...], ONE_OR_MORE] = ()
    damping: DampingRatios
    displacements: Annotated[tuple[str, ...], ONE_OR_MORE] = ()
    frequency_tolerance: float = Field(0.03, ge=0, lt=0.5)


class RandomLoadSettings(SettingsSection):
    """A stationary random factor on static load cases. Each record draws its own values from the ranges."""

    cases: Annotated[tuple[str | int, ...], ONE_OR_MORE] = Field(min_length=1)
    spectrum: SpectrumName
    period: PositiveRange
    std: PositiveRange
    mean: NumberRange = (0.0, 0.0)
    case_periods: tuple[PositiveNumber, ...] = ()

    @model_validator(mode="after")
    def _check_case_periods(self) -> Self:
        periods = self.case_periods
        if periods and (len(periods) != len(self.cases) or list(periods) != sorted(set(periods))):
            raise ValueError("case_periods must give one period for each of the cases, in increasing order")
        return self


class ModalResultsSettings(SettingsSection):
    """The results of one FE model."""

    shapes: FileLocation
    frequencies: Annotated[tuple[PositiveNumber, ...], ONE_OR_MORE] = ()
    static: FileLocation


class ModesSettings(ModalResultsSettings):
    """A linear structure under random loads. docs/modes-source.md describes each key."""

    variants: tuple[ModalResultsSettings, ...] = Field((), max_length=20)
    damping: DampingRatios
    loads: tuple[RandomLoadSettings, ...] = Field(min_length=1, max_length=100)
    displacements: Annotated[tuple[str, ...], ONE_OR_MORE] = ()
    frequency_tolerance: float = Field(0.03, ge=0, lt=0.5)
    correlation: float = Field(0.0, ge=0, le=1)
    rate: float | None = Field(None, ge=0.01, le=10_000)
    records: int = Field(60, ge=5, le=1000)
    seed: int = Field(0, ge=0)

    def list_models(self) -> list[ModalResultsSettings]:
        """List the results of the nominal model, followed by those of its variants."""
        return [self, *self.variants]
