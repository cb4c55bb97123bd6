import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.scores import sampson
from geomtasks import eight_point, epipolar_lines, epipoles, relative_pose, sampson_distance
from tests.geometry.synthetic import CAMERAS, F, K, exact, noisy

XY0, XY1 = exact("fundamental", np.random.default_rng(0), 30)


def test_eight_exact_matches_give_the_true_matrix():
    assert sampson(eight_point(XY0[:8], XY1[:8]), XY0, XY1).max() < 1e-7


def test_eight_point_agrees_with_opencv():
    xy0, xy1, _ = noisy("fundamental", np.random.default_rng(0), 50, 0, noise=1)
    ours, theirs = eight_point(xy0, xy1), cv2.findFundamentalMat(xy0, xy1, cv2.FM_8POINT)[0]
    np.testing.assert_allclose(sampson_distance(ours, xy0, xy1), sampson(theirs, xy0, xy1), atol=1e-3)
    assert np.linalg.matrix_rank(ours) == 2


def test_reference_value(data):
    xy0, xy1 = (np.loadtxt(data / "calibration" / f"pts2d-pic_{name}.txt") for name in "ab")
    assert sampson_distance(eight_point(xy0, xy1), xy0, xy1).mean() == pytest.approx(0.44, abs=0.005)


def test_seven_matches_or_a_plane_do_not_fix_it():
    assert eight_point(XY0[:7], XY1[:7]) is None
    assert eight_point(*exact("homography", np.random.default_rng(0), 30)) is None


def test_each_epipole_is_the_other_cameras_centre():
    for found, centre in zip(epipoles(F), (-CAMERAS[1].R.T @ CAMERAS[1].t, CAMERAS[1].t), strict=True):
        np.testing.assert_allclose(found[:2] / found[2], (K @ centre)[:2] / centre[2])


def test_lines_measure_distance_in_pixels():
    lines = epipolar_lines(F, XY0)
    np.testing.assert_allclose((lines[:, :2] * (XY1 + 3 * lines[:, :2])).sum(axis=1) + lines[:, 2], 3)


@given(st.floats(0.1, 10), st.sampled_from([-1, 1]))
def test_pose_is_recovered_whatever_the_scale_of_f(scale, sign):
    pose = relative_pose(sign * scale * F, K, K, XY0, XY1)
    np.testing.assert_allclose(pose.R, CAMERAS[1].R, atol=1e-9)
    np.testing.assert_allclose(pose.t, CAMERAS[1].t / np.linalg.norm(CAMERAS[1].t))
    assert pose.in_front.all()
