"""Tests of the rendered pages, in a browser, and of the tables beside them."""

import csv
import json
import re
from dataclasses import replace
from itertools import combinations
from time import time_ns

import numpy as np
import pandas as pd
import pytest

from morfast.assessment.findings import DataFreshness, Findings, Reason, Status
from morfast.assessment.verdict import CheckOutcome, CheckResult
from morfast.periods import DAY, HOUR, Period
from morfast.report.charts import create_close_up_chart
from morfast.report.evidence_view import AlarmEvidence, EvidenceSeries
from morfast.report.formatting import TimeFormatter
from morfast.report.indicators import SEVERITY_BY_STATUS
from morfast.report.pages import encode_directory_name, render_fleet_files
from morfast.report.summary import summarise_findings
from morfast.report.timeline import Timeline
from morfast.report.view_models import StructureView
from tests.browsers import chromium_only, measure_printed_chart_widths
from tests.report.examples import START_NS, create_structure_view, write_structure_page

NAMES_WITH_MARKUP = ["</script><img src=x onerror=alert(1)>", "=1+1", '<a href="x.html">%{x}</a> & $x$ {{7*7}}']
CHART_WIDTHS_SCRIPT = (
    "[...document.querySelectorAll('.js-plotly-plot')].map(chart => chart.querySelector('svg').width.baseVal.value)"
)
EXPECTED_COLUMNS = {
    "reasons": "status kind key text",
    "checks": "check kind outcome text detectable_change",
    "alarms": (
        "id kind status subject onset raised cleared acknowledged acknowledged_by note "
        "state cause certainty text evidence acknowledgements"
    ),
    "peaks": "hotspot units time mean lower upper",
    "events": "hotspot units time mean lower upper",
    "limits": "hotspot units limit load utilisation utilisation_lower utilisation_upper probability not_evaluated",
    "exceedances": "start end hotspot units time mean lower upper limit probability",
    "fatigue": (
        "hotspot category partial_factor damage damage_lower damage_upper observed "
        "total_damage total_damage_lower total_damage_upper "
        "remaining_years remaining_years_lower remaining_years_upper not_evaluated"
    ),
    "stress_ranges": "hotspot from_mpa to_mpa cycles",
    "coverage": "against channel day samples error loaded_coverage coverage_50 coverage_80 coverage_90 coverage_95",
    "gauge_faults": "channel kind start end ongoing gain",
    "structural_alarms": "start end ongoing x y channel change",
    "trends": "channel units main_environment open_alarms alarms rows mean_residual rms_residual coverage",
    "gauges": "channel role units availability flagged_spike",
    "regimes": "regime share",
    "problems": "problem",
    "warnings": "warning",
}


@pytest.fixture(scope="module")
def page_path(tmp_path_factory):
    return write_structure_page(tmp_path_factory.mktemp("page"), create_structure_view())


@pytest.fixture(scope="module")
def page(open_page, page_path):
    """The example on a desktop. Tests share it, so they must not select another hot spot."""
    with open_page(page_path) as shared_page:
        yield shared_page


@pytest.fixture(scope="module")
def phone_page(open_page, page_path):
    with open_page(page_path, viewport={"width": 360, "height": 700}, is_mobile=True, has_touch=True) as shared_page:
        yield shared_page


def read_csv_rows(path):
    with path.open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def test_every_visible_chart_is_drawn(page):
    assert page.locator(".chart:visible").count() == page.locator(".js-plotly-plot").count() == 14


def test_the_selected_hot_spot_is_drawn_in_the_time_zone_of_the_structure(open_page, page_path):
    with open_page(page_path, timezone_id="Asia/Tokyo") as page:
        page.locator("#hot-spots select").select_option("H2")
        estimate, sustained = page.locator("#hot-spots .chart:visible").first.evaluate(
            "chart => chart.data.slice(1, 3)"
        )
    assert (sustained["name"], sustained["y"][0]) == ("Sustained part", 1)
    peak = max(value for value in estimate["y"] if value is not None)
    assert peak == pytest.approx(40.2)
    assert estimate["x"][estimate["y"].index(peak)] == "2026-04-14T13:01:30.000"


