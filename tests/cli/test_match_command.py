import json
import subprocess
import sys

import pytest

from tests import servers
from tests.scenes import write_views


@pytest.fixture
def images(tmp_path):
    folder = write_views(tmp_path / "images", "coffee", range(2))
    (folder / "bad\x1b[31m.jpg").write_text("text")
    return folder


def test_match_and_status_print_results_alone_on_standard_output(command, images, tmp_path):
    run = command("match", "images", "store", "--json", "--max-features", 500, "--no-guided", cwd=tmp_path)
    state = json.loads(command("status", tmp_path / "store", "--json").stdout)
    assert json.loads(run.stdout)["pairs_verified"] == state["pairs_verified"] == state["pairs_tried"] == 1
    assert state["images"] == 2 and list(state["skipped"][0]) == ["name", "reason"]
    assert state["settings"]["max_features"] == 500 and state["settings"]["guided"] is False
    assert "Dask dashboard" in run.stderr and "Warning" not in run.stderr
    text = command("status", tmp_path / "store").stdout
    assert "2 decoded, 1 skipped" in text and "\x1b" not in text


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["match", "missing", "store"], "does not exist"),
        (["match", "empty", "store"], "no images in"),
        (["match", "images", "images"], "not a geomtasks store"),
        (["match", "images", "images/coffee0.jpg"], "Not a directory"),
        (["match", "images", "store", "--pairs", "exhaustiv"], "--pairs takes"),
        (["match", "images", "store", "--max-features", "0"], "--max-features"),
        (["match", "images", "store", "--features", "surf"], "--features"),
        (["match", "images", "store", "--colour"], "--colour"),
        (["match", "images", "store", "--cluster", "udp://127.0.0.1:1"], "cannot reach a Dask scheduler"),
        (["match", "gs://bucket", "store"], "gs:// is not supported"),
        (["status", "store"], "there is no store"),
        (["serve", "missing.toml"], "missing.toml"),
    ],
)
def test_a_mistake_gets_one_line_and_makes_no_store(command, images, tmp_path, words, cause):
    (tmp_path / "empty").mkdir()
    run = command(*words, cwd=tmp_path)
    assert run.returncode != 0 and len(run.stderr.splitlines()) == 1 and cause in run.stderr
    assert not (tmp_path / "store").exists() and len(list(images.iterdir())) == 3


@pytest.mark.s3
def test_a_missing_bucket_is_named(command, images, s3, tmp_path):
    for words in ([images, "s3://no-such-bucket/store"], ["s3://no-such-bucket/images", tmp_path / "store"]):
        assert command("match", *words).stderr == "error: there is no bucket named no-such-bucket\n"


def test_a_run_in_which_nothing_decodes_fails(command, images, tmp_path, cluster):
    run = command("match", images, tmp_path / "store", "--include", "bad*", "--cluster", cluster)
    assert run.returncode == 1 and "can be decoded" in run.stderr and "\x1b" not in run.stderr


def test_a_prefect_server_that_is_down_is_named(command, images, tmp_path):
    url = f"http://127.0.0.1:{servers.free_port()}/api"
    run = command("match", images, tmp_path / "store", PREFECT_API_URL=url, PREFECT_CLIENT_MAX_RETRIES="0")
    assert run.returncode == 1 and len(run.stderr.splitlines()) == 1 and url in run.stderr


@pytest.mark.parametrize(
    "code", ["import geomtasks", "import geomtasks.cli; geomtasks.cli.main()", "import geomtasks; geomtasks.run_match"]
)
def test_nothing_heavy_loads_early(code):
    report = "import atexit, sys; atexit.register(lambda: print(*sys.modules)); "
    loaded = subprocess.run([sys.executable, "-c", report + code], capture_output=True, text=True, check=True).stdout
    assert not {"torch", "dask", "prefect", "numba", "cv2", "pandas"} & set(loaded.splitlines()[-1].split())
