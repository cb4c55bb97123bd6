import json
import sys

import numpy as np
import pytest
import skimage.data
from PIL import Image, ImageSequence

from benchmarks.scores import project, sampson
from geomtasks.cli import main
from tests.geometry.synthetic import TRANSFORMS, noisy
from tests.geometry.test_camera import CAMERA, photograph


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command in this process, in an empty folder. Returns its JSON, or its one line of error."""
    monkeypatch.chdir(tmp_path)

    def call(*words):
        monkeypatch.setattr(sys, "argv", ["geomtasks", *map(str, words), "--json"])
        with pytest.raises(SystemExit) as stopped:
            main()
        out, err = capsys.readouterr()
        assert not stopped.value.code or (out, len(err.splitlines())) == ("", 1)
        return err if stopped.value.code else json.loads(out)

    return call


def test_estimate_from_point_files(run):
    xy0, xy1, _ = noisy("homography", np.random.default_rng(0), 60, 40, noise=0.2)
    np.savetxt("a.txt", xy0)
    np.savetxt("b.csv", xy1, delimiter=",", header="x,y", comments="")
    result = run("estimate", "homography", "a.txt", "b.csv", "--plot", "plot.png")
    assert result["inliers"] == 60
    np.testing.assert_allclose(
        project(np.array(result["matrix"]), xy0), project(TRANSFORMS["homography"], xy0), atol=0.5
    )
    assert np.asarray(Image.open("plot.png")).std() > 10
    assert "already exists" in run("estimate", "homography", "a.txt", "b.csv", "--plot", "plot.png")


def test_estimate_from_a_real_stereo_pair(run):
    for name, photo in zip(("left.png", "right.png"), skimage.data.stereo_motorcycle(), strict=False):
        Image.fromarray(photo).save(name, compress_level=1)
    result = run("estimate", "fundamental", "left.png", "right.png", "--plot", "lines.jpg")
    xy = np.random.default_rng(0).uniform(60, 440, (100, 2))
    assert sampson(np.array(result["matrix"]), xy, xy - (30, 0)).mean() < 0.2
    assert result["inliers"] > 500
    assert Image.open("lines.jpg").width > 1000


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("estimate", "homography", "a.txt", "b.txt"), "found no homography"),
        (("estimate", "homography", "a.txt", "short.txt"), "a.txt has 50 points and short.txt has 9"),
        (("estimate", "homography", "a.txt", "gone.txt"), "no file at gone.txt"),
        (("estimate", "homography", "a.txt", "b.jpg"), "not one of each"),
        (("estimate", "quadric", "a.txt", "b.txt"), "fundamental"),
        (("estimate", "affine", "a.txt", "a.txt", "--plot", "a.txt"), "must end in"),
        (("calibrate", "a.txt", "b.txt"), "b.txt, line 1: expected 3 numbers"),
        (("morph", "a.jpg", "b.jpg", "a.txt", "out.gif"), "a.txt, line 1: expected 8 numbers"),
    ],
)
def test_a_mistake_is_one_line(run, words, message):
    random = np.random.default_rng(0)
    for name, count in (("a.txt", 50), ("b.txt", 50), ("short.txt", 9)):
        np.savetxt(name, random.uniform(0, 900, (count, 2)))
    assert message in run(*words)


def test_calibrate(run):
    xyz = np.random.default_rng(0).uniform((-2, -2, 5), (2, 2, 9), (12, 3))
    np.savetxt("2d.txt", photograph(xyz))
    np.savetxt("3d.txt", xyz)
    result = run("calibrate", "2d.txt", "3d.txt", "--plot", "camera.png")
    np.testing.assert_allclose(result["centre"], -CAMERA.R.T @ CAMERA.t)
    assert np.shape(result["matrix"]) == (3, 4)
    assert result["residual"] < 1e-6
    assert np.asarray(Image.open("camera.png")).std() > 10


@pytest.mark.parametrize("out", ["morph.gif", "morph.png", "morph.webp"])
def test_morph_moves_a_bar_between_images_of_different_sizes(run, out):
    small, large = np.zeros((40, 100), np.uint8), np.zeros((80, 200), np.uint8)
    small[:, 19:22], large[:, 158:164] = 255, 255
    Image.fromarray(small).save("a.png")
    Image.fromarray(large).save("b.png")
    np.savetxt("lines.txt", [[20, 5, 20, 35, 160.5, 10.5, 160.5, 70.5]])
    assert run("morph", "a.png", "b.png", "lines.txt", out, "--frames", 4)["frames"] == 4
    with Image.open(out) as animation:
        rows = [np.asarray(frame.convert("L"))[20] > 128 for frame in ImageSequence.Iterator(animation)]
    assert [np.flatnonzero(row).mean() for row in rows] == [20, 40, 60, 80]
