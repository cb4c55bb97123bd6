from functools import cache

import cv2
import numpy as np
import pytest
import skimage.data

import geomtasks
from benchmarks import scores
from geomtasks.features.keypoints import Features, Matches
from geomtasks.features.two_view import RATIO, verify
from tests.geometry import synthetic


@cache
def photo(name, size=(640, 480)):
    pixels = getattr(skimage.data, name)()
    return cv2.resize(pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), size)


@cache
def stereo():
    """A real rectified pair: true matches are on the same row."""
    return [cv2.cvtColor(side, cv2.COLOR_RGB2GRAY) for side in skimage.data.stereo_motorcycle()[:2]]


def verified(image0, image1, guided=True, **options):
    """The pair's result, and its inliers' positions."""
    f0, f1 = (geomtasks.extract(image, **options) for image in (image0, image1))
    view = verify(f0, f1, geomtasks.match(f0, f1, ratio=RATIO), seed=0, guided=guided)
    return (view, f0.xy[view.inliers[:, 0]], f1.xy[view.inliers[:, 1]]) if view else (None, None, None)


def stamped(image, *marks):
    """Each mark is its text, its place (from the far edge if negative) and its size."""
    image = image.copy()
    for text, place, size in marks:
        for colour, width in ((0, 6), (255, 2)):
            origin = tuple(int(v) for v in np.mod(place, image.shape[::-1]))
            cv2.putText(image, text, origin, cv2.FONT_HERSHEY_SIMPLEX, size, colour, width, cv2.LINE_AA)
    return image


DATE = ("2024-03-17 14:52", (-330, -20), 1.1)
CREDIT = ("(c) Example Studio", (20, 50), 1.2)
ACROSS = ("PROOF 4821 COPY", (40, 260), 2.0)


@pytest.mark.parametrize("features", ["sift", "orb"])
def test_a_stereo_pair_is_general_and_guided_matching_adds_true_matches(features):
    plain, (view, xy0, xy1) = verified(*stereo(), False, features=features)[0], verified(*stereo(), features=features)
    assert view.kind == "general"
    assert np.median(scores.sampson(view.F, xy0, xy0 - (25, 0))) < 0.25
    assert len(view.inliers) > 1.1 * len(plain.inliers)
    assert all(len(np.unique(column)) == len(column) for column in view.inliers.T)
    disparity = skimage.data.stereo_motorcycle()[2][tuple(xy0.round().astype(int).T[::-1])]
    errors = np.abs(xy0[:, 0] - xy1[:, 0] - disparity)
    assert np.mean(errors[np.isfinite(errors)] < 4) > 0.88


def test_the_same_seed_gives_the_same_bits():
    first, second = (verified(*stereo())[0] for _ in range(2))
    assert (first.F.tobytes(), first.inliers.tobytes()) == (second.F.tobytes(), second.inliers.tobytes())


@pytest.mark.parametrize("marks", [(), (DATE,)])
def test_two_copies_are_planar_with_the_identity(marks):
    image = stamped(photo("astronaut"), *marks)
    view, _, _ = verified(image, image)
    assert (view.kind, view.F) == ("planar", None)
    np.testing.assert_allclose(view.H, np.eye(3), atol=1e-6)


@pytest.mark.parametrize("name", ["astronaut", "coffee", "brick", "camera"])
def test_a_camera_that_only_turned_has_no_f(name):
    K = np.array([[600, 0, 319.5], [0, 600, 239.5], [0, 0, 1]])
    H = K @ cv2.Rodrigues(np.array([0.05, 0.2, 0.1]))[0] @ np.linalg.inv(K)
    view, _, _ = verified(photo(name), geomtasks.Transform(H).warp(photo(name)))
    assert (view.kind, view.F) == ("planar", None)
    assert scores.corner_error(view.H, H, (640, 480)) < 0.5


def test_crops_that_overlap_in_a_strip_are_a_pair():
    image = photo("astronaut", (1000, 700))
    view, _, _ = verified(image[:, :560], image[:, 440:])
    np.testing.assert_allclose(scores.project(view.H, np.array([[500, 300]])), [[60, 300]], atol=0.1)


