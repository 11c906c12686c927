"""The hidden semi-Markov model (HSMM) of operating regimes, and its filter."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from morfast.regimes.emissions import Emissions
from morfast.regimes.features import BIN_NS
from morfast.regimes.inference import run_forward_pass

AGE_COUNT = 192
"""Each duration up to this many bins has a separate hazard. Longer durations have a geometric tail."""


@dataclass(frozen=True)
class Hsmm:
    """The parameters of an explicit-duration HSMM.

    Attributes:
        emissions: The distribution of the features in each state.
        hazard: The probability that a segment ends at each age, given that it reached that age, shape (state, age).
        transition: The distribution of the next state when a segment ends, shape (state, next state).
    """

    emissions: Emissions
    hazard: np.ndarray
    transition: np.ndarray

    @property
    def state_count(self) -> int:
        """The number of states."""
        return len(self.transition)

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return the parameters by their stored names, which must not change."""
        return {
            "weight": self.emissions.weight,
            "mean": self.emissions.mean,
            "spread": self.emissions.std,
            "hazard": self.hazard,
            "transition": self.transition,
        }


class StateProbabilities(NamedTuple):
    """The output of the filter.

    Attributes:
        predicted: P(state | earlier bins), shape (bin, state).
        filtered: P(state | this and earlier bins), shape (bin, state).
    """

    predicted: np.ndarray
    filtered: np.ndarray


def compute_chain_steps(starts: np.ndarray) -> np.ndarray:
    """Compute each bin's step in the Markov chain. A gap adds unobserved steps, up to `AGE_COUNT` to bound the cost."""
    return np.cumsum(np.minimum(np.diff(starts, prepend=starts[0]) // BIN_NS, AGE_COUNT))


def expand_to_chain(steps: np.ndarray, log_likelihood: np.ndarray) -> np.ndarray:
    """Expand the log-likelihoods of the bins to every step of the chain.

    Args:
        steps: Each bin's step in the chain, shape (bin,).
        log_likelihood: log P(features | state), shape (bin, state). NaN is an unobserved bin.

    Returns:
        The log-likelihoods, with zeros at the unobserved steps, shape (step, state).
    """
    chain = np.zeros((steps[-1] + 1, log_likelihood.shape[1]))
    chain[steps] = np.nan_to_num(log_likelihood, nan=0.0)
    return chain


def filter_states(hsmm: Hsmm, starts: np.ndarray, features: np.ndarray) -> StateProbabilities:
    """Compute causal state probabilities, which no later bin can change.

    Args:
        hsmm: The model.
        starts: The ascending start of each bin in nanoseconds, shape (bin,).
        features: The observations, shape (bin, feature). NaN is an unobserved bin.

    Returns:
        The predicted and the filtered probabilities.
    """
    steps = compute_chain_steps(starts)
    with np.errstate(invalid="ignore"):
        log_likelihood = expand_to_chain(steps, hsmm.emissions.compute_log_likelihood(features))
    result = run_forward_pass(log_likelihood, hsmm.hazard, hsmm.transition, store_ages=False)
    return StateProbabilities(np.exp(result.log_predicted[steps]), np.exp(result.log_filtered[steps]))
