"""What a triplets run is asked for, checked before it changes anything."""

from dataclasses import dataclass

from geomtasks.errors import InputError
from geomtasks.io.collection import ImageFile, list_images
from geomtasks.io.location import Location
from geomtasks.io.store.photos import PHOTOS, SOURCES
from geomtasks.io.store.rows import Rows
from geomtasks.jobs.listing import checked_changes
from geomtasks.jobs.run import Run
from geomtasks.learning.recipe import Recipe
from geomtasks.seeds import derive
from geomtasks.settings.learning import MOST_TRIPLETS, PHOTO_SIZES, TripletSettings

type TripletRun = Run[TripletSettings]

AMOUNT = "triplet_amount"
"""The record of the latest `count` and `per_image`, for a run that gives neither."""


@dataclass(frozen=True)
class Inputs:
    files: list[ImageFile]
    """Shuffled by the seed and their names, so that the first few are a fair sample."""
    recipe: Recipe
    count: int | None
    per_image: int | None


def read_inputs(run: TripletRun) -> Inputs:
    settings = run.settings
    recipe = Recipe(
        *PHOTO_SIZES[settings.recipe],
        **settings.model_dump(include={"patch", "rho", "blur", "gain", "bias", "occlusion", "noise", "clean_share"}),
    )
    count, per_image = settings.count, settings.per_image
    if not (count or per_image):
        count, per_image = run.version.records.get(AMOUNT, (None, None))
    if not (count or per_image):
        raise InputError("say how many triplets to make, with --count N or --per-image N")
    source = Location.parse(settings.images)
    files = list_images(source, settings.include, settings.exclude)
    if per_image and per_image * len(files) > MOST_TRIPLETS:
        raise InputError(f"--per-image {per_image:,} of {len(files):,} images is over the limit of {MOST_TRIPLETS:,}")
    run.inputs.append(source)
    return Inputs(sorted(files, key=lambda file: derive(settings.seed, file.name)), recipe, count, per_image)


def listing_update(run: TripletRun) -> Rows:
    """The changes to the store's list of photos. Raises InputError for any input that is not right."""
    return checked_changes(run, PHOTOS, run.once(read_inputs).files, SOURCES)


def list_photos(run: TripletRun) -> None:
    """Commit which photos there are, and how many triplets are wanted."""
    inputs = run.once(read_inputs)
    run.commit({PHOTOS.name: listing_update(run)}, {AMOUNT: [inputs.count, inputs.per_image]})
