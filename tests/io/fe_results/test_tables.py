"""Result tables from FE programs and spreadsheets are pivoted to snapshots, or rejected with a location."""

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from morfast.errors import InputError
from morfast.io.fe_results import read_snapshots

DEFLECTIONS = [[1.5, 2, 3], [4, 5, 6.25]]


def read_text_table(tmp_path, text):
    file = tmp_path / "w.csv"
    file.write_text(text, encoding="utf-8")
    return read_snapshots(file)


def format_long_rows(template):
    """Format one line for each value of `DEFLECTIONS`, at the nodes 10, 20 and 30."""
    lines = []
    for case, values in enumerate(DEFLECTIONS):
        for node, value in zip((10, 20, 30), values, strict=True):
            lines.append(template.format(case=case, node=node, w=value) + "\n")
    return "".join(lines)


@pytest.mark.parametrize(
    "text",
    [
        "case,node,w\nA,30,3\nA,10,1.5\nA,20,2\nB,10,4\nB,20,5\nB,30,6.25",
        "Deck\n\nLoad Case;Node;w [mm];;\n1;10;1,5;;\n1;20;2;;\n1;30;3\n;;\n2;10;4;;\n2;20;5;;\n2;30;6,25;;\n",
        "event,point,field,value\n0,10,w,1.5\n0,20,w,2\n0,30,w,3\n1,10,w,4\n1,20,w,5\n1,30,w,6.25\n",
        "node,x,y,LC1,LC2\n10,0,0,1.5,4\n20,1,0,2,5\n30,0,1,3,6.25\n",
        "node  w_case1 w_case2  M_case1 M_case2\n 10 1.5 4 0 0\n 20 2   5 0 0\n 30 3 6.25 0 0\n",
        "Node\tw@Wind\tw@Snow\n10\t1.5\t4\n20\t2\t5\n30\t3\t6.25\n",
        "case,10,20,30\nWind,1.5,2,3\nSnow,4,5,6.25\n",
        "Lastfall;Knoten;w [mm]\n" + format_long_rows("LF{case};{node};{w}"),
        "Node,Load,w (mm)\n" + format_long_rows("{node},LC{case},{w}"),
        "Story,Label,Unique Name,Output Case,w\n" + format_long_rows("Deck,1{node},{node},C{case},{w}"),
        "# case node w\n" + format_long_rows("{case} {node} {w}"),
        "case node x [m] w [mm]\n" + format_long_rows("{case} {node} 0.{node} {w}"),
        "% Model: a\n% node   w (m) @ t=1   w (m) @ t=2\n10   1.5   4\n20   2   5\n30   3   6.25\n",
        "event,w_10,w_20,w_30\n1,1.5,2,3\n2,4,5,6.25\n",
    ],
)
def test_long_and_wide_tables_give_the_same_snapshots(tmp_path, text):
    snapshots = read_text_table(tmp_path, text)
    assert snapshots.w.values.tolist() == DEFLECTIONS
    assert snapshots.point.values.tolist() == [10, 20, 30]


@given(st.integers(0, 10**6), st.sampled_from([",", ";", "\t"]), st.integers(1, 5), st.integers(2, 9))
def test_shuffled_table_round_trips(tmp_path_factory, seed, separator, event_count, point_count):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(event_count, point_count)) * 10.0 ** rng.integers(-9, 9)
    events, points = np.indices(values.shape).reshape(2, -1)
    table = pd.DataFrame({"Step": events, "Node": points, "X": points / 3, "Mx": values.ravel()})
    shuffled = table.sample(frac=1, random_state=rng)
    text = shuffled.to_csv(sep=separator, index=False, decimal="," if separator == ";" else ".")
    snapshots = read_text_table(tmp_path_factory.mktemp("table"), text)
    np.testing.assert_array_equal(snapshots.Mx, values)
    np.testing.assert_allclose(snapshots.x, np.arange(point_count) / 3)


def format_abaqus_block(step):
    header = "ODB Name,Step,Frame,Part Instance Name,    Node Label,X,Y,Z,Section Name,Material Name,Section Point,"
    rows = [
        f'C:/job.odb,Step-{step},Increment      1: Step Time =    1.000,"DECK-1",  {node},  {node}.,  0.,  0.,'
        f'"SLAB","C40","shell < C40 > : {face}, (fraction = {sign}.0), Layer = 1",  {sign * node * step}., 1.E+03\n'
        for node in (1, 2)
        for face, sign in (("SNEG", -1), ("SPOS", 1))
    ]
    return f"{header}  S-S11,  S-Mises\n" + "".join(rows)


def test_abaqus_field_report_has_a_field_for_each_shell_face(tmp_path):
    snapshots = read_text_table(tmp_path, format_abaqus_block(1) + "\n" + format_abaqus_block(2))
    assert set(snapshots) == {"S11_top", "S11_bottom", "S_Mises_top", "S_Mises_bottom"}
    assert snapshots.S11_bottom.values.tolist() == [[-1, -2], [-2, -4]]
    assert snapshots.event.values.tolist() == ["Step-1", "Step-2"]
    assert snapshots.x.values.tolist() == snapshots.point.values.tolist() == [1, 2]


