"""Where a mosaic's links come from: matching a folder, a store's pairs, or a network run on video frames."""

from dataclasses import dataclass
from itertools import combinations

import cv2
import numpy as np

import geomtasks
from geomtasks.errors import InputError, UnreadableImageError
from geomtasks.features import retrieval
from geomtasks.features.keypoints import Features
from geomtasks.io.collection import ImageFile, list_images
from geomtasks.io.exports.output import open_matched
from geomtasks.io.images import Picture, decode
from geomtasks.io.location import Location
from geomtasks.views.mosaic.links import Link, Photo, in_threads

MAX_PHOTOS = 2000
WORK_SIZE = 1000
"""Pixels on the longer side of the image that features are found in."""
FEATURES = 2000
KEPT_PHOTOS = 64
"""Up to this many stay in memory at the working size, to save decoding them again."""
EXHAUSTIVE_PHOTOS = 40
NEIGHBOURS = 20
"""With more photos than that, each is matched with the next by name, and with this many that look most like it."""
THRESHOLD = 0.004
"""An inlier's error, in photo sides. It is loose, because a hand-held camera never only turns."""
LEAST_INLIERS = 12
LEAST_COVER = 0.03
"""Of the overlap that H claims, the share that its inliers must span. A shared watermark spans less."""


@dataclass(frozen=True)
class Linked:
    photos: list[Photo]
    links: list[Link]
    left_out: dict[str, str]
    """The reason for each image that could not be read."""


def link_folder(files: list[ImageFile]) -> Linked:
    def describe(file: ImageFile) -> tuple[Photo, Features] | str:
        picture = _decoded(file, WORK_SIZE)
        if isinstance(picture, str):
            return picture
        features = geomtasks.extract(picture.pixels, max_features=FEATURES, mask=picture.opaque, size=picture.size)
        return Photo(file, picture.size, picture if len(files) <= KEPT_PHOTOS else None), features

    def link(pair: tuple[int, int]) -> Link | None:
        f0, f1 = (features[k] for k in pair)
        i, j = geomtasks.match(f0, f1).indices.T
        return _link(photos, *pair, f0.xy[i], f1.xy[j])

    results = in_threads(describe, _within_limit(files))
    photos, features = ([result[k] for result in results if not isinstance(result, str)] for k in (0, 1))
    links = [found for found in in_threads(link, _likely_pairs(features)) if found]
    return Linked(photos, links, {f.name: why for f, why in zip(files, results, strict=True) if isinstance(why, str)})


def link_store(where: Location) -> Linked:
    store, images = open_matched(where.url)
    pairs = store.pairs()
    assert store.source is not None
    files = {file.name: file for file in list_images(store.source)}
    left_out = {image["name"]: image["reason"] for image in store.status()["skipped"]}
    left_out |= {name: f"no longer in {store.source}" for name in images["name"] if name not in files}
    rows = [image for image in images.itertuples() if image.name in files]
    _within_limit([files[image.name] for image in rows])
    photos = [Photo(files[image.name], (image.width, image.height)) for image in rows]
    at = {image.name: k for k, image in enumerate(rows)}

    def link(names: tuple[str, str]) -> Link | None:
        pair = store.pair(*names) if all(name in at for name in names) else None
        return pair and _link(photos, at[pair.image0], at[pair.image1], pair.xy0, pair.xy1)

    links = in_threads(link, zip(pairs["image0"], pairs["image1"], strict=True))
    return Linked(photos, [found for found in links if found], left_out)


def _within_limit(files: list[ImageFile]) -> list[ImageFile]:
    if len(files) > MAX_PHOTOS:
        raise InputError(f"a mosaic takes at most {MAX_PHOTOS:,} photos, and there are {len(files):,}")
    return files


def _decoded(file: ImageFile, max_size: int) -> Picture | str:
    try:
        return decode(file.fetch()[0], max_size, colour=True)
    except UnreadableImageError as error:
        return str(error)


def _likely_pairs(features: list[Features]) -> list[tuple[int, int]]:
    if len(features) <= EXHAUSTIVE_PHOTOS:
        return list(combinations(range(len(features)), 2))
    signatures = np.array(in_threads(retrieval.signature, features))
    alike = retrieval.shortlist(signatures, signatures, NEIGHBOURS + 1).tolist()
    return sorted({(min(i, j), max(i, j)) for i, row in enumerate(alike) for j in (*row, max(i - 1, 0)) if i != j})


def _link(photos: list[Photo], i: int, j: int, xy0: np.ndarray, xy1: np.ndarray) -> Link | None:
    if len(xy0) < LEAST_INLIERS:
        return None
    threshold = max(2.0, THRESHOLD * max(photos[j].size))
    fit = geomtasks.estimate("homography", xy0, xy1, threshold=threshold, max_iterations=1000)
    if fit is None or fit.inliers.sum() < LEAST_INLIERS:
        return None
    link = Link.from_pixels(photos, i, j, fit.matrix, xy0[fit.inliers], xy1[fit.inliers])
    return link if link and _cover(link, photos[i], photos[j]) > LEAST_COVER else None


def _cover(link: Link, first: Photo, second: Photo) -> float:
    """The area that the link's inliers span, over that which its H says that the photos share."""
    half0, half1 = first.outline()[2, :2], second.outline()[2, :2]
    rays = _GRID * [*half0, 1] @ link.H.T
    shared = np.mean(np.all(np.abs(rays[:, :2]) < half1 * rays[:, 2:], axis=1)) * 4 * half0.prod()
    return cv2.contourArea(cv2.convexHull(link.xy0.astype(np.float32))) / max(shared, 1e-3)


_GRID = np.array([(x, y, 1) for x in np.linspace(-1, 1, 16) for y in np.linspace(-1, 1, 16)])
