"""Tables of member results keep each member, and each side of a jump, to itself."""

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from morfast.errors import InputError
from morfast.io.fe_results import read_snapshots

SAP2000_GEOMETRY = """TABLE:  Joint Coordinates
Joint,CoordSys,XorR,Y,Z
Text,Text,m,m,m
1,GLOBAL,0,0,0
2,GLOBAL,6,0,0
3,GLOBAL,6,0,4
TABLE:  Connectivity - Frame
Frame,JointI,JointJ,IsCurved,Length
Text,Text,Text,Yes/No,m
1,1,2,No,6
2,2,3,No,4
"""
SAP2000_FRAME_FORCES = """TABLE:  Element Forces - Frames
Frame,Station,OutputCase,CaseType,StepType,V2,M3,FrameElem,ElemStation
Text,mm,Text,Text,Text,KN,KN-m,Text,mm
1,0,P,LinStatic,,-5,0,1-1,0
1,3000,P,LinStatic,,5,15,1-2,0
1,3000,P,LinStatic,,-5,15,1-1,3000
1,6000,P,LinStatic,,5,0,1-2,3000
2,0,P,LinStatic,,1,8,2-1,0
2,2000,P,LinStatic,,1,6,2-1,2000
2,2000,P,LinStatic,,1,6,2-2,0
2,4000,P,LinStatic,,1,4,2-2,2000
1,0,ENV,Combination,Max,99,99,1-1,0
1,0,ENV,Combination,Min,-99,-99,1-1,0
"""
SAP2000_OTHER_TABLES = """TABLE:  Base Reactions
OutputCase,CaseType,GlobalFZ,GlobalX,GlobalY
Text,Text,KN,m,m
P,LinStatic,10,0,0
TABLE:  Element Joint Forces - Frames
Frame,Joint,OutputCase,CaseType,M3
Text,Text,Text,Text,KN-m
1,2,P,LinStatic,77
TABLE:  Frame Section Assignments
Frame,AnalSect
Text,Text
1,300
2,IPE400
3,200
TABLE:  Joint Reactions
Joint,OutputCase,CaseType,F3,M3
Text,Text,Text,KN,KN-m
1,P,LinStatic,5,-2
TABLE:  Joint Displacements
Joint,OutputCase,CaseType,U3
Text,Text,Text,mm
1,P,LinStatic,0
2,P,LinStatic,-1
3,P,LinStatic,-2
"""
SHEAR_FORCES = {"1:0": -5, "1:3": -5, "1:3+": 5, "1:6": 5, "2:0": 1, "2:2": 1, "2:4": 1}


def write_workbook(file, text):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Joint", "Case", "My check"])
    workbook.active.append([1, "ULS", 0.5])
    for table in text.split("TABLE:")[1:]:
        sheet = workbook.create_sheet()
        for line in f"TABLE:{table}".splitlines():
            sheet.append(line.split(","))
    workbook.save(file)
    return file


def list_cell_labels(snapshots):
    return [tuple(snapshots.point.values[nodes[nodes >= 0]]) for nodes in snapshots.cell_nodes.values]


def test_sap2000_frames_get_positions_cells_and_jumps(read_text, get_values):
    snapshots = read_text(SAP2000_FRAME_FORCES + SAP2000_GEOMETRY)
    assert get_values(snapshots, "V2") == SHEAR_FORCES
    assert snapshots.event.values.tolist() == ["P"]
    assert snapshots.x.values.tolist() == [0, 3, 3, 6, 6, 6, 6]
    assert snapshots.z.values.tolist() == [0, 0, 0, 0, 0, 2, 4]
    assert snapshots.station.units == "m"
    assert list_cell_labels(snapshots) == [("1:0", "1:3"), ("1:3+", "1:6"), ("2:0", "2:2"), ("2:2", "2:4")]


def test_whole_sap2000_workbook_is_read_without_its_unrelated_tables(tmp_path, get_values):
    text = SAP2000_OTHER_TABLES + SAP2000_GEOMETRY + SAP2000_FRAME_FORCES
    snapshots = read_snapshots(write_workbook(tmp_path / "model.xlsx", text))
    assert set(snapshots) == {"V2", "M3", "U3", "F3", "M3_reaction"}
    assert get_values(snapshots, "V2") == SHEAR_FORCES
    assert get_values(snapshots, "U3") == {"1": 0, "2": -1, "3": -2}
    assert get_values(snapshots, "M3_reaction") == {"1": -2}
    assert snapshots.M3.units == "KN*m"


