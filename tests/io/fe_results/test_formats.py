"""Every binary and XML format of FE results gives the same snapshots, and corrupt files are rejected."""

import json

import meshio
import netCDF4
import numpy as np
import pandas as pd
import pytest
import xarray as xr

from morfast.errors import InputError
from morfast.instrumentation.sensors import read_sensors
from morfast.io.fe_results import dataset_builder, list_result_files, read_snapshots
from morfast.mesh.topology import extract_mesh, triangulate_surface

NODES = np.array([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0], [2, 0.5, 0]])
CELLS = [("quad", np.array([[0, 1, 2, 3]])), ("triangle", np.array([[1, 4, 2]]))]
RNG = np.random.default_rng(0)
STEP_COUNT = 12
VECTORS = RNG.normal(size=(STEP_COUNT, 5, 3))
TENSORS = RNG.normal(size=(STEP_COUNT, 5, 6))
CELL_VALUES = RNG.normal(size=(STEP_COUNT, 2))
# Nodes 1 and 2 belong to both cells.
CELL_VALUES_AT_NODES = CELL_VALUES @ np.array([[1, 0.5, 0.5, 1, 0], [0, 0.5, 0.5, 0, 1]])


def get_cell_data(step):
    return {"t": [CELL_VALUES[step, :1], CELL_VALUES[step, 1:]]}


def write_vtu_series(directory, has_node_values=True):
    for step in range(STEP_COUNT):
        point_data = {"u": VECTORS[step], "s": TENSORS[step], "tag": np.arange(5)} if has_node_values else {}
        meshio.Mesh(NODES, CELLS, point_data, get_cell_data(step)).write(directory / f"step_{step}.vtu")
    return directory / "step_*.vtu"


def write_pvd(directory):
    write_vtu_series(directory)
    entries = "".join(
        f'<DataSet timestep="{step / 2}" file="step_{step}.vtu"/>' for step in reversed(range(STEP_COUNT))
    )
    (directory / "run.pvd").write_text(f'<VTKFile type="Collection"><Collection>{entries}</Collection></VTKFile>')
    return directory / "run.pvd"


def write_xdmf(directory):
    with meshio.xdmf.TimeSeriesWriter(directory / "run.xdmf") as writer:
        writer.write_points_cells(NODES, CELLS)
        for step in range(STEP_COUNT):
            writer.write_data(
                step, {"u": VECTORS[step], "s": TENSORS[step][:, [0, 3, 5, 1, 4, 2]]}, get_cell_data(step)
            )
    return directory / "run.xdmf"


def write_exodus(directory):
    def encode_names(*texts):
        return np.array(texts, "S33").view("S1").reshape(len(texts), 33)

    variables = {
        "time_whole": ("time_step", np.arange(STEP_COUNT, dtype=float)),
        "coord": (("num_dim", "num_nodes"), NODES.T),
        "elem_num_map": ("num_elem", [1, 2]),
        "eb_prop1": ("num_el_blk", [1, 2]),
        "connect1": (("in1", "per1"), CELLS[0][1] + 1, {"elem_type": "SHELL4"}),
        "connect2": (("in2", "per2"), CELLS[1][1] + 1, {"elem_type": "TRI3"}),
        "name_nod_var": (("num_nod_var", "len_name"), encode_names("u_z", "s_yz")),
        "name_elem_var": (("num_elem_var", "len_name"), encode_names("t", "only_first")),
        "vals_nod_var1": (("time_step", "num_nodes"), VECTORS[..., 2]),
        "vals_nod_var2": (("time_step", "num_nodes"), TENSORS[..., 4]),
        "vals_elem_var1eb1": (("time_step", "in1"), CELL_VALUES[:, :1]),
        "vals_elem_var1eb2": (("time_step", "in2"), CELL_VALUES[:, 1:]),
        "vals_elem_var2eb1": (("time_step", "in1"), CELL_VALUES[:, :1]),
    }
    dataset = xr.Dataset(variables)
    with netCDF4.Dataset(directory / "run.e", "w", format="NETCDF3_64BIT_OFFSET") as file:
        for dim, size in dataset.sizes.items():
            file.createDimension(dim, size)
        for name, values in dataset.items():
            variable = file.createVariable(name, "i4" if values.dtype.kind == "i" else values.dtype, values.dims)
            variable[:] = values.values
            variable.setncatts(values.attrs)
    return directory / "run.e"


