"""One run of the match job over a folder of awkward pictures, and the right result for each."""

import shutil
import struct
import zlib

import cv2
import numpy as np
import pytest
import skimage.data
import tifffile
from PIL import Image

import geomtasks
from tests import rooms

FORMATS = ["jpg", "tif", "webp", "bmp", "ppm", "gif", "avif"]
DEEP = ["12-bit.png", "12-bit.tif", "12-bit-grey.png", "float.tif"]
LARGE, SMALL = (8660, 5773), (1224, 816)
BARREL = 0.08


def write_pictures(folder):
    """Writes the files, and returns the pairs to try."""
    base, other = (rooms.photo(*rooms.walk(k)) for k in (2, 3))
    for name, pixels in {"base.png": base, "other.png": other, "turned.png": base[::-1, ::-1]}.items():
        rooms.save(pixels, folder / name)
    shutil.copy(folder / "base.png", folder / "copy.png")
    for suffix in FORMATS:
        Image.fromarray(base).save(folder / f"format.{suffix}", quality=90)
    for mode, name in {"L": "grey.png", "P": "palette.png", "CMYK": "cmyk.jpg", "RGBA": "alpha.png"}.items():
        Image.fromarray(base).convert(mode, palette=Image.Palette.ADAPTIVE).save(folder / f"format-{name}")
    Image.fromarray(base).save(folder / "format-pages.tif", save_all=True, append_images=[Image.fromarray(other)])
    for orientation in range(1, 9):
        rooms.save(base, folder / f"orientation{orientation}.png", orientation)

    cv2.imwrite(str(folder / "12-bit.png"), base[..., ::-1].astype(np.uint16) * 16)
    cv2.imwrite(str(folder / "12-bit-grey.png"), cv2.cvtColor(base.astype(np.uint16) * 16, cv2.COLOR_RGB2GRAY))
    tifffile.imwrite(folder / "12-bit.tif", base.astype(np.uint16) * 16)
    tifffile.imwrite(folder / "float.tif", base.astype(np.float32) / 255, photometric="rgb")
    rooms.save(
        np.dstack([base, np.broadcast_to(np.uint8(255) * (np.arange(480) < 240), (360, 480))]), folder / "half.png"
    )

    coffee = skimage.data.coffee()
    for name, size in {"large.jpg": LARGE, "small.jpg": SMALL}.items():
        cv2.imwrite(str(folder / name), cv2.resize(coffee[..., 1], size, interpolation=cv2.INTER_LINEAR))
    for k in (0, 1):
        for name, barrel in {"straight": 0, "barrel": BARREL}.items():
            rooms.save(rooms.photo(*rooms.walk(2 * k + 1), barrel=barrel), folder / f"{name}{k}.png")
    for name in ("chelsea", "astronaut"):
        stamped = cv2.resize(getattr(skimage.data, name)(), rooms.SIZE)
        cv2.putText(stamped, "2019-07-14 16:32", (230, 340), cv2.FONT_HERSHEY_SIMPLEX, 0.8, (255, 160, 0), 2)
        stamped[10:60, 10:200] = skimage.data.page()[10:60, 150:340, None]
        rooms.save(stamped, folder / f"stamped-{name}.jpg")

    dot = np.exp(-(((np.arange(64) - 31.3) / 4) ** 2))
    rooms.save((255 * np.outer(dot, dot)).astype(np.uint8), folder / "plain-dot.png")
    rooms.save(np.full((200, 300), 90, np.uint8), folder / "plain-blank.png")
    rooms.save(np.zeros((1, 1), np.uint8), folder / "plain-pixel.png")
    tried = [
        ("other.png", path.name) for path in folder.glob("*") if path.name.startswith(("form", "ori", "12", "flo"))
    ]
    tried += [("base.png", name) for name in ("other.png", "copy.png", "turned.png", "half.png")]
    tried += [("base.png", path.name) for path in folder.glob("plain-*")] + [("plain-dot.png", "plain-blank.png")]
    tried += [(f"{name}0.png", f"{name}1.png") for name in ("straight", "barrel")]

    png, header = (folder / "base.png").read_bytes(), b"IHDR" + struct.pack(">IIB4x", 50_000, 50_000, 8)
    (folder / "bad-huge.png").write_bytes(png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:])
    (folder / "bad-cut.jpg").write_bytes((folder / "format.jpg").read_bytes()[:9000])
    (folder / "bad-text.jpg").write_text("Not found")
    (folder / "bad-empty.jpg").touch()
    for name in (".DS_Store", "._base.png", "Thumbs.db", "base.xmp", "report.html"):
        (folder / name).write_bytes(png)
    return [*tried, ("large.jpg", "small.jpg"), ("stamped-chelsea.jpg", "stamped-astronaut.jpg")]


