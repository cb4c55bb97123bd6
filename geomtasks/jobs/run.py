"""One run of a job: what its stages are given to work with."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

import geomtasks
from geomtasks.io.location import Location
from geomtasks.io.store.groups import METADATA
from geomtasks.io.store.log import Version
from geomtasks.io.store.rows import Rows
from geomtasks.io.store.writer import Writer
from geomtasks.jobs.cluster import Cluster
from geomtasks.jobs.fan_out import FanOut, Work
from geomtasks.jobs.progress import Observer, Progress
from geomtasks.jobs.task import Needs
from geomtasks.settings.base import JobSettings

type Changes = Mapping[str, Rows]
"""Rows to commit, by table."""


class Run[S: JobSettings]:
    """The settings, with the store's values filled in; the store, open for writing; and the cluster."""

    def __init__(self, settings: S, writer: Writer, cluster: Cluster, observer: Observer | None) -> None:
        self.settings, self.writer, self.cluster, self.observer = settings, writer, cluster, observer
        self.inputs: list[Location] = []
        """What the workers read besides the store. Each must be able to see those that are local."""
        self.problems: list[str] = []
        """Failures that left work pending. The run does all else that it can, and then raises the first."""
        self.computed: Counter[str] = Counter()
        """How many units of each kind of work this run has done."""
        self._remembered: dict[Callable[..., Any], Any] = {}
        self._checked: Needs | None = None

    @property
    def root(self) -> Location:
        return self.writer.root

    @property
    def version(self) -> Version:
        """The store as of the latest commit."""
        return self.writer.version

    def once[R](self, function: Callable[[Run[S]], R]) -> R:
        """`function` of this run, computed the first time that any stage asks."""
        if function not in self._remembered:
            self._remembered[function] = function(self)
        return self._remembered[function]

    def commit(
        self, rows: Changes | None = None, records: Mapping[str, Any] | None = None, *, clear: Collection[str] = ()
    ) -> None:
        """`Writer.commit`, unless it would change nothing."""
        records = {k: v for k, v in (records or {}).items() if k in clear or self.version.records.get(k) != v}
        if records or clear or any(map(len, (rows or {}).values())):
            self.writer.commit(rows, records, clear=clear)

    def prepare_workers(self) -> Needs:
        """Claim the store, and check that each worker can see it and the inputs. `fan_out` does this by itself."""
        client = self.cluster.client
        self.writer.claim()
        places = (self.root / METADATA, *self.inputs)
        needs = Needs(geomtasks.__version__, tuple(place.url for place in places if place.is_local))
        if self.settings.cluster and needs != self._checked:
            client.run(needs.check_worker)
            self._checked = needs
        return needs

    def fan_out[R](self, work: Work[R]) -> Iterator[list[tuple[slice, R]]]:
        """Run the work. Yields the (slice, result) of the batches that have finished since the last time."""
        if not work.count:
            return
        from distributed import span

        needs = self.prepare_workers()
        progress = Progress(work.name, work.unit, work.count * work.weight, self.observer)
        with span(work.name):
            yield from FanOut(self.cluster, work, needs, progress)
        self.computed[work.name] += work.count * work.weight

    def compute(self, work: Work[Changes]) -> None:
        """Run work whose tasks return rows, and commit them as they come."""
        for done in self.fan_out(work):
            self.commit(merge_changes([changes for _, changes in done]))


def merge_changes(results: Collection[Changes]) -> dict[str, Rows]:
    tables = defaultdict(list)
    for changes in results:
        for table, rows in changes.items():
            tables[table].append(rows)
    return {table: Rows.merge(parts) for table, parts in tables.items()}
