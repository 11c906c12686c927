"""CalculiX, Ansys and UFF result files, which state the type of analysis of each result set."""

import shutil
import struct

import numpy as np
import pytest

import morfast
from morfast.errors import InputError
from morfast.io.fe_results import read_snapshots

NODE_NUMBERS = [7, 9, 12, 30]
POSITIONS = [(0, 0, 0), (2, 0, 0), (2, 1, 0), (0, 1, 0)]
STATIC, TRANSIENT, MODAL = 0, 1, 2
FRD_VECTOR = [("D1", 2, 1, 0), ("D2", 2, 2, 0), ("D3", 2, 3, 0)]
FRD_TENSOR = [("XX", 4, 1, 1), ("YY", 4, 2, 2), ("ZZ", 4, 3, 3), ("XY", 4, 1, 2), ("YZ", 4, 2, 3), ("ZX", 4, 3, 1)]


def format_frd_block(number, value, analysis=STATIC, name="DISP", nodes=NODE_NUMBERS, is_binary=False):
    """Return a block in which component c of node n is -(1000 number + 10 n + c)."""
    components = FRD_TENSOR if "STR" in name else FRD_VECTOR
    text = f"  100CL{100 + number:5}{value:12.5E}{len(nodes):12}{'':20}{analysis:2}{number:5}{'':10}{1 + is_binary:2}\n"
    text += f" -4  {name:8}{len(components):5}    1\n"
    text += "".join(f" -5  {label:8}    1{kind:5}{row:5}{column:5}\n" for label, kind, row, column in components)
    rows = {node: [-(1000 * number + 10 * node + index) for index in range(len(components))] for node in nodes}
    if is_binary:
        return text.encode() + b"".join(struct.pack(f"<i{len(row)}f", node, *row) for node, row in rows.items())
    records = "".join(f" -1{node:10}{''.join(f'{item:12.5E}' for item in row)}\n" for node, row in rows.items())
    return f"{text}{records} -3\n".encode()


def write_frd(file, blocks, order=range(4), elements=((9, NODE_NUMBERS),)):
    text = f"    1C\n    2C{4:30}{1:38}\n"
    for index in order:
        text += f" -1{NODE_NUMBERS[index]:10}{''.join(f'{item:12.5E}' for item in POSITIONS[index])}\n"
    text += f" -3\n    3C{len(elements):30}{1:38}\n"
    for number, (element_type, nodes) in enumerate(elements, 1):
        text += f" -1{number:10}{element_type:5}    0    1\n -2{''.join(f'{node:10}' for node in nodes)}\n"
    text += " -3\n"
    file.write_bytes(text.encode() + b"".join(blocks) + b" 9999\n")
    return file


@pytest.mark.parametrize("is_binary", [False, True])
def test_frd_keeps_sets_with_equal_times_and_masks_nodes_without_output(is_binary, tmp_path):
    blocks = []
    for number in (1, 2):
        blocks.append(format_frd_block(number, 1.0, nodes=[9, 30], is_binary=is_binary))
        blocks.append(format_frd_block(number, 1.0, name="TOSTRAIN", is_binary=is_binary))
    snapshots = read_snapshots(write_frd(tmp_path / "job.frd", blocks))
    assert snapshots.TOSTRAIN_xz.sel(point=12).values.tolist() == [-1125, -2125]
    assert snapshots.TOSTRAIN_xz.shear == "tensor"
    assert snapshots.DISP_y.sel(point=30).values.tolist() == [-1301, -2301]
    assert snapshots.DISP_y_defined.values.tolist() == [False, True, False, True]


