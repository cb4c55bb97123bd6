"""One step of training, alone or as one of several workers, and the state that resumes it."""

import math
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

import torch
from torch import Tensor

from geomtasks.devices import in_batches, runs_triton
from geomtasks.errors import GeomtasksError
from geomtasks.learning.iterative import Iterative
from geomtasks.learning.muon import Muon
from geomtasks.learning.networks import Network
from geomtasks.learning.replay import Replayed
from geomtasks.learning.schedules import Schedule
from geomtasks.seeds import derive

PAPER_MOMENTUM = 0.9
LARGEST_GRADIENT = 1.0
"""The norm that `iterative`'s gradient is clipped to. The paper's networks are not clipped."""
UNREAD_LOSSES = 32
"""Steps between looks at the loss, since each look makes a GPU finish its queue and then wait for more."""
COMPILED_TRIPLETS = 1_000_000
"""From a run of this many, the 20 seconds that torch takes to compile the paper's networks for a GPU are won back."""


class Trainer:
    """Trains a network in place. With a `torch.distributed` process group, each worker takes a part of every batch."""

    def __init__(self, network: Network, schedule: Schedule, seed: int, group: Any = None, steps: int = 0) -> None:
        """`steps` is how long the whole run is, which decides whether compiling pays."""
        self.network, self.schedule, self.seed, self.group = network, schedule, seed, group
        self.weights, self.device = dict(network.named_parameters()), network.head.weight.device
        self._rate = torch.zeros((), device=self.device)
        self._loss: Callable[[Tensor, Tensor], Tensor] = network.loss
        if isinstance(network, Iterative):
            self.optimiser: Muon | torch.optim.SGD = Muon(self.weights.values(), self._rate)
        else:
            self.optimiser = torch.optim.SGD(self.weights.values(), self._rate, PAPER_MOMENTUM, fused=True)
            if steps * schedule.batch >= COMPILED_TRIPLETS and runs_triton(self.device):
                self._loss = torch.compile(network.loss, dynamic=False)
        self._sums, self._update = Replayed(self._own_sums, self.device), Replayed(self._move_weights, self.device)
        self._losses: list[float] = []
        self._unread: list[tuple[int, Tensor]] = []

    @property
    def part(self) -> slice:
        """This worker's rows of each batch."""
        rank, size = (self.group.rank(), self.group.size()) if self.group else (0, 1)
        return slice(self.schedule.batch * rank // size, self.schedule.batch * (rank + 1) // size)

    def step(self, number: int, patches: Tensor, offsets: Tensor) -> None:
        """Learn from this worker's part of batch `number`. A GPU goes on with that while the next batch is made."""
        if len(self._unread) == UNREAD_LOSSES:
            self.losses()
        self.network.train()
        self._unread.append((number, self.gradients(number, patches, offsets).clone()))
        self._rate.fill_(self.schedule.rate_at(number))
        self._update()

    def losses(self) -> list[float]:
        """The whole batch's loss at each of this trainer's steps. Raises if one is not finite."""
        while self._unread:
            number, loss = self._unread.pop(0)
            self._losses.append(loss.item())
            if not math.isfinite(self._losses[-1]):
                raise _diverged(number + 1)
        return self._losses

    def gradients(self, number: int, patches: Tensor, offsets: Tensor) -> Tensor:
        """Give every weight the gradient of the whole batch's loss, and return that loss."""
        with torch.random.fork_rng([self.device] if patches.is_cuda else []):
            generator = torch.cuda.default_generators[self.device.index] if patches.is_cuda else torch.default_generator
            generator.manual_seed(derive("dropout", self.seed, number, self.part.start))
            sums = self._sums(patches, offsets)
        if self.group:
            for sent in [self.group.allreduce([tensor]) for tensor in sums]:
                sent.wait()
        for weight, gradient in zip(self.weights.values(), sums[1:], strict=True):
            weight.grad = gradient
        return sums[0]

    def check(self, steps: int, patches: Tensor, offsets: Tensor) -> None:
        """Raise if the latest step has left weights that give no finite loss. They must not become a checkpoint."""
        with torch.no_grad():
            if not self.network.eval().loss(patches, offsets).isfinite():
                raise _diverged(steps)

    def any_worker(self, says: bool) -> bool:
        """Whether any of the workers says so, so that they all act alike."""
        if not self.group:
            return says
        votes = torch.tensor([float(says)], device=self.device)
        self.group.allreduce([votes]).wait()
        return bool(votes)

    def optimiser_state(self) -> dict[str, Tensor]:
        """The optimiser's running averages, named as `average/weight`."""
        state = self.optimiser.state
        return {f"{key}/{name}": value for name, w in self.weights.items() for key, value in state[w].items()}

    def restore(self, optimiser_state: Mapping[str, Tensor]) -> None:
        for path, value in optimiser_state.items():
            key, name = path.split("/")
            self.optimiser.state[self.weights[name]][key] = torch.empty_like(self.weights[name]).copy_(value)

    def _own_sums(self, patches: Tensor, offsets: Tensor) -> list[Tensor]:
        """This worker's share of the loss, and of each weight's gradient."""

        def backward(piece: slice) -> list[Tensor]:
            self.network.zero_grad()
            loss = self._loss(patches[piece], offsets[piece]) * (len(offsets[piece]) / self.schedule.batch)
            loss.backward()
            return [loss.detach(), *(weight.grad for weight in self.weights.values() if weight.grad is not None)]

        pieces = in_batches(backward, len(patches), len(patches))  # One piece, unless memory runs out.
        return reduce(lambda total, piece: list(map(torch.add, total, piece, strict=True)), pieces)

    def _move_weights(self) -> None:
        if isinstance(self.network, Iterative):
            torch.nn.utils.clip_grad_norm_(self.weights.values(), LARGEST_GRADIENT)
        self.optimiser.step()


def _diverged(step: int) -> GeomtasksError:
    return GeomtasksError(
        f"the loss became NaN or infinite at step {step:,}; the last good checkpoint, if any, is kept. "
        "Try a lower --rate, under a new --name"
    )
