"""The stage that makes the planned rows, and the repair of rows that were made before."""

from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np

from geomtasks.errors import DamagedStoreError, GeomtasksError
from geomtasks.io.location import Location
from geomtasks.io.store.evaluations import EVALUATIONS, SCORES
from geomtasks.io.store.photos import SOURCES
from geomtasks.io.store.shards import SHARD_ROWS
from geomtasks.io.store.triplets import ARRAYS, PHOTO, PLAN, TRIPLETS, Triplets, planned, publish, read_triplets
from geomtasks.jobs.fan_out import Work
from geomtasks.jobs.progress import say
from geomtasks.jobs.run import Run
from geomtasks.jobs.triplets.inputs import TripletRun, read_inputs
from geomtasks.jobs.triplets.plan import planned_rows
from geomtasks.jobs.triplets.shards import Shard, ShardMaker

type Span = tuple[int, int]
"""The first row to make in a shard, and the row after its last."""


def write_triplets(run: TripletRun) -> None:
    """Make the planned rows. They are committed in order, and only then do the arrays grow."""
    inputs = run.once(read_inputs)
    if TRIPLETS not in run.version.records:
        run.writer.claim()
        publish(run.root, 0)  # First, so that plain Zarr never sees an old length with no shards under it.
        for array in ARRAYS:
            array.remove_shards(run.root)
        run.commit(records={TRIPLETS: {"count": 0, "recipe": asdict(inputs.recipe), "seed": run.settings.seed}})
    mend(run)
    count, target = len(Triplets(run.version)), planned_rows(run.version.read(PLAN))
    spans = _spans(count, min(target, inputs.count or target))
    finished: dict[int, int] = {}
    for done in run.fan_out(_work(run, spans)):
        finished |= dict(span for batch, _ in done for span in spans[batch])
        while count in finished:
            count = finished.pop(count)
        _update(run, count=count)
        publish(run.root, count)


def find_damage(run: Run[Any]) -> None:
    """Read every row, and note the shards to make again. If part of the plan is lost, so are the rows from there."""
    plan, count = run.version.read(PLAN), len(Triplets(run.version))
    whole = plan.take(plan["key"] == plan["length"].cumsum() - plan["length"])
    if len(whole) < len(plan) or planned_rows(whole) < count:
        count = min(count, planned_rows(whole))
        record = (
            {TRIPLETS: {**run.version.records[TRIPLETS], "count": count}} if TRIPLETS in run.version.records else {}
        )
        run.commit({PLAN.name: whole}, record, clear=[PLAN.name, EVALUATIONS.name, SCORES])
    spans = _spans(0, count)

    def task(batch: slice) -> Any:
        return partial(
            _damaged, run.root, {first: planned(whole, np.arange(first, end))[0] for first, end in spans[batch]}
        )

    work = Work("verify_triplets", "shards", len(spans), task, seconds_each=0.05, largest=64)
    damaged = sorted(shard for done in run.fan_out(work) for _, found in done for shard in found)
    for shard in damaged:
        say(f"shard {shard} of {run.root / TRIPLETS} is damaged: it will be made again")
    if count:
        _update(run, damaged=damaged)


def mend(run: Run[Any]) -> None:
    """Make the damaged shards again, from the store's own copies of the photos, and restore the arrays' metadata."""
    count = len(Triplets(run.version))
    if damaged := run.version.records[TRIPLETS].get("damaged"):
        spans = [span for span in _spans(0, count) if span[0] // SHARD_ROWS in damaged]
        for _ in run.fan_out(_work(run, spans)):
            pass
        _update(run, damaged=[])
    publish(run.root, count)


def repair_triplets(run: Run[Any]) -> None:
    """For the jobs that only read triplets."""
    find_damage(run)
    if TRIPLETS in run.version.records:
        mend(run)


def _spans(first: int, end: int) -> list[Span]:
    starts = [first, *range((first // SHARD_ROWS + 1) * SHARD_ROWS, end, SHARD_ROWS)]
    return list(zip(starts, [*starts[1:], end], strict=True)) if first < end else []


def _update(run: Run[Any], **changes: Any) -> None:
    run.commit(records={TRIPLETS: {**run.version.records[TRIPLETS], **changes}})


def _work(run: Run[Any], spans: Sequence[Span]) -> Work[None]:
    plan, sources = run.version.read(PLAN), run.version.read(SOURCES, "segment", "pixels")

    def shard(new: int, end: int) -> Shard:
        first = new - new % SHARD_ROWS
        runs = plan.take(slice(np.searchsorted(plan["key"], first, "right") - 1, np.searchsorted(plan["key"], end)))
        at = sources.positions(np.unique(planned(runs, np.arange(new, end))[0]))
        if np.any(at < 0):
            raise GeomtasksError(
                f"the store's copy of a photo of triplets {new:,} to {end - 1:,} is lost: "
                "run `geomtasks triplets` on a collection that has it"
            )
        return Shard(first, new, end, runs, sources.take(at))

    def call(method: str, batch: slice) -> Any:
        assert run.version.writer
        recipe, seed = Triplets(run.version).recipe, run.version.records[TRIPLETS]["seed"]
        maker = ShardMaker(run.root, recipe, seed, run.version.writer["id"], run.version.number)
        return partial(getattr(maker, method), [shard(*span) for span in spans[batch]])

    return Work(
        "triplets",
        "shards",
        len(spans),
        partial(call, "make"),
        seconds_each=0.2,
        largest=8,
        gpu_task=partial(call, "cut_on_device"),
        after_gpu=partial(call, "write"),
    )


def _damaged(root: Location, photos_from: dict[int, np.ndarray]) -> list[int]:
    """The shards, given the photo of each row from their first, that do not read back whole."""
    damaged = []
    for first, photos in photos_from.items():
        rows = first + np.arange(len(photos))
        try:
            read_triplets(root, rows)
            if np.array_equal(PHOTO.read(root, rows), photos):
                continue
        except DamagedStoreError:
            pass
        damaged.append(first // SHARD_ROWS)
    return damaged
