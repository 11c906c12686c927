"""A fatigue detail and a limit, from logger files through the stored windows to the findings."""

import numpy as np
import pytest

from morfast.periods import ALWAYS
from morfast.queries.findings import compute_findings
from tests.fixtures.beams import HOTSPOT_POINTS, BeamFleet, create_snapshots, simulate_true_moments
from tests.fixtures.stage_runs import run_pipeline

FILE_INDICES = (1, 2)  # These run from 23:00 to 01:00, and fill parts of two windows.
FRAMES_PER_MINUTE = 120
DETAIL_CATEGORY_MPA = 71
LIMIT_MPA = 500


def count_rainflow_cycles(stress):
    """Return the (range, count) pairs of the three-point rainflow method, with the residue as half cycles."""
    distinct = stress[np.diff(stress, prepend=np.nan) != 0]
    slopes = np.diff(distinct)
    reversals = distinct[np.concatenate([[True], slopes[:-1] * slopes[1:] < 0, [True]])]
    cycles = []
    stack = []
    for reversal in reversals:
        stack.append(reversal)
        while len(stack) >= 3 and abs(stack[-1] - stack[-2]) >= abs(stack[-2] - stack[-3]):
            stress_range = abs(stack[-2] - stack[-3])
            if len(stack) == 3:
                cycles.append((stress_range, 0.5))
                del stack[0]
            else:
                cycles.append((stress_range, 1.0))
                del stack[-3:-1]
    return cycles + [(stress_range, 0.5) for stress_range in np.abs(np.diff(stack))]


def compute_miner_sum(stress):
    """Return the damage on the S-N curve of slope 3, after checking that no range lies below its knee."""
    ranges, counts = np.transpose(count_rainflow_cycles(stress))
    assert ranges.min() > DETAIL_CATEGORY_MPA * (2 / 5) ** (1 / 3)
    return np.sum(counts * (ranges / DETAIL_CATEGORY_MPA) ** 3) / 2e6


@pytest.fixture(scope="module")
def true_stress():
    return np.concatenate([simulate_true_moments(index)[HOTSPOT_POINTS["midspan"]] for index in FILE_INDICES])


@pytest.fixture(scope="module")
def context(tmp_path_factory):
    """The beam with a unit section modulus, so that its moments are stresses in MPa."""
    directory = tmp_path_factory.mktemp("fatigue")
    fleet = BeamFleet(directory).write_fleet(FILE_INDICES, {"source": {"snapshots": "stress.nc"}})
    snapshots = create_snapshots()
    snapshots.M.attrs["units"] = "MPa"
    snapshots.to_netcdf(directory / "stress.nc")
    (directory / "hotspots.csv").write_text(
        "name,field,point,detail,gamma_mf,limit,limit_on\n"
        f"midspan,M,{HOTSPOT_POINTS['midspan']},{DETAIL_CATEGORY_MPA},1,{LIMIT_MPA},live\n"
    )
    return run_pipeline(fleet.fleet_file)


@pytest.fixture(scope="module")
def record_findings(context):
    return compute_findings(context, ALWAYS)


@pytest.fixture(scope="module")
def last_half_hour_findings(context):
    """The findings of a period that begins within the second window."""
    return compute_findings(context, context.parse_period("2026-03-02T00:30", "2026-03-02T01:00"))


def test_the_damage_agrees_with_a_rainflow_count_of_the_true_stress(record_findings, true_stress):
    (fatigue,) = record_findings.fatigue
    assert fatigue.observed == 1
    assert fatigue.damage.median == pytest.approx(compute_miner_sum(true_stress), rel=0.1)


def test_a_period_that_cuts_a_window_counts_only_the_cycles_within_it(last_half_hour_findings, true_stress):
    (fatigue,) = last_half_hour_findings.fatigue
    expected = compute_miner_sum(true_stress[-30 * FRAMES_PER_MINUTE :])
    assert fatigue.damage.median == pytest.approx(expected, rel=0.1)


def test_the_total_damage_does_not_depend_on_where_the_period_starts(record_findings, last_half_hour_findings):
    expected = record_findings.fatigue[0].total_damage.median
    assert last_half_hour_findings.fatigue[0].total_damage.median == pytest.approx(expected, rel=1e-4)


def test_the_utilisation_agrees_with_the_largest_true_stress(record_findings, true_stress):
    (check,) = record_findings.limits
    assert check.utilisation.median == pytest.approx(true_stress.max() / LIMIT_MPA, rel=0.05)
