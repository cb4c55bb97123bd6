import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from geomtasks.errors import InputError
from geomtasks.io.points import LINES, MATCHES, XY, XYZ, parse_points, read_points


@pytest.mark.parametrize(
    "text",
    [
        "1.5 -2\n30 4.25",
        "\ufeffx,y\r\n1.5,-2\r\n30,4.25\r\n,\r\n",
        "1.5;-2\r30;4.25\r",
        "x;y\n1,5;-2\n30;4,25\n",
        "1,5\t-2\n30\t4,25\n",
        "1,5 -2\n30 4,25\n",
        '"1,5","-2"\n"30","4,25"\n',
        "# clicked in 2024\n\n  1.5,  -2  # the door\n% more\n+30 ,425e-2\n",
        "Points of the left photo\n\nx (px)\ty (px)\n1.5\t−2\n30\t4.25\n",
        "[[1.5, -2],\n [30, 4.25]]\n",
        "(1.5, -2)\n(30, 4.25)\n",
        "P1 1.5 -2\nP2 30 4.25\n",
        "id,y,x,note\n7,-2,1.5,door\n8,4.25,30,\n",
        'name,x,y\n"left, top",1.5,-2\nbig door,30,4.25\n',
        "row col\n-2 1.5\n4.25 30\n",
        ",x,y\n0,1.5,-2\n1,30,4.25\n",
        "y0,x0\n-2,1.5\n4.25,30\n",
        "0,1\n1.5,-2.0\n30.0,4.25\n",
        "id,x,y\n7,1.5,-2\n8,30,4.25\nTotal,31.5,2.25\n",
        "x y\n--- ---\n1.5 -2\n30 4.25\n",
        "top left 1.5 -2\nbig red door 30 4.25\n",
        "Point 1: 1.5, -2\nPoint 2: 30, 4.25\n",
        "name,x,y,note\nP1,1.5,-2,roof\nP2,30,4.25,7\n",
        "x,,y\n1.5,9,-2\n30,9,4.25\n",
        "x,y\npx,px\n1.5,-2\n30,4.25\n",
        "pts = [1.5 -2;\n30 4.25];\n",
        "pts = np.array([[1.5, -2],\n[30, 4.25]])\n",
        "# columns: y x\n-2 1.5\n4.25 30\n",
        "Image 640x480\n1.5 -2\n30 4.25\n",
        "rows,cols\n-2,1.5\n4.25,30\n",
        "   x  y\n0  1.5  -2\n1  30  4.25\n",
        "sep=;\nx;y;\n1.5;-2;\n30;4.25;\n",
    ],
)
def test_files_as_people_write_them(text):
    np.testing.assert_array_equal(parse_points(text.encode(), XY, "a.txt"), [[1.5, -2], [30, 4.25]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 2\n3\n", "line 2: expected 2 numbers"),
        ("1 2 3\n", "line 1: expected 2 numbers"),
        ("1,5,2,5\n", "line 1: expected 2 numbers"),
        ("1 2\n3 4o\n", "line 2: '4o' is not"),
        ("l0 2\n3 4\n", "line 1: 'l0' is not"),
        ("1 2\n\nnan 4\n", "line 3: 'nan' is not"),
        ("1 2\n1e999 4\n", "line 2"),
        ("12\t340\n1,234\t56\n", "line 2: 1,234 may be 1.234 or 1234"),
        ("x,y,score\n1,2,3\n4,,6\n", "line 3"),
        ("x,y\n1,2\n#DIV/0!,4\n", "line 3: '#DIV/0!' is not"),
        ("1 2\n#N/A 4\n", "line 2: '#N/A' is not"),
        ("1 2\n3 (4)\n", r"line 2: '\(4\)' is not"),
        ("id,x\n1,2\n", "line 1: expected the columns x y, and found id x"),
        ("pos_y,pos_x\n1,2\n", "line 1: expected the columns x y"),
        ("x0,y0,x1,y1\n1,2,3,4\n", "line 2: expected 2 numbers"),
        ("NA,NA\n1,2\n", "line 1: 'NA' is not"),
        ("x;y\n1,043.125;2\n", "thousands with no separator"),
        ("name,x,y\nP1,,40\nP2,13,41\n", "line 2: '' is not"),
        ("name,x,y\ndoor,n/a,n/a\nroof,13,41\n", "line 2: 'n/a' is not"),
        ("P1 12 40 roof\nP2 13 41\n", "line 1: expected 2 numbers"),
        ("1O.5 4O\n3 4\n", "line 1: '1O.5' is not"),
        ("x=12, y=40\n", "line 1: 'x=12' is not"),
        ("id,x,y\n1,12,5,40\n", "line 2: expected 3 values"),
        ("x y\n1 12 40\n13 41\n", "line 2: it has one more value"),
        ("size 640 480\n1 2\n3 4\n", "line 1: it is the only row with a label; if it is a title"),
        ("Image 1\n1 2\n", "line 1: .*if it is a title"),
        ("r,c\n1,2\n", "line 1: expected the columns x y"),
        ("PosY,PosX\n1,2\n", "line 1: expected the columns x y"),
        ("x y\n", "no rows"),
        ("", "no rows"),
    ],
)
def test_a_wrong_or_ambiguous_file_names_its_line(text, message):
    with pytest.raises(InputError, match=f"a.txt.*{message}"):
        parse_points(text.encode(), XY, "a.txt")


@given(
    st.sampled_from([XY, XYZ, MATCHES, LINES]),
    st.lists(st.floats(-1e9, 1e9), min_size=24, max_size=24),
    st.sampled_from([" ", ",", ", ", ";", "\t", " | "]),
)
def test_numbers_survive_any_separator(columns, values, separator):
    rows = np.reshape(values, (-1, len(columns)))
    text = "\n".join(separator.join(map(repr, row)) for row in rows.tolist())
    np.testing.assert_array_equal(parse_points(text.encode(), columns, "a.txt"), rows)


def test_a_point_at_0_1_under_a_heading_is_kept():
    assert parse_points(b"x,y\n0,1\n1.5,2.5", XY, "a.txt").tolist() == [[0, 1], [1.5, 2.5]]


def test_lines_may_be_typed_as_pairs_of_points():
    assert parse_points(b"1,2 3,4\t5,6 7,8", LINES, "a.txt").tolist() == [list(range(1, 9))]


def test_other_encodings_and_missing_files_are_named(tmp_path):
    with pytest.raises(InputError, match="UTF-8"):
        parse_points("1 2".encode("utf-16"), XY, "a.txt")
    with pytest.raises(InputError, match="no file"):
        read_points(tmp_path / "a.txt")
