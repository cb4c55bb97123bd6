"""Sampling images under homographies in torch. Points here are normalised: an image spans −1 to 1, edge to edge."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from geomtasks.learning.corners import PATCH, constant, corners, offsets_to_homography

NEAREST_DEPTH = 0.05
"""A point nearer the horizon than this is held there, so that a wild estimate stays finite."""


def grid(height: int, width: int, device: torch.device) -> Tensor:
    """The (3, height × width) homogeneous centres of an image's pixels, row by row."""
    y, x = ((2 * torch.arange(n, device=device) + 1) / n - 1 for n in (height, width))
    return torch.stack([x.repeat(height), y.repeat_interleave(width), x.new_ones(height * width)])


def project(H: Tensor, points: Tensor) -> Tensor:
    """(N, 2, M): where each of (N, 3, 3) homographies puts (3, M) points."""
    moved = H @ points
    return moved[:, :2] / moved[:, 2:].clamp(min=NEAREST_DEPTH)


def sample(images: Tensor, at: Tensor, padding: str = "zeros") -> Tensor:
    """(N, C, M): (N, C, h, w) images read bilinearly at (N, 2, M) points."""
    return functional.grid_sample(images, at.mT[:, None], padding_mode=padding, align_corners=False)[:, :, 0]


def to_pixels(width: int, height: int) -> np.ndarray:
    """The 3×3 map from normalised points to the pixels of an image of this size."""
    return np.array([[width / 2, 0, (width - 1) / 2], [0, height / 2, (height - 1) / 2], [0, 0, 1]])


def from_offsets(offsets: Tensor) -> Tensor:
    """The normalised homographies of (N, 4, 2) corner offsets in pixels."""
    pixels = to_pixels(PATCH, PATCH)
    return rescaled(
        constant(np.linalg.inv(pixels), offsets) @ offsets_to_homography(offsets) @ constant(pixels, offsets)
    )


def to_offsets(H: Tensor) -> Tensor:
    """The (N, 4, 2) corner offsets, in pixels, of normalised homographies."""
    square = constant(np.vstack([(2 * corners().T + 1) / PATCH - 1, np.ones(4)]), H)
    return (project(H, square) - square[:2]).mT * (PATCH / 2)


def rescaled(H: Tensor) -> Tensor:
    """H with the image's centre at depth 1."""
    return H / H[:, 2:, 2:]


def near_identity(steps: Tensor) -> Tensor:
    """The identity plus (N, 8) changes to its first eight entries."""
    return functional.pad(steps, (0, 1)).view(-1, 3, 3) + torch.eye(3, device=steps.device)


def standardised(images: Tensor) -> Tensor:
    """Each (h, w) image with a mean of 0 and a deviation near 1. A blank one stays blank."""
    images = images.float()
    centred = images - images.mean((-2, -1), keepdim=True)
    return centred * (centred.square().mean((-2, -1), keepdim=True) + 1).rsqrt()
