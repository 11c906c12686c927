"""The names of the stored series, and the typed metadata that the store's index holds for each window.

The string keys in `from_window` and `to_summary` are part of the store format, and must not follow a rename of a
field. The `gains`, `hsmm` and `envelope` series have no metadata, and that of `screening` is in `screening_metadata`.
This module does not import NumPy, so that `morfast status` starts quickly.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Protocol, Self

from morfast.periods import Period
from morfast.store.series import Window

ENVELOPE_BIN_COUNT = 1440
"""The number of equal bins into which an `envelope` window divides its period."""


class SeriesName(StrEnum):
    """The series that the stages derive from the raw readings. Each value is a directory name in the store."""

    CONDITIONED = "conditioned"
    BASELINE = "baseline"
    SCREENING = "screening"
    GAINS = "gains"
    SUMMARY = "summary"
    HSMM = "hsmm"
    REGIMES = "regimes"
    ESTIMATES = "estimates"
    ENVELOPE = "envelope"
    ASSESSMENT = "assessment"
    TRENDS = "trends"
    SUSTAINED = "sustained"
    MODES = "modes"
    MODE_TRACKS = "mode_tracks"
    PYRAMID = "pyramid"
    AGGREGATES = "aggregates"


class WindowMetadata(Protocol):
    """Metadata that can be published with a window."""

    def to_summary(self) -> dict[str, Any]:
        """Return the JSON object that is stored as `Window.summary`."""


def is_provisional(window: Window) -> bool:
    """Return whether later readings may still change a window of any series."""
    return bool(window.summary.get("provisional"))


@dataclass(frozen=True)
class FrameExtent:
    """The number of frames in a window, and the times of its first and last frames.

    Windows of raw readings, `conditioned` and `estimates` all store it.
    """

    frame_count: int
    first_ns: int
    last_ns: int

    @classmethod
    def from_window(cls, window: Window) -> Self:
        """Read the extent from a window's summary."""
        summary = window.summary
        return cls(frame_count=summary["frames"], first_ns=summary["first"], last_ns=summary["last"])

    def to_summary(self) -> dict[str, Any]:
        """Return the stored form."""
        return {"frames": self.frame_count, "first": self.first_ns, "last": self.last_ns}

    @property
    def period(self) -> Period:
        """The shortest period that contains the timestamp of every frame."""
        return Period(self.first_ns, self.last_ns + 1)


@dataclass(frozen=True)
class ConditionedMetadata:
    """The metadata of a `conditioned` window. It is provisional until the readings of its look-ahead have arrived."""

    extent: FrameExtent
    step_ns: int
    provisional: bool

    @classmethod
    def from_window(cls, window: Window) -> Self:
        """Read the metadata from a window's summary."""
        summary = window.summary
        return cls(FrameExtent.from_window(window), step_ns=summary["step_ns"], provisional=summary["provisional"])

    def to_summary(self) -> dict[str, Any]:
        """Return the stored form."""
        return {"step_ns": self.step_ns, **self.extent.to_summary(), "provisional": self.provisional}

    @property
    def covered_period(self) -> Period:
        """The time that the frames represent, in which each frame lasts `step_ns`."""
        return Period(self.extent.first_ns, self.extent.last_ns + self.step_ns)


@dataclass(frozen=True)
class BaselineMetadata:
    """The metadata of a `baseline` window.

    Attributes:
        conditioned: The metadata of its `conditioned` window, or None if there were no frames.
        has_flagged_response: Whether that window has the variable `flagged_response`.
    """

    conditioned: ConditionedMetadata | None
    has_flagged_response: bool = False

    @classmethod
    def from_window(cls, window: Window) -> Self:
        """Read the metadata from a window's summary."""
        conditioned = ConditionedMetadata.from_window(window) if window.summary["frames"] else None
        return cls(conditioned, has_flagged_response=window.summary.get("flagged_response", False))

    def to_summary(self) -> dict[str, Any]:
        """Return the stored form."""
        summary = {"frames": 0} if self.conditioned is None else self.conditioned.to_summary()
        return summary | {"flagged_response": True} if self.has_flagged_response else summary


@dataclass(frozen=True)
class SummaryMetadata:
    """The metadata of a `summary` window: the number of one-minute bins that hold frames."""

    bin_count: int

    @classmethod
    def from_window(cls, window: Window) -> Self:
        """Read the metadata from a window's summary."""
        return cls(bin_count=window.summary["bins"])

    def to_summary(self) -> dict[str, Any]:
        """Return the stored form."""
        return {"bins": self.bin_count}


@dataclass(frozen=True)
class RegimesMetadata:
    """The metadata of a `regimes` window, which covers one UTC day.

    Attributes:
        state_count: The number of states of the day's HSMM.
        provisional: Whether the HSMM was fitted on the day itself, so that more readings will change it.
        adaptation_fingerprints: The fingerprint of each conditioned window's part of the adaptation, by the start of
            that window in nanoseconds.
    """

    state_count: int
    provisional: bool
    adaptation_fingerprints: Mapping[int, str]

    @classmethod
    def from_window(cls, window: Window) -> Self:
        """Read the metadata from a window's summary."""
        summary = window.summary
        fingerprints = {int(start_ns): fingerprint for start_ns, fingerprint in summary["adaptations"].items()}
        return cls(summary["states"], provisional=summary["provisional"], adaptation_fingerprints=fingerprints)

    def to_summary(self) -> dict[str, Any]:
        """Return the stored form."""
        fingerprints = {str(start_ns): fingerprint for start_ns, fingerprint in self.adaptation_fingerprints.items()}
        return {"states": self.state_count, "provisional": self.provisional, "adaptations": fingerprints}


@dataclass(frozen=True)
class EstimatesMetadata:
    """The metadata of an `estimates` window: its frames, and the version of the model that made the estimates."""

    extent: FrameExtent
    model_version: int

    @classmethod
    def from_window(cls, window: Window) -> Self:
        """Read the metadata from a window's summary."""
        return cls(FrameExtent.from_window(window), model_version=window.summary["model_version"])

    def to_summary(self) -> dict[str, Any]:
        """Return the stored form."""
        return {"model_version": self.model_version, **self.extent.to_summary()}


@dataclass(frozen=True)
class AssessmentMetadata:
    """The metadata of an `assessment` window: the number of frames with a sensor reading, and their duration."""

    frame_count: int
    observed_ns: int

    @classmethod
    def from_window(cls, window: Window) -> Self:
        """Read the metadata from a window's summary."""
        return cls(frame_count=window.summary["frames"], observed_ns=window.summary["observed"])

    def to_summary(self) -> dict[str, Any]:
        """Return the stored form."""
        return {"frames": self.frame_count, "observed": self.observed_ns}
