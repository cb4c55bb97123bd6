"""The store's Zarr groups: the root that marks it as ours, and groups whose attributes carry their own checksum."""

import json
import zlib
from contextlib import suppress
from typing import Any

from geomtasks.errors import DamagedStoreError, InputError
from geomtasks.io.location import UNFINISHED, Location

FORMAT = 1
METADATA = "zarr.json"
LOG = "log"
SEGMENT_FOLDERS = ("index", "features", "pairs", "sources", "models", "evaluations")
_LITTER = (UNFINISHED, ".DS_Store", "Thumbs.db", "desktop.ini", "lost+found")
"""What a folder may hold and still be empty."""


def group(attributes: dict[str, Any]) -> bytes:
    """The `zarr.json` of a group."""
    return json.dumps({"zarr_format": 3, "node_type": "group", "attributes": attributes}, allow_nan=False).encode()


def seal(attributes: dict[str, Any]) -> bytes:
    """The `zarr.json` of a group whose attributes end with their checksum."""
    return group({**attributes, "checksum": _checksum(attributes)})


def read_sealed(folder: Location) -> dict[str, Any]:
    """The attributes that `seal` wrote. Raises DamagedStoreError."""
    with suppress(FileNotFoundError, ValueError, KeyError, TypeError, AttributeError):
        attributes = json.loads((folder / METADATA).read())["attributes"]
        if attributes.pop("checksum") == _checksum(attributes):
            return attributes
    raise DamagedStoreError(str(folder / METADATA))


def is_store(root: Location) -> bool:
    """True for a store that this release reads, and False for an empty or missing folder. Anything else raises."""
    try:
        found = int(json.loads((root / METADATA).read())["attributes"]["geomtasks_format"])
    except FileNotFoundError, ValueError, KeyError, TypeError:
        names = [name for name in root.children() if not name.startswith(_LITTER)]
        if {LOG, "index", "features", "pairs"} <= set(names):
            raise DamagedStoreError(str(root / METADATA)) from None
        if names:
            raise InputError(f"{root} is not a geomtasks store: it holds other files, such as {names[0]}") from None
        return False
    if found > FORMAT:
        raise InputError(f"{root} has store format {found}, and this geomtasks reads up to {FORMAT}: upgrade it")
    return True


def write_groups(root: Location) -> None:
    """Create the hierarchy. The root goes first, so that a folder left half made is known as ours."""
    (root / METADATA).write(group({"geomtasks_format": FORMAT}))
    root.map(lambda folder: (root / folder / METADATA).write(group({})), (LOG, *SEGMENT_FOLDERS))


def _checksum(attributes: dict[str, Any]) -> int:
    return zlib.crc32(json.dumps(attributes).encode())
