"""The paper's scores: NRMSE, nCRPS, ACE and SCE, and the coverage of three intervals.

They are computed from statistics of each event, so that a bootstrap over events can give each score an interval. The
last axis of the statistics holds, averaged over points: the squared truth, the squared error of the mean, the fair
CRPS, and then the coverage of each central interval in `NOMINAL_COVERAGES`.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr

from morfast.sensing.posterior.fields import Posterior

ACE_COVERAGES = np.arange(1, 10) / 10
"""The central intervals over which ACE and SCE average."""
NOMINAL_COVERAGES = np.r_[ACE_COVERAGES, 0.95, 0.99]
QUANTILE_LEVELS = np.r_[1 - NOMINAL_COVERAGES, 1 + NOMINAL_COVERAGES] / 2
"""The lower bounds of the central intervals, then their upper bounds."""
SCORE_NAMES = ("NRMSE", "nCRPS", "ACE", "SCE", "90%", "95%", "99%")

CRPS_SAMPLE_COUNT = 16
"""A small number is enough, since the fair CRPS is unbiased for any number of samples."""
MAX_CHUNK_VALUES = 2**16
BOOTSTRAP_BLOCK_COUNT = 50
BOOTSTRAP_RESAMPLE_COUNT = 400


def compute_fair_crps(truth: np.ndarray, samples: np.ndarray) -> np.ndarray:
    """Compute the fair (unbiased) continuous ranked probability score.

    Args:
        truth: The true values, of any shape.
        samples: The draws from the forecast, shape (sample, *truth.shape).
    """
    errors = np.sort(samples - truth, axis=0)
    n = len(samples)
    # CRPS = mean|xᵢ − y| − Σᵢⱼ|xᵢ − xⱼ| / (2n(n − 1)), and the double sum is linear in the order statistics.
    rank_weights = (2 * np.arange(n) - n + 1.0) / (n * (n - 1))
    return np.abs(errors).mean(axis=0) - np.tensordot(rank_weights, errors, 1)


def compute_sample_statistics(truth: np.ndarray, samples: np.ndarray) -> np.ndarray:
    """Compute the statistics of one field from samples alone.

    Args:
        truth: The true values, shape (event, point).
        samples: The posterior draws, shape (sample, event, point).

    Returns:
        The statistics, shape (event, statistic).
    """
    ordered = np.sort(samples, axis=0)
    # Weibull's plotting positions: a fraction k / (n + 1) of new values is below the k-th smallest of n samples.
    positions = (QUANTILE_LEVELS * (len(samples) + 1) - 1).clip(0, len(samples) - 1.000001)
    lower_ranks = positions.astype(int)
    fractions = (positions % 1)[:, None, None].astype(samples.dtype)
    quantiles = ordered[lower_ranks] * (1 - fractions) + ordered[lower_ranks + 1] * fractions
    return _compute_event_statistics(truth, samples.mean(axis=0), quantiles, ordered)


def compute_posterior_statistics(posterior: Posterior, truth: xr.Dataset) -> np.ndarray:
    """Compute the statistics of a posterior at the fields and points of `truth`.

    Args:
        posterior: The posterior, with one frame for each event of `truth`.
        truth: The true fields on (event, point).

    Returns:
        The statistics, shape (event, field, statistic).
    """
    posterior = posterior[list(map(str, truth))].sel(point=truth.point.values)
    chunk_size = 1 + MAX_CHUNK_VALUES // truth.sizes["point"]
    chunk_statistics = []
    for start in range(0, truth.sizes["event"], chunk_size):
        events = slice(start, start + chunk_size)
        chunk_statistics.append(_compute_chunk_statistics(posterior.isel(time=events), truth.isel(event=events)))
    return np.concatenate(chunk_statistics)


def compute_scores(statistics: np.ndarray) -> np.ndarray:
    """Compute the scores of each field and average them over the fields.

    Args:
        statistics: The statistics, shape (..., event, field, statistic).

    Returns:
        The scores in the order of `SCORE_NAMES`, shape (..., score).
    """
    mean_square, squared_error, crps, *coverages = np.moveaxis(statistics.mean(axis=-3), -1, 0)
    rms = np.sqrt(mean_square) + 1e-300
    coverage_errors = np.moveaxis(np.array(coverages[: len(ACE_COVERAGES)]), 0, -1) - ACE_COVERAGES
    nrmse = np.sqrt(squared_error) / rms
    ncrps = crps / rms
    ace = np.abs(coverage_errors).mean(axis=-1)
    sce = coverage_errors.mean(axis=-1)
    return np.stack([nrmse, ncrps, ace, sce, *coverages[-3:]], axis=-1).mean(axis=-2)


def summarise_scores(runs: Sequence[np.ndarray]) -> pd.DataFrame:
    """Average the scores of some runs, with a 95% interval from a block bootstrap over events.

    Args:
        runs: The statistics of each run, shape (event, field, statistic).

    Returns:
        A table with the index `SCORE_NAMES` and the columns value, low and high.
    """
    rng = np.random.default_rng(0)
    value = np.mean([compute_scores(statistics) for statistics in runs], axis=0)
    resampled = np.mean([_bootstrap_scores(statistics, rng) for statistics in runs], axis=0)
    # The interval is centred on the value itself, since resampling inflates a score such as ACE.
    low, high = value + np.quantile(resampled - resampled.mean(axis=0), [0.025, 0.975], axis=0)
    return pd.DataFrame({"value": value, "low": low, "high": high}, index=SCORE_NAMES)


def _bootstrap_scores(statistics: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    blocks = np.array_split(statistics, min(BOOTSTRAP_BLOCK_COUNT, len(statistics)))
    block_means = np.array([block.mean(axis=0) for block in blocks])
    block_indices = rng.integers(len(blocks), size=(BOOTSTRAP_RESAMPLE_COUNT, len(blocks)))
    return compute_scores(block_means[block_indices])


def _compute_chunk_statistics(posterior: Posterior, truth: xr.Dataset) -> np.ndarray:
    mean = posterior.mean()
    quantiles = posterior.quantile(QUANTILE_LEVELS)
    samples = posterior.sample(CRPS_SAMPLE_COUNT)
    field_statistics = [
        _compute_event_statistics(truth[name].values, mean[name].values, quantiles[name].values, samples[name].values)
        for name in truth
    ]
    return np.stack(field_statistics, axis=1)


def _compute_event_statistics(
    truth: np.ndarray, mean: np.ndarray, quantiles: np.ndarray, samples: np.ndarray
) -> np.ndarray:
    """Return (event, statistic) for one field on (event, point), whose quantiles are at `QUANTILE_LEVELS`."""
    lower_bounds, upper_bounds = np.split(quantiles, 2)
    is_covered = [(lower <= truth) & (truth <= upper) for lower, upper in zip(lower_bounds, upper_bounds, strict=True)]
    terms = [np.square(truth, dtype=float), np.square(mean - truth, dtype=float), compute_fair_crps(truth, samples)]
    return np.column_stack([term.mean(axis=1, dtype=float) for term in [*terms, *is_covered]])
