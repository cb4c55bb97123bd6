import itertools
import shutil

import cv2
import numpy as np
import pytest
import skimage.data
import xarray
import zarr

import geomtasks
from geomtasks.errors import InputError
from geomtasks.io.location import Location
from tests import servers
from tests.scenes import contents, view_to_photo, write_views


def test_overlapping_views_are_verified_with_their_true_homography(match, images, tmp_path):
    summary = match(images, tmp_path / "store")
    store = geomtasks.open(tmp_path / "store")
    assert (summary["images"], summary["pairs_tried"], summary["pairs_verified"]) == (6, 15, 7)
    assert store.images()[["width", "height"]].eq(256).all(axis=None)
    assert set(store.pairs().kind) == {"planar"}
    assert store.pair("astronaut0.jpg", "coffee0.jpg") is None
    for a, b in itertools.permutations(range(4), 2):
        pair = store.pair(f"astronaut{a}.jpg", f"astronaut{b}.jpg")
        truth = np.linalg.inv(view_to_photo(b)) @ view_to_photo(a)
        expected, found = (cv2.perspectiveTransform(pair.xy0[None], H)[0] for H in (truth, pair.H))
        assert np.abs(found - expected).max() < 0.5
        assert np.median(np.abs(pair.xy1 - expected)) < 0.3


def test_a_stereo_pair_is_general_and_its_epipolar_lines_are_level(match, tmp_path):
    for name, photo in zip("ab", skimage.data.stereo_motorcycle(), strict=False):
        cv2.imwrite(str(tmp_path / f"{name}.png"), photo)
    match(tmp_path, tmp_path / "store")
    store = geomtasks.open(tmp_path / "store")
    pair, back = store.pair("a.png", "b.png"), store.pair("b.png", "a.png")
    lines = np.column_stack([pair.xy0, np.ones(len(pair.xy0))]) @ pair.F.T
    rows = -(lines[:, 0] * pair.xy1[:, 0] + lines[:, 2]) / lines[:, 1]
    assert pair.kind == "general" and np.abs(rows - pair.xy0[:, 1]).mean() < 0.3
    assert np.linalg.matrix_rank(pair.F, 1e-12) == 2 and np.linalg.norm(pair.F) == pytest.approx(1)
    assert np.array_equal(back.F, pair.F.T) and np.array_equal(back.xy0, pair.xy1)


def test_disk_and_s3_give_the_same_result_and_store_no_credentials(match, images, anywhere, unbroken):
    root = Location(anywhere)
    for path in images.iterdir():
        (root / "photos" / path.name).write(path.read_bytes())
    match(f"{anywhere}/photos", f"{anywhere}/store.zarr")
    assert contents(f"{anywhere}/store.zarr") == unbroken
    stored = b"".join((root / "store.zarr" / name).read() for name in (root / "store.zarr").files())
    assert servers.SECRET.encode() not in stored and servers.KEY.encode() not in stored


def test_one_local_worker_gives_the_result_of_two(images, tmp_path, unbroken, capsys):
    geomtasks.run_match(images, tmp_path / "store", workers=1)
    assert contents(tmp_path / "store") == unbroken
    progress = capsys.readouterr().err
    assert "Dask dashboard: http://127.0.0.1:" in progress and "15/15 pairs" in progress and "pairs/s" in progress


def test_orb_finds_the_same_neighbours(match, images, tmp_path):
    match(images, tmp_path / "store", features="orb")
    store = geomtasks.open(tmp_path / "store")
    assert store.features("astronaut0.jpg").descriptors.shape[1] == 32
    assert store.pair("astronaut0.jpg", "astronaut1.jpg") and not store.pair("astronaut0.jpg", "coffee1.jpg")


