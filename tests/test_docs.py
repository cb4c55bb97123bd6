"""Runs each page's `python` and `console` examples in order, in a folder that holds `photos` and their `run.zarr`."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

import geomtasks
from geomtasks.io.samples import write_sample_photos

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(page):
    return re.findall(r"^```(python|console)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.fixture(scope="module")
def prepared(tmp_path_factory, cluster):
    folder = tmp_path_factory.mktemp("docs")
    write_sample_photos(folder / "photos")
    geomtasks.run_match(folder / "photos", folder / "run.zarr", cluster=cluster)
    return folder


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_the_examples_run(page, prepared, command, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(prepared, tmp_path / "here"))
    names = {}
    for language, text in examples(page):
        if language == "python":
            exec(compile(text, page.name, "exec"), names)
        for line in re.findall(r"^\$ geomtasks (.*)", text, re.MULTILINE):
            run = command(*shlex.split(line, comments=True))
            assert run.returncode == 0, f"{line}: {run.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)[^)]*\)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_every_public_name_is_in_the_api_page():
    page = (ROOT / "docs" / "api.md").read_text()
    assert [name for name in geomtasks.__all__ if f"`{name}" not in page] == []
