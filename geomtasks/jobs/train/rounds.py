"""One round of training, as each worker runs it: load the last checkpoint, take steps, and write the next."""

import time
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from geomtasks.io.store.models import Checkpoint, State, write_checkpoint
from geomtasks.io.store.photos import SOURCES, read_photos
from geomtasks.io.store.triplets import BLOCK_ROWS, Triplets
from geomtasks.jobs.train.team import Member
from geomtasks.learning.corners import corner_error
from geomtasks.learning.schedules import Kind, Schedule

if TYPE_CHECKING:
    from geomtasks.learning.batches import FreshBatches, StoredBatches
    from geomtasks.learning.networks import Network
    from geomtasks.learning.training import Trainer

VALIDATION_TRIPLETS = 128
CONFIDENCE_TRIPLETS = 4


@dataclass(frozen=True)
class Round:
    triplets: Triplets
    kind: Kind
    schedule: Schedule
    seed: int
    from_shipped: bool
    fresh: bool
    last: Checkpoint | None
    steps: int
    seconds: float
    """The round ends at step `steps`, or after this long."""

    def __call__(self, member: Member) -> tuple[int, int] | None:
        """The step reached and the id of its checkpoint's segment, from the first member."""
        import torch

        from geomtasks.learning.networks import to_safetensors

        trainer, state = self._resume(member)
        training, held_out = self.triplets.split()
        batches, leads = self._batches(training, member.device), trainer.part.start == 0
        rows = self.triplets.rows_from(np.setdiff1d(held_out, state.trained_on))
        rows = rows[:VALIDATION_TRIPLETS] if leads else rows[:0]
        validation_set = self.triplets.read(rows)

        validation, deadline = list(state.validation), time.monotonic() + self.seconds
        for step in range(len(state.loss), self.steps):
            patches, offsets = map(torch.as_tensor, batches(step, trainer.part))
            trainer.step(step, patches, offsets)
            if len(rows) and (_validates(step + 1) or step + 1 == self.steps):
                validation.append((step + 1, _mace(trainer.network, *validation_set)))
            if trainer.any_worker(time.monotonic() > deadline or member.is_cancelled()):
                break
        loss = [*state.loss, *trainer.losses()]
        trainer.check(len(loss), patches, offsets)
        if not leads or member.is_cancelled():
            return None
        state = replace(
            state,
            weights=np.frombuffer(to_safetensors(trainer.network.state_dict()), np.uint8),
            optimiser=np.frombuffer(to_safetensors(trainer.optimiser_state()), np.uint8),
            trained_on=np.union1d(state.trained_on, training),
            loss=np.array(loss, np.float32),
            validation=np.array(validation, np.float64).reshape(-1, 2),
            **self._confidence(trainer.network, rows[:CONFIDENCE_TRIPLETS] if len(rows) else np.arange(1)),
        )
        return len(loss), write_checkpoint(self.triplets.version.root, state, self._reach())

    def _reach(self) -> float:
        return self.last.segment.attributes["reach"] if self.last else self.triplets.recipe.reach

    def _resume(self, member: Member) -> tuple[Trainer, State]:
        import torch
        from safetensors.torch import load

        from geomtasks.learning.networks import load_network, new_network, place, shipped_network
        from geomtasks.learning.training import Trainer
        from geomtasks.learning.weights import shipped_photos

        if self.last:
            state = self.last.state()
            network = load_network(self.kind, self._reach(), state.weights.tobytes())
        elif self.from_shipped:
            network, state = shipped_network(), State(trained_on=shipped_photos())
        else:
            network, state = new_network(self.kind, self._reach(), self.seed), State()
        network = place(network, torch.device(member.device))
        trainer = Trainer(network, self.schedule, self.seed, member.group, self.steps)
        if self.last:
            trainer.restore(load(state.optimiser.tobytes()))
        return trainer, State(trained_on=state.trained_on, loss=state.loss, validation=state.validation)

    def _batches(self, photos: np.ndarray, device: str) -> FreshBatches | StoredBatches:
        from geomtasks.learning.batches import FreshBatches, StoredBatches
        from geomtasks.learning.triplets import pixels_on

        triplets, pixels = self.triplets, pixels_on(None if device == "cpu" else device)
        if not self.fresh:
            rows = triplets.rows_from(photos)
            return StoredBatches(rows, BLOCK_ROWS, triplets.read, self.schedule.batch, self.seed, pixels)
        sources = triplets.version.read(SOURCES, "segment", "pixels")
        read = partial(read_photos, triplets.version.root, recipe=triplets.recipe)
        return FreshBatches(
            photos,
            lambda keys: read(sources.take(sources.positions(keys))),
            triplets.recipe,
            self.schedule.batch,
            self.seed,
            pixels,
        )

    def _confidence(self, network: Network, rows: np.ndarray) -> dict[str, np.ndarray]:
        from geomtasks.learning.paper import Classification
        from geomtasks.learning.prediction import apply

        if not isinstance(network, Classification):
            return {}
        return {"confidence_rows": rows, "confidence": apply(network.confidences, network, self.triplets.read(rows)[0])}


def _validates(step: int) -> bool:
    """Four times for each doubling of the steps, from every 32 to every 2,048."""
    return step % min(max(32, 1 << step.bit_length() >> 3), 2048) == 0


def _mace(network: Network, patches: np.ndarray, offsets: np.ndarray) -> float:
    """Of the network alone: refinement would hide most of what training changes."""
    from geomtasks.learning.prediction import apply

    return float(corner_error(apply(network, network, patches), offsets).mean())
