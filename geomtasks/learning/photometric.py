"""Photometric refinement: Gauss-Newton on the difference between B(p) and A(H p), for a batch of pairs of any size.

The images may differ in gain, bias and blur, which are solved for along with H. Regions that disagree whatever the
alignment, such as occluders, are given no weight. Homographies are normalised, as in `sampling`.
"""

import torch
from torch import Tensor
from torch.nn import functional

from geomtasks.learning.corners import constant
from geomtasks.learning.sampling import grid, near_identity, project, rescaled, sample

BLOCK = 4
"""Pixels on a side of the blocks that are weighted as one. Image sides are multiples of twice this."""
ROUNDING = 0.1
"""The least variance of a difference between 8-bit images, in grey levels squared."""
OUTLIER = 3.0
"""A block whose residual energy is this many times what noise and misalignment explain has half weight."""
PRIOR = 0.03
"""How far the network's estimate is expected to be off, in normalised units. It decides what pixels leave open."""
STEPS = 3
"""Steps taken on one linearisation. Those after the first cost little more than a warp."""
SETTLED = 0.5
NEGLIGIBLE = 1e-4
"""A pair is done after a step of under so many standard errors of its estimate, or so many normalised units."""


def refine(a: Tensor, b: Tensor, H: Tensor, prior: Tensor, slacks: tuple[float, ...]) -> Tensor:
    """H after a pass for each of `slacks`, the misalignment in pixels that it expects. Settled pairs skip the rest.

    a and b are (N, 1, h, w) grey levels as floats; their sizes may differ. H and `prior` are (N, 3, 3).
    """
    H, active = H.clone(), torch.arange(len(H), device=H.device)
    for slack in slacks:
        H[active], moving = _pass(a[active], b[active], H[active], prior[active], slack)
        if not len(active := active[moving]):
            break
    return H


def local_correlations(a: Tensor, b: Tensor, H: Tensor) -> tuple[Tensor, Tensor]:
    """For each 8×8 square of b, its correlation with A(H p), and the greater of their variances; 0 outside A."""
    warped, seen = _warp(a, b, H), _blocks(_seen(a, b, H), 2) == 1
    u, v = (x - _spread(_blocks(x, 2 * BLOCK), 2 * BLOCK) for x in (warped, b))
    uv, uu, vv = (_blocks(x, 2 * BLOCK) * seen for x in (u * v, u * u, v * v))
    return (uv * ((uu + ROUNDING) * (vv + ROUNDING)).rsqrt()).flatten(1), torch.maximum(uu, vv).flatten(1)


def agreement(a: Tensor, b: Tensor, H: Tensor) -> Tensor:
    """(N,) evidence that H aligns each pair: the mean of −log(1 − ρ²) over local correlations ρ, with their sign."""
    rho = local_correlations(a, b, H)[0]
    return (-rho.sign() * (1 - rho.square()).clamp(min=1e-3).log()).mean(1)


def _pass(a: Tensor, b: Tensor, H: Tensor, prior: Tensor, slack: float) -> tuple[Tensor, Tensor]:
    """Weigh the blocks and linearise once, then step. Returns H, and which pairs were still moving."""
    warped, seen = _warp(a, b, H), _seen(a, b, H)
    gain, bias = _lighting(warped, b, seen)
    relit = torch.addcmul(bias, gain, warped)
    mean, residual = torch.lerp(relit, b, 0.5), b - relit
    slopes = _slopes(mean)
    root = _spread(_weights(residual, slopes, seen, slack).sqrt())
    jacobian = _jacobian(mean, slopes, root)
    stiffness = constant([PRIOR**-2] * 8 + [1e-3] * 5, H)
    normal = jacobian @ jacobian.mT + stiffness.diag()
    inverse = torch.linalg.inv_ex(normal.double())[0]
    for k in range(STEPS):
        if k:
            residual = torch.addcmul(b - bias, gain, _warp(a, b, H), value=-1)
        to_prior = rescaled(torch.linalg.inv_ex(H)[0] @ prior) - torch.eye(3, device=H.device)
        pull = (residual * root).flatten(2) @ jacobian.mT
        pull[:, 0, :8] += stiffness[:8] * to_prior.flatten(1)[:, :8]
        step = (pull.double() @ inverse)[..., :8].float().nan_to_num(0, 0, 0).clamp(-0.2, 0.2)
        H = rescaled(H @ near_identity(step[:, 0]))
    significant = (step @ normal[:, :8, :8] @ step.mT).flatten() > SETTLED**2
    return H, significant & (step.abs().amax((1, 2)) > NEGLIGIBLE)


