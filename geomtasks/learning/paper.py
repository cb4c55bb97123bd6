"""The two networks of DeTone, Malisiewicz and Rabinovich, "Deep Image Homography Estimation" (2016)."""

import torch
from torch import Tensor, nn
from torch.nn import functional

BINS = 21


class _HomographyNet(nn.Module):
    """Eight convolutions and two dense layers. The head's numbers are in units of `reach`, which is ρ."""

    mixed_precision = False

    def __init__(self, outputs: int, reach: float) -> None:
        super().__init__()
        self.reach = reach or 1.0
        widths = [2, 64, 64, 64, 64, 128, 128, 128, 128]
        layers: list[nn.Module] = []
        for depth in range(1, 9):
            layers += [nn.Conv2d(widths[depth - 1], widths[depth], 3, padding=1, bias=False)]
            layers += [nn.BatchNorm2d(widths[depth]), nn.ReLU(inplace=True)]
            layers += [nn.MaxPool2d(2)] if depth in (2, 4, 6) else []
        dense = [nn.Dropout(0.5), nn.Linear(128 * 16 * 16, 1024), nn.ReLU(), nn.Dropout(0.5)]
        self.body = nn.Sequential(*layers, nn.Flatten(), *dense)
        self.head = nn.Linear(1024, outputs)
        nn.init.zeros_(self.head.weight)  # Otherwise the first steps at the paper's rate are large and random.

    def _outputs(self, patches: Tensor) -> Tensor:
        scaled = (patches / 127.5 - 1).contiguous(memory_format=torch.channels_last)
        with torch.autocast(patches.device.type, torch.bfloat16, self.mixed_precision):
            hidden = self.body(scaled)
        return self.head(hidden.float())


class Regression(_HomographyNet):
    """Maps (N, 2, 128, 128) uint8 patches to (N, 4, 2) offsets, and learns by the L2 loss."""

    def __init__(self, reach: float) -> None:
        super().__init__(8, reach)

    def forward(self, patches: Tensor) -> Tensor:
        return self.reach * self._outputs(patches).view(-1, 4, 2)

    def loss(self, patches: Tensor, truth: Tensor) -> Tensor:
        return functional.mse_loss(self(patches) / self.reach, truth / self.reach)


class Classification(_HomographyNet):
    """Puts each of the 8 numbers in one of 21 equal bins over ±ρ, and learns by cross-entropy."""

    def __init__(self, reach: float) -> None:
        super().__init__(8 * BINS, reach)

    def forward(self, patches: Tensor) -> Tensor:
        return self.reach * ((2 * self._logits(patches).argmax(3) + 1) / BINS - 1)

    def loss(self, patches: Tensor, truth: Tensor) -> Tensor:
        bins = ((truth / self.reach + 1) * (BINS / 2)).long().clamp(0, BINS - 1)
        return functional.cross_entropy(self._logits(patches).view(-1, BINS), bins.flatten())

    def confidences(self, patches: Tensor) -> Tensor:
        """(N, 4, 21, 21): for each corner, the probability of each bin of dy (rows) and dx (columns)."""
        dx, dy = self._logits(patches).softmax(3).unbind(2)
        return dy[..., :, None] * dx[..., None, :]

    def _logits(self, patches: Tensor) -> Tensor:
        return self._outputs(patches).view(-1, 4, 2, BINS)
