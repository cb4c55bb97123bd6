import shutil

import numpy as np
import pytest
from PIL import Image
from PIL.ExifTags import GPS, IFD

import geomtasks
from geomtasks.errors import InputError
from geomtasks.io.store.writer import Writer
from geomtasks.jobs.match import selection
from tests.scenes import contents, view, write_views

SCENES = ("astronaut", "coffee", "immunohistochemistry", "hubble_deep_field")


def tried(store):
    return set(contents(store)["pairs"])


def verified(store):
    return {name for name, (kind, *_) in contents(store)["pairs"].items() if kind}


@pytest.fixture
def scenes(tmp_path):
    for scene in SCENES:
        write_views(tmp_path / "scenes", scene, range(4))
    return tmp_path / "scenes"


def test_sequential_pairs_follow_the_numbers_in_names(match, images, tmp_path):
    (frames := tmp_path / "frames").mkdir()
    for k, number in enumerate((8, 9, 10, 11)):
        shutil.copy(images / f"astronaut{k}.jpg", frames / f"{number}.jpg")
    match(frames, tmp_path / "store", pairs="sequential", neighbours=1)
    assert tried(tmp_path / "store") == {("8.jpg", "9.jpg"), ("10.jpg", "9.jpg"), ("10.jpg", "11.jpg")}


def test_results_are_a_cache_when_the_selection_changes(match, images, tmp_path, unbroken):
    (pairs := tmp_path / "pairs.txt").write_text("coffee1.jpg coffee0.jpg\nastronaut0.jpg coffee0.jpg\n")
    assert match(images, tmp_path / "store", pairs=pairs)["pairs_tried"] == 2
    assert match(images, tmp_path / "store", pairs="auto")["computed"] == {"match": 13, "judge": 7}
    assert contents(tmp_path / "store") == unbroken
    assert match(images, tmp_path / "store", pairs=pairs)["computed"] == {}
    assert verified(tmp_path / "store") == {("coffee0.jpg", "coffee1.jpg")}
    assert geomtasks.open(tmp_path / "store").pair("astronaut0.jpg", "astronaut1.jpg") is None


def test_gps_pairs_are_the_nearest_even_across_the_date_line(match, images, tmp_path):
    with pytest.raises(InputError, match="no image has a GPS position"):
        match(images, tmp_path / "none", pairs="gps")
    (located := tmp_path / "located").mkdir()
    for k, (side, degrees) in enumerate([("E", 179.9999), ("E", 179.9), ("W", 179.9999), ("E", 179.9001)]):
        exif = Image.Exif()
        exif[IFD.GPSInfo] = {
            GPS.GPSLatitudeRef: "S",
            GPS.GPSLatitude: (16.0, 0.0, 0.0),
            GPS.GPSLongitudeRef: side,
            GPS.GPSLongitude: (degrees, 0.0, 0.0),
        }
        Image.fromarray(view("astronaut", k)).save(located / f"{k}.jpg", exif=exif)
    match(located, tmp_path / "store", pairs="gps", neighbours=1)
    assert tried(tmp_path / "store") == {("0.jpg", "2.jpg"), ("1.jpg", "3.jpg")}


def test_retrieval_and_expansion_find_the_true_pairs_from_few_tries(match, scenes, tmp_path):
    summary = match(scenes, tmp_path / "store", pairs="retrieval", neighbours=4)
    found = verified(tmp_path / "store")
    assert summary["pairs_tried"] <= 30 and summary["computed"]["expand"]
    assert len(found) == 24 and all(a[:-5] == b[:-5] for a, b in found)


def test_auto_keeps_its_pairs_as_the_collection_outgrows_exhaustive(match, images, tmp_path, monkeypatch):
    monkeypatch.setattr(selection, "AUTO_EXHAUSTIVE", 6)
    match(images, tmp_path / "store", neighbours=1)
    before = tried(tmp_path / "store")
    write_views(images, SCENES[2], range(4))
    match(images, tmp_path / "store")
    assert before < tried(tmp_path / "store") and len(tried(tmp_path / "store")) < 30
    assert len(verified(tmp_path / "store")) == 7 + 6


def test_retrieval_stopped_after_any_commit_resumes_to_the_same_result(match, scenes, tmp_path, monkeypatch):
    settings, commit, random = {"pairs": "retrieval", "neighbours": 2}, Writer.commit, np.random.default_rng(0)
    match(scenes, tmp_path / "whole", **settings)

    def commit_then_stop(self, *args, **kwargs):
        commit(self, *args, **kwargs)
        if args and args[0] and random.random() < 0.8:
            raise KeyboardInterrupt

    monkeypatch.setattr(Writer, "commit", commit_then_stop)
    stops = 0
    while True:
        try:
            match(scenes, tmp_path / "broken", **settings)
            break
        except KeyboardInterrupt:
            stops += 1
    assert stops > 3 and contents(tmp_path / "broken") == contents(tmp_path / "whole")
