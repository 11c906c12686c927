"""The reports, listings and text exports of Abaqus, Ansys, COMSOL and ParaView."""

import os
from pathlib import Path

import numpy as np
import pytest

from morfast.errors import InputError
from morfast.io.fe_results import read_snapshots

MECHANICAL_HEADER = "Node Number\tX Location (mm)\tNormal Stress (MPa)\n"


def format_abaqus_preamble(
    odb="deck.odb", frame="Increment      1: Step Time =    1.000", locations=("from source 1",)
):
    text = "*" * 80 + "\nField Output Report, written today\n\nSource 1\n---------\n\n"
    text += f"   ODB: {odb}\n   Step: Axle\n   Frame: {frame}\n\n"
    return text + "".join(f"Loc {number} : Nodal values {where}\n" for number, where in enumerate(locations, 1))


def format_abaqus_table(scope, headers, rows):
    """Format a table with its minimum. Each header is a pair of lines."""
    lines = ["".join(f"{cell:>16}" for cell in row) for row in [*zip(*headers, strict=True), *rows]]
    lines.insert(2, "-" * 16 * len(headers))
    summary = "\n\n  Minimum   -9.E+09\n         At Node      1\n\n           Total   5.\n\n"
    return f"\nField Output reported at nodes for {scope}\n\n" + "\n".join(lines) + summary


def test_abaqus_report_has_section_points_parts_and_coordinates(read_text, get_values):
    locations = ["at shell < STEEL > : SNEG, (fraction = -1.0)", "at shell < STEEL > : SPOS, (fraction = 1.0)", ""]
    headers = [("Node", "Label"), ("LE.LE12", "@Loc 1"), ("LE.LE12", "@Loc 2"), ("S.Max. In-P", "@Loc 2")]
    headers.append(("COORD.COOR1", "@Loc 3"))
    text = format_abaqus_preamble(locations=locations)
    text += format_abaqus_table(
        "part: WEB-1", headers, [(1, "-1.", "1.", "5.", "0."), (2, "-2.", "2.", "NoValue", "4.")]
    )
    text += format_abaqus_table("part: DECK-1", headers, [(1, "-300.E-02", "3.", "6.", "9.")])
    snapshots = read_text(text, "deck.rpt")
    assert get_values(snapshots, "LE12_bottom") == {"WEB-1:1": -1, "WEB-1:2": -2, "DECK-1:1": -3}
    assert get_values(snapshots, "S_Max. In-P_top") == {"WEB-1:1": 5, "DECK-1:1": 6}
    assert snapshots.LE12_top.attrs == {"axes": "local", "axes_rule": "abaqus", "shear": "engineering"}
    assert snapshots["S_Max. In-P_top"].nonlinear
    assert snapshots.x.values.tolist() == [0, 4, 9]


def test_appended_abaqus_reports_of_two_jobs_are_two_events(read_text):
    headers = [("Element Label", ""), ("Int", "Pt"), ("S.S11", "@Loc 1")]
    text = "".join(
        format_abaqus_preamble(odb) + format_abaqus_table("part: A", headers, [(5, 1, stress), (5, 2, stress + 2)])
        for odb, stress in (("left.odb", 10), ("right.odb", 20))
    )
    assert read_text(text, "abaqus.rpt").S11.isel(point=0).to_series().to_dict() == {"left.odb": 11, "right.odb": 21}


def test_section_points_of_abaqus_beams_and_shells_are_separate_fields(read_text):
    points = ["Top Left Corner", "(fraction = -0.5)", "(fraction = 0.5)", "Mid, (fraction = 0.0)"]
    headers = [("Node", "Label"), *(("S.S11", f"@Loc {number}") for number in range(1, 5))]
    text = format_abaqus_preamble(locations=[f"at section < STEEL > : {point}" for point in points])
    snapshots = read_text(text + format_abaqus_table("part: A", headers, [(9, 1, 2, 3, 4)]), "job.rpt")
    expected = {"S11_topleftcorner": 1, "S11_fractionminus05": 2, "S11_fraction05": 3, "S11_middle": 4}
    assert {name: field.item() for name, field in snapshots.items()} == expected


def test_brackets_that_qualify_a_name_are_no_unit(read_text):
    snapshots = read_text("node,S.Max. Prin,S.Max. Prin(a),Bend(+y),Bend(-y)\n1,1,2,3,4\n")
    assert list(snapshots) == ["S.Max. Prin", "S.Max. Prin(a)", "Bend(+y)", "Bend(-y)"]


