"""The networks and the baselines.

python -m benchmarks.networks accuracy [--count N]    every method on the test photos, on one core
python -m benchmarks.networks orb                     ORB + RANSAC on the paper's test recipe
python -m benchmarks.networks by-heart                the paper's networks learn four triplets
python -m benchmarks.networks short-run               the regression network, for some minutes on a core
python -m benchmarks.networks gpu                     pairs a second on a GPU
python -m benchmarks.networks paper STORES            the paper's whole recipe, which needs a GPU
python -m benchmarks.networks ship STORE              make a store's run `iterative` the shipped model
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch
from safetensors.numpy import load, save

import geomtasks
from benchmarks.data import DATA
from benchmarks.estimators import opencv_offsets
from benchmarks.triplets import FAULTS, rate_of
from geomtasks.io.store.learning_status import scores_text
from geomtasks.io.store.models import checkpoints
from geomtasks.learning.baselines import keypoint_offsets
from geomtasks.learning.corners import corner_error, offsets_to_homography
from geomtasks.learning.networks import new_network, place, shipped_network
from geomtasks.learning.pixels import OpenCVPixels
from geomtasks.learning.prediction import apply, predict
from geomtasks.learning.recipe import Recipe
from geomtasks.learning.schedules import PAPER
from geomtasks.learning.training import Trainer
from geomtasks.learning.triplets import make_triplets, resize
from geomtasks.learning.weights import SHIPPED_FILE, TRAINED_ON

TRAIN, TEST = DATA / "photos/train", DATA / "photos/test"
CPU = torch.device("cpu")


def unseen_photos(width: int, height: int) -> np.ndarray:
    return np.stack([resize(cv2.imread(str(p), cv2.IMREAD_GRAYSCALE), width, height) for p in sorted(TEST.glob("*"))])


def unseen_triplets(count: int, recipe: Recipe) -> tuple[np.ndarray, np.ndarray]:
    photos = unseen_photos(recipe.width, recipe.height)
    return make_triplets(photos, np.arange(count) % len(photos), np.arange(count), recipe)


def accuracy(count: int) -> None:
    shipped, regression = place(shipped_network(), CPU), place(new_network("regression", 32), CPU)
    methods: dict[str, Callable[[np.ndarray], np.ndarray]] = {
        "shipped": partial(predict, shipped),
        "shipped, network alone": partial(apply, shipped, shipped),
        "OpenCV SIFT + MAGSAC": partial(opencv_offsets, features="sift", reach=32),
        "sift baseline": lambda patches: keypoint_offsets(patches, "sift", 32)[0],
        "orb baseline": lambda patches: keypoint_offsets(patches, "orb", 32)[0],
    }
    for title, recipe in (("clean", Recipe()), ("degraded", Recipe(**FAULTS))):
        patches, truth = unseen_triplets(count, recipe)
        print(f"{title}, {count:,} triplets; the identity's MACE is {corner_error(0 * truth, truth).mean():.1f}")
        seconds, found = dict.fromkeys(methods, 0.0), {name: [] for name in methods}
        for method in methods.values():
            method(patches[:2])
        for part in np.array_split(patches, 8):  # In turns, so that a busy machine slows all alike.
            for name, method in methods.items():
                started = time.process_time()
                found[name].append(method(part))
                seconds[name] += time.process_time() - started
        for name in methods:
            errors = corner_error(np.concatenate(found[name]), truth)
            print(
                f"  {name:24} MACE {errors.mean():.4f}, median {np.median(errors):.4f}, "
                f"{np.mean(errors < 1):.1%} under 1 px, {count / seconds[name]:.0f} pairs a second"
            )
    print(f"regression network: {rate_of(lambda: predict(regression, patches[:21]), 21, 'cpu'):.0f} pairs a second")


def orb(count: int) -> None:
    """In pixels of the 256 patch: OpenCV on those patches, as in the paper, and our baseline on the stored ones."""
    photos, random = unseen_photos(640, 480), np.random.default_rng(0)
    truth, origins = random.uniform(-64, 64, (count, 4, 2)), random.integers(64, [321, 161], (count, 2))
    full = OpenCVPixels().cut(photos, np.arange(count) % len(photos), origins, offsets_to_homography(truth, 256), 256)
    print(f"OpenCV ORB + RANSAC: MACE {corner_error(opencv_offsets(full, 'orb', 64), truth).mean():.1f}")
    patches, truth = unseen_triplets(count, Recipe(640, 480, 256, 64))
    offsets, failed = keypoint_offsets(patches, "orb", 32)
    print(f"orb baseline: MACE {2 * corner_error(offsets, truth).mean():.1f}, {failed.mean():.1%} failures")
    print(f"shipped: MACE {2 * corner_error(geomtasks.predict_homography(patches), truth).mean():.3f}")


def by_heart() -> None:
    patches, truth = unseen_triplets(4, Recipe())
    for kind in ("regression", "classification"):
        trainer = Trainer(place(new_network(kind, 32), CPU), replace(PAPER, batch=4, steps=200), 0)
        for step in range(100):
            trainer.step(step, torch.from_numpy(patches), torch.from_numpy(truth))
        print(f"{kind}: MACE {corner_error(predict(trainer.network, patches), truth).mean():.2f} after 100 steps")
    print(f"identity: MACE {corner_error(0 * truth, truth).mean():.2f}")


def short_run(rho: float, rate: float) -> None:
    with tempfile.TemporaryDirectory() as store:
        geomtasks.run_triplets(TRAIN, store, per_image=4, rho=rho, workers=1)
        geomtasks.run_train(store, model="regression", steps=330, batch=16, rate=rate, workers=1)
        print(scores_text(geomtasks.run_evaluate(store, model=["identity", "regression"], workers=1)["models"]))


def gpu() -> None:
    """From patches in the host's memory to offsets there."""
    patches, device = unseen_triplets(8192, Recipe())[0], torch.device("cuda")
    for name, network in (("shipped", shipped_network()), ("regression", new_network("regression", 32))):
        rate = rate_of(partial(predict, place(network, device), patches), len(patches), "cuda")
        print(f"{name} on {torch.cuda.get_device_name()}: {rate:,.0f} pairs a second")


