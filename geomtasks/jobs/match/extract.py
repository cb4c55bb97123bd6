"""The stage that takes each image from its bytes to stored features, in one download."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from geomtasks.errors import InputError, StorageError, UnreadableImageError
from geomtasks.io.collection import ImageFile, content_hash, fetch_all
from geomtasks.io.images import Picture, decode
from geomtasks.io.location import Location
from geomtasks.io.store import match_tables as tables
from geomtasks.io.store.current import processed_images
from geomtasks.io.store.listing import hashed_row, name_key
from geomtasks.io.store.match_tables import FEATURES, IMAGES
from geomtasks.io.store.ragged import write_items
from geomtasks.io.store.rows import Rows
from geomtasks.jobs.fan_out import Work
from geomtasks.jobs.match.inputs import MatchRun, read_inputs
from geomtasks.jobs.run import Changes, merge_changes
from geomtasks.settings.match import MatchSettings

CRASHED = "it crashed its worker twice"
BATCH_KEYPOINTS = 1 << 20
"""Most keypoints that a task holds: 150 MB."""


@dataclass(frozen=True)
class Pending:
    file: ImageFile
    done_id: int
    """The id under which it has features already, or 0. If its bytes turn out the same, they are kept."""


def extract_features(run: MatchRun) -> None:
    """Find the features of each image that is new or changed."""
    pending = pending_images(run, run.version.read(IMAGES, "id", "hashed"))
    work = Work(
        "extract",
        "images",
        len(pending),
        lambda span: partial(_extract_batch, run.root, run.settings, pending[span]),
        seconds_each=0.1,
        largest=min(512, BATCH_KEYPOINTS // run.settings.max_features),
        on_crash=lambda span: partial(_extract_batch, run.root, run.settings, pending[span], crashed=True),
    )
    for done in run.fan_out(work):
        run.commit(merge_changes([changes for _, (changes, _) in done]))
        run.problems += [failure for _, (_, failures) in done for failure in failures]

    images = processed_images(run.version, "skipped")
    if len(images) and np.all(images["skipped"] != "") and not run.problems:
        first = images.take(np.argsort(images["name"])[:1]).dicts()[0]
        raise InputError(f"no image in {run.settings.images} can be decoded; {first['name']}: {first['skipped']}")


def pending_images(run: MatchRun, listing: Rows) -> list[Pending]:
    """The files that must be read, given an up-to-date `listing`."""
    files = run.once(read_inputs).files
    listed = listing.take(listing.positions(np.array([name_key(file.name) for file in files])))
    done = run.version.read(FEATURES, "skipped")
    if run.settings.verify:  # The crash may have been the machine's fault, such as too little memory.
        done = done.take(done["skipped"] != CRASHED)
    done_ids = np.where(done.has(listed["id"]), listed["id"], 0)
    return [Pending(files[k], int(done_ids[k])) for k in np.flatnonzero(~listed["hashed"] | (done_ids == 0))]


def _extract_batch(
    root: Location, settings: MatchSettings, batch: Sequence[Pending], crashed: bool = False
) -> tuple[Changes, list[str]]:
    """The rows to commit, and why some files could not be fetched."""
    listed, items, failures = [], [], []
    for pending, (file, fetched) in zip(batch, fetch_all([pending.file for pending in batch]), strict=True):
        if isinstance(fetched, StorageError):
            failures.append(str(fetched))
            continue
        listed.append(hashed_row(file, content_hash(*fetched)))
        if (id := listed[-1]["id"]) != pending.done_id:
            try:
                items.append(tables.skipped_item(id, CRASHED) if crashed else _features_item(id, *fetched, settings))
            except UnreadableImageError as reason:
                items.append(tables.skipped_item(id, str(reason)))
    features = write_items(root, FEATURES, tables.feature_fields(settings.features), items)
    return {IMAGES.name: IMAGES.rows(listed), FEATURES.name: features}, failures


def _features_item(id: int, image: bytes, mask: bytes | None, settings: MatchSettings) -> dict[str, Any]:
    from geomtasks.features.extraction import extract
    from geomtasks.features.retrieval import signature

    picture = decode(image, settings.max_size)
    features = extract(
        picture.pixels,
        features=settings.features,
        max_features=settings.max_features,
        max_size=settings.max_size,
        mask=picture.opaque if mask is None else _allowed(picture, mask),
        size=picture.size,
    )
    return tables.features_item(id, features, signature(features), picture.metadata)


def _allowed(picture: Picture, mask_file: bytes) -> np.ndarray:
    """Where the picture is opaque and its mask is neither black nor transparent."""
    import cv2

    try:
        mask = decode(mask_file)
    except UnreadableImageError as reason:
        raise UnreadableImageError(f"its mask cannot be read: {reason}") from None
    (width, height), (mask_width, mask_height) = picture.size, mask.size
    if abs(mask_width * height - mask_height * width) > max(width, height):  # More than a pixel of the mask.
        raise UnreadableImageError(f"its mask is {mask_width}×{mask_height}, and it is {width}×{height} when upright")
    white = (mask.pixels > 0) & (True if mask.opaque is None else mask.opaque)
    allowed = cv2.resize(white * np.uint8(255), picture.pixels.shape[::-1], interpolation=cv2.INTER_AREA) == 255
    return allowed if picture.opaque is None else allowed & picture.opaque