def test_station_past_the_end_of_its_member_gets_no_position(read_text, caplog):
    snapshots = read_text(SAP2000_FRAME_FORCES + SAP2000_GEOMETRY.replace("3,GLOBAL,6,0,4", "3,GLOBAL,6,0,3"))
    assert "x" not in snapshots.coords
    assert "no straight line for member 2" in caplog.text


def test_s2k_text_takes_its_units_from_the_model(read_text, get_values):
    text = """File bridge.s2k was saved on m/d/yy at h:mm:ss

TABLE:  "PROGRAM CONTROL"
   ProgramName=SAP2000   CurrUnits="Kip, ft, F"

TABLE:  "JOINT COORDINATES"
   Joint=1   CoordSys=GLOBAL   XorR=0   Y=0   Z=0
   Joint=2   CoordSys=GLOBAL   XorR=0   Y=7,5   Z=0

TABLE:  "CONNECTIVITY - FRAME"
   Frame=G1   JointI=1   JointJ=2

TABLE:  "ELEMENT FORCES - FRAMES"
   Frame=G1   Station=0   OutputCase="Lane 1"   CaseType=LinStatic   P=1 _
        M3=2,25
   Frame=G1   Station=7,5   OutputCase="Lane 1"   CaseType=LinStatic   P=1   M3=-4

END TABLE DATA
"""
    snapshots = read_text(text, "bridge.s2k")
    assert get_values(snapshots, "M3") == {"G1:0": 2.25, "G1:7.5": -4}
    assert (snapshots.M3.units, snapshots.y.units, snapshots.event.item()) == ("kip*ft", "ft", "Lane 1")
    assert snapshots.y.values.tolist() == [0, 7.5]


def test_etabs_members_are_identified_by_unique_name(read_text, get_values):
    text = """TABLE:  Element Forces - Columns
Story,Column,Unique Name,Output Case,Case Type,Station,P,Element,Elem Station,Location
,,,,,m,kN,,m,
1,C1,7,Dead,LinStatic,0,-20,7,0,
1,C1,7,Dead,LinStatic,3,-19,7,3,
2,C1,8,Dead,LinStatic,0,-10,8,0,
2,C1,8,Dead,LinStatic,3,-9,8,3,
TABLE:  Column Object Connectivity
Unique Name,Story,ColumnBay,UniquePtI,UniquePtJ,Length
,,,,,m
7,1,C1,11,12,3
8,2,C1,12,13,3
TABLE:  Point Object Connectivity
UniqueName,Is Auto Point,Story,PointBay,X,Y,Z
,,,,m,m,m
11,No,Base,1,1,2,0
12,No,1,1,1,2,3
13,No,2,1,1,2,6
"""
    snapshots = read_text(text)
    assert list(snapshots) == ["P"]
    assert get_values(snapshots, "P") == {"7:0": -20, "7:3": -19, "8:0": -10, "8:3": -9}
    assert snapshots.z.values.tolist() == [0, 3, 3, 6]


def test_csibridge_girders_have_a_value_before_and_after_each_cut(read_text, get_values):
    rows = [(1, 0, "After", 9), (2, 5, "After", -3), (2, 5, "Before", 7), (3, 10, "Before", -5)]
    text = "TABLE:  Bridge Object Girder Forces\nBridgeObj,SectCutNum,Girder,Distance,LocType,OutputCase,V2\n"
    text += "".join(f"B1,{cut},Left,{distance},{side},DEAD,{shear}\n" for cut, distance, side, shear in rows)
    snapshots = read_text(text)
    assert list(snapshots) == ["V2"]
    assert get_values(snapshots, "V2") == {"B1/Left:0": 9, "B1/Left:5": 7, "B1/Left:5+": -3, "B1/Left:10": -5}


