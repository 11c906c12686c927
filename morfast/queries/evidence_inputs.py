"""What the loaders of the evidence of alarms have in common."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from morfast.assessment.verdict import Detection
from morfast.context import StructureContext
from morfast.periods import Period
from morfast.queries.chart_gauge_evidence import GaugeEvidenceLoader
from morfast.queries.models import ModelVersion
from morfast.report.evidence_view import Threshold
from morfast.store import Window

MAX_BIN_COUNT = 300
MAX_CHANNEL_COUNT = 3
"""An alarm on many gauges or hot spots charts and locates only this many, which are the clearest."""

CHANGE_PREFIX = "change at "


@dataclass(frozen=True)
class AlarmInputs:
    """An alarm, with the period to chart and the conditioned windows that have frames in it."""

    context: StructureContext
    detection: Detection
    model_version: ModelVersion | None
    period: Period
    windows: list[Window]

    def create_gauge_loader(self) -> GaugeEvidenceLoader | None:
        """Create the loader of the sensors' readings, or return None if there is no model or no reading."""
        if self.model_version is None or not self.windows:
            return None
        return GaugeEvidenceLoader(self.context, self.model_version, self.detection, self.period, self.windows)


def _list_named_channels(detection: Detection) -> list[str]:
    """List the candidates for the gauges, hot spots and modes that an alarm concerns, clearest first."""
    names = [detection.subject]
    for key, value in detection.evidence.items():
        if key in ("channel", "channels", "hotspots") and isinstance(value, str):
            names += value.split(", ")
        else:
            names.append(key.removeprefix(CHANGE_PREFIX))
    return list(dict.fromkeys(names))


def select_named_channels(detection: Detection, known_names: Sequence[str] | pd.Index) -> list[str]:
    """Select the first `MAX_CHANNEL_COUNT` of `known_names` that `detection` concerns, clearest first."""
    return [name for name in _list_named_channels(detection) if name in known_names][:MAX_CHANNEL_COUNT]


def create_symmetric_thresholds(centre: float, half_width: float, label: str) -> list[Threshold]:
    """Create thresholds at `centre` ± `half_width`. Only the upper has the `label`, since two could overprint."""
    return [Threshold(centre - half_width, ""), Threshold(centre + half_width, label)]
