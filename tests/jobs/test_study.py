import numpy as np
import pytest
import skimage.data
from PIL import Image

import geomtasks
from geomtasks.views.plots import plot_study

GRID = {"iterations": [20, 100], "threshold": [1], "sample_size": [8, 16], "normalisation": [0, 1]}


@pytest.fixture
def matched(tmp_path, cluster):
    """A folder with a rectified stereo pair and its check points, and its store."""
    folder = tmp_path / "photos" / "bike"
    folder.mkdir(parents=True)
    for name, photo in zip("01", skimage.data.stereo_motorcycle(), strict=False):
        Image.fromarray(photo).save(folder / f"{name}.jpg")
    xy = np.random.default_rng(0).uniform(60, 440, (20, 2))
    np.savetxt(folder / "check.txt", np.c_[xy, xy - (30, 0)])
    geomtasks.run_match(folder.parent, tmp_path / "run.zarr", cluster=cluster, max_features=600)
    return folder.parent, tmp_path / "run.zarr"


def test_sweeps_stores_and_resumes(matched, cluster):
    photos, store = matched
    summary = geomtasks.run_study(store, cluster=cluster, checks=photos, **GRID)
    table = geomtasks.read_study(store)
    assert summary["trials"] == len(table) == 9
    assert set(table["image0"]) == {"bike/0.jpg"}
    assert table.query("method == 'tuned'")["check_error"].item() < 0.3
    errors = table.query("method == 'textbook'").groupby("normalisation")["error"].median()
    assert errors[1] < errors[0]
    assert [line.get_ydata().size for line in plot_study(table).axes[0].lines[:1]] == [2]

    wider = geomtasks.run_study(store, cluster=cluster, checks=photos, **GRID | {"sample_size": [8, 12, 16]})
    assert wider["computed"] == {"study": 4}
    assert len(geomtasks.read_study(store)) == 13

    geomtasks.run_match(photos, store, cluster=cluster, max_features=500, recompute=True)
    assert geomtasks.read_study(store).empty


def test_mistakes_are_named(matched, cluster, tmp_path):
    with pytest.raises(geomtasks.InputError, match="--sample-size"):
        geomtasks.run_study(matched[1], sample_size=[7])
    with pytest.raises(geomtasks.InputError, match=r"no check\.txt"):
        geomtasks.run_study(matched[1], cluster=cluster, checks=tmp_path / "elsewhere")
    with pytest.raises(geomtasks.InputError, match="no store"):
        geomtasks.run_study(tmp_path / "other.zarr")
