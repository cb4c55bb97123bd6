"""Running a network on many pairs, in batches that fit its device."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor

from geomtasks.devices import batch_size, in_batches
from geomtasks.learning.alignment import align
from geomtasks.learning.iterative import Iterative
from geomtasks.learning.networks import Network

PAIR_BYTES = 12 << 20
"""Memory that one pair needs at the peak, in any of the models."""


def predict(network: Network, patches: np.ndarray) -> np.ndarray:
    """(N, 4, 2) float32 offsets of (N, 2, 128, 128) uint8 patches. `iterative`'s are refined."""
    return apply(partial(align, network) if isinstance(network, Iterative) else network, network, patches)


def apply(function: Callable[[Tensor], Tensor], network: Network, patches: np.ndarray) -> np.ndarray:
    """`function` of at least one pair, where the network lies and with it out of training mode."""
    device = device_of(network.eval())

    def run(batch: slice) -> np.ndarray:
        return function(torch.tensor(patches[batch], device=device)).cpu().numpy()

    with torch.no_grad():
        return np.concatenate(list(in_batches(run, len(patches), batch_size(device, PAIR_BYTES))))


def device_of(network: Network) -> torch.device:
    return network.head.weight.device
