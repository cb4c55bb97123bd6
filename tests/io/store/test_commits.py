import tempfile
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from geomtasks.errors import InputError, StoreBusyError
from geomtasks.io.location import Location
from geomtasks.io.store import index, lease
from geomtasks.io.store.groups import group
from geomtasks.io.store.log import open_version
from geomtasks.io.store.rows import TEXT, Table
from geomtasks.io.store.writer import Writer

NOTES = Table("notes", {"text": TEXT, "value": np.float64})


def notes(values):
    return {NOTES.name: NOTES.rows({"key": k, "text": text, "value": np.nan} for k, text in values.items())}


@given(
    st.lists(
        st.tuples(st.dictionaries(st.integers(0, 12), st.text(max_size=4)), st.sampled_from("..sc")),
        min_size=1,
        max_size=6,
    )
)
def test_a_table_acts_as_a_dict_through_commits_snapshots_and_clears(steps):
    with tempfile.TemporaryDirectory() as folder:
        expected = {}
        with Writer(Location(folder), "test") as writer:
            for values, how in steps:
                writer.commit(notes(values), snapshot=how == "s", clear=[NOTES.name] * (how == "c"))
                expected = values if how == "c" else expected | values
        version = open_version(Location(folder))
        rows = version.read(NOTES)
        assert dict(zip(rows["key"], rows["text"], strict=True)) == expected and np.isnan(rows["value"]).all()
        for key in (0, 5, 12):
            assert (found["text"][0] if (found := version.find(NOTES, key)) else None) == expected.get(key)


def test_many_small_runs_leave_few_parts_and_a_lookup_reads_one_page(tmp_path, monkeypatch):
    monkeypatch.setattr(index, "PAGE_ROWS", 64)
    for run in range(60):
        with Writer(Location(str(tmp_path)), "test") as writer:
            writer.commit(notes({60 * k + run: "x" for k in range(10)}), snapshot=True)
    read, paths = Location.read, []
    monkeypatch.setattr(Location, "read", lambda self, *span: paths.append(self.url) or read(self, *span))
    version = open_version(Location(str(tmp_path)))
    assert len(paths) == 4 and len(version.index[NOTES.name]) <= 4
    assert version.find(NOTES, 300) and sum("text/c." in path for path in paths) == 1


def test_of_two_writers_that_race_only_one_commits(anywhere):
    with Writer(Location(anywhere), "first") as first, Writer(Location(anywhere), "second") as second:
        first.commit(notes({1: "first"}))
        with pytest.raises(StoreBusyError, match="first"):
            second.commit(notes({1: "second"}))
    assert open_version(Location(anywhere)).read(NOTES)["text"].tolist() == ["first"]


def test_a_silent_writer_is_taken_over_and_can_commit_no_more(anywhere, monkeypatch):
    with Writer(Location(anywhere), "first") as first:
        first.claim()
        monkeypatch.setattr(lease, "SILENCE_SECONDS", -1)
        time.sleep(0.01)
        with Writer(Location(anywhere), "second") as second:
            second.commit(notes({1: "second"}))
        with pytest.raises(StoreBusyError):
            first.commit(notes({1: "first"}))
    assert open_version(Location(anywhere)).read(NOTES)["text"].tolist() == ["second"]


def test_a_reader_keeps_its_version(anywhere):
    with Writer(Location(anywhere), "test") as writer:
        writer.commit(notes({1: "old"}), snapshot=True)
        version = open_version(Location(anywhere))
        writer.commit(notes({1: "new"}), snapshot=True)
    assert version.read(NOTES)["text"].tolist() == ["old"]


def test_a_store_from_a_later_release_is_refused(tmp_path):
    (tmp_path / "zarr.json").write_bytes(group({"geomtasks_format": 99}))
    with pytest.raises(InputError, match="upgrade"):
        Writer(Location(str(tmp_path)), "test")
