"""The `alarms` stage and the verdict: on scripted checks, through the real pipeline, and on a store of 0.2.0."""

import json
import shutil
from dataclasses import dataclass, field

import pandas as pd
import pytest
import yaml
from typer.testing import CliRunner

import morfast
from morfast.assessment.findings import Findings
from morfast.assessment.verdict import Status
from morfast.cli.main import app
from morfast.context import select_structures
from morfast.errors import SettingsError
from morfast.periods import ALWAYS, DAY, EARLIEST, Period
from morfast.pipeline.runner import ALL_STAGES, run_stages
from morfast.pipeline.stages import alarms, assess
from morfast.queries.alarms import add_verdict, list_stored_episodes
from morfast.services.acknowledge import acknowledge_episode
from morfast.services.notifications import send_notifications
from morfast.settings.loading import load_fleet
from tests.fixtures.beams import BeamFleet, get_modification_times
from tests.fixtures.detections import START_NS, create_checks, create_detection, to_time_ns
from tests.fixtures.receivers import run_webhook_server
from tests.fixtures.stage_runs import load_context, run_pipeline
from tests.test_released import extract_archive

PUBLIC_COLUMNS = ["id", "kind", "status", "subject", "onset", "raised", "cleared", "acknowledged"]


@dataclass
class ScriptedChecks:
    """Replaces the evaluation of the checks, and records the start of each evaluated period."""

    detections: list = field(default_factory=list)
    error: Exception | None = None
    starts_ns: list = field(default_factory=list)

    def __call__(self, context, period, now_ns):
        if self.error:
            raise self.error
        self.starts_ns.append(period.start)
        return Findings(context.name, checks=create_checks(*self.detections))


@pytest.fixture
def script(monkeypatch):
    checks = ScriptedChecks()
    monkeypatch.setattr(alarms, "evaluate_period", checks)
    return checks


@pytest.fixture
def context(tmp_path):
    (tmp_path / "fleet.yaml").write_text("structures: {north: {archives: '*.csv', timezone: UTC}}")
    return load_context(tmp_path)


def ingest_day(context, directory, day_index, value=0):
    """Write and ingest a logger file of one minute at the start of a day."""
    times = pd.date_range(pd.Timestamp(START_NS + day_index * DAY), periods=60, freq="s", name="time")
    pd.DataFrame({"S1": range(value, value + 60)}, times).to_csv(directory / f"{day_index}.csv")
    assert run_stages(context, ["ingest"]).problems == []


def run_alarms(context):
    return run_stages(context, ["alarms"])


def get_status(context, *detections, period=ALWAYS):
    return add_verdict(context, Findings(context.name, checks=create_checks(*detections)), period).status


def invoke_command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def test_only_the_changed_days_and_their_look_back_are_evaluated(context, script, tmp_path):
    for day_index in (0, 100, 200):
        ingest_day(context, tmp_path, day_index)
    run_alarms(context)
    before = get_modification_times(tmp_path)
    assert run_alarms(context).job_count == 0
    assert get_modification_times(tmp_path) == before
    for day_index in (200, 100):
        ingest_day(context, tmp_path, day_index, value=1000)
        run_alarms(context)
    assert script.starts_ns == [EARLIEST, START_NS + 170 * DAY, START_NS + 70 * DAY]


def test_the_clock_plans_one_job_when_the_readings_become_stale(context, script, monkeypatch, tmp_path):
    ingest_day(context, tmp_path, 0)
    job_counts = []
    for hours in (1, 25, 27, 500):
        monkeypatch.setattr(alarms, "time_ns", lambda hours=hours: to_time_ns(hours))
        job_counts.append(run_alarms(context).job_count)
    assert job_counts == [1, 0, 1, 0]


def test_a_check_that_raises_is_one_alarm_until_it_recovers(context, script):
    script.error = KeyError("x")
    assert run_alarms(context).failed
    assert run_alarms(context).failed
    assert [episode.is_active for episode in list_stored_episodes(context)] == [True]
    script.error = None
    assert not run_alarms(context).failed
    assert [episode.is_active for episode in list_stored_episodes(context)] == [False]


