"""S-N curves and damage-equivalent loads in the hot-spot table."""

import numpy as np
import pandas as pd
import pytest

from morfast.errors import InputError
from morfast.instrumentation.hotspots import read_hotspots
from morfast.queries.fatigue_counters import list_fatigue_details
from morfast.schemas.fatigue import FATIGUE_PROPERTIES
from tests.fixtures.beams import create_snapshots


def read_properties(**columns):
    snapshots = create_snapshots(20)
    snapshots.M.attrs["units"] = "MPa"
    return read_hotspots(pd.DataFrame([{"name": "weld", "point": 20, **columns}]), snapshots).properties


def compute_endurance(stress_range, **columns):
    (detail,) = list_fatigue_details(read_properties(**columns))
    return 1 / detail.compute_damage(np.array([stress_range])).item()


def test_a_table_without_the_columns_does_not_store_them():
    assert not set(FATIGUE_PROPERTIES) & set(read_properties(detail=71))


@pytest.mark.parametrize("name", ["DNV D cathodic", "d-cathodic", "dnv_D_Cathodic"])
def test_a_dnv_curve_has_its_thickness_correction_and_design_factor(name):
    expected = 10**11.764 / (100 * (80 / 25) ** 0.2) ** 3 / 3
    assert compute_endurance(100.0, sn_curve=name, sn_thickness=80, dff=3) == pytest.approx(expected)


def test_a_curve_with_no_stated_margin_gets_the_default_partial_factor():
    assert compute_endurance(200.0, sn_curve="B1 air") == pytest.approx(10**15.117 / (200 * 1.35) ** 4)


def test_a_custom_curve_is_given_by_its_intercept_or_by_its_category():
    assert compute_endurance(10.0, sn_m1=4, sn_log_a1=14, gamma_mf=1) == pytest.approx(1e10)
    two_slopes = {"sn_m1": 3, "sn_m2": 6, "sn_knee": 2e6, "detail": 100, "gamma_mf": 1}
    assert compute_endurance(200.0, **two_slopes) == pytest.approx(2e6 / 8)
    assert compute_endurance(50.0, **two_slopes) == pytest.approx(2e6 * 64)


def test_a_detail_of_en_1993_takes_a_thickness_correction():
    assert compute_endurance(50.0, detail=100, gamma_mf=1, sn_thickness=100, sn_k=0.5) == pytest.approx(2e6)


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"sn_curve": "D"}, "unknown sn_curve 'D'"),
        ({"sn_curve": "DNV H air"}, "unknown sn_curve"),
        ({"sn_curve": "D air"}, "give sn_thickness"),
        ({"sn_curve": "D air", "sn_thickness": 0.08}, "is in mm"),
        ({"sn_curve": "B1 air", "detail": 71}, "either detail or"),
        ({"sn_m1": 3}, "either sn_log_a1 or detail"),
        ({"sn_m1": 3, "detail": 71, "sn_m2": 5}, "both sn_m2 and sn_knee"),
        ({"sn_m1": 5, "detail": 71, "sn_m2": 3, "sn_knee": 1e7}, "at least sn_m1"),
        ({"sn_m1": 3, "sn_log_a1": 30}, "out of all proportion"),
        ({"detail": 71, "sn_thickness": 50}, "needs sn_k"),
        ({"dff": 3}, "need an S-N curve"),
        ({"del_cycles": 1e7}, "needs del_slope"),
        ({"del_slope": 4, "del_years": 25}, "needs del_cycles"),
    ],
)
def test_an_incomplete_or_ambiguous_definition_is_refused(columns, cause):
    with pytest.raises(InputError, match=cause):
        read_properties(**columns)
