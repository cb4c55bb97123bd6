"""Where a mosaic's links come from: matching a folder, a store's pairs, or a network run on video frames."""

from dataclasses import dataclass
from itertools import combinations

import cv2
import numpy as np

import geomtasks
from geomtasks.errors import InputError, UnreadableImageError
from geomtasks.features import retrieval
from geomtasks.features.keypoints import Features
from geomtasks.features.overlays import on_overlay
from geomtasks.features.pair_model import View
from geomtasks.io.collection import ImageFile, content_hash, list_images, natural_key
from geomtasks.io.exports.output import open_matched
from geomtasks.io.images import Picture, decode
from geomtasks.io.location import Location
from geomtasks.io.store.match_tables import IMAGES
from geomtasks.io.store.reader import Store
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
KEY_MOTION = 0.1
"""A video frame is aligned with a key frame, so that errors add up slowly, until it has moved this share of a side."""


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
        matches = geomtasks.match(f0, f1).indices
        if len(matches) < LEAST_INLIERS:
            return None
        i, j = matches[~on_overlay(View(f0).keypoints, View(f1).keypoints, matches)].T
        return _link(photos, *pair, f0.xy[i], f1.xy[j])

    _require_within_limit(len(files))
    results = in_threads(describe, files)
    read = [result for result in results if not isinstance(result, str)]
    photos, features = [photo for photo, _ in read], [own for _, own in read]
    links = [found for found in in_threads(link, _likely_pairs(features)) if found]
    return Linked(photos, links, {f.name: why for f, why in zip(files, results, strict=True) if isinstance(why, str)})


def link_store(where: Location) -> Linked:
    store, images = open_matched(where.url)
    _require_within_limit(len(images))
    files, left_out = _unchanged_files(store, set(images["name"]))
    left_out |= {image["name"]: image["reason"] for image in store.status()["skipped"]}
    rows = [image for image in images.itertuples() if image.name in files]
    photos = [Photo(files[image.name], (image.width, image.height)) for image in rows]
    at = {image.name: k for k, image in enumerate(rows)}

    pairs = [
        (at[p.image0], at[p.image1], p.xy0, p.xy1) for p in store.iter_pairs() if {p.image0, p.image1} <= at.keys()
    ]
    links = in_threads(lambda pair: _link(photos, *pair), sorted(pairs, key=lambda pair: pair[:2]))
    return Linked(photos, [found for found in links if found], left_out)


def link_frames(files: list[ImageFile], model: str, store: str | None) -> Linked:
    photos: list[Photo] = []
    links: list[Link] = []
    left_out: dict[str, str] = {}
    greys: dict[int, np.ndarray] = {}
    key = last = 0

    def link(i: int, j: int) -> Link | None:
        H = geomtasks.align_frames(greys[i], greys[j], model, store=store)
        if H is None:
            return None
        sizes = greys[i].shape[::-1], greys[j].shape[::-1]
        grid = np.mgrid[0:1:8j, 0:1:8j].reshape(2, -1).T * sizes[0]
        return Link.from_pixels(i, j, sizes, H, grid, cv2.perspectiveTransform(grid[None], H)[0])

    _require_within_limit(len(files))
    for file in sorted(files, key=lambda file: natural_key(file.name)):
        picture = _decoded(file, WORK_SIZE)
        if isinstance(picture, str):
            left_out[file.name] = picture
            continue
        j = len(photos)
        photos.append(Photo(file, picture.size))
        greys = {k: greys[k] for k in greys if k in (key, last, j - 1)}
        greys[j] = cv2.cvtColor(picture.pixels, cv2.COLOR_RGB2GRAY)
        # Trying the last frame that was linked steps over a spoilt one, and the one before starts a new chain.
        if found := next(filter(None, (link(i, j) for i in dict.fromkeys((key, last, j - 1)) if j)), None):
            links.append(found)
            key, last = j if np.abs(found.xy1 - found.xy0).max() > KEY_MOTION else found.first, j
    return Linked(photos, links, left_out)


def _unchanged_files(store: Store, names: set[str]) -> tuple[dict[str, ImageFile], dict[str, str]]:
    """Those of the named images that still have the bytes that were matched, and the reason for each other."""
    assert store.source is not None
    files = {file.name: file for file in list_images(store.source) if file.name in names}
    left_out = dict.fromkeys(names - set(files), f"no longer in {store.source}")
    for row in store.version.read(IMAGES, "name", "stamp", "content").dicts():
        file = files.get(row["name"])
        if file and file.stamp != row["stamp"] and not row["content"].startswith(content_hash(file.fetch()[0])):
            left_out[files.pop(file.name).name] = "changed since it was matched"
    return files, left_out


def _require_within_limit(count: int) -> None:
    if count > MAX_PHOTOS:
        raise InputError(f"a mosaic takes at most {MAX_PHOTOS:,} photos, and there are {count:,}")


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
    return Link.from_pixels(i, j, (photos[i].size, photos[j].size), fit.matrix, xy0[fit.inliers], xy1[fit.inliers])
