"""The `iterative` model as a whole: the network, photometric refinement, and second tries for pairs that fail."""

import torch
from torch import Tensor
from torch.nn import functional

from geomtasks.learning.corners import corner_error, is_convex
from geomtasks.learning.iterative import Iterative
from geomtasks.learning.photometric import agreement, refine
from geomtasks.learning.sampling import from_offsets, rescaled, to_offsets

COARSE_SLACKS = (1.0, 0.7, 0.5, 0.3)
FINE_SLACKS = (0.3, 0.3, 0.3)
"""The misalignment that each step of refinement expects: at half size, then at full size, in its own pixels."""
DOUBTFUL_DRIFT = 2.0
"""Pixels. When refinement moves the network's corners further, one of the two may be wrong."""


def align(network: Iterative, patches: Tensor) -> Tensor:
    """(N, 4, 2) offsets of (N, 2, 128, 128) patches."""
    patches = patches.float()
    guess, H = _attempt(network, patches, 0)
    doubtful = (corner_error(to_offsets(H), to_offsets(guess)) > DOUBTFUL_DRIFT).nonzero()[:, 0]
    if len(doubtful):
        guess[doubtful], H[doubtful] = _best_of_all_views(network, patches[doubtful], guess[doubtful], H[doubtful])
    offsets = to_offsets(refine(*patches.split(1, 1), H, FINE_SLACKS, guess))
    return torch.where(is_convex(offsets)[:, None, None], offsets, to_offsets(guess))


def _attempt(network: Iterative, patches: Tensor, view: int) -> tuple[Tensor, Tensor]:
    """The network's normalised H, and that H refined at half size.

    The three bits of `view` swap the patches, turn them upside down, and transpose them before the network looks.
    """
    swap, turn, transpose = view & 1, view & 2, view & 4
    seen = patches.flip([1] * bool(swap) + [2, 3] * bool(turn))
    guess = from_offsets(network(seen.mT if transpose else seen))
    change = guess.new_tensor([[1, 0, 0], [0, 1, 0], [0, 0, -1 if turn else 1]])[[1, 0, 2] if transpose else [0, 1, 2]]
    guess = rescaled(change @ (torch.linalg.inv_ex(guess)[0] if swap else guess) @ change)
    return guess, refine(*_halved(patches), guess, COARSE_SLACKS, guess)


def _best_of_all_views(network: Iterative, patches: Tensor, guess: Tensor, H: Tensor) -> tuple[Tensor, Tensor]:
    attempts = [(guess, H), *(_attempt(network, patches, view) for view in range(1, 8))]
    best = torch.stack([agreement(*_halved(patches), H) for _, H in attempts]).nan_to_num(-torch.inf).argmax(0)
    guesses, refined = (torch.stack(each)[best, torch.arange(len(best))] for each in zip(*attempts, strict=True))
    return guesses, refined


def _halved(patches: Tensor) -> tuple[Tensor, ...]:
    return functional.avg_pool2d(patches, 2).split(1, 1)
