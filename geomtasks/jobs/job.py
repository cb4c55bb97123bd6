"""A job: its stages in order, and everything that each job does around them."""

import inspect
import math
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from geomtasks.errors import DamagedStoreError, GeomtasksError, InputError
from geomtasks.io.location import Location
from geomtasks.io.store.garbage import collect_garbage
from geomtasks.io.store.log import Version
from geomtasks.io.store.status import LAST_RUN
from geomtasks.io.store.writer import Writer
from geomtasks.jobs.cluster import Cluster
from geomtasks.jobs.progress import Observer, say
from geomtasks.jobs.run import Run
from geomtasks.jobs.stored_settings import reconcile, to_record
from geomtasks.jobs.verify import verify_store
from geomtasks.settings.base import JobSettings

type Summary = dict[str, Any]
"""JSON values."""
type StageRunner = Callable[[str, Callable[[], None]], None]
"""Runs a stage, given its name: directly, or as a Prefect task."""


@dataclass(frozen=True, eq=False)
class Job[S: JobSettings]:
    """Call a job with its settings, as `run_match(images, store, workers=4)`, to run it and get its summary."""

    name: str
    settings: type[S]
    stages: Sequence[Callable[[Run[S]], None]]
    """Each subtracts what is committed from what is wanted and computes the rest, so each can be run again."""
    summarise: Callable[[Run[S]], Summary]
    describe: Callable[[Summary], str]
    """The summary in words."""
    pending: Callable[[Run[S]], Summary]
    """For a dry run: counts of the work that a run would do, and the `bytes` that it would store."""
    check: Callable[[Run[S]], object] | None = None
    """Raises for bad input, before anything is changed."""
    results: Mapping[str, Sequence[str]] | Callable[[S], Mapping[str, Sequence[str]]] = field(default_factory=dict)
    """For each `Stored` stage, the tables and records to clear when it is redone, with those of later stages."""
    warm_up: Callable[[S], Callable[[], None]] | None = None
    """Gives the function that imports and compiles, once, what the workers will need."""
    record: Callable[[S], str] | None = None
    """The name of the record of stored settings, if not `settings/<name>`."""
    repair: Callable[[Run[S]], None] | None = None
    """Checks and mends what the job keeps outside segments, after the rest of the store has been verified."""
    is_empty: Callable[[S, Version], bool] | None = None
    """Whether there is no result yet that changed settings could cost."""
    creates_store: bool = True

    @property
    def __signature__(self) -> inspect.Signature:
        return inspect.Signature(self.settings.parameters(), return_annotation=Summary)

    def __call__(self, *args: Any, **settings: Any) -> Summary:
        return self.execute(self.settings.parse(*args, **settings))

    def execute(self, given: S, run_stage: StageRunner | None = None, observer: Observer | None = None) -> Summary:
        """Run the job. Whatever fails, what was committed stays, and the same call finishes the work."""
        started = time.time()
        with Writer(Location.parse(given.store), self.name) as writer:
            if not (self.creates_store or writer.version.number):
                raise InputError(f"there is no store at {writer.root}")
            record = self.record(given) if self.record else f"settings/{self.name}"
            if self.is_empty and self.is_empty(given, writer.version):
                given = given.model_copy(update={"recompute": True})
            settings, outdated = reconcile(given, writer.version.records.get(record, {}))
            results = self.results(settings) if callable(self.results) else self.results
            clear = {name for stage in outdated for name in results[stage]}

            with closing(Cluster(settings, self.warm_up(settings) if self.warm_up else None)) as cluster:
                run = Run(settings, writer, cluster, observer)
                if settings.dry_run:
                    writer.version = writer.version.without(clear)
                    self._check(run)
                    return {"store": run.root.url, "dry_run": True, "pending": self.pending(run)}
                seconds: dict[str, float] = {}

                def attempt(verify: bool) -> Summary:
                    if verify:
                        verify_store(run, self.repair)
                    self._check(run)
                    if settings.cluster or settings.device == "cuda":
                        _ = cluster.client  # A cluster that is not fit is refused before the store changes.
                    run.commit(records={record: to_record(settings)}, clear=clear)
                    clear.clear()
                    for stage in self.stages:
                        begun = time.time()
                        (run_stage or _directly)(stage.__name__, lambda stage=stage: stage(run))  # type: ignore[misc]
                        seconds[stage.__name__] = round(time.time() - begun, 3)
                    collect_garbage(writer)
                    return self.summarise(run)

                try:
                    summary = attempt(settings.verify or writer.salvaged)
                except DamagedStoreError as damage:
                    say(f"{damage.path} is missing or damaged: checking the whole store")
                    summary = attempt(verify=True)

                facts = {
                    "started": datetime.fromtimestamp(started, UTC).isoformat(timespec="seconds"),
                    "seconds": round(time.time() - started, 3),
                    "stages": seconds,
                    "computed": dict(run.computed),
                }
                if writer.has_committed or writer.version.tail:
                    writer.commit(records={LAST_RUN + self.name: facts}, snapshot=True)
        if run.problems:
            others = f" (and {len(run.problems) - 1} more)" * (len(run.problems) > 1)
            raise GeomtasksError(f"{run.problems[0]}{others}; the rest is done, and the next run tries again")
        return {"store": run.root.url, **summary, **facts}

    def text(self, summary: Summary) -> str:
        """What the command prints."""
        if not summary.get("dry_run"):
            return self.describe(summary)
        pending = dict(summary["pending"])
        size = f"about {math.ceil(pending.pop('bytes', 0) / 1e6):,} MB to store"
        return "pending: " + ", ".join([*(f"{k.replace('_', ' ')} {v}" for k, v in pending.items()), size])

    def _check(self, run: Run[S]) -> None:
        if self.check:
            self.check(run)


def _directly(name: str, stage: Callable[[], None]) -> None:
    stage()