def test_regions_of_an_abaqus_shell_are_not_averaged(read_text, get_values):
    headers = [("Node", "Label"), ("S.S11", "@Loc 1")]
    text = format_abaqus_preamble(locations=["at shell < STEEL > : SPOS, (fraction = 1.0)"])
    text += format_abaqus_table("region: BOX-1.Web", headers, [(1, 50), (2, 40)])
    text += format_abaqus_table("region: BOX-1.Flange", headers, [(2, 44), (3, 30)])
    assert get_values(read_text(text, "box.rpt"), "S11_top") == {"1": 50, "3": 30, "Web:2": 40, "Flange:2": 44}


def test_abaqus_csv_with_one_face_names_it_except_for_displacements(read_text):
    snapshots = read_text('Step,Node Label,Section Point,S-S11,U-U3\nA,1,"shell < C > : SNEG, (fraction = -1.0)",1,2\n')
    assert list(snapshots) == ["S11_bottom", "U3"]


ABAQUS_DISPLACEMENTS = format_abaqus_table("part: A", [("Node", "Label"), ("U.U3", "@Loc 1")], [(1, "1."), (2, "2.")])
ABAQUS_WRAPPED_HEADER = "-" * 32 + "\n    U.U2\n  @Loc 1\n" + "-" * 16


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (format_abaqus_preamble(frame="Mode         1: Value = 2.1") + ABAQUS_DISPLACEMENTS, "only mode shapes"),
        ("   X    Load\n   0.    0.\n   0.5   2.\n", "Report > Field Output"),
        (format_abaqus_preamble() + "Probe values reported at nodes\n", "Report > Field Output"),
        (format_abaqus_preamble() + ABAQUS_DISPLACEMENTS.replace("-" * 32, ABAQUS_WRAPPED_HEADER), "page width"),
    ],
)
def test_unusable_abaqus_report_is_refused(read_text, text, message):
    with pytest.raises(InputError, match=message):
        read_text(text, "job.rpt")


def format_mapdl_page(body, step=1, title="NODAL STRESS", statement=""):
    return f"""
 *** MAPDL - ENGINEERING ANALYSIS SYSTEM ***
 00000000  VERSION=LINUX x64     10:00:00  CP=      0.5

  ***** POST1 {title} LISTING *****

  LOAD STEP=     {step}  SUBSTEP=     1
   TIME=    1.0000      LOAD CASE=   0
  {statement}

  THE FOLLOWING X,Y,Z VALUES ARE IN GLOBAL COORDINATES

{body}
"""


def test_mapdl_pages_steps_and_coordinates_are_joined(read_text):
    text = " LIST ALL SELECTED NODES.   DSYS=      0\n\n  NODE   X   Y   Z   THXY\n  7  1.0  0.0  0.0  0.00\n"
    text += "  9  2.0  0.0  0.0  0.00\n LIST ALL SELECTED ELEMENTS.\n  ELEM MAT TYP NODES\n  1  1  1  7  9\n"
    for step in (1, 2):
        text += format_mapdl_page(f" NODE  EPELX  EPELXY\n  7-0.{step}0E+001-0.25000E+02", step)
        text += format_mapdl_page(f" NODE  EPELX  EPELXY\n  9  {step}.5000    0.10000-100", step)
        text += " MAXIMUM VALUES\n NODE    9    9\n VALUE   9.0  9.0\n"
    snapshots = read_text(text, "run.lis")
    assert snapshots.EPELX.values.tolist() == [[-1, 1.5], [-2, 2.5]]
    assert snapshots.EPELXY.values.tolist() == [[-25, 1e-101]] * 2
    assert snapshots.EPELXY.attrs == {"shear": "engineering", "axes": "global"}
    assert set(snapshots) == {"EPELX", "EPELXY"}
    assert snapshots.x.values.tolist() == [1, 2]


def test_mapdl_rows_for_top_and_bottom_are_faces_across_a_page_break(read_text, get_values):
    statement = "SHELL NODAL RESULTS ARE AT TOP/BOTTOM FOR MATERIAL   1"
    text = format_mapdl_page(" NODE  SX\n 1  5.0\n 1 -4.0\n 2  7.0", statement=statement)
    text += format_mapdl_page(" NODE  SX\n 2 -6.0\n 3  1.0", statement=statement)
    snapshots = read_text(text, "stress.txt")
    assert get_values(snapshots, "SX_top") == {1: 5, 2: 7}
    assert get_values(snapshots, "SX_bottom") == {1: -4, 2: -6}
    assert get_values(snapshots, "SX") == {3: 1}


