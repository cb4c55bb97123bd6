"""Verify a pair of images: decide whether its matches show one scene, and find its F, H, kind and inliers."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from geomtasks.features.coherence import agreeing_neighbours
from geomtasks.features.guided import Pairs
from geomtasks.features.keypoints import SIFT_BYTES, Features, Matches
from geomtasks.features.overlays import on_overlay
from geomtasks.features.pair_model import NO_LENSES, PairModel, View, match_table
from geomtasks.geometry.estimate import estimate
from geomtasks.geometry.models import FUNDAMENTAL, HOMOGRAPHY, MODELS, Matrix, Table

RATIO = 0.9
"""The ratio test for matches that go to `verify`. It is loose, because coherence removes what it lets through."""
LEAST_NEIGHBOURS = 2
"""A match is searched when this many others move with it."""
LEAST_COHERENT = 8
LEAST_INLIERS = 15
"""As in COLMAP, whose mapper ignores weaker pairs."""
TIGHT = {FUNDAMENTAL: 0.75, HOMOGRAPHY: 2.5}
"""Working pixels within which matches shape a model."""
WIDE = {FUNDAMENTAL: 2.0, HOMOGRAPHY: 4.0}
"""Working pixels within which a match is an inlier."""
ITERATIONS = {FUNDAMENTAL: 2000, HOMOGRAPHY: 200}
PLANAR_SHARE = 0.8
"""A pair is planar when H holds this share of F's inliers."""
LENS_MATCHES = 30
"""Fewer inliers than this cannot show a lens."""
LENS_GAIN = 0.03
"""Lenses are believed when they raise the score by this share, and by three matches."""
GROWTH = 1.5
"""Guided matching is repeated, up to ROUNDS times, while it multiplies the inliers by this."""
ROUNDS = 3


@dataclass(frozen=True)
class TwoView:
    """A verified pair. Its matrices hold between full-size pixels, as they are in the photos."""

    kind: Literal["general", "planar"]
    F: Matrix | None
    """x1ᵀ F x0 = 0. None when there is no parallax."""
    H: Matrix | None
    """x1 ~ H x0. For a general pair, its dominant plane if it has one."""
    inliers: Pairs
    """(K, 2) keypoint indices: the raw matches that fit, best first, and then those that guided matching found.

    They allow for radial distortion, which a matrix cannot: through a wide lens, outer inliers lie farther from it.
    """


def verify(f0: Features, f1: Features, matches: Matches, *, seed: int, guided: bool = True) -> TwoView | None:
    """The geometry of two images, or None if their matches show none."""
    view0, view1 = View(f0), View(f1)
    coherent = _coherent(view0, view1, matches.indices)
    if len(coherent) < LEAST_COHERENT:
        return None
    table = match_table(view0, view1, coherent)
    F, H = (_search(kind, view0, view1, coherent, table, seed) for kind in (FUNDAMENTAL, HOMOGRAPHY))
    model = F if F and (not H or _has_parallax(F, H)) else H
    if model is None:
        return None

    tight, wide = TIGHT[model.kind], WIDE[model.kind]
    pairs = coherent[model.residuals < wide]
    for _ in range(ROUNDS if guided else 0):
        before = len(pairs)
        pairs = np.concatenate([pairs, model.guided(view0, view1, pairs, wide)])
        table = match_table(view0, view1, pairs)
        model = model.refined(table, 2 * tight, 1.4 * tight, tight, tight, tight, lenses=bool(model.lenses.any()))
        pairs = pairs[model.residuals < wide]
        if len(pairs) < GROWTH * before:
            break
    if len(pairs) < LEAST_INLIERS:
        return None

    table = match_table(view0, view1, pairs)
    if model.kind == HOMOGRAPHY:
        return TwoView("planar", None, _as_photographed(model, table).in_pixels(view0, view1), pairs)
    F_matrix = _as_photographed(model, table).in_pixels(view0, view1)
    if H is not None:
        H = H.refined(table, TIGHT[HOMOGRAPHY], TIGHT[HOMOGRAPHY])
        on_plane = H.residuals < WIDE[HOMOGRAPHY]
        if on_plane.sum() >= LEAST_INLIERS:
            H_matrix = _as_photographed(H, table.compress(on_plane, axis=1)).in_pixels(view0, view1)
            return TwoView("planar" if on_plane.mean() > PLANAR_SHARE else "general", F_matrix, H_matrix, pairs)
    return TwoView("general", F_matrix, None, pairs)


def warm_up() -> None:
    """Compile every kernel that `verify` uses, or load it from numba's cache."""
    random = np.random.default_rng(0)
    xy, ones = random.uniform(0, 200, (64, 2)).astype(np.float32), np.ones(64, np.float32)
    features = Features(xy, ones, ones, np.zeros((64, SIFT_BYTES), np.uint8), (200, 200))
    verify(features, features, Matches(np.arange(64, dtype=np.int32).repeat(2).reshape(-1, 2), ones), seed=0)


def _coherent(view0: View, view1: View, pairs: Pairs) -> Pairs:
    """The matches that move with their neighbours, and are not on a watermark."""
    if len(pairs) >= LEAST_COHERENT:
        neighbours = agreeing_neighbours(view0.keypoints_at(pairs[:, 0]), view1.keypoints_at(pairs[:, 1]))
        pairs = pairs[neighbours >= LEAST_NEIGHBOURS].astype(np.int32)
    if len(pairs) >= LEAST_COHERENT:
        pairs = pairs[~on_overlay(view0.keypoints, view1.keypoints, pairs)]
    return pairs


def _search(kind: int, view0: View, view1: View, pairs: Pairs, table: Table, seed: int) -> PairModel | None:
    """The model of these matches, with lenses if they explain clearly more."""
    xy0, xy1, tight = view0.keypoints[pairs[:, 0], :2], view1.keypoints[pairs[:, 1], :2], TIGHT[kind]
    fit = estimate(MODELS[kind], xy0, xy1, threshold=tight, seed=seed, max_iterations=ITERATIONS[kind])
    if fit is None:
        return None
    plain = PairModel.start(kind, fit.matrix).refined(table, 1.4 * tight, tight, tight)
    if fit.inliers.sum() < LENS_MATCHES:
        return plain
    bent = plain.refined(table, *(tight * width for width in (8, 6, 4, 3, 2, 1.4, 1, 1)), lenses=True)
    return bent if bent.score > (1 + LENS_GAIN) * plain.score + 3 else plain


def _has_parallax(F: PairModel, H: PairModel) -> bool:
    """Whether F holds more of the matches off H's plane than it would if their errors pointed anywhere."""
    off = H.residuals > TIGHT[HOMOGRAPHY]
    band = np.sqrt(2) * TIGHT[FUNDAMENTAL]
    by_chance = (np.arcsin(band / H.residuals[off]) * 2 / np.pi).sum()
    return (F.residuals[off] < TIGHT[FUNDAMENTAL]).sum() > 1.5 * by_chance + 3 * np.sqrt(by_chance) + 3


def _as_photographed(model: PairModel, inliers: Table) -> PairModel:
    """The matrix that fits the inliers best where they lie, with their distortion."""
    if not model.lenses.any():
        return model
    return replace(model, lenses=NO_LENSES).refined(inliers, 500, 200, 60, 30, 30)
