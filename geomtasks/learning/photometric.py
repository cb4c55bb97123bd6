"""Photometric refinement: Gauss-Newton on the difference between B(p) and A(H p), for a batch of pairs of any size.

The images may differ in gain, bias and blur, which are solved for along with H. Regions that disagree whatever the
alignment, such as occluders, are given no weight. Homographies are normalised, as in `sampling`.
"""

import torch
from torch import Tensor
from torch.nn import functional

from geomtasks.learning.sampling import grid, near_identity, project, rescaled, sample

BLOCK = 4
"""Pixels on a side of the blocks that are weighted as one. Image sides are multiples of twice this."""
ROUNDING = 0.1
"""The least variance of a difference between 8-bit images, in grey levels squared."""
OUTLIER = 3.0
"""A block whose residual energy is this many times what noise and misalignment explain has half weight."""
PRIOR = 0.02
"""How far the starting estimate is expected to be off, in normalised units. It decides what the pixels leave open."""


def refine(a: Tensor, b: Tensor, H: Tensor, slacks: tuple[float, ...], prior: Tensor) -> Tensor:
    """H after one step for each of `slacks`, the misalignment in pixels that the step should expect.

    a and b are (N, 1, h, w) grey levels as floats; their sizes may differ. H and `prior` are (N, 3, 3).
    """
    points = grid(*b.shape[2:], b.device)
    b_slopes = _slopes(b)
    weights = None
    for slack in slacks:
        warped, seen = warp(a, b, H, points)
        weights = seen if weights is None else weights * seen
        warped = _relit(warped, b, weights)
        residual, slopes = b - warped, _slopes(warped)
        weights = _weights(residual, (slopes * b_slopes).sum(1, keepdim=True), seen, slack)
        H = rescaled(H @ _step(residual, (warped + b) / 2, (slopes + b_slopes) / 2, weights, points, H, prior))
    return H


def warp(a: Tensor, b: Tensor, H: Tensor, points: Tensor) -> tuple[Tensor, Tensor]:
    """A(H p) at the pixels of b, and 1 for each block that lies wholly inside A."""
    at = project(H, points)
    limit = 1 - 1 / at.new_tensor([[a.shape[3]], [a.shape[2]]])
    block_corners = at.view(len(b), 2, b.shape[2] // BLOCK, BLOCK, -1, BLOCK)[..., :: BLOCK - 1, :, :: BLOCK - 1]
    seen = (block_corners.abs() <= limit[..., None, None, None]).all(5).all(3).all(1, keepdim=True)
    return sample(a, at, "border").view_as(b), seen.float()


def local_correlations(a: Tensor, b: Tensor, H: Tensor) -> tuple[Tensor, Tensor]:
    """For each 8×8 square of b, its correlation with A(H p), and the greater of their variances; 0 outside A."""
    warped, seen = warp(a, b, H, grid(*b.shape[2:], b.device))
    u, v = (x - _spread(_blocks(x, 2 * BLOCK), 2 * BLOCK) for x in (warped, b))
    uv, uu, vv = (_blocks(x, 2 * BLOCK) * (_blocks(seen, 2) == 1) for x in (u * v, u * u, v * v))
    return (uv * ((uu + ROUNDING) * (vv + ROUNDING)).rsqrt()).flatten(1), torch.maximum(uu, vv).flatten(1)


def agreement(a: Tensor, b: Tensor, H: Tensor) -> Tensor:
    """(N,) evidence that H aligns each pair: the mean of −log(1 − ρ²) over local correlations ρ, with their sign."""
    rho = local_correlations(a, b, H)[0]
    return (-rho.sign() * (1 - rho.square()).clamp(min=1e-3).log()).mean(1)


def _blocks(images: Tensor, side: int = BLOCK) -> Tensor:
    height, width = images.shape[2:]
    columns = images.reshape(-1, side, width).sum(1)
    return (columns.view(-1, side) @ columns.new_full((side,), side**-2)).view(-1, 1, height // side, width // side)


def _spread(blocks: Tensor, side: int = BLOCK) -> Tensor:
    return blocks.repeat_interleave(side, 3).repeat_interleave(side, 2)


def _slopes(images: Tensor) -> Tensor:
    """(N, 2, h, w) derivatives along x and y, in grey levels a pixel."""
    p = functional.pad(images / 2, (1, 1, 1, 1), mode="replicate")
    return torch.cat([p[..., 1:-1, 2:] - p[..., 1:-1, :-2], p[..., 2:, 1:-1] - p[..., :-2, 1:-1]], 1)


def _relit(warped: Tensor, b: Tensor, weights: Tensor) -> Tensor:
    """`warped` with b's mean and contrast over the weighted blocks."""
    share = weights / (weights.sum((2, 3), keepdim=True) + 1e-6)
    blocks = torch.cat([_blocks(warped), _blocks(b)], 1)
    means = (share * blocks).sum((2, 3), keepdim=True)
    variances = (share * (blocks - means).square()).sum((2, 3), keepdim=True) + ROUNDING
    gain = (variances[:, 1:] / variances[:, :1]).sqrt()
    return torch.addcmul(means[:, 1:] - gain * means[:, :1], gain, warped)


def _weights(residual: Tensor, texture: Tensor, seen: Tensor, slack: float) -> Tensor:
    """Each block's inverse variance, falling to nothing where noise and `slack` cannot explain its residual."""
    energy = _blocks(residual.square())
    typical = torch.where(seen > 0, energy, torch.nan).flatten(1).nanmedian(1).values.nan_to_num()
    noise = typical.view(-1, 1, 1, 1) + ROUNDING
    excess = energy / (noise + slack**2 * _blocks(texture).relu())
    return seen / (noise * (1 + (excess / OUTLIER).square()))


def _step(
    residual: Tensor, mean: Tensor, slopes: Tensor, weights: Tensor, points: Tensor, H: Tensor, prior: Tensor
) -> Tensor:
    """The small homography that, with changes of gain, bias and blur, best explains the residual."""
    height, width = residual.shape[2:]
    root = _spread(weights.sqrt()).flatten(2)
    gx, gy = (slopes.flatten(2) * root * slopes.new_tensor([[width / 2], [height / 2]])).split(1, 1)
    gx, gy = gx * points, gy * points
    radial = -(gx[:, :1] + gy[:, 1:2]) * points[:2]
    curvature = torch.cat([_slopes(slopes[:, :1]), _slopes(slopes[:, 1:])[:, 1:]], 1)
    rest = torch.cat([curvature, mean - mean.mean((2, 3), keepdim=True), residual], 1).flatten(2) * root
    columns = torch.cat([gx, gy, radial, root, rest], 1)
    products = columns @ columns.mT
    stiffness = residual.new_tensor([PRIOR**-2] * 8 + [1e-3] * 5)
    back = (rescaled(torch.linalg.inv_ex(H)[0] @ prior) - torch.eye(3, device=H.device)).flatten(1)[:, :8]
    pull = products[:, :-1, -1] + stiffness * functional.pad(back, (0, 5))
    step = torch.linalg.solve_ex(products[:, :-1, :-1] + stiffness.diag(), pull)[0]
    return near_identity(step[:, :8].nan_to_num(0, 0, 0).clamp(-0.2, 0.2))