def test_ansys_files_for_each_result_and_load_case_are_merged(tmp_path):
    for case, values in enumerate(DEFLECTIONS, 9):
        (tmp_path / f"lc{case}").mkdir()
        for name, result in (("a", "Directional Deformation (mm)"), ("b", "Equivalent (von-Mises) Stress (Pa)")):
            rows = "".join(
                f"{index + 1}\t{index}.e-003\t0.\t0.\t{value}e+000\t\n" for index, value in enumerate(values)
            )
            header = f"Node Number\tX Location (m)\tY Location (m)\tZ Location (m)\t{result}\n"
            (tmp_path / f"lc{case}" / f"{name}.txt").write_text(header + rows)
    snapshots = read_snapshots(tmp_path / "*" / "*.txt")
    assert {name: field.units for name, field in snapshots.items()} == {
        "Directional Deformation": "mm",
        "Equivalent (von-Mises) Stress": "Pa",
    }
    assert snapshots["Directional Deformation"].values.tolist() == DEFLECTIONS
    assert snapshots.event.values.tolist() == ["lc9", "lc10"]
    assert snapshots.x.values.tolist() == [0, 0.001, 0.002]
    assert snapshots.x.units == "m"


SAP2000_EXPORT = """TABLE:  Joint Coordinates
Joint,CoordSys,CoordType,XorR,Y,Z,SpecialJt,GlobalX,GlobalY,GlobalZ
Text,Text,Text,m,m,m,Yes/No,m,m,m
1,LOCAL,Cartesian,0,0,0,No,5,0,0
2,LOCAL,Cartesian,1,0,0,No,6,0,0
TABLE:  Element Forces - Area Shells
Area,AreaElem,ShellType,Joint,OutputCase,CaseType,StepType,StepNum,M11
Text,Text,Text,Text,Text,Text,Text,Unitless,KN-m/m
1,1,Shell-Thin,1,P1,LinStatic,,,1
1,1,Shell-Thin,2,P1,LinStatic,,,2
2,2,Shell-Thin,2,P1,LinStatic,,,3
1,1,Shell-Thin,1,P2,LinStatic,,,4
1,1,Shell-Thin,2,P2,LinStatic,,,5
2,2,Shell-Thin,2,P2,LinStatic,,,5
1,1,Shell-Thin,1,MODAL,LinModal,Mode,1,99
TABLE:  Joint Displacements
Joint,OutputCase,CaseType,U3,R1
Text,Text,Text,mm,Radians
1,P1,LinStatic,-1,0
2,P1,LinStatic,-2,0
1,P2,LinStatic,-3,0
2,P2,LinStatic,-4,0
TABLE:  Program Control
ProgramName,Version
SAP2000,24.0.0
"""


def write_sap2000_text(directory):
    file = directory / "model.csv"
    file.write_text(SAP2000_EXPORT)
    return file


def write_sap2000_workbook(directory):
    workbook = openpyxl.Workbook()
    for table in SAP2000_EXPORT.split("TABLE:")[1:]:
        sheet = workbook.create_sheet()
        for line in f"TABLE:{table}".splitlines():
            sheet.append(line.split(","))
    file = directory / "model.xlsx"
    workbook.save(file)
    return file


@pytest.mark.parametrize("write_export", [write_sap2000_text, write_sap2000_workbook])
def test_sap2000_tables_are_joined_and_averaged_at_joints(tmp_path, write_export):
    snapshots = read_snapshots(write_export(tmp_path))
    assert {name: field.units for name, field in snapshots.items()} == {"M11": "KN*m/m", "U3": "mm", "R1": "rad"}
    assert snapshots.M11.values.tolist() == [[1, 2.5], [4, 5]]
    assert snapshots.U3.values.tolist() == [[-1, -2], [-3, -4]]
    assert snapshots.event.values.tolist() == ["P1", "P2"]
    assert snapshots.x.values.tolist() == [5, 6]


def test_frame_forces_are_labelled_by_frame_and_station(tmp_path):
    snapshots = read_text_table(tmp_path, "Frame,Station,OutputCase,M3\n1,0,A,1\n1,2.5,A,2\n2,0,A,3\n")
    assert snapshots.M3.isel(event=0).to_series().to_dict() == {"1:0": 1, "1:2.5": 2, "2:0": 3}