@pytest.fixture(scope="module")
def store(tmp_path_factory, cluster):
    folder = tmp_path_factory.mktemp("awkward")
    (folder / "pairs.txt").write_text("\n".join(map(" ".join, write_pictures(folder))))
    geomtasks.run_match(str(folder), str(folder / "store"), pairs=str(folder / "pairs.txt"), cluster=cluster)
    return geomtasks.open(folder / "store")


def inliers(store, name):
    return len(store.pair("other.png", name).inliers)


def test_bad_files_are_skipped_with_their_reasons_and_litter_is_ignored(store):
    reasons = {image["name"]: image["reason"] for image in store.status()["skipped"]}
    expected = {"cut.jpg": "cut off", "empty.jpg": "empty", "huge.png": "limit of 300 mega", "text.jpg": "not an image"}
    assert set(reasons) == {f"bad-{name}" for name in expected}
    assert all(words in reasons[f"bad-{name}"] for name, words in expected.items())
    assert not any(name.startswith((".", "store", "Thumbs")) for name in store.images()["name"])


def test_plain_images_are_read_and_have_no_pairs(store):
    assert store.images()["name"].str.startswith("plain-").sum() == 3
    assert not any(name.startswith("plain-") for name in store.pairs()[["image0", "image1"]].to_numpy().ravel())


def test_two_copies_are_planar_with_the_identity(store):
    pair = store.pair("base.png", "copy.png")
    assert pair.kind == "planar" and np.allclose(pair.H / pair.H[2, 2], np.eye(3), atol=1e-6)


def test_a_shared_stamp_makes_no_pair(store):
    assert store.pair("stamped-chelsea.jpg", "stamped-astronaut.jpg") is None


def test_every_format_matches_as_the_original_does(store):
    names = [name for name in store.images()["name"] if name.startswith("format")]
    assert len(names) == len(FORMATS) + 5
    assert all(inliers(store, name) > 0.6 * inliers(store, "base.png") for name in names)


def test_all_orientations_give_the_same_coordinates(store):
    for orientation in range(1, 9):
        assert np.array_equal(store.features(f"orientation{orientation}.png").xy, store.features("base.png").xy)


@pytest.mark.parametrize("name", DEEP)
def test_deep_files_match_as_well_as_8_bits(store, name):
    assert inliers(store, name) == pytest.approx(inliers(store, "base.png"), rel=0.05)


def test_transparent_parts_have_no_keypoints(store):
    assert store.features("half.png").xy[:, 0].max() < 240 and store.pair("base.png", "half.png")


def test_a_50_megapixel_photo_matches_a_small_one_in_full_size_pixels(store):
    pair = store.pair("large.jpg", "small.jpg")
    errors = (pair.xy0 + 0.5) * SMALL / LARGE - 0.5 - pair.xy1
    assert len(errors) > 300 and np.median(np.hypot(*errors.T)) < 0.5 and np.abs(np.median(errors, axis=0)).max() < 0.05


def test_far_keypoints_keep_their_fractions(store):
    x = store.features("large.jpg").xy[:, 0]
    assert len(np.unique(np.round(x[x > 4096] % 1, 2))) > 90


def test_a_turned_photo_gives_mirrored_points(store):
    pair = store.pair("base.png", "turned.png")
    assert np.abs(np.mean(pair.xy0.astype(float) + pair.xy1, axis=0) - (479, 359)).max() < 0.05


def test_barrel_distortion_keeps_the_outer_matches(store):
    def outer(name):
        """The share of the raw matches in the outer part of either frame that are inliers."""
        pair = store.pair(f"{name}0.png", f"{name}1.png")
        xy0, xy1 = (store.features(f"{name}{k}.png").xy[pair.matches[:, k]] - (239.5, 179.5) for k in (0, 1))
        is_outer = np.maximum(np.hypot(*xy0.T), np.hypot(*xy1.T)) > 200
        return np.isin(pair.matches[is_outer, 0], pair.inliers[:, 0]).mean()

    assert outer("barrel") > 0.93 * outer("straight")
