"""Export files: their content, their permissions and their atomic replacement."""

from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from morfast.errors import SettingsError
from morfast.io.exports import ExportMesh, write_export

SUFFIXES = [".csv", ".nc", ".pvd"]
ESTIMATES = xr.Dataset(
    {"stress": (("time", "point"), np.arange(6.0).reshape(3, 2), {"units": "MPa"})},
    {"time": np.arange(3).astype("M8[s]").astype("M8[ns]"), "point": [10, 20]},
)
BLOCKS = [ESTIMATES.isel(time=slice(2)), ESTIMATES.isel(time=slice(2, None))]


def create_mesh():
    return ExportMesh(np.eye(3), [("triangle", np.array([[0, 1, 2]]))], np.array([1, -1, 0]), is_cell_data=False)


def test_csv_has_one_header_and_every_block(tmp_path):
    write_export(tmp_path / "out.csv", BLOCKS, create_mesh)
    assert pd.read_csv(tmp_path / "out.csv")["stress [MPa]"].tolist() == list(range(6))


def test_netcdf_has_every_block(tmp_path):
    write_export(tmp_path / "out.nc", BLOCKS, create_mesh)
    xr.testing.assert_equal(xr.load_dataset(tmp_path / "out.nc"), ESTIMATES)


def test_vtk_has_a_file_for_each_frame(tmp_path):
    meshio = pytest.importorskip("meshio")
    write_export(tmp_path / "out.pvd", BLOCKS, create_mesh)
    frames = list(ElementTree.parse(tmp_path / "out.pvd").iter("DataSet"))
    assert [frame.get("timestep") for frame in frames] == ["0.0", "1.0", "2.0"]
    np.testing.assert_array_equal(meshio.read(tmp_path / frames[2].get("file")).point_data["stress"], [5, np.nan, 4])


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_exported_files_have_default_permissions(tmp_path, suffix):
    reference_path = tmp_path / "reference"
    reference_path.touch()
    write_export(tmp_path / f"out{suffix}", BLOCKS, create_mesh)
    assert {path.stat().st_mode for path in tmp_path.iterdir()} == {reference_path.stat().st_mode}


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_failed_export_changes_no_file(tmp_path, suffix):
    def iter_failing_blocks():
        yield BLOCKS[0]
        raise OSError("the store is unavailable")

    path = tmp_path / f"out{suffix}"
    path.write_text("previous export")
    with pytest.raises(OSError, match="unavailable"):
        write_export(path, iter_failing_blocks(), create_mesh)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "previous export"


def test_an_unknown_suffix_is_refused(tmp_path):
    with pytest.raises(SettingsError, match=r"must end in \.csv"):
        write_export(tmp_path / "out.txt", BLOCKS, create_mesh)
