"""Greedy placement agrees with a brute-force search, and respects forbidden zones."""

import numpy as np
import pandas as pd
import pytest

import morfast
from tests.fixtures import beams

POINT_COUNT = 41
NOISE = 5.0
SNAPSHOTS = beams.create_snapshots(300)
CANDIDATES = pd.DataFrame(
    {
        "channel": [f"M{point}" for point in range(POINT_COUNT)],
        "field": "M",
        "point": range(POINT_COUNT),
        "noise": NOISE,
    }
)


def compute_remaining_variance(points):
    """Return the total posterior variance of M given gauges at `points`, as a fraction of the prior variance."""
    covariance = np.cov(SNAPSHOTS.M.values.T)
    reading_covariance = covariance[np.ix_(points, points)] + NOISE**2 * np.eye(len(points))
    explained = covariance[:, points] @ np.linalg.solve(reading_covariance, covariance[points])
    return np.trace(covariance - explained) / np.trace(covariance)


def test_each_greedy_step_matches_a_brute_force_search():
    chosen = morfast.place(SNAPSHOTS, CANDIDATES, 5, existing=CANDIDATES[3:4])
    points = [3, *chosen.point]
    for count in range(1, 6):
        previous = points[:count]
        unused = set(range(POINT_COUNT)) - set(previous)
        minimum = min(compute_remaining_variance([*previous, point]) for point in unused)
        assert compute_remaining_variance(points[: count + 1]) == pytest.approx(minimum, rel=1e-3)
        assert chosen.attrs["error"][count] == pytest.approx(minimum**0.5, rel=1e-2)


def test_gauges_for_a_hotspot_in_a_forbidden_zone_are_at_its_boundary():
    hotspot = pd.DataFrame({"name": ["weld"], "field": "M", "point": 20})
    chosen = morfast.place(SNAPSHOTS, CANDIDATES, 2, hotspots=hotspot, forbidden=[{"x": (9, 11)}])
    assert sorted(chosen.point) == [17, 23]


def test_count_above_the_number_of_candidates_is_rejected():
    with pytest.raises(morfast.InputError, match="cannot choose 42 of 41"):
        morfast.place(SNAPSHOTS, CANDIDATES, 42)


def test_candidates_are_read_in_their_stated_encoding(tmp_path):
    CANDIDATES.assign(channel="Přístroj " + CANDIDATES.channel).to_csv(
        tmp_path / "c.csv", index=False, encoding="cp1250"
    )
    assert morfast.place(SNAPSHOTS, tmp_path / "c.csv", 1, encoding="cp1250").channel.item().startswith("Přístroj")
