"""The forward-backward algorithm for an explicit-duration HSMM, as pure functions of log-likelihoods.

The hidden variable is (state, age). A segment of state k ends at age a with probability hazard[k, a], and the next
state is drawn from transition[k]. The last age represents every greater age, so durations have no upper bound. The
cost is proportional to bins × states × ages.

Each state's probability is held as a logarithm, so no likelihood can underflow it. The likelihood does not depend on
the age, so the distribution of the age within a state is held on a linear scale, which needs no exponentials.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

MIN_PROBABILITY = 1e-100
"""Smaller probabilities are flushed to zero, because arithmetic on subnormal numbers is a hundred times slower."""


class ForwardPassResult(NamedTuple):
    """The filtering distributions.

    Attributes:
        log_evidence: The log marginal likelihood of all bins.
        log_predicted: log P(state | earlier bins), shape (bin, state).
        log_filtered: log P(state | this and earlier bins), shape (bin, state).
        age_probabilities: P(age | state, this and earlier bins), shape (bin, state, age). It has no bins unless
            `store_ages` was set.
    """

    log_evidence: float
    log_predicted: np.ndarray
    log_filtered: np.ndarray
    age_probabilities: np.ndarray


class BackwardPassResult(NamedTuple):
    """The smoothing distribution, and the expected counts that EM needs.

    Attributes:
        smoothed: P(state | all bins), shape (bin, state).
        end_counts: The expected number of segments that ended at each age, shape (state, age).
        survival_counts: The expected number of segments that continued from each age, shape (state, age).
        transition_counts: The expected number of transitions, shape (state, next state).
    """

    smoothed: np.ndarray
    end_counts: np.ndarray
    survival_counts: np.ndarray
    transition_counts: np.ndarray


@njit(cache=True, fastmath={"reassoc", "contract"})
def run_forward_pass(
    log_likelihood: np.ndarray, hazard: np.ndarray, transition: np.ndarray, store_ages: bool
) -> ForwardPassResult:
    """Filter the states, starting from a new segment of a uniformly distributed state.

    Args:
        log_likelihood: log P(features | state), shape (bin, state). A row of zeros is an unobserved bin.
        hazard: The probability that a segment ends at each age, shape (state, age).
        transition: The distribution of the next state, shape (state, next state).
        store_ages: Whether to return the age distributions, which the backward pass needs.

    Returns:
        The filtering distributions.
    """
    bin_count, state_count = log_likelihood.shape
    log_predicted = np.empty((bin_count, state_count))
    log_filtered = np.empty((bin_count, state_count))
    stored_ages = np.empty((bin_count if store_ages else 0, *hazard.shape))
    ages = np.zeros(hazard.shape)
    next_ages = np.empty(hazard.shape)
    log_exit = np.empty(state_count)
    survival = 1 - hazard
    log_incoming = np.log(transition.T)

    ages[:, 0] = 1
    log_predicted[0] = -np.log(state_count)
    log_evidence = 0.0
    for step in range(bin_count):
        log_normaliser = _compute_log_dot(log_predicted[step], log_likelihood[step])
        log_evidence += log_normaliser
        if store_ages:
            stored_ages[step] = ages
        for state in range(state_count):
            log_filtered[step, state] = log_predicted[step, state] + log_likelihood[step, state] - log_normaliser
            log_exit[state] = log_filtered[step, state] + np.log(_compute_dot(ages[state], hazard[state]))
        if step + 1 == bin_count:
            break

        for state in range(state_count):
            log_stay = log_filtered[step, state] + np.log(_compute_dot(ages[state], survival[state]))
            log_entry = _compute_log_dot(log_exit, log_incoming[state])
            log_next = np.logaddexp(log_stay, log_entry)
            log_predicted[step + 1, state] = log_next
            _advance_ages(ages[state], survival[state], np.exp(log_filtered[step, state] - log_next), next_ages[state])
            next_ages[state, 0] = np.exp(log_entry - log_next)
        ages, next_ages = next_ages, ages
    return ForwardPassResult(log_evidence, log_predicted, log_filtered, stored_ages)


@njit(cache=True, fastmath={"reassoc", "contract"})
def run_backward_pass(
    log_filtered: np.ndarray, ages: np.ndarray, hazard: np.ndarray, transition: np.ndarray
) -> BackwardPassResult:
    """Smooth the states, by distributing each bin's posterior over its possible predecessors.

    Args:
        log_filtered: `ForwardPassResult.log_filtered`, shape (bin, state).
        ages: `ForwardPassResult.age_probabilities`, shape (bin, state, age).
        hazard: The probability that a segment ends at each age, shape (state, age).
        transition: The distribution of the next state, shape (state, next state).

    Returns:
        The smoothing distribution and the expected counts.
    """
    bin_count, state_count = log_filtered.shape
    max_age = hazard.shape[1] - 1
    smoothed = np.empty((bin_count, state_count))
    end_counts = np.zeros(hazard.shape)
    survival_counts = np.zeros(hazard.shape)
    transition_counts = np.zeros((state_count, state_count))
    mean_hazard = np.empty(state_count)
    log_exit = np.empty(state_count)
    exit_posterior = np.empty(state_count)
    log_incoming = np.log(transition.T)

    # These two hold P(state, age | all bins), at the next step and at the current step.
    smoothed[-1] = np.exp(log_filtered[-1])
    next_posterior = ages[-1] * smoothed[-1].reshape(-1, 1)
    posterior = np.empty(hazard.shape)
    for step in range(bin_count - 2, -1, -1):
        for state in range(state_count):
            mean_hazard[state] = _compute_dot(ages[step, state], hazard[state])
            log_exit[state] = log_filtered[step, state] + np.log(mean_hazard[state])

        # A segment of age 0 was preceded by the end of a segment.
        exit_posterior[:] = 0
        for next_state in range(state_count):
            log_entry = _compute_log_dot(log_exit, log_incoming[next_state])
            for state in range(state_count):
                origin_probability = np.exp(log_exit[state] + log_incoming[next_state, state] - log_entry)
                transition_posterior = next_posterior[next_state, 0] * origin_probability
                transition_counts[state, next_state] += transition_posterior
                exit_posterior[state] += transition_posterior

        for state in range(state_count):
            # An older segment continued from the preceding age. The last age also follows itself.
            posterior[state, :max_age] = next_posterior[state, 1:]
            from_max_age = ages[step, state, max_age] * (1 - hazard[state, max_age])
            from_either = from_max_age + ages[step, state, max_age - 1] * (1 - hazard[state, max_age - 1])
            posterior[state, max_age] = (
                next_posterior[state, max_age] * from_max_age / from_either if from_either > 0 else 0.0
            )
            posterior[state, max_age - 1] -= posterior[state, max_age]

            exit_scale = exit_posterior[state] / mean_hazard[state] if exit_posterior[state] > MIN_PROBABILITY else 0.0
            for age in range(max_age + 1):
                end_posterior = ages[step, state, age] * hazard[state, age] * exit_scale
                end_counts[state, age] += end_posterior
                survival_counts[state, age] += posterior[state, age]
                posterior[state, age] += end_posterior
            smoothed[step, state] = posterior[state].sum()
        next_posterior, posterior = posterior, next_posterior
    return BackwardPassResult(smoothed, end_counts, survival_counts, transition_counts)


@njit(inline="always")
def _compute_dot(first: np.ndarray, second: np.ndarray) -> float:
    total = 0.0
    for index in range(len(first)):
        total += first[index] * second[index]
    return total


@njit(inline="always")
def _compute_log_dot(log_first: np.ndarray, log_second: np.ndarray) -> float:
    """Compute the logarithm of a dot product from the logarithms of its vectors, by log-sum-exp."""
    maximum = -np.inf
    for index in range(len(log_first)):
        maximum = max(maximum, log_first[index] + log_second[index])
    total = 0.0
    for index in range(len(log_first)):
        total += np.exp(log_first[index] + log_second[index] - maximum)
    return maximum + np.log(total)


@njit(inline="always")
def _advance_ages(ages: np.ndarray, survival: np.ndarray, scale: float, next_ages: np.ndarray) -> None:
    """Fill `next_ages` from index 1 with the scaled probabilities of the segments that survive one more step."""
    for age in range(len(ages) - 1):
        probability = ages[age] * survival[age] * scale
        next_ages[age + 1] = probability if probability > MIN_PROBABILITY else 0.0
    next_ages[-1] += ages[-1] * survival[-1] * scale
