import numpy as np
import pycolmap
import pytest
from hypothesis import given
from hypothesis import strategies as st

import geomtasks
from geomtasks.io.exports.cameras import Lens, lens_from_fundamentals
from tests import rooms

pycolmap.logging.minloglevel = 2


def exported(room, folder, calibration=None):
    if calibration is not None:
        (folder / "cameras.txt").write_text(calibration, newline="")
    geomtasks.export_colmap(room, folder / "a.db", calibration=None if calibration is None else folder / "cameras.txt")
    return pycolmap.Database.open(folder / "a.db")


def camera_of(database, name):
    return database.read_camera(database.read_image_with_name(name).camera_id)


@pytest.mark.parametrize(
    "mapper", [pycolmap.incremental_mapping, pycolmap.global_mapping], ids=["incremental", "global"]
)
def test_mappers_recover_the_true_cameras(room, tmp_path, mapper):
    exported(room, tmp_path).close()
    models = mapper(tmp_path / "a.db", room.source.url, tmp_path, {"num_threads": 1, "random_seed": 0})
    model = max(models.values(), key=lambda model: model.num_reg_images())
    centres = np.array([model.find_image_with_name(name).projection_center() for name in rooms.WALK])
    truth = np.array([rooms.walk(k)[1] for k in range(len(rooms.WALK))])
    assert np.abs(pycolmap.estimate_sim3d(centres, truth) * centres - truth).max() < 0.01
    assert model.compute_mean_reprojection_error() < 0.5


def test_cameras_and_priors_are_those_that_colmap_reads_from_the_files(room, tmp_path):
    pycolmap.Database.open(tmp_path / "own.db").close()
    pycolmap.import_images(tmp_path / "own.db", room.source.url)
    with exported(room, tmp_path) as ours, pycolmap.Database.open(tmp_path / "own.db") as own:
        assert {image.name for image in ours.read_all_images()} == {image.name for image in own.read_all_images()}
        for name in room.images()["name"]:
            a, b = camera_of(ours, name), camera_of(own, name)
            assert (a.width, a.height, a.has_prior_focal_length) == (b.width, b.height, b.has_prior_focal_length)
            assert a.params == pytest.approx(b.params, rel=1e-3)
        a, b = (
            {db.read_image(p.corr_data_id.id).name: p.position for p in db.read_all_pose_priors() if p.has_position()}
            for db in (ours, own)
        )
        assert set(a) == set(rooms.WALK[1:]) and all(a[name] == pytest.approx(b[name]) for name in a)
        # One camera upright, one on its side, and one for the other folder.
        assert len({camera_of(ours, name).camera_id for name in rooms.WALK}) == 3


def test_matrices_hold_between_the_exported_keypoints(room, tmp_path):
    with exported(room, tmp_path) as database:
        assert database.num_matched_image_pairs() == room.status()["pairs_tried"]
        for row in room.pairs().itertuples():
            id0, id1 = (database.read_image_with_name(name).image_id for name in (row.image0, row.image1))
            geometry = database.read_two_view_geometry(id0, id1)
            i, j = geometry.inlier_matches.T
            xy0, xy1 = (database.read_keypoints(id)[k, :2].astype(float) for id, k in ((id0, i), (id1, j)))
            assert (len(i), len(database.read_matches(id0, id1))) == (row.inliers, row.matches)
            if geometry.F is not None:
                assert np.median(pycolmap.compute_squared_sampson_error(xy0, xy1, geometry.F)) < 0.25
            if row.kind == "planar":
                rays = np.column_stack([xy0, np.ones(len(i))]) @ geometry.H.T
                assert np.median(np.hypot(*(rays[:, :2] / rays[:, 2:] - xy1).T)) < 1.5


@pytest.mark.parametrize(
    "text",
    [
        "# Camera list\n1 OPENCV 480 360 401 402 240 180 0.1 0 0 0\n",
        "\ufeffopencv, 480, 360, 401, 402, 240, 180, 1e-1, 0, 0, 0  # mine\r\n\r\n",
        "0.jpg\tOPENCV\t480\t360\t401\t402\t240\t180\t0.1\t0\t0\t0\ngone.jpg PINHOLE 9 9 1 1 1 1",
        "*0.jpg OPENCV 480 360 401 402 240 180 0.1 0 0 0",
    ],
)
def test_a_calibration_takes_the_place_of_exif(room, tmp_path, text):
    with exported(room, tmp_path, text) as database:
        camera = camera_of(database, "0.jpg")
        assert (camera.model_name, list(camera.params[:5])) == ("OPENCV", [401, 402, 240, 180, 0.1])
        assert camera.has_prior_focal_length and camera_of(database, "turn0.png").model_name == "SIMPLE_RADIAL"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no cameras"),
        ("\n400 0 240", "line 2: expected"),
        ("OPENCV 480 360 400,5 400,5 240,5 180,5", "decimal points"),
        ("PINHOLE 480 360 400 240 180", "takes the numbers width, height, fx, fy, cx, cy"),
        ("PINHOLE 480 360 400 four 240 180", "'four'"),
        ("PINHOLE 480 360 0 400 240 180", "positive"),
        ("PINHOLE 4000 3000 400 400 240 180", "no image is stored as 4000 × 3000"),
        ("0.jpg PINHOLE 360 480 400 400 240 180", "0.jpg is stored as 480 × 360"),
        ("1 PINHOLE 480 360 400 400 240 180\n2 PINHOLE 480 360 500 500 240 180", "line 2: a second camera"),
    ],
)
def test_a_wrong_calibration_is_refused(room, tmp_path, text, message):
    with pytest.raises(geomtasks.InputError, match=message):
        exported(room, tmp_path, text)
    assert [path.name for path in tmp_path.iterdir()] == ["cameras.txt"]


def test_a_database_that_is_open_is_not_replaced(room, tmp_path):
    with exported(room, tmp_path) as database:
        database.clear_matches()
        with pytest.raises(geomtasks.InputError, match="close COLMAP"):
            geomtasks.export_colmap(room, tmp_path / "a.db", overwrite=True)


def lens_of(focals, turning=True):
    cameras = [(np.array([[f, 0, 239.5], [0, f, 179.5], [0, 0, 1]]), *rooms.walk(k)) for k, f in enumerate(focals)]
    F = []
    for k, (K0, R0, c0) in enumerate(cameras):
        for K1, R1, c1 in cameras[:k]:
            E = R1.T @ np.cross(c0 - c1, np.eye(3)) @ R0 if turning else np.cross(c0 - c1, np.eye(3))
            F.append(np.linalg.inv(K1).T @ E @ np.linalg.inv(K0))
    return lens_from_fundamentals(np.array(F), *np.full((2, len(F), 2), rooms.SIZE))


@given(st.floats(250, 1500))
def test_pairs_reveal_a_shared_focal_length(focal):
    assert lens_of([focal] * 5).focal == pytest.approx(focal, rel=0.01)


def test_pairs_claim_no_focal_length_that_they_do_not_show():
    assert lens_of([400] * 5, turning=False) == Lens(None, shared=True)
    assert lens_of([300, 700, 400, 1000, 550]) == Lens(None, shared=False)