def test_dragging_across_a_chart_zooms_it(page):
    chart = page.locator("#hot-spots .chart:visible").first
    initial_range = chart.evaluate("chart => chart.layout.xaxis.range")
    chart.scroll_into_view_if_needed()
    box = chart.bounding_box()
    page.mouse.move(box["x"] + 150, box["y"] + 100)
    page.mouse.down()
    page.mouse.move(box["x"] + 250, box["y"] + 100, steps=3)
    page.mouse.up()
    assert chart.evaluate("chart => chart.layout.xaxis.range") != initial_range
    chart.evaluate("chart => Plotly.relayout(chart, {'xaxis.autorange': true}).then(() => null)")


def test_a_page_fits_a_phone_and_shows_a_coverage_failure_above_the_numbers(phone_page):
    assert phone_page.evaluate("document.documentElement.scrollWidth") <= 360
    assert all(250 < width < 360 for width in phone_page.evaluate(CHART_WIDTHS_SCRIPT))
    warning_box = phone_page.get_by_text("cannot be trusted").bounding_box()
    assert warning_box["y"] < phone_page.locator(".indicators").bounding_box()["y"]


def test_charts_are_resized_for_printing_and_restored_afterwards(page):
    screen_widths = page.evaluate(CHART_WIDTHS_SCRIPT)
    assert max(measure_printed_chart_widths(page)) == 680
    page.wait_for_function(f"widths => {CHART_WIDTHS_SCRIPT}.join() === widths.join()", arg=screen_widths)


def test_markup_in_names_is_escaped_in_the_page_its_charts_and_its_tables(open_page, tmp_path):
    names = NAMES_WITH_MARKUP
    view = create_structure_view(name=names[0], hotspots=names[:2], gauges=names, units=names[2])
    with open_page(write_structure_page(tmp_path, view)) as page:
        assert page.locator("h1").inner_text() == names[0]
        assert page.locator("img, .chart a").count() == 0
        assert names[0] in page.locator(".acknowledgement").inner_text()
        tick_labels = page.locator("#data .chart").first.locator(".ytick text").all_text_contents()
        assert set(tick_labels) == {*names, "T1"}
    assert [row["hotspot"] for row in read_csv_rows(tmp_path / "peaks.csv")] == [names[0], "'=1+1"]
    acknowledged = read_csv_rows(tmp_path / "alarms.csv")[-1]
    assert (acknowledged["acknowledged_by"], acknowledged["note"]) == (names[0], "'=1+1")


def test_open_alarms_come_first_with_their_evidence_and_command(page):
    rows = page.locator("#alarms tbody tr")
    rows.first.get_by_text("Evidence").click()
    change, fault, overload = (" ".join(text.split()) for text in rows.all_inner_texts())
    assert change.startswith("Inspect the structure a-02 open")
    assert "G1: 0.180; test: chi-squared" in change
    assert "morfast acknowledge fleet.yaml a-02 --note" in change
    assert change.endswith("2026-09-01 13:00 CEST 2026-09-01 13:05 CEST Ongoing >99.9%")
    assert fault.startswith("Repair a gauge a-03 open G2.")
    assert "Acknowledged by G1, 2026-04-15 13:00 CEST: G2" in overload
    assert "morfast acknowledge" not in overload


def test_checks_are_listed_with_failures_first(page):
    outcomes = page.locator("#checks tbody td:nth-child(2)").all_inner_texts()
    assert outcomes == ["Failed", "Failed", "Not evaluated", "Passed"]
    assert page.locator("#checks .good").count() == 1
    assert "A gap of 1 minute" in page.locator("#checks tbody tr").last.inner_text()


def test_checks_with_one_cause_share_a_row_on_the_page_but_not_in_the_table(tmp_path):
    checks = [CheckResult(f"C{index}", "limit", CheckOutcome.NOT_EVALUATED, "One cause.") for index in range(7)]
    checks += [CheckResult(name, "data", CheckOutcome.PASSED, "Same evidence.") for name in ("P1", "P2")]
    findings = Findings("north", reasons=create_structure_view().findings.reasons, checks=checks)
    text = write_structure_page(tmp_path, StructureView(findings)).read_text(encoding="utf-8")
    assert (text.count("One cause."), text.count("Same evidence.")) == (1, 2)
    assert "C0, C1, C2, C3, C4 and 2 more" in text
    assert len(read_csv_rows(tmp_path / "checks.csv")) == 9


