import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from geomtasks.features.triangles import contradicted, rough_rotation
from tests.geometry import synthetic


def ring(count=24, drift=1.0):
    """Cameras that turn once round, each paired with the next three. A wrong focal scales angles by `drift`."""
    pairs = np.array([(a, (a + step) % count) for step in (1, 2, 3) for a in range(count)])
    steps = (pairs[:, 1] - pairs[:, 0]) % count
    return pairs, Rotation.from_euler("y", (steps * drift * 2 * np.pi / count)[:, None]).as_matrix(), 900 // steps


@pytest.mark.parametrize("drift", [1.0, 0.6])
def test_a_loop_of_true_pairs_stands_even_with_a_wrong_focal_length(drift):
    assert not contradicted(*ring(drift=drift)).any()


def test_a_pair_that_joins_the_wrong_walls_is_found():
    pairs, rotations, inliers = ring()
    verdicts = contradicted(np.r_[pairs, [[2, 8]]], np.r_[rotations, [np.eye(3)]], np.r_[inliers, 100])
    assert np.flatnonzero(verdicts).tolist() == [len(pairs)]


@pytest.mark.parametrize("depth", [None, 1e9])
def test_rough_rotation_with_and_without_parallax(depth):
    xy0, xy1 = synthetic.exact("fundamental", np.random.default_rng(0), 300)
    xy1 = synthetic.seen_by_both(xy0, np.full(300, depth)) if depth else xy1
    R = rough_rotation(None if depth else synthetic.F, xy0, xy1, (1000, 800), (1000, 800))
    assert np.degrees(Rotation.from_matrix(R.T @ synthetic.CAMERAS[1].R).magnitude()) < 4


def test_a_plane_from_two_sides_is_not_judged():
    xy = synthetic.points(np.random.default_rng(0), 50)
    unknown = rough_rotation(None, xy, xy * (0.3, 1), (1000, 800), (1000, 800))
    pairs, rotations, inliers = ring()
    assert not contradicted(np.r_[pairs, [[2, 8]]], np.r_[rotations, [unknown]], np.r_[inliers, 100]).any()
