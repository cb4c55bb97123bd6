"""What a worker does to fill shards: read their photos, cut the triplets, compress them and write them."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from geomtasks.errors import StoreBusyError
from geomtasks.io.location import Location
from geomtasks.io.store.log import read_heartbeat
from geomtasks.io.store.photos import read_photos
from geomtasks.io.store.rows import Rows
from geomtasks.io.store.shards import SHARD_ROWS
from geomtasks.io.store.triplets import CHUNK_ROWS, OFFSETS, PATCHES, PHOTO, planned, read_triplets
from geomtasks.learning.recipe import Recipe
from geomtasks.learning.streams import triplet_streams

type Cut = Iterable[tuple[np.ndarray, np.ndarray]]
"""A shard's patches and offsets, in pieces."""


@dataclass(frozen=True)
class Shard:
    """Rows `first` to `end`. Those before `new` are committed, and are kept as they are."""

    first: int
    new: int
    end: int
    plan: Rows
    sources: Rows
    """The runs of the plan that lie in it, and the rows of SOURCES for the photos of its new rows."""


@dataclass(frozen=True)
class ShardMaker:
    root: Location
    recipe: Recipe
    seed: int
    writer_id: str
    commit: int
    """The run that asks, and how far its log had come."""

    def make(self, shards: Sequence[Shard]) -> None:
        self.write(shards, map(self._cut, shards))

    def cut_on_device(self, shards: Sequence[Shard], device: str) -> list[Cut]:
        return [list(self._cut(shard, device)) for shard in shards]

    def write(self, shards: Sequence[Shard], cuts: Iterable[Cut]) -> None:
        """While one shard goes to storage, the next is cut and compressed."""
        with ThreadPoolExecutor(1) as thread:
            writing: list[Future[None]] = []
            for shard, cut in zip(shards, cuts, strict=True):
                files = self._encode(shard, cut)
                if writing:
                    writing.pop().result()
                writing.append(thread.submit(self._store, files))
            writing.pop().result()

    def _cut(self, shard: Shard, device: str | None = None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        from geomtasks.learning.triplets import make_in_batches

        keys, ordinals = planned(shard.plan, np.arange(shard.new, shard.end))
        photos = read_photos(self.root, shard.sources, self.recipe)
        streams = triplet_streams(self.seed, keys, ordinals)
        return make_in_batches(photos, shard.sources.positions(keys), streams, self.recipe, device)

    def _encode(self, shard: Shard, cut: Cut) -> dict[Location, bytes]:
        held, all_offsets = read_triplets(self.root, np.arange(shard.first, shard.new))
        chunks, offsets = [], [all_offsets]
        for patches, their_offsets in cut:  # Each piece is compressed while it is still in the processor's cache.
            held = np.concatenate([held, patches]) if len(held) else patches
            whole = len(held) - len(held) % CHUNK_ROWS
            chunks += PATCHES.compress(held[:whole])
            held = held[whole:]
            offsets.append(their_offsets)
        contents = {
            PATCHES: chunks + PATCHES.compress(held),
            OFFSETS: OFFSETS.compress(np.concatenate(offsets)),
            PHOTO: PHOTO.compress(planned(shard.plan, np.arange(shard.first, shard.end))[0]),
        }
        return {array.file(self.root, shard.first // SHARD_ROWS): array.pack(c) for array, c in contents.items()}

    def _store(self, files: dict[Location, bytes]) -> None:
        # A shard's name is fixed, so a task that outlived its run must not replace what a later run has written.
        latest = read_heartbeat(self.root)
        if latest.get("id") != self.writer_id and latest.get("number", 0) > self.commit:
            raise StoreBusyError(f"another run has taken over {self.root}")
        self.root.map(lambda file: file.write(files[file]), files)
