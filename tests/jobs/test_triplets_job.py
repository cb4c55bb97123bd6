import errno
import itertools
import json
import shutil
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
import torch
import zarr
from hypothesis import given
from hypothesis import strategies as st

import geomtasks
from geomtasks.errors import DamagedStoreError, GeomtasksError, InputError, StorageError, StoreBusyError
from geomtasks.io import location
from geomtasks.io.collection import content_hash
from geomtasks.io.store.photos import SOURCES
from geomtasks.io.store.rows import Rows
from geomtasks.io.store.triplets import PLAN, Triplets, planned
from geomtasks.io.store.writer import Writer
from geomtasks.jobs.triplets.plan import further_runs
from geomtasks.jobs.triplets.shards import Shard, ShardMaker
from geomtasks.learning.recipe import photo_key
from tests import servers
from tests.photos import NAMES, arrays, photo, same, write_photos

COUNT = 1100
"""More than one shard."""


@pytest.fixture
def make(cluster):
    return partial(geomtasks.run_triplets, cluster=cluster)


@pytest.fixture
def photos(tmp_path):
    return write_photos(tmp_path / "photos")


@pytest.fixture(scope="module")
def whole(tmp_path_factory, cluster):
    folder = tmp_path_factory.mktemp("whole")
    geomtasks.run_triplets(write_photos(folder / "photos"), folder / "store", count=COUNT, cluster=cluster)
    return folder / "store"


@pytest.fixture(scope="module")
def expected(whole):
    return arrays(whole)


@pytest.fixture
def threads():
    """A cluster inside this process, with one worker that declares a GPU."""
    from distributed import LocalCluster

    loopback = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0", "resources": {"GPU": 1}}
    with LocalCluster(n_workers=1, threads_per_worker=1, processes=False, silence_logs=50, **loopback) as local:
        yield local.scheduler_address


def test_plain_zarr_and_our_reader_agree_and_each_row_names_its_photo(whole, expected, photos):
    patches, offsets, keys = expected
    assert (patches.shape, patches.dtype) == ((COUNT, 2, 128, 128), "uint8")
    assert (offsets.shape, offsets.dtype) == ((COUNT, 4, 2), "float32") and len(np.unique(offsets, axis=0)) == COUNT
    rows, triplets = np.array([1099, 0, 1023, 1024, 500, 0]), Triplets.open(whole)
    assert same(triplets.read(rows), (patches[rows], offsets[rows]))
    for row, name in zip(rows, triplets.photo_names(rows), strict=True):
        assert keys[row] == photo_key(content_hash((photos / name).read_bytes()))
        windows = np.lib.stride_tricks.sliding_window_view(photo(name.removesuffix(".png")), 128, axis=1)
        assert (windows == patches[row, 0, 0]).all(2).any()


def test_raising_the_count_in_steps_gives_the_set_made_at_once(make, photos, tmp_path, expected):
    for count in (3, 1030, COUNT):
        summary = make(photos, tmp_path / "store", count=count)
    assert summary["triplets"] == COUNT and same(arrays(tmp_path / "store"), expected)


def test_a_count_below_the_collection_reads_only_so_many_photos(make, photos, tmp_path):
    summary = make(photos, tmp_path / "store", count=3)
    assert summary["computed"]["photos"] == summary["photos"] == 3


def test_a_rerun_a_lower_count_and_a_copied_collection_make_nothing(make, photos, tmp_path):
    make(photos, store := tmp_path / "store", count=20)
    assert make(photos, store)["computed"] == make(photos, store, count=10)["computed"] == {}
    summary = make(shutil.copytree(photos, tmp_path / "copy"), store, count=20)
    assert summary["triplets"] == 20 and "triplets" not in summary["computed"]
    assert len(list(store.glob("sources/*/pixels"))) == len(set(Triplets.open(store).version.read(SOURCES)["segment"]))


def test_per_image_follows_the_collection_and_keeps_earlier_rows(make, tmp_path):
    folder, store = write_photos(tmp_path / "photos", NAMES[:3]), tmp_path / "store"
    make(folder, store, per_image=5)
    before = arrays(store)
    shutil.copy(folder / "coffee.png", folder / "a copy.png")
    (folder / "astronaut.png").unlink()
    write_photos(folder, NAMES[3:5])
    assert make(folder, store, dry_run=True)["pending"]["images"] == 3
    assert make(folder, store)["computed"]["photos"] == 3
    assert same([array[:15] for array in arrays(store)], before)
    assert np.unique(arrays(store)[2], return_counts=True)[1].tolist() == [5] * 5


