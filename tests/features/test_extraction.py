import cv2
import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from skimage import data as photos

import geomtasks
from geomtasks.features.extraction import warm_up

each_kind = pytest.mark.parametrize("kind", ["sift", "orb"])


def matched(f0, f1):
    i, j = geomtasks.match(f0, f1).indices.T
    return f0.xy[i], f1.xy[j]


@each_kind
def test_keypoints_fill_the_count_largest_first(photo, kind):
    warm_up(kind)
    found = geomtasks.extract(photo, features=kind, max_features=500)
    assert found.descriptors.shape == (500, 128 if kind == "sift" else 32)
    assert (found.size, found.pixel) == ((512, 512), 1)
    assert np.all(np.diff(found.scale) <= 0)
    assert {found.xy.dtype, found.scale.dtype, found.angle.dtype} == {np.dtype(np.float32)}


@each_kind
@pytest.mark.parametrize("max_size", [1600, 300])
@pytest.mark.parametrize("width", [512, 511])
def test_a_half_turn_shows_no_bias_in_position(photo, kind, max_size, width):
    image = photo[:401, :width]
    xy0, xy1 = matched(*(geomtasks.extract(i, features=kind, max_size=max_size) for i in (image, image[::-1, ::-1])))
    error = xy0 + xy1 - (width - 1, 400)
    close = np.abs(error).max(axis=1) < 2
    assert close.sum() > 200
    assert np.abs(error[close].mean(axis=0)).max() < 0.05


@each_kind
def test_angles_turn_from_x_towards_y(photo, kind):
    f0, f1 = (geomtasks.extract(image, features=kind) for image in (photo, np.rot90(photo, -1)))
    i, j = geomtasks.match(f0, f1).indices.T
    assert np.median((f1.angle[j] - f0.angle[i]) % (2 * np.pi)) == pytest.approx(np.pi / 2, abs=0.02)


@each_kind
def test_a_reduced_image_gives_full_size_coordinates(photo, kind):
    large = cv2.resize(photo, (1536, 1536), interpolation=cv2.INTER_NEAREST_EXACT)
    small = geomtasks.extract(photo, features=kind)
    for found in (
        geomtasks.extract(large, features=kind, max_size=512),
        geomtasks.extract(photo, features=kind, size=(1536, 1536)),
    ):
        assert (found.size, found.pixel) == ((1536, 1536), 3)
        assert found.xy == pytest.approx(3 * small.xy + 1, abs=1e-3)
        assert found.scale == pytest.approx(3 * small.scale)


@each_kind
@pytest.mark.parametrize("shape", [(512, 512), (7, 9), (1300, 700)])
def test_no_keypoint_lies_on_a_mask_of_any_resolution(photo, kind, shape):
    mask = cv2.resize(np.random.default_rng(0).random((20, 20)), shape[::-1]) > 0.5
    found = geomtasks.extract(photo, features=kind, mask=mask, max_features=300)
    column, row = ((found.xy + 0.5) / 512 * shape[::-1]).astype(int).T
    assert len(found) > 250
    assert mask[row, column].all()


@each_kind
def test_a_mask_of_everything_leaves_nothing(photo, kind):
    assert len(geomtasks.extract(photo, features=kind, mask=np.zeros((1, 1), bool))) == 0


def test_colours_under_transparency_change_nothing():
    image = np.dstack([photos.astronaut(), np.full((512, 512), 255, np.uint8)])
    assert np.array_equal(geomtasks.extract(image).xy, geomtasks.extract(image[..., :3]).xy)
    image[:, 256:, 3] = 0
    stray = geomtasks.extract(image)
    image[:, 256:, :3] = 0
    assert np.array_equal(geomtasks.extract(image).descriptors, stray.descriptors)
    assert 200 < stray.xy[:, 0].max() < 255.5


@each_kind
def test_the_memory_layout_of_an_image_changes_nothing(photo, kind):
    large = np.tile(photo, (2, 2))
    expected = geomtasks.extract(large, features=kind)
    frozen = large.copy()
    frozen.flags.writeable = False
    for image in (np.asfortranarray(large), frozen, large[..., None], np.repeat(large, 2, axis=1)[:, ::2]):
        assert np.array_equal(geomtasks.extract(image, features=kind).descriptors, expected.descriptors)


@each_kind
@given(st.integers(1, 90), st.integers(1, 90), st.sampled_from([1, 256]))
@example(1, 1, 256)
@example(1, 5000, 256)
@example(1600, 8, 256)
def test_any_shape_gives_keypoints_inside_it_and_a_blank_gives_none(kind, height, width, greys):
    image = np.random.default_rng(height * width).integers(256 - greys, 256, (height, width), np.uint8)
    found = geomtasks.extract(image, features=kind)
    assert found.size == (width, height)
    assert found.descriptors.shape == (len(found), 128 if kind == "sift" else 32)
    assert np.all((found.xy >= 0) & (found.xy <= (width - 1, height - 1)))
    assert greys > 1 or len(found) == 0


@each_kind
def test_a_dim_photo_keeps_its_keypoints(photo, kind):
    assert len(geomtasks.extract(photo // 8, features=kind, max_features=500)) > 400


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ({"image": np.zeros((9, 9))}, "uint8"),
        ({"image": "photo.jpg"}, "uint8"),
        ({"image": np.zeros((3, 9, 9), np.uint8)}, "shape"),
        ({"image": np.zeros((0, 9), np.uint8)}, "shape"),
        ({"image": np.zeros((1, 20_000), np.uint8), "max_size": 20_000}, "16384"),
        ({"features": "surf"}, "features"),
        ({"max_features": 0}, "max_features"),
        ({"max_size": 0.5}, "max_size"),
        ({"mask": np.ones(9, bool)}, "mask"),
        ({"size": (0, 9)}, "size"),
    ],
)
def test_bad_input_is_named(arguments, named):
    with pytest.raises(geomtasks.InputError, match=named):
        geomtasks.extract(**{"image": np.zeros((9, 9), np.uint8), **arguments})
