import numpy as np
import pytest
import skimage.data
import skimage.transform
from hypothesis import given
from hypothesis import strategies as st

from geomtasks import Transform, estimate
from tests.geometry.synthetic import TRANSFORMS, exact, noisy, points

models = st.sampled_from(list(TRANSFORMS))


@pytest.mark.parametrize(("model", "count"), [*zip(TRANSFORMS, (1, 2, 2, 3, 4), strict=True)])
def test_the_minimal_sample_fixes_the_model_and_fewer_do_not(model, count):
    xy0, xy1 = exact(model, np.random.default_rng(0), count)
    np.testing.assert_allclose(Transform.fit(model, xy0, xy1).matrix, TRANSFORMS[model], atol=1e-7)
    assert Transform.fit(model, xy0[1:], xy1[1:]) is None


@pytest.mark.parametrize(("model", "name"), [("rigid", "euclidean"), ("similarity", "similarity")])
def test_least_squares_agrees_with_scikit_image(model, name):
    xy0, xy1, _ = noisy(model, np.random.default_rng(0), 50, 0, noise=5)
    expected = skimage.transform.estimate_transform(name, xy0, xy1).params
    np.testing.assert_allclose(Transform.fit(model, xy0, xy1).matrix, expected, atol=1e-8)


@pytest.mark.parametrize("model", ["rigid", "similarity"])
def test_mirrored_points_give_no_mirror(model):
    xy = points(np.random.default_rng(0), 20)
    assert np.linalg.det(Transform.fit(model, xy, xy * (-1, 1)).matrix) > 0


def test_collinear_points_fix_no_affine_or_homography():
    line = np.arange(10.0)[:, None] * [3, 4]
    assert Transform.fit("affine", line, 2 * line) is None
    three_in_line = np.r_[line[:3], [[9, 1]]]
    assert Transform.fit("homography", three_in_line, 2 * three_in_line) is None


@given(models, models)
def test_composition_and_inverse(first, second):
    a, b = Transform(TRANSFORMS[first], first), Transform(TRANSFORMS[second], second)
    xy = points(np.random.default_rng(0), 9)
    np.testing.assert_allclose((b @ a)(xy), b(a(xy)))
    np.testing.assert_allclose((b @ a).inverse()(b(a(xy))), xy)
    assert (b @ a).model == max(first, second, key=list(TRANSFORMS).index)


@pytest.mark.parametrize("model", TRANSFORMS)
def test_images_move_as_in_scikit_image(model):
    image = skimage.data.astronaut()
    inverse = np.linalg.inv(TRANSFORMS[model])
    expected = skimage.transform.warp(image, inverse, output_shape=(300, 400), preserve_range=True)
    assert np.abs(Transform(TRANSFORMS[model], model).warp(image, (400, 300)) - expected).mean() < 0.4


def test_a_robust_fit_is_a_transform_unless_it_is_fundamental():
    xy0, xy1 = exact("affine", np.random.default_rng(0), 20)
    np.testing.assert_allclose(estimate("affine", xy0, xy1).transform(xy0), xy1)
    with pytest.raises(ValueError, match="not a transform"):
        Transform(np.eye(3), "fundamental")


@pytest.mark.parametrize(
    ("matrix", "model"),
    [
        (np.zeros((3, 3)), "homography"),
        (np.diag([2, 2, 1]), "rigid"),
        (np.diag([-1, 1, 1]), "similarity"),
        (np.eye(2), "affine"),
    ],
)
def test_a_wrong_matrix_is_refused(matrix, model):
    with pytest.raises(ValueError, match="matrix"):
        Transform(matrix, model)
