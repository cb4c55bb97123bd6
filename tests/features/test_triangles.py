import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from geomtasks import Features
from geomtasks.features.rotations import ONE, rough_rotations
from geomtasks.features.triangles import contradicted
from geomtasks.features.two_view import TwoView
from tests.geometry import synthetic


def stored(rotations):
    return np.rint(ONE * np.asarray(rotations)).astype(np.int8)


def ring(count=24, drift=1.0):
    """Cameras that turn once round, each paired with the next three. A wrong focal scales angles by `drift`."""
    pairs = np.array([(a, (a + step) % count) for step in (1, 2, 3) for a in range(count)])
    steps = (pairs[:, 1] - pairs[:, 0]) % count
    rotations = Rotation.from_euler("y", (steps * drift * 2 * np.pi / count)[:, None]).as_matrix()
    return pairs, stored(rotations), 900 // steps


def rotation_of(F, xy0, xy1):
    f0, f1 = (Features(xy, xy[:, 0], xy[:, 0], np.zeros((len(xy), 128), np.uint8), (1000, 800)) for xy in (xy0, xy1))
    return rough_rotations([(f0, f1, TwoView("general", F, None, np.arange(len(xy0)).repeat(2).reshape(-1, 2)))])


@pytest.mark.parametrize("drift", [1.0, 0.6])
def test_a_loop_of_true_pairs_stands_even_with_a_wrong_focal_length(drift):
    assert not contradicted(*ring(drift=drift)).any()


def test_a_pair_that_joins_the_wrong_walls_is_found():
    pairs, rotations, inliers = ring()
    verdicts = contradicted(np.r_[pairs, [[2, 8]]], np.r_[rotations, stored([np.eye(3)])], np.r_[inliers, 100])
    assert np.flatnonzero(verdicts).tolist() == [len(pairs)]


@given(st.integers(0, 2**32), st.integers(3, 30), st.floats(0.1, 1))
def test_true_pairs_stand_in_any_graph(seed, count, density):
    random = np.random.default_rng(seed)
    cameras = Rotation.random(count, random).as_matrix()
    pairs = np.column_stack(np.triu_indices(count, 1))
    pairs = random.permuted(pairs[random.random(len(pairs)) < density], axis=1)
    rotations = stored(cameras[pairs[:, 1]] @ cameras[pairs[:, 0]].mT)
    assert not contradicted(pairs, rotations, random.integers(15, 500, len(pairs))).any()


@pytest.mark.parametrize("depth", [None, 1e9])
def test_rough_rotation_with_and_without_parallax(depth):
    xy0, xy1 = synthetic.exact("fundamental", np.random.default_rng(0), 300)
    xy1 = synthetic.seen_by_both(xy0, np.full(300, depth)) if depth else xy1
    (R,) = rotation_of(None if depth else synthetic.F, xy0, xy1) / ONE
    assert np.degrees(Rotation.from_matrix(R.T @ synthetic.CAMERAS[1].R).magnitude()) < 4


def test_a_plane_from_two_sides_is_not_judged():
    xy = synthetic.points(np.random.default_rng(0), 50)
    unknown = rotation_of(None, xy, xy * (0.3, 1))
    pairs, rotations, inliers = ring()
    assert not unknown.any()
    assert not contradicted(np.r_[pairs, [[2, 8]]], np.r_[rotations, unknown], np.r_[inliers, 100]).any()
