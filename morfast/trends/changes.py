"""The detector of lasting changes, and their attribution to the structure or to one gauge.

A residual beyond its tolerance starts an excursion. One that returns was a load or the weather. One that lasts becomes
a change. Every decision reads only the rows up to its own, so a back-fill and a live run raise at the same row.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from morfast.names import is_mode_name
from morfast.periods import DAY, HOUR
from morfast.trends.residuals import ALLOWANCE_STDS, SENSITIVITY_DAY_COUNT, Residuals, Step
from morfast.trends.shared_factors import HeldJump
from morfast.trends.state import Change, ChangeShape, Excursion, Offset, TrendState

MIN_RUN_ROW_COUNT = 3
EARLY_ROW_COUNT = 4
"""From this row on, a gauge that was replaced or that moves alone is recognised without waiting."""
MAX_MISS_COUNT = 2
"""An excursion ends after this number of consecutive rows within half of its size."""
SEVERE_RATIO = 3.0
"""A shift of this many tolerances is confirmed as soon as it has outlasted a load. A smaller one must last a day."""
YOUNG_SEVERE_RATIO = 10.0
"""The ratio for a gradual shift with a young reference and no environment channel, which may be the first sunrise."""

STEADY_NS = 12 * HOUR
"""A gauge's new offset is accepted this long after its jump was confirmed."""
SMOOTHING_NS = DAY
MAX_SMOOTHING_WEIGHT = 0.4
CLEAR_FRACTION = 1 / 3
"""A change ends when its smoothed magnitude falls below this fraction of the confirmed one."""
DEPARTURE_FRACTION = 0.5
"""A channel has departed while its mean residual exceeds this fraction of its tolerance."""
MIN_DEPARTED_SHARE = 0.25
"""A ramp is shared if this share of the other channels has departed too."""


@dataclass(frozen=True)
class DetectorSettings:
    """The settings of the detector.

    Attributes:
        false_alarms_per_year: The rate for the whole structure.
        load_duration_ns: A shift that ends within this time is a load.
        redundant_channels: The gauges that cannot move alone unless they are faulty, since others see the same loads.
    """

    false_alarms_per_year: float
    load_duration_ns: int
    redundant_channels: Collection[str] = ()