def test_a_check_gauge_is_drawn_at_the_level_of_the_estimate():
    peak = create_structure_view().findings.peaks[0]
    frames = pd.DataFrame({"mean": 305, "lower": 300, "upper": 310, "sustained": 300, "measured": 6}, [peak.time])
    measured = create_close_up_chart(frames, peak, 0.9)["data"][-1]
    assert (measured["name"], measured["y"]["minimum"]) == ("Check gauge, plus the sustained part", 306)


def test_alarms_checks_limits_and_fatigue_need_no_horizontal_scrolling_on_a_phone(phone_page):
    script = "tables => tables.map(table => table.scrollWidth - table.clientWidth)"
    assert set(phone_page.locator(".stacked .scroll").evaluate_all(script)) == {0}
    for label in ("Utilisation", "Remaining life (years)", "Certainty"):
        box = phone_page.locator(f"[data-label='{label}']").first.bounding_box()
        assert 0 < box["x"] < box["x"] + box["width"] < 360


def test_a_tooltip_has_both_ends_of_an_interval_and_the_unit(page):
    texts = []
    for chart in page.locator("#hot-spots .chart:visible").all():
        chart.evaluate("chart => Plotly.Fx.hover(chart, [{curveNumber: 0, pointNumber: 36}])")
        texts.append(chart.locator(".hoverlayer").text_content())
    assert re.fullmatch(r"2026-04-14 13:01:30 ?90% interval: .6\.578 to 43\.2 MPa", texts[0])
    assert re.search(r"90% interval: .1\.999 to 2\.001 MPa", texts[1])


@pytest.mark.parametrize("width", [390, 1200])
def test_no_labels_overlap_on_a_record_with_several_gaps(open_page, tmp_path, width):
    view = create_structure_view()
    starts_ns = START_NS + np.array([0, 100, 200, 300]) * DAY
    intervals = [
        Period(int(start), int(start) + hours * HOUR) for start, hours in zip(starts_ns, (2, 40, 1, 15), strict=True)
    ]
    timeline = Timeline.from_intervals(intervals, 100, HOUR)
    values = np.ones(len(timeline.compute_durations()))
    series = EvidenceSeries("Gaps", timeline, "MPa", {"Measured": values, "Predicted from the others": 2 * values})
    evidence = {"a-02": AlarmEvidence(view.findings.alarms[1].detection, [series])}
    path = write_structure_page(tmp_path, StructureView(view.findings, evidence=evidence))
    with open_page(path, viewport={"width": width, "height": 800}) as page:
        labels = page.locator(".evidence").locator(
            ".xaxislayer-above text, .infolayer text[class$=title], .legend, .modebar"
        )
        boxes = labels.evaluate_all("labels => labels.map(label => label.getBoundingClientRect().toJSON())")
        boxes = [box for box in boxes if box["width"]]
    assert len(boxes) >= len(intervals) + 3
    for first, second in combinations(boxes, 2):
        overlaps = [
            min(first[end], second[end]) - max(first[start], second[start])
            for start, end in (("left", "right"), ("top", "bottom"))
        ]
        assert min(overlaps) <= 0


def test_a_page_of_a_structure_says_how_old_it_is(open_page, tmp_path):
    for age_days in (0, 5):
        view = StructureView(Findings("north", reasons=create_structure_view().findings.reasons))
        path = write_structure_page(tmp_path, replace(view, written_ns=time_ns() - age_days * DAY))
        with open_page(path) as page:
            assert ("This report is 5 days old" in page.locator("main").inner_text()) == (age_days == 5)


def test_a_page_suits_any_kind_of_structure_and_keeps_its_technical_terms_together(page):
    assert "traffic" not in page.locator("main").inner_text().lower()
    assert page.locator("section", has_text="AST's").locator("h2").inner_text().startswith("Technical detail")


