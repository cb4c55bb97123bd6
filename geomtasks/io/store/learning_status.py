"""What the triplets, train and evaluate jobs have put in a store."""

from typing import Any

from geomtasks.io.store.evaluations import scores
from geomtasks.io.store.log import Version
from geomtasks.io.store.models import checkpoints
from geomtasks.io.store.photos import skipped_photos
from geomtasks.io.store.triplets import Triplets


def triplet_status(version: Version) -> dict[str, Any]:
    triplets = Triplets(version)
    return {
        "triplets": len(triplets),
        "photos": len(triplets.photos),
        "photos_held_out": len(triplets.split()[1]),
        "photos_skipped": skipped_photos(version),
    }


def learning_status(version: Version) -> dict[str, Any]:
    """JSON values: `triplet_status`, each training run under `runs`, and each model's figures under `scores`."""
    runs = {name: checkpoint.summary() for name, checkpoint in checkpoints(version).items()}
    return {**triplet_status(version), "runs": runs, "scores": scores(version)}
