"""Descriptors laid out for the tiles: rows as they are, and columns in panels, word by word."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geomtasks.features.keypoints import SIFT_BYTES
from geomtasks.features.mutual import FAR
from geomtasks.features.products import AVX2, HAMMING, PORTABLE, VNNI, Product
from geomtasks.features.tiles import INDEX_BITS
from geomtasks.features.vector_code import aligned

SIGN = 128
"""What turns an unsigned byte into a signed one. VNNI multiplies one of each."""


@dataclass(frozen=True)
class Packed:
    """One side of the distance matrix, padded to whole tiles with descriptors that are FAR from everything."""

    words: NDArray[Any]
    keys: NDArray[np.integer]
    """Each descriptor's own term of the distance."""


class Descriptors:
    """(N, 128) or (N, 32) descriptors, which keep each layout that they have been packed in."""

    def __init__(self, values: NDArray[np.uint8]) -> None:
        self.values = np.ascontiguousarray(values)
        self._rows: dict[Product, Packed] = {}
        self._columns: dict[Product, Packed] = {}

    @cached_property
    def fits_16_bits(self) -> bool:
        """Whether the AVX2 product is exact: the values are even, and neither half of its sum can overflow.

        By Cauchy–Schwarz, a half of a·b is no more than the larger of that half of a·a and of b·b.
        """
        if np.bitwise_or.reduce(self.values, axis=None) & 1:
            return False
        in_half = np.tile(np.repeat(np.eye(2, dtype=np.float32), 2, axis=0), (SIFT_BYTES // 4, 1))
        return bool((np.square(self.values >> 1, dtype=np.float32) @ in_half).max() < 2**16)

    def as_rows(self, product: Product) -> Packed:
        if product not in self._rows:
            # With signed columns, |a − b|² = |a − 128|² + (|b|² − 128³) − 2 a·(b − 128).
            centre = SIGN if product is VNNI else 0
            words = pad(self._elements(product).view(np.uint32), product.rows)
            terms = np.full(len(words), FAR + SIFT_BYTES * centre**2, np.uint32)
            terms[: len(self.values)] = 0 if product is HAMMING else self._squares(centre)
            self._rows[product] = Packed(words, terms << INDEX_BITS)
        return self._rows[product]

    def as_columns(self, product: Product) -> Packed:
        if product not in self._columns:
            words = panels(self.values ^ SIGN if product is VNNI else self._elements(product), product)
            terms = np.full(len(words) * product.columns, FAR, np.uint32)
            terms[: len(self.values)] = 0 if product is HAMMING else self._squares(0)
            if product is VNNI:
                terms[: len(self.values)] -= SIFT_BYTES * SIGN**2
            vector = np.arange(len(terms), dtype=np.uint32) // product.lanes & (1 << INDEX_BITS) - 1
            self._columns[product] = Packed(words, (terms << INDEX_BITS | vector).reshape(len(words), -1))
        return self._columns[product]

    def _elements(self, product: Product) -> NDArray[Any]:
        if product is AVX2:
            return self.values >> 1
        return self.values.astype(np.int16) if product is PORTABLE else self.values

    def _squares(self, centre: int) -> NDArray[np.float32]:
        """Σ (value − centre)² of each descriptor. It is below 2²⁴, so float32 holds it exactly."""
        centred = (self.values ^ SIGN).view(np.int8) if centre else self.values
        as_float = centred.astype(np.float32)
        return np.vecdot(as_float, as_float)


def pad(rows: NDArray[Any], multiple: int) -> NDArray[Any]:
    """A copy, with rows of zeros up to a multiple."""
    return np.concatenate([rows, np.zeros((-len(rows) % multiple, rows.shape[1]), rows.dtype)])


def panels(elements: NDArray[Any], product: Product) -> NDArray[Any]:
    """(N, D) elements as (panel, word, column), in the type that selects `product`."""
    words = pad(elements.view(np.uint32), product.columns)
    packed = aligned((len(words) // product.columns, words.shape[1], product.columns), np.uint32)
    packed[:] = words.reshape(len(packed), product.columns, -1).transpose(0, 2, 1)
    return packed.view(product.element)