@pytest.mark.parametrize("size", [(640, 480), (800, 540)])
@pytest.mark.parametrize("marks", [(), (DATE,), (ACROSS,), (DATE, CREDIT)])
@pytest.mark.parametrize("names", [("astronaut", "coffee"), ("rocket", "moon")])
def test_unrelated_photos_are_no_pair_whatever_is_stamped_on_them(names, marks, size):
    assert verified(stamped(photo(names[0]), *marks), stamped(photo(names[1], size), *marks))[0] is None


def test_stamps_of_different_dates_make_no_pair():
    later = ("2024-04-20 17:41", *DATE[1:])
    assert verified(stamped(photo("astronaut"), DATE), stamped(photo("coffee"), later))[0] is None


def test_a_watermark_gives_a_true_pair_no_inliers():
    view, xy0, xy1 = verified(*(stamped(side, DATE, CREDIT) for side in stereo()))
    assert len(view.inliers) > 500
    assert np.sum(np.abs(xy0 - xy1).max(axis=1) < 1) <= 3


def test_blank_and_tiny_images_are_no_pair():
    dot = np.zeros((64, 64), np.uint8)
    dot[30:35, 30:35] = 255
    for image in (np.full((200, 300), 90, np.uint8), np.zeros((1, 1), np.uint8), dot):
        assert verified(image, image)[0] is None
        assert verified(image, photo("coffee"))[0] is None


def test_a_large_photo_beside_a_small_one_is_in_full_size_pixels():
    left, right = stereo()
    view, xy0, xy1 = verified(cv2.resize(left, None, fx=6, fy=6, interpolation=cv2.INTER_CUBIC), right, max_size=800)
    assert len(view.inliers) > 500
    assert np.median(np.abs((xy0[:, 1] + 0.5) / 6 - 0.5 - xy1[:, 1])) < 0.3
    assert np.median(scores.sampson(view.F, xy0, xy1)) < 0.3


@pytest.mark.parametrize("model", ["fundamental", "homography"])
@pytest.mark.parametrize("strengths", [(-0.08, -0.08), (-0.18, -0.18), (-0.1, 0), (0.04, 0.04)])
def test_distortion_costs_no_true_matches(model, strengths):
    random = np.random.default_rng(0)
    xy0 = synthetic.points(random, 1500)
    depths = 7 + 2 * np.sin(xy0[:, 0] / 130) * np.cos(xy0[:, 1] / 170)
    xy1 = synthetic.seen_by_both(xy0, depths if model == "fundamental" else np.full(1500, 1e9))
    seen = ((xy1 > 0) & (xy1 < synthetic.FRAME)).all(axis=1)
    ones, descriptors = np.ones(seen.sum(), np.float32), np.zeros((seen.sum(), 128), np.uint8)
    features = []
    for xy, k in zip((xy0, xy1), strengths, strict=True):
        bent = random.normal(geomtasks.RadialDistortion((k,), (499.5, 399.5), 640)(xy[seen]), 0.25)
        features.append(Features(bent.astype(np.float32), 2 * ones, ones, descriptors, (1000, 800)))
    view = verify(*features, Matches(np.repeat(np.arange(len(ones), dtype=np.int32), 2).reshape(-1, 2), ones), seed=0)
    assert len(view.inliers) > 0.98 * len(ones)
    assert view.kind == ("general" if model == "fundamental" else "planar")


def test_real_pairs_are_true_and_their_poses_accurate(data):
    scene = data / "posed" / "fountain-P11"
    cameras = scores.read_cameras(scene)
    for other in ("0001.jpg", "0005.jpg"):
        view, *xy = verified(*(cv2.imread(str(scene / "images" / name), 0) for name in ("0000.jpg", other)))
        assert scores.is_true_pair(*xy, cameras["0000.jpg"], cameras[other])
        assert scores.pose_error(view.F, *xy, cameras["0000.jpg"], cameras[other]) < 1
