"""Fitting of the HSMM by expectation-maximisation (EM).

The number of states is chosen by the Bayesian information criterion (BIC).
"""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from morfast.regimes.emissions import COMPONENT_COUNT, Emissions, marginalise_components
from morfast.regimes.features import LOG_RMS_COLUMN
from morfast.regimes.hsmm import AGE_COUNT, Hsmm, compute_chain_steps, expand_to_chain
from morfast.regimes.inference import BackwardPassResult, run_backward_pass, run_forward_pass

MAX_STATES = 6
"""The stored state probabilities are padded to this many states."""
MIN_DWELL_BINS = 4
"""States with a shorter mean duration represent single vehicles, and not regimes."""
MIN_BINS_PER_STATE = 8
"""Fewer bins cannot determine a state's mixture."""
MAX_ITERATIONS = 40
CONVERGENCE_TOLERANCE = 1e-4
"""EM stops when an iteration increases the log evidence by less than this for each bin."""
PRIOR_DWELL_BINS = 20
"""The mean duration of a segment in the initial model, and in the prior of each state's overall hazard."""
TRANSITION_PSEUDOCOUNT = 0.5
"""This Jeffreys prior keeps a transition possible even if the record does not contain it."""
HAZARD_PARAMETERS_PER_STATE = 2
"""The prior shrinks a state's hazards towards one rate, so that they count as about this many parameters in BIC."""
AGE_GROUP_EDGES = (2, 4, 8, 16, 32, 64, 128)
"""The hazard is constant between these ages, because a record holds too few segments to estimate it at each."""

_AGE_GROUPS = np.searchsorted(AGE_GROUP_EDGES, np.arange(AGE_COUNT), side="right")


class _HsmmFit(NamedTuple):
    hsmm: Hsmm
    log_evidence: float
    mean_dwell_bins: float