def test_an_ended_alarm_gives_its_status_to_later_periods_until_acknowledged(context, script):
    script.detections = [create_detection(onset=1, cleared=2), create_detection("gauge", onset=1, cleared=2)]
    later_period = Period(to_time_ns(100), to_time_ns(200))
    assert get_status(context, *script.detections) == Status.REVIEW
    run_alarms(context)
    assert get_status(context, period=later_period) == Status.REVIEW
    assert get_status(context, period=Period(to_time_ns(-9), to_time_ns(0))) == Status.NO_ACTION
    (episode,) = (item for item in list_stored_episodes(context) if item.detection.kind == "limit")
    acknowledge_episode([context], episode.id, "Ada", "An abnormal load had a permit.")
    assert get_status(context, period=later_period) == Status.NO_ACTION
    assert get_status(context, *script.detections) == Status.NO_ACTION
    assert get_status(context, *script.detections, create_detection(onset=5, cleared=6)) == Status.REVIEW


def test_an_id_from_a_report_can_be_acknowledged_before_the_stage_has_run(context, script, tmp_path):
    script.detections = [create_detection(cleared=2)]
    (episode,) = add_verdict(context, Findings("north", checks=create_checks(*script.detections)), ALWAYS).alarms
    note = "=1+1 <b>ε</b> [red]\x1b[2J\nsecond line"
    invoke_command("acknowledge", tmp_path, episode.id.upper(), "--note", note, "--name", "Ada")
    invoke_command("acknowledge", tmp_path, episode.id, "--note", "Confirmed.")
    (row,) = json.loads(invoke_command("alarms", tmp_path, "--json"))
    assert [item["note"] for item in row["acknowledgements"]] == [note, "Confirmed."]
    assert row["acknowledged"] == row["acknowledgements"][0]["time"]
    assert "[red]\\x1b[2J\\nsecond line" in invoke_command("alarms", tmp_path)
    assert invoke_command("alarms", tmp_path, "--open") == "north: no alarms\n"


@pytest.mark.parametrize(("note", "cause"), [("Seen.", "no alarm 'a0'"), (" ", "--note must not be empty")])
def test_an_invalid_acknowledgement_is_rejected(context, script, note, cause):
    with pytest.raises(SettingsError, match=cause):
        acknowledge_episode([context], "a0", "Ada", note)


def test_the_table_has_a_row_for_each_episode_that_overlaps_the_period(context, script, tmp_path):
    script.detections = [create_detection(onset=1, cleared=2), create_detection("gauge", onset=5, subject="S4")]
    run_alarms(context)
    north = morfast.open_fleet(tmp_path)["north"]
    table = north.alarms()
    assert list(table)[:8] == PUBLIC_COLUMNS
    assert list(table.status) == ["Review limits and fatigue", "Repair a gauge"]
    assert table.raised[0] == pd.Timestamp("2026-03-01T01:15Z")
    assert list(table.cleared.isna()) == [False, True]
    assert table.acknowledged.isna().all()
    assert list(north.alarms("2026-03-01T02:00").subject) == ["S4"]
    assert north.alarms(end="2026-03-01T01:00").dtypes.equals(table.dtypes)


def write_limit(beams, limit):
    (beams.directory / "hotspots.csv").write_text(f"name,field,point,limit,limit_on\nmidspan,M,20,{limit},live\n")


def load_limit_alarms(beams):
    return morfast.open_fleet(beams.fleet_file)["beam"].alarms().query("kind == 'limit'").set_index("id")


@pytest.fixture(scope="module")
def overloaded_directory(tmp_path_factory):
    beams = BeamFleet(tmp_path_factory.mktemp("overloaded"), sample_rate_hz=1).write_fleet()
    write_limit(beams, 500)
    run_pipeline(beams.fleet_file)
    return beams.directory