@pytest.mark.parametrize(
    ("analysis", "times", "is_time_series"),
    [(TRANSIENT, [1 / 30, 2 / 30, 0.1], True), (TRANSIENT, [0.1, 0.2, 0.5], False), (STATIC, [1, 2, 3], False)],
)
def test_only_evenly_spaced_dynamic_steps_have_a_time(analysis, times, is_time_series, tmp_path):
    blocks = [format_frd_block(number, time, analysis) for number, time in enumerate(times, 1)]
    snapshots = read_snapshots(write_frd(tmp_path / "job.frd", blocks))
    np.testing.assert_allclose(snapshots.event, times, rtol=1e-5)
    assert ("time" in snapshots.coords) == is_time_series
    if is_time_series:
        np.testing.assert_allclose(snapshots.time, times, rtol=1e-5)


def test_modes_and_harmonic_responses_are_not_load_cases(tmp_path):
    modes = [format_frd_block(number, 4.5, MODAL) for number in (2, 3)]
    harmonic = [format_frd_block(4, 3.0, TRANSIENT, name) for name in ("DISP", "DISPI")]
    file = write_frd(tmp_path / "job.frd", [format_frd_block(1, 1.0), *modes, *harmonic])
    assert read_snapshots(file).event.values.tolist() == [1]
    with pytest.raises(InputError, match="only mode shapes"):
        read_snapshots(write_frd(file, modes))
    assert morfast.read_snapshots(file).mode_frequency.values.tolist() == [4.5, 4.5]
    with pytest.raises(InputError, match="harmonic"):
        read_snapshots(write_frd(file, harmonic))


def test_field_that_some_steps_lack_is_left_out_with_a_warning(tmp_path, caplog):
    blocks = [format_frd_block(1, 1.0), format_frd_block(2, 2.0), format_frd_block(2, 2.0, name="STRESS")]
    assert list(read_snapshots(write_frd(tmp_path / "job.frd", blocks))) == ["DISP_x", "DISP_y", "DISP_z"]
    assert "STRESS_xx" in caplog.text


def test_stress_that_calculix_averaged_at_joints_is_left_out(tmp_path, caplog):
    blocks = [format_frd_block(1, 1.0, name=name) for name in ("DISP", "STRESS")]
    bars = [(11, [7, 9]), (11, [9, 12]), (11, [12, 30])]
    snapshots = read_snapshots(write_frd(tmp_path / "job.frd", blocks, elements=bars))
    assert snapshots.STRESS_xx_defined.values.tolist() == [True, False, False, True]
    assert snapshots.DISP_x.sel(point=9).item() == -1090
    assert "OUTPUT=3D" in caplog.text
    snapshots = read_snapshots(write_frd(tmp_path / "job.frd", blocks, elements=[*bars, (11, [30, 7])]))
    assert list(snapshots) == ["DISP_x", "DISP_y", "DISP_z"]


def test_nodes_of_several_files_are_matched_by_number(tmp_path):
    write_frd(tmp_path / "case1.frd", [format_frd_block(1, 1.0)])
    write_frd(tmp_path / "case2.frd", [format_frd_block(2, 1.0)], order=[2, 0, 3, 1])
    assert read_snapshots(tmp_path).DISP_x.sel(point=9).values.tolist() == [-1090, -2090]


@pytest.mark.parametrize(
    ("old", "new"), [(b" 9999\n", b""), (b"-1.09100E+03", b"-1.09?00E+03"), (b"-1.09200E+03", b"")]
)
def test_corrupt_frd_is_rejected(old, new, tmp_path):
    file = write_frd(tmp_path / "job.frd", [format_frd_block(1, 1.0)])
    file.write_bytes(file.read_bytes().replace(old, new))
    with pytest.raises(InputError, match=r"job\.frd"):
        read_snapshots(file)


def format_dataset(number, *records):
    """Format a UFF dataset. A record is a line of text, or a list of integers or of reals."""
    lines = [
        record
        if isinstance(record, str)
        else "".join(f"{x:10}" if isinstance(x, int) else f"{x:13.5E}" for x in record)
        for record in records
    ]
    return "\n".join(["    -1", f"{number:6}", *lines, "    -1", ""])


