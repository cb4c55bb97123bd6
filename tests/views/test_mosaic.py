import json

import cv2
import numpy as np
import pytest
import skimage.data
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import geomtasks
from geomtasks.views.mosaic.adjust import Adjustment
from geomtasks.views.mosaic.align import align
from geomtasks.views.mosaic.links import Link, Photo
from tests import rooms

PHOTO = skimage.data.coffee()


def write(folder, pictures):
    for k, picture in enumerate(pictures):
        rooms.save(picture, folder / f"{k}.jpg")
    return folder


def crops(gains=(1, 1, 1)):
    return [np.rint(PHOTO[:, 150 * k :][:, :300] * float(gain)).astype(np.uint8) for k, gain in enumerate(gains)]


def difference(result, truth):
    """The mean difference in grey levels, and the mosaic, after the best small shift and zoom."""
    ours, truth = (cv2.cvtColor(p, cv2.COLOR_RGB2GRAY).astype(np.float32) for p in (result.pixels, truth))
    start = np.diag(np.divide(ours.shape, truth.shape)[::-1]) @ np.eye(2, 3)
    warp = cv2.findTransformECC(truth, ours, start.astype(np.float32), cv2.MOTION_AFFINE)[1]
    back = cv2.warpAffine(ours, warp, truth.shape[::-1], flags=cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP)
    return np.abs(back - truth)[5:-5, 5:-5].mean(), back


def test_crops_give_back_their_photo_and_strays_are_named(tmp_path):
    write(tmp_path, [*crops(), skimage.data.astronaut()[:300], skimage.data.astronaut()[100:], skimage.data.text()])
    (tmp_path / "bad.jpg").touch()
    result = geomtasks.mosaic(tmp_path)
    assert (result.projection, result.used) == ("plane", ["0.jpg", "1.jpg", "2.jpg"])
    assert result.left_out == {
        "3.jpg": "in a separate group",
        "4.jpg": "in a separate group",
        "5.jpg": "overlaps no other photo",
        "bad.jpg": "the file is empty",
    }
    assert result.pixels.shape == pytest.approx(PHOTO.shape, abs=2) and result.covered[2:-2, 2:-2].all()
    assert difference(result, PHOTO)[0] < 3


def test_exposure_is_evened_out(tmp_path):
    _, back = difference(geomtasks.mosaic(write(tmp_path, crops([0.6, 0.9, 0.7]))), PHOTO)
    gains = back[5:-5].sum(axis=0) / cv2.cvtColor(PHOTO, cv2.COLOR_RGB2GRAY)[5:-5].sum(axis=0)
    assert gains[5:-5].max() / gains[5:-5].min() < 1.12


def test_a_shared_watermark_joins_nothing(tmp_path):
    pictures = [PHOTO[:, :500].copy(), skimage.data.astronaut()[:400, :500].copy()]
    for picture in pictures:
        picture[330:390, 280:490] = skimage.data.page()[10:70, 150:360, None]
    with pytest.raises(geomtasks.InputError, match="no two photos overlap"):
        geomtasks.mosaic(write(tmp_path, pictures))


def test_a_full_circle_closes_on_a_cylinder(tmp_path):
    views = [rooms.photo(rooms.turned(yaw, 0), focal=250, size=(320, 240)) for yaw in range(0, 360, 36)]
    result = geomtasks.mosaic(write(tmp_path, views))
    height, width = result.covered.shape
    assert (result.projection, len(result.used)) == ("cylinder", 10)
    assert width == pytest.approx(2 * np.pi * 250, rel=0.01) and result.covered[20:-20].all()

    bearing, rise = np.meshgrid(np.arange(width) * 2 * np.pi / width, (np.arange(height) - (height - 1) / 2) / 250)
    truth = rooms.seen_along(np.dstack([np.sin(bearing), rise, np.cos(bearing)]))[20:-20]
    assert cv2.matchTemplate(np.hstack([truth, truth]), result.pixels[22:-22], cv2.TM_CCOEFF_NORMED).max() > 0.95


