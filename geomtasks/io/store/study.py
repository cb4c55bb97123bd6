"""The parameter study's table."""

import os
from typing import TYPE_CHECKING

import numpy as np

from geomtasks.io.location import Location
from geomtasks.io.store import current
from geomtasks.io.store.log import Version, open_version
from geomtasks.io.store.rows import TEXT, Rows, Table

if TYPE_CHECKING:
    import pandas as pd

_SHOWN = {
    "method": TEXT,  # "textbook", or "tuned" for `estimate`, which has only a threshold.
    "iterations": np.int64,
    "threshold": np.float64,
    "sample_size": np.int64,
    "normalisation": np.float64,
    "seed": np.int64,
    "matches": np.int64,
    "inliers": np.int64,
    "error": np.float64,
    "check_error": np.float64,
    "seconds": np.float64,
}
STUDY = Table("study", {"pair": np.int64, "result": np.int64, "checks": np.int64, **_SHOWN})
"""One row for each pair and combination of settings. `result` and `checks` are checksums of what it was run on."""


def verified_pairs(version: Version) -> tuple[Rows, Rows]:
    """The decoded images, and their verified pairs with each one's names and the checksum of its `result`."""
    images = current.decoded_images(version)
    pairs = current.judged_pairs(version, images, current.selected_pairs(version, images))
    pairs = pairs.take(pairs["verified"])
    name0, name1 = (images["name"][images.positions(pairs[end])] for end in ("image0", "image1"))
    return images, pairs.assign(name0=name0, name1=name1, result=pairs["features"] + pairs["inliers"][:, 2])


def current_rows(version: Version) -> Rows:
    """The rows of STUDY whose pairs are still as they were, with the names `image0` and `image1`."""
    rows, (_, pairs) = version.read(STUDY), verified_pairs(version)
    rows = rows.take(pairs.has(rows["pair"]))
    pairs = pairs.take(pairs.positions(rows["pair"]))
    return rows.assign(image0=pairs["name0"], image1=pairs["name1"]).take(rows["result"] == pairs["result"])


def read_study(store: str | os.PathLike[str]) -> pd.DataFrame:
    """Every trial of the parameter study that a store holds, by pair and settings.

    `error` and `check_error` are median Sampson distances in pixels: of the pair's stored inliers, and of its check
    points. They are NaN when the trial found no model, or the pair has no check points.
    """
    import pandas as pd

    rows, names = current_rows(open_version(Location.parse(store))), ["image0", "image1", *_SHOWN]
    columns = {name: rows[name].tolist() if rows[name].dtype == TEXT else rows[name] for name in names}
    return pd.DataFrame(columns).sort_values(names[: names.index("matches")], ignore_index=True)
