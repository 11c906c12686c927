"""The metadata of `modes` and `mode_tracks` windows, and the tracker's stored state. The keys are the store format."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from morfast.store.series import Window

if TYPE_CHECKING:
    from morfast.modal.track_state import TrackerState

# The name of the field that each stored key holds.
_TRACK_FIELDS = {
    "name": "name",
    "reference": "reference_hz",
    "shape": "shape",
    "log_level": "log_level",
    "recent": "recent_hz",
    "first": "first_ns",
    "last": "last_ns",
    "hits": "hit_count",
    "trials": "trial_count",
    "established": "is_established",
    "longest_absence": "longest_absence_ns",
    "misses": "miss_count",
    "pending": "pending_hz",
}
_LOSS_FIELDS = {"name": "name", "onset": "onset_ns", "raised": "raised_ns", "cleared": "cleared_ns"}


class StoredLoss(NamedTuple):
    """A `ModeLoss` as it stood at the end of a day."""

    name: str
    onset_ns: int
    raised_ns: int
    cleared_ns: int | None


@dataclass(frozen=True)
class ModesMetadata:
    """The metadata of a `modes` window: the centre of its readings, or None if it has none, and its number of modes."""

    time_ns: int | None
    mode_count: int

    @classmethod
    def from_window(cls, window: Window) -> Self:
        """Read the metadata from a window's summary."""
        return cls(window.summary["time"], window.summary["modes"])

    def to_summary(self) -> dict[str, Any]:
        """Return the stored form."""
        return {"time": self.time_ns, "modes": self.mode_count}


@dataclass(frozen=True)
class TracksMetadata:
    """The metadata of a `mode_tracks` window, which covers one UTC day.

    Attributes:
        state_fingerprint: The fingerprint of the tracker's state after the day.
        frequencies_fingerprint: The fingerprint of the day's frequencies, which is all that the trends depend on.
        losses: The losses that are open, or that ended on the day.
        max_levels: For "peak" and "rms", the day's largest level of each channel that has readings.
    """

    state_fingerprint: str
    frequencies_fingerprint: str
    losses: list[StoredLoss]
    max_levels: dict[str, dict[str, float]]

    @classmethod
    def from_window(cls, window: Window) -> Self:
        """Read the metadata from a window's summary."""
        summary = window.summary
        losses = [StoredLoss(*values) for values in summary["losses"]]
        return cls(summary["state"], summary["frequencies"], losses, summary["max_levels"])

    def to_summary(self) -> dict[str, Any]:
        """Return the stored form."""
        return {
            "state": self.state_fingerprint,
            "frequencies": self.frequencies_fingerprint,
            "losses": [list(loss) for loss in self.losses],
            "max_levels": self.max_levels,
        }


def get_state_fingerprint(window: Window) -> str:
    """Return the fingerprint of the state after a `mode_tracks` window, which is faster than reading its metadata."""
    return window.summary["state"]


def serialise_tracker_state(state: TrackerState) -> dict[str, Any]:
    """Convert the state to JSON values, which a `mode_tracks` window holds in its attribute `state`."""
    return {
        "tracks": [{key: getattr(track, name) for key, name in _TRACK_FIELDS.items()} for track in state.tracks],
        "names": state.used_names,
        "units": state.units,
        "scales": state.scales,
        "windows": state.window_count,
        "era_start": state.era_start_ns,
        "losses": [{key: getattr(loss, name) for key, name in _LOSS_FIELDS.items()} for loss in state.losses],
    }


def deserialise_tracker_state(values: Mapping[str, Any]) -> TrackerState:
    """Invert `serialise_tracker_state`. The result shares the lists and dictionaries of `values`."""
    # A structure with no accelerometer imports nothing of the modal package.
    from morfast.modal.track_state import ModeLoss, Track, TrackerState

    return TrackerState(
        tracks=[Track(**{name: item[key] for key, name in _TRACK_FIELDS.items()}) for item in values["tracks"]],
        used_names=values["names"],
        units=values["units"],
        scales=values["scales"],
        window_count=values["windows"],
        era_start_ns=values["era_start"],
        losses=[ModeLoss(**{name: item[key] for key, name in _LOSS_FIELDS.items()}) for item in values["losses"]],
    )
