"""Tests that the fleet page shows the present state, whatever has changed since the last request."""

import io
import shutil
from threading import Event

import pandas as pd
import pytest
import yaml

from morfast.assessment.findings import Reason, Status
from morfast.dashboard import monitor
from morfast.dashboard.addresses import create_structure_url
from morfast.dashboard.fleet_page import SINCE_HEADER
from morfast.periods import MINUTE, parse_time
from morfast.pipeline.runner import run_stages
from morfast.queries.pending_files import LIVE_DELAY_NS
from morfast.report.summary import StructureSummary
from tests.fixtures.beams import BeamFleet
from tests.fixtures.dashboards import ALARMED_NAME, REQUEST_TIMEOUT_SECONDS, add_structures, serve_fleet
from tests.fixtures.stage_runs import load_context, run_pipeline

RECORD_END_NS = parse_time("2026-03-01T23:00Z")
OUTDATED_TEXT = "The results are out of date"


def load_fleet_table(client):
    return pd.read_csv(io.BytesIO(client.get("/fleet.csv").content), index_col="structure")


def load_checks(client):
    return client.get(create_structure_url(ALARMED_NAME, "checks.csv")).text


@pytest.fixture
def evaluation_times(monkeypatch):
    """The current time of each evaluation that the monitor makes."""
    times_ns = []
    evaluate_period = monitor.evaluate_period

    def record_evaluation(context, period, now_ns):
        times_ns.append(now_ns)
        return evaluate_period(context, period, now_ns)

    monkeypatch.setattr(monitor, "evaluate_period", record_evaluation)
    return times_ns


def change_setting(fleet):
    settings = yaml.safe_load(fleet.fleet_file.read_text())["structures"][ALARMED_NAME]
    add_structures(fleet.fleet_file, {ALARMED_NAME: settings | {"encoding": "cp1252"}})


def change_limit(fleet):
    path = fleet.directory / "hotspots.csv"
    path.write_text(path.read_text().replace("5000", "4000"))


def change_source(fleet):
    with (fleet.directory / "beam.npz").open("ab") as file:
        file.write(b" ")


def add_logger_file(fleet):
    fleet.write_logger_file(1)


def delete_estimates(fleet):
    shutil.rmtree(fleet.directory / "store" / load_context(fleet.fleet_file).store.prefix / "series" / "estimates")


@pytest.mark.parametrize("change", [change_setting, change_limit, change_source, add_logger_file, delete_estimates])
def test_any_changed_input_shows_at_the_next_request(alarmed_fleet, evaluation_times, change):
    with serve_fleet(alarmed_fleet.fleet_file) as client:
        before = load_fleet_table(client)
        pd.testing.assert_frame_equal(load_fleet_table(client), before)
        assert len(evaluation_times) == 1

        change(alarmed_fleet)
        after = load_fleet_table(client)
        assert after.unevaluated_checks[ALARMED_NAME] > before.unevaluated_checks[ALARMED_NAME]


def test_a_structures_page_is_not_served_from_an_outdated_cache(alarmed_fleet):
    with serve_fleet(alarmed_fleet.fleet_file) as client:
        assert OUTDATED_TEXT not in load_checks(client)
        change_limit(alarmed_fleet)
        assert OUTDATED_TEXT in load_checks(client)


def test_readings_become_stale_as_time_passes(alarmed_fleet, evaluation_times, monkeypatch):
    stale_ns = RECORD_END_NS + int(load_context(alarmed_fleet.fleet_file).settings.assessment.stale_hours * 60) * MINUTE
    with serve_fleet(alarmed_fleet.fleet_file) as client:
        for now_ns in (stale_ns - 2 * MINUTE, stale_ns - MINUTE, stale_ns + MINUTE):
            monkeypatch.setattr("morfast.queries.cached_results.time_ns", lambda now_ns=now_ns: now_ns)
            assert load_fleet_table(client).stale[ALARMED_NAME] == (now_ns > stale_ns)
    assert len(evaluation_times) == 2


def test_a_live_loggers_unread_rows_become_overdue(alarmed_fleet, monkeypatch):
    path = alarmed_fleet.directory / "beam" / "000.csv"
    with path.open("a") as file:
        file.write("2026-03-01 23:00:00.000" + ",500" * 7 + "\n")
    counts = []
    with serve_fleet(alarmed_fleet.fleet_file) as client:
        for offset_ns in (-MINUTE, MINUTE):
            now_ns = path.stat().st_mtime_ns + LIVE_DELAY_NS + offset_ns
            monkeypatch.setattr("morfast.queries.cached_results.time_ns", lambda now_ns=now_ns: now_ns)
            counts.append(load_fleet_table(client).unevaluated_checks[ALARMED_NAME])
    assert counts[1] > counts[0]