def test_load_parameters_become_event_coordinates(tmp_path):
    rows = "".join(
        f"{variant},{case},{case / 2},{x},0,{x + case}\n" for variant in "ab" for case in (1, 2) for x in (0, 1)
    )
    snapshots = read_text_table(tmp_path, "variant,case,load_x,x,y,w\n" + rows)
    assert list(snapshots) == ["w"]
    assert snapshots.load_x.values.tolist() == [0.5, 1, 0.5, 1]
    assert snapshots.variant.values.tolist() == list("aabb")
    assert snapshots.point.values.tolist() == [0, 1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("case,node,w\nA,1,1\nA,2,2\nB,1,3\n", "no value at point 2 in event B"),
        ("case,node,w\nA,1,1\nA,2,2\nA,1,3\n", "line 4: 'w' has two different values"),
        ("case,node,w\nA,1,1\nA,2,*****\nA,3,3\n", r"line 3: w '\*+' is not a number"),
        ("case,node,w\nA,1,1\nA,2,2,5\nA,3,3\n", "line 3: 4 cells under 3 headers"),
        ("case,node,w\nA,1,1\nA,,2\n", "line 3: node is empty"),
        ("w,node\n1,1\n#DIV/0!,2\n3,3\n", "line 3: w '#DIV/0!' is not a number"),
        ("a,b\n1,2\n", "header that names the node"),
    ],
)
def test_invalid_table_is_rejected_with_location_and_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_text_table(tmp_path, text)


def test_ambiguous_whitespace_separated_header_is_rejected(tmp_path):
    with pytest.raises(InputError, match="line 1: whitespace separates 3 cells under 4 names"):
        read_text_table(tmp_path, "case node bending moment\n" + format_long_rows("{case} {node} {w}"))


def test_unit_suffixes_are_parsed_in_fields_and_preserved_in_event_labels(tmp_path):
    snapshots = read_text_table(tmp_path, "load,node,w\n10 kN,1,1.5 mm\n10 kN,2,0\n1 MN,1,3 mm\n1 MN,2,4 mm\n")
    assert snapshots.event.values.tolist() == ["10 kN", "1 MN"]
    assert snapshots.w.units == "mm"
    assert snapshots.w.values.tolist() == [[1.5, 0], [3, 4]]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_common_encodings_are_detected(tmp_path, encoding):
    file = tmp_path / "strain.csv"
    file.write_text("case,node,strain [µm/m]\nSüd,1,1.5\nSüd,2,2.5\n", encoding=encoding)
    snapshots = read_snapshots(file)
    assert snapshots.event.values.tolist() == ["Süd"]
    assert snapshots.strain.units == "µm/m"


def test_stated_encoding_is_used(tmp_path):
    file = tmp_path / "w.csv"
    file.write_text("case,node,w\nPrzęsło,1,1.5\nPrzęsło,2,2.5\n", encoding="cp1250")
    assert read_snapshots(file, encoding="cp1250").event.values.tolist() == ["Przęsło"]


def test_undecodable_text_is_rejected_with_its_line(tmp_path):
    file = tmp_path / "w.csv"
    file.write_text("case,node,w\nNord,1,1.5\nSüd,1,2.5\n", encoding="cp1252")
    with pytest.raises(InputError, match="line 3: the text is not valid utf-8"):
        read_snapshots(file, encoding="utf-8")


def test_load_position_may_be_blank_for_some_cases(tmp_path):
    snapshots = read_text_table(tmp_path, "case,load_x,node,w\nP,2,1,1\nP,2,2,2\nWind,,1,3\nWind,,2,4\n")
    np.testing.assert_array_equal(snapshots.load_x, [2, np.nan])


def test_case_named_total_is_an_event_and_a_sum_is_not(tmp_path):
    snapshots = read_text_table(tmp_path, "case,node,w\nSnow,1,1\nTotal,1,−2.5\nTotal,,3\n")
    assert snapshots.w.isel(point=0).to_series().to_dict() == {"Snow": 1, "Total": -2.5}


def test_files_of_different_fields_are_matched_by_the_rest_of_their_names(tmp_path):
    for case, deflection in (("snow", 1), ("wind", 2)):
        (tmp_path / f"{case}_deflection.csv").write_text(f"node,w\n1,{deflection}\n")
        (tmp_path / f"moment_{case}.csv").write_text(f"node,M\n1,{-deflection}\n")
    snapshots = read_snapshots(tmp_path)
    assert snapshots.event.values.tolist() == ["snow", "wind"]
    assert (snapshots.w.values.tolist(), snapshots.M.values.tolist()) == ([[1], [2]], [[-1], [-2]])


def test_point_among_decimal_commas_is_rejected_with_its_line(tmp_path):
    with pytest.raises(InputError, match=r"line 3: the point in '107\.200' .* write 107\.2000 .* or 107200"):
        read_text_table(tmp_path, "case;node;w\nA;1;1,5\nA;2;107.200\nA;3;2,25\n")


def test_no_break_space_does_not_split_a_load_case(tmp_path):
    snapshots = read_text_table(tmp_path, "case,node,w\nAxle\xa0A,1,1.5\nAxle A,2,2.5\n")
    assert snapshots.w.sel(event="Axle A").values.tolist() == [1.5, 2.5]
