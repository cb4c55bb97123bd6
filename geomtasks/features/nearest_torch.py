"""The two nearest neighbours in both directions, for a batch of pairs at once, on any torch device.

The distances are the CPU kernel's integers. Every factor is a whole number that bfloat16 holds exactly, and every
partial sum is a whole number below 2²⁴, which float32 holds exactly in any order of adding.
"""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from geomtasks.features.keypoints import ORB_BYTES
from geomtasks.features.mutual import FAR, Nearest

GROUP = 64
"""Distances are first reduced in groups of this many, so that one pass over the matrix yields the best two."""
BLOCK = 1 << 24
"""The most distances of one pair that exist at a time."""
DIGITS = (1, 1 << 8, 1 << 16)
"""Place values that split a squared length into bytes."""


def exact_product(rows: Tensor, columns: Tensor) -> Tensor:
    """(B, N, M) float32 dot products of (B, N, D) and (B, M, D) bfloat16. A GPU computes them on its tensor cores."""
    if rows.is_cuda:
        return torch.bmm(rows, columns.mT, out_dtype=torch.float32)
    return torch.bmm(rows.float(), columns.float().mT)


def padded(count: int) -> int:
    return -(-count // GROUP) * GROUP


def bytes_per_pair(count: int) -> int:
    """Peak memory for one pair of `count` keypoints each: a block of distances, its groups, and both images lifted."""
    return 5 * min(padded(count) ** 2, BLOCK) + 8192 * padded(count)


def lift(images: Sequence[NDArray[np.uint8]], device: str) -> tuple[Tensor, Tensor]:
    """Each image's descriptors as (I, N, D) rows and as columns, such that row · column is their distance.

    The row is (a, |a|², 1) and the column is (−2b, 1, |b|²). Padding is FAR from everything.
    """
    count = padded(max(map(len, images)))
    stacked = np.zeros((len(images), count, images[0].shape[1]), np.uint8)
    for place, descriptors in zip(stacked, images, strict=True):
        place[: len(descriptors)] = descriptors
    values = torch.from_numpy(stacked).to(device)
    if values.shape[2] == ORB_BYTES:  # Between vectors of bits, squared distance is Hamming distance.
        vectors = (values[..., None] >> torch.arange(8, dtype=torch.uint8, device=device) & 1).flatten(2).float()
    else:
        vectors = values.float() - 128
    real = torch.arange(count, device=device) < torch.tensor([len(image) for image in images], device=device)[:, None]
    vectors *= real[..., None]
    places = torch.tensor((*DIGITS, 1 << 24), device=device)  # The fourth digit is 0, and aligns D for tensor cores.
    digits = torch.where(real, vectors.square().sum(2).long(), FAR)[..., None] // places % 256
    vectors, digits, places = (part.bfloat16() for part in (vectors, digits, places.expand_as(digits)))
    return torch.cat([vectors, digits, places], 2), torch.cat([-2 * vectors, places, digits], 2)


def nearest(rows: Tensor, columns: Tensor) -> Nearest[Tensor]:
    """The neighbours of B lifted pairs, laid end to end as if they were one pair of B × N keypoints."""
    count = columns.shape[1]
    of_rows = []
    of_columns: list[Tensor] = []
    for block in rows.split(max(1, BLOCK // count // GROUP) * GROUP, dim=1):
        distances = exact_product(block, columns)
        of_rows.append(_least_two(distances))
        of_columns += _least_two(distances.mT)[1:]
        del distances  # Or the next block would be allocated beside it.
    index0, best0, second0 = (torch.cat(parts, 1) for parts in zip(*of_rows, strict=True))
    _, best1, second1 = _least_two_of_few(torch.stack(of_columns, 2))
    index0 += count * torch.arange(len(rows), device=rows.device)[:, None]
    return Nearest(*(part.flatten().long() for part in (index0, best0, second0, best1, second1)))


def _least_two(distances: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Along the last axis. The second is in the best one's group, or is the least of another group."""
    groups = distances.unflatten(2, (-1, GROUP))
    group, _, elsewhere = _least_two_of_few(groups.amin(3))
    members = groups.gather(2, group[..., None, None].expand(-1, -1, 1, GROUP)).squeeze(2)
    member, best, beside = _least_two_of_few(members)
    return group * GROUP + member, best, torch.minimum(beside, elsewhere)


def _least_two_of_few(values: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The place of the least, the least and the second, along the last axis. Overwrites `values`."""
    best, place = values.min(2)
    return place, best, values.scatter_(2, place[..., None], 2.0 * FAR).amin(2)