def test_mapdl_element_listing_gives_all_nodes_of_the_top_first(read_text, get_values):
    rows = "".join(f" {node} {sign * node}.0\n" for sign in (1, -1) for node in (2, 1, 3, 3))
    body = f" ELEMENT=   1   SHELL181\n NODE  SX\n{rows}"
    text = format_mapdl_page(body, title="ELEMENT NODAL STRESS", statement="SHELL RESULTS FOR TOP/BOTTOM ALSO MID")
    assert get_values(read_text(text, "stress.txt"), "SX_bottom") == {1: -1, 2: -2, 3: -3}


def test_blank_mapdl_reactions_stay_in_their_columns(read_text, get_values):
    body = "    NODE       FX           FY\n       1   12.500     -0.30000E-01\n       2               -7.0000"
    snapshots = read_text(format_mapdl_page(body, title="TOTAL REACTION SOLUTION"), "reactions.txt")
    assert get_values(snapshots, "FX") == {1: 12.5}
    assert get_values(snapshots, "FY") == {1: -0.03, 2: -7}


@pytest.mark.parametrize("line_ending", ["\r\n", "\r"])
def test_listing_may_have_any_line_ending(read_text, line_ending):
    assert read_text(format_mapdl_page(" NODE  SX\n 1  2.5").replace("\n", line_ending), "run.lis").SX.item() == 2.5


def test_report_is_ignored_beside_exported_tables(tmp_path):
    (tmp_path / "abaqus.rpt").write_text(format_abaqus_preamble() + ABAQUS_DISPLACEMENTS)
    (tmp_path / "deck.csv").write_text("node,w\n1,2\n")
    assert list(read_snapshots(tmp_path)) == ["w"]


def test_mapdl_runs_with_the_same_step_are_two_events(tmp_path):
    for name, stress in (("left", 1), ("right", 2)):
        (tmp_path / f"{name}.lis").write_text(format_mapdl_page(f" NODE  SX\n 1  {stress}.0"))
    assert read_snapshots(tmp_path).SX.sel(point=1).to_series().to_dict() == {"left": 1, "right": 2}


def test_mapdl_listings_without_headers_are_one_event(tmp_path):
    (tmp_path / "u.txt").write_text(" PRINT U    NODAL SOLUTION PER NODE\n  1  3.0 0.0 -4.0 5.0\n")
    (tmp_path / "s.txt").write_text(" PRINT S    NODAL SOLUTION PER NODE\n  1  1.0 2.0 3.0 4.0 5.0 6.0\n")
    snapshots = read_snapshots(tmp_path)
    assert (snapshots.UZ.item(), snapshots.SYZ.item()) == (-4, 5)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (format_mapdl_page(" NODE  SX\n 1  1.0\n 2 *******\n 3  3.0"), r"line 15: SX '\*+' is not a number"),
        (format_mapdl_page(" NODE  SX\n 1  1.0\n 2x 2.0\n 3  3.0"), "line 15: '2x 2.0' is not a row"),
        (format_mapdl_page(" NODE  UX\n 1  1.0", statement="FREQ=  2.5  LOAD CASE=  0"), "only mode shapes"),
        (" PRINT F    REACTION SOLUTIONS PER NODE\n  1  3.0 4.0\n", "does not name its columns"),
        (" LIST ALL SELECTED NODES.   DSYS=      1\n NODE X Y Z\n 1 1.0 90.0 0.0\n", "DSYS,0"),
    ],
)
def test_unusable_mapdl_listing_is_refused(read_text, text, message):
    with pytest.raises(InputError, match=message):
        read_text(text, "run.lis")


@pytest.mark.skipif("MORFAST_TEST_DATA" not in os.environ, reason="needs the public data")
@pytest.mark.parametrize(("name", "header_count"), [("prnsol_s", 2), ("prnsol_u", 2), ("stress_combined", 1)])
def test_real_ansys_files_match_their_text(name, header_count):
    file = Path(os.environ["MORFAST_TEST_DATA"]) / "fe" / "ansys" / f"{name}.txt"
    rows = np.loadtxt(file, skiprows=header_count)
    values = read_snapshots(file).to_dataarray().isel(event=0).transpose("point", ...)
    for node in np.unique(rows[:, 0]):
        expected = rows[rows[:, 0] == node, -values.shape[1] :].mean(axis=0)
        np.testing.assert_allclose(values.sel(point=int(node)), expected, rtol=1e-12)


