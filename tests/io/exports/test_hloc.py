import h5py
import numpy as np
import pytest

import geomtasks
from geomtasks.io.exports import hloc
from tests import rooms
from tests.scenes import write_views


def test_features_are_in_the_stored_raster_with_unit_descriptors(room, tmp_path):
    geomtasks.export_hloc(room, tmp_path)
    with h5py.File(tmp_path / "features.h5") as file:
        assert all(len(file[image.name]["keypoints"]) == image.keypoints for image in room.images().itertuples())
        assert np.array_equal(file["sub/0.jpg"]["keypoints"], room.features("sub/0.jpg").xy)
        sideways, (x, y) = file[rooms.WALK[1]], room.features(rooms.WALK[1]).xy.T
        assert list(sideways["image_size"]) == [360, 480]
        assert np.allclose(sideways["keypoints"], np.column_stack([y, 479 - x]), atol=1e-4)
        assert sideways["descriptors"].shape == (128, len(x))
        assert np.allclose(np.linalg.norm(sideways["descriptors"][()].astype(float), axis=0), 1, atol=0.03)


@pytest.mark.parametrize("many_pairs", [1, hloc.MANY_PAIRS])
def test_matches_are_one_to_one_and_hold_every_inlier(room, tmp_path, monkeypatch, many_pairs):
    monkeypatch.setattr(hloc, "MANY_PAIRS", many_pairs)
    result = geomtasks.export_hloc(room, tmp_path)
    pairs = list(zip(room.pairs()["image0"], room.pairs()["image1"], strict=True))
    assert (tmp_path / "pairs.txt").read_text().splitlines() == [" ".join(pair) for pair in pairs]
    assert rooms.WALK[1] in result.warnings[0]
    with h5py.File(tmp_path / "matches.h5") as file:
        for pair in pairs:
            group = file["/".join(name.replace("/", "-") for name in pair)]
            partners, (i, j) = group["matches0"][()], room.pair(*pair).inliers.T
            assert np.array_equal(partners[i], j) and np.bincount(partners[partners >= 0]).max() == 1
            assert np.array_equal(group["matching_scores0"][()] > 0, partners >= 0)


def test_orb_descriptors_are_unit_vectors_and_clashing_names_are_refused(tmp_path, cluster):
    def match():
        geomtasks.run_match(str(tmp_path / "images"), str(tmp_path / "store"), features="orb", cluster=cluster)

    write_views(tmp_path / "images" / "a", "astronaut", range(2))
    match()
    geomtasks.export_hloc(tmp_path / "store", tmp_path / "out")
    with h5py.File(tmp_path / "out" / "features.h5") as file:
        assert np.allclose(np.linalg.norm(file["a/astronaut0.jpg"]["descriptors"][()].astype(float), axis=0), 1)

    (tmp_path / "images/a/astronaut1.jpg").rename(tmp_path / "images/a-astronaut0.jpg")
    match()
    with pytest.raises(geomtasks.InputError, match=r"cannot tell a-astronaut0\.jpg from a/astronaut0\.jpg"):
        geomtasks.export_hloc(tmp_path / "store", tmp_path / "other")
