"""The stage that decodes each photo once, and stores it grey at the recipe's size."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from geomtasks.errors import GeomtasksError, InputError, StorageError, UnreadableImageError
from geomtasks.io.collection import ImageFile, content_hash, fetch_all
from geomtasks.io.images import decode
from geomtasks.io.location import Location
from geomtasks.io.store.listing import hashed_row, name_key
from geomtasks.io.store.photos import PHOTOS, SOURCES, pixel_field, skipped_photos, source_keys
from geomtasks.io.store.ragged import write_items
from geomtasks.io.store.rows import Rows
from geomtasks.io.store.triplets import PLAN
from geomtasks.jobs.fan_out import Work
from geomtasks.jobs.match.extract import CRASHED
from geomtasks.jobs.run import Changes, merge_changes
from geomtasks.jobs.triplets.inputs import TripletRun, read_inputs
from geomtasks.learning.recipe import Recipe, photo_key

BATCH_PIXELS = 1 << 25


@dataclass(frozen=True)
class Survey:
    """The photos that triplets may come from. A count smaller than the collection needs only the first few."""

    ready: np.ndarray
    """The keys of those that are stored, in the files' order."""
    pending: list[tuple[ImageFile, int]]
    """Those still to be read, each with the key that is already stored for it, or −1."""


def survey(run: TripletRun, listing: Rows) -> Survey:
    """Where the photos stand, given an up-to-date `listing`."""
    inputs = run.once(read_inputs)
    listed = listing.take(listing.positions(np.array([name_key(file.name) for file in inputs.files])))
    sources, keys = run.version.read(SOURCES, "skipped"), source_keys(listed)
    if run.settings.verify:  # The crash may have been the machine's fault.
        sources = sources.take(sources["skipped"] != CRASHED)
    stored = sources.has(keys)
    unread = ~(listed["hashed"] & stored)
    usable = np.zeros(len(keys), bool)
    usable[np.unique(np.where(unread, -1, keys), return_index=True)[1]] = True
    usable &= ~unread & np.isin(keys, sources["key"][sources["skipped"] == ""])
    needed = np.cumsum(usable | unread) <= (inputs.count or len(keys))
    needed |= np.isin(keys, run.version.read(PLAN, "photo")["photo"]) & ~stored  # Their copies were damaged.
    pending = [(inputs.files[k], int(keys[k]) if stored[k] else -1) for k in np.flatnonzero(unread & needed)]
    return Survey(keys[usable & needed], pending)


def read_photos(run: TripletRun) -> None:
    """Read each photo that is needed and is new or changed; then others, in place of any that could not be decoded."""
    tried: set[str] = set()
    while pending := [p for p in survey(run, run.version.read(PHOTOS)).pending if p[0].name not in tried]:
        tried.update(file.name for file, _ in pending)
        if failures := _read(run, pending):
            # Rows are planned for good, so planning without these photos would not give an unbroken run's result.
            others = f" (and {len(failures) - 1} more)" * (len(failures) > 1)
            raise GeomtasksError(f"{failures[0]}{others}; the next run tries again, or --exclude leaves it out")
    if not len(survey(run, run.version.read(PHOTOS)).ready):
        first = skipped_photos(run.version)[0]
        raise InputError(f"no image in {run.settings.images} can be decoded; {first['name']}: {first['reason']}")


def _read(run: TripletRun, pending: Sequence[tuple[ImageFile, int]]) -> list[str]:
    recipe, failures = run.once(read_inputs).recipe, []
    work = Work(
        "photos",
        "images",
        len(pending),
        lambda span: partial(_read_batch, run.root, recipe, pending[span]),
        seconds_each=0.01,
        largest=BATCH_PIXELS // (recipe.width * recipe.height),
        on_crash=lambda span: partial(_read_batch, run.root, recipe, pending[span], crashed=True),
    )
    for done in run.fan_out(work):
        run.commit(merge_changes([changes for _, (changes, _) in done]))
        failures += [failure for _, (_, failed) in done for failure in failed]
    return failures


def _read_batch(
    root: Location, recipe: Recipe, batch: Sequence[tuple[ImageFile, int]], crashed: bool = False
) -> tuple[Changes, list[str]]:
    """The rows to commit, and why some files could not be fetched."""
    from geomtasks.learning.triplets import resize

    listed, items, failures = [], [], []
    for (_, stored_key), (file, fetched) in zip(batch, fetch_all([file for file, _ in batch]), strict=True):
        if isinstance(fetched, StorageError):
            failures.append(str(fetched))
            continue
        listed.append(hashed_row(file, content_hash(fetched[0])))
        item = {"key": photo_key(listed[-1]["content"]), "name": file.name, "skipped": CRASHED * crashed}
        if item["key"] == stored_key:
            continue
        try:
            if not crashed:  # At twice the width, a portrait photo still has more columns than are kept.
                item["pixels"] = resize(decode(fetched[0], 2 * recipe.width).pixels, recipe.width, recipe.height)
        except UnreadableImageError as reason:
            item["skipped"] = str(reason)
        items.append(item)
    sources = write_items(root, SOURCES, [pixel_field(recipe.width)], items)
    return {PHOTOS.name: PHOTOS.rows(listed), SOURCES.name: sources}, failures
