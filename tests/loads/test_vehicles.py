"""Weigh-in-motion tables become vehicle catalogues, or are rejected with a cause."""

import numpy as np
import pytest

from morfast.errors import InputError
from morfast.loads.vehicles import read_trains, read_vehicles


def read_text_table(tmp_path, text):
    file = tmp_path / "wim.csv"
    file.write_text(text)
    return read_vehicles(str(file))


@pytest.mark.parametrize(
    "text",
    [
        "load1,load2,load3,spacing1,spacing2,count\n49.033,98.067,,4.5,,3\n8,8,,2.7,,90\n49.033,98.067,98.067,3,1.3,1\n",
        "Site 12\n\nCount;Weight 1 [t];Spacing 1 (cm);Weight 2 [t];Spacing 2 (cm);Weight 3 [t];Speed\n"
        "3;5,0;450;10,0;0;0;81\n1;5,0;300;10,0;130;10,0;77\n",
        "count,axle_load_1,axle_load_2,axle_load_3,spacing1,spacing2\n,kg,kg,kg,mm,mm\n"
        "3,5000,10000,0,4500,0\n1,5000,10000,10000,3000,1300\n",
    ],
)
def test_lorries_are_read_and_converted_to_kilonewtons_and_metres(tmp_path, text):
    catalogue = read_text_table(tmp_path, text)
    np.testing.assert_allclose(catalogue.axle_loads[1:], [[49.033, 98.067, 0], [49.033, 98.067, 98.067]], rtol=1e-4)
    np.testing.assert_allclose(catalogue.axle_offsets[1:], [[0, 4.5, 4.5], [0, 3, 4.3]])
    np.testing.assert_allclose(catalogue.lorry_probabilities, [0.75, 0.25])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("gross,length\n400,16\n", "no column 'load1'"),
        ("load1,load2,spacing1\n70,130,4\n70,heavy,4\n", "line 3: load2 'heavy' is not a number"),
        ("load1,load2,spacing1\n7000,13000,4\n", "line 2: load1 7000.* too heavy"),
        ("load1,load2,spacing1\n7,13,4\n", "no axle reaches"),
        ("load1,load2,spacing1\n70,130,450\n", "too far"),
        ("load1,load2,spacing1\n70,130,4\n70,130,\n", "line 3: load2 needs"),
        ("load1 [m],load2,spacing1\n70,130,4\n", "cannot convert m to kN"),
        ("load1,weight1,load2,spacing1\n70,80,130,4\n", "two columns"),
    ],
)
def test_invalid_table_is_rejected_with_its_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read_text_table(tmp_path, text)


def test_a_table_is_read_in_its_stated_encoding(tmp_path):
    file = tmp_path / "wim.csv"
    file.write_text("車種,load1,load2,spacing1\n大型表,50,100,4.5\n", encoding="shift_jis")
    np.testing.assert_allclose(read_vehicles(str(file), "shift_jis").axle_loads[1:], [[50, 100]])


TRAIN_TABLE = """train,count,repeat,gap,load1,load2,spacing1
Ore,3,,4,200,200,10
Local,1,1,5,90,,
Ore,,2,3,300,250,6
"""


def test_rows_of_one_train_are_coupled(tmp_path):
    (tmp_path / "trains.csv").write_text(TRAIN_TABLE)
    catalogue = read_trains(str(tmp_path / "trains.csv"))
    np.testing.assert_allclose(catalogue.axle_offsets[1], [0, 10, 14, 20, 23, 29])
    np.testing.assert_allclose(catalogue.axle_loads[1:], [[200, 200, 300, 250, 300, 250], [90, 0, 0, 0, 0, 0]])
    np.testing.assert_allclose(catalogue.lorry_probabilities, [0.75, 0.25])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (",gap,", ",length,", "gap"),
        (",,2,3,", ",,2.5,3,", "line 4.*count from 1"),
        (",,2,3,", ",,500,3,", "1002 axles"),
    ],
)
def test_an_invalid_train_is_refused(tmp_path, old, new, message):
    (tmp_path / "trains.csv").write_text(TRAIN_TABLE.replace(old, new))
    with pytest.raises(InputError, match=message):
        read_trains(str(tmp_path / "trains.csv"))
