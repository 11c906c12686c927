"""The reference periods, in which the structure is known to be healthy, and the inputs of screening against them."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import pairwise, starmap
from threading import Lock

import pandas as pd
from cachetools import LRUCache, cached

from morfast.assessment.change_thresholds import ChangeThresholds
from morfast.assessment.segmentation import MIN_AVAILABILITY, sample_evenly
from morfast.context import StructureContext
from morfast.periods import MINUTE, Period
from morfast.queries.models import find_current_model, find_model_record
from morfast.queries.readings import slice_period
from morfast.store import Series, Window, compute_fingerprint
from morfast.store.series_metadata import BaselineMetadata, ConditionedMetadata, FrameExtent, SeriesName

ALGORITHM_VERSION = 6
"""Increment this after a change to the results of the screen stage, so that every window is screened again."""

# The default reference period starts with at least this duration of readings and this number of frame steps.
DEFAULT_REFERENCE_NS = 30 * MINUTE
DEFAULT_REFERENCE_FRAME_COUNT = 1000

MAX_DOUBLING_COUNT = 7
"""The default reference period doubles at most this often, from half an hour to 64 hours."""
MAX_WINDOW_COUNT = 96
"""A long segment of a reference period is subsampled to this number of windows."""
MAX_AVAILABILITY_WINDOW_COUNT = 8
"""This many windows show which gauges read in a stated reference period. Planning reads them, so they are few."""

type ReferenceSegments = tuple[Period, ...]
"""A reference period, and then the consecutive periods over which it may grow. A stated one uses them only
for the gauges that did not read in it."""


def get_reference_period(context: StructureContext) -> Period | None:
    """Return the first stated reference period, or else the first half hour of readings, or None if there are none."""
    references = list_references(context)
    return references[0][0] if references else None


def list_references(context: StructureContext) -> list[ReferenceSegments]:
    """List the stated reference periods, or else the default one, each with the segments that may extend it."""
    if periods := context.settings.list_reference_periods():
        return [(period, *_list_supplementary_segments(context, period)) for period in periods]
    windows = context.store.get_series(SeriesName.CONDITIONED).list_windows()
    if not windows:
        return []
    start_ns = FrameExtent.from_window(windows[0]).first_ns // MINUTE * MINUTE
    ends_ns = list(_iter_default_ends(windows)) or [FrameExtent.from_window(windows[-1]).period.end]
    late_ends_ns = _list_late_gauge_ends(context, start_ns, ends_ns, FrameExtent.from_window(windows[-1]).period.end)
    return [tuple(starmap(Period, pairwise([start_ns, *sorted({*ends_ns, *late_ends_ns})])))]


def select_segments(references: Sequence[ReferenceSegments], block_period: Period) -> ReferenceSegments:
    """Select the reference that applies to a block, without the growth that had not ended when the block began.

    Args:
        references: The result of `list_references`, which must not be empty.
        block_period: The period of the block.
    """
    started = [segments for segments in references if segments[0].start < block_period.end]
    initial, *growth = started[-1] if started else references[0]
    return (initial, *(segment for segment in growth if segment.end <= block_period.start))


def sample_segment_windows(context: StructureContext, segment: Period) -> list[Window]:
    """Return the conditioned windows from which a segment of a reference period is read."""
    windows = context.store.get_series(SeriesName.CONDITIONED).list_windows(segment)
    return [windows[index] for index in sample_evenly(len(windows), MAX_WINDOW_COUNT)]


def fingerprint_segment(context: StructureContext, segment: Period) -> str:
    """Fingerprint a segment of a reference period with its readings."""
    windows = sample_segment_windows(context, segment)
    return compute_fingerprint(segment, [_fingerprint_readings(context, window) for window in windows])


def get_change_thresholds(context: StructureContext) -> ChangeThresholds:
    """Return the settings of the tests of gauges and structure."""
    settings = context.settings.assessment
    return ChangeThresholds(settings.gauge_change, settings.structural_change, settings.change_per_kelvin)


def fingerprint_screening_inputs(context: StructureContext, period: Period) -> dict[Period, dict[str, str]]:
    """Fingerprint the inputs of the screening of each conditioned window that overlaps a period.

    Args:
        context: The structure.
        period: The period of interest.

    Returns:
        The inputs of an up-to-date `screening` window, by its period. It is empty if there is no model.
    """
    record = find_model_record(context)
    if record is None:
        return {}
    references = list_references(context)
    thresholds = get_change_thresholds(context)
    settings_fingerprint = compute_fingerprint(
        ALGORITHM_VERSION, thresholds.gauge_change, thresholds.structural_change, thresholds.change_per_kelvin
    )

    @cache
    def fingerprint_segments(segments: ReferenceSegments) -> str:
        return compute_fingerprint([fingerprint_segment(context, segment) for segment in segments])

    inputs_by_period = {}
    for window in context.store.get_series(SeriesName.CONDITIONED).list_windows(period):
        # A block uses a reference that applies at the window's start or at its end, or one that starts in between.
        boundaries_ns = [window.period.start, window.period.end - 1]
        boundaries_ns += [segments[0].start for segments in references if segments[0].overlaps(window.period)]
        used = {select_segments(references, Period(time_ns, time_ns + 1)) for time_ns in boundaries_ns}
        inputs_by_period[window.period] = {
            "conditioned": _fingerprint_readings(context, window),
            "reference": compute_fingerprint([fingerprint_segments(segments) for segments in sorted(used)]),
            "model": record.fingerprint,
            "settings": settings_fingerprint,
        }
    return inputs_by_period


def _list_supplementary_segments(context: StructureContext, period: Period) -> list[Period]:
    """List segments of doubling length after a stated reference period, if some gauge did not read in that period."""
    if not _find_absent_gauges(context, period):
        return []
    ends_ns = [period.end + (DEFAULT_REFERENCE_NS << count) for count in range(MAX_DOUBLING_COUNT + 1)]
    return list(starmap(Period, pairwise([period.end, *ends_ns])))


def _list_late_gauge_ends(context: StructureContext, start_ns: int, ends_ns: Sequence[int], last_ns: int) -> list[int]:
    """List additional ends of default segments, so that a gauge that starts late does not wait for a whole doubling.

    Args:
        context: The structure.
        start_ns: The start of the default reference period.
        ends_ns: The ends of its doubling segments.
        last_ns: The end of the readings.
    """
    initial_ns = ends_ns[0] - start_ns
    absent_gauges = _find_absent_gauges(context, Period(start_ns, ends_ns[0]))
    late_ends_ns = []
    for end_ns in ends_ns[1:]:
        if not absent_gauges or end_ns + initial_ns > last_ns:
            break
        still_absent = _find_absent_gauges(context, Period(end_ns, end_ns + initial_ns))
        if still_absent is not None and absent_gauges - still_absent:
            late_ends_ns.append(end_ns + initial_ns)
            absent_gauges &= still_absent
    return late_ends_ns


def _find_absent_gauges(context: StructureContext, period: Period) -> set[str] | None:
    """Find the model's gauges that did not read in a period, or return None if there is no model or no reading."""
    current = find_current_model(context)
    series = context.store.get_series(SeriesName.BASELINE)
    windows = [window for window in series.list_windows(period) if BaselineMetadata.from_window(window).conditioned]
    if current is None or not windows:
        return None
    sampled = tuple(windows[index] for index in sample_evenly(len(windows), MAX_AVAILABILITY_WINDOW_COUNT))
    return set(current.sensor_channels) - _find_available_channels(series, sampled, period)