def fit_regimes(starts: np.ndarray, features: np.ndarray) -> Hsmm:
    """Fit the HSMM with the lowest BIC.

    Args:
        starts: The ascending start of each bin in nanoseconds, shape (bin,).
        features: The observations, shape (bin, feature). NaN is an unobserved bin.

    Returns:
        The model, with its states in ascending order of RMS. With one state, the whole history is pooled.
    """
    is_observed = ~np.isnan(features).any(axis=1)
    if not is_observed.any():
        return _initialise_hsmm(np.zeros((1, features.shape[1])), state_count=1)
    steps = compute_chain_steps(starts[is_observed])
    features = features[is_observed]
    best_fit = _run_em(steps, features, state_count=1)
    for state_count in range(2, min(MAX_STATES, len(features) // MIN_BINS_PER_STATE) + 1):
        fit = _run_em(steps, features, state_count)
        if fit.mean_dwell_bins >= MIN_DWELL_BINS and _compute_bic(fit, features) < _compute_bic(best_fit, features):
            best_fit = fit
        elif state_count > best_fit.hsmm.state_count + 1:
            # One failure may be a local optimum of EM, so the search stops at the second in succession.
            break
    return _sort_states(best_fit.hsmm)


def _run_em(steps: np.ndarray, features: np.ndarray, state_count: int) -> _HsmmFit:
    hsmm = _initialise_hsmm(features, state_count)
    previous_log_evidence = -np.inf
    for _ in range(MAX_ITERATIONS):
        log_joint = hsmm.emissions.compute_log_joint(features)
        log_likelihood = expand_to_chain(steps, marginalise_components(log_joint))
        forward = run_forward_pass(log_likelihood, hsmm.hazard, hsmm.transition, store_ages=True)
        backward = run_backward_pass(forward.log_filtered, forward.age_probabilities, hsmm.hazard, hsmm.transition)
        segment_count = backward.transition_counts.sum() + 1
        fit = _HsmmFit(hsmm, forward.log_evidence, len(log_likelihood) / segment_count)
        if forward.log_evidence - previous_log_evidence < CONVERGENCE_TOLERANCE * len(features):
            break
        previous_log_evidence = forward.log_evidence
        responsibilities = softmax(log_joint, axis=1) * backward.smoothed[steps].T[:, None]
        hsmm = Hsmm(
            Emissions.fit(features, responsibilities),
            _estimate_hazard(backward),
            _estimate_transition(backward.transition_counts),
        )
    return fit


def _estimate_hazard(counts: BackwardPassResult) -> np.ndarray:
    """Estimate each age group's hazard as ends over exposure, with a prior of one end at the state's overall rate."""
    group_indicators = np.eye(len(AGE_GROUP_EDGES) + 1)[_AGE_GROUPS]
    ends = counts.end_counts @ group_indicators
    exposure = (counts.end_counts + counts.survival_counts) @ group_indicators
    overall_hazard = (ends.sum(axis=1, keepdims=True) + 1) / (exposure.sum(axis=1, keepdims=True) + PRIOR_DWELL_BINS)
    group_hazard = (ends + 1) / (exposure + 1 / overall_hazard)
    return np.ascontiguousarray(group_hazard[:, _AGE_GROUPS])


def _estimate_transition(transition_counts: np.ndarray) -> np.ndarray:
    """Estimate the transition matrix. A state cannot follow itself, unless it is the only one."""
    state_count = len(transition_counts)
    if state_count == 1:
        return np.ones((1, 1))
    counts = (transition_counts + TRANSITION_PSEUDOCOUNT) * (1 - np.eye(state_count))
    return counts / counts.sum(axis=1, keepdims=True)


def _initialise_hsmm(features: np.ndarray, state_count: int) -> Hsmm:
    """Create a deterministic initial model, with each state's bins divided among its components by RMS."""
    labels = _cluster_bins(features, state_count)
    responsibilities = np.zeros((state_count, COMPONENT_COUNT, len(features)))
    for state in range(state_count):
        members = np.flatnonzero(labels == state)
        sorted_members = members[np.argsort(features[members, LOG_RMS_COLUMN])]
        for component, indices in enumerate(np.array_split(sorted_members, COMPONENT_COUNT)):
            responsibilities[state, component, indices] = 1
    hazard = np.full((state_count, AGE_COUNT), 1 / PRIOR_DWELL_BINS)
    transition = _estimate_transition(np.zeros((state_count, state_count)))
    return Hsmm(Emissions.fit(features, responsibilities), hazard, transition)


def _cluster_bins(features: np.ndarray, cluster_count: int) -> np.ndarray:
    """Label the bins by divisive clustering of the features' moving averages."""
    window_bins = 2 * MIN_DWELL_BINS + 1
    kernel = np.ones(window_bins) / window_bins
    padded = np.pad(features, ((MIN_DWELL_BINS, MIN_DWELL_BINS), (0, 0)), mode="edge")
    moving_averages = [np.convolve(column, kernel, "valid") for column in padded.T]
    labels = np.zeros(len(features), int)
    # Each iteration splits the cluster and feature with the largest sum of squares, at their mean.
    for new_label in range(1, cluster_count):
        square_sums = {
            (label, feature): np.var(values[labels == label]) * np.sum(labels == label)
            for label in np.unique(labels)
            for feature, values in enumerate(moving_averages)
        }
        label, feature = max(square_sums, key=square_sums.__getitem__)
        is_member = labels == label
        values = moving_averages[feature]
        labels[is_member & (values > values[is_member].mean())] = new_label
    return labels


def _compute_bic(fit: _HsmmFit, features: np.ndarray) -> float:
    state_count = fit.hsmm.state_count
    varying_feature_count = int(np.sum(np.ptp(features, axis=0) > 0))
    # A component has a weight, and a mean and a standard deviation for each feature. A state's weights sum to 1.
    parameter_count = state_count * (COMPONENT_COUNT * (1 + 2 * varying_feature_count) - 1)
    if state_count > 1:
        # A row of the transition matrix has a zero on the diagonal, and sums to 1.
        parameter_count += state_count * (HAZARD_PARAMETERS_PER_STATE + state_count - 2)
    return parameter_count * np.log(len(features)) - 2 * fit.log_evidence


def _sort_states(hsmm: Hsmm) -> Hsmm:
    order = np.argsort(hsmm.emissions.compute_mean_levels())
    emissions = Emissions(hsmm.emissions.weight[order], hsmm.emissions.mean[order], hsmm.emissions.std[order])
    return Hsmm(emissions, hsmm.hazard[order], hsmm.transition[np.ix_(order, order)])