@given(st.integers(1, 9), st.lists(st.integers(1, 700), min_size=1, max_size=4))
def test_a_plan_is_the_same_however_it_grew_and_never_repeats_a_triplet(photo_count, counts):
    keys, grown = np.arange(photo_count)[::-1], PLAN.rows()
    for count in counts:
        grown = Rows.merge([grown, further_runs(grown, keys, count, None)])
    rows = np.arange(max(counts))
    assert same(planned(grown, rows), planned(further_runs(PLAN.rows(), keys, max(counts), None), rows))
    assert len(set(zip(*planned(grown, rows), strict=True))) == grown["length"].sum() == max(counts)


def test_undecodable_files_are_skipped_and_others_take_their_place(make, photos, tmp_path):
    for k in range(6):
        (photos / f"{k}.jpg").write_bytes(b"x" * k)
    assert make(photos, tmp_path / "store", count=6)["photos"] == 6
    summary = make(photos, tmp_path / "store", count=20)
    assert [skip["name"] for skip in summary["photos_skipped"]] == [f"{k}.jpg" for k in range(6)]
    with pytest.raises(InputError, match=r"no image .* can be decoded; 0.jpg: the file is empty"):
        make(photos, tmp_path / "other", count=5, include="*.jpg")


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({}, "--count N or --per-image N"),
        ({"count": 1, "per_image": 1}, "not both"),
        ({"count": 10**9}, "--count"),
        ({"per_image": 10**7}, "over the limit"),
        ({"count": 1, "rho": 60}, "does not fit the 320×240 photo"),
        ({"count": 1, "noise": float("nan")}, "--noise"),
    ],
)
def test_wrong_settings_are_refused_before_a_store_is_made(make, photos, tmp_path, settings, cause):
    with pytest.raises(InputError, match=cause):
        make(photos, tmp_path / "store", **settings)
    assert not (tmp_path / "store").exists()


def test_a_changed_recipe_is_refused_unless_recomputed(make, photos, whole, tmp_path):
    store = shutil.copytree(whole, tmp_path / "store")
    make(photos, store, rho=32, patch=128)
    with pytest.raises(InputError, match=r"--rho is 16.0, but the stored triplets used 32"):
        make(photos, store, rho=16)
    make(photos, store, count=8, recipe="test", recompute=True)
    make(photos, tmp_path / "fresh", count=8, recipe="test")
    assert same(arrays(store), arrays(tmp_path / "fresh")) and not (store / "triplets/patches/c.1.0.0.0").exists()
    assert Triplets.open(store).recipe.patch == 256


def test_most_photos_gone_and_a_second_writer_are_refused(make, photos, whole, tmp_path):
    store = shutil.copytree(whole, tmp_path / "store")
    with pytest.raises(InputError, match="--allow-removal"):
        make(write_photos(tmp_path / "few", NAMES[:2]), store)
    with Writer(location.Location(str(store)), "train") as other, pytest.raises(StoreBusyError, match="train"):
        other.claim()
        make(photos, store)


def test_a_dry_run_foretells_the_work_and_the_size(make, photos, whole, tmp_path):
    pending = make(photos, tmp_path / "store", count=COUNT, dry_run=True)["pending"]
    size = sum(path.stat().st_size for path in whole.rglob("*") if path.is_file())
    assert (pending["images"], pending["triplets"]) == (6, COUNT) and 0.6 < pending["bytes"] / size < 1.5
    assert not (tmp_path / "store").exists()


@pytest.mark.parametrize(
    ("pattern", "how"),
    [
        ("triplets/patches/c.0.*", "flip"),
        ("triplets/patches/c.1.*", "cut"),
        ("triplets/offsets/c.0.*", "delete"),
        ("index/*/ordinal/c.0", "delete"),
    ],
)
def test_damage_is_named_and_verify_makes_the_same_rows_again(make, photos, whole, expected, tmp_path, pattern, how):
    store = shutil.copytree(whole, tmp_path / "store")
    for path in [*store.glob(pattern), next(store.glob("sources/*/pixels/c.*")), store / "triplets/photo/zarr.json"]:
        data = path.read_bytes()
        path.write_bytes(data[:-9] if how == "cut" else data[:9000] + bytes([data[-1] ^ 1]) * 9 + data[9009:])
        if how == "delete":
            path.unlink()
    with pytest.raises(DamagedStoreError, match=pattern.split("/")[-2]):
        geomtasks.TripletDataset(store).__getitems__(range(COUNT))
    make(photos, store, verify=True)
    assert same(arrays(store), expected)


