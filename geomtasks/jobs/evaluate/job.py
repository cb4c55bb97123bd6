"""The evaluate job: its one stage, and its table."""

import zlib
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from geomtasks.io.store.evaluations import EVALUATIONS, SCORES, read_scores, scores
from geomtasks.io.store.learning_status import scores_text
from geomtasks.io.store.triplets import Triplets
from geomtasks.jobs.evaluate.choice import Choice, EvaluateRun, choose, unscored
from geomtasks.jobs.evaluate.scoring import Block, Model, score_blocks
from geomtasks.jobs.fan_out import Work
from geomtasks.jobs.job import Job
from geomtasks.jobs.triplets.write import repair_triplets
from geomtasks.settings.learning import BASELINES, EvaluateSettings

SCORE_BYTES = 45
"""For one model on one triplet."""


def score_models(run: EvaluateRun) -> None:
    """Score each model on the blocks that it has not been scored on, and record its figures."""
    choice = choose(run)
    for model in choice.models:
        blocks, others = choice.blocks(model), dict(run.version.records.get(SCORES, {}))
        if pending := unscored(run, blocks):
            others.pop(model.name, None)
            run.commit(records={SCORES: others})  # Its figures would no longer describe its blocks.
            run.compute(_work(run, model, pending))
        entry = {"blocks": len(blocks), "figures": _figures(run, choice, model, blocks)}
        run.commit(records={SCORES: {**others, model.name: entry}})


def _work(run: EvaluateRun, model: Model, blocks: Sequence[Block]) -> Work[Any]:
    reach = Triplets(run.version).recipe.reach

    def task(span: slice) -> Any:
        return partial(score_blocks, run.root, model, reach, blocks[span])

    gpu_task = None if model.is_baseline else task
    name = model.name if model.is_baseline else "network"
    return Work(f"score_{name}", "blocks", len(blocks), task, seconds_each=2, largest=64, gpu_task=gpu_task)


def _figures(run: EvaluateRun, choice: Choice, model: Model, blocks: Sequence[Block]) -> dict[str, Any]:
    found, table = read_scores(run.version, model.name, len(blocks)), run.version.read(EVALUATIONS, "seconds")
    errors = found["error"].astype(np.float64)
    seconds = table["seconds"][table.positions(np.array([block.key for block in blocks]))].sum()
    return {
        "mace": float(errors.mean()),
        "median": float(np.median(errors)),
        "under_1px": float(np.mean(errors < 1)),
        "failures": int(found["failed"].sum()),
        "pairs_per_second": round(float(len(errors) / max(seconds, 1e-9)), 1),
        "triplets": len(errors),
        "triplets_crc": zlib.crc32(choice.rows.data),
        "photos": choice.photos,
        "steps": model.checkpoint.step if model.checkpoint else None,
    }


def _summarise(run: EvaluateRun) -> dict[str, Any]:
    choice, figures = choose(run), scores(run.version)
    return {
        "models": {model.name: figures[model.name] for model in choice.models},
        "triplets": len(choice.rows),
        "photos": choice.photos,
        "left_out": choice.left_out,
        "patch_scale": Triplets(run.version).recipe.scale,
    }


def _describe(summary: Mapping[str, Any]) -> str:
    lines = [
        f"scored {summary['triplets']:,} triplets from {summary['photos']:,} photos that no model here was trained on"
    ]
    if summary["left_out"]:
        lines[0] += f", and left out {summary['left_out']:,} from the photos of training"
    if summary["patch_scale"] != 1:
        lines.append(
            f"errors are in pixels of the stored patch; multiply by {summary['patch_scale']:g} for the photo's"
        )
    return "\n".join([*lines, scores_text(summary["models"])])


def _pending(run: EvaluateRun) -> dict[str, Any]:
    choice = choose(run)
    count = sum(len(block.rows) for model in choice.models for block in unscored(run, choice.blocks(model)))
    return {"predictions": count, "bytes": count * SCORE_BYTES}


def _warm_up(names: Sequence[str]) -> None:
    if not names or set(names) - set(BASELINES):
        import geomtasks.io.predict  # noqa: F401
    for features in {"orb", "sift"}.intersection(names or BASELINES):
        from geomtasks.learning.baselines import warm_up

        warm_up(features)


run_evaluate = Job(
    "evaluate",
    EvaluateSettings,
    stages=(score_models,),
    summarise=_summarise,
    describe=_describe,
    pending=_pending,
    check=choose,
    warm_up=lambda settings: partial(_warm_up, settings.model),
    repair=repair_triplets,
    creates_store=False,
)
