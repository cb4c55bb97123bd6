"""Aligning two whole frames: the model on thumbnails, then photometric refinement at growing sizes."""

import numpy as np
import torch
from torch import Tensor

from geomtasks.learning.alignment import COARSE_SLACKS, FINE_SLACKS
from geomtasks.learning.corners import PATCH, is_convex
from geomtasks.learning.networks import Network
from geomtasks.learning.photometric import BLOCK, local_correlations, refine
from geomtasks.learning.prediction import device_of, predict
from geomtasks.learning.sampling import from_offsets, to_offsets, to_pixels
from geomtasks.learning.triplets import resize

LARGEST_SIDE = 1024
"""Pixels that refinement goes up to. It places corners to a small part of one, so more gains little."""
TEXTURE = 9.0
"""The variance, in grey levels squared, from which a square of a thumbnail shows something."""
CORRELATED = 0.8
LEAST_SQUARES = 12
LEAST_SHARE = 0.5
"""Frames align if so many squares correlate that well, and they are this share of those that show something."""
BAR_LEVELS, BAR_MARGIN = 6, 0.02
"""A bar's greys are within the former. The latter share of the frame goes with it, for its blurred edge."""
LEAST_SLOPE_VARIANCE = 0.08
"""In each direction of a thumbnail. Rounding to whole grey levels gives half of it."""


def align_greys(network: Network, grey0: np.ndarray, grey1: np.ndarray) -> np.ndarray | None:
    """H with x1 ~ H x0, in the pixels of two (h, w) uint8 frames, or None if they do not align."""
    bars = np.minimum(_bars(grey0), _bars(grey1))  # They stand still, whatever the picture does.
    (picture0, shift0), (picture1, shift1) = (_inside(grey, bars + BAR_MARGIN * (bars > 0)) for grey in (grey0, grey1))
    if not (_fixes_both_axes(picture0) and _fixes_both_axes(picture1)):
        return None
    if (H := _align_pictures(network, picture0, picture1)) is None:
        return None
    H = shift1 @ H @ np.linalg.inv(shift0)
    return H / H[2, 2]


def _bars(grey: np.ndarray) -> np.ndarray:
    """The share of the height, and of the width, that each of two opposite bars of one grey takes."""
    shares = []
    for high, low in ((grey.max(axis), grey.min(axis)) for axis in (1, 0)):
        high, low = np.maximum(high, high[::-1]), np.minimum(low, low[::-1])
        shares.append(np.mean(np.maximum.accumulate(high) - np.minimum.accumulate(low) <= BAR_LEVELS))
    return np.array(shares)


def _inside(grey: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The frame less these shares of its sides, and the 3×3 shift from its pixels to the frame's."""
    top, left = np.ceil(shares * grey.shape).astype(int)
    return grey[top : -top or None, left : -left or None], np.array([[1, 0, left], [0, 1, top], [0, 0, 1]])


def _fixes_both_axes(grey: np.ndarray) -> bool:
    """Stripes and ramps look the same after some shifts."""
    if min(grey.shape) < 2 * BLOCK:
        return False
    slopes = np.reshape(np.gradient(resize(grey, *np.minimum(grey.shape[::-1], PATCH)).astype(float)), (2, -1))
    return bool(np.linalg.eigvalsh(np.cov(slopes))[0] > LEAST_SLOPE_VARIANCE)


@torch.no_grad()
def _align_pictures(network: Network, grey0: np.ndarray, grey1: np.ndarray) -> np.ndarray | None:
    device = device_of(network)

    def resized(width: int, height: int) -> list[Tensor]:
        return [torch.tensor(resize(g, width, height), device=device)[None, None].float() for g in (grey1, grey0)]

    thumbnails = resized(PATCH, PATCH)
    offsets = predict(network, torch.cat(thumbnails, 1).byte().cpu().numpy())
    H = from_offsets(torch.tensor(offsets, device=device))
    H = refine(thumbnails[0], thumbnails[1], H, H, COARSE_SLACKS)
    if not _aligned(thumbnails, H):
        return None
    for width, height in _sizes(np.minimum(grey0.shape, grey1.shape)[::-1]):
        a, b = resized(width, height)
        H = refine(a, b, H, H, FINE_SLACKS)
    if not _aligned(thumbnails, H):
        return None
    return to_pixels(*grey1.shape[::-1]) @ H[0].cpu().numpy() @ np.linalg.inv(to_pixels(*grey0.shape[::-1]))


def _sizes(size: np.ndarray) -> list[tuple[int, int]]:
    """Doubling (width, height) from above a thumbnail's up to the frames' own."""
    size = size * min(1, LARGEST_SIDE / size.max())
    halvings = range(int(np.ceil(np.log2(size.max() / PATCH))) - 1, -1, -1)
    return [tuple((np.ceil(size / 2**k / (2 * BLOCK)).astype(int) * 2 * BLOCK).tolist()) for k in halvings]


def _aligned(thumbnails: list[Tensor], H: Tensor) -> bool:
    rho, variance = local_correlations(thumbnails[0], thumbnails[1], H)
    agree = rho[variance > TEXTURE] > CORRELATED
    return bool(is_convex(to_offsets(H))) and int(agree.sum()) >= max(LEAST_SQUARES, LEAST_SHARE * len(agree))
