"""Each model's prediction and error on each triplet that it was last scored on, and the figures drawn from them."""

from typing import Any

import numpy as np

from geomtasks.errors import InputError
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


def block_keys(model: str, blocks: int) -> np.ndarray:
    return np.array([derive(model, block) for block in range(blocks)], np.int64)


def scores(version: Version) -> dict[str, dict[str, Any]]:
    """The figures of each model's latest evaluation, by name, unless a repair has dropped some of its blocks."""
    table, entries = version.read(EVALUATIONS, "segment"), version.records.get(SCORES, {})
    return {name: e["figures"] for name, e in entries.items() if table.has(block_keys(name, e["blocks"])).all()}


def read_scores(version: Version, model: str, blocks: int | None = None) -> dict[str, np.ndarray]:
    """COLUMNS for every triplet that a model was scored on. Give `blocks` only while its figures are not recorded."""
    if not blocks and model not in scores(version):
        raise InputError(f"{version.root} has no scores of {model}: run `geomtasks evaluate`")
    table = version.read(EVALUATIONS, "segment")
    keys = block_keys(model, blocks or version.records[SCORES][model]["blocks"])
    segments = [Segment(version.root, EVALUATIONS.name, id) for id in table["segment"][table.positions(keys)].tolist()]
    parts = version.root.map(lambda segment: segment.read(*COLUMNS), segments)
    return {column: np.concatenate([part[column] for part in parts]) for column in COLUMNS}
