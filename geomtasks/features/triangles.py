"""The agreement of three images. Two walls that look alike verify as a pair, and only a third image exposes it.

Going round a triangle of true pairs turns the camera back to where it began. The rotations are rough, but a pair that
joins the wrong walls is out by a right angle or two.
"""

import math

import numpy as np
from numpy.typing import NDArray

from geomtasks.features.rotations import ONE, Rotations
from geomtasks.geometry.compiled import kernel, step

CLOSED_TRACE = (1 + 2 * math.cos(math.radians(60))) * ONE**3
"""A triangle closes when its rotations leave under 60°. The trace of a rotation by θ is 1 + 2 cos θ."""

type Indices = NDArray[np.int64]


def contradicted(pairs: NDArray[np.integer], rotations: Rotations, inliers: NDArray[np.integer]) -> NDArray[np.bool_]:
    """Which of (P, 2) pairs of image numbers close none of the triangles that they make with stronger, trusted pairs.

    A pair is trusted when it closes most of its triangles, or is the first to join two groups of images. One with no
    triangle is never contradicted, so the pair that closes a long loop stays. Ties in `inliers` go by the given order.
    """
    order = np.argsort(-inliers.astype(np.int64), kind="stable")
    order = order[rotations[order].any(axis=(1, 2))]
    ends = pairs[order].astype(np.int64)
    first = np.cumsum(np.append(0, np.bincount(ends.ravel())))
    verdicts = np.zeros(len(pairs), bool)
    verdicts[order] = _judge(ends, rotations[order], first, first.copy(), np.arange(len(first)))
    return verdicts


def warm_up() -> None:
    """Compile the kernel, or load it from numba's cache."""
    contradicted(np.array([[0, 1]]), np.ones((1, 3, 3), np.int8), np.ones(1, int))


@kernel
def _judge(ends: Indices, rotations: Rotations, first: Indices, last: Indices, groups: Indices) -> NDArray[np.bool_]:
    """The pairs come strongest first. An image's trusted pairs fill the slots from its `first` to its `last`."""
    partners, turns = np.empty(2 * len(ends), np.int64), np.empty((2 * len(ends), 3, 3), np.int8)
    verdicts, slots = np.empty(len(ends), np.bool_), np.empty(len(first), np.int64)
    for image in range(len(slots)):
        slots[image] = -1
    for k in range(len(ends)):
        a, b, triangles, closed = ends[k, 0], ends[k, 1], 0, 0
        for a_to_c in range(first[a], last[a]):
            slots[partners[a_to_c]] = a_to_c
        for b_to_c in range(first[b], last[b]):
            if first[a] <= slots[partners[b_to_c]] < last[a]:
                triangles += 1
                closed += _closes(rotations[k], turns[b_to_c], turns[slots[partners[b_to_c]]])
        verdicts[k] = triangles > 0 and closed == 0
        group_a, group_b = _group(groups, a), _group(groups, b)
        if 2 * closed >= triangles > 0 or group_a != group_b:
            groups[group_a], partners[last[a]], partners[last[b]] = group_b, b, a
            for i in range(3):
                for j in range(3):
                    turns[last[a], i, j] = turns[last[b], j, i] = rotations[k, i, j]
            last[a] += 1
            last[b] += 1
    return verdicts


@step
def _closes(a_to_b: Rotations, b_to_c: Rotations, a_to_c: Rotations) -> bool:
    trace = 0
    for i in range(3):
        for j in range(3):
            for k in range(3):
                trace += int(b_to_c[i, k]) * int(a_to_b[k, j]) * int(a_to_c[i, j])
    return trace > CLOSED_TRACE


@step
def _group(groups: Indices, image: int) -> int:
    """Union–find, halving each path that it follows."""
    while groups[image] != image:
        groups[image] = groups[groups[image]]
        image = groups[image]
    return image
