"""Speed of selecting 24 channels from four at every point of the deck, against PySensors' default: QR on 24 modes."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import morfast
from benchmarks.placement import CHANNEL_COUNT, compute_whitened_readings, create_candidates, select_with_pysensors
from benchmarks.speed.harness import SpeedResult, measure_function
from morfast.settings.deck import DeckSettings
from morfast.structural.deck import generate_deck_snapshots


def run_benchmarks(directory: Path) -> Iterator[SpeedResult]:
    """Measure placement on three sizes of mesh and source."""
    for grid, event_count in [((48, 41), 2000), ((64, 48), 8000), ((128, 128), 4000)]:
        snapshots = generate_deck_snapshots(DeckSettings(grid=grid, events=event_count, variants=1))
        candidates = create_candidates(snapshots)
        cost = measure_function(partial(morfast.place, snapshots, candidates, CHANNEL_COUNT), 2)
        readings = compute_whitened_readings(snapshots, candidates)
        baseline_cost = measure_function(partial(select_with_pysensors, readings), 2)
        workload = f"Place {CHANNEL_COUNT} of {len(candidates):,} channels, {event_count:,} snapshots"
        yield SpeedResult(workload, cost, "PySensors", baseline_cost, note="PySensors is given a prepared matrix")