class ChangeDetector:
    """Advances the state through the rows of one window.

    Args:
        residuals: The residuals. An offset that is accepted is subtracted from them in place.
        state: The state after the previous window, which is updated in place.
        settings: The settings.
    """

    def __init__(self, residuals: Residuals, state: TrendState, settings: DetectorSettings) -> None:
        self._residuals = residuals
        self._state = state
        self._settings = settings
        self._channels = residuals.model.channels
        self._indices = {channel: index for index, channel in enumerate(self._channels)}
        self._open_changes = {change.channel: change for change in state.changes if change.cleared_ns is None}

    def process_window(self) -> None:
        """Process every row of the window."""
        residuals = self._residuals
        first_row = residuals.first_row
        is_jump = residuals.find_jumps()
        is_candidate = is_jump | (np.abs(residuals.values[first_row:]) > residuals.tolerances[first_row:])
        self._test_sensitivities()
        for row in range(first_row, len(residuals.times_ns)):
            candidates = [self._channels[index] for index in np.flatnonzero(is_candidate[row - first_row])]
            active_channels = {*candidates, *self._state.excursions, *self._open_changes} & self._indices.keys()
            indices = sorted(self._indices[channel] for channel in active_channels)
            indices = [index for index in indices if not np.isnan(residuals.values[row, index])]
            for index in indices:
                if self._channels[index] in self._open_changes:
                    self._update_change(index, row)
                elif self._channels[index] in self._state.excursions:
                    self._update_excursion(index, row)
                else:
                    self._start_excursion(index, row, is_jump[row - first_row, index])
            # Every channel's row is known before any is attributed.
            for index in indices:
                if self._channels[index] in self._state.excursions:
                    self._confirm_excursion(index, row)
        self._update_departures()

    def _start_excursion(self, index: int, row: int, is_jump: bool) -> None:
        residuals = self._residuals
        channel = self._channels[index]
        time_ns = int(residuals.times_ns[row])
        value = float(residuals.values[row, index])
        if is_jump:
            anchor = residuals.compute_level_before(index, row)
            tolerance = float(residuals.jump_tolerances[row, index])
            # A jump back towards zero is the end of a load or a frost. Neither takes a frequency well below zero.
            has_fallen_past_zero = is_mode_name(channel) and value < min(anchor, -tolerance / 2)
            if abs(value - anchor) > tolerance and (abs(value) > abs(anchor) or has_fallen_past_zero):
                self._state.excursions[channel] = Excursion(time_ns, time_ns, anchor, tolerance, value - anchor)
                return
        tolerance = float(residuals.tolerances[row, index])
        if abs(value) > tolerance:
            times_ns, values = residuals.get_column(index, row)
            neutral_rows = np.flatnonzero(values * np.sign(value) < DEPARTURE_FRACTION * tolerance)
            onset_ns = int(times_ns[neutral_rows[-1] + 1 if len(neutral_rows) else 0])
            onset_ns = min(onset_ns, self._state.departures_ns.get(channel, onset_ns))
            self._state.excursions[channel] = Excursion(onset_ns, time_ns, 0.0, tolerance, value)

    def _update_excursion(self, index: int, row: int) -> None:
        excursion = self._state.excursions[self._channels[index]]
        shift = float(self._residuals.values[row, index]) - excursion.anchor
        frost_tolerance = ALLOWANCE_STDS * float(self._residuals.prediction.frost_std[row, index])
        excursion.tolerance = max(excursion.tolerance, frost_tolerance)
        if shift * np.sign(excursion.size) > max(excursion.tolerance, abs(excursion.size)) / 2:
            excursion.row_count += 1
            excursion.size += (shift - excursion.size) / excursion.row_count
            excursion.miss_count = 0
            return
        excursion.miss_count += 1
        if excursion.miss_count >= min(MAX_MISS_COUNT, excursion.row_count):
            del self._state.excursions[self._channels[index]]
            self._start_excursion(index, row, is_jump=False)

    def _confirm_excursion(self, index: int, row: int) -> None:
        """Convert a channel's excursion to a change if it has lasted long enough."""
        residuals = self._residuals
        channel = self._channels[index]
        excursion = self._state.excursions[channel]
        ratio = abs(excursion.size) / excursion.tolerance
        if excursion.miss_count or excursion.row_count < MIN_RUN_ROW_COUNT or ratio < 1:
            return
        duration_ns = residuals.times_ns[row] - excursion.start_ns
        has_outlasted_load = duration_ns >= self._settings.load_duration_ns
        has_lasted_a_day = has_outlasted_load and duration_ns >= DAY
        is_confirmed = has_lasted_a_day or (has_outlasted_load and ratio >= SEVERE_RATIO)
        # A load moves several redundant gauges, so one that moves far and alone need not outlast it.
        is_lone_fault = ratio >= SEVERE_RATIO and not self._is_gradual_change_shared(channel)
        is_lone_fault &= excursion.row_count >= EARLY_ROW_COUNT
        if not (has_outlasted_load or is_lone_fault or excursion.row_count == EARLY_ROW_COUNT):
            return

        step = residuals.find_step(index, row, excursion.anchor, excursion.start_ns)
        if step is None:
            may_be_sunrise = residuals.model.is_young[index] and not residuals.model.has_environment
            is_confirmed &= has_lasted_a_day or ratio >= YOUNG_SEVERE_RATIO or not may_be_sunrise
            if is_confirmed or is_lone_fault:
                self._open_change(channel, ChangeShape.RAMP, self._is_gradual_change_shared(channel), excursion, row)
            return
        is_structural = self._is_step_shared(index, row, step)
        size = excursion.size + excursion.anchor - step.level_before
        shift = replace(excursion, onset_ns=min(step.time_ns, excursion.start_ns), anchor=step.level_before, size=size)
        if not is_structural and residuals.follows_channel_gap(index, row, step.time_ns):
            # Dense traffic can both cost a gauge a row and shift its baseline, so a small offset must outlast a load.
            if has_outlasted_load or ratio >= SEVERE_RATIO:
                del self._state.excursions[channel]
                self._accept_offset(index, shift.onset_ns, size)
        elif is_confirmed or (is_lone_fault and not is_structural):
            self._open_change(channel, ChangeShape.STEP, is_structural, shift, row)

    def _accept_offset(self, index: int, time_ns: int, size: float) -> None:
        self._residuals.values[self._residuals.times_ns >= time_ns, index] -= size
        self._state.offsets.append(Offset(self._channels[index], time_ns, size))
        self._state.departures_ns.pop(self._channels[index], None)
        self._state.held_jump = HeldJump()

    def _is_step_shared(self, index: int, row: int, step: Step) -> bool:
        """Return whether a step is the structure's: another channel moved with it, or there is no other channel."""
        # No gauge has an offset or a gain that could move a frequency.
        if len(self._channels) == 1 or is_mode_name(self._channels[index]):
            return True
        excursions = self._state.excursions.items()
        starts_ns = {channel: item.start_ns for channel, item in excursions if item.row_count >= MIN_RUN_ROW_COUNT}
        starts_ns |= {channel: change.onset_ns for channel, change in self._open_changes.items()}
        starts_ns.pop(self._channels[index], None)
        is_simultaneous = any(
            abs(start - step.time_ns) <= self._settings.load_duration_ns for start in starts_ns.values()
        )
        return is_simultaneous or self._residuals.has_step_witness(index, row, step.time_ns)

    def _is_gradual_change_shared(self, channel: str) -> bool:
        """Return whether a gradual change is the structure's: other channels move too, or none could have shown it."""
        if channel not in self._settings.redundant_channels:
            return True
        moving = {name for name, item in self._state.excursions.items() if item.row_count >= MIN_RUN_ROW_COUNT}
        moving |= {name for name, change in self._open_changes.items() if not _is_gauge_jump(change)}
        departed_count = len(self._state.departures_ns.keys() - {channel})
        return bool(moving - {channel}) or departed_count >= MIN_DEPARTED_SHARE * len(self._channels)

    def _open_change(self, channel: str, shape: ChangeShape, is_structural: bool, shift: Excursion, row: int) -> None:
        time_ns = int(self._residuals.times_ns[row])
        if is_mode_name(channel) and shift.size > 0 and not self._residuals.model.has_thermometer:
            shape = ChangeShape.POSSIBLE_FROST
        elif is_structural and shape != ChangeShape.STEP:
            self._reattribute_drifts(time_ns)
        change = Change(
            channel=channel,
            shape=shape,
            is_structural=is_structural,
            onset_ns=shift.onset_ns,
            raised_ns=time_ns,
            anchor=shift.anchor,
            tolerance=shift.tolerance,
            size=shift.size,
            activity=1.0,
            clear_size=max(abs(shift.size), shift.tolerance),
            last_ns=time_ns,
        )
        self._state.excursions.pop(channel, None)
        self._state.changes.append(change)
        self._open_changes[channel] = change

    def _reattribute_drifts(self, time_ns: int) -> None:
        """Attribute to the structure the drifts of single gauges, which were the first sign of its change."""
        for channel, change in self._open_changes.items():
            if not change.is_structural and not _is_gauge_jump(change):
                self._open_changes[channel] = replace(change, is_structural=True, raised_ns=time_ns)
                self._state.changes.append(self._open_changes[channel])
                change.cleared_ns = time_ns

    def _update_change(self, index: int, row: int) -> None:
        residuals = self._residuals
        change = self._open_changes[self._channels[index]]
        time_ns = int(residuals.times_ns[row])
        shift = float(residuals.values[row, index]) - change.anchor
        weight = min(-float(np.expm1((change.last_ns - time_ns) / SMOOTHING_NS)), MAX_SMOOTHING_WEIGHT)
        # A possible frost must end when the frequency falls, so that the fall is reported.
        magnitude = max(shift, 0.0) if change.shape == ChangeShape.POSSIBLE_FROST else abs(shift)
        change.activity += weight * (min(magnitude / change.clear_size, 1) - change.activity)
        if magnitude > abs(change.size) and change.shape != ChangeShape.SENSITIVITY:
            change.size = float(np.copysign(abs(change.size) + weight * (abs(shift) - abs(change.size)), shift))
        change.last_ns = time_ns

        is_steady = _is_gauge_jump(change) and time_ns >= change.raised_ns + STEADY_NS
        if is_steady:
            times_ns, values = residuals.get_column(index, row)
            size = float(np.median(values[times_ns >= change.raised_ns])) - change.anchor
            self._accept_offset(index, change.onset_ns, size)
        if is_steady or change.activity < CLEAR_FRACTION:
            change.cleared_ns = time_ns
            del self._open_changes[change.channel]

    def _test_sensitivities(self) -> None:
        residuals = self._residuals
        sizes = residuals.measure_sensitivity_changes()
        time_ns = int(residuals.times_ns[residuals.first_row])
        for index in np.flatnonzero(sizes):
            channel = self._channels[index]
            size = float(sizes[index])
            change = self._open_changes.get(channel)
            if change is None:
                onset_ns = (time_ns // DAY - SENSITIVITY_DAY_COUNT) * DAY
                shift = Excursion(onset_ns, onset_ns, 0.0, abs(size) / 2, size)
                is_structural = self._is_gradual_change_shared(channel)
                self._open_change(channel, ChangeShape.SENSITIVITY, is_structural, shift, residuals.first_row)
            elif not _is_gauge_jump(change):
                change.shape = ChangeShape.SENSITIVITY
                change.size = float(np.copysign(change.size, size))
                change.activity = 1.0

    def _update_departures(self) -> None:
        residuals = self._residuals
        rows = slice(residuals.first_row, None)
        ratios = np.clip(residuals.values[rows] / residuals.tolerances[rows], -1, 1)
        row_counts = np.isfinite(ratios).sum(axis=0)
        has_departed = np.abs(np.nansum(ratios, axis=0)) > DEPARTURE_FRACTION * row_counts
        has_departed &= ~residuals.model.is_young
        departures_ns = self._state.departures_ns
        for channel in list(departures_ns):
            column = self._indices.get(channel)
            if column is None or (row_counts[column] and not has_departed[column]):
                del departures_ns[channel]
        for index in np.flatnonzero(has_departed).tolist():
            departures_ns.setdefault(self._channels[index], int(residuals.times_ns[residuals.first_row]))


def _is_gauge_jump(change: Change) -> bool:
    return change.shape == ChangeShape.STEP and not change.is_structural