@cached(
    LRUCache(maxsize=64), key=lambda _, windows, period: (period, *(item.fingerprint for item in windows)), lock=Lock()
)
def _find_available_channels(series: Series, windows: Sequence[Window], period: Period) -> set[str]:
    tables = [slice_period(series.load_window(window, ["availability"]), period).availability for window in windows]
    availability = pd.concat([table.to_pandas() for table in tables]).fillna(0).mean()
    return set(availability.index[availability > MIN_AVAILABILITY * availability.max()])


def _fingerprint_readings(context: StructureContext, window: Window) -> str:
    """Fingerprint a conditioned window together with its `baseline` window, which holds the temperatures."""
    baselines = context.store.get_series(SeriesName.BASELINE).list_windows(window.period)
    return compute_fingerprint(window.fingerprint, [baseline.fingerprint for baseline in baselines])


def _iter_default_ends(windows: Sequence[Window]) -> Iterator[int]:
    """Yield the whole minutes at which the readings have lasted 1, 2, 4, ... times the initial duration."""
    # The windows may differ in rate, so progress is counted in multiples of the initial duration.
    progress = 0.0
    doubling_count = 0
    for window in windows:
        metadata = ConditionedMetadata.from_window(window)
        covered_period = metadata.covered_period.clip_to(window.period)
        initial_ns = max(DEFAULT_REFERENCE_NS, DEFAULT_REFERENCE_FRAME_COUNT * metadata.step_ns)
        while (remaining_ns := round((2**doubling_count - progress) * initial_ns)) <= covered_period.duration_ns:
            end_ns = covered_period.start + remaining_ns
            yield end_ns + -end_ns % MINUTE
            doubling_count += 1
            if doubling_count > MAX_DOUBLING_COUNT:
                return
        progress += covered_period.duration_ns / initial_ns
