"""The stage that matches and verifies each selected pair that has no result yet."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from geomtasks.features.keypoints import Features, Matches
from geomtasks.io.location import Location
from geomtasks.io.store import match_tables as tables
from geomtasks.io.store.current import decoded_images, selected_pairs, tried_pairs
from geomtasks.io.store.match_tables import PAIRS
from geomtasks.io.store.ragged import write_items
from geomtasks.io.store.rows import Rows
from geomtasks.jobs.fan_out import Work
from geomtasks.jobs.match.inputs import MatchRun
from geomtasks.jobs.run import Changes
from geomtasks.seeds import derive
from geomtasks.settings.match import MatchSettings

TILE = 32
"""Pairs are taken in tiles of this many images by this many, so that a task uses what it loads many times."""
HELD_KEYPOINTS = 1 << 21
"""Most keypoints that a task holds at a time: 300 MB."""


@dataclass(frozen=True)
class Batch:
    root: Location
    settings: MatchSettings
    images: Rows
    pairs: np.ndarray
    """(P, 2) positions among `images`."""


def match_pairs(run: MatchRun) -> None:
    """Match each pending pair, and estimate its F and H."""
    images = decoded_images(run.version, "width", "height", "pixel", "segment", "descriptors")
    selected = selected_pairs(run.version, images)
    pending = selected.take(~tried_pairs(run.version, images, selected, "kind").has(selected["key"]))
    if not len(pending):
        return
    pairs = _tiled(images, np.column_stack([images.positions(pending[end]) for end in ("image0", "image1")]))

    def batch(span: slice) -> Batch:
        used, positions = np.unique(pairs[span], return_inverse=True)
        return Batch(run.root, run.settings, images.take(used), positions.reshape(-1, 2))

    run.compute(
        Work(
            "match",
            "pairs",
            len(pairs),
            lambda span: partial(_verify_batch, batch(span), None),
            seconds_each=0.008,
            largest=2 * TILE * TILE,
            gpu_task=lambda span: partial(_match_on_gpu, batch(span)),
            after_gpu=lambda span: partial(_verify_batch, batch(span)),
        )
    )


def _tiled(images: Rows, pairs: np.ndarray) -> np.ndarray:
    """The pairs in an order in which those that follow each other share images."""
    order = np.argsort(images["name"])
    if len(images) > 16 * TILE and len(pairs) < TILE * len(images):  # Few pairs of many: their graph knows best.
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import reverse_cuthill_mckee

        graph = coo_array((np.ones(len(pairs), bool), pairs.T.astype(np.int32)), shape=(len(images),) * 2)
        order = reverse_cuthill_mckee(graph.tocsr())
    low, high = np.sort(np.argsort(order)[pairs], axis=1).T
    return pairs[np.lexsort((high, low, high // TILE, low // TILE))]


def _loaded(batch: Batch, pairs: np.ndarray) -> Iterator[tuple[dict[int, Features], np.ndarray]]:
    """The pairs in runs, each with the features that it needs."""
    used = np.unique(pairs)
    if batch.images["keypoints"][used, 1].sum() > HELD_KEYPOINTS:
        for half in np.array_split(pairs, 2):
            yield from _loaded(batch, half)
    else:
        features = tables.read_features(batch.root, batch.images.take(used), batch.settings.features)
        yield dict(zip(used.tolist(), features, strict=True)), pairs


def _match_on_gpu(batch: Batch, device: str) -> list[Matches]:
    from geomtasks.features import matching_torch
    from geomtasks.features.two_view import RATIO

    matches = []
    for features, pairs in _loaded(batch, batch.pairs):
        positions = np.searchsorted(list(features), pairs)
        matches += matching_torch.match_pairs(list(features.values()), positions, ratio=RATIO, device=device)
    return matches


def _verify_batch(batch: Batch, matched: Sequence[Matches] | None) -> Changes:
    """Match each pair, unless a GPU has, then verify it and store the results."""
    from geomtasks.features.matching import match
    from geomtasks.features.rotations import rough_rotations
    from geomtasks.features.two_view import RATIO, verify

    names, settings = batch.images["name"].tolist(), batch.settings
    ends = batch.images.take(batch.pairs[:, 0]), batch.images.take(batch.pairs[:, 1])
    items: list[dict[str, Any]] = tables.pair_identities(*ends).dicts()
    remaining = enumerate(items)
    for features, pairs in _loaded(batch, batch.pairs):
        verified = {}
        for (a, b), (k, item) in zip(pairs.tolist(), remaining, strict=False):
            matches = match(features[a], features[b], ratio=RATIO) if matched is None else matched[k]
            seed = derive(settings.seed, names[a], names[b])
            item |= {"kind": 0, "matches": matches.indices, "rotation": np.zeros(9, np.int8)}
            if view := verify(features[a], features[b], matches, seed=seed, guided=settings.guided):
                models = tables.pack_models(view.F, view.H)
                item |= {"kind": tables.KINDS.index(view.kind), "inliers": view.inliers, "models": models}
                verified[k] = features[a], features[b], view
        for k, rotation in zip(verified, rough_rotations(list(verified.values())), strict=True):
            items[k]["rotation"] = rotation.ravel()
    return {PAIRS.name: write_items(batch.root, PAIRS, tables.PAIR_FIELDS, items)}
