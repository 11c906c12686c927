"""Tests of `write_report` on a store: ingest warnings, failures, and structures that were not requested."""

import json
import re
import shutil

import pandas as pd
import pytest

from morfast.assessment.findings import Status
from morfast.assessment.verdict import Acknowledgement
from morfast.context import select_structure
from morfast.errors import SettingsError
from morfast.periods import ALWAYS, DAY, HOUR, parse_time
from morfast.pipeline.runner import run_stages
from morfast.queries.alarm_log import AlarmLog
from morfast.queries.chart_data import add_chart_data
from morfast.services.report import load_structure_view, write_report
from morfast.settings.loading import load_fleet
from tests.fixtures.beams import BeamFleet, create_sensors, get_modification_times

NOW_NS = parse_time("2026-03-01T23:05Z")
"""Five minutes after the end of the first logger file."""


@pytest.fixture
def beams(tmp_path, monkeypatch):
    """A fleet of two beams, with one hour of readings ingested for "north"."""
    monkeypatch.setattr("morfast.services.report.time_ns", lambda: NOW_NS)
    fleet = BeamFleet(tmp_path, ("north", "south")).write_fleet()
    ingest_files(fleet)
    return fleet


def ingest_files(beams):
    result = run_stages(select_structure(load_fleet(beams.fleet_file), "north"), ("ingest", "condition"))
    assert not result.problems


def write_beam_report(beams, *names, **options):
    return write_report(load_fleet(beams.fleet_file), names, **options)


def get_north_summary(report):
    return next(summary for summary in report.rows if summary.name == "north")


def list_reason_keys(report):
    return [reason.key for reason in get_north_summary(report).reasons]


def add_conflicting_file(beams):
    """Ingest a second file with different values for 100 rows of the first."""
    readings = pd.read_csv(beams.directory / "north" / "000.csv", index_col="time")
    (readings[:100] + 5).to_csv(beams.directory / "north" / "copy.csv")
    ingest_files(beams)


def test_a_conflict_between_files_is_shown_without_changing_the_status(beams):
    page_directory = beams.directory / "report" / "structures" / "north"
    before = write_beam_report(beams, "north")
    assert not (page_directory / "warnings.csv").exists()

    add_conflicting_file(beams)
    after = write_beam_report(beams, "north")

    (row,) = json.loads((page_directory / "report.json").read_text())["tables"]["warnings"]
    assert ".csv: conflict" in row["warning"]
    assert row["warning"] in (page_directory / "index.html").read_text(encoding="utf-8")
    assert list(pd.read_csv(page_directory / "warnings.csv").warning) == [row["warning"]]
    assert get_north_summary(after).reasons == get_north_summary(before).reasons
    assert not after.problems


def test_a_conflict_outside_the_period_is_not_shown(beams):
    add_conflicting_file(beams)
    report = write_beam_report(beams, "north", start="2026-03-05")
    assert not (report.index.parent / "structures" / "north" / "warnings.csv").exists()


def test_an_unchanged_report_is_not_written_again(beams):
    first = write_beam_report(beams)
    modification_times = get_modification_times(first.index.parent)
    assert write_beam_report(beams) == first
    assert get_modification_times(first.index.parent) == modification_times


def test_a_page_is_rewritten_after_an_acknowledgement_but_not_as_time_passes(beams, monkeypatch):
    page_directory = beams.directory / "report" / "structures" / "north"
    monkeypatch.setattr("morfast.services.report.time_ns", lambda: NOW_NS + 30 * DAY)
    write_beam_report(beams, "north")
    modification_times = get_modification_times(page_directory)
    monkeypatch.setattr("morfast.services.report.time_ns", lambda: NOW_NS + 30 * DAY + HOUR)
    write_beam_report(beams, "north")
    assert get_modification_times(page_directory) == modification_times

    episode_id = pd.read_csv(page_directory / "alarms.csv").id[0]
    store = select_structure(load_fleet(beams.fleet_file), "north").store
    AlarmLog(store).append_acknowledgement(episode_id, Acknowledgement(NOW_NS, "Ada", "Modem ordered"))
    write_beam_report(beams, "north")
    assert pd.read_csv(page_directory / "alarms.csv").note[0] == "Modem ordered"
    assert "Modem ordered" in (page_directory / "index.html").read_text(encoding="utf-8")


def test_a_period_without_readings_has_no_green_tick(beams):
    report = write_beam_report(beams, "north", start="2026-02-01", end="2026-02-02")
    for path in (report.index, report.index.parent / "structures" / "north" / "index.html"):
        page = path.read_text(encoding="utf-8")
        assert "icon good" not in page
        assert "2026-02-01 00:00 to 2026-02-02 00:00 UTC, no data" in page


