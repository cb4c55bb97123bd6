"""The two nearest neighbours in both directions between two sets of descriptors: exact, and with no distance matrix."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from geomtasks.features.keypoints import ORB_BYTES
from geomtasks.features.mutual import FAR, Nearest
from geomtasks.features.packing import Descriptors
from geomtasks.features.products import AVX2, HAMMING, PORTABLE, VNNI, Product, available
from geomtasks.features.tiles import INDEX_BITS, fold_tile
from geomtasks.features.vector_code import aligned, kernel

ROW_BLOCK = 128
"""Rows whose descriptors and best two stay in the first-level cache while the columns stream past."""
NO_KEY = 0xFFFFFFFF


def fastest_product(rows: Descriptors, columns: Descriptors) -> Product:
    if rows.values.shape[1] == ORB_BYTES:
        return HAMMING
    if available(VNNI):
        return VNNI
    return AVX2 if available(AVX2) and rows.fits_16_bits and columns.fits_16_bits else PORTABLE


def nearest(rows: Descriptors, columns: Descriptors, product: Product | None = None) -> Nearest[NDArray[np.int32]]:
    """Squared Euclidean distances for SIFT, and Hamming distances for ORB. Each side has at least one descriptor."""
    product = product or fastest_product(rows, columns)
    side0, side1 = rows.as_rows(product), columns.as_columns(product)
    found0 = np.full((3, len(side0.keys)), FAR, np.int32)
    row_two = aligned((ROW_BLOCK, 2, product.lanes), np.uint32)
    column_two = aligned((len(side1.keys), product.vectors, 2, product.lanes), np.uint32)
    column_two.fill(NO_KEY)
    _search(side0.words, side0.keys, row_two, side1.words, side1.keys, column_two, product.rows, found0)
    found1 = (column_two >> INDEX_BITS).view(np.int32).transpose(2, 0, 1, 3).reshape(2, -1)
    return Nearest(*found0[:, : len(rows.values)], *found1[:, : len(columns.values)])


@kernel
def _search(
    rows: NDArray[np.uint32],
    row_keys: NDArray[np.uint32],
    row_two: NDArray[np.uint32],
    panels: NDArray[Any],
    column_keys: NDArray[np.uint32],
    column_two: NDArray[np.uint32],
    tile_rows: int,
    found: NDArray[np.int32],
) -> None:
    """Fill `found` with each row's nearest column and two least distances, and `column_two` with each column's."""
    _, vectors, _, lanes = column_two.shape
    span = (1 << INDEX_BITS) // vectors  # Panels whose vectors a key can tell apart.
    for first in range(0, len(panels), span):
        for top in range(0, len(rows), ROW_BLOCK):
            height = min(ROW_BLOCK, len(rows) - top)
            row_two.fill(NO_KEY)
            for p in range(first, min(first + span, len(panels))):
                for r in range(0, height, tile_rows):
                    fold_tile(rows[top + r], row_keys[top + r :], row_two[r], panels[p], column_keys[p], column_two[p])

            for r in range(height):
                index, best, second = found[0, top + r], found[1, top + r], found[2, top + r]
                for lane in range(lanes):
                    key = row_two[r, 0, lane]
                    distance = np.int32(key >> INDEX_BITS)
                    column = (first * vectors + np.int32(key & ((1 << INDEX_BITS) - 1))) * lanes + lane
                    index = np.int32(column) if distance < best else index
                    second = min(second, max(best, distance), np.int32(row_two[r, 1, lane] >> INDEX_BITS))
                    best = min(best, distance)
                found[0, top + r], found[1, top + r], found[2, top + r] = index, best, second
