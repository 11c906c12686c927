"""Learns modes in the reference period, and follows them from window to window by frequency and shape.

Every decision reads only the windows up to its own, so a back-fill and a live run agree. The search follows a mode's
recent frequency, but what is ordinary for that frequency is left to the trends and their frozen reference.
"""

from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

import numpy as np

from morfast.modal.pairing import MIN_DISCRIMINATING_CHANNEL_COUNT, assign_pairs, compare_shapes
from morfast.modal.track_state import MIN_ESTABLISHED_HIT_COUNT, MIN_RELIABLE_HIT_RATE, ModeLoss, Track, TrackerState
from morfast.names import create_mode_name
from morfast.periods import DAY, Period

DEFAULT_LEARNING_NS = 750 * DAY
"""With no stated reference, modes are learnt for as long as the default reference of the trends grows."""
MAX_RELATIVE_STD = 0.02
"""A less certain frequency comes from too short a record or too weak an excitation, and is ignored."""

NEAR_LOG_RATIO = 0.04
MIN_NEAR_MAC = 0.7
MIN_TRIMMED_MAC = 0.9
MIN_FAR_MAC = 0.8
"""Beyond `NEAR_LOG_RATIO` from its recent frequency, a mode needs this MAC, and a second identification."""
MIN_CERTAIN_MAC = 0.95
"""With this MAC on enough channels, one identification suffices."""
MAX_REFERENCE_LOG_RATIO = 0.45
"""This bounds the distance from the reference frequency, so that a track cannot wander to another mode."""
MERGED_LOG_RATIO = 0.02
"""Modes this close may be identified as one, as they are when they cross."""
RECENT_HIT_COUNT = 3

MAX_AVERAGED_HIT_COUNT = 200
MAX_TRIAL_COUNT = 2000
"""The statistics of a track stop changing after these counts, so that a late file changes few later days."""
MAX_WINDOW_COUNT = 24
"""A candidate needs two hits in a new record, and one more for every four windows up to this count."""
MAX_CANDIDATE_MISS_COUNT = 4
MAX_UNESTABLISHED_MISS_COUNT = 24

MIN_LEVEL_RATIO = 0.5
MIN_OBSERVED_SHARE = 0.5
"""A window can miss a mode only at this share of its usual level, and with this share of its shape's energy logged."""


class WindowModes(NamedTuple):
    """The modes that one window identified.

    Attributes:
        time_ns: The centre of its readings.
        units: The unit of each channel, in the order of the channel axis.
        rms: The root mean square vibration, shape (channel,). It is zero or NaN for a dead channel.
        frequency: The frequencies in Hz, shape (mode,).
        frequency_std: Their standard deviations, shape (mode,).
        shape: The real shapes, shape (mode, channel), with NaN for a channel that a shape lacks.
    """

    time_ns: int
    units: dict[str, str]
    rms: np.ndarray
    frequency: np.ndarray
    frequency_std: np.ndarray
    shape: np.ndarray


class Hit(NamedTuple):
    """A track, the index of its mode in the window, and the MAC of that mode with the track's shape."""

    track: Track
    mode_index: int
    mac: float


def track_window(state: TrackerState, window: WindowModes, references: Sequence[Period]) -> list[Hit]:
    """Advance the tracks through one window.

    Args:
        state: The state after the previous window, which is updated in place.
        window: The window.
        references: The stated reference periods. The time before the first is learnt too, until that one begins.

    Returns:
        The hits, including those of candidates, which have no name yet.
    """
    started = [reference for reference in references if reference.start <= window.time_ns]
    if started and state.era_start_ns != started[-1].start:
        _start_era(state, started[-1].start)
    if references:
        is_learning = not started or window.time_ns < started[-1].end
    else:
        is_learning = all(window.time_ns - track.first_ns < DEFAULT_LEARNING_NS for track in state.tracks[:1])
    return _WindowTracker(state, window, is_learning).process_window()


def _start_era(state: TrackerState, start_ns: int) -> None:
    """Forget what was learnt. The tracks stay, so that a mode that is found again keeps its name."""
    state.era_start_ns = start_ns
    state.window_count = 0
    for loss in state.losses:
        loss.cleared_ns = loss.cleared_ns or start_ns
    for track in state.tracks:
        track.hit_count = track.trial_count = track.miss_count = track.longest_absence_ns = 0
        track.is_established = False


