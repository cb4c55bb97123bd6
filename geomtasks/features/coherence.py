"""Which matches move with their neighbours. True ones do, so this rejects most pairs before any RANSAC."""

import math

import numpy as np
from numpy.typing import NDArray

from geomtasks.geometry.compiled import kernel

type Keypoints = NDArray[np.float64]
"""(N, 4): x and y from the image's centre, scale, and angle. Lengths are in pixels of the size that was worked on."""

WITNESSES = 512
"""A match is compared with this many of the best."""
NEAREST, FARTHEST = 3.0, 250.0
"""Pixels between neighbours. Nearer ones are the same feature; over longer distances perspective differs too much."""
TURN = 0.45
"""How much two matches' rotation and zoom may differ: |z − z′| / |z|, with each as a complex number. About 26°."""
SLIP = 0.4
"""How far a neighbour may be from where a match's rotation and zoom put it, as a share of their distance."""


@kernel
def agreeing_neighbours(keypoints0: Keypoints, keypoints1: Keypoints) -> NDArray[np.int64]:
    """For each of M matches, whose keypoints these are, the count of others that its local similarity explains."""
    n = len(keypoints0)
    m = np.empty((6, n), np.float32)
    for i in range(n):
        zoom, turn = keypoints1[i, 2] / keypoints0[i, 2], keypoints1[i, 3] - keypoints0[i, 3]
        m[0, i], m[1, i], m[2, i], m[3, i] = keypoints0[i, 0], keypoints0[i, 1], keypoints1[i, 0], keypoints1[i, 1]
        m[4, i], m[5, i] = zoom * math.cos(turn), zoom * math.sin(turn)
    counts = np.empty(n, np.int64)
    for i in range(n):
        x, y, u, v, a, b = m[0, i], m[1, i], m[2, i], m[3, i], m[4, i], m[5, i]
        turn = np.float32(TURN * TURN) * (a * a + b * b)
        count = np.float32(0)
        for j in range(min(n, WITNESSES)):
            dx, dy, du, dv, da, db = m[0, j] - x, m[1, j] - y, m[2, j] - u, m[3, j] - v, m[4, j] - a, m[5, j] - b
            ex, ey = du - (a * dx - b * dy), dv - (b * dx + a * dy)
            distance = du * du + dv * dv
            agrees = (da * da + db * db < turn) & (ex * ex + ey * ey < np.float32(SLIP * SLIP) * distance)
            near = (distance > np.float32(NEAREST * NEAREST)) & (distance < np.float32(FARTHEST * FARTHEST))
            count += np.float32(1) if agrees & near else np.float32(0)
        counts[i] = int(count)
    return counts
