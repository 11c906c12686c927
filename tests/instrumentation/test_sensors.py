"""Sensors and hot-spot tables resolve to the terms that mechanics predicts, or are rejected with a location."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from morfast.errors import InputError
from morfast.instrumentation.hotspots import read_hotspots
from morfast.instrumentation.sensors import read_sensors

X, Y = (axis.ravel() for axis in np.meshgrid(np.linspace(0, 8, 9), np.linspace(0, 4, 5), indexing="ij"))
FIELDS = {
    "w": (X + 10 * Y, "m"),
    "kx": (np.full(45, 2.0), "1/m"),
    "ky": (np.full(45, 3.0), "1/m"),
    "kxy": (np.full(45, 5.0), "1/m"),
    "E11": (np.full(45, 2.0), ""),
    "E22": (np.full(45, 3.0), ""),
    "E12": (np.full(45, 10.0), ""),
    "u_x": (np.full(45, 1.0), ""),
    "u_y": (np.full(45, 2.0), ""),
    "S11_top": (np.full(45, -7.0), "N/mm2"),
    "S11_bot": (np.full(45, 7.0), "N/mm2"),
}
PLATE = xr.Dataset(
    {name: (("event", "point"), [values], {"units": units}) for name, (values, units) in FIELDS.items()},
    {"point": np.arange(101, 146), "x": ("point", X), "y": ("point", Y)},
)
CAMPAIGN = xr.Dataset({"response": (("event", "point"), np.ones((2, 3)))}, {"point": ["A-1", "B-2", "C-3"]})


def evaluate_terms(terms):
    """Return each channel's reading in the single event of `PLATE`."""
    parts = [row.weight * PLATE[row.field].sel(point=row.point).item() for row in terms.itertuples()]
    return pd.Series(parts).groupby(terms.channel.to_numpy(), sort=False).sum().to_dict()


def write_table(tmp_path, text, encoding="utf-8"):
    file = tmp_path / "table.csv"
    file.write_text(text, encoding=encoding)
    return file


@pytest.mark.parametrize(
    ("columns", "expected", "units"),
    [
        ({"field": "w", "point": "107"}, 11, "m"),
        ({"field": "W", "x": 2.25, "y": 1.5}, 17.25, "m"),
        ({"field": "w", "point": 107, "unit": "mm", "sign": -1}, -11_000, "mm"),
        ({"field": "kx", "point": 101, "depth": 0.5}, 1, "strain"),
        ({"field": "k", "point": 101, "direction": "y", "face": "top", "thickness": 0.2}, -0.3, "strain"),
        ({"field": "strain", "point": 101, "direction": 45, "depth": 2, "unit": "µm/m"}, 15e6, "µm/m"),
        ({"field": "E", "point": 101, "direction": 45}, 7.5, ""),
        ({"field": "E", "point": 101, "direction": "-45°", "shear": "tensor"}, -7.5, ""),
        ({"field": "E11", "point": 101, "weight": "210 GPa", "unit": "MPa"}, 420_000, "MPa"),
        ({"field": "u", "point": 101, "direction": "3 4 0"}, 2.2, ""),
        ({"field": "u", "point": 101, "direction": "-y", "unit": "mm", "field_unit": "m"}, -2000, "mm"),
        ({"field": "S11", "point": 101, "face": "Bottom", "unit": "kPa"}, 7000, "kPa"),
    ],
)
def test_gauge_reading_matches_the_closed_form_value(columns, expected, units):
    terms = read_sensors(pd.DataFrame([{"channel": "G", **columns}]), PLATE)
    assert evaluate_terms(terms) == {"G": pytest.approx(expected)}
    assert set(terms.units) == {units}


def test_rosette_readings_recover_the_strain_tensor(tmp_path):
    text = "channel,field,x,y,direction,rosette\na/b/c,E,1,1,,rectangular\nd/e,E,1,1,90,0/45\nf,w,1,1,,\n"
    readings = evaluate_terms(read_sensors(write_table(tmp_path, text), PLATE))
    assert list(readings) == list("abcdef")
    shear_strain = 2 * readings["b"] - readings["a"] - readings["c"]
    assert (readings["a"], readings["c"], shear_strain) == pytest.approx((2, 3, 10))
    assert (readings["d"], readings["e"]) == pytest.approx((3, -2.5))


def test_table_with_title_summed_rows_check_gauges_and_blanks_is_read(tmp_path):
    text = (
        "Gauges of the north span\n\nChannel;Field;Point;Sign;Noise;Check;Remark\n"
        "007;w;107;+;0,5;;over the pier\n007;w;102;-;;;\nC1;w;103;;;YES;\n"
    )
    terms = read_sensors(write_table(tmp_path, text), PLATE)
    assert evaluate_terms(terms) == {"007": 1, "C1": 20}
    assert terms.check.tolist() == [False, False, True]
    assert terms.noise.tolist() == pytest.approx([0.5, 0.5, np.nan], nan_ok=True)


