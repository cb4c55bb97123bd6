"""What a match run reads before it changes anything: the collection, and the file of pairs."""

from dataclasses import dataclass

from geomtasks.errors import InputError
from geomtasks.io.collection import ImageFile, list_images
from geomtasks.io.location import Location
from geomtasks.io.store.match_tables import FEATURES, IMAGES, SOURCE
from geomtasks.io.store.rows import Rows
from geomtasks.jobs.listing import checked_changes
from geomtasks.jobs.run import Run
from geomtasks.settings.match import PAIR_METHODS, MatchSettings

type MatchRun = Run[MatchSettings]

EXHAUSTIVE_LIMIT = 5000
"""Images. Their 12.5 million pairs take the driver a few gigabytes, and a core a day."""


@dataclass(frozen=True)
class Inputs:
    files: list[ImageFile]
    listed_pairs: list[tuple[str, str]]
    """From the file of pairs, if one was given."""


def read_inputs(run: MatchRun) -> Inputs:
    settings = run.settings
    source, masks = Location.parse(settings.images), Location(settings.masks) if settings.masks else None
    files = list_images(source, settings.include, settings.exclude, masks)
    run.inputs += [source, *([masks] if masks else [])]
    if settings.pairs == "exhaustive" and len(files) > EXHAUSTIVE_LIMIT:
        raise InputError(f"--pairs exhaustive takes {EXHAUSTIVE_LIMIT:,} images at most, not {len(files):,}: use auto")
    return Inputs(files, [] if settings.pairs in PAIR_METHODS else _listed_pairs(Location(settings.pairs), files))


def listing_update(run: MatchRun) -> Rows:
    """The changes to the store's list of images. Raises InputError for any input that is not right."""
    return checked_changes(run, IMAGES, run.once(read_inputs).files, FEATURES)


def list_collection(run: MatchRun) -> None:
    """Commit which images there are."""
    run.commit({IMAGES.name: listing_update(run)}, {SOURCE: Location.parse(run.settings.images).url})


def _listed_pairs(file: Location, images: list[ImageFile]) -> list[tuple[str, str]]:
    from geomtasks.io.pair_list import read_pairs

    try:
        data = file.read()
    except FileNotFoundError:
        raise InputError(f"--pairs takes {', '.join(PAIR_METHODS)} or a file, and there is no file {file}") from None
    return read_pairs(data, {image.name for image in images}, file.url)
