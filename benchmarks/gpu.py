"""Everything that runs on a GPU, by the clock. It needs no evaluation data for matching and retrieval.

python -m benchmarks.gpu [matching retrieval triplets networks training jobs]
"""

import itertools
import sys
import tempfile
from functools import partial

import numpy as np
import torch

import geomtasks
from benchmarks import networks, triplets
from benchmarks.match import SENECA
from benchmarks.process import match
from benchmarks.triplets import rate_of
from geomtasks.features.matching_torch import match_pairs
from geomtasks.features.retrieval import shortlist
from geomtasks.learning.batches import FreshBatches
from geomtasks.learning.networks import new_network, place
from geomtasks.learning.recipe import Recipe
from geomtasks.learning.schedules import FINE_TUNING, PAPER
from geomtasks.learning.training import Trainer
from geomtasks.learning.triplets import pixels_on


def matching(device: str, images: int = 64) -> None:
    """Ours from descriptors on the host to matches there. kornia's descriptors are on the device already."""
    from kornia.feature import match_smnn
    from skimage.data import gravel

    ground = np.block([[np.rot90(gravel(), row + column) for column in range(3)] for row in range(2)])
    features = [geomtasks.extract(ground[3 * shift :, 5 * shift :]) for shift in range(images)]
    pairs = list(itertools.combinations(range(images), 2))
    ours = rate_of(lambda: match_pairs(features, pairs, device=device), len(pairs), device)
    tensors, few = [torch.tensor(f.descriptors, device=device).float() for f in features], pairs[:100]
    theirs = rate_of(lambda: [match_smnn(tensors[a], tensors[b], 0.8) for a, b in few], len(few), device)
    count = min(map(len, features))
    print(f"matching {count} × {count}: {ours:,.0f} pairs a second; kornia {theirs:,.0f} ({ours / theirs:.1f}×)")


def retrieval(device: str, count: int = 100_000) -> None:
    signatures = np.random.default_rng(0).integers(-53, 54, (count, 512), np.int8)
    rate = rate_of(lambda: shortlist(signatures, signatures, 50, device), count, device)
    print(f"the best 50 of {count:,} signatures: {rate:,.0f} queries a second")


def training(device: str, steps: int = 100) -> None:
    """Ours cuts each batch as it goes. The usual loop, with the same network and optimiser, has one batch ready."""
    photos = networks.unseen_photos(320, 240)
    for kind, schedule in (("regression", PAPER), ("iterative", FINE_TUNING)):
        batches = FreshBatches(
            np.arange(len(photos)), photos.__getitem__, Recipe(), schedule.batch, 0, pixels_on(device)
        )
        ours, usual = (
            Trainer(place(new_network(kind, 32), torch.device(device)), schedule, 0, steps=total)
            for total in (schedule.steps, 0)
        )

        def our_loop(trainer: Trainer = ours, batches: FreshBatches = batches) -> None:
            for step in range(steps):
                trainer.step(step, *batches(step, trainer.part))

        def usual_loop(trainer: Trainer = usual, batch: tuple = batches(0, usual.part)) -> None:
            for _ in range(steps // 10):
                trainer.network.zero_grad()
                trainer.network.loss(*batch).backward()
                trainer.optimiser.step()

        rates = rate_of(our_loop, steps, device), rate_of(usual_loop, steps // 10, device)
        print(f"training {kind}, batch {schedule.batch}: {rates[0]:.0f} steps a second; the usual loop {rates[1]:.0f}")


def jobs() -> None:
    """Whole processes, after one to compile."""
    with tempfile.TemporaryDirectory() as folder:
        match(networks.TEST, f"{folder}/compile", "--device", "cuda", "--pairs", "retrieval")
        for pairs, device in itertools.product(("auto", "exhaustive"), ("cpu", "auto", "cuda")):
            run = match(SENECA, f"{folder}/{pairs}-{device}", "--pairs", pairs, "--device", device)
            stage, summary = run.summary["stages"]["match_pairs"], run.summary
            print(
                f"match --pairs {pairs} --device {device}: {run.seconds:.1f} s, of which {stage:.1f} s to match; "
                f"{summary['pairs_verified']:,} of {summary['pairs_tried']:,} pairs verified"
            )


PARTS = {
    "matching": partial(matching, "cuda"),
    "retrieval": partial(retrieval, "cuda"),
    "triplets": partial(triplets.in_memory, "cuda"),
    "networks": networks.gpu,
    "training": partial(training, "cuda"),
    "jobs": jobs,
}

if __name__ == "__main__":
    if torch.cuda.is_available():
        print(torch.cuda.get_device_name())
        for part in sys.argv[1:] or PARTS:
            PARTS[part]()
    else:
        print("skipped: there is no GPU")
