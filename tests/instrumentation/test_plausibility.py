"""A limit or a fatigue detail that a wrong unit has made absurd is refused."""

import pytest

from morfast.errors import InputError
from morfast.instrumentation.hotspots import read_hotspots
from tests.fixtures.beams import create_snapshots

HEADER = "name,field,point,unit,limit,lower_limit,upper_limit,limit_on,detail\nfirst,S,12,,,,,,\n"


@pytest.fixture
def read_row(tmp_path):
    """A function that reads a table with one more row, on a source whose midspan stress reaches about 60 MPa."""
    snapshots = create_snapshots().rename(M="S")
    snapshots["S"] = (snapshots.S / 10).assign_attrs(units="MPa")

    def read_row(row):
        (tmp_path / "hotspots.csv").write_text(f"{HEADER}{row}\n")
        return read_hotspots(tmp_path / "hotspots.csv", snapshots)

    return read_row


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ("mid,S,20,,100e6,,,live,", "limit of 1e\\+08 MPa is over"),
        ("mid,S,20,,100000,,,live,", "limit of 100000 MPa is over"),
        ("mid,S,20,GPa,100,,,live,", "limit of 100 GPa is over"),
        ("mid,S,20,Pa,100,,,live,", "times the limit of 100 Pa"),
        ("mid,S,20,kPa,,,100,live,", "times the limit of 100 kPa"),
        ("mid,S,20,,,,,,71e6", "detail category of 7.1e\\+07 MPa"),
        ("mid,S,20,,,,,,0.071", "detail category of 0.071 MPa"),
    ],
)
def test_absurd_threshold_is_refused_with_its_line(read_row, row, expected):
    with pytest.raises(InputError, match=rf"hotspots.csv: line 3 \(mid\): .*{expected}"):
        read_row(row)


@pytest.mark.parametrize(
    "row",
    [
        pytest.param("mid,S,20,,6000,,,live,160", id="a hundred times the response"),
        pytest.param("mid,S,20,,5,,,live,36", id="passed by ordinary loads"),
        pytest.param("mid,S,20,Pa,100e6,,,live,71", id="in pascals"),
        pytest.param("mid,S,0,,100,,,live,71", id="at a support"),
        pytest.param("mid,S,20,,,0,1e9,live,", id="no compression"),
        pytest.param("mid,S,20,,,-0.01,,live,", id="on the side with no response"),
    ],
)
def test_real_threshold_is_accepted(read_row, row):
    assert list(read_row(row).properties.index) == ["first", "mid"]
