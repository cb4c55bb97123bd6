import errno
import json
import shutil
from pathlib import Path

import pytest

import geomtasks
from geomtasks.errors import DamagedStoreError, InputError, StorageError
from geomtasks.io.exports.output import new_files
from geomtasks.io.location import Location
from geomtasks.io.store.writer import Writer

EXPORTS = pytest.mark.parametrize("export", ["export_colmap", "export_hloc", "export_csv"])


@EXPORTS
def test_output_is_replaced_only_when_asked(room, anywhere, export):
    export, out = getattr(geomtasks, export), f"{anywhere}/new/out"
    last = Location(export(room, out).files[-1])
    last.write(b"mine")
    with pytest.raises(InputError, match="already exists"):
        export(room, out)
    assert last.read() == b"mine"
    written = export(room, out, overwrite=True).files
    assert last.read() != b"mine"
    assert {f"{anywhere}/{name}" for name in Location(anywhere).files()} == set(written)


@EXPORTS
def test_a_damaged_store_leaves_no_output(room, tmp_path, export, monkeypatch):
    monkeypatch.setattr("geomtasks.io.exports.hloc.MANY_PAIRS", 1)  # Its error then comes from another process.
    shutil.copytree(room.version.root.url, tmp_path / "store")
    for chunk in (tmp_path / "store").glob("pairs/*/inliers/c*"):
        chunk.unlink()
    with pytest.raises(DamagedStoreError):
        getattr(geomtasks, export)(tmp_path / "store", tmp_path / "new" / "out")
    assert [path.name for path in tmp_path.iterdir()] == ["store"]


@EXPORTS
def test_an_unfinished_run_is_exported_with_a_warning(room, tmp_path, export):
    with Writer(Location.parse(shutil.copytree(room.version.root.url, tmp_path / "store")), "match") as writer:
        writer.claim()
        writer.commit(clear=["pairs"])
    assert "pairs are pending" in getattr(geomtasks, export)(tmp_path / "store", tmp_path / "out").warnings[-1]


@pytest.mark.s3
def test_a_store_in_a_bucket_gives_the_same_export(room, s3, tmp_path):
    root, bucket = room.version.root, Location(s3)
    bucket.map(lambda name: (bucket / name).write((root / name).read()), root.files())
    for ours, theirs in zip(
        *(geomtasks.export_csv(store, tmp_path / str(k)).files for k, store in enumerate((room, s3))), strict=True
    ):
        assert Path(ours).read_bytes() == Path(theirs).read_bytes()


def test_a_full_disk_keeps_the_old_file(tmp_path):
    (tmp_path / "a").write_text("old")
    with pytest.raises(StorageError, match="No space"), new_files(Location(f"{tmp_path}/a"), overwrite=True) as (path,):
        path.write_text("half")
        raise OSError(errno.ENOSPC, "")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_file_that_appears_meanwhile_is_kept(tmp_path):
    with pytest.raises(InputError, match="exists"), new_files(Location(f"{tmp_path}/a"), overwrite=False) as (path,):
        path.write_text("ours")
        (tmp_path / "a").write_text("theirs")
    assert (tmp_path / "a").read_text() == "theirs"


def test_files_and_folders_are_not_confused(room, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="is a folder"):
        geomtasks.export_colmap(room, tmp_path, overwrite=True)
    with pytest.raises(InputError, match="is a file"):
        geomtasks.export_csv(room, tmp_path / "file", overwrite=True)


def test_the_command_prints_json_or_one_line(room, tmp_path, command):
    line = ("export", "colmap", room.version.root, tmp_path / "a.db", "--json")
    assert json.loads(command(*line).stdout)["pairs"] == len(room.pairs())
    again = command(*line)
    assert again.returncode == 1 and again.stderr.count("\n") == 1 and "--overwrite" in again.stderr
