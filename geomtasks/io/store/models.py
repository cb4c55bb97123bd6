"""Named training runs. A checkpoint is a segment that holds all of a run so far; its tensors are in safetensors."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import partial
from typing import Any

import numpy as np

from geomtasks.errors import InputError
from geomtasks.io.location import Location
from geomtasks.io.store.log import Version
from geomtasks.io.store.rows import TEXT, Rows, Table
from geomtasks.io.store.segments import Segment
from geomtasks.learning.schedules import Kind
from geomtasks.seeds import derive
from geomtasks.settings.learning import SHIPPED

MODELS = Table("models", {"name": TEXT, "lineage": np.int64, "kind": TEXT, "step": np.int64, "segment": np.int64})
"""The latest two checkpoints of each run, so that one is left if the other is damaged."""
TRAIN_SETTINGS = "settings/train/"
"""Followed by a run's name: the record of its settings."""
RUN = "run/"
"""Followed by a run's name: the record of its lineage. Checkpoints of another lineage are from before a recompute."""


@dataclass(frozen=True)
class State:
    """The arrays of a checkpoint."""

    weights: np.ndarray = field(default_factory=partial(np.empty, 0, np.uint8))
    """The bytes of a safetensors file."""
    optimiser: np.ndarray = field(default_factory=partial(np.empty, 0, np.uint8))
    """Likewise."""
    trained_on: np.ndarray = field(default_factory=partial(np.empty, 0, np.int64))
    """The sorted keys of every photo that the weights have seen."""
    loss: np.ndarray = field(default_factory=partial(np.empty, 0, np.float32))
    """Of each step."""
    validation: np.ndarray = field(default_factory=partial(np.empty, 0, np.float64))
    """(K, 2): steps, and the MACE then on held-out photos."""
    confidence_rows: np.ndarray = field(default_factory=partial(np.empty, 0, np.int64))
    """For a classification network, a few triplets."""
    confidence: np.ndarray = field(default_factory=partial(np.empty, 0, np.float32))
    """(K, 4, 21, 21): its confidence maps for those."""


@dataclass(frozen=True)
class Checkpoint:
    name: str
    kind: Kind
    step: int
    segment: Segment
    key: int
    """Of its row."""

    def read(self, *names: str) -> dict[str, np.ndarray]:
        """The named arrays of its State."""
        return self.segment.read(*names)

    def state(self) -> State:
        return State(**self.read(*(array.name for array in fields(State))))

    def summary(self) -> dict[str, Any]:
        attributes = self.segment.attributes
        return {"model": self.kind, "steps": self.step, **{k: attributes[k] for k in ("loss", "validation_mace")}}


def checkpoints(version: Version) -> dict[str, Checkpoint]:
    """The latest checkpoint of each run, by name."""
    latest = {}
    for row in sorted(version.read(MODELS).dicts(), key=lambda row: (row["name"], row["step"])):
        if row["lineage"] == version.records.get(RUN + row["name"]):
            segment = Segment(version.root, MODELS.name, row["segment"])
            latest[row["name"]] = Checkpoint(row["name"], row["kind"], row["step"], segment, row["key"])
    return latest


def find_model(runs: Mapping[str, Checkpoint], name: str, others: tuple[str, ...] = ()) -> Checkpoint | None:
    """The run of this name, or None for the shipped model, which is also `iterative` unless a run has that name."""
    if name not in (*runs, SHIPPED, "iterative"):
        raise InputError(f"there is no model named {name}; there are {', '.join([*runs, SHIPPED, *others])}")
    return runs.get(name)


def write_checkpoint(root: Location, state: State, reach: float) -> int:
    """Write a checkpoint's segment, and return its id."""
    attributes = {
        "reach": reach,
        "loss": float(state.loss[-100:].mean()),
        "validation_mace": float(state.validation[-1, 1]) if len(state.validation) else None,
    }
    return Segment.write(root, MODELS.name, vars(state), attributes).id


def checkpoint_row(version: Version, name: str, kind: Kind, step: int, segment: int) -> Rows:
    """The row that makes a written segment the run's latest checkpoint, in place of the one before the last."""
    last = checkpoints(version).get(name)
    key = derive(name, int(last is not None and last.key == derive(name, 0)))
    lineage = version.records[RUN + name]
    return MODELS.rows([{"key": key, "name": name, "lineage": lineage, "kind": kind, "step": step, "segment": segment}])