def format_nodes(numbers=NODE_NUMBERS, positions=POSITIONS):
    pairs = [
        ([number, 0, 0, 1], list(map(float, position))) for number, position in zip(numbers, positions, strict=True)
    ]
    return format_dataset(2411, *(record for pair in pairs for record in pair))


def format_dataset_55(case, analysis=1, time=0.0, is_stress=False):
    """Return a dataset in which component c of node n is 1000 case + 10 n + c."""
    count = 6 if is_stress else 3
    records = [[1, analysis, *([4, 2] if is_stress else [2, 8]), 2, count], [2, 1, 1, case], [time]]
    for node in NODE_NUMBERS[::-1]:
        records += [[node], [1000.0 * case + 10 * node + index for index in range(count)]]
    return format_dataset(55, *["NONE"] * 5, *records)


def format_element_stress(location, *records):
    header = [[1], "Stress", [location], *["NONE"] * 5, [1, 1, 1, 2, 2, 1], [1, 0, 1, 0, 1, 0, 0, 0], [0, 0]]
    return format_dataset(2414, *header, [0.0] * 6, [0.0] * 6, *records)


def write_uff(directory, *datasets):
    (directory / "model.unv").write_text("".join(datasets))
    return directory / "model.unv"


def test_uff_datasets_are_grouped_by_load_case_and_have_units(tmp_path):
    units = format_dataset(164, f"{5:10}{'mm (milli newton)':20}{2:10}", [1000.0, 1000.0, 1.0], [273.15])
    results = [format_dataset_55(case, is_stress=is_stress) for is_stress in (False, True) for case in (1, 2)]
    snapshots = read_snapshots(write_uff(tmp_path, units, format_nodes(), *results))
    assert snapshots.displacement_z.sel(point=9).values.tolist() == [1092, 2092]
    assert snapshots.stress_yy.sel(point=30).values.tolist() == [1302, 2302]
    assert (snapshots.displacement_z.units, snapshots.stress_yy.units) == ("mm", "mN/mm**2")
    assert snapshots.x.values.tolist() == [0, 2, 2, 0]


def test_uff_transient_without_nodes_has_times(tmp_path):
    results = [format_dataset_55(step, analysis=4, time=step / 50) for step in (1, 2, 3)]
    np.testing.assert_allclose(read_snapshots(write_uff(tmp_path, *results)).time, [0.02, 0.04, 0.06])


def test_uff_values_at_the_nodes_of_a_quadratic_element_follow_its_node_order(tmp_path):
    positions = [(0, 0, 0), (1, 0, 0), (2, 0, 0), (1, 1, 0), (0, 2, 0), (0, 1, 0)]
    numbers = list(range(11, 17))
    element = format_dataset(2412, [5, 92, 1, 1, 7, 6], numbers)
    stress = format_element_stress(3, [5, 1, 6, 1], *([x + 10.0 * y] for x, y, _ in positions))
    snapshots = read_snapshots(write_uff(tmp_path, format_nodes(numbers, positions), element, stress))
    assert snapshots.cell_nodes.values.tolist() == [[0, 2, 4, 1, 3, 5]]
    np.testing.assert_allclose(snapshots.stress[0], snapshots.x + 10 * snapshots.y)


def test_uff_element_values_are_not_averaged_between_materials(tmp_path):
    elements = format_dataset(2412, [1, 91, 1, 1, 7, 3], [7, 9, 12], [2, 91, 1, 2, 7, 3], [7, 12, 30])
    stress = format_element_stress(3, [1, 2, 3, 1], [5.0], [2, 2, 3, 1], [40.0])
    snapshots = read_snapshots(write_uff(tmp_path, format_nodes(), elements, stress))
    assert snapshots.stress.sel(point=["9", "1:7", "2:7", "30"]).values.tolist() == [[5, 5, 40, 40]]


