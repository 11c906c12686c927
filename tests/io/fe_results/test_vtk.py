"""VTK files in each form that VTK writes, with parts, reordered nodes and cell data, and corrupt ones."""

import re
import sys

import meshio
import numpy as np
import pandas as pd
import pytest
import pyvista as pv
from vtkmodules.vtkIOXML import vtkXMLUnstructuredGridWriter

import morfast
from morfast.errors import InputError
from morfast.io.fe_results import dataset_builder, list_result_files, read_snapshots

XML_FORMS = {
    "appended_raw": {"data_mode": 2, "compressor_type": 0, "encode_appended_data": False},
    "appended_zlib": {"data_mode": 2, "compressor_type": 1, "encode_appended_data": False},
    "appended_base64": {"data_mode": 2, "compressor_type": 1},
    "appended_lz4_64_bit": {"data_mode": 2, "compressor_type": 2, "header_type": 64},
    "inline_base64": {"data_mode": 1, "compressor_type": 0},
    "inline_lzma_big_endian": {"data_mode": 1, "compressor_type": 3, "byte_order": 0},
    "ascii": {"data_mode": 0},
}
FORMS = [*XML_FORMS, "legacy_ascii", "legacy_binary"]


def compute_deflection(x, y):
    return 1 + 3 * x + 7 * y


def create_plate(x_start=0, scale=1):
    """Return two unit quads with the deflection `w`."""
    x, y = np.meshgrid(np.arange(3.0) + x_start, np.arange(2.0))
    points = np.column_stack([x.ravel(), y.ravel(), np.zeros(6)])
    grid = pv.UnstructuredGrid({pv.CellType.QUAD: np.array([[0, 1, 4, 3], [1, 2, 5, 4]])}, points)
    grid.point_data["w"] = scale * compute_deflection(x, y).ravel()
    return grid


def write_form(grid, form, directory):
    file = directory / f"plate.{'vtu' if form in XML_FORMS else 'vtk'}"
    if form in XML_FORMS:
        writer = vtkXMLUnstructuredGridWriter(file_name=str(file), **XML_FORMS[form])
        writer.SetInputData(grid)
        writer.Write()
    else:
        grid.save(file, binary=form == "legacy_binary")
    return file


def write_index(file, entries):
    file.write_text(f"<VTKFile><Collection>{''.join(entries)}</Collection></VTKFile>")
    return file


def write_mesh(file, points, cells, point_data, cell_data=None):
    meshio.Mesh(np.array(points, float), cells, point_data, cell_data).write(file)
    return file


def simulate_gauge(snapshots, **gauge):
    return morfast.simulate_readings(snapshots, pd.DataFrame([{"channel": "G", **gauge}])).to_numpy()[0, 0]


def assert_deflection(snapshots, scales=(1,)):
    np.testing.assert_allclose(snapshots.w, np.outer(scales, compute_deflection(snapshots.x, snapshots.y)))


@pytest.mark.parametrize("form", FORMS)
def test_each_form_keeps_values_node_numbers_component_names_and_units(form, tmp_path):
    grid = create_plate()
    grid.point_data["ansys_node_num"] = [40, 10, 60, 20, 50, 30]
    grid.point_data["S"] = np.arange(36.0).reshape(6, 6)
    stress = grid.GetPointData().GetArray("S")
    for index, name in enumerate(["XX", "YY", "ZZ", "XY", "XZ", "YZ"]):
        stress.SetComponentName(index, name)
    stress.GetInformation().Set(stress.UNITS_LABEL(), "MPa")
    snapshots = read_snapshots(write_form(grid, form, tmp_path))
    assert_deflection(snapshots)
    assert snapshots.S_xz.sel(point=10).item() == 10
    assert snapshots.S_xz.units == "MPa"


@pytest.mark.parametrize("form", FORMS)
def test_file_with_missing_bytes_is_rejected_or_read_unchanged(form, tmp_path, capfd):
    file = write_form(create_plate(), form, tmp_path)
    content = file.read_bytes()
    # A text file that ends inside its last number cannot be told from a complete one.
    end = content.rindex(b" 14") if form == "legacy_ascii" else len(content) - 25
    rejected_count = 0
    for index in np.random.default_rng(0).integers(0, end, 25):
        for damaged in (
            [content[:index]] if "legacy" in form else [content[:index], content[:index] + content[index + 24 :]]
        ):
            file.write_bytes(damaged)
            try:
                snapshots = read_snapshots(file)
            except InputError as error:
                assert file.name in str(error)
                rejected_count += 1
            else:
                np.testing.assert_array_equal(snapshots.to_dataarray().squeeze(), [1, 4, 7, 8, 11, 14])
    assert rejected_count >= 20
    assert capfd.readouterr().err == ""


