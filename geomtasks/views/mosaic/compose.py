"""From placed photos to one picture: even exposure, seams, and a multi-band blend."""

from itertools import islice

import cv2
import numpy as np

from geomtasks.views.mosaic.canvas import Canvas
from geomtasks.views.mosaic.links import Photo, in_threads
from geomtasks.views.mosaic.tiles import Tile, cut_seams, exposure_curves, warp_tiles

TILE_SIDE = 200
"""Pixels along a photo where seams are found."""
BLEND_WIDTH = 0.04
"""Over how much of a photo's side the coarsest band is mixed."""


def compose(photos: list[Photo], M: np.ndarray, canvas: Canvas) -> tuple[np.ndarray, np.ndarray]:
    """The canvas's RGB pixels, and a mask of those that a photo covers."""
    side = float(np.median([canvas.photo_side(m) for m in M]))
    small = canvas.scaled(min(1, TILE_SIDE / side))
    tiles = warp_tiles(photos, M, small)
    curves = exposure_curves(len(photos), tiles)
    for tile in tiles:
        tile.pixels = cv2.LUT(tile.pixels, curves[tile.photo])
    bands = max(1, round(np.log2(BLEND_WIDTH * side)))

    def warp(tile: Tile) -> tuple[np.ndarray, np.ndarray, tuple[int, int]]:
        """Only the photo's own share is warped in full, with a margin to blend over."""
        zoom, margin = np.divide(canvas.size, small.size), 2**bands
        low = np.maximum(np.multiply(tile.box[:2], zoom) - zoom - margin, 0).astype(int)
        high = np.minimum(np.add(tile.box[:2], tile.box[2:]) * zoom + zoom + margin, canvas.size).astype(int)
        (left, top), (width, height) = low.tolist(), (high - low).tolist()
        photo, m = photos[tile.photo], M[tile.photo]
        picture = photo.picture(round(1.3 * canvas.photo_side(m)) + 8)  # Up to this, cubic sampling hardly aliases.
        pixels, covered = canvas.warp(photo, picture, m, (left, top, width, height), cv2.INTER_CUBIC)
        # A pixel wider, so that no gap opens where the small mask's steps meet a photo's true edge.
        share = cv2.dilate(np.pad(tile.mask, 2), np.ones((3, 3), np.uint8))
        enlarge = np.column_stack([np.diag(zoom), (np.array(tile.box[:2]) - 1.5) * zoom - 0.5 - low])
        share = cv2.warpAffine(share, enlarge, (width, height))
        return cv2.LUT(pixels, curves[tile.photo]), share & covered, (left, top)

    blender = cv2.detail.MultiBandBlender(0, bands)
    blender.prepare((0, 0, *canvas.size))
    waiting = iter(cut_seams(tiles, M, small))
    while some := list(islice(waiting, cv2.getNumThreads())):
        for pixels, mask, corner in in_threads(warp, some):
            blender.feed(pixels, mask, corner)
    blended, covered = blender.blend(None, None)  # type: ignore[call-overload]
    return cv2.add(blended, 0, dtype=cv2.CV_8U), covered > 0
