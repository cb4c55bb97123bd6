"""Guided matching: with F or H known, find the matches that the ratio test lost.

A whole epipolar line crosses many look-alikes. So each keypoint is sought only on the stretch of its line to which
the nearest known match points, and only among keypoints that turned and zoomed as that match did.
"""

import math

import numpy as np
from numpy.typing import NDArray

from geomtasks.features.coherence import TURN, Keypoints
from geomtasks.features.keypoints import ORB_BYTES
from geomtasks.geometry.algebra import nine, times
from geomtasks.geometry.compiled import kernel, stage, step
from geomtasks.geometry.models import FUNDAMENTAL, Matrix
from geomtasks.geometry.residuals import sampson_squared, transfer_squared

type Pairs = NDArray[np.int32]
"""(K, 2) keypoint of image 0, keypoint of image 1."""

CELL = 24.0
"""Pixels on a side of the cells by which keypoints are looked up."""
REACH = 160.0
"""Pixels from a known match beyond which it predicts nothing."""
RADIUS, RADIUS_GROWTH = 10.0, 0.4
"""The search covers this many pixels about the predicted place, and this share of the distance to the known match."""
FARTHEST_SIFT, FARTHEST_ORB = 290**2, 64
"""The largest squared distance of a match's descriptors. Unrelated RootSIFT is about 450 apart, and ORB 128 bits."""
CLEAR_LEAD = 0.8
"""The best candidate's squared distance must be under this share of the next one's."""


@step
def _distance(a: NDArray[np.uint8], b: NDArray[np.uint8]) -> int:
    """Squared Euclidean distance, which for bits is Hamming's."""
    total = np.int32(0)
    if len(a) == ORB_BYTES:
        for k in range(len(a)):
            bits = a[k] ^ b[k]
            bits = (bits & 0x55) + ((bits >> 1) & 0x55)
            bits = (bits & 0x33) + ((bits >> 2) & 0x33)
            total = np.int32(total + np.int32((bits & 0x0F) + (bits >> 4)))
    else:
        for k in range(len(a)):
            difference = np.int32(np.int32(a[k]) - np.int32(b[k]))
            total = np.int32(total + np.int32(difference * difference))
    return int(total)


@step
def _cell(position: float, side: int) -> int:
    return int(min(max(position / CELL + side / 2, 0.0), side - 1.0))


@stage
def _by_cell(keypoints: Keypoints, side: int) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.float64]]:
    """Where each cell of a side × side grid starts, the keypoints' indices in that order, and their (2, N) places."""
    n = len(keypoints)
    starts, order, places = np.empty(side * side + 2, np.int64), np.empty(n, np.int64), np.empty((2, n))
    for cell in range(len(starts)):
        starts[cell] = 0
    for i in range(n):
        starts[_cell(keypoints[i, 1], side) * side + _cell(keypoints[i, 0], side) + 2] += 1
    for cell in range(1, len(starts)):
        starts[cell] += starts[cell - 1]
    for i in range(n):
        cell = _cell(keypoints[i, 1], side) * side + _cell(keypoints[i, 0], side) + 1
        order[starts[cell]], places[0, starts[cell]], places[1, starts[cell]] = i, keypoints[i, 0], keypoints[i, 1]
        starts[cell] += 1
    return starts, order, places


@stage
def _nearest_known(keypoints: Keypoints, known: Pairs, side: int) -> NDArray[np.int64]:
    """For each cell of image 0, a known match in it or in one of the nearest cells; −1 beyond REACH."""
    nearest, queue, end = np.empty(side * side, np.int64), np.empty(side * side, np.int64), 0
    for cell in range(side * side):
        nearest[cell] = -1
    for k in range(len(known)):
        cell = _cell(keypoints[known[k, 0], 1], side) * side + _cell(keypoints[known[k, 0], 0], side)
        if nearest[cell] < 0:
            nearest[cell], queue[end] = k, cell
            end += 1
    start = 0
    for _ in range(int(REACH / CELL) + 1):
        ring = range(start, end)
        start = end
        for position in ring:
            cell = queue[position]
            for other in (cell - 1, cell + 1, cell - side, cell + side):
                if 0 <= other < side * side and nearest[other] < 0:
                    nearest[other], queue[end] = nearest[cell], other
                    end += 1
    return nearest


