"""Our own network: warp patch A by the estimate so far, correlate it with B, fit the homography left, and repeat."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from geomtasks.learning.corners import PATCH, is_convex
from geomtasks.learning.sampling import (
    from_offsets,
    grid,
    near_identity,
    project,
    rescaled,
    sample,
    standardised,
    to_offsets,
)

CELLS = 16
"""Features on a side of a patch: one for each 8 pixels."""
RADIUS = 4
"""Cells searched each way, which is the 32 pixels of the paper's ρ."""
WINDOW = (2 * RADIUS + 1) ** 2
VOTES = 8
"""Places on a side of a patch that each predict a flow and how sure it is."""
TRAINING_ROUNDS = 3
ROUNDS = 4
FARTHEST = 72
"""Pixels that a corner may be moved in all."""
HALF = PATCH / 2
"""Pixels in one normalised unit."""


class Iterative(nn.Module):
    """Maps (N, 2, 128, 128) uint8 patches to (N, 4, 2) offsets."""

    window: Tensor
    mixed_precision = False
    """Whether convolutions run in bfloat16. Geometry is always in float32."""

    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.Sequential(
            nn.PixelUnshuffle(4),
            *_encoding(16, 32),
            *_encoding(32, 64, stride=2),
            *_encoding(64, 64),
            nn.Conv2d(64, 64, 1),
        )
        self.gather = nn.Sequential(nn.Conv2d(WINDOW + 1, 64, 1), nn.ReLU(), _mixing(64, 96, 4, stride=2))
        self.mixers = nn.ModuleList(_mixing(96, 96, 3) for _ in range(3))
        self.head = nn.Conv2d(96, 3, 1)
        nn.init.zeros_(self.head.weight)
        self.register_buffer("window", _window_indices(), persistent=False)

    def forward(self, patches: Tensor, start: Tensor | None = None, rounds: int = ROUNDS) -> Tensor:
        a, b = standardised(patches).split(1, 1)
        target = self._encode(b)
        offsets = a.new_zeros(len(a), 4, 2) if start is None else start
        for _ in range(rounds):
            H = from_offsets(offsets)
            _, flow, log_spread = self._compare(a, target, H)
            offsets = _plausible(to_offsets(rescaled(H @ _fit(flow, log_spread))), offsets)
        return offsets

    def loss(self, patches: Tensor, truth: Tensor) -> Tensor:
        """Over the rounds: the corners' error, the flows' likelihood, and whether the right cells correlate best."""
        a, b = standardised(patches).split(1, 1)
        target, true_H = self._encode(b), from_offsets(truth)
        offsets, total = torch.zeros_like(truth), truth.new_zeros(())
        votes = grid(VOTES, VOTES, truth.device)
        for _ in range(TRAINING_ROUNDS):
            H = from_offsets(offsets)
            left = rescaled(torch.linalg.inv_ex(H)[0] @ true_H)
            correlation, flow, log_spread = self._compare(a, target, H)
            estimate = to_offsets(rescaled(H @ _fit(flow, log_spread)))
            miss = (flow - HALF * (project(left, votes) - votes[:2])).abs().clamp(max=FARTHEST).mean(1)
            total = total + (miss * (-log_spread).exp() + log_spread).mean()
            total = total + ((estimate - truth).abs().mean((1, 2)) + 1).log().mean()
            total = total + _matching_loss(correlation, left, true_H) / 2
            offsets = _plausible(estimate.detach(), offsets)
        return total / TRAINING_ROUNDS

    def _encode(self, images: Tensor) -> Tensor:
        """(N, 256, 64) unit features, cell by cell."""
        with _precision(self, images):
            features = self.encoder[1:](self.encoder[0](images).contiguous(memory_format=torch.channels_last))
        features = features.flatten(2).mT.float()
        return features * (features.square().sum(2, keepdim=True) + 1e-6).rsqrt()

    def _compare(self, a: Tensor, target: Tensor, H: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """B against A(H p): correlations (N, 256, 81), flows (N, 2, 64) in pixels, and their log spreads (N, 64)."""
        warped = sample(a, project(H, grid(PATCH, PATCH, a.device))).view_as(a)
        seen = (project(H, grid(CELLS, CELLS, a.device)).abs().amax(1) < 1)[..., None].float()
        source = functional.pad(self._encode(warped) * seen, (0, 0, 0, 1))
        correlation = (target @ source.mT).gather(2, self.window.expand(len(a), -1, -1))
        with _precision(self, a):
            state = self.gather(torch.cat([correlation, seen], 2).mT.unflatten(2, (CELLS, CELLS)))
            for mixer in self.mixers:
                state = state + mixer(state)
        out = self.head(state.float()).flatten(2)
        return correlation, 8 * out[:, :2], 1 + 4 * torch.tanh(out[:, 2] / 4)


def _precision(network: Iterative, like: Tensor) -> torch.autocast:
    return torch.autocast(like.device.type, torch.bfloat16, network.mixed_precision)


def _encoding(inputs: int, outputs: int, stride: int = 1) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]


def _mixing(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Module:
    # Rounds differ in their statistics, so batch norm's running averages would suit none of them.
    return nn.Sequential(nn.Conv2d(inputs, outputs, kernel, stride, 1, bias=False), nn.GroupNorm(4, outputs), nn.ReLU())


def _window_indices() -> Tensor:
    """For each cell, the cells within RADIUS of it. One past the last stands for those outside the patch."""
    near = torch.arange(CELLS)[:, None] + torch.arange(-RADIUS, RADIUS + 1)
    y, x = near[:, None, :, None], near[None, :, None, :]
    inside = (y >= 0) & (y < CELLS) & (x >= 0) & (x < CELLS)
    return torch.where(inside, y * CELLS + x, CELLS**2).reshape(CELLS**2, WINDOW)


def _fit(flow: Tensor, log_spread: Tensor) -> Tensor:
    """The homography that best explains the flows, by weighted linear least squares."""
    points = grid(VOTES, VOTES, flow.device).expand(len(flow), -1, -1)
    shift = flow / HALF
    u, v = (points[:, :2] + shift).split(1, 1)
    zero = torch.zeros_like(points)
    rows = torch.cat(
        [torch.cat([points, zero, -u * points[:, :2]], 1), torch.cat([zero, points, -v * points[:, :2]], 1)], 2
    )
    weighted = rows * (-2 * log_spread).softmax(1).repeat(1, 2)[:, None]
    normal = weighted @ rows.mT + 1e-5 * torch.eye(8, device=flow.device)
    return near_identity(torch.linalg.solve_ex(normal, weighted @ shift.flatten(1)[..., None])[0][..., 0])


def _plausible(offsets: Tensor, fallback: Tensor) -> Tensor:
    offsets = offsets.clamp(-FARTHEST, FARTHEST)
    return torch.where(is_convex(offsets)[:, None, None], offsets, fallback)


def _matching_loss(correlation: Tensor, left: Tensor, true_H: Tensor) -> Tensor:
    """Cross-entropy of each visible cell's correlations against its true shift, shared among the four nearest cells."""
    cells = grid(CELLS, CELLS, left.device)
    shift = (project(left, cells) - cells[:2]) * (CELLS / 2)
    x, y = (1 - (shift[..., None] - torch.arange(-RADIUS, RADIUS + 1, device=left.device)).abs()).relu().unbind(1)
    visible = torch.maximum(project(true_H, cells).abs(), project(left, cells).abs()).amax(1) < 1
    wanted = ((y * visible[..., None])[..., None] * x[..., None, :]).flatten(2)
    return -(wanted * (12 * correlation).log_softmax(2)).sum(2).mean()