@pytest.mark.parametrize(
    ("period", "directory_name", "expected_text"),
    [
        ({"start": "2026-03-01 22:10", "end": "2026-03-01T22:20Z"}, "2026-03-01T2210_to_2026-03-01T2220Z", "22:20 UTC"),
        ({"start": "2026/03/05"}, "2026-03-05_to_end", "From 2026-03-05 00:00 UTC, no data"),
        ({"end": "2026-02-01"}, "start_to_2026-02-01", "Until 2026-02-01 00:00 UTC, no data"),
    ],
)
def test_a_chosen_period_is_named_and_never_replaces_the_live_pages(beams, period, directory_name, expected_text):
    live = write_beam_report(beams)
    modification_times = get_modification_times(live.index.parent)

    chosen = write_beam_report(beams, "north", **period)

    assert get_modification_times(live.index.parent).items() > modification_times.items()
    assert chosen.index == live.index.parent / "periods" / directory_name / "index.html"
    assert chosen.issued.parent == live.issued.parent
    assert [summary.name for summary in chosen.rows] == ["north"]
    for name in ("index.html", "structures/north/index.html"):
        page = (chosen.index.parent / name).read_text(encoding="utf-8")
        assert expected_text in page
        assert "covers a chosen period" in page
        assert "covers a chosen period" not in (live.index.parent / name).read_text(encoding="utf-8")


def test_a_chosen_period_that_an_earlier_release_left_as_a_live_page_is_out_of_date(beams):
    chosen = write_beam_report(beams, "north", end="2026-03-01T22:30Z")
    shutil.copytree(chosen.index.parent / "structures", beams.directory / "report" / "structures")
    assert "outdated" in list_reason_keys(write_beam_report(beams, "south"))


def test_a_period_that_ends_in_an_outage_has_the_true_last_reading(beams):
    path = beams.directory / "north" / "000.csv"
    readings = pd.read_csv(path, index_col="time", parse_dates=True)
    readings[(readings.index.minute < 10) | (readings.index.minute >= 50)].to_csv(path)
    ingest_files(beams)
    summary = get_north_summary(write_beam_report(beams, "north", end="2026-03-01T22:40Z"))
    assert summary.metrics["last_frame"] == "2026-03-01T22:09:59Z"


def test_a_period_within_an_outage_is_reported_as_that_outage(beams, monkeypatch, open_page):
    monkeypatch.setattr("morfast.services.report.time_ns", lambda: NOW_NS + 30 * DAY)
    report = write_beam_report(beams, "north", start="2026-03-10", end="2026-03-11")
    summary = get_north_summary(report)
    assert summary.status == Status.RESTORE_DATA
    assert summary.reason == "There are no readings since 2026-03-01 23:00 UTC."
    assert summary.metrics["last_frame"] is None
    with open_page(report.index) as page:
        assert page.is_visible("#chosen-period")
        assert page.inner_text(".reason") == summary.reason
        assert "2026-03-10 00:00 to 2026-03-11 00:00 UTC, no data" in page.inner_text("main")


def test_another_issued_copy_adds_little_and_leaves_the_first_unaltered(beams):
    def get_total_size():
        files = [path.stat() for path in first.issued.parent.rglob("*") if path.is_file()]
        return sum({item.st_ino: item.st_size for item in files}.values())

    first = write_beam_report(beams)
    contents = {path: path.read_bytes() for path in first.issued.rglob("*") if path.is_file()}
    first_size = get_total_size()
    add_conflicting_file(beams)
    assert write_beam_report(beams).issued != first.issued
    assert 0 < get_total_size() - first_size < 200_000
    assert {path: path.read_bytes() for path in contents} == contents


def save_as_one_file(page, path):
    button = page.get_by_role("button", name="Save as one file")
    if page.context.browser.browser_type.name == "chromium":
        with page.expect_download() as download:
            button.click()
        download.value.save_as(path)
        return
    # Playwright gets no event for the download of a blob in Firefox, so this reads the blob itself.
    page.evaluate("() => { const create = URL.createObjectURL; URL.createObjectURL = b => create(window.saved = b) }")
    button.click()
    path.write_text(page.evaluate("() => window.saved.text()"), encoding="utf-8")