def paper(stores: Path, kinds: list[str]) -> None:
    """It resumes from `stores`. Double the errors on the `test` recipe to compare with the paper's 9.2 and 24.1."""
    geomtasks.run_triplets(TRAIN, stores / "photos", per_image=4, device="cpu")
    for recipe in (recipes := ("train", "test")):
        geomtasks.run_triplets(TEST, stores / recipe, count=5000, recipe=recipe, device="cpu")
    for kind in kinds:
        trained = geomtasks.run_train(stores / "photos", model=kind, fresh=True, device="cuda")
        print(f"{kind}: {trained['computed'].get('steps', 0):,} steps in {trained['seconds']:.0f} s", flush=True)
        for recipe in recipes:
            scored = geomtasks.run_evaluate(stores / recipe, model=[kind], runs_from=stores / "photos", device="cuda")
            print(f"the {recipe} recipe:", scores_text(scored["models"]), sep="\n", flush=True)


def ship(store: Path) -> None:
    state = checkpoints(geomtasks.open(store).version)["iterative"].state()
    SHIPPED_FILE.write_bytes(save({**load(state.weights.tobytes()), TRAINED_ON: state.trained_on}))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=["accuracy", "orb", "by-heart", "short-run", "gpu", "paper", "ship"])
    parser.add_argument("stores", type=Path, nargs="?", default=Path("paper-stores"))
    parser.add_argument("--model", nargs="+", default=["regression", "classification"])
    parser.add_argument("--count", type=int, default=2048)
    parser.add_argument("--rho", type=float, default=32)
    parser.add_argument("--rate", type=float, default=PAPER.rate)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    {
        "accuracy": partial(accuracy, arguments.count),
        "orb": partial(orb, arguments.count),
        "by-heart": by_heart,
        "short-run": partial(short_run, arguments.rho, arguments.rate),
        "gpu": gpu,
        "paper": partial(paper, arguments.stores, arguments.model),
        "ship": partial(ship, arguments.stores),
    }[arguments.part]()
