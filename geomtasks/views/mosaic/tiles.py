"""Small warped copies of the photos, on which exposure is evened out and seams are found."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from geomtasks.views.mosaic.canvas import Box, Canvas
from geomtasks.views.mosaic.links import Photo, in_threads

CLIPPED = 250
"""A level this high says nothing about exposure."""
DETAIL_GAIN = 3
"""Makes a seam go round a faint edge, where OpenCV would rather keep it short."""
SEAM_FREEDOM = 0.15
"""How far a seam may stray from midway between two photos' centres, in photo sides."""


@dataclass
class Tile:
    """One photo, in one box of the small canvas."""

    photo: int
    box: Box
    pixels: np.ndarray
    mask: np.ndarray

    @property
    def window(self) -> tuple[slice, slice]:
        left, top, width, height = self.box
        return np.s_[top : top + height, left : left + width]

    def crop(self, box: Box) -> Tile:
        """A view of the part in `box`, which lies within this tile's."""
        left, top = box[0] - self.box[0], box[1] - self.box[1]
        part = np.s_[top : top + box[3], left : left + box[2]]
        return Tile(self.photo, box, self.pixels[part], self.mask[part])

    def trimmed(self) -> Tile:
        """A view of the least box that holds the mask."""
        left, top, width, height = cv2.boundingRect(self.mask)
        return self.crop((self.box[0] + left, self.box[1] + top, width, height))


def warp_tiles(photos: list[Photo], M: np.ndarray, canvas: Canvas) -> list[Tile]:
    def warp(k: int) -> list[Tile]:
        picture = photos[k].picture(round(canvas.photo_side(M[k])) + 8)
        boxes = canvas.boxes(photos[k], M[k])
        return [Tile(k, box, *canvas.warp(photos[k], picture, M[k], box, cv2.INTER_LINEAR)) for box in boxes]

    return _thinned([tile for tiles in in_threads(warp, range(len(photos))) for tile in tiles], canvas)


def exposure_curves(count: int, tiles: list[Tile]) -> np.ndarray:
    """(count, 256, 1, 3) look-up tables that give the photos the same mean colours wherever they overlap."""
    usable = [
        Tile(tile.photo, tile.box, tile.pixels, tile.mask & cv2.inRange(tile.pixels, (0,) * 3, (CLIPPED,) * 3))
        for tile in tiles
    ]
    normal, differences = np.zeros((count, count)), np.zeros((count, 3))
    for a, b in _overlaps(usable):
        both = a.mask & b.mask
        area, ends = cv2.countNonZero(both), [a.photo, b.photo]
        ratio = np.log(np.add(cv2.mean(b.pixels, both), 1) / np.add(cv2.mean(a.pixels, both), 1))[:3]
        np.add.at(normal, np.ix_(ends, ends), [[area, -area], [-area, area]])
        np.add.at(differences, ends, [area * ratio, -area * ratio])
    # A slight pull towards no change stops vignetting from adding up along a row of photos.
    gains = np.exp(np.linalg.solve(normal + np.diag(0.01 * normal.diagonal() + 1), differences))[:, None, None]
    # Each curve is the gain in the shadows and mid-tones, and bends so that white stays white.
    level = np.linspace(0, 1, 256)[:, None, None]
    return np.rint(255 * gains * level / (1 + (gains**3 - 1) * level**3) ** (1 / 3)).astype(np.uint8)


def cut_seams(tiles: list[Tile], M: np.ndarray, canvas: Canvas) -> list[Tile]:
    """The tiles that are needed, with masks that share the canvas out along the seams that show least."""
    tiles = _near_their_centres(tiles, M, canvas)
    finder: Any = cv2.detail.GraphCutSeamFinder("COST_COLOR")
    masks = finder.find(
        [_detail(tile.pixels) for tile in tiles],
        [tile.box[:2] for tile in tiles],
        [tile.mask.copy() for tile in tiles],
    )
    cut = [Tile(tile.photo, tile.box, tile.pixels, mask.get()) for tile, mask in zip(tiles, masks, strict=True)]
    return [tile.trimmed() for tile in cut if tile.mask.any()]


def _detail(pixels: np.ndarray) -> np.ndarray:
    """What a seam would break. Blending hides a difference in shading, so that must not steer it."""
    levels = pixels.astype(np.float32)
    return DETAIL_GAIN * (levels - cv2.blur(levels, (9, 9)))


def _thinned(tiles: list[Tile], canvas: Canvas) -> list[Tile]:
    """Without those that lie almost on an earlier one and add nothing, as most frames of a video do."""
    cover = np.zeros(canvas.size[::-1], np.int16)
    for tile in tiles:
        cover[tile.window] += tile.mask > 0
    kept: list[Tile] = []
    for tile in tiles:
        shifts = np.abs(np.array([other.box for other in kept]).reshape(-1, 4) - tile.box).max(axis=1)
        is_repeat = np.any(shifts < SEAM_FREEDOM / 2 * max(tile.box[2:]))
        if is_repeat and np.mean((cover[tile.window] == 1) & (tile.mask > 0)) < 0.005:
            cover[tile.window] -= tile.mask > 0
        else:
            kept.append(tile)
    return kept


def _near_their_centres(tiles: list[Tile], M: np.ndarray, canvas: Canvas) -> list[Tile]:
    """Each tile, cut to where it is the most central, and a margin. Seams then cost little however many overlap."""
    nearest = np.full(canvas.size[::-1], np.inf, np.float32)
    owner = np.full(canvas.size[::-1], -1, np.int32)
    for k, tile in enumerate(tiles):
        distance = cv2.magnitude(*canvas.sources(M[tile.photo], tile.box, np.eye(3)))
        nearer = (tile.mask > 0) & (distance < nearest[tile.window])
        np.copyto(nearest[tile.window], distance, where=nearer)
        np.copyto(owner[tile.window], k, where=nearer)
    near = []
    for k, tile in enumerate(tiles):
        margin = np.ones((2 * round(SEAM_FREEDOM * canvas.photo_side(M[tile.photo])) + 1,) * 2, np.uint8)
        mask = tile.mask * cv2.dilate((owner[tile.window] == k).view(np.uint8), margin)
        if mask.any():
            near.append(Tile(tile.photo, tile.box, tile.pixels, mask).trimmed())
    return near


def _overlaps(tiles: list[Tile]) -> Iterator[tuple[Tile, Tile]]:
    """Each two tiles whose boxes overlap, cropped to that part."""
    boxes = np.array([tile.box for tile in tiles])
    for k, tile in enumerate(tiles):
        low = np.maximum(boxes[k, :2], boxes[:k, :2])
        size = np.minimum(boxes[k, :2] + boxes[k, 2:], boxes[:k, :2] + boxes[:k, 2:]) - low
        for other in np.flatnonzero(size.min(axis=1) > 0):
            box = (*low[other].tolist(), *size[other].tolist())
            yield tiles[other].crop(box), tile.crop(box)
