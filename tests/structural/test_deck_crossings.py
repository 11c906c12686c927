"""Crossings of the built-in deck, against the direct solution of every frame."""

import numpy as np
import pandas as pd
import pytest

from morfast.loads.streams import LATERAL_STEP_M
from morfast.loads.traffic import Loading
from morfast.sensing.reduction import superposition
from morfast.sensing.reduction.reduce import reduce_snapshots
from morfast.sensing.reduction.superposition import RECORD_FRAME_COUNT, simulate_records
from morfast.settings.deck import DeckSettings
from morfast.structural.deck import compute_response, generate_deck_snapshots
from morfast.structural.deck_crossings import DeckCrossings

SMALL_DECK = {"span": 12, "width": 8, "girders": 3, "lanes": 2, "ei": 3e6, "grid": (9, 7), "events": 600}
SENSORS = pd.DataFrame({"channel": ["a", "b", "c"], "field": ["kx", "kx", "w"], "point": [15, 33, 31]})
RATE_HZ = 20.0


def convert_to_loading(record):
    """List every vehicle of `record` in every frame."""
    frame_count = len(record.travel_times)
    parts = []
    for lane_index, (entry_times, speeds, offsets, vehicles) in enumerate(record.streams):
        frames, indices = np.indices((frame_count, len(speeds))).reshape(2, -1)
        front_stations = (record.travel_times[frames] - entry_times[indices]) * speeds[indices]
        stations = front_stations[:, None] - vehicles.axle_offsets[indices]
        lattice_offsets = (offsets[indices] / LATERAL_STEP_M).round().clip(-5, 5) * LATERAL_STEP_M
        lanes = np.full(len(frames), lane_index)
        parts.append(Loading(frame_count, frames, lanes, lattice_offsets, stations, vehicles.axle_loads[indices]))
    return Loading.concatenate(parts)


@pytest.mark.parametrize(("kind", "variant_count"), [("road", 3), ("rail", 1)])
def test_reduced_records_equal_the_direct_solution(kind, variant_count, monkeypatch):
    monkeypatch.setattr(superposition, "VIBRATING_RECORD_FRACTION", 0)
    deck = DeckSettings(**SMALL_DECK, variants=variant_count, traffic={"kind": kind})
    reduced = reduce_snapshots(generate_deck_snapshots(deck), SENSORS, None, np.random.default_rng(0), False)
    _, H = reduced.field_index.build_observation_matrix(reduced.field_index.resolve_terms(SENSORS))
    crossings = DeckCrossings.create(deck, RATE_HZ)
    frames = simulate_records(crossings, reduced, H, np.random.default_rng(1))

    record = crossings.traffic.sample_record(deck.lane_lengths, RECORD_FRAME_COUNT, RATE_HZ, np.random.default_rng(1))
    rows = slice(0, RECORD_FRAME_COUNT, 10)
    loading = convert_to_loading(record._replace(travel_times=record.travel_times[rows]))
    fields = compute_response(crossings.variants[0], loading).to_dataarray().transpose("event", ...).values
    readings = reduced.observation_model.whiten_readings(fields.reshape(len(fields), -1) @ H.T)
    states = (fields / reduced.variant_gains[0, :, None]).reshape(len(fields), -1)
    scale = reduced.basis.entry_scale
    probe_scale = frames.probe_matrix @ scale
    for actual, expected in [
        (frames.readings[rows], readings),
        (frames.coefficients[rows] @ reduced.basis.modes.T, states / scale),
        (frames.probe_values[rows] / probe_scale, states @ frames.probe_matrix.T / probe_scale),
    ]:
        assert np.linalg.norm(actual - expected) < 0.01 * np.linalg.norm(expected - expected.mean(axis=0))
    assert frames.variants[::RECORD_FRAME_COUNT][:4].tolist() == [index % variant_count for index in range(4)]
