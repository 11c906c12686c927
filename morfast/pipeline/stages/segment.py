"""The segment stage: infers each minute's regime, and adapts the intervals to the history of that regime.

One job covers one UTC day. Its hidden semi-Markov model (HSMM) is fitted on earlier readings, so that a day's new
readings never change the weights of its earlier ones. The days of a week share the HSMM of the week before. Where that
week holds too little, each day fits its own on the seven days before it, and failing that on itself too.
"""

from dataclasses import dataclass

import numpy as np
import xarray as xr

from morfast.context import StructureContext
from morfast.periods import DAY, Period
from morfast.pipeline.jobs import Job, select_stale_jobs
from morfast.pipeline.stages.publishing import add_algorithm_version, publish_window
from morfast.queries.deferred_windows import find_deferral_start
from morfast.queries.models import find_model_record, get_current_model
from morfast.queries.readings import get_times_ns, slice_period
from morfast.regimes import Hsmm, filter_states, fit_regimes, weight_history
from morfast.regimes.emissions import Emissions
from morfast.regimes.fitting import MAX_STATES
from morfast.regimes.hsmm import StateProbabilities
from morfast.store import Series, Window, compute_fingerprint
from morfast.store.series_metadata import RegimesMetadata, SeriesName, SummaryMetadata

ALGORITHM_VERSION = 1
"""Increment this after a change to the results, so that every HSMM is fitted and every day is segmented again."""

WEEK_NS = 7 * DAY
FIRST_MONDAY_NS = 4 * DAY
"""1970-01-05, from which weeks are counted."""

HSMM_LOOK_BACK_NS = 2 * WEEK_NS
"""No day's HSMM depends on readings further back than this."""

MIN_WEEKLY_HISTORY_DAYS = 3
"""A week with readings on fewer days says too little about the traffic for its HSMM to serve the whole next week."""

ADAPTATION_LOOK_BACK_NS = DAY
"""The length of the history to which a frame's intervals adapt."""

MIN_HISTORY_BIN_COUNT = 360
"""With fewer one-minute bins than this in its history, a day's HSMM is provisional."""

_HSMM_DIMENSIONS = {
    "weight": ("state", "component"),
    "mean": ("state", "component", "feature"),
    "spread": ("state", "component", "feature"),
    "hazard": ("state", "age"),
    "transition": ("state", "next_state"),
}


@dataclass(frozen=True)
class _HsmmHistory:
    """The summaries on which an HSMM is fitted.

    Attributes:
        valid_period: The day or the week that the HSMM serves.
        windows: The summaries.
        provisional: Whether they include the day itself.
        is_deferred: Whether they omit the day's latest windows, so that the HSMM need not be fitted in every run.
    """

    valid_period: Period
    windows: list[Window]
    provisional: bool = False
    is_deferred: bool = False


def plan_jobs(context: StructureContext, period: Period) -> list[Job]:
    """Plan a job for each UTC day that has summaries, and whose regimes are missing or stale.

    Args:
        context: The structure.
        period: The period that the summaries overlap.

    Returns:
        The jobs in order of time, or none if there is no model.
    """
    record = find_model_record(context)
    if record is None:
        return []
    summaries = context.store.get_series(SeriesName.SUMMARY)
    deferral_start_ns = find_deferral_start(context)
    jobs = []
    for day in dict.fromkeys(window.period.expand_to_days() for window in summaries.list_windows(period)):
        recent_windows = summaries.list_windows(day.add_margins(before_ns=ADAPTATION_LOOK_BACK_NS))
        history = _select_history(summaries, day, deferral_start_ns)
        input_windows = dict.fromkeys([*history.windows, *recent_windows])
        inputs = {
            "summaries": compute_fingerprint([(window.period, window.fingerprint) for window in input_windows]),
            "model": record.fingerprint,
        }
        if history.is_deferred:
            inputs["hsmm_window_count"] = str(len(history.windows))
        if first_gains := _find_first_gains(context, day):
            inputs["gains"] = first_gains.fingerprint
        jobs.append(Job(day, add_algorithm_version(inputs, ALGORITHM_VERSION)))
    return select_stale_jobs(context.store.get_series(SeriesName.REGIMES), jobs)


def run_job(context: StructureContext, job: Job) -> None:
    """Infer one day's regimes and adaptation, and publish them to the `regimes` series.

    Args:
        context: The structure.
        job: A job from `plan_jobs`.
    """
    day = job.period
    summaries = context.store.get_series(SeriesName.SUMMARY)
    history = _select_history(summaries, day, find_deferral_start(context))
    hsmm = _load_or_fit_hsmm(context, history)
    bins = summaries.load_period(day.add_margins(before_ns=ADAPTATION_LOOK_BACK_NS))
    bin_starts_ns = get_times_ns(bins)
    is_in_day = bin_starts_ns >= day.start

    state_probabilities = filter_states(hsmm, bin_starts_ns, bins.features.to_numpy())
    sufficient_statistics = _weight_evidence(context, day, bins, state_probabilities)
    adaptation = get_current_model(context).model.compute_adaptation(sufficient_statistics[is_in_day])
    # Where congestion begins, the baseline errs for minutes. As a new pattern that would widen a whole day's intervals.
    adaptation = adaptation.drop_vars("novelty", errors="ignore").assign_coords(time=bins.time[is_in_day])
    probability = state_probabilities.filtered[is_in_day]
    # Every day is padded to the same number of states, so that days can be concatenated.
    padded_probability = np.pad(probability, ((0, 0), (0, MAX_STATES - hsmm.state_count)))
    regimes = adaptation.assign(
        probability=(("time", "state"), padded_probability),
        regime=("time", probability.argmax(axis=1)),
        level=("time", probability @ hsmm.emissions.compute_mean_levels()),
    )

    # Each window has its own fingerprint, so that the day's next file makes no earlier estimate stale.
    adaptation_fingerprints = {
        window.period.start: compute_fingerprint(slice_period(adaptation, window.period))
        for window in summaries.list_windows(day)
    }
    metadata = RegimesMetadata(hsmm.state_count, history.provisional, adaptation_fingerprints)
    publish_window(context, SeriesName.REGIMES, job, regimes, metadata)


