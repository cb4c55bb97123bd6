"""The triplets job's stages, in order."""

from typing import Any

import numpy as np

from geomtasks.io.store.evaluations import EVALUATIONS, SCORES
from geomtasks.io.store.learning_status import triplet_status, triplet_text
from geomtasks.io.store.photos import PHOTOS, SOURCES
from geomtasks.io.store.rows import Rows
from geomtasks.io.store.triplets import PLAN, TRIPLETS, Triplets
from geomtasks.jobs.job import Job
from geomtasks.jobs.triplets.inputs import TripletRun, list_photos, listing_update, read_inputs
from geomtasks.jobs.triplets.photos import read_photos, survey
from geomtasks.jobs.triplets.plan import made_from, plan_triplets, planned_rows
from geomtasks.jobs.triplets.write import find_damage, write_triplets
from geomtasks.settings.learning import TripletSettings

CLEAN_BYTES = 22_000
NOISY_BYTES = 33_000
"""Of a typical compressed triplet."""


def _pending(run: TripletRun) -> dict[str, Any]:
    inputs, plan = run.once(read_inputs), run.version.read(PLAN)
    photos = survey(run, Rows.merge([run.version.read(PHOTOS), listing_update(run)]))
    keys = np.array([*photos.ready, *(key for _, key in photos.pending)], np.int64)
    lacking = np.maximum((inputs.per_image or 0) - made_from(plan, keys), 0).sum()
    triplets = max(0, (inputs.count or planned_rows(plan) + int(lacking)) - len(Triplets(run.version)))
    recipe = inputs.recipe
    size = triplets * (NOISY_BYTES if recipe.degrades else CLEAN_BYTES)
    size += int(np.sum(keys < 0)) * recipe.width * recipe.height
    return {"images": len(photos.pending), "triplets": triplets, "bytes": size}


def _warm_up() -> None:
    import PIL.JpegImagePlugin  # noqa: F401

    import geomtasks.learning.triplets  # noqa: F401


run_triplets = Job(
    "triplets",
    TripletSettings,
    stages=(list_photos, read_photos, plan_triplets, write_triplets),
    summarise=lambda run: triplet_status(run.version),
    describe=triplet_text,
    pending=_pending,
    check=listing_update,
    results={"triplets": (SOURCES.name, PLAN.name, TRIPLETS, EVALUATIONS.name, SCORES)},
    warm_up=lambda settings: _warm_up,
    repair=find_damage,
)
