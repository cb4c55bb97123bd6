"""Each model's prediction and error on each triplet that it was last scored on, and the figures drawn from them."""

from typing import Any

import numpy as np

from geomtasks.io.store.log import Version
from geomtasks.io.store.rows import Table
from geomtasks.io.store.segments import Segment
from geomtasks.seeds import derive

EVALUATIONS = Table("evaluations", {"inputs": np.int64, "seconds": np.float64, "segment": np.int64})
"""One row for each block of a model's scores. `inputs` stands for the weights and the triplets that were scored."""
SCORES = "scores"
"""The record of each model's `figures`, and its count of `blocks`."""
COLUMNS = ("triplet", "predicted", "error", "failed")
"""A block's arrays: rows of the triplet arrays, (N, 4, 2) offsets, mean corner errors, and where no model was found."""


def block_key(model: str, block: int) -> int:
    return derive(model, block)


def scores(version: Version) -> dict[str, dict[str, Any]]:
    """The figures of each model's latest evaluation, by name."""
    return {name: entry["figures"] for name, entry in version.records.get(SCORES, {}).items()}


def read_scores(version: Version, model: str, blocks: int | None = None) -> dict[str, np.ndarray]:
    """COLUMNS for every triplet that a model was scored on."""
    table = version.read(EVALUATIONS, "segment")
    keys = np.array([block_key(model, k) for k in range(blocks or version.records[SCORES][model]["blocks"])])
    segments = [Segment(version.root, EVALUATIONS.name, id) for id in table["segment"][table.positions(keys)].tolist()]
    parts = version.root.map(lambda segment: segment.read(*COLUMNS), segments)
    return {column: np.concatenate([part[column] for part in parts]) for column in COLUMNS}