def test_newer_version_with_several_pieces_is_read(tmp_path):
    first, second = (write_form(create_plate(start), "ascii", tmp_path).read_text() for start in (0, 2))
    piece = re.search("<Piece.*</Piece>", second, re.DOTALL)[0]
    text = re.sub(r'(Grid" version=)"[\d.]+"', r'\1"2.2"', first).replace("</Piece>", "</Piece>" + piece)
    (tmp_path / "plate.vtu").write_text(text)
    snapshots = read_snapshots(tmp_path)
    assert snapshots.sizes["cell"] == 4
    assert_deflection(snapshots)


def write_parallel_series(directory):
    """Write two steps of two pieces, each of which has one of two cells as a ghost."""
    for step in range(2):
        for piece in range(2):
            grid = create_plate(scale=step + 1)
            grid.point_data["GlobalNodeId"] = np.arange(6) + 101
            grid.cell_data["vtkGhostType"] = np.array([piece, 1 - piece], np.uint8)
            grid.save(directory / f"s{step}_{piece}.vtu")
        write_index(directory / f"s{step}.pvtu", [f'<Piece Source="s{step}_{piece}.vtu"/>' for piece in range(2)])


@pytest.mark.parametrize("has_collection", [False, True])
def test_parallel_pieces_are_joined_without_ghost_cells(has_collection, tmp_path):
    write_parallel_series(tmp_path)
    if has_collection:
        write_index(tmp_path / "run.pvd", [f'<DataSet timestep="{step}" file="s{step}.pvtu"/>' for step in range(2)])
    snapshots = read_snapshots(tmp_path)
    assert snapshots.point.values.tolist() == list(range(101, 107))
    assert snapshots.sizes["cell"] == 2
    assert "time" not in snapshots.coords
    assert_deflection(snapshots, scales=[1, 2])
    assert set(list_result_files(tmp_path)) == set(tmp_path.iterdir())


def test_missing_piece_is_rejected(tmp_path):
    write_parallel_series(tmp_path)
    (tmp_path / "s1_1.vtu").unlink()
    with pytest.raises(InputError, match=r"s1_1\.vtu: no such file"):
        read_snapshots(tmp_path)


def test_parts_of_a_collection_form_one_event(tmp_path):
    entries = []
    for step, part in [(1, 1), (1, 0), (0, 0), (0, 1)]:
        create_plate(x_start=5 * part, scale=step + 1).save(tmp_path / f"{step}_{part}.vtu")
        entries.append(f'<DataSet timestep="{step}" part="{part}" file="{step}_{part}.vtu"/>')
    snapshots = read_snapshots(write_index(tmp_path / "run.pvd", entries))
    assert snapshots.sizes["point"] == 12
    assert_deflection(snapshots, scales=[1, 2])


def test_multiblock_and_structured_files_are_read(tmp_path):
    image = pv.ImageData(dimensions=(3, 2, 2), origin=(5, 0, 0))
    image.point_data["w"] = compute_deflection(*image.points.T[:2])
    pv.MultiBlock([create_plate(), image]).save(tmp_path / "model.vtm")
    snapshots = read_snapshots(tmp_path / "model.vtm")
    assert_deflection(snapshots)
    assert simulate_gauge(snapshots, field="w", x=5.3, y=0.2, z=0.6) == pytest.approx(compute_deflection(5.3, 0.2))


@pytest.mark.parametrize("suffix", [".vtp", ".vtk"])
def test_polydata_with_vertices_polylines_and_strips_is_read(suffix, tmp_path):
    plate = create_plate()
    data = pv.PolyData(plate.points, verts=[1, 0], lines=[3, 0, 1, 2], strips=[6, 3, 0, 4, 1, 5, 2])
    data.cell_data["N"] = [99.0, 5.0, 7.0]
    data.save(tmp_path / f"plate{suffix}")
    assert read_snapshots(tmp_path).N.values.tolist() == [[5, 5, 7, 7, 7, 7]]


@pytest.mark.parametrize("has_numbers", [False, True])
def test_reordered_nodes_and_cells_are_matched(has_numbers, tmp_path):
    plate = create_plate()
    for step, order in enumerate([np.arange(6), np.array([4, 2, 0, 5, 1, 3])]):
        cell_order = [step, 1 - step]
        quads = np.argsort(order)[plate.cells_dict[pv.CellType.QUAD]][cell_order]
        point_data = {"w": plate["w"][order]} | ({"node_id": order + 1} if has_numbers else {})
        points = plate.points[order] + (0.1 * step if has_numbers else 0)
        cell_data = {"m": [np.array([2.0, 4.0])[cell_order]]}
        write_mesh(tmp_path / f"case{step}.vtu", points, [("quad", quads)], point_data, cell_data)
    snapshots = read_snapshots(tmp_path)
    assert_deflection(snapshots, scales=[1, 1])
    assert snapshots.m.values.tolist() == [[2, 3, 4] * 2] * 2


