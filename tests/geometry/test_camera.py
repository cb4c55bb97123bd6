import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from geomtasks import calibrate
from tests.geometry.synthetic import CAMERAS

CAMERA = CAMERAS[1]


def photograph(xyz):
    x = (xyz @ CAMERA.R.T + CAMERA.t) @ CAMERA.K.T
    return x[:, :2] / x[:, 2:]


@given(st.integers(0, 2**32), st.integers(7, 40), st.sampled_from([0, 1e6]))
def test_recovers_the_camera(seed, count, offset):
    xyz = np.random.default_rng(seed).uniform((-2, -2, 5), (2, 2, 9), (count, 3))
    found = calibrate(photograph(xyz), xyz + offset)
    np.testing.assert_allclose(found.K, CAMERA.K, atol=1e-2)
    np.testing.assert_allclose(found.R, CAMERA.R, atol=1e-5)
    np.testing.assert_allclose(found.centre, offset - CAMERA.R.T @ CAMERA.t, atol=1e-4)
    np.testing.assert_allclose(found.K @ np.c_[found.R, found.t], found.matrix, rtol=1e-6)
    assert found.residual < 1e-3


def test_reference_values(data):
    def load(*names):
        return (np.loadtxt(data / "calibration" / name) for name in names)

    normalised = calibrate(*load("pts2d-norm-pic_a.txt", "pts3d-norm.txt"))
    np.testing.assert_allclose(normalised.centre, (-1.5127, -2.3517, 0.2826), atol=2e-4)
    assert normalised.residual == pytest.approx(0.0445, abs=1e-4)
    np.testing.assert_allclose(
        calibrate(*load("pts2d-pic_a.txt", "pts3d.txt")).centre, (305.83, 304.20, 30.14), atol=0.01
    )


@pytest.mark.parametrize("off_plane", [0, 1])
def test_coplanar_points_are_refused_by_name(off_plane):
    xyz = np.random.default_rng(0).uniform(-2, 2, (12, 3))
    xyz[:, 2] = 7 + 0.3 * xyz[:, 0] - 0.2 * xyz[:, 1]
    xyz[:off_plane, 2] += 1
    with pytest.raises(ValueError, match="coplanar"):
        calibrate(photograph(xyz), xyz.round(3))


def test_five_points_are_too_few():
    xyz = np.random.default_rng(0).uniform(2, 5, (5, 3))
    with pytest.raises(ValueError, match="at least 6"):
        calibrate(photograph(xyz), xyz)
