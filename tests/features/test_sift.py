import os
import subprocess
import sys

import cv2
import numpy as np
import pycolmap
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter
from skimage import data as photos

import geomtasks
from benchmarks import scores
from benchmarks.features import matched, opencv_sift
from geomtasks.features.packing import Descriptors
from geomtasks.features.sift.scale_space import scale_space


def colmap_sift(grey):
    options = pycolmap.FeatureExtractionOptions(num_threads=1, use_gpu=False)
    points, descriptors = pycolmap.FeatureExtractor.create(options, pycolmap.Device.cpu).extract_from_uint8_array(grey)
    xy = np.array([(p.x, p.y) for p in points], np.float32) - 0.5
    return geomtasks.Features(xy, xy[:, 0], xy[:, 0], np.array(descriptors.data), grey.shape[::-1])


def blob(x, y, sigma, shape=(900, 900)):
    rows, columns = np.indices(shape)
    return np.rint(20 + 220 * np.exp(-((columns - x) ** 2 + (rows - y) ** 2) / (2 * sigma**2))).astype(np.uint8)


@given(st.integers(16, 140), st.integers(16, 140))
def test_the_levels_are_gaussian_blurs_up_to_their_borders(height, width):
    image = np.random.default_rng(height).integers(0, 30_000, (height, width), np.uint16)
    levels = scale_space(image, 1.0).pixels[: 3 * image.size].reshape(3, height, width)
    for layer, level in enumerate(levels, 1):
        assert np.abs(level - gaussian_filter(image.astype(float), 2 ** (layer / 3), mode="mirror")).max() < 30


@pytest.mark.parametrize(
    ("x", "y", "sigma"), [(400.3, 500.8, 1.7), (400.5, 500.5, 2), (77.1, 803.45, 5), (450, 451.6, 20)]
)
def test_a_blob_is_found_once_where_it_lies_and_at_its_scale(x, y, sigma):
    found = geomtasks.extract(blob(x, y, sigma), max_features=4)
    (place,) = np.unique(found.xy[np.hypot(*(found.xy - (x, y)).T) < sigma], axis=0)
    assert place == pytest.approx((x, y), abs=0.015 * sigma)
    # A difference of Gaussians is named by its smaller σ, which is 2^(1/6) below the blob's.
    assert found.scale[(found.xy == place).all(axis=1)][0] == pytest.approx(sigma / 2 ** (1 / 6), rel=0.05)


def test_descriptors_are_rootsift_and_suit_the_avx2_product(photo):
    descriptors = geomtasks.extract(photo).descriptors
    assert np.linalg.norm(descriptors, axis=1) == pytest.approx(512, abs=4)
    assert Descriptors(descriptors).fits_16_bits


@pytest.mark.parametrize(("degrees", "zoom"), [(0, 1.0), (37, 1.0), (110, 0.5), (200, 1.7)])
def test_matches_survive_a_turn_and_a_zoom(photo, degrees, zoom):
    A = cv2.getRotationMatrix2D((250.2, 260.7), degrees, zoom) + np.array([[0, 0, 0.4], [0, 0, 0.3]])
    xy0, xy1 = matched(geomtasks.extract(photo), geomtasks.extract(cv2.warpAffine(photo, A, (512, 512))))
    errors = np.linalg.norm(xy0 @ A[:, :2].T + A[:, 2] - xy1, axis=1)
    assert (errors < 1).sum() > 300
    assert np.median(errors) < 0.2


@pytest.mark.parametrize("peer", [opencv_sift, colmap_sift])
def test_descriptors_match_those_of_other_tools_across_a_stereo_pair(peer):
    left, right = (cv2.cvtColor(view, cv2.COLOR_RGB2GRAY) for view in photos.stereo_motorcycle()[:2])
    xy0, xy1 = matched(geomtasks.extract(left), peer(right))
    on_the_same_row = abs(xy0[:, 1] - xy1[:, 1]) < 1
    assert on_the_same_row.sum() > 500
    assert on_the_same_row.mean() > 0.85


def test_the_faint_half_of_a_picture_keeps_some_keypoints():
    ground = photos.gravel().astype(np.float32) - 128
    image = (128 + np.hstack([ground, 0.4 * ground])).astype(np.uint8)
    assert (geomtasks.extract(image, max_features=2000).xy[:, 0] > 512).mean() > 0.1


def test_a_real_wide_pair_has_as_many_true_matches_as_with_opencv(data):
    scene = data / "posed" / "fountain-P11"
    names, cameras = ("0002.jpg", "0006.jpg"), scores.read_cameras(scene)
    images = [cv2.imread(str(scene / "images" / name), cv2.IMREAD_GRAYSCALE) for name in names]
    F = scores.true_fundamental(*(cameras[name] for name in names))
    ours, theirs = (
        (scores.sampson(F, *matched(*map(sift, images))) < 1).sum() for sift in (geomtasks.extract, opencv_sift)
    )
    assert ours >= theirs > 100


def test_a_processor_without_wide_vectors_finds_the_same_features(photo, tmp_path):
    """The kernels compiled for the architecture's baseline. Without fused multiply-add, the last bits may differ."""
    np.save(tmp_path / "photo.npy", photo)
    script = (
        "import sys, numpy, geomtasks; f = geomtasks.extract(numpy.load(sys.argv[1]));"
        "numpy.savez(sys.argv[2], xy=f.xy, descriptors=f.descriptors, matches=geomtasks.match(f, f).indices)"
    )
    command = [sys.executable, "-c", script, tmp_path / "photo.npy", tmp_path / "found.npz"]
    subprocess.run(command, env=os.environ | {"NUMBA_CPU_NAME": "generic"}, check=True)
    plain = np.load(tmp_path / "found.npz")
    theirs = geomtasks.Features(plain["xy"], None, None, plain["descriptors"], (512, 512))
    xy0, xy1 = matched(geomtasks.extract(photo), theirs)
    assert (np.abs(xy0 - xy1).max(axis=1) < 0.02).sum() > 0.98 * len(theirs)
    assert np.array_equal(plain["matches"], geomtasks.match(theirs, theirs).indices)


def test_a_thumbnail_gets_keypoints_in_proportion_to_its_area():
    assert len(geomtasks.extract(photos.gravel()[:120, :160])) == 480