def _warp(a: Tensor, b: Tensor, H: Tensor) -> Tensor:
    """A(H p) at the pixels of b."""
    return sample(a, project(H, grid(b.shape[2], b.shape[3], b.device)), "border").view_as(b)


def _seen(a: Tensor, b: Tensor, H: Tensor) -> Tensor:
    """1 for each block of b whose four corners land inside A."""
    y, x = (torch.linspace(-1, 1, side // BLOCK + 1, device=b.device) for side in b.shape[2:])
    at = project(H, functional.pad(torch.cartesian_prod(y, x).T.flip(0), (0, 0, 0, 1), value=1))
    outside = (at.abs() > 1 - 0.5 / constant([[a.shape[3]], [a.shape[2]]], at)).any(1).float()
    return 1 - functional.max_pool2d(outside.view(-1, 1, len(y), len(x)), 2, 1)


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


def _lighting(warped: Tensor, b: Tensor, seen: Tensor) -> tuple[Tensor, Tensor]:
    """The gain and bias that give `warped` b's contrast and mean, reweighted so that occluders do not count."""
    blocks, weights = torch.cat([_blocks(warped), _blocks(b)], 1), seen
    for _ in range(4):
        share = weights / (weights.sum((2, 3), keepdim=True) + 1e-6)
        means = (share * blocks).sum((2, 3), keepdim=True)
        variances = (share * (blocks - means).square()).sum((2, 3), keepdim=True) + ROUNDING
        gain = (variances[:, 1:] / variances[:, :1]).sqrt()
        bias = means[:, 1:] - gain * means[:, :1]
        misfit = (blocks[:, 1:] - gain * blocks[:, :1] - bias).square()
        weights = seen / (1 + (misfit / (2 * (share * misfit).sum((2, 3), keepdim=True) + ROUNDING)).square())
    return gain, bias


def _weights(residual: Tensor, slopes: Tensor, seen: Tensor, slack: float) -> Tensor:
    """Each block's inverse variance, falling to nothing where noise and `slack` cannot explain its residual."""
    energy = _blocks(residual.square())
    typical = torch.where(seen > 0, energy, torch.nan).flatten(1).nanmedian(1).values.nan_to_num()
    noise = typical.view(-1, 1, 1, 1) + ROUNDING
    # The mean's slopes hold as much noise as those of half the difference. The rest is what both images show.
    sloping = _blocks(slopes.square().sum(1, keepdim=True))
    texture = (sloping - _blocks(_slopes(residual).square().sum(1, keepdim=True)) / 4).relu()
    excess = energy / (noise + slack**2 * texture)
    # Slopes of pure noise would pass for information, and shorten every step.
    signal = (texture + ROUNDING) / (sloping + ROUNDING)
    return seen * signal.square() / (noise * (1 + (excess / OUTLIER).square()))


def _jacobian(mean: Tensor, slopes: Tensor, root: Tensor) -> Tensor:
    """(N, 13, h × w): the image's change with H's 8 numbers, bias, gain and 3 kinds of blur, times `root`."""
    count, _, height, width = mean.shape
    points, root = grid(height, width, mean.device), root.flatten(2)
    columns = mean.new_empty(count, 13, height * width)
    gx, gy = (slopes.flatten(2) * (root * constant([[width / 2], [height / 2]], slopes))).split(1, 1)
    torch.mul(gx, points, out=columns[:, 0:3])
    torch.mul(gy, points, out=columns[:, 3:6])
    torch.mul(columns[:, 0:1] + columns[:, 4:5], -points[:2], out=columns[:, 6:8])
    columns[:, 8:9] = root
    p = functional.pad(mean, (1, 1, 1, 1), mode="replicate")
    twice = 2 * mean
    rest = [
        mean - mean.mean((2, 3), keepdim=True),
        p[..., 1:-1, 2:] + p[..., 1:-1, :-2] - twice,
        p[..., 2:, 1:-1] + p[..., :-2, 1:-1] - twice,
        p[..., 2:, 2:] + p[..., :-2, :-2] - p[..., 2:, :-2] - p[..., :-2, 2:],
    ]
    for k, column in enumerate(rest, 9):
        torch.mul(column.flatten(2), root, out=columns[:, k : k + 1])
    return columns
