"""Check that the modes of the reference period are still identified. The trends test their frequencies."""

from typing import TYPE_CHECKING

from morfast.assessment.time_text import format_minute, format_time_length, format_time_span
from morfast.assessment.verdict import CheckOutcome, CheckResult, Detection, Status
from morfast.context import StructureContext
from morfast.periods import DAY, HOUR, LATEST, Period
from morfast.queries.checks.inputs import CheckInputs
from morfast.queries.trend_detections import format_channels
from morfast.store import Window
from morfast.store.mode_metadata import StoredLoss, TracksMetadata
from morfast.store.series_metadata import SeriesName
from morfast.store.trend_serialisation import TrendMetadata

if TYPE_CHECKING:
    from morfast.modal.track_state import Track

MODES_CHECK_NAME = "Modes"
RECENT_NS = 2 * DAY
"""The check passes only if a frequency was tested within this time before the end of the period."""
MIN_SUSPICIOUS_ABSENCE_NS = 6 * HOUR

_PREFIX = "Its modes are not evaluated:"
_HINT = "If these channels show no modes, set `modes: {channels: []}`."


def run_checks(inputs: CheckInputs) -> list[CheckResult]:
    """Check the tracked modes, if the structure has ever had a channel to identify them from or names one."""
    context = inputs.context
    period = inputs.findings.period
    if period is None:
        return []
    windows = context.store.get_series(SeriesName.MODE_TRACKS).list_windows(Period(end=period.end))
    if not windows:
        text = f"{_PREFIX} no channel that `modes.channels` names is logged at 1 Hz or more."
        return [_create_unevaluated_result(text)] if context.settings.modes.channels else []
    if detections := _detect_losses(context, windows, period):
        return [CheckResult.from_detections(MODES_CHECK_NAME, "structure", detections, "")]

    # A structure with no accelerometer imports nothing of the modal package.
    from morfast.queries.modes import list_named_tracks, load_tracker_state

    all_tracks = list_named_tracks(load_tracker_state(context, windows[-1]))
    tracks = [track for track in all_tracks if not context.settings.trends.is_excluded(track.name)]
    if all_tracks and not tracks:
        return []
    return [_check_tracks(tracks, _get_recent_tolerances(context, period), period.end)]


def _check_tracks(tracks: list[Track], tolerances_hz: dict[str, float], end_ns: int) -> CheckResult:
    if not tracks:
        return _create_unevaluated_result(f"{_PREFIX} no mode has been identified repeatedly. {_HINT}")
    if overdue := [track for track in tracks if track.is_reliable and _is_overdue(track, end_ns)]:
        names = format_channels([track.name for track in overdue])
        since = format_minute(max(track.last_ns for track in overdue))
        return _create_unevaluated_result(
            f"{_PREFIX} {names} could not be identified since {since}. The excitation may be too weak, or the sensors "
            "out of order."
        )
    tested = [track for track in tracks if track.name in tolerances_hz]
    if not tested:
        return _create_unevaluated_result(
            f"{_PREFIX} there are too few identifications in the reference period, or none that could be tested in the "
            f"last {format_time_length(RECENT_NS)}."
        )
    text = f"The trends test the frequency of {format_channels([track.name for track in tested])}."
    if untested := [track.name for track in tracks if track not in tested]:
        text += f" {format_channels(untested)} had too few identifications."
    shift = min(tolerances_hz[track.name] / track.reference_hz for track in tested)
    detectable_change = f"a shift of {shift:.1%} in all frequencies that lasts a day, at the end of the period"
    return CheckResult(MODES_CHECK_NAME, "structure", CheckOutcome.PASSED, text, detectable_change)


def _is_overdue(track: Track, end_ns: int) -> bool:
    """Return whether a mode has been absent for longer than is ordinary, or is well on its way to being lost."""
    absence_ns = end_ns - track.last_ns
    is_suspicious = absence_ns > max(MIN_SUSPICIOUS_ABSENCE_NS, 2 * track.longest_absence_ns)
    return absence_ns > track.max_absence_ns or (is_suspicious and track.has_improbable_misses)


def _get_recent_tolerances(context: StructureContext, period: Period) -> dict[str, float]:
    recent = Period(period.end - RECENT_NS, period.end).clip_to(period)
    windows = context.store.get_series(SeriesName.TRENDS).list_windows(recent)
    return dict(pair for window in windows for pair in TrendMetadata.from_window(window).frequency_tolerances.items())


def _detect_losses(context: StructureContext, windows: list[Window], period: Period) -> list[Detection]:
    """Describe the losses that overlap `period`, as they stood at its end."""
    losses = {(loss.name, loss.raised_ns): loss for item in windows for loss in TracksMetadata.from_window(item).losses}
    return [
        _describe_loss(loss if (loss.cleared_ns or LATEST) < period.end else loss._replace(cleared_ns=None))
        for loss in losses.values()
        if loss.raised_ns < period.end and (loss.cleared_ns or LATEST) > period.start
        if not context.settings.trends.is_excluded(loss.name)
    ]


def _describe_loss(loss: StoredLoss) -> Detection:
    text = (
        f"{loss.name} was not found {format_time_span(loss.onset_ns, loss.cleared_ns)}, although other modes were "
        "excited. Its frequency or its shape has changed greatly, or sensors were moved or rewired."
    )
    return Detection(
        "structure", "mode_lost", loss.name, Status.INSPECT, loss.onset_ns, loss.raised_ns, loss.cleared_ns, text
    )


def _create_unevaluated_result(text: str) -> CheckResult:
    return CheckResult(MODES_CHECK_NAME, "structure", CheckOutcome.NOT_EVALUATED, text)
