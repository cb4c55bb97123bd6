"""The pixel operations that triplets need, in batches on any torch device."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from geomtasks.devices import runs_triton
from geomtasks.learning.corners import homography_to_offsets
from geomtasks.learning.sampling import grid, sample, to_pixels


@dataclass(frozen=True)
class TorchPixels:
    device: str

    def put(self, values: np.ndarray) -> Tensor:
        return torch.as_tensor(values).to(self.device, non_blocking=True)

    def get(self, values: Tensor) -> np.ndarray:
        return values.cpu().numpy()

    def floats(self, patches: Tensor) -> Tensor:
        return patches.float()

    def bytes(self, patches: Tensor) -> Tensor:
        return patches.round_().clamp_(0, 255).to(torch.uint8)

    def cut(self, photos: Tensor, which: np.ndarray, origins: np.ndarray, H: np.ndarray, size: int) -> Tensor:
        if runs_triton(self.device):
            from geomtasks.learning.pixels_triton import cut

            places = self.put(np.column_stack([which, origins]))
            return cut(photos.contiguous(), places.contiguous(), self.put(H.astype(np.float32, order="C")), size)

        # Only the window that the corners can reach is copied out of each photo, and turned to floats.
        margin = int(np.ceil(abs(homography_to_offsets(H, size)).max())) + 1
        side = min(size + 2 * margin, *photos.shape[1:])
        corner = np.clip(origins - margin, 0, np.array(photos.shape[:0:-1]) - side)
        to_window = H.copy()
        to_window[:, :2] += (origins - corner)[:, :, None] * H[:, 2:]
        normalised = np.linalg.inv(to_pixels(side, side)) @ to_window @ to_pixels(size, size)
        normalised /= normalised[:, 2:, 2:]

        each, x, y, window_x, window_y = self.put(np.column_stack([which, origins, corner])).T
        windows = photos.unfold(1, side, 1).unfold(2, side, 1)[each, window_y, window_x]
        at = self.put(normalised.astype(np.float32)) @ grid(size, size, photos.device)
        b = sample(windows[:, None].float(), at[:, :2] / at[:, 2:], "border").view(-1, size, size)
        return torch.stack([photos.unfold(1, size, 1).unfold(2, size, 1)[each, y, x], self.bytes(b)], 1)

    def blur(self, patches: Tensor, kernels: np.ndarray) -> Tensor:
        padded = functional.pad(patches[None], (kernels.shape[1] // 2,) * 4, mode="reflect")
        return functional.conv2d(padded, self.put(kernels)[:, None], groups=len(kernels))[0]
