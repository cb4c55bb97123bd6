"""Ground truth of the `posed` and `planar` scenes, and the scores that every benchmark reports.

Nothing here uses geomtasks, so a fault in it cannot flatter its own score.
"""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

POSE_LIMIT = 5.0
"""Degrees at which a pair stops adding to the pose AUC."""
CORNER_LIMIT = 5.0
"""Pixels at which a pair stops adding to the corner AUC."""
TRUE_DISTANCE = 2.0
"""A pair is true when its inliers' median Sampson distance from the true F is under this many pixels."""


@dataclass(frozen=True)
class Camera:
    """x ~ K (R X + t)."""

    K: np.ndarray
    R: np.ndarray
    t: np.ndarray


def read_cameras(scene: Path) -> dict[str, Camera]:
    """The camera of each file in `scene/images`."""
    cameras = json.loads((scene / "cameras.json").read_text())
    return {name: Camera(*(np.array(camera[key]) for key in "KRt")) for name, camera in cameras.items()}


def read_homographies(sequence: Path) -> dict[str, np.ndarray]:
    """The true H from `1.jpg` to each other file in `sequence/images`."""
    return {name: np.array(H) for name, H in json.loads((sequence / "homographies.json").read_text()).items()}


def true_pose(camera0: Camera, camera1: Camera) -> tuple[np.ndarray, np.ndarray]:
    R = camera1.R @ camera0.R.T
    return R, camera1.t - R @ camera0.t


def true_fundamental(camera0: Camera, camera1: Camera) -> np.ndarray:
    R, t = true_pose(camera0, camera1)
    F = np.linalg.inv(camera1.K).T @ np.cross(np.eye(3), t) @ R @ np.linalg.inv(camera0.K)
    return F / np.linalg.norm(F)


def sampson(F: np.ndarray, xy0: np.ndarray, xy1: np.ndarray) -> np.ndarray:
    x0, x1 = _homogeneous(xy0), _homogeneous(xy1)
    lines1, lines0 = x0 @ F.T, x1 @ F
    return np.abs((x1 * lines1).sum(1)) / np.sqrt((lines1[:, :2] ** 2 + lines0[:, :2] ** 2).sum(1))


def project(H: np.ndarray, xy: np.ndarray) -> np.ndarray:
    x = _homogeneous(xy) @ H.T
    return x[:, :2] / x[:, 2:]


def is_true_pair(xy0: np.ndarray, xy1: np.ndarray, camera0: Camera, camera1: Camera) -> bool:
    """Whether a verified pair with these inliers is real. Images of different scenes never are: do not ask."""
    return len(xy0) > 0 and bool(np.median(sampson(true_fundamental(camera0, camera1), xy0, xy1)) < TRUE_DISTANCE)


def pose_error(F: np.ndarray | None, xy0: np.ndarray, xy1: np.ndarray, camera0: Camera, camera1: Camera) -> float:
    """The larger of the rotation's and the translation's error in degrees; 180 with no F. xy0, xy1 are its inliers."""
    if F is None or len(xy0) == 0:
        return 180.0
    rays0, rays1 = (project(np.linalg.inv(camera.K), xy[:200]) for camera, xy in ((camera0, xy0), (camera1, xy1)))
    _, R, t, _, _ = cv2.recoverPose(camera1.K.T @ F @ camera0.K, rays0, rays1, np.eye(3), distanceThresh=1e9)
    R_true, t_true = true_pose(camera0, camera1)
    cosines = (np.trace(R.T @ R_true) - 1) / 2, t.ravel() @ t_true / np.linalg.norm(t_true)
    return float(np.degrees(np.arccos(np.clip(min(cosines), -1, 1))))


def corner_error(H: np.ndarray | None, H_true: np.ndarray, size: tuple[int, int]) -> float:
    """Mean distance in pixels of image 0's corners under H from the truth. `size` is (width, height)."""
    if H is None:
        return np.inf
    corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * (np.array(size) - 1)
    return float(np.linalg.norm(project(H, corners) - project(H_true, corners), axis=1).mean())


def pose_auc(errors: Iterable[float]) -> float:
    return _auc(errors, POSE_LIMIT)


def corner_auc(errors: Iterable[float]) -> float:
    return _auc(errors, CORNER_LIMIT)


def _auc(errors: Iterable[float], limit: float) -> float:
    return float(100 * np.fmax(0, 1 - np.fromiter(errors, float) / limit).mean())


def _homogeneous(xy: np.ndarray) -> np.ndarray:
    return np.column_stack([xy, np.ones(len(xy))])