def test_links_are_members_apart_from_frames_of_the_same_name(read_text, get_values):
    links = """TABLE:  Element Forces - Links
Link,LinkElem,Joint,OutputCase,CaseType,P,M3
1,1,3,P,LinStatic,-7,0
1,1,2,P,LinStatic,-7,2
"""
    snapshots = read_text(links + SAP2000_FRAME_FORCES + SAP2000_GEOMETRY)
    assert get_values(snapshots, "M3_link") == {"link 1:0": 0, "link 1:4": 2}
    assert snapshots.z.sel(point="link 1:0") == 4
    assert get_values(snapshots, "V2") == SHEAR_FORCES


def test_etabs_link_has_a_value_at_each_end(read_text, get_values):
    header = "Story,Unique Name,Link Element,Output Case,Location,M3\n"
    snapshots = read_text(header + "L1,6,6,Dead,I-End,1\nL1,6,6,Dead,J-End,2\n")
    assert get_values(snapshots, "M3") == {"link 6:0": 1, "link 6:1": 2}


def test_stress_points_of_a_frame_are_separate_fields(read_text, get_values):
    rows = "".join(f"1,{station},P,{point},0.1,0,{station + point}\n" for station in (0, 10) for point in (1, 2))
    snapshots = read_text("Frame,Station,OutputCase,Point,X2,X3,S11\n" + rows)
    assert set(snapshots) == {"S11_point1", "S11_point2"}
    assert get_values(snapshots, "S11_point2") == {"1:0": 2, "1:10": 12}


def test_steps_and_final_states_are_events_and_envelopes_are_not(read_text):
    text = """Joint,OutputCase,CaseType,StepType,StepNum,U3
1,Truck,LinMSStat,Step,1,1
1,Truck,LinMSStat,Step,2,2
1,Cable,NonStatic,Max,,3
1,Cable,NonStatic,Min,,3
1,Push,NonStatic,Max,,9
1,Push,NonStatic,Min,,0
1,Lanes,LinMoving,Max U3,,9
1,Quake,LinRespSpec,Max,,9
1,Modes,LinModal,Mode,1,9
"""
    assert read_text(text).U3.isel(point=0).to_series().to_dict() == {"Truck:1": 1, "Truck:2": 2, "Cable": 3}


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("Joint,OutputCase,CaseType,StepType,StepNum,U3\n1,M,LinModal,Mode,1,0.5\n", "mode shapes"),
        ("Node,Mode,UX\n1,1,0.5\n1,2,0.25\n", "mode shapes"),
        ("Story,Unique Name,Load Case/Combo,UZ\nL1,4,ULS Max,0.5\n", "envelopes"),
        ("Node\tLoad\tDZ (m)\n1\tHL93(all)\t0.5\n1\tHL93(min)\t-0.5\n", "envelopes"),
    ],
)
def test_table_without_load_cases_is_refused_with_what_it_holds(read_text, text, kind):
    with pytest.raises(InputError, match=f"holds only {kind}"):
        read_text(text)


MIDAS_BEAM_FORCES = """\tElem\tLoad\tPart\tAxial (tonf)\tMoment-y (kN*m)
\t4\tAxle\tI[1]\t2\t0
\t4\tAxle\t2/4\t2\t30
\t4\tAxle\tJ[2]\t2\t45
\t5\tAxle\tI[2]\t3\t40
\t5\tAxle\tJ[3]\t3\t0
\t5\tLanes(max)\tJ[3]\t9\t9
"""
MIDAS_NODES = "Node\tX(m)\tY(m)\tZ(m)\n1\t0\t0\t0\n2\t8\t0\t0\n3\t8\t5\t0\n"


def test_midas_parts_are_fractions_of_a_member_of_unknown_length(read_text, get_values):
    snapshots = read_text(MIDAS_BEAM_FORCES)
    assert get_values(snapshots, "Moment-y") == {"4:0": 0, "4:0.5": 30, "4:1": 45, "5:0": 40, "5:1": 0}
    assert snapshots.Axial.units == "tf"


def test_midas_beams_are_placed_by_the_nodes_at_their_ends(read_text, get_values):
    snapshots = read_text(MIDAS_NODES + MIDAS_BEAM_FORCES)
    assert get_values(snapshots, "Moment-y") == {"4:0": 0, "4:4": 30, "4:8": 45, "5:0": 40, "5:5": 0}
    assert snapshots.y.values.tolist() == [0, 0, 0, 0, 5]