def write_npz(directory):
    arrays = {"u": np.asfortranarray(VECTORS), "s": TENSORS, "t": CELL_VALUES_AT_NODES.T, "u_units": "mm"}
    np.savez(directory / "run.npz", **arrays, points=NODES, quads=CELLS[0][1], triangles=CELLS[1][1])
    return directory / "run.npz"


def create_dataset():
    fields = {"u": (("time", "node", "axis"), VECTORS), "s_yz": (("node", "time"), TENSORS[..., 4].T)}
    coords = {"axis": list("xyz"), "x": ("node", NODES[:, 0]), "y": ("node", NODES[:, 1])}
    return xr.Dataset({**fields, "t": (("time", "node"), CELL_VALUES_AT_NODES)}, coords)


def write_zarr(directory):
    create_dataset().drop_vars("axis").to_zarr(directory / "run.zarr", consolidated=False)
    return directory / "run.zarr"


def write_netcdf(directory):
    for name, part in (("a_9.nc", slice(7)), ("a_10.nc", slice(7, None))):
        create_dataset().isel(time=part).to_netcdf(directory / name)
    return directory


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize(
    "write_results", [write_vtu_series, write_pvd, write_xdmf, write_exodus, write_npz, write_zarr, write_netcdf]
)
def test_every_format_gives_the_same_values_and_surface(write_results, lazy, tmp_path, monkeypatch):
    # meshio writes the HDF5 file of an XDMF series to the working directory.
    monkeypatch.chdir(tmp_path)
    if lazy:
        monkeypatch.setattr(dataset_builder, "MAX_IN_MEMORY_BYTES", 400)
    path = write_results(tmp_path)
    snapshots = read_snapshots(path)
    assert bool(snapshots.u_z.chunks) == lazy
    assert "tag" not in snapshots
    for name, expected in {"u_z": VECTORS[..., 2], "s_yz": TENSORS[..., 4], "t": CELL_VALUES_AT_NODES}.items():
        assert snapshots[name].dims == ("event", "point")
        np.testing.assert_allclose(snapshots[name], expected)
    a, b, c = NODES[triangulate_surface(extract_mesh(snapshots)).T]
    assert np.abs(np.cross(b - a, c - a)).sum() / 2 == pytest.approx(1.5)
    assert set(list_result_files(path)) == {file for file in tmp_path.rglob("*") if file.is_file()}


def test_cell_values_are_not_averaged_if_there_are_no_node_values(tmp_path):
    snapshots = read_snapshots(write_vtu_series(tmp_path, has_node_values=False))
    np.testing.assert_array_equal(snapshots.t, CELL_VALUES)
    assert snapshots.x.values == pytest.approx([0.5, 4 / 3])


def test_gauge_is_rejected_in_a_block_that_lacks_its_field(tmp_path):
    snapshots = read_snapshots(write_exodus(tmp_path))
    np.testing.assert_allclose(snapshots.only_first.sel(point=2), CELL_VALUES[:, 0])
    with pytest.raises(InputError, match="no 'only_first' at this position"):
        read_sensors(pd.DataFrame([{"channel": "A", "field": "only_first", "x": 1.5, "y": 0.5}]), snapshots)


def test_component_names_in_the_file_override_the_defaults(tmp_path):
    file = tmp_path / "one.vtu"
    meshio.Mesh(NODES, CELLS, {"S": VECTORS[0]}).write(file)
    attributes = 'Name="S" ComponentName0="XX" ComponentName1="YY" ComponentName2="XY"'
    file.write_text(file.read_text().replace('Name="S"', attributes))
    np.testing.assert_allclose(read_snapshots(file).S_xy, VECTORS[:1, :, 2])


