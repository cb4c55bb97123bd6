import pytest
from PIL import Image

import geomtasks
from tests import rooms
from tests.scenes import contents

YAWS = (0, 15, 30, 45, 60, 75, 90)


@pytest.fixture
def corner(tmp_path, monkeypatch):
    """Photos that turn from one wall to the next. The same poster hangs on both."""
    paper = rooms.wallpaper().copy()
    paper[5 * 512 :][226:286, 226:286] = paper[226:286, 226:286] = paper[3 * 512 :][:60, :60]
    monkeypatch.setattr(rooms, "wallpaper", lambda: paper)
    (tmp_path / "images").mkdir()
    for yaw in YAWS:
        Image.fromarray(rooms.photo(rooms.turned(-yaw), focal=576)).save(tmp_path / "images" / f"{yaw}.png")
    return tmp_path / "images"


def names(pairs):
    return set(zip(pairs["image0"], pairs["image1"], strict=True))


def test_a_third_image_exposes_a_look_alike(corner, tmp_path, match):
    summary = match(corner, tmp_path / "store")
    store = geomtasks.open(tmp_path / "store")
    assert ("15.png", "75.png") in names(store.pairs(contradicted=True))
    assert summary["pairs_contradicted"] == len(store.pairs(contradicted=True))
    assert store.pair("15.png", "75.png") is None
    assert all(int(b[:-4]) - int(a[:-4]) > 50 for a, b in names(store.pairs(contradicted=True)))
    assert all(store.pair(f"{a}.png", f"{a + 15}.png") for a in YAWS[:-1])
    assert {(p.image0, p.image1) for p in store.iter_matches() if len(p.inliers)} == names(store.pairs())

    unjudged = match(corner, tmp_path / "store", triangles=False)
    assert unjudged["pairs_verified"] == summary["pairs_verified"] + summary["pairs_contradicted"]
    assert not unjudged["computed"]


def test_verdicts_follow_the_collection_as_in_a_fresh_run(corner, tmp_path, match):
    match(corner, tmp_path / "store")
    judged = contents(tmp_path / "store")
    for yaw in (30, 45, 60):
        (corner / f"{yaw}.png").rename(tmp_path / f"{yaw}.png")
    match(corner, tmp_path / "store")
    match(corner, tmp_path / "fresh")
    assert geomtasks.open(tmp_path / "store").pair("15.png", "75.png") is not None
    assert contents(tmp_path / "store") == contents(tmp_path / "fresh")

    for yaw in (30, 45, 60):
        (tmp_path / f"{yaw}.png").rename(corner / f"{yaw}.png")
    assert "match" not in match(corner, tmp_path / "store")["computed"]
    assert contents(tmp_path / "store") == judged
