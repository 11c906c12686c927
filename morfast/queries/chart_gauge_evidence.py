"""The evidence of alarms that rest on the gauges' readings: each against its prediction, and their common level."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from morfast.assessment.reference_model import PRIOR_WEIGHT
from morfast.assessment.segmentation import sample_evenly
from morfast.assessment.verdict import Detection
from morfast.context import StructureContext
from morfast.periods import MINUTE, Period
from morfast.queries.chart_series import ChartSeriesLoader, list_covered_windows
from morfast.queries.gauge_faults import list_gauge_faults
from morfast.queries.gauge_levels import get_sensor_units
from morfast.queries.models import ModelVersion
from morfast.queries.readings import (
    compute_sensor_moments,
    get_times_ns,
    load_gauge_readings,
    select_channel_values,
    slice_period,
)
from morfast.queries.reference_period import list_references, select_segments
from morfast.report.evidence_view import EvidenceSeries, PredictionCloseUp, Threshold
from morfast.report.formatting import format_unit
from morfast.report.timeline import BinnedMean, Timeline
from morfast.report.view_models import CLOSE_UP_FRAMES
from morfast.store import Window
from morfast.store.series_metadata import ConditionedMetadata

MAX_WINDOW_COUNT = 8
"""Readings are large, so only about this many windows are read on each side of the onset."""
MAX_REFERENCE_WINDOW_COUNT = 4
MAX_REFERENCE_FRAME_COUNT = 20_000
"""The frames of each window of the reference period are subsampled to this number."""
MAX_BIN_COUNT = 60
MIN_POWER_FRACTION = 0.05
"""A bin whose prediction has less than this fraction of the mean power holds no load, and its gain is mostly noise."""
MIN_PREDICTOR_AVAILABILITY = 0.9
"""A gauge with fewer readings than this fraction of the best gauge's is no predictor, since its gaps would spread."""


class GaugePrediction(NamedTuple):
    """One gauge against its prediction from the others.

    Attributes:
        timeline: The bins.
        gain: The slope of the readings on their prediction in each bin, or NaN where no load came.
        rms: Columns `measured` and `predicted`: the root mean square in each bin, in `unit`.
        unit: The formatted unit of the gauge.
        close_ups: The largest load before the onset and the largest after it, where there is one.
    """

    timeline: Timeline
    gain: pd.Series
    rms: pd.DataFrame
    unit: str
    close_ups: list[PredictionCloseUp]


