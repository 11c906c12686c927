"""Accuracy and calibration of the `auto` method: `python -m benchmarks.accuracy [SECTION ...]`."""

import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
import xarray as xr

from benchmarks import print_table
from benchmarks.accuracy.independent_deck import simulate_independent_events
from benchmarks.accuracy.reference import CachedDeckSetup
from benchmarks.accuracy.residual_flow import ResidualFlow
from morfast.sensing.estimators.auto.least_squares import tune_least_squares
from morfast.sensing.estimators.auto.training_problem import TrainingProblem
from morfast.sensing.posterior.fields import Posterior
from morfast.sensing.posterior.output_operator import OutputOperator, apply_matrix
from morfast.sensing.reduction.reduce import reduce_snapshots
from morfast.sensing.scores import (
    SCORE_NAMES,
    compute_posterior_statistics,
    compute_sample_statistics,
    compute_scores,
)
from morfast.settings.deck import DeckSettings
from morfast.store.model_serialisation import Model, fit_model
from morfast.structural.deck import sample_deck_variants, scale_stiffness
from tests.fixtures import load_cases
from tests.fixtures.reference_deck import (
    DOMAIN_NAMES,
    HISTORY_FRAME_COUNT,
    MOMENT_FIELDS,
    SHIFTED_DOMAIN_NAMES,
    TEST_FRAME_COUNT,
    DeckCase,
    simulate_sensor_readings,
)

REFERENCE_SETUP = CachedDeckSetup()
ENSEMBLE_SETUP = CachedDeckSetup(DeckSettings(grid=(48, 41), variants=40), steps=2000)
SMALL_DECK_SETUP = CachedDeckSetup(
    DeckSettings(span=22, width=9, girders=3, lanes=2, ei=1.3e7, grid=(36, 25), variants=1),
    location_count=6,
    event_count=4000,
)
SCORE_COLUMNS = ["Least squares", *SCORE_NAMES]
METHODS = ("auto", "paper")
POINT_PAIR_COUNT = 64
JOINT_SAMPLE_COUNT = 49
LOAD_CASE_WANDER = 0.1


def print_domain_scores(setup: CachedDeckSetup = REFERENCE_SETUP) -> None:
    """Print the scores in each traffic domain, their mean over the shifted domains, and those of the largest frames."""
    rows = {}
    largest_frame_statistics = []
    for domain in DOMAIN_NAMES:
        case = setup.create_case(domain)
        posterior = _predict_with_history(setup, case).sel(point=setup.scored_points)
        statistics = compute_posterior_statistics(posterior, case.truth)
        rows[domain] = np.r_[setup.compute_least_squares_nrmse(case), compute_scores(statistics)]
        peaks = np.abs(posterior.mean().Mx.values).max(axis=1)
        largest_frame_statistics.append(statistics[peaks >= np.quantile(peaks, 0.99)])
    rows["Shifted"] = np.mean([rows[domain] for domain in SHIFTED_DOMAIN_NAMES], axis=0)
    rows["Largest 1% of each domain's frames"] = np.r_[np.nan, compute_scores(np.concatenate(largest_frame_statistics))]
    print_table(setup.get_cache_name("auto"), ["Domain", *SCORE_COLUMNS], ([name, *row] for name, row in rows.items()))


def print_fault_scores() -> None:
    """Print the scores with missing channels, with a deck that differs from the model, and with gain errors."""
    setup = REFERENCE_SETUP
    missing_channel_scores = [_score_with_missing_channels(domain) for domain in SHIFTED_DOMAIN_NAMES]
    mismatched_case = setup.create_case("E0", real=scale_stiffness(setup.deck, 1.10, 0.84, 1.11))
    exact_case = setup.create_case("E0")
    gains = np.random.default_rng(0).normal(1, 0.03, len(setup.sensors))
    gain_error_case = DeckCase(exact_case.readings * gains, exact_case.history * gains, exact_case.truth)
    rows = [
        ["40 of 160 channels missing, shifted", *np.mean(missing_channel_scores, axis=0)],
        ["EI +10%, Dy −16%, Dk +11%", *_score_with_baseline(setup, mismatched_case)],
        ["Gains off by σ 3%", *_score_with_baseline(setup, gain_error_case)],
    ]
    print_table("Sensor faults and model errors", ["Fault", *SCORE_COLUMNS], rows)


def print_unseen_deck_scores() -> None:
    """Print the scores of a model that was trained on an ensemble of decks, on ten other decks."""
    setup = ENSEMBLE_SETUP
    decks = sample_deck_variants(setup.deck, 10, np.random.default_rng(1000))
    scores = np.array([_score_with_baseline(setup, setup.create_case("E0", 400, real=deck)) for deck in decks])
    rows = [[index, *deck_scores] for index, deck_scores in enumerate(scores)]
    print_table("Ten unseen decks", ["Deck", *SCORE_COLUMNS], [*rows, ["Mean", *scores.mean(axis=0)]])


