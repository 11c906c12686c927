"""Tiles give the findings and charts that the windows give, and are computed again when their inputs change."""

import shutil
from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest

from morfast.periods import ALWAYS, DAY, HOUR, Period
from morfast.pipeline.runner import run_stages
from morfast.queries.aggregates import tiles
from morfast.queries.aggregates.records import RecordSource
from morfast.queries.chart_series import ChartSeriesLoader, list_covered_windows
from morfast.queries.chart_trends import load_trends_view
from morfast.queries.findings import evaluate_period
from morfast.store import Series
from tests.fixtures.beams import HOTSPOT_POINTS, START, BeamFleet
from tests.fixtures.stage_runs import load_context, run_pipeline

MIDNIGHT_NS = START.value + 2 * HOUR
FILE_HOURS = (3, 12, 27, 36, 44, 26 + 3 * 24, 26 + 13 * 24)
"""Two days with several windows and one with a single window. The last file settles their tile of eight days."""


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    settings = {"assessment": {"paths": 10}}
    fleet = BeamFleet(tmp_path_factory.mktemp("aggregates"), sample_rate_hz=1, file_format="parquet")
    fleet.write_fleet(FILE_HOURS, settings)
    path = fleet.directory / "hotspots.csv"
    pd.read_csv(path).assign(field_unit="MPa", limit=600, limit_on="live", detail=125).to_csv(path, index=False)
    run_pipeline(fleet.fleet_file)
    return fleet


def load_results(context, period):
    findings = evaluate_period(context, period, START.value + 15 * DAY)
    assert findings.exceedances
    # An axis with no skipped gap has bins that are wide enough for the tiles of eight days.
    loader = ChartSeriesLoader(context, findings.period, list_covered_windows(context, findings.period))
    loader.intervals = [Period(MIDNIGHT_NS, MIDNIGHT_NS + 100 * DAY)]
    views = [
        loader.load_envelope(list(HOTSPOT_POINTS)),
        loader.load_regimes(),
        loader.load_gauges({}),
        load_trends_view(context, findings.period, loader.intervals, []),
    ]
    return [asdict(findings), *map(vars, views)]


def assert_close(actual, expected):
    match expected:
        case dict():
            assert list(actual) == list(expected)
            assert_close(list(actual.values()), list(expected.values()))
        case list() | tuple():
            for pair in zip(actual, expected, strict=True):
                assert_close(*pair)
        case pd.DataFrame() | pd.Series():
            pd.testing.assert_frame_equal(pd.DataFrame(actual), pd.DataFrame(expected), rtol=1e-9)
        case float():
            np.testing.assert_allclose(actual, expected, rtol=1e-12)
        case _:
            assert actual == expected


def record_opened_tables(monkeypatch):
    table_names = []
    open_window = Series.open_window

    def record_table(series, window):
        table_names.append(series.table_name)
        return open_window(series, window)

    monkeypatch.setattr(Series, "open_window", record_table)
    return table_names


@pytest.mark.parametrize(
    ("period", "level"), [(ALWAYS, 1), (Period(MIDNIGHT_NS + 3 * HOUR // 2, MIDNIGHT_NS + 5 * DAY), 0)]
)
def test_tiles_give_the_results_of_the_windows(fleet, monkeypatch, period, level):
    context = load_context(fleet.fleet_file)
    table_names = record_opened_tables(monkeypatch)
    from_tiles = load_results(context, period)
    assert {f"{name}:{level}" for name in ("assessment", "baseline", "envelope")} <= set(table_names)

    monkeypatch.setattr(tiles, "SETTLING_NS", 1000 * DAY)
    table_names.clear()
    assert_close(from_tiles, load_results(context, period))
    assert not any(":" in name for name in table_names)


def test_stored_records_are_not_searched_again_until_an_input_changes(fleet, tmp_path):
    shutil.copytree(fleet.directory, tmp_path, dirs_exist_ok=True)
    context = load_context(tmp_path / "fleet.yaml")
    searched_starts_ns = []

    def search_window(window, period):
        searched_starts_ns.append(period.start)
        return [[period.start, "midspan"]]

    source = RecordSource(context, "search", "baseline", lambda _: True, search_window, ("envelope",), settings=None)
    starts_ns = [window.period.start for window in context.store.get_series("baseline").list_windows()]
    tree = tiles.TileTree(context, source)
    for tile in tree.list_stale_tiles(ALWAYS):
        tree.get_series(tile.level).publish_window(
            tile.period, source.serialise_tile(tree.compute_tile(tile)), tile.inputs
        )
    searched_starts_ns.clear()
    assert source.list_records(ALWAYS) == [[start_ns, "midspan"] for start_ns in starts_ns]
    assert searched_starts_ns == starts_ns[-1:]

    envelopes = context.store.get_series("envelope")
    envelopes.remove_windows(envelopes.list_windows()[:1])
    searched_starts_ns.clear()
    assert source.list_records(ALWAYS) == [[start_ns, "midspan"] for start_ns in starts_ns]
    assert searched_starts_ns == [*starts_ns[:2], starts_ns[-1]]


def test_stale_tile_is_not_read_and_only_its_branch_is_computed_again(fleet, tmp_path):
    shutil.copytree(fleet.directory, tmp_path, dirs_exist_ok=True)
    context = load_context(tmp_path / "fleet.yaml")
    assert run_stages(context, ["aggregate"]).job_count == 0
    frame_count = evaluate_period(context, ALWAYS, START.value).freshness.frames
    assessments = context.store.get_series("assessment")
    assessments.remove_windows(assessments.list_windows()[2:3])

    before_run = evaluate_period(context, ALWAYS, START.value)
    assert before_run.freshness.frames == frame_count - 3600
    assert run_stages(context, ["aggregate"]).job_count == 1
    day_tiles = Series(context.store.get_series("aggregates").log, "assessment:0").list_windows()
    assert [tile.version for tile in day_tiles] == [1, 2]
    assert repr(evaluate_period(context, ALWAYS, START.value)) == repr(before_run)
