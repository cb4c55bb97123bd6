"""The match job's state, in words."""

from collections.abc import Mapping
from typing import Any

NAMED_SKIPS = 10


def match_text(state: Mapping[str, Any]) -> str:
    skipped = state["skipped"]
    lines = [
        f"images: {state['images']:,} decoded, {len(skipped):,} skipped, {state['images_pending']:,} pending",
        *(f"  skipped {image['name']}: {image['reason']}" for image in skipped[:NAMED_SKIPS]),
        *([f"  and {len(skipped) - NAMED_SKIPS:,} more, which --json lists"] if len(skipped) > NAMED_SKIPS else []),
        f"pairs: {state['pairs_verified']:,} verified ({state['pairs_planar']:,} planar) "
        f"of {state['pairs_tried']:,} tried, {state['pairs_pending']:,} pending",
    ]
    return "\n".join(lines)