def test_channel_name_identifies_the_point_of_a_campaign(tmp_path):
    terms = read_sensors(write_table(tmp_path, "channel\nC-3\nA-1\n"), CAMPAIGN)
    assert terms[["channel", "field", "point", "weight"]].to_numpy().tolist() == [
        ["C-3", "response", "C-3", 1],
        ["A-1", "response", "A-1", 1],
    ]


def test_channel_that_is_not_in_the_campaign_is_rejected(tmp_path):
    with pytest.raises(InputError, match=r"line 3 \(D-4\).*no point of this name"):
        read_sensors(write_table(tmp_path, "channel\nC-3\nD-4\n"), CAMPAIGN)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("channel,field,x,y\nA,w,1,1\nB,w,8.1,1", r"line 3 \(B\).*\(8.1, 1, 0\) lies off the mesh"),
        ("channel,field,x,y,z\nA,w,1,1,-0.6", "off the mesh"),
        ("channel,field,x\nA,w,1", "give y"),
        ("channel,field,point\nA,w,99", "line 2: the source has no point '99'"),
        ("channel,field,point\nA,ww,101", "did you mean 'w'"),
        ("channel,field,point\nA,w,101\nA,w,102", "line 3.*used twice"),
        ("channel,field,point\n,w,101", "line 2: channel is empty"),
        ("channel,field,point,noise\nA,w,101,-1", "line 2: noise -1.0 must be greater than zero"),
        ("channel,field,point,weight,noise\nA,w,101,1,1\nA,w,102,1,2", "line 3.*another noise"),
        ("channel,field,point,unit\nA,w,101,kN", "cannot convert m to kN"),
        ("channel,field,point,unit\nA,u_x,101,mm", "add a field_unit column"),
        ("channel,field,point\nA,k,101", "give a direction"),
        ("channel,field,point,direction\nA,u,101,z", "needs the z component"),
        ("channel,field,point,direction\nA,kx,101,45", "single component"),
        ("channel,field,point,depth\nA,w,101,1", "must be a curvature"),
        ("channel,field,point,direciton\nA,w,101,1", "if it is 'direction'"),
        ("channel,field,point,rosette\nA/B,E,101,delta", "3 legs"),
        ("channel,field,point", "no rows"),
    ],
)
def test_invalid_sensors_table_is_rejected_with_location_and_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_sensors(write_table(tmp_path, text + "\n"), PLATE)


def test_hotspots_have_their_limits_and_fatigue_details(tmp_path):
    text = (
        "name,field,x,y,depth,weight,unit,limit,upper_limit,limit_on,permanent,thermal,detail,gamma_Mf\n"
        "weld,kx,4,2,0.5,200 kPa,kPa,90,,Total,-20,5,71,1.15\n"
        "sag,w,4,2,,,mm,,400,live,,,,\n"
        "tilt,w,4,3,,0.5,,,,,,,,\n"
        "tilt,w,4,1,,-0.5,,,,,,,,\n"
    )
    terms, properties = read_hotspots(write_table(tmp_path, text), PLATE)
    assert evaluate_terms(terms) == pytest.approx({"weld": 200, "sag": 24_000, "tilt": 10})
    assert properties.limit_on.to_dict() == {"weld": "total", "sag": "live", "tilt": ""}
    columns = ["lower_limit", "upper_limit", "permanent", "detail", "gamma_mf", "to_mpa", "y"]
    expected = [
        [-90, 90, -20, 71, 1.15, 1e-3, 2],
        [np.nan, 400, np.nan, np.nan, 1.35, np.nan, 2],
        [np.nan, np.nan, np.nan, np.nan, 1.35, np.nan, 2],
    ]
    np.testing.assert_allclose(properties[columns].to_numpy(), expected)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"limit": 1}, "live or total"),
        ({"lower_limit": 2, "upper_limit": 1, "limit_on": "live"}, "must be below"),
        ({"detail": 71}, "needs a stress"),
    ],
)
def test_incomplete_limit_or_fatigue_detail_is_rejected(columns, message):
    with pytest.raises(InputError, match=message):
        read_hotspots(pd.DataFrame([{"name": "H", "field": "w", "point": 101, **columns}]), PLATE)


def test_sensors_table_is_decoded_with_the_stated_encoding(tmp_path):
    file = write_table(tmp_path, "channel,field,point\nPrzęsło,w,101\n", "cp1250")
    assert read_sensors(file, PLATE, encoding="cp1250").channel.tolist() == ["Przęsło"]


def test_hotspot_table_is_decoded_with_the_stated_encoding(tmp_path):
    file = write_table(tmp_path, "name,field,point\nPrzęsło,w,101\n", "cp1250")
    assert read_hotspots(file, PLATE, encoding="cp1250").properties.index.tolist() == ["Przęsło"]
