"""Tests of the forward-backward algorithm against enumeration of every state path."""

from collections.abc import Iterator
from itertools import groupby, product
from typing import NamedTuple

import numpy as np
import pytest

from morfast.regimes.inference import run_backward_pass, run_forward_pass

PROBLEM_DIMENSIONS = [(2, 2, 8), (2, 10, 7), (3, 3, 6)]


class InferenceProblem(NamedTuple):
    """The arguments of the forward pass."""

    log_likelihood: np.ndarray
    hazard: np.ndarray
    transition: np.ndarray


class StatePath(NamedTuple):
    """A sequence of states, its (state, duration) segments, and its joint probability with the observations."""

    states: tuple[int, ...]
    segments: list[tuple[int, int]]
    probability: float


def create_random_problem(seed: int, state_count: int, age_count: int, bin_count: int) -> InferenceProblem:
    """Draw random log-likelihoods, hazards and transitions with the given dimensions."""
    rng = np.random.default_rng(seed)
    transition = rng.random((state_count, state_count)) * (1 - np.eye(state_count))
    transition /= transition.sum(axis=1, keepdims=True)
    log_likelihood = 2 * rng.normal(size=(bin_count, state_count))
    return InferenceProblem(log_likelihood, rng.uniform(0.1, 0.9, (state_count, age_count)), transition)


def enumerate_paths(log_likelihood: np.ndarray, hazard: np.ndarray, transition: np.ndarray) -> Iterator[StatePath]:
    """Yield every state path, with its probability computed from the durations of its segments."""
    bin_count, state_count = log_likelihood.shape
    for states in product(range(state_count), repeat=bin_count):
        segments = [(state, len(list(run))) for state, run in groupby(states)]
        probability = np.exp(log_likelihood[np.arange(bin_count), states].sum()) / state_count
        for index, (state, duration) in enumerate(segments):
            hazards = hazard[state, np.minimum(np.arange(duration), hazard.shape[1] - 1)]
            probability *= np.prod(1 - hazards[:-1])
            if index + 1 < len(segments):
                next_state, _ = segments[index + 1]
                probability *= hazards[-1] * transition[state, next_state]
        yield StatePath(states, segments, probability)


@pytest.mark.parametrize(("state_count", "age_count", "bin_count"), PROBLEM_DIMENSIONS)
def test_forward_pass_matches_enumeration(state_count, age_count, bin_count):
    log_likelihood, hazard, transition = create_random_problem(0, state_count, age_count, bin_count)
    log_likelihood[2] = 0
    result = run_forward_pass(log_likelihood, hazard, transition, store_ages=False)
    for step in range(bin_count):
        joint = np.zeros(state_count)
        for path in enumerate_paths(log_likelihood[: step + 1], hazard, transition):
            joint[path.states[-1]] += path.probability
        prior_joint = joint / np.exp(log_likelihood[step])
        assert np.exp(result.log_filtered[step]) == pytest.approx(joint / joint.sum())
        assert np.exp(result.log_predicted[step]) == pytest.approx(prior_joint / prior_joint.sum())
    assert result.log_evidence == pytest.approx(np.log(joint.sum()))


@pytest.mark.parametrize(("state_count", "age_count", "bin_count"), PROBLEM_DIMENSIONS)
def test_backward_pass_matches_enumeration(state_count, age_count, bin_count):
    log_likelihood, hazard, transition = create_random_problem(1, state_count, age_count, bin_count)
    forward = run_forward_pass(log_likelihood, hazard, transition, store_ages=True)
    expected_smoothed = np.zeros(log_likelihood.shape)
    expected_ends = np.zeros(hazard.shape)
    expected_survivals = np.zeros(hazard.shape)
    expected_transitions = np.zeros(transition.shape)
    for path in enumerate_paths(log_likelihood, hazard, transition):
        posterior = path.probability / np.exp(forward.log_evidence)
        expected_smoothed[np.arange(bin_count), path.states] += posterior
        for index, (state, duration) in enumerate(path.segments):
            ages = np.minimum(np.arange(duration), age_count - 1)
            np.add.at(expected_survivals[state], ages[:-1], posterior)
            if index + 1 < len(path.segments):
                next_state, _ = path.segments[index + 1]
                expected_ends[state, ages[-1]] += posterior
                expected_transitions[state, next_state] += posterior

    result = run_backward_pass(forward.log_filtered, forward.age_probabilities, hazard, transition)
    assert result.smoothed == pytest.approx(expected_smoothed)
    assert result.end_counts == pytest.approx(expected_ends)
    assert result.survival_counts == pytest.approx(expected_survivals)
    assert result.transition_counts == pytest.approx(expected_transitions)


def test_likelihoods_below_floating_point_range_do_not_underflow():
    _, hazard, transition = create_random_problem(2, state_count=3, age_count=5, bin_count=1)
    true_states = np.repeat([0, 2, 1, 0], 500)
    log_likelihood = np.where(np.arange(3) == true_states[:, None], -1e4, -1e5)
    forward = run_forward_pass(log_likelihood, hazard, transition, store_ages=True)
    backward = run_backward_pass(forward.log_filtered, forward.age_probabilities, hazard, transition)
    assert np.isfinite(forward.log_evidence)
    assert (forward.log_filtered.argmax(axis=1) == true_states).all()
    assert backward.smoothed == pytest.approx(np.eye(3)[true_states])