@kernel
def guided_matches(
    kind: int,
    matrix: Matrix,
    threshold: float,
    known: Pairs,
    keypoints0: Keypoints,
    keypoints1: Keypoints,
    descriptors0: NDArray[np.uint8],
    descriptors1: NDArray[np.uint8],
) -> Pairs:
    """Matches within `threshold` pixels of F or H, among the keypoints that no `known` match uses."""
    model, n0, n1 = nine(matrix.ravel()), len(keypoints0), len(keypoints1)
    extent = 0.0
    for keypoints in (keypoints0, keypoints1):
        for i in range(len(keypoints)):
            extent = max(extent, abs(keypoints[i, 0]), abs(keypoints[i, 1]))
    side = min(int(2 * extent / CELL) + 2, 1024)
    starts, order, places = _by_cell(keypoints1, side)
    nearest = _nearest_known(keypoints0, known, side)
    farthest = FARTHEST_ORB if descriptors0.shape[1] == ORB_BYTES else FARTHEST_SIFT

    # For each keypoint of image 1: the keypoint of image 0 that claims it, and the distance that a claim must beat.
    claims, bars, taken = np.empty(n1, np.int64), np.empty(n1, np.int64), np.empty(n0, np.bool_)
    for j in range(n1):
        claims[j], bars[j] = -1, farthest
    for i in range(n0):
        taken[i] = False
    for k in range(len(known)):
        taken[known[k, 0]], bars[known[k, 1]] = True, -1

    for i in range(n0):
        x, y = keypoints0[i, 0], keypoints0[i, 1]
        k = nearest[_cell(y, side) * side + _cell(x, side)]
        if taken[i] or k < 0:
            continue
        guide0, guide1 = keypoints0[known[k, 0]], keypoints1[known[k, 1]]
        zoom, turn = guide1[2] / guide0[2], guide1[3] - guide0[3]
        if kind == FUNDAMENTAL:
            a, b, dx, dy = zoom * math.cos(turn), zoom * math.sin(turn), x - guide0[0], y - guide0[1]
            u, v = guide1[0] + a * dx - b * dy, guide1[1] + b * dx + a * dy
            radius = RADIUS + RADIUS_GROWTH * zoom * math.sqrt(dx * dx + dy * dy)
        else:
            u, v, w = times(model, x, y, 1.0)
            u, v, radius = u / w, v / w, threshold
        if not abs(u) + abs(v) < 4 * extent:
            continue
        best, least, second = -1, 1 << 30, 1 << 30
        left, right = _cell(u - radius, side), _cell(u + radius, side) + 1
        for row in range(_cell(v - radius, side), _cell(v + radius, side) + 1):
            for place in range(np.uint64(starts[row * side + left]), np.uint64(starts[row * side + right])):
                x1, y1 = places[0, place], places[1, place]
                error = (
                    sampson_squared(model, x, y, x1, y1)
                    if kind == FUNDAMENTAL
                    else transfer_squared(model, x, y, x1, y1)
                )
                if error < threshold * threshold:
                    j = order[place]
                    ratio = keypoints1[j, 2] / (keypoints0[i, 2] * zoom)
                    if ratio * (ratio - 2 * math.cos(keypoints1[j, 3] - keypoints0[i, 3] - turn)) + 1 < TURN * TURN:
                        distance = _distance(descriptors0[i], descriptors1[j])
                        second = min(second, max(least, distance))
                        if distance < least:
                            best, least = j, distance
        if best >= 0 and least < CLEAR_LEAD * second and least < bars[best]:
            claims[best], bars[best] = i, least

    found, count = np.empty((n1, 2), np.int32), 0
    for j in range(n1):
        found[count, 0], found[count, 1] = claims[j], j
        count += claims[j] >= 0
    return found[:count]
