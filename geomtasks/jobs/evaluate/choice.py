"""Which models are scored, and on which triplets: the same for all, and none from a photo that any has seen."""

import zlib
from dataclasses import dataclass

import numpy as np

import geomtasks
from geomtasks.errors import InputError
from geomtasks.io.location import Location
from geomtasks.io.store.evaluations import EVALUATIONS, block_keys
from geomtasks.io.store.log import open_version
from geomtasks.io.store.models import Checkpoint, checkpoints, find_model
from geomtasks.io.store.triplets import Triplets, planned
from geomtasks.jobs.evaluate.scoring import Block, Model
from geomtasks.jobs.run import Run
from geomtasks.learning.weights import SHIPPED_FILE, shipped_photos
from geomtasks.seeds import derive
from geomtasks.settings.learning import BASELINES, SHIPPED, EvaluateSettings

type EvaluateRun = Run[EvaluateSettings]

BLOCK_ROWS = 256
"""A few seconds of a network's time on a core."""


@dataclass(frozen=True)
class Choice:
    models: list[Model]
    rows: np.ndarray
    photos: int
    """How many the rows come from."""
    left_out: int
    """Triplets whose photos a model was trained on."""

    def blocks(self, model: Model) -> list[Block]:
        pieces = np.split(self.rows, range(BLOCK_ROWS, len(self.rows), BLOCK_ROWS))
        return [
            Block(key, derive(model.identity, zlib.crc32(rows.data)), rows)
            for key, rows in zip(block_keys(model.name, len(pieces)).tolist(), pieces, strict=True)
        ]


def choose(run: EvaluateRun) -> Choice:
    """Raises InputError for an unknown model, or when no triplet may be scored."""
    triplets, elsewhere = Triplets(run.version).required(), run.settings.runs_from
    keeper = open_version(Location.parse(elsewhere)) if elsewhere else run.version
    run.inputs, runs = [keeper.root], checkpoints(keeper)
    names = dict.fromkeys(run.settings.model or [*BASELINES, SHIPPED, *runs])
    models = [_model(name, runs) for name in names]
    unseen = np.setdiff1d(triplets.photos, np.concatenate([model.trained_on for model in models]))
    if not len(unseen):
        culprits = [model.name for model in models if np.isin(triplets.photos, model.trained_on).any()]
        raise InputError(
            f"every photo in {run.root} was used to train {' or '.join(culprits)}: "
            "add triplets from other photos, or choose other models with --model"
        )
    allowed = triplets.rows_from(unseen)
    rows = allowed[: run.settings.count]
    return Choice(models, rows, len(np.unique(planned(triplets.runs, rows)[0])), len(triplets) - len(allowed))


def unscored(run: EvaluateRun, blocks: list[Block]) -> list[Block]:
    table = run.version.read(EVALUATIONS, "inputs")
    done = dict(zip(table["key"].tolist(), table["inputs"].tolist(), strict=True))
    return [block for block in blocks if done.get(block.key) != block.inputs]


def _model(name: str, runs: dict[str, Checkpoint]) -> Model:
    if name in BASELINES:
        return Model(name, None, np.empty(0, np.int64), derive(geomtasks.__version__))
    if checkpoint := find_model(runs, name, BASELINES):
        trained_on = checkpoint.read("trained_on")["trained_on"]
        return Model(name, checkpoint, trained_on, derive(geomtasks.__version__, checkpoint.segment.id))
    return Model(name, None, shipped_photos(), derive(geomtasks.__version__, zlib.crc32(SHIPPED_FILE.read_bytes())))
