"""Which images share a camera, and its focal length: from the user, from EXIF, or from the pairs' F."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pycolmap

from geomtasks.errors import InputError
from geomtasks.io.exports.calibration import Calibration
from geomtasks.io.exports.raster import stored_size
from geomtasks.io.store.reader import Store

GUESSED_FOCAL = 1.2
"""In lengths of the longer side. This is COLMAP's own guess."""
FOCALS = np.geomspace(0.3, 8, 330)
"""The focal lengths that are tried, in the same unit: 1% apart."""
SAMPLED_PAIRS = 60
LEAST_PAIRS = 3
LEAST_INLIERS = 100
"""Fewer leave F too loose to say anything about the focal length."""
AGREEING = 0.02
"""A pair agrees with a focal length when the two singular values of its E differ by less than this share."""


@dataclass(frozen=True)
class Lens:
    """What a set of images, alike in every tag, have in common."""

    focal: float | None = None
    """Pixels, if known."""
    shared: bool = True
    """False when their pairs show that they have no one focal length."""


def assign_cameras(store: Store, calibrations: Sequence[Calibration]) -> tuple[list[pycolmap.Camera], list[int]]:
    """The cameras, in the stored rasters, and the index of each image's, in the order of `store.images()`."""
    images = store.images()
    images["lens"] = _alike(images)
    lenses = _lenses_from_pairs(store, images[images["focal"].isna()])
    by_name = {line.images: line for line in calibrations}
    general = [line for line in calibrations if not line.images or set(line.images) & set("*?[")]
    general.sort(key=lambda line: not line.images)
    unused = {line.where for line in calibrations}

    cameras: list[pycolmap.Camera] = []
    index: dict[Hashable, int] = {}
    assigned = []
    for image in images.itertuples():
        size = stored_size(image.width, image.height, image.orientation)
        candidates = [by_name[image.name]] if image.name in by_name else general
        key: Hashable
        if line := next((line for line in candidates if line.covers(image.name, size)), None):
            unused.discard(line.where)
            key, camera = (line.camera.model_name, size, *line.camera.params), line.camera
        else:
            lens = lenses.get(image.lens, Lens()) if np.isnan(image.focal) else Lens(image.focal)
            key = (image.lens, size) if lens.shared else image.name
            focal = lens.focal or GUESSED_FOCAL * max(size)
            camera = pycolmap.Camera.create_from_model_name(0, "SIMPLE_RADIAL", focal, *size)
            camera.has_prior_focal_length = lens.focal is not None
        if key not in index:
            index[key] = len(cameras)
            cameras.append(camera)
        assigned.append(index[key])

    # A list of names may well cover images that were skipped or excluded, but any other idle line is a mistake.
    idle = [line for line in (calibrations if len(unused) == len(calibrations) else general) if line.where in unused]
    if idle:
        what = (
            f"named {idle[0].images}"
            if idle[0].images
            else f"stored as {idle[0].camera.width} × {idle[0].camera.height}"
        )
        raise InputError(f"{idle[0].where}: no image is {what}")
    return cameras, assigned


def _alike(images: pd.DataFrame) -> pd.Series:
    """A number for each set of images with one folder, camera model, focal length and size, either way up."""
    sides = np.sort(images[["width", "height"]].to_numpy(), axis=1)
    folders = images["name"].str.rpartition("/")[0]
    keys = [folders, images["camera"], images["focal"].round(1), images["focal_mm"], sides[:, 0], sides[:, 1]]
    return images.groupby(keys, dropna=False).ngroup()


def _lenses_from_pairs(store: Store, images: pd.DataFrame) -> dict[int, Lens]:
    if images.empty:
        return {}
    images = images.set_index("name")
    pairs = store.pairs().query("kind == 'general' and inliers >= @LEAST_INLIERS")
    pairs = pairs.assign(lens=pairs["image0"].map(images["lens"]))
    pairs = pairs[pairs["lens"] == pairs["image1"].map(images["lens"])]
    lenses = {}
    for lens, own in pairs.groupby("lens"):
        if len(own) >= LEAST_PAIRS:
            names = own.nlargest(SAMPLED_PAIRS, "inliers")[["image0", "image1"]].to_numpy()
            F = np.array([pair.F for pair in store.version.root.map(lambda two: store.pair(*two), names) if pair])
            sizes0, sizes1 = (images.loc[column, ["width", "height"]].to_numpy() for column in names.T)
            lenses[int(lens)] = lens_from_fundamentals(F, sizes0, sizes1)
    return lenses


def lens_from_fundamentals(F: np.ndarray, sizes0: np.ndarray, sizes1: np.ndarray) -> Lens:
    """The focal length that makes essential matrices of F, (N, 3, 3). The sizes are (N, 2) widths and heights."""
    focals = FOCALS * sizes0.max()

    def intrinsics(sizes: np.ndarray) -> np.ndarray:
        K = np.tile(np.eye(3), (len(focals), len(sizes), 1, 1))
        K[..., 0, 0] = K[..., 1, 1] = focals[:, None]
        K[..., :2, 2] = (sizes - 1) / 2
        return K

    singular = np.linalg.svd(intrinsics(sizes1).swapaxes(2, 3) @ F @ intrinsics(sizes0), compute_uv=False)
    gap = 1 - singular[..., 1] / singular[..., 0]
    cost = np.mean(gap / (gap + AGREEING), axis=1)
    best = int(np.argmin(cost))
    if np.median(gap[best]) > AGREEING:
        return Lens(shared=False)
    # A camera that only slides agrees with every focal length.
    is_distinct = cost[best] + 0.1 < min(cost[0], cost[-1])
    return Lens(float(focals[best]) if is_distinct else None)
