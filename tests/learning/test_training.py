import socket
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from geomtasks.jobs.train.team import join_group
from geomtasks.learning import batches, replay
from geomtasks.learning.corners import corner_error
from geomtasks.learning.networks import new_network, place, shipped_network
from geomtasks.learning.pixels import OpenCVPixels
from geomtasks.learning.recipe import Recipe
from geomtasks.learning.schedules import FINE_TUNING, FROM_SCRATCH, Schedule
from geomtasks.learning.training import Trainer
from tests.photos import triplets


def gradients(batch, group=None):
    """In eval mode, which sets batch norm aside."""
    trainer = Trainer(shipped_network().eval(), replace(FROM_SCRATCH, batch=len(batch[0])), 0, group)
    loss = trainer.gradients(0, *(torch.from_numpy(array[trainer.part]) for array in batch))
    return torch.cat([loss[None], *(weight.grad.flatten() for weight in trainer.weights.values())])


def test_two_workers_get_the_gradients_of_one_even_on_unequal_parts():
    batch, listener = triplets(5), socket.create_server(("127.0.0.1", 0))
    point, descriptor = listener.getsockname(), listener.detach()

    def member(rank):
        return gradients(batch, join_group(point, None if rank else descriptor, rank, 2, "127.0.0.1", "cpu"))

    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(member, range(2))
    alone = gradients(batch)
    assert torch.equal(first, second) and (first - alone).norm() < 2e-3 * alone.norm()


def test_a_batch_that_runs_out_of_memory_is_split_into_the_same_gradients(monkeypatch):
    batch, kind = triplets(5), type(shipped_network())
    whole, loss = gradients(batch), kind.loss

    def small(self, patches, truth):
        if len(patches) > 2:
            raise torch.OutOfMemoryError
        return loss(self, patches, truth)

    monkeypatch.setattr(kind, "loss", small)
    assert (gradients(batch) - whole).norm() < 2e-3 * whole.norm()


def test_our_network_learns_a_few_triplets_by_heart():
    patches, offsets = map(torch.from_numpy, triplets(2))
    trainer = Trainer(new_network("iterative", 32), replace(FROM_SCRATCH, batch=2, rate=0.01), 0)
    for step in range(35):
        trainer.step(step, patches, offsets)
    assert corner_error(trainer.network(patches), offsets).mean() < 10  # The identity's is 24.


@pytest.mark.gpu
@pytest.mark.parametrize("kind", ["iterative", "regression", "classification"])
def test_replayed_steps_learn_as_plain_ones(kind, monkeypatch):
    patches, offsets = (torch.from_numpy(array).cuda().split(8) for array in triplets(64))

    def learned():
        network = place(new_network(kind, 32), torch.device("cuda"))
        trainer = Trainer(network, Schedule(steps=8, batch=8, rate=1e-3, stepped=True), 0)
        for step in range(8):
            trainer.step(step, patches[step], offsets[step])
        return trainer.losses(), network.head.weight

    losses, head = learned()
    monkeypatch.setattr(replay, "PLAIN_CALLS", 8)
    plain_losses, plain_head = learned()
    assert losses == pytest.approx(plain_losses, rel=0.03) and (head - plain_head).norm() < 0.1 * plain_head.norm()


@pytest.mark.gpu
def test_gradients_pass_through_nccl():
    listener = socket.create_server(("127.0.0.1", 0))
    group = join_group(listener.getsockname(), listener.detach(), 0, 1, "127.0.0.1", "cuda")
    batch, found = [torch.from_numpy(array).cuda() for array in triplets(8)], []
    for team in (group, None):
        trainer = Trainer(shipped_network().cuda(), replace(FINE_TUNING, batch=8), 0, team)
        for step in range(5):
            trainer.step(step, *batch)
        assert trainer.any_worker(True) and not trainer.any_worker(False)
        found.append(trainer.losses())
    group.abort()
    assert found[0] == pytest.approx(found[1], abs=0.02)


@given(st.integers(1, 40), st.integers(1, 12))
def test_stored_batches_give_each_row_once_an_epoch_from_any_starting_step(count, batch):
    rows, held = np.arange(2 * count)[::2], []

    def read(wanted):
        held.append(len(wanted))
        return wanted, wanted

    def source():
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(batches, "WINDOW_BYTES", 2 * 3 * 4 * 2 * 128**2)  # Two windows of three chunks of four rows.
            return batches.StoredBatches(rows, 4, read, batch, 0, OpenCVPixels())

    unbroken = source()
    steps = [unbroken(step, slice(0, batch))[0] for step in range(2 * count // batch + 1)]
    seen = np.concatenate(steps)
    assert sorted(seen[:count]) == sorted(seen[count : 2 * count]) == list(rows) and max(held) <= 6
    assert np.array_equal(source()(len(steps) - 1, slice(batch // 2, batch))[0], steps[-1][batch // 2 :])


def test_fresh_batches_reach_every_photo_through_a_bounded_window(monkeypatch):
    monkeypatch.setattr(batches, "WINDOW_BYTES", 2 * 320 * 240)
    held = []

    def read(keys):
        held.append(len(keys))
        return np.broadcast_to(keys.astype(np.uint8)[:, None, None], (len(keys), 240, 320)).copy()

    source = batches.FreshBatches(np.arange(5), read, Recipe(), 16, 0, OpenCVPixels())
    made = [source(step, slice(0, 16)) for step in range(12)]
    assert {int(level) for patches, _ in made for level in patches[:, 0, 0, 0]} == set(range(5)) and max(held) == 2
    assert len(np.unique([offsets[:, 0, 0] for _, offsets in made])) == 12 * 16


@pytest.mark.parametrize(
    ("cpu", "mixed"),
    [
        ({"cpu_name": "Intel Xeon", "avx512_bf16": True, "amx_bf16": True}, True),
        ({"cpu_name": "Intel Xeon", "avx512_bf16": True, "amx_bf16": False}, False),
        ({"cpu_name": "AMD EPYC", "avx512_bf16": True, "amx_bf16": False}, True),
        ({"cpu_name": "Apple M2"}, False),
    ],
)
def test_bfloat16_is_used_only_where_it_is_quicker(monkeypatch, cpu, mixed):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: cpu)
    assert place(new_network("iterative", 32), torch.device("cpu")).mixed_precision is mixed
