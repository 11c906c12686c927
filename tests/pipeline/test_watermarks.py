"""Planning skips the settled part of a record, and still finds everything that changes in it."""

import shutil

import pytest

from morfast.periods import ALWAYS, DAY, EARLIEST, HOUR, Period
from morfast.pipeline.registry import STAGE_DEFINITIONS
from morfast.queries.conditioning_windows import WindowPlanner, fingerprint_baseline_inputs
from morfast.queries.trend_windows import TrendPlanner, fingerprint_trend_inputs
from morfast.queries.trends import load_trends
from morfast.store.series_metadata import SeriesName
from morfast.store.watermarks import NO_WATERMARK, WatermarkRecord
from tests.fixtures.trend_stores import create_structure, run_trend_stages, write_observations
from tests.fixtures.trends import simulate_structure

# A raw window of hourly readings ends at a multiple of 32 days, which is day 10 of this record.
START_NS = (633 * 32 - 10) * DAY
OBSERVATIONS = simulate_structure(19, channel_count=2, start_ns=START_NS)
EARLY_ROWS = OBSERVATIONS.iloc[48:60]
MIN_WATERMARK_NS = START_NS + 5 * DAY


@pytest.fixture(scope="module")
def settled_directory(tmp_path_factory):
    """A structure whose 18 days have been run, and in which `EARLY_ROWS` are a file of their own."""
    directory = tmp_path_factory.mktemp("settled")
    context = create_structure(directory)
    write_observations(directory, OBSERVATIONS.iloc[:-24].drop(EARLY_ROWS.index))
    write_observations(directory, EARLY_ROWS, "early")
    run_trend_stages(context)
    return directory


@pytest.fixture
def context(settled_directory, tmp_path):
    shutil.copytree(settled_directory, tmp_path, dirs_exist_ok=True)
    return create_structure(tmp_path)


def get_watermarks_ns(context):
    return WindowPlanner(context).watermark.end_ns, TrendPlanner(context).start_ns


def plan_jobs(context, stage_name):
    return STAGE_DEFINITIONS[stage_name].load_module().plan_jobs(context, ALWAYS)


def assert_full_plan_agrees(context, monkeypatch):
    """Assert that planning without watermarks expects the same inputs, and finds nothing stale."""
    functions = fingerprint_baseline_inputs, fingerprint_trend_inputs
    inputs = [function(context, ALWAYS) for function in functions]
    monkeypatch.setattr(WatermarkRecord, "load_watermark", lambda record: NO_WATERMARK)
    assert [function(context, ALWAYS) for function in functions] == inputs
    assert plan_jobs(context, "condition") == plan_jobs(context, "trends") == []


def test_new_day_keeps_the_watermarks(context, tmp_path, monkeypatch):
    watermarks_ns = get_watermarks_ns(context)
    assert min(watermarks_ns) >= MIN_WATERMARK_NS
    write_observations(tmp_path, OBSERVATIONS.iloc[-24:], "new")
    run_trend_stages(context)
    assert get_watermarks_ns(context) == watermarks_ns
    assert context.store.get_document("trends-watermark").find_latest_version() == 1
    assert_full_plan_agrees(context, monkeypatch)


def test_corrected_file_before_the_watermarks_is_computed_again(context, tmp_path, monkeypatch):
    write_observations(tmp_path, EARLY_ROWS + 0.25, "early")
    run_trend_stages(context)
    observed = load_trends(context, Period(START_NS + 2 * DAY, START_NS + 2 * DAY + 12 * HOUR))["observed"]
    assert observed.sel(channel="C0").values == pytest.approx(EARLY_ROWS["C0"].to_numpy() + 0.25)
    assert min(get_watermarks_ns(context)) >= MIN_WATERMARK_NS
    assert_full_plan_agrees(context, monkeypatch)


@pytest.mark.parametrize(
    ("stage_name", "settings"),
    [
        ("condition", {"conditioning": {"baseline": "none"}}),
        ("trends", {"trends": {"load_hours": 2}}),
        ("trends", {"reference": {"start": "2025-06-08", "end": "2025-06-12"}}),
    ],
)
def test_changed_setting_voids_the_watermark(context, tmp_path, stage_name, settings):
    conditioning_ns, trends_ns = get_watermarks_ns(create_structure(tmp_path, **settings))
    assert (trends_ns if stage_name == "trends" else conditioning_ns) == EARLIEST


@pytest.mark.parametrize(("stage_name", "name"), [("condition", SeriesName.BASELINE), ("trends", SeriesName.TRENDS)])
def test_missing_window_before_the_watermark_is_planned(context, stage_name, name):
    assert not plan_jobs(context, stage_name)
    series = context.store.get_series(name)
    series.remove_windows(series.list_windows()[:1])
    assert plan_jobs(context, stage_name)