def test_midas_trusses_are_members_if_their_nodes_are_known(read_text, get_values):
    forces = "Elem\tLoad\tForce-I (kN)\tForce-J (kN)\n1\tDL\t50\t51\n2\tDL\t-70\t-71\n"
    elements = "Element\tType\tMaterial\tNode1\tNode2\tNode3\n1\tTRUSS\t1\t1\t2\t0\n2\tTRUSS\t1\t2\t3\t0\n"
    assert get_values(read_text(forces), "Force-J") == {1: 51, 2: -71}
    snapshots = read_text(MIDAS_NODES + elements + forces)
    assert get_values(snapshots, "Force") == {"1:0": 50, "1:8": 51, "2:0": -70, "2:5": -71}


def test_sums_under_midas_reactions_are_left_out(read_text, get_values):
    text = "Node\tLoad\tFZ (kN)\n1\tDL\t5\n2\tDL\t7\n\tSUMMATION OF REACTION FORCES\n\tLoad\tFZ (kN)\n\tDL\t12\n"
    assert get_values(read_text(text), "FZ") == {1: 5, 2: 7}


def test_value_without_a_station_holds_along_its_member(read_text, get_values):
    geometry = "node,x,y\n1,0,0\n2,4,0\n3,4,3\nmember,node_i,node_j\ntie,1,2\nstrut,1,3\n"
    snapshots = read_text(geometry + "case,member,N\nA,tie,50\nA,strut,-70\n")
    assert get_values(snapshots, "N") == {"tie:0": 50, "tie:4": 50, "strut:0": -70, "strut:5": -70}


def test_members_that_share_nodes_get_stations_from_their_coordinates(read_text, get_values):
    rows = "A,G,2,4,0,20\nA,G,1,0,0,10\nA,G,3,8,0,30\nA,T,2,4,0,-1\nA,T,4,4,2,-2\n"
    snapshots = read_text("case,member,node,x,y,M\n" + rows)
    assert get_values(snapshots, "M") == {"G:0": 10, "G:4": 20, "G:8": 30, "T:0": -1, "T:2": -2}


@pytest.mark.parametrize("header", ["member", "element"])
def test_end_forces_are_not_averaged_at_a_joint(read_text, get_values, header):
    snapshots = read_text(f"case,{header},node,N\nA,1,10,50\nA,1,20,50\nA,2,20,55\nA,2,30,55\n")
    assert get_values(snapshots, "N") == {"10": 50, "30": 55, "1:20": 50, "2:20": 55}


def test_event_without_a_jump_has_its_value_on_both_sides(read_text):
    snapshots = read_text("case,member,station,V\nA,1,0,1\nA,1,2,1\nA,1,2,-1\nB,1,0,4\nB,1,2,3\n")
    assert snapshots.V.values.tolist() == [[1, 1, -1], [4, 3, 3]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("member,station,wheel,M\n1,0,a,1\n1,2,a,2\n1,0,b,3\n1,2,b,4\n", "line 4: 'M' has two different values"),
        ("case,member,station,M\nA,1,0,1\nA,,2,2\n", "line 3: member is empty"),
        ("case,member,station,M\nA,1,0,1\nA,1,2,2\nB,1,0,3\n", "no value at point 1:2 in event B"),
        ("case,member,station,M\nA,1,0,1\nA,1,NaN,1\n", "line 3: station is not a number"),
        ("case,member,station,M\nA,1,left,1\n", "station is not a number"),
    ],
)
def test_invalid_member_table_is_refused(read_text, text, message):
    with pytest.raises(InputError, match=message):
        read_text(text)


@given(st.integers(0, 10**6))
def test_shuffled_member_table_round_trips(tmp_path_factory, seed):
    rng = np.random.default_rng(seed)
    index = pd.MultiIndex.from_product([[1, 2], ["G1", "G2", "7"], [0, 1.25, 3]], names=["case", "member", "station"])
    table = pd.DataFrame({"M": rng.normal(size=len(index))}, index).sample(frac=1, random_state=rng)
    file = tmp_path_factory.mktemp("members") / "forces.csv"
    table.to_csv(file)
    snapshots = read_snapshots(file)
    for (case, member, station), expected in table.M.items():
        assert snapshots.M.sel(event=case, point=f"{member}:{station:g}") == expected