def _find_first_gains(context: StructureContext, day: Period) -> Window | None:
    """Return the earliest window of the `gains` series, if it starts to apply in `day` or in that day's history."""
    windows = context.store.get_series(SeriesName.GAINS).list_windows()
    if windows and day.start - ADAPTATION_LOOK_BACK_NS < windows[0].period.end < day.end:
        return windows[0]
    return None


def _weight_evidence(
    context: StructureContext, day: Period, bins: xr.Dataset, probabilities: StateProbabilities
) -> np.ndarray:
    """Return the weighted statistics of each bin's history, shape (bin, statistic).

    Uncorrected readings would show the gauges' gains as a discrepancy. So once gains apply, the corrected statistics
    of the reference period replace those of the minutes before.
    """
    starts_ns = get_times_ns(bins)
    evidence = bins["evidence"].to_numpy()
    statistics = weight_history(starts_ns, probabilities, evidence, ADAPTATION_LOOK_BACK_NS)
    if first_gains := _find_first_gains(context, day):
        reference = context.store.get_series(SeriesName.GAINS).load_window(first_gains, ["evidence"])
        ages_ns = starts_ns - first_gains.period.end
        corrected_evidence = evidence * (ages_ns >= 0)[:, None]
        corrected = weight_history(starts_ns, probabilities, corrected_evidence, ADAPTATION_LOOK_BACK_NS)
        rows = (ages_ns >= 0) & (ages_ns < ADAPTATION_LOOK_BACK_NS)
        statistics[rows] = corrected[rows] + reference["evidence"].to_numpy()
    return statistics


def _select_history(summaries: Series, day: Period, deferral_start_ns: int) -> _HsmmHistory:
    """Select the summaries for a day's HSMM. A fit takes seconds, so it is made once a week where that suffices."""
    monday_ns = day.start - (day.start - FIRST_MONDAY_NS) % WEEK_NS
    windows = summaries.list_windows(Period(monday_ns - WEEK_NS, monday_ns))
    day_count = len({window.period.start // DAY for window in windows})
    if day_count >= MIN_WEEKLY_HISTORY_DAYS and _count_bins(windows) >= MIN_HISTORY_BIN_COUNT:
        return _HsmmHistory(Period(monday_ns, monday_ns + WEEK_NS), windows)
    windows = summaries.list_windows(Period(day.start - WEEK_NS, day.start))
    if _count_bins(windows) >= MIN_HISTORY_BIN_COUNT:
        return _HsmmHistory(day, windows)
    windows += summaries.list_windows(day)
    earlier_windows = [window for window in windows if window.period.start <= deferral_start_ns] or windows
    return _HsmmHistory(day, earlier_windows, provisional=True, is_deferred=len(earlier_windows) < len(windows))


def _count_bins(summary_windows: list[Window]) -> int:
    return sum(SummaryMetadata.from_window(window).bin_count for window in summary_windows)


def _load_or_fit_hsmm(context: StructureContext, history: _HsmmHistory) -> Hsmm:
    """Load an HSMM from the `hsmm` series, after fitting and publishing it if it is missing or stale."""
    inputs = {"summaries": compute_fingerprint([window.fingerprint for window in history.windows])}
    job = Job(history.valid_period, add_algorithm_version(inputs, ALGORITHM_VERSION))
    series = context.store.get_series(SeriesName.HSMM)
    if select_stale_jobs(series, [job]):
        publish_window(context, SeriesName.HSMM, job, _serialise_hsmm(_fit_hsmm(context, history.windows)))
    return _deserialise_hsmm(series.load_window(series.list_windows(job.period)[0]))


def _fit_hsmm(context: StructureContext, summary_windows: list[Window]) -> Hsmm:
    period = Period.from_union(window.period for window in summary_windows)
    bins = context.store.get_series(SeriesName.SUMMARY).load_period(period, ["features"])
    return fit_regimes(get_times_ns(bins), bins.features.to_numpy())


def _serialise_hsmm(hsmm: Hsmm) -> xr.Dataset:
    arrays = hsmm.to_arrays()
    return xr.Dataset({name: (dims, arrays[name]) for name, dims in _HSMM_DIMENSIONS.items()})


def _deserialise_hsmm(dataset: xr.Dataset) -> Hsmm:
    arrays = {name: np.array(dataset[name]) for name in _HSMM_DIMENSIONS}
    emissions = Emissions(arrays["weight"], arrays["mean"], arrays["spread"])
    return Hsmm(emissions, arrays["hazard"], arrays["transition"])
