"""Tests of the monthly reports."""

import json

import pytest

from morfast.flows.deployments import build_deployments
from morfast.periods import DAY, HOUR, Period, parse_time
from morfast.services.monthly_reports import iter_ended_months, write_monthly_reports
from morfast.settings.loading import load_fleet
from tests.fixtures.beams import BeamFleet, get_modification_times
from tests.fixtures.stage_runs import run_pipeline


def test_months_run_from_midnight_to_midnight_in_the_zone():
    months = dict(iter_ended_months(parse_time("2026-02-28T23:30Z"), parse_time("2026-04-30T22:00Z"), "Europe/Paris"))
    assert months == {
        "2026-03": Period(parse_time("2026-02-28T23:00Z"), parse_time("2026-03-31T22:00Z")),
        "2026-04": Period(parse_time("2026-03-31T22:00Z"), parse_time("2026-04-30T22:00Z")),
    }
    assert list(iter_ended_months(parse_time("2026-03-05"), parse_time("2026-04-01T04:00Z"), "-05:00")) == []
    assert list(iter_ended_months(parse_time("2027-01-01"), parse_time("2026-04-01"), None)) == []


@pytest.fixture
def write_months(tmp_path, monkeypatch):
    """A function that writes the monthly reports at a given time."""

    def write_at(now_ns):
        monkeypatch.setattr("morfast.services.monthly_reports.time_ns", lambda: now_ns)
        return write_monthly_reports(load_fleet(tmp_path / "fleet.yaml"))

    return write_at


def test_a_month_waits_for_its_results_is_written_once_and_is_caught_up(tmp_path, write_months):
    beams = BeamFleet(tmp_path).write_fleet()
    monthly = tmp_path / "report" / "monthly"
    april_ns = parse_time("2026-04-01")
    run_pipeline(beams.fleet_file, ("ingest", "condition"))
    (problem,) = write_months(april_ns + 2 * DAY).problems
    assert problem.startswith("beam: the report of 2026-03 waits for `morfast run`")

    run_pipeline(beams.fleet_file)
    # The last readings are provisional, because none follow them.
    assert write_months(april_ns + HOUR).paths == []
    assert write_months(april_ns + DAY).paths == [monthly / "2026-03" / "index.html"]
    document = json.loads((monthly / "2026-03" / "structures" / "beam" / "report.json").read_text())
    assert (document["start"], document["end"]) == ("2026-03-01T22:00:00Z", "2026-04-01T00:00:00Z")
    modification_times = get_modification_times(monthly)

    result = write_months(parse_time("2026-06-02"))
    assert (result.paths, result.problems) == ([monthly / name / "index.html" for name in ("2026-04", "2026-05")], [])
    assert get_modification_times(monthly).items() > modification_times.items()
    assert not (tmp_path / "report" / "index.html").exists()


def test_the_monthly_schedule_deploys_its_own_flow(tmp_path):
    beams = BeamFleet(tmp_path).write_fleet((), operations={"schedules": {"run": "10 min", "monthly": "0 6 * * *"}})
    deployments = build_deployments(load_fleet(beams.fleet_file), "fleet.yaml", None).values()
    assert {deployment.entrypoint: deployment.parameters for deployment in deployments} == {
        "morfast.flows.monthly.report_months": {"fleet_file": "fleet.yaml"},
        "morfast.flows.fleet.run_fleet": {
            "fleet_file": "fleet.yaml",
            "steps": "run",
            "scheduler": None,
            "scheduled": True,
        },
    }
