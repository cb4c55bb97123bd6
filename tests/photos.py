"""Small collections of real photos, and triplets from them, for the tests of learning."""

from functools import cache

import cv2
import numpy as np
import skimage.data
import zarr

from geomtasks.learning.recipe import Recipe
from geomtasks.learning.streams import triplet_streams
from geomtasks.learning.triplets import make_triplets, resize

NAMES = ("astronaut", "coffee", "chelsea", "camera", "coins", "rocket")
FAULTS = {"blur": 5, "gain": 0.3, "bias": 20, "occlusion": 32, "noise": 8}


@cache
def photo(name, width=320, height=240):
    pixels = getattr(skimage.data, name)()
    return resize(pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), width, height)


def write_photos(folder, names=NAMES):
    folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        cv2.imwrite(str(folder / f"{name}.png"), photo(name))
    return folder


def triplets(count, recipe=None, pixels=None):
    """Patches and offsets from each of the photos in turn."""
    recipe, which = recipe or Recipe(), np.arange(count) % len(NAMES)
    photos = np.stack([photo(name, recipe.width, recipe.height) for name in NAMES])
    streams = triplet_streams(0, which, np.arange(count))
    return make_triplets(pixels.put(photos) if pixels else photos, which, streams, recipe, pixels)


def arrays(store):
    """The patches, offsets and photo keys of a store, as plain Zarr reads them."""
    group = zarr.open_group(str(store), mode="r")
    return [group[f"triplets/{name}"][:] for name in ("patches", "offsets", "photo")]


def same(first, second):
    return all(np.array_equal(a, b) for a, b in zip(first, second, strict=True))
