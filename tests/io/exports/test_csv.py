import csv

import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import geomtasks
from geomtasks.io.exports.csv import FILES, MATRIX_COLUMNS, _MatchLines, as_text


def test_tables_hold_what_the_store_holds(room, tmp_path):
    geomtasks.export_csv(room, tmp_path)
    plain = dict.fromkeys(("name", "image0", "image1"), lambda cell: cell.removeprefix("'"))
    images, pairs, matches = (pd.read_csv(tmp_path / name, converters=plain) for name in FILES)
    assert list(images["name"]) == list(room.images()["name"])
    assert np.allclose(images["latitude"], room.images()["latitude"], equal_nan=True)
    assert len(pairs) == len(room.pairs())
    for row in pairs.itertuples():
        pair = room.pair(row.image0, row.image1)
        expected = [np.full(9, np.nan) if matrix is None else matrix.ravel() for matrix in (pair.F, pair.H)]
        assert np.allclose([getattr(row, column) for column in MATRIX_COLUMNS], np.hstack(expected), equal_nan=True)
        own = matches[(matches["image0"] == row.image0) & (matches["image1"] == row.image1)]
        assert np.abs(own.iloc[:, 2:].to_numpy() - np.hstack([pair.inliers, pair.xy0, pair.xy1])).max() < 6e-4


def test_no_name_is_a_formula(room, tmp_path):
    geomtasks.export_csv(room, tmp_path)
    for name in FILES:
        with (tmp_path / name).open(newline="") as file:
            cells = {cell for row in csv.reader(file) for cell in row}
        assert "'=1+1.jpg" in cells and not any(cell.startswith("=") for cell in cells)


@given(st.text("=+-@'\t a"))
def test_escaping_can_be_undone(name):
    assert as_text(name).removeprefix("'") == name


@given(arrays(np.float32, (5, 4), elements=st.floats(-0.5, 999.5, width=32)))
def test_numbers_are_written_as_python_writes_them(points):
    indices = np.array([[0, 999], [7, 10], [100, 1], [5, 5], [1000, 0]])
    lines = _MatchLines(1000).format(b"a,b", indices, points).decode().split("\r\n")
    assert lines[-1] == ""
    for line, (i, j), row in zip(lines[:-1], indices, points, strict=True):
        assert line.split(",")[:4] == ["a", "b", str(i), str(j)]
        assert [float(cell) for cell in line.split(",")[4:]] == [float(f"{value:.3f}") for value in row]
