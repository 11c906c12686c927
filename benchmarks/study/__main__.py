"""The tables and the figure of docs/study.md: `python -m benchmarks.study [SECTION ...]`."""

import sys
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from benchmarks import OUTPUT_DIRECTORY, print_table
from benchmarks.accuracy.reference import CachedDeckSetup, compute_nrmse
from benchmarks.placement import create_pysensors_model
from benchmarks.study import samplers
from benchmarks.study.experiment import SampleTransform, StudyExperiment, get_gated_scale
from benchmarks.study.regimes import WEIGHTING_NAMES, evaluate_weightings
from morfast.sensing.adaptation.transport import is_gate_open
from morfast.sensing.posterior.output_operator import OutputOperator
from morfast.sensing.scores import SCORE_NAMES, compute_posterior_statistics, compute_scores, summarise_scores
from tests.fixtures.reference_deck import DOMAIN_NAMES, MOMENT_FIELDS, SHIFTED_DOMAIN_NAMES, DeckCase

EXPERIMENT = StudyExperiment(CachedDeckSetup())
SOURCE_DOMAINS = ("E0",)
REPORTED_SCORES = ("NRMSE", "nCRPS", "ACE")

type LabelledStatistics = tuple[str, list[np.ndarray]]
"""A row's label, and the scoring statistics of each domain that the row averages over."""


def compare_main_methods() -> None:
    """Print the scores of the Gaussian reference, MoRF, AST, `auto` and two linear baselines, and plot them."""
    gaussian_sampler = samplers.create_residual_sampler(replace(EXPERIMENT.estimator, flow=None))
    results = {
        "Gaussian reference": EXPERIMENT.evaluate_sampler(gaussian_sampler, DOMAIN_NAMES),
        "Gaussian + AST": EXPERIMENT.evaluate_sampler(gaussian_sampler, DOMAIN_NAMES, EXPERIMENT.apply_ast),
        "MoRF": EXPERIMENT.evaluate_sampler(EXPERIMENT.morf_sampler, DOMAIN_NAMES),
        "MoRF-AST": EXPERIMENT.evaluate_sampler(EXPERIMENT.morf_sampler, DOMAIN_NAMES, EXPERIMENT.apply_ast),
        "auto": [_evaluate_auto(EXPERIMENT.get_case(domain)) for domain in DOMAIN_NAMES],
    }
    _print_scores("E0", ((method, statistics[:1]) for method, statistics in results.items()))
    _print_scores("Shifted", ((method, statistics[1:]) for method, statistics in results.items()))

    baselines = {"Least squares": EXPERIMENT.setup.compute_least_squares_nrmse, "PySensors": _compute_pysensors_nrmse}
    rows = []
    for name, compute_error in baselines.items():
        source_error, *shifted_errors = (compute_error(EXPERIMENT.get_case(domain)) for domain in DOMAIN_NAMES)
        rows.append([name, 100 * source_error, 100 * np.mean(shifted_errors)])
    print_table("NRMSE, %", ["", "E0", "Shifted"], rows)

    gate_rows = ([domain, *EXPERIMENT.estimate_ast_state(domain)] for domain in DOMAIN_NAMES)
    print_table("The gate", ["Domain", "α_v", "Open"], gate_rows)
    _plot_scores_by_domain(results)


def compare_ast_variants() -> None:
    """Print the scores of MoRF-AST with one part of AST changed at a time."""
    transforms: dict[str, SampleTransform] = {
        "Bures": EXPERIMENT.apply_ast,
        "Cholesky": _apply_cholesky_map,
        "Re-centred on the Gaussian mean": _apply_recentred_ast,
        "Gate that ignores truncation": _apply_ast_ignoring_truncation,
        "History of 25 events": partial(EXPERIMENT.apply_ast, history_count=25),
        "History of 400 events": partial(EXPERIMENT.apply_ast, history_count=400),
    }
    rows = (
        (name, EXPERIMENT.evaluate_sampler(EXPERIMENT.morf_sampler, DOMAIN_NAMES, transform))
        for name, transform in transforms.items()
    )
    _print_scores("Variations of AST, nine domains", rows)


def compare_history_weightings() -> None:
    """Print the ACE with each weighting of the history, as two domains alternate at several rates."""
    rows = ([dwell_minutes, *_compute_weighting_aces(dwell_minutes)] for dwell_minutes in (5, 10, 20, 40, 80, 160))
    print_table("ACE with N1 and V6 in turn", ["Dwell, min", *WEIGHTING_NAMES], rows)


def compare_operating_conditions() -> None:
    """Print the sensitivity of the scores to the number of Heun steps, to excess noise, and to fewer sensors."""
    _print_scores("Heun steps, 60 events of E0", _iter_step_count_results())
    _print_scores("Noise above its stated level, E0", _iter_excess_noise_results())
    _print_scores("12 locations, shifted", _iter_sparse_layout_results())


