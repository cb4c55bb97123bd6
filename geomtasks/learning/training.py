"""One step of training, alone or as one of several workers, and the state that resumes it."""

from collections.abc import Mapping
from functools import reduce
from typing import Any

import torch
from torch import Tensor

from geomtasks.devices import in_batches
from geomtasks.errors import GeomtasksError
from geomtasks.learning.iterative import Iterative
from geomtasks.learning.muon import Muon
from geomtasks.learning.networks import Network
from geomtasks.learning.schedules import Schedule
from geomtasks.seeds import derive

PAPER_MOMENTUM = 0.9
LARGEST_GRADIENT = 1.0
"""The norm that `iterative`'s gradient is clipped to. The paper's networks are not clipped."""


class Trainer:
    """Trains a network in place. With a `torch.distributed` process group, each worker takes a part of every batch."""

    def __init__(self, network: Network, schedule: Schedule, seed: int, group: Any = None) -> None:
        self.network, self.schedule, self.seed, self.group = network, schedule, seed, group
        self.weights = dict(network.named_parameters())
        self.optimiser = (
            Muon(self.weights.values())
            if isinstance(network, Iterative)
            else torch.optim.SGD(self.weights.values(), schedule.rate, PAPER_MOMENTUM)
        )

    @property
    def part(self) -> slice:
        """This worker's rows of each batch."""
        rank, size = (self.group.rank(), self.group.size()) if self.group else (0, 1)
        return slice(self.schedule.batch * rank // size, self.schedule.batch * (rank + 1) // size)

    def step(self, number: int, patches: Tensor, offsets: Tensor) -> float:
        """Learn from this worker's part of batch `number`, and return the whole batch's loss."""
        self.network.train()
        loss = self.gradients(number, patches, offsets)
        limit = LARGEST_GRADIENT if isinstance(self.network, Iterative) else torch.inf
        if not (loss + torch.nn.utils.clip_grad_norm_(self.weights.values(), limit)).isfinite():
            raise _diverged(number + 1)
        self.optimiser.param_groups[0]["lr"] = self.schedule.rate_at(number)
        self.optimiser.step()
        return loss.item()

    def gradients(self, number: int, patches: Tensor, offsets: Tensor) -> Tensor:
        """Give every weight the gradient of the whole batch's loss, and return that loss."""

        def backward(piece: slice) -> list[Tensor]:
            self.optimiser.zero_grad()
            loss = self.network.loss(patches[piece], offsets[piece]) * (len(offsets[piece]) / self.schedule.batch)
            loss.backward()
            return [loss.detach(), *(weight.grad for weight in self.weights.values() if weight.grad is not None)]

        with torch.random.fork_rng([patches.device] if patches.is_cuda else []):
            torch.manual_seed(derive("dropout", self.seed, number, self.part.start))
            pieces = in_batches(backward, len(patches), len(patches))  # One piece, unless memory runs out.
            sums = reduce(lambda total, piece: list(map(torch.add, total, piece)), pieces)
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
        votes = torch.tensor([float(says)], device=self.network.head.weight.device)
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


def _diverged(step: int) -> GeomtasksError:
    return GeomtasksError(
        f"the loss became NaN or infinite at step {step:,}; the last good checkpoint, if any, is kept. "
        "Try a lower --rate, under a new --name"
    )
