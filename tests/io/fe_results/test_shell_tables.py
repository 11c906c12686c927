"""Results by element and node are averaged only where the field is continuous, and faces are separate fields."""

import pytest

FLAT_JOINTS = {1: "0,0,0", 2: "1,0,0", 3: "1,1,0", 4: "0,1,0", 5: "2,0,0", 6: "2,1,0"}
FOLDED_JOINTS = FLAT_JOINTS | {5: "1,0,-1", 6: "1,1,-1"}
SPLIT_MOMENTS = {"1": 10, "4": 10, "5": 12, "6": 12, "1:2": 10, "1:3": 10, "2:2": 12, "2:3": 12}


def format_shells(joints, second_corners=(2, 5, 6, 3), second_moment=12):
    """Format a SAP2000 export of two shells that share the joints 2 and 3."""
    text = "TABLE:  Element Forces - Area Shells\nArea,AreaElem,Joint,OutputCase,M11\n"
    text += "".join(f"1,1,{joint},P,10\n" for joint in (1, 2, 3, 4))
    text += "".join(f"2,2,{joint},P,{second_moment}\n" for joint in second_corners)
    text += "TABLE:  Joint Displacements\nJoint,OutputCase,U3\n" + "".join(
        f"{joint},P,{joint}\n" for joint in range(1, 7)
    )
    if joints:
        text += "TABLE:  Joint Coordinates\nJoint,GlobalX,GlobalY,GlobalZ\n"
    return text + "".join(f"{joint},{position}\n" for joint, position in joints.items())


@pytest.mark.parametrize("joints", [FLAT_JOINTS, {}])
def test_coplanar_shells_are_averaged_at_joints(read_text, get_values, joints):
    snapshots = read_text(format_shells(joints))
    assert get_values(snapshots, "M11") == {1: 10, 2: 11, 3: 11, 4: 10, 5: 12, 6: 12}
    assert snapshots.M11.attrs == {"axes": "local", "axes_rule": "csi"}
    assert snapshots.sizes.get("cell") == (2 if joints else None)


def test_shells_at_a_fold_have_points_and_cells_of_their_own(read_text, get_values):
    snapshots = read_text(format_shells(FOLDED_JOINTS))
    assert get_values(snapshots, "M11") == SPLIT_MOMENTS
    cells = snapshots.point.values[snapshots.cell_nodes.values].tolist()
    assert cells == [["1", "1:2", "1:3", "4"], ["2:2", "5", "6", "2:3"]]
    assert snapshots.U3.sel(point=["2", "1:2", "2:2"]).values.tolist() == [[2, 2, 2]]
    assert snapshots.element.sel(point="2:3") == "2"


def test_shells_with_opposite_normals_are_not_averaged(read_text, get_values):
    assert get_values(read_text(format_shells(FLAT_JOINTS, second_corners=(2, 3, 6, 5))), "M11") == SPLIT_MOMENTS


def test_shells_with_other_local_axes_are_not_averaged(read_text, get_values):
    snapshots = read_text(
        format_shells(FLAT_JOINTS) + "TABLE:  Area Local Axes Assignments 1 - Typical\nArea,Angle\n2,90\n"
    )
    assert get_values(snapshots, "M11") == SPLIT_MOMENTS
    assert snapshots.M11.axes_rule == "unknown"


def test_jump_is_not_averaged_even_without_coordinates(read_text, get_values):
    moments = get_values(read_text(format_shells({}, second_moment=-10)), "M11")
    assert moments == {label: 10 if moment == 10 else -10 for label, moment in SPLIT_MOMENTS.items()}


def test_joints_without_coordinates_leave_the_results_without_any(read_text, caplog):
    snapshots = read_text(format_shells({1: "0,0,0"}))
    assert "x" not in snapshots.coords
    assert "no table gives those of point 2" in caplog.text


def test_connectivity_gives_cells_to_joint_results(read_text):
    text = format_shells(FOLDED_JOINTS)
    areas = "TABLE:  Connectivity - Area\nArea,NumJoints,Joint1,Joint2,Joint3,Joint4\n1,4,1,2,3,4\n2,3,2,5,6,\n"
    snapshots = read_text(areas + text[text.index("TABLE:  Joint Displacements") :])
    assert snapshots.cell_nodes.values.tolist() == [[1, 4, 5, -1], [0, 1, 2, 3]]


def test_midas_plate_has_a_centre_and_two_faces_side_by_side(read_text, get_values):
    nodes = "Node\tX(m)\tY(m)\n1\t0\t0\n2\t3\t0\n3\t0\t6\n"
    rows = "".join(
        f"8\tDL\t{node}\tTop\t{stress}\tBot\t{-stress}\n" for stress, node in enumerate(["Cent", 1, 2, 3], 1)
    )
    snapshots = read_text(nodes + "Elem\tLoad\tNode\tPart\tSig-xx (MPa)\tPart\tSig-xx (MPa)\n" + rows)
    assert get_values(snapshots, "Sig-xx_bottom") == {"1": -2, "2": -3, "3": -4, "8:centre": -1}
    assert snapshots["Sig-xx_top"].axes_rule == "midas"
    assert (snapshots.x.sel(point="8:centre"), snapshots.y.sel(point="8:centre")) == (1, 2)


def test_plate_centres_alone_are_one_point_each(read_text, get_values):
    snapshots = read_text("Elem\tLoad\tNode\tMxx\n1\tDL\tCent\t10\n2\tDL\tCent\t11\n")
    assert get_values(snapshots, "Mxx") == {"1:centre": 10, "2:centre": 11}


@pytest.mark.parametrize("faces", [("Top", "Bot"), ("Top",)])
def test_face_column_gives_a_field_for_each_face(read_text, get_values, faces):
    rows = "".join(f"A,{node},{face},{node + index}\n" for node in (10, 20) for index, face in enumerate(faces))
    snapshots = read_text("case,node,face,sx\n" + rows)
    assert list(snapshots) == ["sx_top", "sx_bottom"][: len(faces)]
    assert get_values(snapshots, "sx_top") == {10: 10, 20: 20}
