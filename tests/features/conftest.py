import numpy as np
import pytest
from skimage import data as photos

from geomtasks.features.keypoints import Features


@pytest.fixture(scope="session")
def photo():
    """A real grey 512×512 photo."""
    return photos.camera()


@pytest.fixture(scope="session")
def with_descriptors():
    """Makes Features that have nothing but their descriptors."""

    def make(descriptors):
        zeros = np.zeros(len(descriptors), np.float32)
        return Features(np.column_stack([zeros, zeros]), zeros, zeros, descriptors, (1, 1))

    return make


@pytest.fixture(scope="session")
def related():
    """Makes sets of descriptors that are noisy, shuffled draws from one pool, some of them drawn twice."""

    def make(seed, counts, width=128):
        random = np.random.default_rng(seed)
        pool = random.integers(0, 256, (max(1, *counts), width), np.uint8)
        drawn = [pool[random.integers(len(pool), size=count)] for count in counts]
        noise = [
            random.integers(0, 256, d.shape, np.uint8) >> random.integers(1, 9, (len(d), 1), np.uint8) for d in drawn
        ]
        return [d ^ n for d, n in zip(drawn, noise, strict=True)]

    return make
