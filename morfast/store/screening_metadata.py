"""The metadata of `screening` windows, which is kept in the store's index so that exclusions need no window loaded.

The string keys are part of the store format. Windows of morfast 0.2.0 lack those that are read with `get`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import isfinite, nan
from typing import Any, Self

from morfast.periods import Period
from morfast.store.series import Window


def has_gauge_faults(window: Window) -> bool:
    """Return whether a `screening` window records any fault. This is much faster than reading all its metadata."""
    return any(block["faults"] for block in window.summary["blocks"])


@dataclass(frozen=True)
class StoredBlockFault:
    """The fault of one gauge in one screening block, with the fields of `BlockFault`."""

    kind: str
    gain: float | None = None
    test_statistic: float | None = None
    onset_ns: int | None = None


@dataclass(frozen=True)
class ScreeningBlockMetadata:
    """The screening result of one block.

    Attributes:
        period: The period of the block.
        faults: The fault of each faulty gauge, by channel name.
        healthy_mask: A character for each of the window's channels: "1" if the gauge was tested and passed, else "0".
        relative_power: The signal power relative to the reference period, or None if the block was not compared
            with that period.
        reference: The reference period that applies, or None if it is not recorded.
        has_response: Whether the gauges responded to loads, or None if that is not recorded.
        levels: The fields of `ResponseLevels`. NaN is not measured.
        temperature: The block's temperature in °C, or NaN.
        reference_temperature: The reference period's mean temperature in °C, or NaN.
    """

    period: Period
    faults: Mapping[str, StoredBlockFault]
    healthy_mask: str
    relative_power: float | None
    reference: Period | None
    has_response: bool | None
    levels: Sequence[float]
    temperature: float
    reference_temperature: float

    @classmethod
    def from_summary(cls, summary: Mapping[str, Any]) -> Self:
        """Read one element of a screening window's list of blocks."""
        temperature, reference_temperature = _decode_numbers(summary.get("temperatures", [None, None]))
        return cls(
            period=Period(*summary["period"]),
            faults={channel: StoredBlockFault(*fields) for channel, fields in summary["faults"].items()},
            healthy_mask=summary["sound"],
            relative_power=summary["load"],
            reference=Period(*summary["reference"]) if "reference" in summary else None,
            has_response=summary.get("response"),
            levels=_decode_numbers(summary.get("levels", [None, None, None, None])),
            temperature=temperature,
            reference_temperature=reference_temperature,
        )

    def to_summary(self) -> dict[str, Any]:
        """Return the stored form."""
        faults = {
            channel: [fault.kind, fault.gain, fault.test_statistic, fault.onset_ns]
            for channel, fault in self.faults.items()
        }
        summary = {
            "period": [self.period.start, self.period.end],
            "faults": faults,
            "sound": self.healthy_mask,
            "load": self.relative_power,
            "response": self.has_response,
            "levels": _encode_numbers(self.levels),
            "temperatures": _encode_numbers([self.temperature, self.reference_temperature]),
        }
        return summary | {"reference": [self.reference.start, self.reference.end]} if self.reference else summary


@dataclass(frozen=True)
class ScreeningMetadata:
    """The metadata of a `screening` window.

    Attributes:
        blocks: The blocks that hold readings.
        not_evaluated: The reason why the last block had no reference model, or None if it had one.
        channels: The gauges in the order of the masks and of the stored arrays, or None if that is not recorded.
    """

    blocks: Sequence[ScreeningBlockMetadata]
    not_evaluated: str | None
    channels: Sequence[str] | None

    @classmethod
    def from_window(cls, window: Window) -> Self:
        """Read the metadata from a window's summary."""
        blocks = [ScreeningBlockMetadata.from_summary(block) for block in window.summary["blocks"]]
        return cls(blocks, not_evaluated=window.summary["not_evaluated"], channels=window.summary.get("channels"))

    def to_summary(self) -> dict[str, Any]:
        """Return the stored form."""
        blocks = [block.to_summary() for block in self.blocks]
        return {"blocks": blocks, "not_evaluated": self.not_evaluated, "channels": self.channels}


def _encode_numbers(values: Sequence[float]) -> list[float | None]:
    return [float(f"{value:.4g}") if isfinite(value) else None for value in values]


def _decode_numbers(values: Sequence[float | None]) -> list[float]:
    return [nan if value is None else value for value in values]