def test_an_issued_page_works_in_its_copy_and_on_its_own(beams, browser, open_page, tmp_path):
    report = write_beam_report(beams, "north")
    moved = shutil.copytree(report.issued, tmp_path / "moved")
    page_path = moved / "structures" / "north" / "index.html"
    with browser.new_page(offline=True) as page:
        page.goto(page_path.as_uri())
        chart_count = page.locator(".js-plotly-plot").count()
        save_as_one_file(page, tmp_path / "sent.html")
        next(moved.glob("plotly-*.js")).unlink()
        page.reload()
        assert "no charts" in page.locator("main").inner_text()
    with open_page(tmp_path / "sent.html") as page:
        assert page.locator(".js-plotly-plot").count() == chart_count > 0


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on PATH")
def test_a_pdf_has_the_charts_and_is_deleted_when_its_page_changes(beams):
    report = write_beam_report(beams, "north", pdf=True)
    assert report.pdfs == [report.index.parent / name for name in ("report.pdf", "structures/north/report.pdf")]
    fleet_pdf, structure_pdf = (path.read_bytes() for path in report.pdfs)
    assert fleet_pdf.startswith(b"%PDF")
    # The heat map of the availability is the only raster image on either page.
    assert b"/Subtype /Image" in structure_pdf
    assert b"/Subtype /Image" not in fleet_pdf

    add_conflicting_file(beams)
    write_beam_report(beams, "north")
    assert not any(path.exists() for path in report.pdfs)


def test_a_pdf_without_a_browser_is_refused_before_anything_is_written(beams, monkeypatch):
    monkeypatch.setattr("shutil.which", lambda command: None)
    with pytest.raises(SettingsError, match="needs Chromium, Chrome or Edge"):
        write_beam_report(beams, pdf=True)
    assert not (beams.directory / "report").exists()


def test_the_time_axis_runs_to_the_end_of_the_period(beams, monkeypatch):
    monkeypatch.setattr("morfast.services.report.time_ns", lambda: NOW_NS + DAY)
    report = write_beam_report(beams, "north", end="2026-03-02T00:00Z")
    page = (report.index.parent / "structures" / "north" / "index.html").read_text(encoding="utf-8")
    figures = [json.loads(text) for text in re.findall(r'<script type="application/json">(.*?)</script>', page)]
    assert figures
    for timeline in (figure["timeline"] for figure in figures):
        (interval,) = timeline["intervals"]
        end_ms = interval["startMs"] + interval["binCount"] * timeline["binWidthMs"]
        assert pd.Timestamp(end_ms, unit="ms") == pd.Timestamp("2026-03-02")


def test_a_trend_without_a_logged_unit_has_that_of_the_sensors_table(beams):
    create_sensors().assign(unit="kN*m", field_unit="kN*m").to_csv(beams.directory / "sensors.csv", index=False)
    context = select_structure(load_fleet(beams.fleet_file), "north")
    assert not run_stages(context, ("condition", "train", "trends")).problems
    view = add_chart_data(context, load_structure_view(context, ALWAYS, NOW_NS, "fleet.yaml"))
    assert set(view.trends.table.units) == {"kN*m"}


def test_a_failure_is_shown_on_the_page_and_does_not_stop_the_other_structures(beams, monkeypatch):
    def fail_for_north(context, view):
        if context.name == "north":
            raise OSError("disk error")
        return view

    monkeypatch.setattr("morfast.services.report.add_chart_data", fail_for_north)
    report = write_beam_report(beams)
    assert report.problems == ["north: the report failed: disk error"]
    assert "failed:report" in list_reason_keys(report)
    assert "disk error" in (report.index.parent / "structures/north/index.html").read_text(encoding="utf-8")
    assert (report.index.parent / "structures/south/index.html").exists()


def test_an_unrequested_structure_without_a_page_is_listed_as_not_evaluated(beams):
    report = write_beam_report(beams, "south")
    assert list_reason_keys(report) == ["unreported"]
    assert get_north_summary(report).status == Status.NOT_EVALUATED
    assert not get_north_summary(report).has_page


def test_an_unrequested_structure_retains_its_page_and_summary(beams):
    first = write_beam_report(beams, "north")
    page_directory = first.index.parent / "structures" / "north"
    modification_times = get_modification_times(page_directory)

    second = write_beam_report(beams, "south")

    assert get_north_summary(second) == get_north_summary(first)
    assert get_modification_times(page_directory) == modification_times
    assert (second.issued / "structures" / "north" / "index.html").exists()


@pytest.mark.parametrize("cause", ["new readings", "elapsed time", "deleted store"])
def test_the_page_of_an_unrequested_structure_is_marked_when_it_is_out_of_date(beams, monkeypatch, cause):
    first = write_beam_report(beams, "north")
    page_directory = first.index.parent / "structures" / "north"
    modification_times = get_modification_times(page_directory)
    if cause == "new readings":
        beams.write_logger_file(1)
        ingest_files(beams)
    elif cause == "elapsed time":
        monkeypatch.setattr("morfast.services.report.time_ns", lambda: NOW_NS + 30 * DAY)
    else:
        shutil.rmtree(beams.directory / "store")

    second = write_beam_report(beams, "south")

    assert "outdated" not in list_reason_keys(first)
    assert "outdated" in list_reason_keys(second)
    assert "Its page is out of date" in second.index.read_text(encoding="utf-8")
    assert get_modification_times(page_directory) == modification_times