def test_truncated_or_ambiguous_uff_is_rejected(tmp_path):
    with pytest.raises(InputError, match="truncated"):
        read_snapshots(write_uff(tmp_path, format_dataset_55(1), format_dataset_55(2)[:-60]))
    with pytest.raises(InputError, match="stray spaces"):
        read_snapshots(write_uff(tmp_path, format_dataset_55(1), format_dataset_55(2).replace("\n", " \n")))
    with pytest.raises(InputError, match="two datasets give 'displacement'"):
        read_snapshots(write_uff(tmp_path, format_dataset_55(1), format_dataset_55(1)))


def test_real_uff_mode_shapes_match_their_text(real_data):
    plate = morfast.read_snapshots(real_data / "fe" / "uff" / "2411 and 2414.uff")
    assert (plate.sizes["event"], plate.sizes["point"], plate.sizes["cell"]) == (10, 441, 400)
    second_mode = plate.sel(event="mode 2", point=2)
    actual = [second_mode[name].item() for name in ("x", "mode_frequency", "displacement_z", "displacement_rx")]
    assert actual == pytest.approx([0.95, 2.34163, -0.442957, 0.81152])
    chain = morfast.read_snapshots(real_data / "fe" / "uff" / "uff55_translation.uff")
    assert chain.displacement_y.sel(point=3).values.tolist() == [-0.376396, -0.500397, 1.48845]


def test_real_ansys_shell_has_the_stresses_of_a_cantilever(real_data):
    snapshots = read_snapshots(real_data / "fe" / "ansys" / "shell181.rst")
    assert snapshots.event.values.tolist() == [1, 2, 3, 4]
    assert "time" not in snapshots.coords
    assert (snapshots.U_x.units, snapshots.S_yy_top.units) == ("mm", "MPa")
    # The plate spans along y and deflects towards +x. Its normal is -x, so the top face is in tension.
    assert snapshots.U_x.sel(point=2)[0] == pytest.approx(0.3045218)
    support = snapshots.sel(point=1).isel(event=0)
    assert (support.S_yy_top, support.S_yy_bottom) == pytest.approx((91.2125, -91.2125), rel=1e-5)
    youngs_modulus, poisson_ratio = 210e3, 0.3
    assert support.EPEL_yy_top * youngs_modulus == pytest.approx(support.S_yy_top - poisson_ratio * support.S_zz_top)
    assert support.EPEL_yz_top * youngs_modulus == pytest.approx(support.S_yz_top * 2 * (1 + poisson_ratio))


@pytest.fixture
def ansys_solid(tmp_path):
    """The modal analysis of a beam of SOLID186 elements that is installed with the library."""
    from ansys.mapdl.reader.examples import rstfile

    return shutil.copyfile(rstfile, tmp_path / "beam.rst")


@pytest.mark.filterwarnings("ignore:.*deprecated")
def test_ansys_solid_matches_the_nodal_stress_of_the_library(ansys_solid):
    from ansys.mapdl.reader import read_binary

    numbers, expected = read_binary(str(ansys_solid)).nodal_stress(2)
    stress = morfast.read_snapshots(ansys_solid).S_yz.sel(event="mode 3", point=np.array(numbers)).values
    is_corner = ~np.isnan(expected[:, 4])
    np.testing.assert_allclose(stress[is_corner], expected[is_corner, 4], atol=1e-6 * np.nanmax(expected))
    assert stress[~is_corner].any()


@pytest.mark.parametrize("byte_count", [0, 300, 5000, 500_000])
def test_truncated_ansys_file_is_rejected(byte_count, ansys_solid):
    ansys_solid.write_bytes(ansys_solid.read_bytes()[:byte_count])
    with pytest.raises(InputError, match=r"truncated|not an Ansys result file"):
        read_snapshots(ansys_solid)


def test_native_file_is_ignored_beside_its_export(tmp_path):
    write_frd(tmp_path / "job.frd", [format_frd_block(1, 1.0)])
    (tmp_path / "job.csv").write_text("case,node,w\n1,7,0.5\n1,9,0.7\n")
    assert list(read_snapshots(tmp_path)) == ["w"]