class _WindowTracker:
    """Matches the modes of one window with the tracks, and updates the state."""

    def __init__(self, state: TrackerState, window: WindowModes, is_learning: bool) -> None:
        self._state = state
        self._time_ns = window.time_ns
        self._is_learning = is_learning
        self._channels = list(window.units)
        units = np.array(list(window.units.values()), str)
        is_live = window.rms > 0
        state.units |= {name: unit for name, unit in window.units.items() if is_live[self._channels.index(name)]}
        for unit in sorted(set(units[is_live].tolist())):
            state.scales.setdefault(unit, float(np.median(window.rms[is_live & (units == unit)])))
        scales = np.where(is_live, [state.scales.get(unit, np.nan) for unit in units], np.nan)
        self._rms = window.rms / scales
        shapes = window.shape / scales
        norms = np.sqrt(np.nansum(shapes**2, axis=1))
        self._mode_indices = np.flatnonzero((window.frequency_std < MAX_RELATIVE_STD * window.frequency) & (norms > 0))
        self._frequencies = window.frequency[self._mode_indices]
        self._shapes = shapes[self._mode_indices] / norms[self._mode_indices, None]
        self._is_unassigned = np.ones(len(self._frequencies), bool)

    def process_window(self) -> list[Hit]:
        state = self._state
        if not len(self._frequencies):
            return []
        # Candidates see only what the modes leave, so that a mode is not shared with a duplicate of itself.
        hits = self._match_tracks([track for track in state.tracks if track.name])
        if self._is_learning:
            hits += self._match_tracks([track for track in state.tracks if not track.name])
            hits += [self._add_candidate(int(index)) for index in np.flatnonzero(self._is_unassigned)]
            state.window_count = min(state.window_count + 1, MAX_WINDOW_COUNT)
        # What appeared when a reliable mode vanished is part of a change, and must not be learnt.
        longest_miss_count = max((track.miss_count for track in state.tracks if track.is_reliable), default=0)
        for track, _, _ in hits:
            if not track.name and track.hit_count >= max(2 + state.window_count // 4, longest_miss_count + 2):
                track.name = create_mode_name(track.reference_hz, state.used_names)
                state.used_names.append(track.name)
        state.tracks = [track for track in state.tracks if not self._is_spurious(track)]
        return hits

    def _match_tracks(self, tracks: list[Track]) -> list[Hit]:
        if not tracks:
            return []
        shapes = np.array([self._align_shape(track) for track in tracks])
        mac, trimmed_mac, channel_counts = compare_shapes(shapes, self._shapes)
        log_ratios = np.log(self._frequencies / np.array([[median(track.recent_hz)] for track in tracks]))
        reference_ratios = np.log(self._frequencies / np.array([[track.reference_hz] for track in tracks]))
        is_near = (np.abs(log_ratios) < NEAR_LOG_RATIO) & ((mac >= MIN_NEAR_MAC) | (trimmed_mac >= MIN_TRIMMED_MAC))
        is_certain = (mac >= MIN_CERTAIN_MAC) & (channel_counts >= MIN_DISCRIMINATING_CHANNEL_COUNT)
        # A mode that is mostly absent would collect every spurious pole of a similar shape.
        is_regular = np.array([[bool(track.name) and track.hit_rate >= MIN_RELIABLE_HIT_RATE] for track in tracks])
        is_allowed = is_near | is_certain | (is_regular & (mac >= MIN_FAR_MAC))
        is_allowed &= self._is_unassigned & (np.abs(reference_ratios) < MAX_REFERENCE_LOG_RATIO)
        columns = dict(assign_pairs(log_ratios, mac, is_allowed))

        hits = []
        for row, track in enumerate(tracks):
            pending_hz, track.pending_hz = track.pending_hz, None
            if (column := columns.get(row)) is not None:
                self._is_unassigned[column] = False
                frequency = float(self._frequencies[column])
                is_repeated = pending_hz is not None and abs(np.log(frequency / pending_hz)) < NEAR_LOG_RATIO
                if is_repeated and not is_near[row, column]:
                    track.recent_hz = [frequency]
                if is_near[row, column] or is_certain[row, column] or is_repeated:
                    self._record_hit(track, column)
                    hits.append(Hit(track, int(self._mode_indices[column]), float(mac[row, column])))
                    continue
                track.pending_hz = frequency
            is_merged = (np.abs(log_ratios[row]) < MERGED_LOG_RATIO) & (channel_counts[row] > 0)
            if not track.name:
                track.miss_count += bool(channel_counts[row].any())
            elif (is_merged & is_near[row]).any() and track.is_established:
                # Another track took a mode that fits this one too, so the sensors cannot tell that it is absent.
                self._record_presence(track)
            elif not is_merged[list(columns.values())].any() and channel_counts[row].any() and self._is_excited(track):
                self._record_miss(track)
        return hits

    def _align_shape(self, track: Track) -> np.ndarray:
        return np.array([track.shape.get(channel, np.nan) for channel in self._channels])

    def _measure_log_level(self, shape: np.ndarray) -> float:
        """Return the logarithm of the vibration level where a shape is large."""
        is_shared = np.isfinite(shape * self._rms)
        return float(np.average(np.log(self._rms[is_shared]), weights=shape[is_shared] ** 2))

    def _is_excited(self, track: Track) -> bool:
        """Return whether the window should have shown a mode: its sensors work, and they vibrate much as usual."""
        shape = self._align_shape(track)
        observed_energy = np.nansum(shape[np.isfinite(self._rms)] ** 2)
        if observed_energy < MIN_OBSERVED_SHARE * sum(value**2 for value in track.shape.values()):
            return False
        return self._measure_log_level(shape) >= track.log_level + np.log(MIN_LEVEL_RATIO)

    def _add_candidate(self, column: int) -> Hit:
        shape = self._shapes[column]
        frequency = float(self._frequencies[column])
        values = {name: value for name, value in zip(self._channels, shape.tolist(), strict=True) if np.isfinite(value)}
        track = Track("", frequency, values, self._measure_log_level(shape), [frequency], self._time_ns, self._time_ns)
        self._state.tracks.append(track)
        return Hit(track, int(self._mode_indices[column]), 1.0)

    def _record_hit(self, track: Track, column: int) -> None:
        track.recent_hz = [*track.recent_hz, float(self._frequencies[column])][-RECENT_HIT_COUNT:]
        if self._is_learning:
            self._learn_hit(track, column)
        self._record_presence(track)

    def _record_presence(self, track: Track) -> None:
        if loss := self._find_open_loss(track):
            loss.cleared_ns = self._time_ns
        track.last_ns = self._time_ns
        track.miss_count = 0

    def _learn_hit(self, track: Track, column: int) -> None:
        if not track.hit_count:
            track.first_ns = track.last_ns = self._time_ns
            track.miss_count = 0
        # An absence that was reported must not become ordinary.
        is_ordinary = self._find_open_loss(track) is None
        if track.miss_count and is_ordinary:
            track.longest_absence_ns = max(track.longest_absence_ns, self._time_ns - track.last_ns)
        if track.trial_count >= MAX_TRIAL_COUNT and track.is_established:
            return
        track.hit_count += 1
        track.trial_count += 1 + track.miss_count * is_ordinary
        track.is_established = track.hit_count >= MIN_ESTABLISHED_HIT_COUNT and self._time_ns - track.first_ns >= DAY
        if track.hit_count > MAX_AVERAGED_HIT_COUNT:
            return
        weight = 1 / track.hit_count
        mean_shape = self._align_shape(track)
        shape = self._shapes[column]
        track.reference_hz += weight * (float(self._frequencies[column]) - track.reference_hz)
        track.log_level += weight * (self._measure_log_level(shape) - track.log_level)
        is_shared = np.isfinite(mean_shape * shape)
        factor = np.linalg.norm(mean_shape[is_shared]) / np.linalg.norm(shape[is_shared])
        shape = np.copysign(factor, np.nansum(mean_shape * shape)) * shape
        for channel, value in zip(self._channels, shape.tolist(), strict=True):
            if np.isfinite(value):
                mean = track.shape.get(channel, value)
                track.shape[channel] = mean + weight * (value - mean)

    def _record_miss(self, track: Track) -> None:
        track.miss_count += 1
        is_overdue = self._time_ns - track.last_ns >= track.max_absence_ns
        if track.is_reliable and is_overdue and track.has_improbable_misses and not self._find_open_loss(track):
            self._state.losses.append(ModeLoss(track.name, track.last_ns, self._time_ns))

    def _find_open_loss(self, track: Track) -> ModeLoss | None:
        return next((loss for loss in self._state.losses if loss.name == track.name and not loss.cleared_ns), None)

    def _is_spurious(self, track: Track) -> bool:
        if not track.name:
            return not self._is_learning or track.miss_count >= MAX_CANDIDATE_MISS_COUNT
        return track.hit_count < MIN_ESTABLISHED_HIT_COUNT and track.miss_count >= MAX_UNESTABLISHED_MISS_COUNT