def test_mechanical_bodies_are_averaged_unless_the_field_jumps(read_text, get_values):
    rows = "1\t0.\t10.\n2\t1.\t10.\n3\t2.\t10.\n2\t1.\t12.\n3\t2.\t-10.\n4\t3.\t8.\n"
    stresses = get_values(read_text(MECHANICAL_HEADER + rows, "stress.txt"), "Normal Stress")
    assert stresses == {"1": 10, "2": 11, "4": 8, "body1:3": 10, "body2:3": -10}


def test_mechanical_export_of_both_faces_is_refused(read_text):
    with pytest.raises(InputError, match="line 4: nodes are listed twice"):
        read_text(MECHANICAL_HEADER + "1\t0.\t5.\n2\t1.\t6.\n1\t0.\t-5.\n2\t1.\t-6.\n", "stress.txt")


def write_mechanical_exports(directory, names):
    for stress, name in enumerate(names):
        (directory / f"{name}.txt").write_text(f"{MECHANICAL_HEADER}1\t0.\t{stress}.\n")
    return directory


@pytest.mark.parametrize(
    ("names", "events", "fields"),
    [
        (["LC1_SX", "LC1_SY", "LC2_SX", "LC2_SY"], ["LC1", "LC2"], {"SX": [0, 2], "SY": [1, 3]}),
        (["LC1 stress x top", "LC1 stress y bot"], ["LC1"], {"SX_top": [0], "SY_bottom": [1]}),
        (["LC1_SX", "LC2_SX"], ["LC1_SX", "LC2_SX"], {"Normal Stress": [0, 1]}),
        (["wind_x", "wind_y"], ["wind_x", "wind_y"], {"Normal Stress": [0, 1]}),
    ],
)
def test_mechanical_components_and_faces_in_file_names_are_fields(tmp_path, names, events, fields):
    snapshots = read_snapshots(write_mechanical_exports(tmp_path, names))
    assert snapshots.event.values.tolist() == events
    assert {name: field.values[:, 0].tolist() for name, field in snapshots.items()} == fields


def test_lone_axis_in_a_mechanical_file_name_is_refused(tmp_path):
    with pytest.raises(InputError, match="whether X is a load case or a component"):
        read_snapshots(write_mechanical_exports(tmp_path, ["LC1_X", "LC1_Y"]))


@pytest.mark.parametrize("separator", [" ", "      ", ","])
def test_comsol_expressions_have_units_and_parameters(read_text, separator):
    names = ["X", "Y", *(f"{name} @ {step}: F=1, t={step}" for step in (1, 2) for name in ("u (mm)", "solid.eXY (1)"))]
    text = "% Model: deck.mph\n% Dimension: 2\n% Length unit: mm\n% " + separator.join(names) + "\n"
    text += separator.join("001234") + "\n" + separator.join("905678") + "\n"
    snapshots = read_text(text, "deck.txt")
    assert snapshots.u.values.tolist() == [[1, 5], [3, 7]]
    assert (snapshots.u.units, snapshots.x.units, snapshots["solid.eXY"].shear) == ("mm", "mm", "tensor")


@pytest.mark.parametrize(
    ("body", "message"),
    [("% Coordinates\n0 0\n% Data (u)\n1\n", "Spreadsheet"), ("% x y u @ lambda=2.5i\n0 0 1\n", "only mode shapes")],
)
def test_unusable_comsol_export_is_refused(read_text, body, message):
    with pytest.raises(InputError, match=message):
        read_text("% Model: deck.mph\n% Dimension: 2\n" + body, "deck.txt")


@pytest.mark.parametrize("mark", [":", "_"])
def test_paraview_components_are_fields(read_text, mark):
    header = "U:0,U:1,U:2,vtkValidPointMask,Points:0,Points:1,Points:2\n".replace(":", mark)
    snapshots = read_text(header + "1,2,3,1,0,0,0\n0,0,0,0,5,0,0\n4,5,6,1,9,0,0\n")
    assert {name: field.values.tolist() for name, field in snapshots.items()} == {
        "U_x": [[1, 4]],
        "U_y": [[2, 5]],
        "U_z": [[3, 6]],
    }
    assert snapshots.x.values.tolist() == [0, 9]
