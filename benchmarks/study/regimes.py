"""A comparison of ways to weight the history from which AST's scale is estimated, as two domains alternate."""

from functools import partial

import numpy as np
import pandas as pd

from benchmarks.study.experiment import EVENT_COUNT, StudyExperiment, get_gated_scale

ALTERNATING_DOMAINS = ("N1", "V6")
HALF_RECORD_MINUTES = 320
RECENT_MINUTES = 20
FRAMES_PER_MINUTE = 20
WEIGHTING_NAMES = ("HSMM", "Pooled", f"Last {RECENT_MINUTES} min", "True labels")


def evaluate_weightings(experiment: StudyExperiment, dwell_minutes: int) -> dict[str, list[np.ndarray]]:
    """Score MoRF-AST with each weighting of the history.

    The first half of the simulated record is history only. Test events are assigned to random times in the second.

    Args:
        experiment: The model and the test cases.
        dwell_minutes: The time between changes of domain.

    Returns:
        For each of `WEIGHTING_NAMES`, the scoring statistics in each of the two domains.
    """
    rng = np.random.default_rng(dwell_minutes)
    model = experiment.model
    minutes = np.arange(2 * HALF_RECORD_MINUTES)
    states = minutes // dwell_minutes % 2
    test_states = states[HALF_RECORD_MINUTES:]
    record = _simulate_record(experiment, states, rng)

    statistics = model.compute_sufficient_statistics(record, minutes.repeat(FRAMES_PER_MINUTE), len(minutes))
    age_minutes = minutes[HALF_RECORD_MINUTES:, None] - minutes
    is_past = age_minutes > 0
    is_recent = is_past & (age_minutes <= RECENT_MINUTES)
    is_same_state = is_past & (test_states[:, None] == states)
    adaptations = [
        model.predict(record[HALF_RECORD_MINUTES * FRAMES_PER_MINUTE :], history=record).adaptation,
        *(model.compute_adaptation(weights @ statistics) for weights in (is_past, is_recent, is_same_state)),
    ]
    event_minutes = {
        domain: rng.choice(np.flatnonzero(test_states == state), EVENT_COUNT)
        for state, domain in enumerate(ALTERNATING_DOMAINS)
    }

    def apply_scale(scale_by_minute: np.ndarray, samples: np.ndarray, domain: str) -> np.ndarray:
        return experiment.apply_bures_map(samples, scale_by_minute[event_minutes[domain]])

    results = {}
    for name, adaptation in zip(WEIGHTING_NAMES, adaptations, strict=True):
        transform = partial(apply_scale, get_gated_scale(adaptation))
        results[name] = experiment.evaluate_sampler(experiment.morf_sampler, ALTERNATING_DOMAINS, transform)
    return results


def _simulate_record(experiment: StudyExperiment, states: np.ndarray, rng: np.random.Generator) -> pd.DataFrame:
    """Draw each minute's frames from the history of the domain that `states`, shape (minute,), selects."""
    histories = np.array([experiment.get_case(domain).history for domain in ALTERNATING_DOMAINS])
    frame_states = states.repeat(FRAMES_PER_MINUTE)
    frames = histories[frame_states, rng.integers(histories.shape[1], size=len(frame_states))]
    times = pd.date_range("2026-03-01", periods=len(frames), freq=pd.Timedelta(minutes=1) / FRAMES_PER_MINUTE)
    return pd.DataFrame(frames, times, experiment.model.channels)
