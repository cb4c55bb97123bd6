import os
import shutil
import time

import pytest

import geomtasks
from geomtasks.errors import GeomtasksError, InputError, StoreBusyError
from geomtasks.io.location import Location
from geomtasks.io.store import garbage
from geomtasks.io.store.writer import Writer
from tests.scenes import contents, write_views


def files_of(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("pairs", ["auto", "exhaustive", "sequential"])
def test_added_changed_and_removed_images_equal_a_fresh_run(match, images, tmp_path, pairs):
    match(images, tmp_path / "store", pairs=pairs, neighbours=2)
    write_views(images, "astronaut", [4])
    shutil.copy(images / "coffee0.jpg", images / "astronaut1.jpg")
    (images / "astronaut2.jpg").unlink()
    summary = match(images, tmp_path / "store")
    match(images, tmp_path / "fresh", pairs=pairs, neighbours=2)
    assert contents(tmp_path / "store") == contents(tmp_path / "fresh")
    assert summary["computed"]["extract"] == 2 and summary["computed"]["match"] <= 9


def test_a_rerun_with_nothing_new_changes_nothing(match, images, tmp_path):
    match(images, tmp_path / "store")
    before = files_of(tmp_path / "store")
    assert match(images, tmp_path / "store")["computed"] == {}
    assert files_of(tmp_path / "store") == before


def test_a_collection_touched_or_moved_is_not_recomputed(match, images, tmp_path, anywhere):
    match(images, tmp_path / "store")
    segments = sorted((tmp_path / "store").glob("[fp]*/*"))
    for path in images.iterdir():
        os.utime(path)
        (Location(anywhere) / "moved" / path.name).write(path.read_bytes())
    for source in (images, f"{anywhere}/moved"):
        assert match(source, tmp_path / "store")["pairs_verified"] == 7
    assert sorted((tmp_path / "store").glob("[fp]*/*")) == segments


def test_losing_most_images_is_refused_and_hidden_images_come_back(match, images, tmp_path, unbroken):
    match(images, tmp_path / "store")
    before = files_of(tmp_path / "store")
    for path in images.glob("astronaut*"):
        path.unlink()
    with pytest.raises(InputError, match="--allow-removal"):
        match(images, tmp_path / "store")
    assert files_of(tmp_path / "store") == before
    assert match(images, tmp_path / "store", allow_removal=True)["images"] == 2
    write_views(images, "astronaut", range(4))
    assert "match" not in match(images, tmp_path / "store")["computed"]
    assert contents(tmp_path / "store") == unbroken


def test_a_changed_setting_is_refused_by_name_unless_recomputed(match, images, tmp_path, unbroken):
    match(images, tmp_path / "store", max_features=100)
    assert match(images, tmp_path / "store")["settings"]["max_features"] == 100
    with pytest.raises(InputError, match=r"--max-features is 4096.* 100.*--recompute"):
        match(images, tmp_path / "store", max_features=4096)
    match(images, tmp_path / "store", max_features=4096, seed=5, recompute=True)
    assert match(images, tmp_path / "store", seed=0, recompute=True)["computed"] == {"match": 15}
    assert contents(tmp_path / "store") == unbroken


def test_a_dry_run_counts_the_work_and_changes_nothing(match, images, tmp_path):
    pending = match(images, tmp_path / "store", dry_run=True)["pending"]
    assert (pending["images"], pending["pairs"]) == (6, 15) and pending["bytes"] > 0
    assert not (tmp_path / "store").exists()
    match(images, tmp_path / "store")
    write_views(images, "coffee", [2])
    before = files_of(tmp_path / "store")
    pending = match(images, tmp_path / "store", dry_run=True)["pending"]
    assert (pending["images"], pending["pairs"]) == (1, 6)
    assert match(images, tmp_path / "store", dry_run=True, max_size=99, recompute=True)["pending"]["pairs"] == 21
    assert files_of(tmp_path / "store") == before


def test_a_second_run_is_refused_and_told_of_the_first(match, images, anywhere):
    with Writer(Location(f"{anywhere}/store"), "triplets") as first:
        first.claim()
        with pytest.raises(StoreBusyError, match=f"triplets, process {os.getpid()}"):
            match(images, f"{anywhere}/store")
    assert match(images, f"{anywhere}/store")["images"] == 6


def test_a_file_that_cannot_be_fetched_stays_pending(match, images, tmp_path, unbroken, monkeypatch):
    files = Location.files

    def list_then_hide(self):
        listed = files(self)
        (images / "coffee1.jpg").rename(tmp_path / "aside")
        return listed

    with monkeypatch.context() as patch, pytest.raises(GeomtasksError, match=r"coffee1\.jpg.*next run"):
        patch.setattr(Location, "files", list_then_hide)
        match(images, tmp_path / "store")
    state = geomtasks.open(tmp_path / "store").status()
    assert (state["images"], state["images_pending"], state["skipped"], state["pairs_tried"]) == (5, 1, [], 10)
    (tmp_path / "aside").rename(images / "coffee1.jpg")
    match(images, tmp_path / "store")
    assert contents(tmp_path / "store") == unbroken


def test_replaced_results_are_deleted_after_a_week_and_not_before(match, images, tmp_path, monkeypatch):
    store = tmp_path / "store"
    match(images, store)
    early_reader, first = geomtasks.open(store), set(store.glob("[fp]*/????????????????"))
    for path in images.glob("astronaut*"):
        path.write_bytes(path.read_bytes() + b"edited")
    (store / "features" / "notes.txt").write_text("mine")
    match(images, store)
    expected = contents(store)

    def run_on_day(day):
        monkeypatch.setattr(garbage, "time", type("Clock", (), {"time": lambda: time.time() + day * 86_400}))
        match(images, store)

    run_on_day(2)
    run_on_day(8)
    assert early_reader.pair("astronaut0.jpg", "astronaut1.jpg") and all(path.exists() for path in first)
    run_on_day(10)
    assert not any(path.exists() for path in first if path.parent.name == "pairs")
    assert contents(store) == expected and (store / "features" / "notes.txt").exists()
    assert "match" not in match(images, store, verify=True)["computed"]


def test_a_broken_link_is_pending_and_keeps_its_results(images, tmp_path, match, unbroken):
    (images / "astronaut0.jpg").rename(tmp_path / "target.jpg")
    (images / "astronaut0.jpg").symlink_to(tmp_path / "target.jpg")
    match(images, tmp_path / "store")
    (tmp_path / "target.jpg").rename(tmp_path / "away.jpg")
    with pytest.raises(geomtasks.GeomtasksError, match=r"astronaut0\.jpg: it is a broken link"):
        match(images, tmp_path / "store")
    assert contents(tmp_path / "store")["pairs"] == unbroken["pairs"]
    (tmp_path / "away.jpg").rename(tmp_path / "target.jpg")
    assert "match" not in match(images, tmp_path / "store")["computed"]


def test_a_first_run_on_the_wrong_folder_does_not_block_the_right_one(images, tmp_path, match):
    (tmp_path / "junk").mkdir()
    (tmp_path / "junk" / "a.jpg").touch()
    with pytest.raises(geomtasks.InputError, match="can be decoded"):
        match(tmp_path / "junk", tmp_path / "store")
    assert match(images, tmp_path / "store")["images"] == 6
