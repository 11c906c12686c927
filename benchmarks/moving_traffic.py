"""`auto` on the reference deck under moving traffic: `python -m benchmarks.moving_traffic [CASE ...]`.

The cases are `records` (15 gauges, from an hour of records), `deck` (15 gauges, from the built-in deck) and `reference`
(160 channels, from the built-in deck), which is also compared with `paper`. Models are cached in
benchmarks/output/models/.
"""

import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from time import process_time

import numpy as np
import pandas as pd
import xarray as xr

from benchmarks import print_table
from benchmarks.accuracy.reference import MODEL_DIRECTORY, CachedDeckSetup
from morfast.sensing.scores import SCORE_NAMES, compute_posterior_statistics, compute_scores
from morfast.settings.deck import DeckSettings
from morfast.store.model_serialisation import Model, fit_model, load_model
from morfast.structural.deck import REFERENCE_DECK
from morfast.structural.deck_crossings import DeckCrossings
from tests.fixtures.moving_traffic import RATE_HZ, create_girder_sensors, simulate_record, simulate_source
from tests.fixtures.reference_deck import MOMENT_FIELDS, SHIFTED_DOMAIN_NAMES, simulate_sensor_readings

COARSE_DECK = DeckSettings(grid=(48, 31), variants=1)
"""An hour of records on this grid takes 3 GB. The girders' centrelines are among its points."""
SOURCE_RECORD_COUNT = 60
SOURCE_RECORD_SECONDS = 60
TEST_SECONDS = 240
TEST_POINT_COUNT = 256
SCORED_FRAME_STRIDE = 6
PAPER_FRAME_STRIDE = 24
UNUSUAL_SPEEDS = (0.02, 0.5, 2, 45, 90)
"""In m/s. The first is a queue that all but stands."""
DEAD_FRACTION = 0.2
REPORTED_SCORES = ["NRMSE", "nCRPS", "ACE", "95%"]


@dataclass(frozen=True)
class MovingTrafficCase:
    """A deck with its sensors, and the source from which its model is fitted."""

    name: str
    deck: DeckSettings

    @cached_property
    def sensors(self) -> pd.DataFrame:
        """The sensor table."""
        return CachedDeckSetup().sensors if self.name == "reference" else create_girder_sensors(self.deck)

    def simulate_source(self, points: list[int] | None = None) -> xr.Dataset:
        """Simulate the hour of records, at `points` or on the whole grid."""
        return simulate_source(
            self.deck, SOURCE_RECORD_COUNT, SOURCE_RECORD_SECONDS, np.random.default_rng(200), points
        )

    def load_model(self) -> Model:
        """Load the model. If it is not cached, fit it first, and record the CPU time among its scores."""
        path = MODEL_DIRECTORY / f"moving-traffic-{self.name}.model"
        if not path.exists():
            if self.name == "records":
                snapshots, crossings = self.simulate_source(), None
            else:
                snapshots = CachedDeckSetup(self.deck).generate_snapshots()
                crossings = DeckCrossings.create(self.deck, RATE_HZ)
            start = process_time()
            model = fit_model(snapshots, self.sensors, crossings=crossings)
            replace(model, scores=model.scores | {"cpu_seconds": round(process_time() - start)}).save(path)
        return load_model(path)

    def load_frame_wise_model(self) -> Model:
        """Load `auto` as fitted on independent snapshots, with the whole of its own training."""
        if self.name == "reference":
            return CachedDeckSetup().load_model("auto")
        path = MODEL_DIRECTORY / "moving-traffic-frame-wise.model"
        if not path.exists():
            fit_model(CachedDeckSetup(self.deck).generate_snapshots(), self.sensors).save(path)
        return load_model(path)

    def simulate_test(
        self, domain: str, seconds: float = TEST_SECONDS, speed: float | None = None
    ) -> tuple[pd.DataFrame, xr.Dataset]:
        """Return the noisy readings of a new record, and its true moments at points without a sensor."""
        gauged_points = self.sensors.point.unique()
        other_points = np.setdiff1d(np.arange(np.prod(self.deck.grid)), gauged_points)
        points = np.sort(np.random.default_rng(0).choice(other_points, TEST_POINT_COUNT, replace=False))
        rng = np.random.default_rng([300, SHIFTED_DOMAIN_NAMES.index(domain), round(100 * (speed or 0))])
        record = simulate_record(self.deck, domain, seconds, rng, [*gauged_points, *points], speed)
        readings = simulate_sensor_readings(record, self.sensors, rng).set_axis(pd.Index(record.time.values))
        return readings, record[list(MOMENT_FIELDS)].sel(point=points)


