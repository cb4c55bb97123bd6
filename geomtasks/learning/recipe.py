"""How triplets are cut and degraded, and which photos are kept out of training."""

from dataclasses import dataclass

import numpy as np

from geomtasks.errors import InputError
from geomtasks.learning.corners import PATCH

HELD_OUT_SHARE = 0.1


@dataclass(frozen=True)
class Recipe:
    """`patch` and `rho` are in pixels of the resized photo. The faults apply to each 128-pixel patch on its own."""

    width: int = 320
    height: int = 240
    patch: int = PATCH
    rho: float = 32
    blur: float = 0
    """The longest motion blur, in pixels."""
    gain: float = 0
    """Brightness is multiplied by 1 ± this."""
    bias: float = 0
    """Up to this many grey levels are added or taken away."""
    occlusion: int = 0
    """The side of a square occluder, in pixels."""
    noise: float = 0
    """The standard deviation of sensor noise, in grey levels."""
    clean_share: float = 0
    """The share of triplets that are left undegraded."""

    def __post_init__(self) -> None:
        if self.patch + 2 * self.margin > min(self.width, self.height):
            raise InputError(
                f"a patch of {self.patch} with rho {self.rho:g} on each side "
                f"does not fit the {self.width}×{self.height} photo"
            )
        if self.rho >= self.patch / 2:
            raise InputError(f"rho {self.rho:g} lets corners cross: it must be under half of the patch, {self.patch}")

    @property
    def margin(self) -> int:
        return int(np.ceil(self.rho))

    @property
    def scale(self) -> float:
        """Pixels of the photo to one of a stored patch."""
        return self.patch / PATCH

    @property
    def reach(self) -> float:
        """ρ in pixels of a stored patch."""
        return self.rho / self.scale

    @property
    def degrades(self) -> bool:
        return any((self.blur, self.gain, self.bias, self.occlusion, self.noise))


def photo_key(content_hash: str) -> int:
    """A photo's identity in triplets and models: the first 63 bits of its bytes' SHA-256, whatever its name."""
    return int(content_hash[:16], 16) >> 1


def training_photos(keys: np.ndarray) -> np.ndarray:
    """The sorted keys that training may use: all but those in the lowest tenth of the range of keys.

    Of two or more photos, at least one is held out, and at least one is not.
    """
    keys = np.unique(keys)
    held_out = int(np.sum(keys < HELD_OUT_SHARE * 2.0**63))
    return keys[min(max(held_out, 1), len(keys) - 1) :]
