"""Verify a pair of images: decide whether its matches show one scene, and find its F, H, kind and inliers."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from geomtasks.features.coherence import agreeing_neighbours
from geomtasks.features.guided import Pairs
from geomtasks.features.keypoints import SIFT_BYTES, Features, Matches
from geomtasks.features.overlays import in_place, on_overlay
from geomtasks.features.pair_model import PairModel, View, match_table
from geomtasks.geometry.estimate import estimate
from geomtasks.geometry.lens import STRONGEST
from geomtasks.geometry.models import FUNDAMENTAL, HOMOGRAPHY, MODELS, Matrix, Table

RATIO = 0.9
"""The ratio test for matches that go to `verify`. It is loose, because coherence removes what it lets through."""
LEAST_NEIGHBOURS = 2
"""A match is searched when more than this many others move with it, or just this many if such matches are few."""
LEAST_COHERENT = 6
WEAK = 30
"""With fewer coherent matches than this, guided matching starts before there is a model."""
LEAST_INLIERS = 15
"""As in COLMAP, whose mapper ignores weaker pairs."""
LEAST_EVIDENCE, DISTINCTIVE = 13, 0.8
"""Guided matching can grow any look-alike, so a pair also needs raw inliers. Those under this ratio count twice."""
TIGHT = {FUNDAMENTAL: 0.65, HOMOGRAPHY: 2.5}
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
LENS_SLACK = 1.5
"""Inliers may be this much farther through a lens, which one number describes only roughly."""
ROUNDS, GROWTH, PLENTY = 3, 1.5, 200
"""Guided matching is repeated while it multiplies the inliers by GROWTH, until there are PLENTY."""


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
    coherent = _agreeing(view0, view1, matches.indices)
    if len(coherent) < LEAST_COHERENT:
        return None
    stamped = on_overlay(view0.keypoints, view1.keypoints, coherent)
    coherent = coherent[~stamped]
    if guided and len(coherent) < WEAK:
        coherent = _grown(view0, view1, coherent)
    if _evidence(matches, coherent, len(f0)) < LEAST_EVIDENCE:
        return None
    table = match_table(view0, view1, coherent)
    F, H = (_search(kind, view0, view1, coherent, table, seed) for kind in (FUNDAMENTAL, HOMOGRAPHY))
    model = F if F and (not H or _has_parallax(F, H)) else H
    if model is None:
        return None

    pairs = coherent[model.residuals < _wide(model)]
    if guided:
        model, pairs = _guided(model, view0, view1, pairs)
        if stamped.any():
            pairs = pairs[~in_place(view0.keypoints[pairs[:, 0]], view1.keypoints[pairs[:, 1]])]
    if len(pairs) < LEAST_INLIERS or _evidence(matches, pairs, len(f0)) < LEAST_EVIDENCE:
        return None
    return _result(model, H, view0, view1, pairs)


def warm_up() -> None:
    """Compile every kernel that `verify` uses, or load it from numba's cache."""
    random = np.random.default_rng(0)
    xy, ones = random.uniform(0, 200, (64, 2)).astype(np.float32), np.ones(64, np.float32)
    features = Features(xy, ones, ones, np.zeros((64, SIFT_BYTES), np.uint8), (200, 200))
    verify(features, features, Matches(np.arange(64, dtype=np.int32).repeat(2).reshape(-1, 2), ones), seed=0)


def _agreeing(view0: View, view1: View, pairs: Pairs) -> Pairs:
    """The matches that move with their neighbours."""
    neighbours = agreeing_neighbours(view0.keypoints_at(pairs[:, 0]), view1.keypoints_at(pairs[:, 1]))
    sure = neighbours > LEAST_NEIGHBOURS
    return pairs[sure if sure.sum() >= LEAST_INLIERS else neighbours >= LEAST_NEIGHBOURS].astype(np.int32)


def _grown(view0: View, view1: View, pairs: Pairs) -> Pairs:
    """Too few matches may fix no model. Seek more around them, with no line to keep to."""
    anywhere = PairModel.start(FUNDAMENTAL, np.ones((3, 3)))
    return _agreeing(view0, view1, np.concatenate([pairs, anywhere.guided(view0, view1, pairs, np.inf)]))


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
    plausible = (np.abs(bent.lenses) * [view0.corner**2, view1.corner**2] < STRONGEST).all()
    return bent if plausible and bent.score > (1 + LENS_GAIN) * plain.score + 3 else plain


def _has_parallax(F: PairModel, H: PairModel) -> bool:
    """Whether F holds more of the matches off H's plane than it would if their errors pointed anywhere."""
    off = H.residuals > TIGHT[HOMOGRAPHY]
    band = np.sqrt(2) * TIGHT[FUNDAMENTAL]
    by_chance = (np.arcsin(band / H.residuals[off]) * 2 / np.pi).sum()
    return (F.residuals[off] < TIGHT[FUNDAMENTAL]).sum() > 1.5 * by_chance + 3 * np.sqrt(by_chance) + 3


def _wide(model: PairModel) -> float:
    return WIDE[model.kind] * (LENS_SLACK if model.lenses.any() else 1)


def _guided(model: PairModel, view0: View, view1: View, pairs: Pairs) -> tuple[PairModel, Pairs]:
    """The inliers with those that guided matching adds, and the model refitted to them."""
    thresholds = TIGHT[model.kind] * np.array([2, 1.4, 1, 1, 1])
    for _ in range(ROUNDS):
        before = len(pairs)
        pairs = np.concatenate([pairs, model.guided(view0, view1, pairs, _wide(model))])
        model = model.refined(match_table(view0, view1, pairs), *thresholds, lenses=bool(model.lenses.any()))
        pairs = pairs[model.residuals < _wide(model)]
        if not GROWTH * before <= len(pairs) < PLENTY:
            break
    return model, pairs


def _result(model: PairModel, plane: PairModel | None, view0: View, view1: View, pairs: Pairs) -> TwoView:
    table = match_table(view0, view1, pairs)
    matrix = model.as_photographed(table).in_pixels(view0, view1)
    if model.kind == HOMOGRAPHY:
        return TwoView("planar", None, matrix, pairs)
    if plane is not None:
        plane = plane.refined(table, TIGHT[HOMOGRAPHY], TIGHT[HOMOGRAPHY])
        on_plane = plane.residuals < WIDE[HOMOGRAPHY]
        if on_plane.sum() >= LEAST_INLIERS:
            H = plane.as_photographed(table.compress(on_plane, axis=1)).in_pixels(view0, view1)
            return TwoView("planar" if on_plane.mean() > PLANAR_SHARE else "general", matrix, H, pairs)
    return TwoView("general", matrix, None, pairs)


def _evidence(matches: Matches, inliers: Pairs, keypoints: int) -> int:
    """The raw matches among the inliers, with distinctive ones counted twice."""
    partners = np.full(keypoints, -1)
    partners[inliers[:, 0]] = inliers[:, 1]
    ratios = matches.ratios[partners[matches.indices[:, 0]] == matches.indices[:, 1]]
    return len(ratios) + int((ratios < DISTINCTIVE).sum())