def print_joint_sample_scores() -> None:
    """Print the calibration of statistics that depend on several points at once, without adaptation."""
    header = ["Method", "Statistic", *(f"ACE, {field}" for field in MOMENT_FIELDS), "nCRPS", "ACE"]
    print_table("Joint samples, shifted", header, _iter_joint_sample_rows(REFERENCE_SETUP))


def print_small_deck_scores() -> None:
    """Print the scores on a smaller deck with 6 sensor locations, and compare the methods there."""
    setup = SMALL_DECK_SETUP
    print_domain_scores(setup)
    cases = [setup.create_case(domain, 60) for domain in SHIFTED_DOMAIN_NAMES]
    rows = []
    for method in METHODS:
        scores = [_score_case(setup, case, method) for case in cases]
        rows.append([method, *np.mean(scores, axis=0)])
    print_table("The same 60 events of each shifted domain", ["Method", *SCORE_NAMES], rows)


def _predict_with_history(setup: CachedDeckSetup, case: DeckCase, method: str = "auto") -> Posterior:
    return setup.load_model(method).predict(case.readings, history=case.history)


def _score_case(setup: CachedDeckSetup, case: DeckCase, method: str = "auto") -> np.ndarray:
    return compute_scores(compute_posterior_statistics(_predict_with_history(setup, case, method), case.truth))


def _score_with_baseline(setup: CachedDeckSetup, case: DeckCase) -> np.ndarray:
    return np.r_[setup.compute_least_squares_nrmse(case), _score_case(setup, case)]


def _score_with_missing_channels(domain: str) -> np.ndarray:
    case = REFERENCE_SETUP.create_case(domain, 400)
    missing = np.random.default_rng(DOMAIN_NAMES.index(domain)).choice(case.readings.columns, 40, replace=False)
    reduced_case = DeckCase(case.readings.drop(columns=missing), case.history.drop(columns=missing), case.truth)
    return np.r_[np.nan, _score_case(REFERENCE_SETUP, reduced_case)]


def _iter_joint_sample_rows(setup: CachedDeckSetup) -> Iterator[list[object]]:
    paired_indices = np.random.default_rng(0).permutation(len(setup.scored_points))[:POINT_PAIR_COUNT]
    functionals: dict[str, Callable[[np.ndarray], np.ndarray]] = {
        "maximum": lambda values: values.max(axis=-1, keepdims=True),
        "difference": lambda values: values[..., :POINT_PAIR_COUNT] - values[..., paired_indices],
    }
    ace_index = SCORE_NAMES.index("ACE")
    cases = [setup.create_case(domain, 200) for domain in SHIFTED_DOMAIN_NAMES]
    truth = xr.concat([case.truth for case in cases], "event")
    for method in METHODS:
        model = setup.load_model(method)
        posteriors = (model.predict(case.readings).sel(point=setup.scored_points) for case in cases)
        samples = xr.concat(
            [posterior.sample(JOINT_SAMPLE_COUNT)[list(MOMENT_FIELDS)] for posterior in posteriors], "time"
        )
        for name, functional in functionals.items():
            field_statistics = [
                compute_sample_statistics(functional(truth[field].values), functional(samples[field].values))
                for field in MOMENT_FIELDS
            ]
            field_aces = [compute_scores(statistics[:, None])[ace_index] for statistics in field_statistics]
            overall_scores = compute_scores(np.stack(field_statistics, axis=1))
            yield [method, name, *field_aces, overall_scores[SCORE_NAMES.index("nCRPS")], overall_scores[ace_index]]