class GaugeEvidenceLoader:
    """Loads the sensors' readings around the onset of an alarm.

    Args:
        context: The structure.
        model_version: Its current model.
        detection: The alarm.
        period: The period to chart.
        windows: The conditioned windows that have frames in `period`, of which there must be at least one.
    """

    def __init__(
        self,
        context: StructureContext,
        model_version: ModelVersion,
        detection: Detection,
        period: Period,
        windows: Sequence[Window],
    ) -> None:
        self._context = context
        self._model_version = model_version
        self._detection = detection
        self._period = period
        self._step_ns = max(ConditionedMetadata.from_window(window).step_ns for window in windows)
        intervals = ChartSeriesLoader(context, period, windows).intervals
        self._timeline = Timeline.from_intervals(intervals, MAX_BIN_COUNT, max(self._step_ns, MINUTE))
        earlier = [window for window in windows if window.period.end <= detection.onset_ns]
        later = list(windows[len(earlier) :])
        self._windows = [
            side[index] for side in (earlier, later) if side for index in sample_evenly(len(side), MAX_WINDOW_COUNT)
        ]

    def compare_with_prediction(self, channel: str) -> GaugePrediction:
        """Compare the sensor `channel` with what the sensors that have no fault predict for it."""
        channels = self._model_version.sensor_channels
        gauge = channels.index(channel)
        noise = self._model_version.model.noise[gauge]
        unit = format_unit(get_sensor_units(self._model_version)[channel])
        covariance = self._estimate_moments(gauge)
        faults = list_gauge_faults(self._context, self._period, self._model_version)
        excluded = {channel, *(fault.channel for fault in faults if fault.kind != "silent")}
        is_predictor = ~np.isin(channels, list(excluded)) & (covariance.diagonal() > 0)

        means = BinnedMean(self._timeline)
        candidates: list[PredictionCloseUp] = []
        for times_ns, values in self._iter_readings(self._windows, self._period):
            measured = noise * values[:, gauge]
            predicted = noise * predict_gauge(values, covariance, gauge, is_predictor)
            products = {
                "measured": measured**2,
                "predicted": predicted**2,
                "cross": measured * predicted,
                "paired_predicted": np.where(np.isfinite(measured), predicted**2, np.nan),
            }
            means.add_values(times_ns, list(products), np.column_stack(list(products.values())))
            frames = pd.DataFrame({"measured": measured, "predicted": predicted}, times_ns)
            candidates += self._list_largest_loads(frames, channel, unit)

        table = means.to_dataframe().reindex(columns=["measured", "predicted", "cross", "paired_predicted"])
        power = table.paired_predicted
        gain = table.cross / power.where(power > MIN_POWER_FRACTION * power.mean())
        candidates.sort(key=lambda close_up: abs(close_up.frames.predicted[close_up.time_ns]))
        largest = {close_up.time_ns >= self._detection.onset_ns: close_up for close_up in candidates}
        close_ups = [largest[is_after] for is_after in sorted(largest)]
        return GaugePrediction(self._timeline, gain, table[["measured", "predicted"]] ** 0.5, unit, close_ups)

    def load_common_level(self) -> EvidenceSeries:
        """Load the signal of a typical gauge and of the strongest one, which show a fault that all gauges share."""
        squares = BinnedMean(self._timeline)
        for times_ns, values in self._iter_readings(self._windows, self._period):
            squares.add_values(times_ns, self._model_version.sensor_channels, values**2)
        rms = squares.to_dataframe() ** 0.5
        lines = {"Median gauge": rms.median(axis=1), "Strongest gauge": rms.max(axis=1)}
        title = "The signal of the gauges (root mean square)"
        return EvidenceSeries(title, self._timeline, "× noise", dict(lines), [Threshold(1.0, "Noise alone")])

    def _estimate_moments(self, gauge: int) -> NDArray[np.float64]:
        """Estimate the mean products of the sensors over their noise, shape (gauge, gauge), in the reference period.

        Screening's covariance is of decimated readings with zero mean, and would bias a prediction of single frames.
        A sensor that did not read then has zeros. If that is `gauge`, the moments are those of the model.
        """
        noise = self._model_version.model.noise
        prior = compute_sensor_moments(self._model_version) / np.outer(noise, noise)
        onset = Period(self._detection.onset_ns, self._detection.onset_ns + 1)
        reference = select_segments(list_references(self._context), onset)[0]
        windows = list_covered_windows(self._context, reference)
        windows = [windows[index] for index in sample_evenly(len(windows), MAX_REFERENCE_WINDOW_COUNT)]
        parts = [
            values[sample_evenly(len(values), MAX_REFERENCE_FRAME_COUNT)]
            for _, values in self._iter_readings(windows, reference)
        ]
        values = np.concatenate([np.empty((0, len(noise))), *parts])
        is_available = _find_available_gauges(np.isfinite(values).sum(axis=0))
        complete = np.where(is_available, values, 0)
        complete = complete[np.isfinite(complete).all(axis=1)]
        if not is_available[gauge] or len(complete) <= len(noise):
            return prior
        return complete.T @ complete / len(complete) + PRIOR_WEIGHT * prior * np.outer(is_available, is_available)

    def _iter_readings(
        self, windows: Sequence[Window], period: Period
    ) -> Iterator[tuple[NDArray[np.int64], NDArray[np.float64]]]:
        """Yield each window's times within `period`, and its sensors over their noise, shape (frame, gauge)."""
        model = self._model_version.model
        for window in windows:
            readings = load_gauge_readings(self._context, window, instrumentation=self._model_version)
            readings = slice_period(readings, period)
            if readings.sizes["time"]:
                yield get_times_ns(readings), select_channel_values(readings, model.channels) / model.noise

    def _list_largest_loads(self, frames: pd.DataFrame, channel: str, unit: str) -> Iterator[PredictionCloseUp]:
        """Yield the frames around the largest prediction before the onset, and around the largest during the alarm."""
        onset_ns = self._detection.onset_ns
        end_ns = self._detection.cleared_ns or self._period.end
        half_width_ns = CLOSE_UP_FRAMES // 2 * self._step_ns
        for part in (frames.loc[: onset_ns - 1], frames.loc[onset_ns:end_ns]):
            if part.predicted.notna().any():
                time_ns = int(part.predicted.abs().idxmax())
                around = part.loc[time_ns - half_width_ns : time_ns + half_width_ns]
                yield PredictionCloseUp(channel, unit, time_ns, around.copy())


def predict_gauge(
    values: NDArray[np.float64], covariance: NDArray[np.float64], gauge: int, is_predictor: NDArray[np.bool_]
) -> NDArray[np.float64]:
    """Compute one gauge's Gaussian conditional mean given some of the others.

    Args:
        values: The readings, shape (frame, gauge). NaN is a missing reading.
        covariance: Their covariance, shape (gauge, gauge).
        gauge: The index of the gauge to predict.
        is_predictor: The gauges that may be used, shape (gauge,). Those with many gaps are omitted.

    Returns:
        The prediction, shape (frame,). It is NaN where a predictor has no reading.
    """
    predictors = np.flatnonzero(_find_available_gauges(np.isfinite(values).sum(axis=0) * is_predictor))
    if not len(predictors):
        return np.full(len(values), np.nan)
    coefficients = np.linalg.solve(covariance[np.ix_(predictors, predictors)], covariance[predictors, gauge])
    return values[:, predictors] @ coefficients


def _find_available_gauges(reading_counts: NDArray[np.int_]) -> NDArray[np.bool_]:
    return (reading_counts > 0) & (reading_counts >= MIN_PREDICTOR_AVAILABILITY * reading_counts.max())
