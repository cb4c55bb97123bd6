"""Scoring one model on one block of triplets, on a worker."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from geomtasks.io.location import Location
from geomtasks.io.store.evaluations import EVALUATIONS
from geomtasks.io.store.models import Checkpoint
from geomtasks.io.store.segments import Segment
from geomtasks.io.store.triplets import read_triplets
from geomtasks.jobs.run import Changes
from geomtasks.learning.corners import corner_error
from geomtasks.settings.learning import BASELINES

type Predictor = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
"""From patches to offsets, and where there was no model."""


@dataclass(frozen=True)
class Model:
    name: str
    checkpoint: Checkpoint | None
    """None for a baseline, and for the shipped model."""
    trained_on: np.ndarray
    identity: int
    """Changes whenever its predictions may."""

    @property
    def is_baseline(self) -> bool:
        return self.name in BASELINES


@dataclass(frozen=True)
class Block:
    key: int
    inputs: int
    rows: np.ndarray


def score_blocks(root: Location, model: Model, reach: float, blocks: Sequence[Block], device: str = "cpu") -> Changes:
    """Write each block's scores, and return the rows to commit. Only the prediction itself is timed."""
    predictor = _predictor(model, reach, device)
    rows: list[dict[str, float]] = []
    for block in blocks:
        patches, truth = read_triplets(root, block.rows)
        if not rows:
            predictor(patches[:1])  # The first call loads kernels.
        started = time.perf_counter()
        predicted, failed = predictor(patches)
        seconds = time.perf_counter() - started
        arrays = {
            "triplet": block.rows,
            "predicted": predicted,
            "error": corner_error(predicted, truth),
            "failed": failed,
        }
        segment = Segment.write(root, EVALUATIONS.name, arrays, {"model": model.name})
        rows.append({"key": block.key, "inputs": block.inputs, "seconds": seconds, "segment": segment.id})
    return {EVALUATIONS.name: EVALUATIONS.rows(rows)}


def _predictor(model: Model, reach: float, device: str) -> Predictor:
    if model.name == "identity":
        return lambda patches: (np.zeros((len(patches), 4, 2), np.float32), np.zeros(len(patches), bool))
    if model.is_baseline:
        from geomtasks.learning.baselines import keypoint_offsets

        return partial(keypoint_offsets, features=model.name, reach=reach)
    from geomtasks.io.predict import load_model
    from geomtasks.learning.prediction import predict

    network = load_model(model.checkpoint, device)

    def run(patches: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        offsets = predict(network, patches)
        failed = ~np.isfinite(offsets).all((1, 2))
        offsets[failed] = 0
        return offsets, failed

    return run