CASES = {
    "records": MovingTrafficCase("records", COARSE_DECK),
    "deck": MovingTrafficCase("deck", COARSE_DECK),
    "reference": MovingTrafficCase("reference", REFERENCE_DECK),
}


def _score_model(
    model: Model,
    readings: pd.DataFrame,
    truth: xr.Dataset,
    stride: int = SCORED_FRAME_STRIDE,
    history: pd.DataFrame | None = None,
) -> np.ndarray:
    """Return `REPORTED_SCORES` over every `stride`-th frame."""
    frames = slice(None, None, stride)
    posterior = model.predict(readings, history).isel(time=frames)
    statistics = compute_posterior_statistics(posterior, truth.isel(event=frames))
    return compute_scores(statistics)[[SCORE_NAMES.index(name) for name in REPORTED_SCORES]]


def _score_case(case: MovingTrafficCase) -> Iterator[list[object]]:
    """Score the frame-wise model and the model that uses time."""
    model = case.load_model()
    print(model.scores)
    frame_wise = case.load_frame_wise_model()

    def score_both(readings: pd.DataFrame, truth: xr.Dataset) -> list[float]:
        return [*_score_model(frame_wise, readings, truth).tolist(), *_score_model(model, readings, truth).tolist()]

    domain_scores = [score_both(*case.simulate_test(domain)) for domain in SHIFTED_DOMAIN_NAMES]
    yield from ([domain, *scores] for domain, scores in zip(SHIFTED_DOMAIN_NAMES, domain_scores, strict=True))
    yield ["Shifted", *np.mean(domain_scores, axis=0).tolist()]
    for speed in UNUSUAL_SPEEDS:
        yield [f"V6 at {speed} m/s", *score_both(*case.simulate_test("V6", TEST_SECONDS / 2, speed))]
    readings, truth = case.simulate_test("V2")
    yield ["V2 at 10 Hz", *score_both(readings[::2], truth.isel(event=slice(None, None, 2)))]
    live_readings = readings.sample(frac=1 - DEAD_FRACTION, axis=1, random_state=0)
    yield [f"V2, {DEAD_FRACTION:.0%} dead", *score_both(live_readings, truth)]


def _compare_with_paper(case: MovingTrafficCase) -> Iterator[list[object]]:
    """Score `paper`, with a history of each domain for AST, and the model that uses time, on the same frames."""
    setup = CachedDeckSetup()
    paper, model = setup.load_model("paper"), case.load_model()
    all_scores = []
    for domain in SHIFTED_DOMAIN_NAMES:
        test = *case.simulate_test(domain), PAPER_FRAME_STRIDE
        paper_scores = _score_model(paper, *test, setup.create_case(domain, 1).history)
        all_scores.append([*paper_scores.tolist(), *_score_model(model, *test).tolist()])
        yield [domain, *all_scores[-1]]
    yield ["Shifted", *np.mean(all_scores, axis=0).tolist()]


def main() -> None:
    """Print a table for each requested case, or for all."""
    columns = ["Traffic", *(f"Frame-wise {name}" for name in REPORTED_SCORES), *REPORTED_SCORES]
    for name in sys.argv[1:] or CASES:
        print_table(name.capitalize(), columns, _score_case(CASES[name]))
        if name == "reference":
            paper_columns = [column.replace("Frame-wise", "`paper`") for column in columns]
            print_table("Beside the published method", paper_columns, _compare_with_paper(CASES[name]))


if __name__ == "__main__":
    main()
