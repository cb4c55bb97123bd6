"""What a match run would do, for a dry run."""

from typing import Any

from geomtasks.io.store.match_status import match_status
from geomtasks.io.store.match_tables import IMAGES, feature_fields
from geomtasks.io.store.rows import Rows
from geomtasks.jobs.match.extract import pending_images
from geomtasks.jobs.match.inputs import MatchRun, listing_update, read_inputs
from geomtasks.jobs.match.selection import AUTO_EXHAUSTIVE, METHOD

PAIR_BYTES_PER_KEYPOINT = 1.5
"""Matches and inliers of a typical tried pair."""


def pending_work(run: MatchRun) -> dict[str, Any]:
    """Images to read, and an estimate of the pairs to match and the bytes to store. No image is opened."""
    settings, inputs = run.settings, run.once(read_inputs)
    changes = listing_update(run)
    images = len(pending_images(run, Rows.merge([run.version.read(IMAGES), changes])))
    total, state = len(inputs.files), match_status(run.version)

    def pairs_among(count: int) -> int:
        every = count * (count - 1) // 2
        if settings.pairs == "exhaustive" or (settings.pairs == "auto" and total <= AUTO_EXHAUSTIVE):
            return every
        return len(inputs.listed_pairs) * count // total or min(every, count * settings.neighbours)

    if run.version.records.get(METHOD, [])[:2] == [settings.pairs, settings.neighbours] and state["pairs_tried"]:
        pairs = pairs_among(total) - pairs_among(total - images) + state["pairs_pending"]
    else:
        pairs = max(0, pairs_among(total - len(state["skipped"])) - state["pairs_tried"])
    keypoint_bytes = sum(field.row_bytes for field in feature_fields(settings.features)[:2])
    return {
        "images": images,
        "images_removed": int((~changes["present"]).sum()),
        "pairs": pairs,
        "bytes": int(settings.max_features * (images * keypoint_bytes + pairs * PAIR_BYTES_PER_KEYPOINT)),
    }
