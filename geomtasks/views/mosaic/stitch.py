"""A mosaic of a folder, a store or a run of video frames."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import cv2
import numpy as np
from numpy.typing import NDArray

from geomtasks.errors import InputError
from geomtasks.io.collection import list_images
from geomtasks.io.exports.output import new_files
from geomtasks.io.location import Location
from geomtasks.io.store.groups import METADATA
from geomtasks.views.mosaic import sources
from geomtasks.views.mosaic.align import align
from geomtasks.views.mosaic.canvas import Canvas
from geomtasks.views.mosaic.compose import compose
from geomtasks.views.mosaic.links import largest_group

PROJECTIONS = ("auto", "plane", "cylinder", "sphere")
LARGEST_SIZE = 16_383
"""Pixels on a side. WebP can hold no more, and a square mosaic this large takes about 5 GB to blend."""
SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".webp")


@dataclass(frozen=True)
class Mosaic:
    pixels: NDArray[np.uint8]
    """(H, W, 3) RGB."""
    covered: NDArray[np.bool_]
    """(H, W) where there is a photo. The rest is black."""
    projection: str
    used: list[str]
    left_out: dict[str, str]
    """The reason for each other image."""


def mosaic(
    images: str | os.PathLike[str],
    out: str | os.PathLike[str] | None = None,
    *,
    projection: Literal["auto", "plane", "cylinder", "sphere"] = "auto",
    max_size: int = 10_000,
    model: str | None = None,
    model_store: str | None = None,
    overwrite: bool = False,
) -> Mosaic:
    """Join the largest connected group of photos in `images`, a folder or a store, and write it to `out` if given.

    The result has the photos' own resolution, up to `max_size` pixels on a side. With a `model`, the images are video
    frames, and that network aligns them: `shipped`, or a training run in `model_store`.
    """
    if projection not in PROJECTIONS:
        raise InputError(f"projection must be one of {', '.join(PROJECTIONS)}, not {projection}")
    if not 16 <= max_size <= LARGEST_SIZE:
        raise InputError(f"the mosaic's size must be from 16 to {LARGEST_SIZE:,} pixels, not {max_size}")
    if model_store and not model:
        raise InputError("a store of models was given, but no model: name one of its training runs")
    if out is None:
        return _stitch(_link(Location.parse(images), None, model, model_store), projection, max_size)
    target = Location.parse(out)
    if not target.url.lower().endswith(SUFFIXES):
        raise InputError(f"the mosaic's name must end in one of {', '.join(SUFFIXES)}")
    with new_files(target, overwrite=overwrite) as (path,):
        result = _stitch(_link(Location.parse(images), target, model, model_store), projection, max_size)
        _save(result, path)
    return result


def _link(images: Location, target: Location | None, model: str | None, model_store: str | None) -> sources.Linked:
    if (images / METADATA).exists():
        if model:
            raise InputError("a model chains the frames in a folder, and not a store")
        return sources.link_store(images)
    listed = list_images(images)
    files = [file for file in listed if Location(file.url) != target]
    linked = sources.link_frames(files, model, model_store) if model else sources.link_folder(files)
    if model and not linked.links and len(linked.photos) > 1:
        raise InputError("the model aligns no frame with the next: for photos that are far apart, leave out --model")
    linked.left_out.update({file.name: "it is the output, and was replaced" for file in set(listed) - set(files)})
    return linked


def _stitch(linked: sources.Linked, projection: str, max_size: int) -> Mosaic:
    if not linked.links:
        raise InputError(f"no two photos overlap: {len(linked.photos)} were read, and {len(linked.left_out)} not")
    members, links = largest_group(len(linked.photos), linked.links)
    photos = [linked.photos[k] for k in members]
    M, projection = align(photos, links, projection)
    pixels, covered = compose(photos, M, Canvas.around(photos, M, projection, max_size))

    left_out = dict(linked.left_out)
    in_a_group = {end for link in linked.links for end in (link.first, link.second)}
    for k in set(range(len(linked.photos))) - set(members):
        left_out[linked.photos[k].file.name] = "in a separate group" if k in in_a_group else "overlaps no other photo"
    return Mosaic(pixels, covered, projection, [photo.file.name for photo in photos], dict(sorted(left_out.items())))


def _save(result: Mosaic, path: Path) -> None:
    """What no photo covers is transparent, in the formats that allow it."""
    suffix, pixels = path.suffix.lower(), cv2.cvtColor(result.pixels, cv2.COLOR_RGB2BGR)
    if suffix not in (".jpg", ".jpeg"):
        pixels = np.dstack([pixels, result.covered * np.uint8(255)])
    path.write_bytes(cv2.imencode(suffix, pixels)[1].data)