def test_a_card_has_the_fatigue_life_and_the_error_beside_the_coverage(open_page, tmp_path):
    checks = [CheckResult(kind, kind, CheckOutcome.PASSED, "") for kind in ("fatigue", "intervals")]
    findings = replace(create_structure_view().findings, checks=checks, alarms=[])
    fleet_page_path = tmp_path / "fleet.html"
    summary = summarise_findings(findings, TimeFormatter())
    fleet_page_path.write_bytes(render_fleet_files([summary], "0", START_NS, TimeFormatter())["index.html"])
    with open_page(fleet_page_path) as page:
        text = page.inner_text(".indicators")
    assert re.search(r"at least [\d,.]+ years", text)
    assert re.search(r"covers \d+% .*; the error there is \d+%", text)


def test_a_card_has_one_time_zone_and_the_tables_have_utc(open_page, page, page_path, tmp_path):
    summary = summarise_findings(create_structure_view().findings, TimeFormatter("Europe/Amsterdam"))
    fleet_page_path = tmp_path / "fleet.html"
    fleet_page_path.write_bytes(render_fleet_files([summary], "0", START_NS, TimeFormatter())["index.html"])
    with open_page(fleet_page_path) as fleet_page:
        texts = [item.inner_text(".card") for item in (page, fleet_page)]
    for text in texts:
        assert "since 2026-09-01 13:00 CEST" in text
        assert "UTC" not in text
    row = read_csv_rows(page_path.with_name("alarms.csv"))[0]
    assert "since 2026-09-01 11:00 UTC" in row["text"]
    assert row["raised"] == "2026-09-01T11:05:00Z"
    assert json.loads(row["evidence"]) == {"G1": 0.18, "test": "chi-squared"}


def test_directory_names_are_portable_and_distinct():
    names = ["north", "North", "../north", "north/", "con", "..", "桥", "橋", "x" * 300, *NAMES_WITH_MARKUP]
    directory_names = [encode_directory_name(name) for name in names]
    assert directory_names[0] == "north"
    assert len({name.lower() for name in directory_names} - {"con"}) == len(names)
    for name in directory_names:
        assert name.replace("-", "").isalnum()
        assert name.isascii()
        assert len(name) < 80


def test_json_is_strict_and_distinguishes_an_infinite_life_from_a_missing_one(page_path):
    tables = json.loads(page_path.with_name("report.json").read_text(), parse_constant=pytest.fail)["tables"]
    assert [row["remaining_years_upper"] for row in tables["fatigue"]] == ["Infinity", None]
    assert tables["peaks"][0]["time"] == "2026-04-14T11:01:30.000Z"
    assert {path.stem for path in page_path.parent.glob("*.csv")} == set(tables)


def test_csv_files_have_the_released_columns_in_order(page_path):
    columns = {path.stem: " ".join(read_csv_rows(path)[0]) for path in page_path.parent.glob("*.csv")}
    assert columns == EXPECTED_COLUMNS


def test_every_status_has_a_severity():
    assert set(SEVERITY_BY_STATUS) == set(Status)


@chromium_only
def test_missing_and_stale_data_are_never_shown_as_good(open_page, tmp_path):
    reasons = [Reason(Status.RESTORE_DATA, "data", "none", "No readings.")]
    empty = Findings("empty", reasons=reasons, checks=[CheckResult("Stages", "data", CheckOutcome.PASSED, "")])
    example = create_structure_view().findings
    healthy = replace(example.health, gauge_faults=[], structural_alarms=[])
    stale = replace(example, health=healthy, reasons=reasons, freshness=DataFreshness(START_NS, stale=True))
    summaries = [summarise_findings(findings, TimeFormatter()) for findings in (empty, stale)]
    fleet_page_path = tmp_path / "fleet.html"
    fleet_page_path.write_bytes(render_fleet_files(summaries, "0", START_NS, TimeFormatter())["index.html"])

    for path in (write_structure_page(tmp_path, StructureView(empty)), fleet_page_path):
        with open_page(path) as page:
            assert page.locator(".good").count() == 0
            assert "Restore the data" in page.locator(".badge").all_inner_texts()
