"""What the match job has put in a store, as JSON values and in words."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from geomtasks.io.store import current
from geomtasks.io.store.listing import skipped_lines
from geomtasks.io.store.log import Version
from geomtasks.io.store.match_tables import IMAGES, KINDS, SETTINGS


def match_status(version: Version) -> dict[str, Any]:
    listed = version.read(IMAGES, "id", "hashed", "present")
    processed = current.processed_images(version, "skipped")
    images, skipped = processed.take(processed["skipped"] == ""), processed.take(processed["skipped"] != "")
    skipped = skipped.take(np.argsort(skipped["name"]))
    selected = current.selected_pairs(version, images)
    pairs = current.judged_pairs(version, images, selected, "kind")
    return {
        "images": len(images),
        "images_pending": int(np.sum(listed["present"] & ~(listed["hashed"] & processed.has(listed["id"])))),
        "skipped": [{"name": row["name"], "reason": row["skipped"]} for row in skipped.dicts()],
        "pairs_tried": len(pairs),
        "pairs_pending": len(selected) - len(pairs),
        "pairs_verified": int(pairs["verified"].sum()),
        "pairs_planar": int(np.sum(pairs["kind"][pairs["verified"]] == KINDS.index("planar"))),
        "pairs_contradicted": int(pairs["contradicted"].sum()),
        "settings": dict(version.records.get(SETTINGS, {})),
    }


def match_text(state: Mapping[str, Any]) -> str:
    lines = [
        f"images: {state['images']:,} decoded, {len(state['skipped']):,} skipped, {state['images_pending']:,} pending",
        *skipped_lines(state["skipped"]),
        f"pairs: {state['pairs_verified']:,} verified ({state['pairs_planar']:,} planar) "
        f"of {state['pairs_tried']:,} tried, {state['pairs_pending']:,} pending",
    ]
    if count := state["pairs_contradicted"]:
        lines.append(f"  {count:,} more set aside as look-alikes, because third images contradict them")
    return "\n".join(lines)
