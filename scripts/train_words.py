"""Make the visual words that signatures use, by k-means on the descriptors of the COCO training photos.

Run as `python -m scripts.train_words`. Signatures made with other words cannot be compared with those that users have
stored, so new words need a new version of the features stage.
"""

from pathlib import Path

import numpy as np

import geomtasks.features
from benchmarks.data import DATA
from geomtasks.features.extraction import extract
from geomtasks.features.retrieval import as_vectors, sums_by_word
from geomtasks.io.images import read_image

WORDS = 64
SAMPLES = 65_000
ROUNDS = 40


def train(kind: str) -> np.ndarray:
    random = np.random.default_rng(0)
    photos = sorted((DATA / "photos/train/coco").iterdir())[::2]
    found = np.concatenate(
        [extract(read_image(str(photo), None).pixels, features=kind).descriptors for photo in photos]
    )
    descriptors = random.choice(found, SAMPLES, replace=False)
    centres = as_vectors(descriptors[:WORDS])
    for _ in range(ROUNDS):
        sums, counts = sums_by_word(descriptors, centres)
        # Even values, like the descriptors' own, so that the quickest AVX2 product applies.
        centres = (2 * np.rint(sums / counts[:, None] / 2).clip(0, 127)).astype(np.uint8)
    return centres


if __name__ == "__main__":
    for kind in ("sift", "orb"):
        np.save(Path(geomtasks.features.__file__).with_name(f"{kind}_words.npy"), train(kind))
