"""The `iterative` model as a whole: the network, photometric refinement, and second tries for pairs that fail."""

import torch
from torch import Tensor
from torch.nn import functional

from geomtasks.learning.corners import corner_error, is_convex
from geomtasks.learning.iterative import Iterative
from geomtasks.learning.photometric import agreement, refine
from geomtasks.learning.sampling import from_offsets, rescaled, to_offsets

COARSE_SLACKS = (0.7, 0.3, 0.2)
FINE_SLACKS = (0.2, 0.2, 0.2, 0.2)
"""The misalignment that each pass of refinement expects: at half size, then at full size, in its own pixels."""
DOUBTFUL_DRIFT = 2.0
"""Pixels. When refinement moves the network's corners further, one of the two may be wrong."""
VIEWS = 8
"""Ways to show a pair to the network. A view's three bits swap the patches, turn them over, and transpose them."""


def align(network: Iterative, patches: Tensor) -> Tensor:
    """(N, 4, 2) offsets of (N, 2, 128, 128) patches."""
    patches = patches.float()
    halves = functional.avg_pool2d(patches, 2)
    guess = from_offsets(network(patches))
    H = _refined(halves, guess, guess, COARSE_SLACKS)
    doubtful = (corner_error(to_offsets(H), to_offsets(guess)) > DOUBTFUL_DRIFT).nonzero()[:, 0]
    for some in doubtful.split(max(1, len(patches) // VIEWS)) if len(doubtful) else ():
        guess[some], H[some] = _best_view(network, patches[some], halves[some])
    offsets = to_offsets(_refined(patches, H, guess, FINE_SLACKS))
    return torch.where(is_convex(offsets)[:, None, None], offsets, to_offsets(guess))


def _refined(pairs: Tensor, H: Tensor, prior: Tensor, slacks: tuple[float, ...]) -> Tensor:
    return refine(pairs[:, :1], pairs[:, 1:], H, prior, slacks)


def _best_view(network: Iterative, patches: Tensor, halves: Tensor) -> tuple[Tensor, Tensor]:
    """Of the network's guesses from every view, the one that aligns each pair best: before and after refinement."""
    shown = from_offsets(network(torch.cat([_shown(patches, view) for view in range(VIEWS)])))
    guesses = torch.cat([_unshown(H, view) for view, H in enumerate(shown.split(len(patches)))])
    halves = halves.repeat(VIEWS, 1, 1, 1)
    refined = _refined(halves, guesses, guesses, COARSE_SLACKS)
    evidence = agreement(halves[:, :1], halves[:, 1:], refined).nan_to_num(-torch.inf).view(VIEWS, -1)
    best = evidence.argmax(0) * len(patches) + torch.arange(len(patches), device=patches.device)
    return guesses[best], refined[best]


def _shown(patches: Tensor, view: int) -> Tensor:
    flipped = patches.flip([1] * bool(view & 1) + [2, 3] * bool(view & 2))
    return flipped.mT if view & 4 else flipped


def _unshown(H: Tensor, view: int) -> Tensor:
    """The normalised H of the pair itself, from that of its view."""
    change = H.new_tensor([1, 1, -1 if view & 2 else 1]).diag()[[1, 0, 2] if view & 4 else [0, 1, 2]]
    return rescaled(change @ (torch.linalg.inv_ex(H)[0] if view & 1 else H) @ change)
