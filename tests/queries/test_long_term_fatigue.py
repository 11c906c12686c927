"""A DNV curve, damage-equivalent loads and damage by wind speed, from logger files to the findings and the report."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError

from morfast.assessment.verdict import CheckOutcome
from morfast.periods import ALWAYS
from morfast.queries.findings import compute_findings
from morfast.services.report import write_report
from morfast.settings.assessment import AssessmentSettings
from morfast.settings.fatigue import FatigueSettings
from morfast.settings.loading import load_fleet
from tests.fixtures.beams import GAUGE_POINTS, NOISE, BeamFleet, create_snapshots, simulate_true_moments
from tests.fixtures.stage_runs import run_pipeline
from tests.queries.test_findings import count_rainflow_cycles

WIND_SPEEDS = {1: 5.0, 2: 15.0}
"""The wind speed in each logger file, to which the stress is proportional. The files lie in two windows."""
TABLE = {"edges": [0, 10, 20], "weights": [90, 10]}
HOURS_PER_YEAR = 8766
# The hot spots are at gauges, so that the error of the estimate hides no error of the counting.
HOTSPOTS = """\
name,field,point,sn_curve,sn_thickness,dff,del_slope,del_cycles,del_years
midspan,M,22,DNV D free corrosion,50,2,4,,
quarter,M,9,,,,3,1e7,25
"""


def simulate_stress(file_index):
    return simulate_true_moments(file_index) * WIND_SPEEDS[file_index] / 10


def sum_ranges(stress, slope):
    ranges, counts = np.transpose(count_rainflow_cycles(np.asarray(stress)))
    return counts @ ranges**slope


def compute_true_damage(stress):
    return 2 * sum_ranges(stress * 2**0.2, 3) / 10**11.687


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    directory = tmp_path_factory.mktemp("long_term")
    settings = {
        "source": {"snapshots": "stress.nc"},
        "channels": {"Wind": {"role": "environment", "units": "m/s"}},
        "fatigue": {"channel": "Wind", "table": TABLE},
        "assessment": {"paths": 10},
    }
    fleet = BeamFleet(directory).write_fleet((), settings)
    snapshots = create_snapshots()
    snapshots.M.attrs["units"] = "MPa"
    snapshots.to_netcdf(directory / "stress.nc")
    (directory / "hotspots.csv").write_text(HOTSPOTS)
    (directory / "beam").mkdir()
    rng = np.random.default_rng(0)
    for file_index, speed in WIND_SPEEDS.items():
        readings = simulate_stress(file_index)[list(GAUGE_POINTS.values())].set_axis(list(GAUGE_POINTS), axis=1)
        readings = readings.assign(Wind=speed)
        (readings + rng.normal(0, NOISE, readings.shape)).to_csv(directory / "beam" / f"{file_index}.csv")
    return fleet


@pytest.fixture(scope="module")
def context(fleet):
    return run_pipeline(fleet.fleet_file)


@pytest.fixture(scope="module")
def findings(context):
    return compute_findings(context, ALWAYS)


def check_fatigue(context, required_years, **fatigue_settings):
    """Return the fatigue check under other settings, none of which needs another run."""
    update = {
        "fatigue": FatigueSettings(**{"channel": "Wind", **fatigue_settings}),
        "assessment": AssessmentSettings(paths=10, remaining_years=required_years),
    }
    checks = compute_findings(replace(context, settings=context.settings.model_copy(update=update)), ALWAYS).checks
    return next(check for check in checks if check.name == "Fatigue of midspan")


def test_the_damage_is_that_of_the_true_stress_on_the_dnv_curve(findings):
    (fatigue,) = findings.fatigue
    stress = pd.concat(map(simulate_stress, WIND_SPEEDS))[22]
    assert fatigue.curve == "DNV D free corrosion"
    assert fatigue.damage.median == pytest.approx(compute_true_damage(stress), rel=0.1)


def test_the_equivalent_loads_are_those_of_the_true_stress(findings):
    stress = pd.concat(map(simulate_stress, WIND_SPEEDS))
    midspan, quarter = findings.equivalent_loads
    assert midspan.load.median == pytest.approx((sum_ranges(stress[22], 4) / 7200) ** (1 / 4), rel=0.03)
    lifetime_sum = sum_ranges(stress[9], 3) / 2 * HOURS_PER_YEAR * 25
    assert quarter.load.median == pytest.approx((lifetime_sum / 1e7) ** (1 / 3), rel=0.03)


def test_the_long_term_weights_each_wind_speed_by_its_probability(findings):
    long_term = findings.fatigue[0].long_term
    hourly_damage = [compute_true_damage(simulate_stress(index)[22]) for index in WIND_SPEEDS]
    assert [item.observed_hours for item in long_term.bins] == [1, 1]
    assert long_term.annual_damage.median == pytest.approx(np.dot([0.9, 0.1], hourly_damage) * HOURS_PER_YEAR, rel=0.1)
    hourly_sums = [sum_ranges(simulate_stress(index)[22], 4) for index in WIND_SPEEDS]
    expected_load = (np.dot([0.9, 0.1], hourly_sums) / 3600) ** (1 / 4)
    assert findings.equivalent_loads[0].long_term_load.median == pytest.approx(expected_load, rel=0.03)


def test_the_long_term_life_decides_the_verdict(context, findings):
    fatigue = findings.fatigue[0]
    assert fatigue.remaining_years.lower < fatigue.long_term.remaining_years.lower
    years = fatigue.long_term.remaining_years.lower
    assert check_fatigue(context, 0.99 * years, table=TABLE).outcome == CheckOutcome.PASSED
    assert check_fatigue(context, 1.01 * years, table=TABLE).outcome == CheckOutcome.FAILED


def test_storms_that_the_record_lacks_withhold_a_pass_and_raise_no_alarm(context, findings):
    years = findings.fatigue[0].long_term.remaining_years.lower
    check = check_fatigue(context, 0.5 * years, table={"edges": [0, 10, 20, 40], "weights": [90, 10, 2]})
    assert check.outcome == CheckOutcome.NOT_EVALUATED
    assert "could shorten the life" in check.text


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"weibull": {"scale": 10, "shape": 2}}, "too little data hold 78% of the long term"),
        ({"channel": "M4", "table": TABLE}, "no readings of an environment channel M4"),
    ],
)
def test_a_long_term_without_evidence_is_not_evaluated(context, settings, reason):
    check = check_fatigue(context, 0, **settings)
    assert check.outcome == CheckOutcome.NOT_EVALUATED
    assert reason in check.text


@pytest.mark.parametrize(
    "settings",
    [{}, {"table": {"edges": [0, 1, 2], "weights": [1]}}, {"weibull": {"scale": 10, "shape": 2, "bin_width": 0.01}}],
)
def test_an_invalid_distribution_is_refused(settings):
    with pytest.raises(ValidationError):
        FatigueSettings(channel="Wind", **settings)


def test_the_report_has_the_tables(fleet, context):
    write_report(load_fleet(fleet.fleet_file))
    path = next((fleet.directory / "report").rglob("fatigue_bins.csv"))
    assert pd.read_csv(path).probability.tolist() == [0.9, 0.1]
    assert pd.read_csv(path.with_name("equivalent_loads.csv")).hotspot.tolist() == ["midspan", "quarter"]
    assert any("Long term, by Wind" in page.read_text() for page in (fleet.directory / "report").rglob("*.html"))