def test_a_view_over_the_pole_goes_on_a_sphere(tmp_path):
    turns = [(yaw, 45) for yaw in range(0, 360, 60)] + [(0, 90), (0, 5)]
    result = geomtasks.mosaic(
        write(tmp_path, [rooms.photo(rooms.turned(*t), focal=200, size=(320, 240)) for t in turns])
    )
    assert (result.projection, len(result.used)) == ("sphere", 8)
    assert result.covered.shape[1] == pytest.approx(2 * np.pi * 200, rel=0.02) and result.covered[:200].all()


@settings(max_examples=8)
@given(st.integers(0, 1000))
def test_a_loop_closes_in_spite_of_noise_and_a_false_link(seed):
    random, count = np.random.default_rng(seed), 12
    truth = np.array([rooms.turned(30 * k, *random.normal(0, 3, 2)) for k in range(count)]) / [0.9, 0.9, 1]

    def link(i, j, H, support):
        xy0 = random.uniform([0.15, -0.3], [0.5, 0.3], (40, 2))
        xy1 = cv2.perspectiveTransform(xy0[None], H)[0] + random.normal(0, 0.001, xy0.shape)
        fitted = cv2.findHomography(xy0, xy1)[0]
        return Link(i, j, fitted / np.cbrt(np.linalg.det(fitted)), xy0, xy1, support)

    links = [link(k, (k + 1) % count, np.linalg.inv(truth[(k + 1) % count]) @ truth[k], 100) for k in range(count)]
    false = link(2, 8, np.eye(3), 20)
    M, projection = align([Photo(None, (400, 300))] * count, [*links, false], "auto")
    assert projection == "cylinder"
    assert max(Adjustment([link]).median_error(M) for link in links) < 0.002


def test_a_store_gives_a_mosaic_without_matching_again(tmp_path, cluster):
    geomtasks.run_match(str(write(tmp_path / "images", crops())), str(tmp_path / "store"), cluster=cluster)
    assert difference(geomtasks.mosaic(tmp_path / "store"), PHOTO)[0] < 3
    (tmp_path / "images" / "2.jpg").unlink()
    assert "no longer in" in geomtasks.mosaic(tmp_path / "store").left_out["2.jpg"]
    write(tmp_path / "images", crops([1, 1, 0.5]))
    assert geomtasks.mosaic(tmp_path / "store").left_out == {"2.jpg": "changed since it was matched"}


def test_the_learned_model_chains_frames_past_a_spoilt_one(tmp_path):
    frames = [PHOTO[50:290, 20 * k :][:, :320] for k in range(12)]
    frames[5] = np.zeros_like(frames[5])
    result = geomtasks.mosaic(write(tmp_path, frames), model="shipped")
    assert list(result.left_out) == ["5.jpg"]
    assert difference(result, PHOTO[50:290, :540])[0] < 3


def test_the_command_writes_a_transparent_picture_and_keeps_it(tmp_path, command):
    folder = write(tmp_path, [PHOTO[:300, :400], PHOTO[100:, 200:]])
    result = json.loads(command("mosaic", folder, folder / "out.png", "--max-size", 300, "--json").stdout)
    saved = np.asarray(Image.open(folder / "out.png"))
    assert (result["width"], result["left_out"], saved.shape) == (300, [], (200, 300, 4))
    assert (saved[10, -10, 3], saved[10, 10, 3]) == (0, 255) and saved[..., 0].mean() > saved[..., 2].mean()
    with pytest.raises(geomtasks.InputError, match="already exists"):
        geomtasks.mosaic(folder, folder / "out.png")
    assert geomtasks.mosaic(folder, folder / "out.png", overwrite=True).used == ["0.jpg", "1.jpg"]


@pytest.mark.parametrize(
    ("options", "message"),
    [({"out": "a.xyz"}, "must end in"), ({"max_size": 10**6}, "16,383"), ({"projection": "cube"}, "not cube")],
)
def test_wrong_arguments_are_named(tmp_path, options, message):
    with pytest.raises(geomtasks.InputError, match=message):
        geomtasks.mosaic(tmp_path, **options)


@pytest.mark.parametrize(("name", "projection"), [("three", "plane"), ("eight", "cylinder")])
def test_real_panoramas_use_every_photo(data, name, projection):
    result = geomtasks.mosaic(data / "panoramas" / name)
    assert (result.projection, result.left_out) == (projection, {}) and result.covered.mean() > 0.75
