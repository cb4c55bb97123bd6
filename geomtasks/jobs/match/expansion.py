"""Finding further pairs through verified ones: two images that share a third's keypoints are likely to overlap."""

from functools import partial

import numpy as np

from geomtasks.io.location import Location
from geomtasks.io.store.current import decoded_images, selected_pairs, tried_pairs
from geomtasks.io.store.match_tables import INLIERS, SELECTION, pair_keys, selection_rows
from geomtasks.io.store.rows import Rows
from geomtasks.jobs.fan_out import Work
from geomtasks.jobs.match.inputs import MatchRun
from geomtasks.jobs.match.pairs import match_pairs
from geomtasks.jobs.match.selection import EXPANDED, TRIED_ALL, is_small

SHARED_KEYPOINTS = 5
"""A pair is worth trying if this many keypoints of one third image are inliers with both."""
PAIRS_PER_NEIGHBOUR = 1.5
"""Expansion stops at this many times `neighbours` pairs an image, on average, so the work grows with the collection."""
PARTNERS_PER_NEIGHBOUR = 4
"""It adds no pair between two images that each have this many times `neighbours`, or one landmark would take all."""


def expand_pairs(run: MatchRun) -> None:
    """Select and match pairs in rounds, until a round finds no more. Each round is committed before it is matched."""
    if run.settings.pairs not in ("auto", "retrieval"):
        return
    images = decoded_images(run.version, "skipped")
    while not is_small(run, images):
        selected, expanded = selected_pairs(run.version, images), run.version.records.get(EXPANDED, 0)
        if not np.any(selected["round"] > expanded):
            return
        candidates = _candidates(run, images, selected, expanded)
        pairs = _within_limits(run, images, selected, candidates)
        run.commit({SELECTION.name: selection_rows(images, pairs, expanded + 2)}, {EXPANDED: expanded + 1})
        match_pairs(run)


def _candidates(run: MatchRun, images: Rows, selected: Rows, expanded: int) -> np.ndarray:
    """(P, 2) positions of the unselected pairs that the newly verified ones suggest, most promising first."""
    verified = tried_pairs(run.version, images, selected, "kind", "segment", "inliers")
    verified = verified.take(verified["kind"] > 0)
    ends = np.concatenate([verified["image0"], verified["image1"]])
    is_new = np.tile(selected["round"][selected.positions(verified["key"])] > expanded, 2)
    order = np.argsort(ends, kind="stable")
    pivots = np.unique(ends[is_new])
    pivots = pivots[np.argsort(images["name"][images.positions(pivots)])]  # Whose pairs tend to share segments.
    first, last = (np.searchsorted(ends[order], pivots, side) for side in ("left", "right"))

    def task(span: slice) -> partial[np.ndarray]:
        around = np.concatenate([order[a:b] for a, b in zip(first[span], last[span], strict=True)])
        return partial(_suggest, run.root, verified.take(np.unique(around % len(verified))), pivots[span])

    found = [np.empty((0, 3), np.int64)]
    for done in run.fan_out(Work("expand", "images", len(pivots), task, seconds_each=0.002)):
        found += [rows[~selected.has(pair_keys(rows[:, 0], rows[:, 1]))] for _, rows in done]
    id0, id1, shared = np.concatenate(found).T
    _, at, inverse = np.unique(pair_keys(id0, id1), return_index=True, return_inverse=True)
    best_first = at[np.argsort(-np.bincount(inverse, shared), kind="stable")]
    return np.column_stack([images.positions(id0[best_first]), images.positions(id1[best_first])])


def _suggest(root: Location, verified: Rows, pivots: np.ndarray) -> np.ndarray:
    """Rows of (id, id, count): two partners of a pivot, and how many of its keypoints are inliers with both."""
    inliers, found = INLIERS.read(root, verified), []
    ends = np.column_stack([verified["image0"], verified["image1"]])
    for pivot in pivots:
        rows, sides = np.nonzero(ends == pivot)
        keypoints = [inliers[row][:, side] for row, side in zip(rows, sides, strict=True)]
        seen = np.zeros((len(rows), max(int(k.max(initial=0)) for k in keypoints) + 1), np.float32)
        seen[np.repeat(np.arange(len(rows)), list(map(len, keypoints))), np.concatenate(keypoints)] = 1
        shared = np.triu(seen @ seen.T, 1).astype(np.int64)
        a, b = np.nonzero(shared >= SHARED_KEYPOINTS)
        partners = ends[rows, 1 - sides]
        found.append(np.column_stack([partners[a], partners[b], shared[a, b]]))
    return np.concatenate(found)


def _within_limits(run: MatchRun, images: Rows, selected: Rows, candidates: np.ndarray) -> np.ndarray:
    ends = images.positions(np.concatenate([selected["image0"], selected["image1"]]))
    partners = np.bincount(ends, minlength=len(images)).tolist()
    accepted: list[tuple[int, int]] = []
    neighbours = run.settings.neighbours
    room = PAIRS_PER_NEIGHBOUR * neighbours * len(images) + run.version.records.get(TRIED_ALL, 0) - len(selected)
    for a, b in candidates.tolist():
        if len(accepted) + 1 <= room and min(partners[a], partners[b]) < PARTNERS_PER_NEIGHBOUR * neighbours:
            partners[a] += 1
            partners[b] += 1
            accepted.append((a, b))
    return np.array(accepted, np.int64).reshape(-1, 2)