@pytest.fixture
def beams(overloaded_directory, tmp_path):
    """A beam whose heaviest loads exceed its limit, after one run."""
    return BeamFleet(shutil.copytree(overloaded_directory, tmp_path / "fleet"), sample_rate_hz=1)


def test_ids_and_acknowledgements_survive_recomputation(beams):
    before = load_limit_alarms(beams)
    acknowledge_episode([load_context(beams.fleet_file)], before.index[0], "Ada", "Seen.")
    write_limit(beams, 498)
    run_pipeline(beams.fleet_file)
    after = load_limit_alarms(beams)
    assert not after.withdrawn[before.index].any()
    assert after.acknowledged_by[before.index[0]] == "Ada"


def test_a_corrected_limit_withdraws_its_episodes_only_once_the_results_are_current(beams, monkeypatch):
    def fail_job(context, job):
        raise OSError("disk full")

    episode_ids = list(load_limit_alarms(beams).index)
    assert episode_ids
    write_limit(beams, 5000)
    with monkeypatch.context() as patch:
        patch.setattr(assess, "run_job", fail_job)
        assert run_stages(load_context(beams.fleet_file), ALL_STAGES).failed
    assert not load_limit_alarms(beams).withdrawn.any()
    assert morfast.open_fleet(beams.fleet_file)["beam"].findings().status == Status.REVIEW
    run_pipeline(beams.fleet_file)
    assert load_limit_alarms(beams).withdrawn.to_dict() == dict.fromkeys(episode_ids, True)
    assert morfast.open_fleet(beams.fleet_file)["beam"].findings().status != Status.REVIEW


def test_an_upgraded_store_sends_one_digest_for_each_structure(tmp_path):
    fleet_file = extract_archive("0.2.0", tmp_path) / "fleet" / "fleet.yaml"
    with run_webhook_server() as webhook:
        settings = yaml.safe_load(fleet_file.read_text()) | {"operations": {"webhook": webhook.url}}
        fleet_file.write_text(yaml.safe_dump(settings))
        fleet = load_fleet(fleet_file)
        contexts = select_structures(fleet, ["beam", "deck"])
        assert "limit" in set(morfast.open_fleet(fleet_file)["beam"].alarms().kind)
        for _ in range(2):
            assert [run_alarms(context).problems for context in contexts] == [[], []]
            assert send_notifications(fleet, contexts) == []
    assert sorted(alert["structure"] for alert in webhook.alerts) == ["beam", "deck"]


def test_a_failed_stage_and_stale_data_are_alarms_that_clear(tmp_path):
    beams = BeamFleet(tmp_path, sample_rate_hz=1).write_fleet(structure_settings={"sensors": "missing.csv"})
    context = load_context(beams.fleet_file)
    assert run_stages(context, ["ingest", "train", "alarms"]).failed
    active_keys = {episode.detection.key for episode in list_stored_episodes(context) if episode.is_active}
    assert active_keys == {"stale", "failed:train"}
    (tmp_path / "sensors.csv").rename(tmp_path / "missing.csv")
    run_pipeline(beams.fleet_file, ["train", "alarms"])
    states = {episode.detection.key: episode.is_active for episode in list_stored_episodes(context)}
    assert states == {"stale": True, "failed:train": False}


def test_a_live_run_and_a_back_fill_store_the_same_limit_episodes(beams, tmp_path):
    back_fill = BeamFleet(tmp_path / "back-fill", sample_rate_hz=1).write_fleet(file_indices=(0, 1))
    write_limit(back_fill, 500)
    beams.write_logger_file(1)
    for fleet in (beams, back_fill):
        run_pipeline(fleet.fleet_file)
    columns = ["onset", "raised", "cleared", "withdrawn"]
    pd.testing.assert_frame_equal(load_limit_alarms(beams)[columns], load_limit_alarms(back_fill)[columns])
