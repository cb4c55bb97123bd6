"""Output files that appear whole or not at all, and replace nothing unasked."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import geomtasks
from geomtasks.errors import InputError, StorageError
from geomtasks.io.location import UNFINISHED, Location
from geomtasks.io.store.match_status import match_status
from geomtasks.io.store.reader import Store

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Exported:
    """What an export wrote."""

    files: list[str]
    images: int
    pairs: int
    """How many verified pairs."""
    warnings: list[str] = field(default_factory=list)


def open_matched(store: Store | str | os.PathLike[str]) -> tuple[Store, pd.DataFrame]:
    """The store and its `images()`, which must not be empty."""
    store = store if isinstance(store, Store) else geomtasks.open(store)
    images = store.images()
    if images.empty:
        raise InputError(f"{store.version.root} has no matched images: run geomtasks match first")
    return store, images


def unfinished(store: Store) -> list[str]:
    """A warning, if the match job has work pending."""
    state = match_status(store.version)
    images, pairs = state["images_pending"], state["pairs_pending"]
    text = f"{images:,} images and {pairs:,} pairs are pending, and are left out: run geomtasks match to finish them"
    return [text] if images or pairs else []


@contextmanager
def new_files(*targets: Location, overwrite: bool) -> Iterator[list[Path]]:
    """A scratch path for each target, all of one folder. They move into place if the block succeeds."""
    _require_free(targets, overwrite)
    with ExitStack() as stack:
        try:
            # A rename works only within one file system, so the scratch folder goes as near as one exists.
            near = next(p for p in Path(targets[0].url).parents if p.exists()) if targets[0].is_local else None
            scratch = Path(tempfile.mkdtemp(prefix=UNFINISHED, dir=near))
            stack.callback(shutil.rmtree, scratch, ignore_errors=True)
            paths = [scratch / target.url.rpartition("/")[2] for target in targets]
            yield paths
            _require_free(targets, overwrite)
            for path in paths:
                with path.open("rb+") as file:
                    os.fsync(file.fileno())
            for path, target in zip(paths, targets, strict=True):
                if target.is_local:
                    Path(target.url).parent.mkdir(parents=True, exist_ok=True)
                    path.replace(target.url)
                else:
                    target.upload(path)
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno else error
            raise StorageError(f"cannot write {', '.join(map(str, targets))}: {cause}") from error


def _require_free(targets: tuple[Location, ...], overwrite: bool) -> None:
    for target in targets:
        if target.is_local and os.path.isdir(target.url):
            raise InputError(f"{target} is a folder: give the name of a file")
        if target.is_local and (blocker := next(filter(Path.is_file, Path(target.url).parents), None)):
            raise InputError(f"{blocker} is a file, where a folder is needed")
        if not overwrite and target.exists():
            raise InputError(f"{target} already exists: give another name, or --overwrite to replace it")
