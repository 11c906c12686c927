"""The readings of a conditioned window as the blocks that screening tests."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from morfast.assessment.response_levels import compute_finite_median
from morfast.assessment.segmentation import ReadingBlock, get_passage_frame_count, split_passages
from morfast.context import StructureContext
from morfast.periods import MINUTE, Period
from morfast.queries.models import ModelVersion
from morfast.queries.readings import get_times_ns, load_gauge_readings, select_channel_values
from morfast.signals.units import get_conversion, is_temperature_unit
from morfast.store import Window
from morfast.store.series_metadata import BaselineMetadata, ConditionedMetadata, SeriesName

# A block has at least this duration and spans at least this many frame steps, unless its window is shorter.
MIN_BLOCK_NS = 10 * MINUTE
MIN_BLOCK_FRAME_COUNT = 600


@dataclass(frozen=True)
class WindowReadings:
    """The readings of one window.

    Attributes:
        period: The window's period.
        step_ns: The time between frames.
        times_ns: The time of each frame.
        values: The model's sensors, each over its noise standard deviation, shape (frame, gauge).
        minute_times_ns: The start of each minute that has a row of `temperatures`.
        temperatures: The thermometers in °C, shape (minute, thermometer).
    """

    period: Period
    step_ns: int
    times_ns: NDArray[np.int64]
    values: NDArray[np.float32]
    minute_times_ns: NDArray[np.int64]
    temperatures: NDArray[np.float64]

    def list_block_periods(self) -> list[Period]:
        """Split the window into nearly equal blocks of whole minutes, and omit those without frames."""
        width_ns = self.period.duration_ns
        block_count = max(1, width_ns // max(MIN_BLOCK_NS, MIN_BLOCK_FRAME_COUNT * self.step_ns))
        edges_ns = [
            self.period.start + width_ns * index // block_count // MINUTE * MINUTE for index in range(block_count + 1)
        ]
        periods = [Period(start_ns, end_ns) for start_ns, end_ns in pairwise(edges_ns)]
        return [period for period in periods if len(self.times_ns[self.find_frames(period)])]

    def find_frames(self, period: Period) -> slice:
        """Find the frames within `period`."""
        return slice(*np.searchsorted(self.times_ns, [period.start, period.end]))

    def create_block(self, period: Period) -> ReadingBlock:
        """Create the block of the frames within `period`, with the median of its thermometers."""
        is_within = (self.minute_times_ns + MINUTE > period.start) & (self.minute_times_ns < period.end)
        passages = split_passages(self.values[self.find_frames(period)], self.step_ns)
        return ReadingBlock(passages, compute_finite_median(self.temperatures[is_within]))

    def get_passage_times(self, period: Period) -> NDArray[np.int64]:
        """Return the time of the first frame of each passage of `create_block`."""
        times_ns = self.times_ns[self.find_frames(period)]
        frame_count = get_passage_frame_count(self.step_ns)
        return times_ns[::frame_count][: len(times_ns) // frame_count]


def load_window_readings(context: StructureContext, window: Window, model_version: ModelVersion) -> WindowReadings:
    """Load the sensors and the thermometers of a conditioned window.

    Args:
        context: The structure.
        window: A window of the `conditioned` series.
        model_version: The model that gives the sensors and their noise.
    """
    model = model_version.model
    readings = load_gauge_readings(context, window, instrumentation=model_version)
    values = np.divide(select_channel_values(readings, model.channels), model.noise, order="C")
    step_ns = ConditionedMetadata.from_window(window).step_ns
    return WindowReadings(window.period, step_ns, get_times_ns(readings), values, *_load_temperatures(context, window))


def _load_temperatures(context: StructureContext, window: Window) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    series = context.store.get_series(SeriesName.BASELINE)
    windows = [item for item in series.list_windows(window.period) if BaselineMetadata.from_window(item).conditioned]
    if not windows:
        return np.empty(0, np.int64), np.empty((0, 0))
    minutes = series.load_window(windows[0], ["baseline"])
    columns = []
    for index in np.flatnonzero(minutes.temperature):
        # Other environment channels, such as a water level, are stored like thermometers.
        if is_temperature_unit(units := str(minutes.units.values[index])):
            conversion = get_conversion(units, "degC")
            columns.append(minutes.baseline.values[:, index] * conversion.factor + conversion.offset)
    return get_times_ns(minutes), np.reshape(columns, (len(columns), minutes.sizes["time"])).T
