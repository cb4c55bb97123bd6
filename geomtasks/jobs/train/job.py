"""The train job: its checks, and the one stage that runs rounds until the steps are done."""

import time
from dataclasses import replace
from typing import Any

from geomtasks.errors import InputError
from geomtasks.io.store.learning_status import run_text
from geomtasks.io.store.models import MODELS, RUN, TRAIN_SETTINGS, Checkpoint, checkpoint_row, checkpoints
from geomtasks.io.store.photos import SOURCES
from geomtasks.io.store.triplets import Triplets
from geomtasks.jobs.job import Job
from geomtasks.jobs.progress import Progress, say
from geomtasks.jobs.run import Run
from geomtasks.jobs.train.rounds import Round
from geomtasks.jobs.train.team import run_together
from geomtasks.jobs.triplets.write import repair_triplets
from geomtasks.learning.schedules import default_schedule
from geomtasks.settings.learning import TrainSettings

type TrainRun = Run[TrainSettings]

CHECKPOINT_BYTES = {"iterative": 3_400_000, "regression": 274_000_000, "classification": 275_000_000}
ROUND_SECONDS = {"iterative": (4, 120), "regression": (30, 600), "classification": (30, 600)}
"""Checkpoints come after half the time trained so far, within these limits. Large ones are written less often."""
ROWS_PER_WORKER = 8
"""A smaller part of a batch gives batch norm poor statistics, and takes less time than sharing its gradients."""


def train_network(run: TrainRun) -> None:
    """Train from the run's last checkpoint up to `steps`."""
    settings, name = run.settings, run.settings.run_name
    assert settings.steps and settings.batch and settings.rate
    if RUN + name not in run.version.records:
        run.commit(records={RUN + name: run.version.number})
    schedule = replace(
        default_schedule(settings.model, settings.from_scratch), batch=settings.batch, rate=settings.rate
    )
    most_workers = min(settings.batch, max(2, settings.batch // ROWS_PER_WORKER))
    shortest, longest = ROUND_SECONDS[settings.model]
    progress, started = Progress("train", "steps", _steps_left(run), run.observer), time.monotonic()
    while left := _steps_left(run):
        round_ = Round(
            Triplets(run.version),
            settings.model,
            schedule,
            settings.seed,
            settings.model == "iterative" and not settings.from_scratch,
            settings.fresh,
            _last(run),
            settings.steps,
            min(max((time.monotonic() - started) / 2, shortest), longest),
        )
        result = run_together(run, round_, most_workers)
        assert result
        run.commit({MODELS.name: checkpoint_row(run.version, name, settings.model, *result)})
        run.computed["steps"] += left - _steps_left(run)
        if _steps_left(run):
            say(run_text(name, checkpoints(run.version)[name].summary()))
        progress.advance(left - _steps_left(run))


def _last(run: TrainRun) -> Checkpoint | None:
    return checkpoints(run.version).get(run.settings.run_name)


def _steps_left(run: TrainRun) -> int:
    last = _last(run)
    return max(0, (run.settings.steps or 0) - (last.step if last else 0))


def _check(run: TrainRun) -> None:
    triplets = Triplets(run.version).required()
    if run.settings.fresh and not run.version.read(SOURCES, "segment").has(triplets.photos).all():
        raise InputError("--fresh needs the store's copies of its photos, and some are lost: run `geomtasks triplets`")


def _summarise(run: TrainRun) -> dict[str, Any]:
    return {"name": run.settings.run_name, **checkpoints(run.version)[run.settings.run_name].summary()}


def _warm_up() -> None:
    import geomtasks.learning.batches
    import geomtasks.learning.training  # noqa: F401


run_train = Job(
    "train",
    TrainSettings,
    stages=(train_network,),
    summarise=_summarise,
    describe=lambda state: run_text(state["name"], state),
    pending=lambda run: {
        "steps": _steps_left(run),
        "bytes": 2 * CHECKPOINT_BYTES[run.settings.model] * bool(_steps_left(run)),
    },
    check=_check,
    results=lambda settings: {"training": (RUN + settings.run_name,)},
    warm_up=lambda settings: _warm_up,
    record=lambda settings: TRAIN_SETTINGS + settings.run_name,
    repair=repair_triplets,
    is_empty=lambda settings, version: settings.run_name not in checkpoints(version),
    creates_store=False,
)
