import cv2
import numpy as np
import pytest
import torch

import geomtasks
from geomtasks.io.collection import content_hash
from geomtasks.io.images import read_image
from geomtasks.learning import alignment
from geomtasks.learning.corners import corner_error
from geomtasks.learning.networks import shipped_network
from geomtasks.learning.recipe import Recipe, photo_key, training_photos
from geomtasks.learning.sampling import from_offsets, to_offsets
from geomtasks.learning.triplets import make_triplets, resize
from geomtasks.learning.weights import SHIPPED_FILE, shipped_photos
from tests.photos import FAULTS, NAMES, photo, triplets


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize(("recipe", "most"), [(Recipe(), 0.01), (Recipe(**FAULTS), 1.5)])
def test_it_is_exact_on_clean_pairs_and_close_on_degraded_ones(recipe, most, device):
    patches, offsets = triplets(24, recipe)
    assert corner_error(geomtasks.predict_homography(patches, device=device), offsets).mean() < most


@pytest.mark.parametrize(("recipe", "most"), [(Recipe(), 0.02), (Recipe(**FAULTS), 1.0)])
def test_it_holds_on_the_test_photos(data, recipe, most):
    photos = np.stack([resize(read_image(path).pixels, 320, 240) for path in sorted(data.glob("photos/test/*"))[:64]])
    patches, offsets = make_triplets(photos, np.arange(64), np.arange(64), recipe)
    assert corner_error(geomtasks.predict_homography(patches), offsets).mean() < most


def test_it_is_small_and_names_the_photos_that_it_was_trained_on(data):
    keys = [photo_key(content_hash(path.read_bytes())) for path in data.glob("photos/train/coco/*")]
    assert np.array_equal(shipped_photos(), training_photos(np.array(keys))) and SHIPPED_FILE.stat().st_size < 5e6


def test_offsets_of_8_mean_that_b_shows_what_is_8_to_the_right_in_a():
    pair = np.array([[photo("camera")[50:178, 90:218], photo("camera")[50:178, 98:226]]])
    np.testing.assert_allclose(geomtasks.predict_homography(torch.from_numpy(pair)), [[[8, 0]] * 4], atol=0.01)


def test_blank_and_unrelated_pairs_give_finite_offsets():
    noise = np.random.default_rng(0).integers(0, 256, (2, 128, 128), np.uint8)
    assert np.isfinite(geomtasks.predict_homography([0 * noise, noise, [noise[0], 0 * noise[0]]])).all()
    assert geomtasks.predict_homography(np.empty((0, 2, 128, 128), np.uint8)).shape == (0, 4, 2)


def test_every_view_of_a_pair_leads_to_the_same_offsets():
    patches, offsets = map(torch.from_numpy, triplets(1))
    with torch.no_grad():
        found = from_offsets(shipped_network().eval()(torch.cat([alignment._shown(patches, k) for k in range(8)])))
    assert all(corner_error(to_offsets(alignment._unshown(found[[k]], k)), offsets) < 2 for k in range(8))


def test_a_pair_that_the_network_misses_at_first_is_tried_again():
    network, (patches, offsets), calls = shipped_network().eval(), map(torch.from_numpy, triplets(2)), []

    def wrong_at_first(shown):
        calls.append(len(shown))
        return network(shown) + (torch.tensor([0, 9.0])[:, None, None] if len(calls) == 1 else 0)

    with torch.no_grad():
        assert corner_error(alignment.align(wrong_at_first, patches), offsets).max() < 0.02 and calls == [2, 8]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"patches": np.zeros((1, 2, 128, 128))}, "uint8"),
        ({"patches": np.zeros((1, 2, 64, 64), np.uint8)}, r"\(N, 2, 128, 128\)"),
        ({"model": "best"}, "no model named best"),
        ({"device": "tpu"}, "device must be"),
    ],
)
def test_a_wrong_argument_is_named(arguments, cause):
    with pytest.raises(geomtasks.InputError, match=cause):
        geomtasks.predict_homography(**{"patches": np.zeros((1, 2, 128, 128), np.uint8), **arguments})


@pytest.mark.parametrize(("size0", "size1"), [((640, 480), (640, 480)), ((301, 423), (451, 633)), ((90, 70), (90, 70))])
def test_whole_frames_align_in_their_own_pixels(size0, size1):
    scene, unit = photo("astronaut", 900, 900), np.float32([[0, 0], [1, 0], [1, 1], [0, 1]])
    to_scene, frames = [], []
    for size, quad in ((size0, 150 + 600 * unit), (size1, [[200, 110], [830, 150], [790, 720], [230, 690]])):
        to_scene.append(cv2.getPerspectiveTransform(np.float32(unit * size), np.float32(quad)))
        smooth = cv2.GaussianBlur(scene, (0, 0), 300 / min(size0))
        frames.append(cv2.warpPerspective(smooth, to_scene[-1], size, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP))
    H = geomtasks.align_frames(np.dstack([frames[0]] * 3), np.uint8(0.8 * frames[1] + 15))
    found, true = (cv2.perspectiveTransform((unit * size0)[None], M) for M in (H, np.linalg.solve(*to_scene[::-1])))
    assert abs(found - true).max() < 0.15


@pytest.mark.parametrize("bars", [np.s_[:70], np.s_[:, :170]])
def test_bars_around_video_frames_do_not_hold_them_still(bars):
    for name in NAMES[:3]:
        scene = photo(name, 640, 480)
        frames = [scene[:440, :600].copy(), scene[12:452, 20:620].copy()]
        for frame in frames:
            frame[bars] = frame[::-1, ::-1][bars] = 16
        corners = np.float64([[[0, 0], [599, 0], [599, 439], [0, 439]]])
        assert abs(cv2.perspectiveTransform(corners, geomtasks.align_frames(*frames)) - corners + [20, 12]).max() < 0.2


def test_ramps_and_stripes_do_not_align():
    for row in (np.linspace(0, 255, 320).astype(np.uint8), photo("coffee")[100]):
        assert geomtasks.align_frames(*[np.tile(row, (240, 1))] * 2) is None


def test_unrelated_blank_and_tiny_frames_do_not_align():
    frames = [photo(name).copy() for name in NAMES[:4]]
    for frame in frames:
        cv2.putText(frame, "2024-05-01 12:00", (20, 220), cv2.FONT_HERSHEY_SIMPLEX, 0.9, 255, 2)
    blank, dot = np.zeros((240, 320), np.uint8), np.zeros((1, 1), np.uint8)
    for first, second in (frames[:2], frames[2:], (blank, blank), (frames[0], blank), (dot, dot)):
        assert geomtasks.align_frames(first, second) is None
