"""What is done, pending and skipped in a store."""

from typing import Any

import numpy as np

from geomtasks.io.store import current, lease
from geomtasks.io.store.log import Version
from geomtasks.io.store.match_tables import IMAGES, KINDS, SETTINGS

LAST_RUN = "last_run/"
"""Followed by a job's name: the record of its latest run that did any work."""


def status(version: Version) -> dict[str, Any]:
    """The state of every job in the store, as JSON values."""
    writer = lease.live_writer(version)
    runs = {name.removeprefix(LAST_RUN): run for name, run in version.records.items() if name.startswith(LAST_RUN)}
    return {
        "store": version.root.url,
        **match_status(version),
        "last_runs": runs,
        "writer": lease.describe(writer) if writer else None,
    }


def match_status(version: Version) -> dict[str, Any]:
    listed = version.read(IMAGES, "id", "hashed", "present")
    processed = current.processed_images(version, "skipped")
    images, skipped = processed.take(processed["skipped"] == ""), processed.take(processed["skipped"] != "")
    skipped = skipped.take(np.argsort(skipped["name"]))
    selected = current.selected_pairs(version, images)
    kinds = current.tried_pairs(version, images, selected, "kind")["kind"]
    return {
        "images": len(images),
        "images_pending": int(np.sum(listed["present"] & ~(listed["hashed"] & processed.has(listed["id"])))),
        "skipped": [{"name": row["name"], "reason": row["skipped"]} for row in skipped.dicts()],
        "pairs_tried": len(kinds),
        "pairs_pending": len(selected) - len(kinds),
        "pairs_verified": int(np.count_nonzero(kinds)),
        "pairs_planar": int(np.sum(kinds == KINDS.index("planar"))),
        "settings": dict(version.records.get(SETTINGS, {})),
    }