def test_deformed_mesh_is_accepted_and_another_mesh_is_rejected(tmp_path):
    create_plate().save(tmp_path / "case1.vtu")
    create_plate().warp_by_scalar("w", normal=(0, 0, 0.01)).save(tmp_path / "case2.vtu")
    assert_deflection(read_snapshots(tmp_path), scales=[1, 1])
    create_plate(x_start=9).triangulate().save(tmp_path / "case3.vtu")
    with pytest.raises(InputError, match=r"case3\.vtu: its nodes differ"):
        read_snapshots(tmp_path)


@pytest.mark.parametrize("lazy", [False, True])
def test_member_forces_are_not_averaged_at_joints(lazy, tmp_path, monkeypatch):
    if lazy:
        monkeypatch.setattr(dataset_builder, "MAX_IN_MEMORY_BYTES", 8)
    points = [(0, 0, 0), (6, 0, 0), (3, 0, 4)]
    cell_data = {"N": [np.array([50, -83.0, -81.0])], "ElementID": [np.array([11, 12, 13])]}
    lines = [("line", [[0, 1], [0, 2], [1, 2]])]
    snapshots = read_snapshots(write_mesh(tmp_path / "a.vtu", points, lines, {"w": np.array([0, 2.0, 8])}, cell_data))
    assert snapshots.point.values.tolist() == ["0", "1", "2", "11:0", "11:6", "12:0", "12:5", "13:0", "13:5"]
    assert simulate_gauge(snapshots, field="N", x=1, y=0, z=0) == pytest.approx(50)
    assert simulate_gauge(snapshots, field="w", x=1.5, y=0, z=2) == pytest.approx(4)


def test_shell_values_are_not_averaged_across_a_fold(tmp_path):
    points = [*create_plate().points, (2, 0, 1), (2, 1, 1)]
    quads = [("quad", [[0, 1, 4, 3], [1, 2, 5, 4], [2, 6, 7, 5]])]
    file = write_mesh(tmp_path / "a.vtu", points, quads, {"w": np.ones(8)}, {"m": [np.array([2.0, 4.0, -30.0])]})
    snapshots = read_snapshots(file)
    assert snapshots.m.sel(point=["1", "1:2", "2:2"]).values.tolist() == [[3, 4, -30]]
    assert simulate_gauge(snapshots, field="m", x=2, y=0.5, z=0.1) == pytest.approx(-30)


@pytest.mark.parametrize("lazy", [False, True])
def test_midside_nodes_without_values_are_interpolated(lazy, tmp_path, monkeypatch):
    if lazy:
        monkeypatch.setattr(dataset_builder, "MAX_IN_MEMORY_BYTES", 8)
    points = np.array([(0, 0, 0), (4, 0, 0), (0, 2, 0), (2, 0, 0), (2, 1, 0), (0, 1, 0)], float)
    values = np.where(np.arange(6) < 3, compute_deflection(*points.T[:2]), np.nan)
    assert_deflection(
        read_snapshots(write_mesh(tmp_path / "a.vtu", points, [("triangle6", [range(6)])], {"w": values}))
    )


@pytest.mark.parametrize(
    ("name", "module", "extra"),
    [
        ("a.vtu", "vtkmodules.vtkCommonCore", "mesh"),
        ("a.frd", "pyvista_frd", "calculix"),
        ("a.rst", "ansys.mapdl.reader", "ansys"),
        ("a.unv", "pyuff", "uff"),
    ],
)
def test_missing_library_is_reported_with_its_extra(name, module, extra, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    (tmp_path / name).touch()
    with pytest.raises(InputError, match=rf"morfast\[{extra}\]"):
        read_snapshots(tmp_path / name)


def test_real_abaqus_export_matches_its_text(real_data):
    file = real_data / "fe" / "odb2vtk" / "Step-1_1.vtu"
    snapshots = read_snapshots(file)

    def parse_array(name):
        return np.loadtxt(re.search(f'Name="{name}"[^>]*>([^<]*)', file.read_text())[1].strip().splitlines())

    np.testing.assert_allclose(snapshots.U_u2[0], parse_array("U")[:, 1], rtol=1e-6)
    quads = parse_array("connectivity")
    shear_strains = parse_array("E_Centroid")[:, 3]
    expected = [shear_strains[(quads == node).any(axis=1)].mean() for node in range(99)]
    np.testing.assert_allclose(snapshots.E_Centroid_e12[0], expected, rtol=1e-5, atol=1e-9)
    assert snapshots.E_Centroid_e12.shear == "engineering"
