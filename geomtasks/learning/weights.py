"""The shipped model's file. Reading what it was trained on needs no torch."""

from functools import cache
from pathlib import Path

import numpy as np
from safetensors import safe_open

SHIPPED_FILE = Path(__file__).with_name("iterative.safetensors")
TRAINED_ON = "trained_on"
"""The tensor, beside the weights, that holds the sorted keys of the training photos."""


@cache
def shipped_photos() -> np.ndarray:
    with safe_open(SHIPPED_FILE, "numpy") as file:
        return file.get_tensor(TRAINED_ON)