def compare_other_posteriors() -> None:
    """Print the scores of other flows, and of AST applied to posteriors that are not flows."""
    _print_scores("Other flows, E0", _iter_flow_results())
    _print_scores("The same map on other posteriors, shifted", _iter_non_flow_results())


def _print_scores(title: str, results: Iterable[LabelledStatistics]) -> None:
    rows = ([label, *_format_scores(statistics)] for label, statistics in results)
    print_table(title, ["", "NRMSE, %", "nCRPS, %", "ACE"], rows)


def _format_scores(domain_statistics: list[np.ndarray]) -> list[str]:
    """Format each reported score with the half-width of its bootstrap interval."""
    summary = summarise_scores(domain_statistics).loc[list(REPORTED_SCORES)].mul([100, 100, 1], axis=0)
    return [f"{score.value:#.3g} ± {(score.high - score.low) / 2:.2g}" for score in summary.itertuples()]


def _plot_scores_by_domain(results: dict[str, list[np.ndarray]]) -> None:
    figure = Figure(figsize=(10, 3.2), layout="constrained")
    markers = ("v", "s", "D", "^", "o")
    for axes, score_name in zip(figure.subplots(1, 3), REPORTED_SCORES, strict=True):
        for method_index, (method, domain_statistics) in enumerate(results.items()):
            summaries = [summarise_scores([statistics]).loc[score_name] for statistics in domain_statistics]
            value, low, high = np.array(summaries).T
            x = np.arange(len(DOMAIN_NAMES)) + (method_index - 2) / 8
            axes.errorbar(x, value, (high - low) / 2, fmt=markers[method_index], ms=3, lw=0.8, label=method)
        axes.set(xticks=range(len(DOMAIN_NAMES)), xticklabels=DOMAIN_NAMES, title=score_name, ylim=(0, None))
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=len(results), frameon=False)
    figure.savefig(OUTPUT_DIRECTORY / "study.png", dpi=110)


def _evaluate_auto(case: DeckCase) -> np.ndarray:
    posterior = EXPERIMENT.setup.load_model("auto").predict(case.readings, history=case.history)
    return compute_posterior_statistics(posterior, case.truth)


def _compute_pysensors_nrmse(case: DeckCase) -> float:
    """Compute the NRMSE of PySensors' regularised reconstruction, from the same channels and with the same modes."""
    source = EXPERIMENT.source
    operator = OutputOperator.from_points(source.basis, case.truth.point.values)
    channel_count = len(source.sensor_modes)
    modes = np.vstack([source.sensor_modes, operator.modes])
    mode_norms = np.linalg.norm(modes, axis=0)
    model = create_pysensors_model(modes / mode_norms, np.arange(channel_count))
    predictions = model.predict(EXPERIMENT.whiten_readings(case.readings), prior=mode_norms, noise=1.0)
    outputs = operator.offset + operator.scale * predictions[:, channel_count:]
    field_names = source.field_index.fields
    fields = dict(zip(field_names, np.split(outputs, len(field_names), axis=1), strict=True))
    return compute_nrmse(case.truth, xr.Dataset({name: (("time", "point"), fields[name]) for name in MOMENT_FIELDS}))


def _factor_posterior_covariance(prior_scale: float) -> np.ndarray:
    sensor_modes = EXPERIMENT.source.sensor_modes
    precision = np.eye(sensor_modes.shape[1]) / prior_scale + sensor_modes.T @ sensor_modes
    return np.linalg.cholesky(np.linalg.inv(precision))


def _apply_cholesky_map(samples: np.ndarray, domain: str) -> np.ndarray:
    """Apply AST with the triangular map between the two covariances instead of the Bures map."""
    state = EXPERIMENT.estimate_ast_state(domain)
    if not state.is_gate_open:
        return samples
    linear_map = _factor_posterior_covariance(state.scale) @ np.linalg.inv(_factor_posterior_covariance(1))
    mean = samples.mean(axis=1, keepdims=True)
    return mean + (samples - mean) @ linear_map.T.astype(np.float32)


def _apply_recentred_ast(samples: np.ndarray, domain: str) -> np.ndarray:
    """Apply AST, and move the samples' mean to the Gaussian posterior mean under the rescaled prior."""
    readings = EXPERIMENT.whiten_readings(EXPERIMENT.get_case(domain).readings)
    noise_variance = np.full(len(readings), 1 / EXPERIMENT.estimate_ast_state(domain).scale)
    gaussian_mean = EXPERIMENT.estimator.reference.compute_mean(readings, noise_variance)
    return EXPERIMENT.apply_ast(samples, domain) - samples.mean(axis=1, keepdims=True) + gaussian_mean[:, None]


