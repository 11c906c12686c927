"""How much of an output's prior variance the gauges of each frame explain."""

import numpy as np
import pandas as pd

from morfast.sensing.invariants import Derivation
from morfast.sensing.model import VirtualSensor
from morfast.sensing.posterior.observations import group_by_missing_pattern


def compute_explained_fractions(
    model: VirtualSensor, sensors: pd.DataFrame, outputs: pd.DataFrame, readings: np.ndarray
) -> pd.DataFrame:
    """Compute R² of each output given the gauges that have a reading, under the model's Gaussian prior.

    Args:
        model: The model.
        sensors: The terms of its channels, with the columns channel, field, point and weight.
        outputs: The terms of the outputs, with the same columns.
        readings: The readings, shape (frame, channel). Only the positions of NaN matter.

    Returns:
        A row for each frame and a column for each output. An output with no prior variance has 1. A derived output
        pools the variance of its components.
    """
    sensor_loadings = _project_terms(model, sensors).loc[model.channels].to_numpy() / model.noise[:, None]
    derivation = Derivation.from_terms(outputs)
    output_loadings = _project_terms(model, derivation.component_terms)
    cross_covariance = sensor_loadings @ output_loadings.to_numpy().T
    prior_variance = np.bincount(derivation.channel_indices, np.square(output_loadings.to_numpy()).sum(axis=1))
    covariance = model.observation_model.covariance + np.eye(len(model.channels))

    fractions = np.ones((len(readings), len(derivation.channels)), np.float32)
    for rows, missing_channels in group_by_missing_pattern(readings):
        observed = np.delete(np.arange(len(covariance)), missing_channels)
        gain = np.linalg.solve(covariance[np.ix_(observed, observed)], cross_covariance[observed])
        explained = np.bincount(derivation.channel_indices, (gain * cross_covariance[observed]).sum(axis=0))
        fractions[rows] = np.divide(explained, prior_variance, out=np.ones_like(explained), where=prior_variance > 0)
    return pd.DataFrame(fractions, columns=derivation.channels)


def _project_terms(model: VirtualSensor, terms: pd.DataFrame) -> pd.DataFrame:
    """Return each channel's loadings on the POD coefficients, which have unit variance."""
    channels, matrix = model.field_index.build_observation_matrix(model.field_index.resolve_terms(terms))
    return pd.DataFrame(model.basis.project_modes(matrix), channels, dtype=float)
