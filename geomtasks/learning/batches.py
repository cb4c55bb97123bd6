"""What each step of training sees. A batch depends on the seed and the step alone, so a resumed run sees the same."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache

import numpy as np

from geomtasks.learning.corners import PATCH, Array
from geomtasks.learning.pixels import Pixels
from geomtasks.learning.recipe import Recipe
from geomtasks.learning.streams import substreams, uniform
from geomtasks.learning.triplets import make_triplets
from geomtasks.seeds import derive

WINDOW_BYTES = 2**28
"""The most photos or triplets that a worker holds at a time."""
TRIPLETS_PER_PHOTO = 32
"""How many triplets are made from each photo, on average, before others take its place in memory."""


class FreshBatches:
    """Triplets made as they are needed, from a window of the photos that moves on as it is used."""

    def __init__(
        self,
        keys: np.ndarray,
        read_photos: Callable[[np.ndarray], np.ndarray],
        recipe: Recipe,
        batch: int,
        seed: int,
        pixels: Pixels,
    ) -> None:
        self._read, self._recipe, self._batch, self._seed, self._pixels = read_photos, recipe, batch, seed, pixels
        # Keys are hashes, so any run of them in order is a random sample.
        self._windows = np.array_split(keys, -(-len(keys) * recipe.width * recipe.height // WINDOW_BYTES))
        self._steps = -(-TRIPLETS_PER_PHOTO * len(self._windows[0]) // batch)
        self._held: tuple[int, Array] = (-1, None)

    def __call__(self, step: int, part: slice) -> tuple[Array, Array]:
        """These rows of a step's patches and offsets."""
        window = step // self._steps % len(self._windows)
        if self._held[0] != window:
            self._held = (-1, None)
            self._held = (window, self._pixels.put(self._read(self._windows[window])))
        streams = substreams(derive("fresh", self._seed), step * self._batch + np.arange(self._batch)[part])
        which = (uniform(streams, "photo", 1)[:, 0] * len(self._windows[window])).astype(np.int64)
        patches, offsets = make_triplets(self._held[1], which, streams, self._recipe, self._pixels)
        return patches, self._pixels.put(offsets)


class StoredBatches:
    """Stored triplets, each once an epoch. Blocks are shuffled into windows, and rows within a window.

    While one window is used, the next is read.
    """

    def __init__(
        self,
        rows: np.ndarray,
        block_rows: int,
        read: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]],
        batch: int,
        seed: int,
        pixels: Pixels,
    ) -> None:
        self._rows, self._read, self._batch, self._seed, self._pixels = rows, read, batch, seed, pixels
        self._edges = np.append(np.flatnonzero(np.diff(rows // block_rows, prepend=-1)), len(rows))
        self._window_blocks = WINDOW_BYTES // (2 * block_rows * 2 * PATCH**2)
        self._layout = lru_cache(2)(self._lay_out)
        self._loaded: dict[bytes, Future[tuple[np.ndarray, np.ndarray]]] = {}
        self._reader = ThreadPoolExecutor(1)

    def __call__(self, step: int, part: slice) -> tuple[Array, Array]:
        """These rows of a step's patches and offsets."""
        position, end = step * self._batch + part.start, step * self._batch + part.stop
        pieces = []
        while position < end:
            start, rows = self._window(position)
            stop = start + len(rows)
            wanted = {window.tobytes(): window for window in (rows, self._window(stop)[1])}
            self._loaded = {k: self._loaded.get(k) or self._reader.submit(self._read, w) for k, w in wanted.items()}
            chosen = _shuffled(len(rows), "rows", self._seed, start)[position - start : end - start]
            pieces.append([array[chosen] for array in self._loaded[rows.tobytes()].result()])
            position = stop
        patches, offsets = (self._pixels.put(np.concatenate(arrays)) for arrays in zip(*pieces, strict=True))
        return patches, offsets

    def _window(self, position: int) -> tuple[int, np.ndarray]:
        """The window that holds this position of the endless sequence: where it starts, and its sorted rows."""
        epoch, within = divmod(position, len(self._rows))
        windows, starts = self._layout(epoch)
        k = int(np.searchsorted(starts, within, "right")) - 1
        rows = [self._rows[self._edges[block] : self._edges[block + 1]] for block in np.sort(windows[k])]
        return epoch * len(self._rows) + int(starts[k]), np.concatenate(rows)

    def _lay_out(self, epoch: int) -> tuple[list[np.ndarray], np.ndarray]:
        lengths = np.diff(self._edges)
        order = _shuffled(len(lengths), "chunks", self._seed, epoch)
        windows = np.array_split(order, -(-len(order) // self._window_blocks))
        return windows, np.cumsum([0, *(lengths[window].sum() for window in windows[:-1])])


def _shuffled(count: int, *stream: str | int) -> np.ndarray:
    return np.argsort(substreams(derive(*stream), np.arange(count)))
