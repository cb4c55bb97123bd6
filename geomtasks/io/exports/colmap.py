"""A database that COLMAP's incremental and global mappers use as it is."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np
import pycolmap

from geomtasks.errors import InputError, StorageError
from geomtasks.io.exports.calibration import read_calibrations
from geomtasks.io.exports.cameras import assign_cameras
from geomtasks.io.exports.output import Exported, new_files, open_matched, unfinished
from geomtasks.io.exports.raster import moved_keypoints, stored_from_upright
from geomtasks.io.location import Location
from geomtasks.io.store.pair import PairMatches
from geomtasks.io.store.reader import Store

Configuration = pycolmap.TwoViewGeometryConfiguration


@dataclass(frozen=True)
class _View:
    """An image as COLMAP sees it."""

    id: int
    T: np.ndarray
    """From our points to COLMAP's."""
    T_inverse: np.ndarray
    K: np.ndarray | None
    """None when the focal length is only a guess."""


def export_colmap(
    store: Store | str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    calibration: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
) -> Exported:
    """Write the database file `out`. `calibration` is a file of cameras, which take the place of EXIF's."""
    store, images = open_matched(store)
    target = Location.parse(out)
    calibrations = read_calibrations(calibration) if calibration else []
    # SQLite would replay another database's log into ours.
    if target.is_local and os.path.exists(log := f"{target}-wal") and os.path.getsize(log):
        raise InputError(f"{log} shows that the database is open, or was not closed: close COLMAP or give another name")
    with new_files(target, overwrite=overwrite) as (path,):
        cameras, assigned = assign_cameras(store, calibrations)
        try:
            with pycolmap.Database.open(path) as database, pycolmap.DatabaseTransaction(database):
                for id, camera in enumerate(cameras, 1):
                    _write_camera(database, id, camera)
                views = {
                    image.name: _write_image(database, image, cameras[k])
                    for image, k in zip(images.itertuples(), assigned, strict=True)
                }
                for name, keypoints in store.iter_keypoints():
                    database.write_keypoints(views[name].id, moved_keypoints(views[name].T, keypoints))
                verified = 0
                for pair in store.iter_matches():
                    view0, view1 = views[pair.image0], views[pair.image1]
                    database.write_matches(view0.id, view1.id, pair.matches.astype(np.uint32))
                    database.write_two_view_geometry(view0.id, view1.id, _geometry(pair, view0, view1))
                    verified += pair.kind is not None
        except RuntimeError as error:
            raise StorageError(f"cannot write {target}: {str(error).splitlines()[0]}") from error
    return Exported([target.url], len(images), verified, unfinished(store))


def _write_camera(database: pycolmap.Database, id: int, camera: pycolmap.Camera) -> None:
    """Each camera is a rig of its own."""
    camera.camera_id = id
    database.write_camera(camera, use_camera_id=True)
    rig = pycolmap.Rig(rig_id=id)
    rig.add_ref_sensor(camera.sensor_id)
    database.write_rig(rig, use_rig_id=True)


def _write_image(database: pycolmap.Database, image: Any, camera: pycolmap.Camera) -> _View:
    """`image` is a row of `Store.images`. Each image is a frame of its own."""
    id = database.write_image(pycolmap.Image(name=image.name, camera_id=camera.camera_id))
    data = pycolmap.data_t(camera.sensor_id, id)
    frame = pycolmap.Frame(frame_id=id, rig_id=camera.camera_id)
    frame.add_data_id(data)
    database.write_frame(frame, use_frame_id=True)
    if np.isfinite(image.latitude):
        prior = pycolmap.PosePrior()
        prior.corr_data_id = data
        prior.position = np.array([image.latitude, image.longitude, image.altitude])
        prior.coordinate_system = pycolmap.PosePriorCoordinateSystem.WGS84
        database.write_pose_prior(prior)
    T = stored_from_upright(image.width, image.height, image.orientation, origin=0.5)
    is_calibrated = camera.has_prior_focal_length and camera.is_perspective()
    return _View(id, T, np.linalg.inv(T), camera.calibration_matrix() if is_calibrated else None)


def _geometry(pair: PairMatches, view0: _View, view1: _View) -> pycolmap.TwoViewGeometry:
    """A pair that failed gets an empty geometry, as in COLMAP, so that its matcher does not try the pair again."""
    geometry = pycolmap.TwoViewGeometry()
    if pair.kind is None:
        return geometry
    geometry.inlier_matches = pair.inliers.astype(np.uint32)
    geometry.config = Configuration.UNCALIBRATED
    if pair.H is not None:
        geometry.H = view1.T @ pair.H @ view0.T_inverse
    if pair.F is not None:
        geometry.F = F = view1.T_inverse.T @ pair.F @ view0.T_inverse
        if view0.K is not None and view1.K is not None:
            geometry.E, geometry.config = view1.K.T @ F @ view0.K, Configuration.CALIBRATED
    if pair.kind == "planar":
        geometry.config = Configuration.PLANAR_OR_PANORAMIC
    return geometry