@pytest.mark.parametrize("uses_s3", [False, True], ids=["disk", "s3"])
def test_new_results_show_while_a_run_is_writing(tmp_path, request, uses_s3):
    store = request.getfixturevalue("s3").create_location() if uses_s3 else "store"
    fleet = BeamFleet(tmp_path).write_fleet(store=store)
    last_readings = []
    with serve_fleet(fleet.fleet_file) as client:

        def request_fleet(*_):
            row = load_fleet_table(client).loc["beam"]
            assert "cannot be evaluated" not in row.reason
            last_readings.append(row.last_frame)

        request_fleet()
        # The callback runs between jobs, while the run holds the structure's lock.
        result = run_stages(load_context(fleet.fleet_file), ("ingest", "condition"), report_progress=request_fleet)
        assert not result.problems
        assert pd.isna(last_readings[0])
        assert last_readings[-1] == "2026-03-01T22:59:59Z"

        fleet.write_logger_file(1)
        request_fleet()
        run_pipeline(fleet.fleet_file, ("ingest",))
        request_fleet()
        assert last_readings[-2:] == ["2026-03-01T22:59:59Z", "2026-03-01T23:59:59Z"]


def test_a_broken_structure_keeps_its_alarm_and_does_not_stop_the_others(alarmed_fleet):
    prefix = load_context(alarmed_fleet.fleet_file).store.prefix
    for commit in (alarmed_fleet.directory / "store" / prefix / "readings" / "log").iterdir():
        commit.write_text("damaged")
    add_structures(alarmed_fleet.fleet_file, {"new": {"archives": ["new/*.csv"]}})
    with serve_fleet(alarmed_fleet.fleet_file) as client:
        table = load_fleet_table(client)
        assert table.action.to_dict() == {ALARMED_NAME: Status.REVIEW, "new": Status.RESTORE_DATA}
        assert "Alarms may be missing" in client.get("/alarms").text
        page = client.get(create_structure_url(ALARMED_NAME))
        assert page.status_code == 200
        assert "the store is damaged" in page.text
        assert client.get("/structures/new/").status_code == 200


def test_an_invalid_fleet_file_is_shown_until_it_is_corrected(tmp_path):
    fleet_file = BeamFleet(tmp_path).write_fleet(file_indices=()).fleet_file
    valid_text = fleet_file.read_text()
    with serve_fleet(fleet_file) as client:
        fleet_file.write_text("structures: [")
        response = client.get("/")
        assert response.status_code == 400
        assert "not valid YAML" in response.text
        fleet_file.write_text(valid_text)
        assert client.get("/").status_code == 200


def test_a_green_state_that_is_not_verified_in_time_is_pending(tmp_path, monkeypatch):
    may_finish = Event()

    def evaluate_as_green(context, now_ns):
        assert may_finish.wait(REQUEST_TIMEOUT_SECONDS)
        return monitor.StructureState(StructureSummary(context.name, [Reason(Status.NO_ACTION, "data", "", "")]), [])

    monkeypatch.setattr(monitor, "_evaluate_state", evaluate_as_green)
    fleet = BeamFleet(tmp_path).write_fleet(file_indices=())
    with serve_fleet(fleet.fleet_file) as client:
        may_finish.set()
        assert "icon good" in client.get("/").text

        may_finish.clear()
        fleet.write_logger_file(0)
        with monkeypatch.context() as patch:
            patch.setattr(monitor, "RESPONSE_TIMEOUT_SECONDS", 0.05)
            page = client.get("/").text
        assert "icon good" not in page
        since = page.partition('data-since="')[2].partition('"')[0]

        may_finish.set()
        assert "icon good" in client.get("/", headers={SINCE_HEADER: since}).text


@pytest.mark.parametrize(
    ("path", "expected_status", "expected_text"),
    [
        ("/structures/missing/", 404, "no structure 'missing'"),
        ("/structures/beam/?start=yesterday", 400, "cannot read 'yesterday' as a time"),
        ("/structures/beam/?start=2026-03-02&end=2026-03-01", 400, "must come after the start"),
        ("/structures/beam/missing.csv", 404, "no table 'missing'"),
        ("/structures/beam/alarms/missing", 404, "no alarm 'missing'"),
    ],
)
def test_an_invalid_address_gets_its_cause(client, path, expected_status, expected_text):
    response = client.get(path)
    assert response.status_code == expected_status
    assert expected_text in response.text