def _apply_ast_ignoring_truncation(samples: np.ndarray, domain: str) -> np.ndarray:
    """Apply AST with a gate that tests the scale in the truncated basis only."""
    scale = EXPERIMENT.estimate_ast_state(domain).scale
    return EXPERIMENT.apply_bures_map(samples, scale if is_gate_open(np.array(scale)) else 1.0)


def _compute_weighting_aces(dwell_minutes: int) -> list[float]:
    aces = []
    for domain_statistics in evaluate_weightings(EXPERIMENT, dwell_minutes).values():
        scores = np.mean([compute_scores(statistics) for statistics in domain_statistics], axis=0)
        aces.append(scores[SCORE_NAMES.index("ACE")])
    return aces


def _iter_step_count_results() -> Iterator[LabelledStatistics]:
    case = EXPERIMENT.get_case("E0")
    for step_count in (1, 2, 4, 100):
        sampler = samplers.create_residual_sampler(EXPERIMENT.estimator, step_count)
        samples = EXPERIMENT.draw_samples(sampler, case.readings[:60])
        yield str(step_count), [EXPERIMENT.compute_statistics(samples, case.truth)]


def _iter_excess_noise_results() -> Iterator[LabelledStatistics]:
    case = EXPERIMENT.get_case("E0")
    rng = np.random.default_rng(0)
    for noise_factor in (2, 4):
        added_noise_std = np.sqrt(noise_factor**2 - 1) * EXPERIMENT.model.noise
        readings = case.readings + rng.normal(0, added_noise_std, case.readings.shape)
        history = case.history + rng.normal(0, added_noise_std, case.history.shape)
        scale = get_gated_scale(EXPERIMENT.model.predict(readings, history=history).adaptation)
        samples = EXPERIMENT.apply_bures_map(EXPERIMENT.draw_samples(EXPERIMENT.morf_sampler, readings), scale)
        yield f"MoRF-AST, {noise_factor}×", [EXPERIMENT.compute_statistics(samples, case.truth)]
        yield f"auto, {noise_factor}×", [_evaluate_auto(DeckCase(readings, history, case.truth))]


def _iter_sparse_layout_results() -> Iterator[LabelledStatistics]:
    experiment = StudyExperiment(replace(EXPERIMENT.setup, location_count=12))
    yield "MoRF", experiment.evaluate_sampler(experiment.morf_sampler, SHIFTED_DOMAIN_NAMES)
    yield "MoRF-AST", experiment.evaluate_sampler(experiment.morf_sampler, SHIFTED_DOMAIN_NAMES, experiment.apply_ast)


def _iter_flow_results() -> Iterator[LabelledStatistics]:
    small_source_experiment = StudyExperiment(replace(EXPERIMENT.setup, event_count=250))
    for experiment in (EXPERIMENT, small_source_experiment):
        label = f"MoRF, {experiment.setup.event_count} events"
        yield label, experiment.evaluate_sampler(experiment.morf_sampler, SOURCE_DOMAINS)
        for conditioned_on in ("y", "μ"):
            sampler = samplers.create_direct_sampler(experiment.source, conditioned_on, experiment.cache_name)
            yield f"Flow on c given {conditioned_on}", experiment.evaluate_sampler(sampler, SOURCE_DOMAINS)
    sampler = samplers.create_guided_sampler(EXPERIMENT.source, EXPERIMENT.cache_name)
    yield f"Guided sampling, {samplers.GUIDED_STEP_COUNT} steps", EXPERIMENT.evaluate_sampler(sampler, SOURCE_DOMAINS)


def _iter_non_flow_results() -> Iterator[LabelledStatistics]:
    sampler_factories = {
        "Deep ensemble": samplers.create_deep_ensemble_sampler,
        "Mixture regression": samplers.create_mixture_sampler,
    }
    for name, create_sampler in sampler_factories.items():
        sampler = create_sampler(EXPERIMENT.source)
        yield name, EXPERIMENT.evaluate_sampler(sampler, SHIFTED_DOMAIN_NAMES)
        yield f"{name} + AST", EXPERIMENT.evaluate_sampler(sampler, SHIFTED_DOMAIN_NAMES, EXPERIMENT.apply_ast)


SECTIONS = {
    "main_methods": compare_main_methods,
    "parts_of_ast": compare_ast_variants,
    "history_weights": compare_history_weightings,
    "conditions": compare_operating_conditions,
    "other_posteriors": compare_other_posteriors,
}

if __name__ == "__main__":
    for section in sys.argv[1:] or SECTIONS:
        SECTIONS[section]()