def test_a_photo_that_cannot_be_fetched_holds_the_plan_back(photos, tmp_path, threads, expected, monkeypatch):
    read = location.Location.read

    def failing(self, *span):
        if self.url.endswith("coffee.png"):
            raise StorageError(f"cannot read {self}: the network is down")
        return read(self, *span)

    make = partial(geomtasks.run_triplets, photos, tmp_path / "store", count=12, cluster=threads, device="cpu")
    with monkeypatch.context() as patch, pytest.raises(GeomtasksError, match=r"coffee.png: the network is down"):
        patch.setattr(location.Location, "read", failing)
        make()
    assert make()["computed"]["photos"] == 1 and same(arrays(tmp_path / "store"), [a[:12] for a in expected])


def test_the_disk_filling_at_any_write_never_shows_an_unfinished_row(photos, tmp_path, threads, expected, monkeypatch):
    make, unfinished = partial(geomtasks.run_triplets, photos, cluster=threads, device="cpu"), location._unfinished
    make(tmp_path / "start", count=4)
    for allowed in itertools.count():
        store, writes = shutil.copytree(tmp_path / "start", tmp_path / str(allowed)), itertools.count()

        def fill(path, allowed=allowed, writes=writes):
            if path.parent.name not in ("writer", "index") and next(writes) >= allowed:
                raise OSError(errno.ENOSPC, "No space left on device")
            return unfinished(path)

        with monkeypatch.context() as patch:
            patch.setattr(location, "_unfinished", fill)
            try:
                make(store, count=9)
                break
            except StorageError as error:
                assert "No space left" in str(error)
        assert all(np.array_equal(a, e[: max(4, len(a))]) for a, e in zip(arrays(store), expected, strict=True))
        make(store, count=9)
        assert same(arrays(store), [array[:9] for array in expected])
    assert allowed > 8


def test_a_killed_run_is_finished_by_the_same_command(make, photos, tmp_path, cluster, command, expected):
    words = ["triplets", photos, store := tmp_path / "store", "--count", COUNT, "--cluster", cluster, "--json"]
    with subprocess.Popen([servers.BIN / "geomtasks", *map(str, words)], stderr=subprocess.DEVNULL) as run:
        servers.wait_until(lambda: any(store.glob("triplets/patches/c.*")))
        run.kill()
    assert json.loads(command(*words).stdout)["triplets"] == COUNT and same(arrays(store), expected)


def test_a_task_that_outlives_its_run_does_not_shorten_a_shard(whole, expected):
    triplets = Triplets.open(whole)
    orphan = ShardMaker(triplets.version.root, triplets.recipe, 0, "an earlier run", 2)
    with pytest.raises(StoreBusyError):
        orphan.make([Shard(0, 0, 3, triplets.runs, triplets.version.read(SOURCES))])
    assert same(triplets.read(np.arange(40)), [array[:40] for array in expected[:2]])


def test_a_gpu_worker_makes_the_same_triplets_to_within_rounding(photos, tmp_path, threads, expected, monkeypatch):
    monkeypatch.setattr("geomtasks.learning.pixels.OpenCVPixels.cut", None)
    geomtasks.run_triplets(photos, tmp_path / "store", count=40, cluster=threads)
    patches, *others = arrays(tmp_path / "store")
    assert same(others, [array[:40] for array in expected[1:]]) and abs(patches - 1.0 * expected[0][:40]).max() <= 1


def test_the_dataset_splits_by_photo_and_feeds_a_data_loader(whole, expected):
    training, held_out = (geomtasks.TripletDataset(whole, split) for split in ("train", "held_out"))
    assert len(training) + len(held_out) == COUNT and not set(expected[2][training.rows]) & set(
        expected[2][held_out.rows]
    )
    batch = next(iter(torch.utils.data.DataLoader(held_out, batch_size=5)))
    assert same(batch, [array[held_out.rows[:5]] for array in expected[:2]])
    assert same(training[-1], [array[training.rows[-1]] for array in expected[:2]])


def test_a_dataset_reads_on_after_its_last_shard_has_grown(make, photos, tmp_path, expected):
    make(photos, tmp_path / "store", count=11)
    dataset = geomtasks.TripletDataset(tmp_path / "store")
    before = dataset[10]
    make(photos, tmp_path / "store", count=40)
    assert same(dataset[10], before) and same(before, [array[10] for array in expected[:2]])


def test_the_whole_store_opens_as_a_zarr_hierarchy(whole):
    assert {"patches", "offsets", "photo"} == set(zarr.open_group(str(whole), mode="r")["triplets"].array_keys())


def test_the_drivers_load_nothing_heavy():
    code = "import sys, geomtasks as g; g.run_triplets, g.run_train, g.run_evaluate; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"torch", "cv2", "numba", "pandas"} & set(loaded)
