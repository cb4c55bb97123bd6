"""Stable 64-bit numbers from names, so that no result depends on workers, batches or order."""

import hashlib
import json


def derive(*parts: str | int) -> int:
    """A number in [0, 2⁶³) that depends on `parts` alone: the seed of an item's random stream, or its key."""
    digest = hashlib.sha256(json.dumps(parts).encode()).digest()
    return int.from_bytes(digest[:8], "little") >> 1