def format_data_item(shape, text):
    return f'<DataItem Dimensions="{shape}" Format="XML">{text}</DataItem>'


def format_temporal_collection(name, last_value):
    grids = ""
    for step in range(2):
        item = format_data_item("3 1", f"0 {step} {last_value}")
        grids += f'<Grid><Time Value="{step}"/><Attribute Name="{name}">{item}</Attribute></Grid>'
    return f'<Grid GridType="Collection" CollectionType="Temporal">{grids}</Grid>'


def test_xdmf_with_a_temporal_collection_for_each_field_is_read(tmp_path):
    topology = f'<Topology TopologyType="Triangle">{format_data_item("1 3", "0 1 2")}</Topology>'
    geometry = f'<Geometry GeometryType="XY">{format_data_item("3 2", "0 0 1 0 0 1")}</Geometry>'
    collections = format_temporal_collection("p", 5) + format_temporal_collection("q", 7)
    file = tmp_path / "a.xdmf"
    file.write_text(f"<Xdmf><Domain><Grid>{topology}{geometry}</Grid>{collections}</Domain></Xdmf>")
    values = read_snapshots(file).to_dataarray().values
    assert values.tolist() == [[[0, 0, 5], [0, 1, 5]], [[0, 0, 7], [0, 1, 7]]]


@pytest.mark.parametrize(("name", "shape"), [("case17_out.e", (33, 1360)), ("case18_out.e", (41, 231))])
def test_real_exodus_file_matches_the_netcdf_variables(real_data, name, shape):
    snapshots = read_snapshots(real_data / "exodus" / name)
    with netCDF4.Dataset(real_data / "exodus" / name) as file:
        names = netCDF4.chartostring(file["name_nod_var"][:]).tolist()
        assert list(snapshots) == names
        for number, field in enumerate(names, 1):
            assert snapshots[field].shape == shape
            np.testing.assert_array_equal(snapshots[field], file[f"vals_nod_var{number}"][:])
        # The solver's record of the maximum displacement confirms that the names match the values.
        global_names = netCDF4.chartostring(file["name_glo_var"][:]).tolist()
        expected_maxima = file["vals_glo_var"][:, global_names.index("disp_y_max")]
    np.testing.assert_allclose(snapshots.disp_y.max("point"), expected_maxima, atol=1e-12)


@pytest.mark.parametrize("write_results", [write_pvd, write_xdmf, write_exodus, write_npz, write_netcdf])
def test_truncated_file_is_rejected_with_its_path(write_results, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = write_results(tmp_path)
    file = list_result_files(path)[-1]
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    with pytest.raises(InputError, match=tmp_path.name):
        read_snapshots(path)


def test_pickled_npz_array_is_rejected(tmp_path):
    np.savez(tmp_path / "a.npz", w=np.array([[{}]], object))
    with pytest.raises(InputError, match="pickle"):
        read_snapshots(tmp_path / "a.npz")


def test_zarr_array_with_a_pickle_codec_is_rejected(tmp_path):
    create_dataset().drop_vars("axis").to_zarr(tmp_path / "a.zarr", zarr_format=2, consolidated=False)
    metadata = tmp_path / "a.zarr" / "t" / ".zarray"
    metadata.write_text(json.dumps(json.loads(metadata.read_text()) | {"compressor": {"id": "pickle"}}))
    with pytest.raises(InputError, match="pickled"):
        read_snapshots(tmp_path / "a.zarr")


def test_missing_file_is_rejected(tmp_path):
    with pytest.raises(InputError, match="no such file"):
        read_snapshots(tmp_path / "deck.pvd")


def test_proprietary_format_is_rejected_with_a_conversion_hint(tmp_path):
    (tmp_path / "job.odb").touch()
    with pytest.raises(InputError, match="Report > Field Output"):
        read_snapshots(tmp_path / "job.odb")