def print_flow_scores() -> None:
    """Print the calibration at the field's maximum of the closed-form samples and of a flow, on the small deck."""
    setup = SMALL_DECK_SETUP
    model = setup.load_model("auto")
    # The seed of `fit` gives the model's basis again.
    rng = np.random.default_rng(0)
    source = reduce_snapshots(setup.generate_snapshots(), setup.sensors, None, rng, as_published=False)
    flow = ResidualFlow.fit(model.estimator, tune_least_squares(TrainingProblem.from_snapshots(source), rng), rng)
    cases = [setup.create_case(domain, 200) for domain in SHIFTED_DOMAIN_NAMES]
    readings = pd.concat([case.readings for case in cases], ignore_index=True)
    truth = xr.concat([case.truth for case in cases], "event")
    coefficients = flow.draw_coefficients(model, readings, JOINT_SAMPLE_COUNT, rng)
    unscaled_model = replace(model, estimator=replace(model.estimator, peak_calibrator=None))

    def draw_closed_form(candidate: Model, field: str) -> np.ndarray:
        return (
            candidate.predict(readings)[field].sel(point=setup.scored_points).sample(JOINT_SAMPLE_COUNT)[field].values
        )

    def draw_flow(field: str) -> np.ndarray:
        outputs = OutputOperator.from_points(model.basis, setup.scored_points, np.array([model.fields.index(field)]))
        return apply_matrix(coefficients, outputs.modes).swapaxes(0, 1) * outputs.scale.astype(np.float32)

    samplers = {
        "Closed form": partial(draw_closed_form, model),
        "Closed form without peak scaling": partial(draw_closed_form, unscaled_model),
        "Flow": draw_flow,
    }
    rows = []
    for name, draw in samplers.items():
        maxima = ((truth[field].values.max(axis=-1), draw(field).max(axis=-1)) for field in MOMENT_FIELDS)
        statistics = [compute_sample_statistics(true[:, None], samples[..., None]) for true, samples in maxima]
        aces = [compute_scores(values[:, None])[SCORE_NAMES.index("ACE")] for values in statistics]
        rows.append([name, *aces, np.mean(aces)])
    print_table("ACE at the maximum, small deck", ["Sampler", *MOMENT_FIELDS, "Mean"], rows)


def print_independent_deck_scores() -> None:
    """Print the scores of the small deck's model on a copy that scikit-fem solves, under other vehicles."""
    setup = SMALL_DECK_SETUP
    model = setup.load_model("auto")
    rng = np.random.default_rng(0)
    points = np.r_[setup.sensors.point.unique(), setup.scored_points[::3]]
    x, y = (model.field_index.positions[axis][points] for axis in "xy")
    events = simulate_independent_events(setup.deck, x, y, TEST_FRAME_COUNT + HISTORY_FRAME_COUNT, rng)
    events = events.assign_coords(point=points)
    readings = simulate_sensor_readings(events, setup.sensors, rng)
    truth = events[list(MOMENT_FIELDS)].isel(event=slice(TEST_FRAME_COUNT)).sel(point=setup.scored_points[::3])
    rows = []
    for name, gain_std in {"Exact gauges": 0, "Gains off by σ 3%": 0.03}.items():
        logged = readings * rng.normal(1, gain_std, len(setup.sensors))
        rows.append([name, *_score_case(setup, DeckCase(logged[:TEST_FRAME_COUNT], logged[TEST_FRAME_COUNT:], truth))])
    print_table("An independently solved deck", ["Site", *SCORE_NAMES], rows)


def print_new_load_case_scores() -> None:
    """Print the coverage on a cantilever plate under the source's load cases, and under 30 others."""
    rows = []
    for case_count, gauge_count in product((6, 20), (9, 18)):
        rng = np.random.default_rng(1)
        source_cases = range(1000, 1000 + case_count)
        snapshots = load_cases.simulate_load_cases(source_cases, 600 // case_count, LOAD_CASE_WANDER, rng)
        sensors = load_cases.create_sensors(snapshots, gauge_count)
        model = fit_model(snapshots.isel(event=rng.permutation(600)), sensors)
        row: list[object] = [case_count, gauge_count]
        for cases in (source_cases, range(2000, 2030)):
            events = load_cases.simulate_load_cases(cases, 300 // len(cases), LOAD_CASE_WANDER, rng)
            readings = simulate_sensor_readings(events, sensors, rng)
            truth = events.sel(point=load_cases.solve_plate().x > 0).drop_sel(point=sensors.point, errors="ignore")
            for history in (readings, None):
                scores = compute_scores(compute_posterior_statistics(model.predict(readings, history), truth))
                row += [scores[SCORE_NAMES.index("ACE")], scores[SCORE_NAMES.index("95%")]]
        rows.append(row)
    columns = map(", ".join, product(("Known", "New"), ("history", "no history"), ("ACE", "95%")))
    print_table("Load cases that the source lacked", ["Cases", "Gauges", *columns], rows)


SECTIONS = {
    "domains": print_domain_scores,
    "faults": print_fault_scores,
    "joint": print_joint_sample_scores,
    "flow": print_flow_scores,
    "independent_deck": print_independent_deck_scores,
    "new_load_cases": print_new_load_case_scores,
    "unseen_decks": print_unseen_deck_scores,
    "small_deck": print_small_deck_scores,
}

if __name__ == "__main__":
    for section in sys.argv[1:] or SECTIONS:
        SECTIONS[section]()
