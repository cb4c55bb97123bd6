"""The two nearest neighbours in both directions, for a batch of pairs at once, on any torch device.

The distances are the CPU kernel's integers. Every factor is a whole number that bfloat16 holds exactly, and every
partial sum is a whole number below 2²⁴, which float32 holds exactly in any order of adding.
"""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from geomtasks.devices import runs_triton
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


def bytes_per_pair(count: int, device: str) -> int:
    """Peak memory for one pair of `count` keypoints each: both images, and without Triton a block of distances."""
    return 8192 * padded(count) + (0 if runs_triton(device) else 5 * min(padded(count) ** 2, BLOCK))


def upload(images: Sequence[NDArray[np.uint8]], device: str) -> tuple[Tensor, Tensor]:
    """The descriptors as (I, N, D) int8 vectors, and their (I, N) squared lengths. Padding is FAR from everything."""
    count = padded(max(map(len, images)))
    values = torch.empty((len(images), count, images[0].shape[1]), dtype=torch.uint8, pin_memory=device != "cpu")
    for place, descriptors in zip(values.numpy(), images, strict=True):
        place[: len(descriptors)] = descriptors
    values = values.to(device)
    if values.shape[2] == ORB_BYTES:  # Between vectors of bits, squared distance is Hamming distance.
        values = (values[..., None] >> torch.arange(8, dtype=torch.uint8, device=device) & 1).flatten(2)
    else:
        values -= 128
    real = torch.arange(count, device=device) < torch.tensor([len(image) for image in images], device=device)[:, None]
    vectors = values.view(torch.int8) * real[..., None]
    return vectors, torch.where(real, vectors.int().square_().sum(2, dtype=torch.int32), FAR)


def nearest(vectors: Tensor, norms: Tensor, pairs: Tensor) -> Nearest[Tensor]:
    """The neighbours of (P, 2) pairs of uploaded images, laid end to end as one pair of P × N keypoints."""
    if runs_triton(vectors.device):
        from geomtasks.features import nearest_triton

        index0, *distances = nearest_triton.least_two(vectors, norms, pairs)
    else:
        index0, *distances = least_two(vectors, norms, pairs)
    index0 = index0 + vectors.shape[1] * torch.arange(len(pairs), device=pairs.device)[:, None]
    return Nearest(*(part.flatten().long() for part in (index0, *distances)))


def least_two(vectors: Tensor, norms: Tensor, pairs: Tensor) -> tuple[Tensor, ...]:
    """The fields of `Nearest`, each (P, N). A row (a, |a|², 1) times a column (−2b, 1, |b|²) is their distance."""
    places = torch.tensor((*DIGITS, 1 << 24), device=norms.device)  # The last digit is 0; it aligns D for tensor cores.
    digits = norms[..., None] // places % 256
    vectors, digits, places = (part.bfloat16() for part in (vectors, digits, places.expand_as(digits)))
    rows = torch.cat([vectors, digits, places], 2)[pairs[:, 0]]
    columns = torch.cat([-2 * vectors, places, digits], 2)[pairs[:, 1]]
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
    return index0, best0, second0, best1, second1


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
