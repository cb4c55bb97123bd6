"""A collection of images: which files it has, and their bytes."""

import hashlib
import os
import re
import time
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from geomtasks.errors import InputError, StorageError
from geomtasks.io.images import SUFFIXES
from geomtasks.io.location import BROKEN_LINK, Location

RETRY_SECONDS = (0.1, 1.0)
"""Pauses before the second and the third attempt at a download."""
DOWNLOADS_AHEAD = 4
_PRIVATE_FOLDERS = ("__MACOSX", "@eaDir", "#recycle")
"""Where archivers and file servers keep thumbnails and deleted files."""


type Fetched = tuple[bytes, bytes | None]


@dataclass(frozen=True, slots=True)
class ImageFile:
    """An image as it is listed."""

    name: str
    """Its path below the collection, with `/`."""
    stamp: str
    """Changes whenever the image's bytes, or its mask's, may have."""
    url: str
    mask_url: str | None = None

    def fetch(self) -> Fetched:
        """The image's bytes and its mask's. Raises StorageError when every attempt fails."""
        if BROKEN_LINK in self.stamp:
            raise StorageError(f"cannot read {self.url}: it{', or its mask,' * bool(self.mask_url)} is a broken link")
        return _download(self.url), _download(self.mask_url) if self.mask_url else None


def fetch_all(files: Sequence[ImageFile]) -> Iterator[tuple[ImageFile, Fetched | StorageError]]:
    """Each file in turn, with its bytes or the reason that they could not be had. The next few download meanwhile."""

    def fetch(file: ImageFile) -> Fetched | StorageError:
        try:
            return file.fetch()
        except StorageError as error:
            return error

    with ThreadPoolExecutor(DOWNLOADS_AHEAD) as pool:
        ahead = deque(pool.submit(fetch, file) for file in files[:DOWNLOADS_AHEAD])
        for k, file in enumerate(files):
            ahead.extend(pool.submit(fetch, later) for later in files[k + DOWNLOADS_AHEAD : k + DOWNLOADS_AHEAD + 1])
            yield file, ahead.popleft().result()


def content_hash(image: bytes, mask: bytes | None = None) -> str:
    """SHA-256 of the image's bytes, followed by that of its mask's."""
    return "+".join(hashlib.sha256(data).hexdigest() for data in (image, mask) if data is not None)


def list_images(
    source: Location, include: Sequence[str] = (), exclude: Sequence[str] = (), masks: Location | None = None
) -> list[ImageFile]:
    """The images below `source`, sorted by name. Raises InputError if there are none."""
    files = _files(source, "images")
    mask_files = _files(masks, "masks") if masks else {}
    inner_masks = f"{masks}/" if masks and masks != source else None
    images = []
    for path in sorted(filter(_is_image, files)):
        url = (source / path).url
        beside_its_image = masks == source and path.endswith(".png") and path.removesuffix(".png") in files
        is_mask = beside_its_image or (inner_masks and url.startswith(inner_masks))
        # A name that is not UTF-8 cannot be stored as it is, so its odd bytes are spelt out.
        name = os.fsencode(path).decode(errors="backslashreplace")
        if is_mask or _matches(name, exclude) or (any(include) and not _matches(name, include)):
            continue
        mask = next((m for m in (f"{path}.png", f"{os.path.splitext(path)[0]}.png") if m in mask_files), None)
        if masks and mask and (masks / mask).url != url:
            images.append(ImageFile(name, f"{files[path]}+{mask_files[mask]}", url, (masks / mask).url))
        else:
            images.append(ImageFile(name, files[path], url))
    if not images:
        filtered = " that pass --include and --exclude" if any([*include, *exclude]) else ""
        raise InputError(f"there are no images in {source}{filtered}")
    if masks and not any(image.mask_url for image in images):
        raise InputError(f"no image has a mask in {masks}: the mask of {images[0].name} is {images[0].name}.png")
    return images


def natural_key(name: str) -> tuple[list[str | int], str]:
    """Sorts names as people number them: `9.jpg` before `10.jpg`."""
    return [int(part) if k % 2 else part for k, part in enumerate(re.split(r"([0-9]+)", name.casefold()))], name


def _files(folder: Location, holding: str) -> dict[str, str]:
    try:
        return folder.files()
    except FileNotFoundError:
        raise InputError(f"the folder of {holding} does not exist: {folder}") from None


def _is_image(path: str) -> bool:
    hidden = any(part.startswith(".") or part in _PRIVATE_FOLDERS for part in path.split("/"))
    return not hidden and os.path.splitext(path)[1].lower() in SUFFIXES


def _matches(name: str, patterns: Sequence[str]) -> bool:
    """Whether a pattern matches, in any case, the name, one of its folders, or one part of it."""
    if not patterns:
        return False
    path = PurePosixPath(name.lower())
    forms = {str(path), *map(str, path.parents[:-1]), *path.parts}
    cleaned = (pattern.lower().removeprefix("./").rstrip("/") for pattern in patterns)
    return any(
        pattern in forms or any(fnmatchcase(form, p) for form in forms for p in (pattern, pattern.replace("**/", "")))
        for pattern in cleaned
    )


def _download(url: str) -> bytes:
    for pause in RETRY_SECONDS:
        try:
            return Location(url).read()
        except StorageError, FileNotFoundError:
            time.sleep(pause)
    try:
        return Location(url).read()
    except FileNotFoundError:
        raise StorageError(f"cannot read {url}: it has gone since it was listed") from None
