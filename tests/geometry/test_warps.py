import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from geomtasks import DeformationField, Polynomial, RadialDistortion
from tests.geometry.synthetic import FRAME, K, points

XY = points(np.random.default_rng(0), 60)
RAMP = np.stack(np.meshgrid(*map(np.arange, FRAME)), axis=-1).astype(np.float32)
"""Each pixel holds its own (x, y), so a warp of it shows where each pixel came from."""
QUADRATIC = np.array([[12, -8], [0.97, 0.04], [-0.03, 1.02], [2e-5, -1e-5], [3e-5, 1e-5], [-2e-5, 4e-5]])
LENS = RadialDistortion((-0.2, 0.05), (499.5, 399.5), 900)


def bent(xy):
    return xy + 6 * np.sin(xy[:, ::-1] / 150)


def test_quadratic_terms_are_in_the_documented_order():
    x, y = XY.T
    expected = np.c_[x**0, x, y, x * y, x * x, y * y] @ QUADRATIC
    np.testing.assert_allclose(Polynomial(QUADRATIC)(XY), expected)
    np.testing.assert_allclose(Polynomial.fit(XY[:6], expected[:6])(XY), expected, atol=1e-6)


@pytest.mark.parametrize("offset", [0, 1e6])
def test_a_quintic_fits_a_two_term_lens_anywhere(offset):
    fitted = Polynomial.fit(XY[:40] + offset, LENS(XY[:40]), order=5)
    np.testing.assert_allclose(fitted(XY + offset), LENS(XY), atol=1e-5)


def test_too_few_or_collinear_points_fix_no_warp():
    line = np.arange(30.0)[:, None] * [3, 4]
    assert Polynomial.fit(XY[:5], XY[:5]) is None
    assert Polynomial.fit(line, line) is None
    assert RadialDistortion.fit(XY[:1], XY[:1], (0, 0), 900) is None
    assert DeformationField.fit(line, line, (100, 100)) is None


def test_distortion_agrees_with_opencv_and_can_be_fitted():
    rays = np.c_[XY, np.ones(len(XY))] @ np.linalg.inv(K).T
    expected = cv2.projectPoints(rays, np.zeros(3), np.zeros(3), K, np.array([*LENS.k, 0, 0]))[0][:, 0]
    np.testing.assert_allclose(LENS(XY), expected)
    np.testing.assert_allclose(RadialDistortion.fit(XY, expected, LENS.centre, 900).k, LENS.k)


@given(st.floats(-0.2, 0.5), st.floats(-0.03, 0.1))
def test_distortion_inverts(k1, k2):
    lens = RadialDistortion((k1, k2), LENS.centre, 900)
    np.testing.assert_allclose(lens.inverse(lens(XY)), XY, atol=1e-7)


def test_a_point_beyond_the_fold_has_no_inverse():
    assert np.isnan(RadialDistortion((-0.5,), (0, 0), 100).inverse([[90, 0]])).all()


def test_a_field_passes_through_its_matches():
    inner = XY * 0.9 + 40
    field = DeformationField.fit(inner, bent(inner), tuple(FRAME))
    np.testing.assert_allclose(field(inner), bent(inner), atol=0.02)
    np.testing.assert_allclose(field.inverse(bent(inner)), inner, atol=0.02)


@pytest.mark.parametrize("warp", [Polynomial(QUADRATIC), LENS, DeformationField(np.sin(RAMP[..., ::-1] / 90) * 7)])
def test_pixels_move_as_points_do(warp):
    pixels = (XY * 0.7 + FRAME * 0.15).astype(int)
    sources = warp.warp(RAMP)[pixels[:, 1], pixels[:, 0]]
    np.testing.assert_allclose(warp(sources), pixels, atol=0.04)


def test_unwarp_straightens():
    restored = LENS.unwarp(LENS.warp(RAMP))
    np.testing.assert_allclose(restored[5:-5, 5:-5], RAMP[5:-5, 5:-5], atol=0.06)


@pytest.mark.parametrize("shape", [(1, 1), (37, 61, 1), (401, 777, 3), (30, 40, 4)])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
def test_no_distortion_changes_no_image(shape, dtype):
    image = np.random.default_rng(0).integers(0, 255, shape).astype(dtype)
    warped = RadialDistortion((0,), (3, 4), 100).warp(image)
    assert warped.dtype == dtype
    np.testing.assert_allclose(warped, image, atol=0.05)


def test_an_unusable_image_is_refused():
    with pytest.raises(ValueError, match="uint8"):
        LENS.warp(np.zeros((9, 9), np.int64))
