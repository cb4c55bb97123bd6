"""The photos that triplets are cut from: their listing, and a grey copy of each at the recipe's size."""

import numpy as np

from geomtasks.io.location import Location
from geomtasks.io.store.listing import listing_table
from geomtasks.io.store.log import Version
from geomtasks.io.store.ragged import SPAN, Field
from geomtasks.io.store.rows import TEXT, Rows, Table
from geomtasks.learning.recipe import Recipe, photo_key

PHOTOS = listing_table("photos")
SOURCES = Table("sources", {"name": TEXT, "skipped": TEXT, "segment": np.int64, "pixels": SPAN})
"""Keyed by `photo_key`, so copies of one file are one photo. `skipped` is empty, or why it has no pixels."""


def pixel_field(width: int) -> Field:
    return Field(SOURCES.name, "pixels", np.uint8, width)


def read_photos(root: Location, sources: Rows, recipe: Recipe) -> np.ndarray:
    """The (N, height, width) pixels of these rows of SOURCES."""
    return np.stack(pixel_field(recipe.width).read(root, sources))


def source_keys(listing: Rows) -> np.ndarray:
    """The key of each listed photo, or −1 if its bytes were never read."""
    return np.array([photo_key(content) if content else -1 for content in listing["content"].tolist()], np.int64)


def skipped_photos(version: Version) -> list[dict[str, str]]:
    """The `name` and `reason` of each photo of the collection that could not be decoded."""
    listing, sources = version.read(PHOTOS, "name", "content", "present"), version.read(SOURCES, "skipped")
    sources = sources.take(sources["skipped"] != "")
    at = sources.positions(source_keys(listing))
    found = listing["present"] & (at >= 0)
    pairs = zip(listing["name"][found].tolist(), sources["skipped"][at[found]].tolist(), strict=True)
    return [{"name": name, "reason": reason} for name, reason in sorted(pairs)]
