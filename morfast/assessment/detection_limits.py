"""What the sequential test could have detected at its last block, and what it only just failed to."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import batched

import numpy as np
from numpy.typing import NDArray

from morfast.assessment.change_contrasts import LOOK_BACK_NS, ChangeSeries, Contrast, IntervalComparator
from morfast.assessment.change_detection import BATCH_BLOCK_COUNT, DetectedChange
from morfast.assessment.change_thresholds import ChangeThresholds
from morfast.periods import DAY, EARLIEST

DETECTION_POWER_Z_SCORE = 1.28
"""A change that exceeds the threshold by this many standard errors is detected with a probability of 0.9."""
MIN_SMALL_DRIFT_NS = DAY
"""A weakened member may at first resemble a drift of one gauge that is too small to report, but not for this long."""
MARGINAL_PROBABILITY = 0.008
"""The bound on the probability that an unchanged structure shows a marginal change, for the intervals of one length."""


def compute_detectable_changes(series: ChangeSeries, thresholds: ChangeThresholds, since_ns: int) -> NDArray:
    """Compute the smallest change that the test at the last block would detect with a probability of 0.9.

    Args:
        series: The tested blocks, of which there must be at least one.
        thresholds: The settings.
        since_ns: The change is taken to last from this time, or from earlier if too few passages followed it.

    Returns:
        The relative change, shape (hypothesis kind, gauge). It is infinite where there were too few passages.
    """
    contrast = _compare_last_intervals(series, thresholds, since_ns)
    if np.isinf(contrast.standard_error).all():
        contrast = _compare_last_intervals(series, thresholds, series.starts[0])
    return (contrast.detection_threshold + DETECTION_POWER_Z_SCORE * contrast.standard_error).min(axis=0)


def has_marginal_change(series: ChangeSeries, thresholds: ChangeThresholds, since_ns: int) -> bool:
    """Return whether any recent interval shows a change that is significant, if too little so for an alarm.

    An alarm's threshold allows for the tests of a long record. This one allows only for those of the blocks considered.

    Args:
        series: The tested blocks, of which there must be at least one.
        thresholds: The settings.
        since_ns: Only the blocks that end after this time, and within `LOOK_BACK_NS` of the last, are considered.
    """
    if since_ns >= series.ends[-1]:
        return False
    # That frost might explain a change prevents an alarm, but it does not show that the structure is healthy.
    thresholds = replace(thresholds, assumes_shared_frost=True)
    earliest = int(np.searchsorted(series.ends, max(since_ns, series.ends[-1] - LOOK_BACK_NS), side="right"))
    horizon_ns = int(series.ends[-1] - series.starts[earliest])
    for batch in batched(range(earliest + 1, len(series.starts) + 1), BATCH_BLOCK_COUNT, strict=False):
        stops = np.array(batch)
        firsts = series.list_interval_firsts(stops, earliest)
        comparator = IntervalComparator(series, thresholds, range(batch[0], batch[-1] + 1))
        contrast = comparator.compare_with_reference(firsts, stops[:, None])
        z_threshold = series.compute_z_threshold(firsts, stops[:, None], horizon_ns, MARGINAL_PROBABILITY)
        if contrast._replace(z_threshold=z_threshold).is_detected.any():
            return True
    return False


def get_explained_end(changes: Sequence[DetectedChange]) -> int:
    """Return the time until which detected `changes` explain the statistics, so that no change is marginal."""
    ends_ns = [item.period.end for item in changes if item.by_gauge or item.period.duration_ns >= MIN_SMALL_DRIFT_NS]
    return max(ends_ns, default=EARLIEST)


def _compare_last_intervals(series: ChangeSeries, thresholds: ChangeThresholds, since_ns: int) -> Contrast:
    stop = len(series.starts)
    stops = np.array([stop])
    (firsts,) = series.list_interval_firsts(stops, int(np.searchsorted(series.ends, since_ns, side="right")))
    return IntervalComparator(series, thresholds, range(stop, stop + 1)).compare_with_reference(firsts, stops)
