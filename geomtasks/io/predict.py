"""Using the shipped model, or a run from any store, on pairs of patches or on whole frames."""

import os
from functools import lru_cache

import cv2
import numpy as np
import torch
from numpy.typing import ArrayLike

from geomtasks.errors import InputError
from geomtasks.io.location import Location
from geomtasks.io.store.log import open_version
from geomtasks.io.store.models import Checkpoint, checkpoints, find_model
from geomtasks.learning.corners import PATCH
from geomtasks.learning.frames import align_greys
from geomtasks.learning.networks import Network, load_network, place, shipped_network
from geomtasks.learning.paper import BINS, Classification
from geomtasks.learning.prediction import apply, predict
from geomtasks.settings.base import Device
from geomtasks.settings.learning import SHIPPED

type Store = str | os.PathLike[str] | None


def predict_homography(
    patches: ArrayLike, model: str = SHIPPED, *, store: Store = None, device: Device = "auto"
) -> np.ndarray:
    """The (N, 4, 2) corner offsets of (N, 2, 128, 128) uint8 pairs A and B, such that B(p) = A(H p).

    `model` is "shipped", or the name of a training run in `store`.
    """
    pairs, network = _pairs(patches), _find(model, store, device)
    return predict(network, pairs) if len(pairs) else np.empty((0, 4, 2), np.float32)


def corner_confidences(
    patches: ArrayLike, model: str = "classification", *, store: Store, device: Device = "auto"
) -> np.ndarray:
    """A classification run's (N, 4, 21, 21) probabilities for each corner: dy by dx, in equal bins over ±ρ."""
    pairs, network = _pairs(patches), _find(model, store, device)
    if not isinstance(network, Classification):
        raise InputError(f"{model} is not a classification network, so it has no confidence maps")
    return apply(network.confidences, network, pairs) if len(pairs) else np.empty((0, 4, BINS, BINS), np.float32)


def align_frames(
    image0: ArrayLike, image1: ArrayLike, model: str = SHIPPED, *, store: Store = None, device: Device = "auto"
) -> np.ndarray | None:
    """The 3×3 H with x1 ~ H x0 between two uint8 frames of any size, in their pixels; None if they do not align.

    It is for frames that show much the same view, as in video: corners may move by about a quarter of the frame.
    """
    return align_greys(_find(model, store, device), _grey(image0, "image0"), _grey(image1, "image1"))


@lru_cache(maxsize=2)
def load_model(checkpoint: Checkpoint | None, device: str) -> Network:
    """A checkpoint's network, or the shipped one, on a torch device. It is shared, so it is not for training."""
    if checkpoint is None:
        return place(shipped_network(), torch.device(device)).eval()
    weights = checkpoint.read("weights")["weights"].tobytes()
    network = load_network(checkpoint.kind, checkpoint.segment.attributes["reach"], weights)
    return place(network, torch.device(device)).eval()


def _find(model: str, store: Store, device: Device) -> Network:
    if device not in ("auto", "cpu", "cuda"):
        raise InputError(f"device must be auto, cpu or cuda, not {device!r}")
    on_gpu = device != "cpu" and torch.cuda.is_available()
    if device == "cuda" and not on_gpu:
        raise InputError("device is cuda, but this machine has no GPU that torch can use")
    runs = {} if store is None else checkpoints(open_version(Location.parse(store)))
    others = ("and with store= the runs of that store",) if store is None else ()
    return load_model(find_model(runs, model, others), "cuda" if on_gpu else "cpu")


def _pairs(patches: ArrayLike) -> np.ndarray:
    pairs = np.ascontiguousarray(patches)
    if pairs.dtype != np.uint8 or pairs.shape[1:] != (2, PATCH, PATCH):
        raise InputError(f"patches must be (N, 2, {PATCH}, {PATCH}) uint8, not {pairs.shape} {pairs.dtype}")
    return pairs


def _grey(image: ArrayLike, name: str) -> np.ndarray:
    pixels = np.ascontiguousarray(image)
    if pixels.dtype != np.uint8 or pixels.ndim < 2 or pixels.shape[2:] not in ((), (1,), (3,), (4,)) or not pixels.size:
        raise InputError(f"{name} must be a grey, RGB or RGBA uint8 image, not {pixels.shape} {pixels.dtype}")
    return (
        pixels.reshape(pixels.shape[:2]) if pixels.shape[2:] in ((), (1,)) else cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    )
