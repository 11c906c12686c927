import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr

from morfast.errors import InputError
from morfast.schemas.sensors import validate_terms
from morfast.schemas.snapshots import list_field_names, validate_snapshots

VALID = xr.Dataset({"w": (("point", "event"), np.ones((3, 2))), "x": ("point", [0.0, 1, 2]), "load": ("event", [1, 2])})


def test_snapshots_are_normalised():
    snapshots = validate_snapshots(VALID)
    assert list_field_names(snapshots) == ["w"]
    assert snapshots.w.dims == ("event", "point")
    assert snapshots.point.values.tolist() == [0, 1, 2]
    assert "x" in snapshots.coords


@pytest.mark.parametrize(
    ("snapshots", "message"),
    [
        (VALID.rename(event="time"), r"no field has values on the dimensions \(event, point\); found w"),
        (VALID.assign_coords(point=[4, 5, 4]), "must not repeat"),
        (VALID.assign(x=("point", [0, np.nan, 2])), "must be finite"),
        (VALID.assign(w=VALID.w.where(VALID.x < 2)), "field 'w', event 0, point 2: missing"),
        (VALID.assign(w=VALID.w.astype(str)), "not real numbers"),
    ],
)
def test_invalid_snapshots_are_refused(snapshots, message):
    with pytest.raises(InputError, match=message):
        validate_snapshots(snapshots)


def test_a_lazy_source_is_not_read():
    unreadable = da.zeros((5000, 10**6), chunks=(10, -1)).map_blocks(lambda block: 1 / 0, meta=np.zeros((0, 0)))
    assert validate_snapshots(xr.Dataset({"w": (("event", "point"), unreadable)})).w.chunks


def test_terms_take_the_labels_of_the_source():
    terms = pd.DataFrame({"channel": [1, 2], "field": "w", "point": ["2", "0"]})
    checked = validate_terms(terms, VALID)
    assert checked[["channel", "point", "weight"]].to_numpy().tolist() == [["1", 2, 1], ["2", 0, 1]]
    assert checked.noise.isna().all()
    with pytest.raises(InputError, match="row 1: the source has no point '3'"):
        validate_terms(terms.assign(point=[0, 3]), VALID)