def test_odd_names_are_kept_litter_is_ignored_and_bad_files_are_skipped(match, images, anywhere):
    root, names = Location(anywhere), ["a b#1%20[x].JPG", "café/写真.jpg", "day1/x.jpg", "day2/x.jpg"]
    photo = (images / "astronaut0.jpg").read_bytes()
    files = {name: (images / f"astronaut{k}.jpg").read_bytes() for k, name in enumerate(names)}
    files |= dict.fromkeys([".DS_Store", "._a.jpg", "Thumbs.db", "a.xmp", "report.html"], b"litter")
    files |= {"empty.jpg": b"", "cut.jpg": photo[: len(photo) // 2], "text.jpg": b"not a picture"}
    for name, data in files.items():
        (root / "all" / name).write(data)
    match(f"{anywhere}/all", f"{anywhere}/all/store.zarr")
    summary = match(f"{anywhere}/all", f"{anywhere}/all/store.zarr")
    assert list(geomtasks.open(f"{anywhere}/all/store.zarr").images().name) == sorted(names)
    assert [image["name"] for image in summary["skipped"]] == ["cut.jpg", "empty.jpg", "text.jpg"]
    assert all(image["reason"] for image in summary["skipped"])
    assert summary["pairs_verified"] == 6 and summary["computed"] == {}


def test_patterns_choose_images_and_are_remembered(match, tmp_path):
    for day in ("day1", "day2", "day2/rejects"):
        write_views(tmp_path / "images" / day, "coffee", [0])
    match(tmp_path / "images", tmp_path / "store", include="day2/*", exclude=["rejects"])
    match(tmp_path / "images", tmp_path / "store")
    assert list(geomtasks.open(tmp_path / "store").images().name) == ["day2/coffee0.jpg"]


def test_no_keypoint_lies_on_the_black_of_a_mask(match, images, tmp_path):
    mask = np.zeros((256, 256), np.uint8)
    mask[:, 128:] = 1
    (masks := tmp_path / "masks").mkdir()
    cv2.imwrite(str(masks / "astronaut0.jpg.png"), mask)
    cv2.imwrite(str(masks / "coffee0.jpg.png"), mask[:100])
    summary = match(images, tmp_path / "store", masks=masks)
    store = geomtasks.open(tmp_path / "store")
    assert store.features("astronaut0.jpg").xy[:, 0].min() > 127 > store.features("astronaut1.jpg").xy[:, 0].min()
    assert "its mask is 256×100" in summary["skipped"][0]["reason"]
    shutil.copy(masks / "astronaut0.jpg.png", masks / "coffee0.jpg.png")
    assert match(images, tmp_path / "store")["computed"]["extract"] == 1


def test_plain_zarr_and_xarray_read_the_store(match, images, tmp_path):
    match(images, tmp_path / "store")
    root = zarr.open_group(tmp_path / "store", mode="r")
    head = root["log"][max(root["log"].group_keys())].attrs
    (part,) = head["index"]["pairs"]
    pairs = xarray.open_zarr(tmp_path / "store", group=f"index/{part['segment']:016x}", consolidated=False)
    best = pairs.isel(row=int(pairs["inliers"][:, 1].values.argmax()))
    first, count, _ = best["inliers"].values
    inliers = root[f"pairs/{int(best['segment']):016x}/inliers"][first : first + count]
    assert root.attrs["geomtasks_format"] == 1
    assert any(np.array_equal(inliers, p.inliers) for p in geomtasks.open(tmp_path / "store").iter_matches())


def test_an_unknown_name_is_an_error(match, images, tmp_path):
    match(images, tmp_path / "store")
    with pytest.raises(InputError, match="no image named nowhere"):
        geomtasks.open(tmp_path / "store").pair("nowhere.jpg", "coffee0.jpg")


def test_pairs_read_together_equal_pairs_read_alone(images, tmp_path, match):
    match(images, tmp_path / "store")
    store = geomtasks.open(tmp_path / "store")
    together = list(store.iter_pairs())
    assert len(together) == len(store.pairs()) > 0
    for pair in together:
        np.testing.assert_equal(vars(pair), vars(store.pair(pair.image0, pair.image1)))
    chosen = store.iter_pairs([("coffee1.jpg", "coffee0.jpg"), ("coffee0.jpg", "astronaut0.jpg"), ("no", "such")])
    assert [(pair.image0, pair.image1) for pair in chosen] == [("coffee0.jpg", "coffee1.jpg")]
