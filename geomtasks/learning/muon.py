"""An optimiser that trains a small network in few steps: Muon (Jordan et al., 2024) for filters, Adam for the rest."""

from collections.abc import Iterable

import torch
from torch import Tensor

MOMENTUM = 0.9
ADAM_DECAY = 0.99
WEIGHT_DECAY = 0.02
NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
"""Coefficients of the odd polynomial that, applied five times, takes every singular value near 1."""


class Muon:
    """Each filter bank moves along its momentum, orthogonalised and scaled to the size of a typical Adam step.

    It is no `torch.optim.Optimizer`, because making one imports torch's compiler, which takes over a second.
    """

    def __init__(self, parameters: Iterable[Tensor], rate: Tensor) -> None:
        self.state: dict[Tensor, dict[str, Tensor]] = {weight: {} for weight in parameters}
        self._rate = rate

    @torch.no_grad()
    def step(self) -> None:
        for weight in self.state:
            weight.addcmul_(self._direction(weight).add_(weight, alpha=WEIGHT_DECAY), self._rate, value=-1)

    def _direction(self, weight: Tensor) -> Tensor:
        state, gradient = self.state[weight], weight.grad
        assert gradient is not None
        momentum = state.setdefault("momentum", torch.zeros_like(weight)).lerp_(gradient, 1 - MOMENTUM)
        if weight.ndim > 1 and len(weight) > 8:
            matrix = gradient.lerp(momentum, MOMENTUM).flatten(1)
            return 0.2 * max(matrix.shape) ** 0.5 * _orthogonalised(matrix).view(weight.shape)
        square = state.setdefault("square", gradient.square()).lerp_(gradient.square(), 1 - ADAM_DECAY)
        return momentum / (square.sqrt() + 1e-8)


def _orthogonalised(matrix: Tensor) -> Tensor:
    a, b, c = NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=b, alpha=c), matrix, beta=a)
    return matrix
