"""The data of the Vibration section of a structure's page."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd

from morfast.periods import Period
from morfast.report.timeline import Timeline

if TYPE_CHECKING:
    from morfast.modal.identification import IdentifiedModes


@dataclass(frozen=True)
class WindowIdentification:
    """The `modes`, poles and spectrum of the readings in one `period`."""

    period: Period
    modes: IdentifiedModes


@dataclass(frozen=True)
class VibrationView:
    """The tracked modes and the vibration levels of a period.

    Attributes:
        timeline: The bins.
        modes: The rows of modes.csv, by mode, in order of frequency.
        levels: The rows of vibration.csv, by channel, with those nearest to their limits first.
        tracks: The mean frequency in Hz, shape (bin, mode).
        spectrogram: The mean level of the first singular value in dB, shape (bin, frequency in Hz).
        shapes: Shape (mode, channel). The largest entry among the channels of each unit is ±1.
        rms: The largest RMS of a window, shape (bin, channel), for the first `MAX_CHARTED` channels of `levels`.
        peak: The largest peak, likewise.
        last_identification: The last window that has modes, if there is one.
    """

    timeline: Timeline
    modes: pd.DataFrame
    levels: pd.DataFrame
    tracks: pd.DataFrame
    spectrogram: pd.DataFrame
    shapes: pd.DataFrame
    rms: pd.DataFrame
    peak: pd.DataFrame
    last_identification: WindowIdentification | None
