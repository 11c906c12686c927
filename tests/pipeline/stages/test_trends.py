"""The trends stage and its check, on structures that have only logger files."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from morfast.assessment.verdict import CheckOutcome, Status
from morfast.periods import ALWAYS, DAY, HOUR, MINUTE, SECOND, Period
from morfast.queries.findings import evaluate_period
from morfast.queries.trends import load_trend_rows, load_trends
from morfast.store.series_metadata import SeriesName
from tests.fixtures.trend_stores import create_structure, run_trend_stages, score_thermal_record, write_observations
from tests.fixtures.trends import START_NS, simulate_structure

STEP_NS = START_NS + 5 * DAY + 21 * HOUR
REFERENCE = {"start": "2025-06-01", "end": "2025-06-06"}


def simulate_step():
    observations = simulate_structure(8)
    observations.loc[STEP_NS:, ["C0", "C1", "C2", "C3"]] += 20
    return observations


def run_structure(directory, observations, **settings):
    context = create_structure(directory, **settings)
    write_observations(directory, observations)
    run_trend_stages(context)
    return context


def get_check(context, name="Trends", period=ALWAYS):
    last_ns = context.store.get_series(SeriesName.TRENDS).list_windows()[-1].summary["last"]
    return next(check for check in evaluate_period(context, period, last_ns).checks if check.name == name)


def test_live_run_matches_a_back_fill_and_is_not_green_while_a_step_is_young(tmp_path):
    observations = simulate_step()
    back_filled = run_structure(tmp_path / "back", observations)
    live = run_structure(tmp_path / "live", observations.loc[: STEP_NS - 1])
    assert get_check(live).outcome == CheckOutcome.PASSED
    assert "lasts a day" in get_check(live).detectable_change

    write_observations(tmp_path / "live", observations.loc[STEP_NS : STEP_NS + 3 * HOUR], "b")
    run_trend_stages(live)
    assert "left the expected range" in get_check(live).text
    assert get_check(live).outcome == CheckOutcome.NOT_EVALUATED

    write_observations(tmp_path / "live", observations.loc[STEP_NS + 4 * HOUR :], "c")
    run_trend_stages(live)
    xr.testing.assert_allclose(load_trends(live, ALWAYS), load_trends(back_filled, ALWAYS), rtol=1e-9)
    for context in (live, back_filled):
        (detection,) = get_check(context).detections
        assert (detection.status, detection.onset_ns) == (Status.INSPECT, STEP_NS)
        assert (detection.raised_ns, detection.cleared_ns) == (STEP_NS + 6 * HOUR, None)
    assert run_trend_stages(live, ("trends",)) == 0
    assert not get_check(live, period=Period(end=STEP_NS)).detections


def test_new_reference_ends_a_change_and_earlier_data_keeps_its_own(tmp_path):
    references = [REFERENCE, {"start": "2025-06-08", "end": "2025-06-09"}]
    context = run_structure(tmp_path, simulate_step(), reference=references)
    (detection,) = get_check(context).detections
    assert detection.cleared_ns == START_NS + 7 * DAY
    assert get_check(context, period=Period(start=START_NS + 7 * DAY)).outcome == CheckOutcome.PASSED


def test_stated_rezeroing_raises_nothing(tmp_path):
    conditioning = {"rezeroed": [pd.Timestamp(STEP_NS).isoformat()]}
    context = run_structure(tmp_path, simulate_step(), reference=REFERENCE, conditioning=conditioning)
    assert get_check(context).outcome == CheckOutcome.PASSED


def test_rules_apply_to_any_channel_and_an_unmatched_one_is_not_evaluated(tmp_path):
    observations = simulate_structure(2)
    context = run_structure(tmp_path, observations, trends={"rules": {"T": {"alarm": [None, 0]}}})
    (detection,) = get_check(context, "Rules").detections
    assert (detection.subject, detection.status, detection.raised_ns) == ("T", Status.REVIEW, START_NS)

    context = create_structure(tmp_path, trends={"rules": {"Tlit*": {"alarm": 1}}})
    run_trend_stages(context)
    assert get_check(context, "Rules").outcome == CheckOutcome.NOT_EVALUATED


def test_dead_thermometer_is_not_evaluated(tmp_path):
    observations = simulate_structure(7)
    observations.loc[START_NS + 5 * DAY :, "T"] = np.nan
    check = get_check(run_structure(tmp_path, observations, reference=REFERENCE))
    assert (check.outcome, "T gave no readings" in check.text) == (CheckOutcome.NOT_EVALUATED, True)


def test_slow_sensor_beside_fast_gauges_keeps_its_own_readings(tmp_path):
    context = create_structure(tmp_path)
    fast = simulate_structure(4 / 24, channel_count=3, step_ns=2 * SECOND)
    slow = pd.DataFrame({"Crack": [1.25, 1.5, 1.0, 1.75]}, START_NS + np.array([7, 67, 127, 187]) * MINUTE)
    write_observations(tmp_path, fast)
    write_observations(tmp_path, slow, "manual")
    run_trend_stages(context)

    observed = load_trends(context, ALWAYS)["observed"].to_pandas()
    assert list(observed.columns) == ["C0", "C1", "C2", "Crack"]
    assert observed["Crack"].dropna().to_dict() == dict(zip(pd.to_datetime(slow.index), slow["Crack"], strict=True))
    np.testing.assert_allclose(observed["C0"].dropna(), fast["C0"].to_numpy().reshape(24, -1).mean(axis=1), atol=0.1)
    check = get_check(context)
    assert (check.outcome, "Crack" in check.text) == (CheckOutcome.PASSED, True)


def test_empty_period_has_empty_variables(tmp_path):
    context = create_structure(tmp_path)
    assert load_trend_rows(context, ALWAYS)["std"].shape == (0, 0)
    assert list(load_trends(context, ALWAYS)) == ["observed", "expected", "lower", "upper"]


def test_real_bridge_is_predicted_from_three_weeks(real_data, tmp_path):
    score = score_thermal_record(real_data, tmp_path)
    assert np.linalg.norm(score.errors) <= 0.7 * np.linalg.norm(score.line_errors)
    assert score.coverages.mean() == pytest.approx(0.89, abs=0.09)
    assert score.alarm_count == 0
