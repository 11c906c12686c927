"""What a window's limits and fatigue rest on besides the estimates: informative gauges, and thermal stress."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from morfast.assessment.limits import Limit
from morfast.context import StructureContext
from morfast.periods import Period
from morfast.queries.assessment_statistics import list_limits
from morfast.queries.fatigue_counters import list_cycle_counters
from morfast.queries.models import ModelVersion
from morfast.queries.readings import get_times_ns, select_channel_values
from morfast.queries.sustained_load import interpolate_to_frames, list_sustained_windows, select_window_rows
from morfast.sensing.observability import compute_explained_fractions
from morfast.store import Window
from morfast.store.series_metadata import AssessmentMetadata, SeriesName

MIN_EXPLAINED_FRACTION = 0.1
"""If the gauges explain less of a hot spot's variance, its estimate is the prior."""


@dataclass(frozen=True)
class LimitEvidence:
    """The evidence in each frame of a window.

    Attributes:
        is_informed: Whether the gauges constrain each hot spot, by name, shape (frame,).
        thermal_stress: The thermal stress of each hot spot with a limit on total load, by name, shape (frame,). It is
            NaN where the thermometers have no reading, and there are no entries without `thermal` settings.
        allowances: The fixed thermal allowance of those hot spots, or NaN, which applies where the stress is NaN.
    """

    is_informed: dict[str, np.ndarray]
    thermal_stress: dict[str, np.ndarray]
    allowances: dict[str, float]

    @classmethod
    def from_readings(
        cls, context: StructureContext, current: ModelVersion, window_period: Period, readings: xr.DataArray
    ) -> Self:
        """Collect the evidence for the hot spots that have a limit or a fatigue detail.

        Args:
            context: The structure.
            current: The current model.
            window_period: The period of a conditioned window, or any other that covers `readings`.
            readings: The readings of the frames.
        """
        table = current.hotspot_table
        counted_names = [counter.hotspot for counter in list_cycle_counters(table)]
        names = table.index[(table.limit_on != "") | table.index.isin(counted_names)]
        if names.empty:
            return cls({}, {}, {})
        terms = current.hotspots[current.hotspots.channel.isin(names)]
        values = select_channel_values(readings, current.model.channels)
        fractions = compute_explained_fractions(current.model, current.sensors, terms, values)
        is_informed = {name: fractions[name].to_numpy() >= MIN_EXPLAINED_FRACTION for name in names}
        if context.settings.thermal is None:
            return cls(is_informed, {}, {})
        allowances = {limit.hotspot: limit.thermal for limit in list_limits(table) if limit.load == "total"}
        stress = _load_thermal_stress(context, current, window_period, readings)
        return cls(is_informed, {name: stress[name].to_numpy() for name in allowances}, allowances)

    def mask_prior(self, hotspot: str, values: np.ndarray, frames: slice) -> np.ndarray:
        """Return `values`, shape (..., frame), with zero in the `frames` whose estimate of `hotspot` is the prior."""
        is_informed = self.is_informed[hotspot][frames]
        return values if is_informed.all() else values * is_informed

    def compute_thermal_load(self, limit: Limit, live_load: np.ndarray, frames: slice) -> np.ndarray:
        """Compute what temperature adds to the live load under a limit.

        Args:
            limit: The limit.
            live_load: The mean estimate in `frames`, which decides the sign of an allowance.
            frames: The frames.

        Returns:
            The thermal stress, or else the allowance towards the nearer limit, or else zero, shape (frame,).
        """
        if limit.hotspot not in self.thermal_stress:
            return np.zeros_like(live_load)
        stress = self.thermal_stress[limit.hotspot][frames]
        sign = 2 * limit.compute_utilisations(live_load).argmax(axis=0) - 1
        allowance = sign * np.nan_to_num(self.allowances[limit.hotspot])
        return np.where(np.isnan(stress), allowance, stress).astype(live_load.dtype)

    def count_gaps(self) -> EvidenceGaps:
        """Count the frames that lack evidence."""
        uninformed = {name: int((~mask).sum()) for name, mask in self.is_informed.items() if not mask.all()}
        without_temperature = {
            name: int(np.isnan(stress).sum())
            for name, stress in self.thermal_stress.items()
            if np.isnan(self.allowances[name]) and np.isnan(stress).any()
        }
        return EvidenceGaps(uninformed, without_temperature)


@dataclass(frozen=True)
class EvidenceGaps:
    """The number of frames, by hot spot, with no informative gauge, and with neither temperature nor allowance."""

    uninformed: dict[str, int]
    without_temperature: dict[str, int]

    @classmethod
    def from_window(cls, window: Window) -> Self:
        """Read the counts from the summary of an `assessment` window."""
        return cls(window.summary.get("uninformed", {}), window.summary.get("without_temperature", {}))


@dataclass(frozen=True)
class AssessmentSummary:
    """All that is stored in the summary of an `assessment` window."""

    metadata: AssessmentMetadata
    gaps: EvidenceGaps

    def to_summary(self) -> dict[str, Any]:
        """Return the stored form."""
        counts = {"uninformed": self.gaps.uninformed, "without_temperature": self.gaps.without_temperature}
        return self.metadata.to_summary() | {key: value for key, value in counts.items() if value}


def _load_thermal_stress(
    context: StructureContext, current: ModelVersion, window_period: Period, readings: xr.DataArray
) -> pd.DataFrame:
    """Return a row for each frame and a column for each hot spot, which is NaN if the stress is not stored."""
    values = np.full((readings.sizes["time"], len(current.hotspot_table)), np.nan, np.float32)
    times_ns = get_times_ns(readings)
    for window in list_sustained_windows(context, window_period, current.fingerprint):
        rows = select_window_rows(context.store.get_series(SeriesName.SUSTAINED).load_window(window), window_period)
        if "thermal" in rows and rows.sizes["time"]:
            is_in_day = (times_ns >= window.period.start) & (times_ns < window.period.end)
            values[is_in_day] = interpolate_to_frames(rows["thermal"], readings)[is_in_day]
    return pd.DataFrame(values, columns=current.hotspot_table.index)
