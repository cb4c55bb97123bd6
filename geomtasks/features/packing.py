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
from geomtasks.features.vector_code import aligned, kernel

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
        self.values = np.ascontiguousarray(values).view()
        self.values.flags.writeable = False  # Always, or numba would compile once for each kind of array.
        self._rows: dict[Product, Packed] = {}
        self._columns: dict[Product, Packed] = {}

    @cached_property
    def fits_16_bits(self) -> bool:
        """Whether the AVX2 product is exact: the values are even, and neither half of its sum can overflow.

        By Cauchy–Schwarz, a half of a·b is no more than the larger of that half of a·a and of b·b.
        """
        return not np.bitwise_or.reduce(self.values, axis=None) & 1 and _longest_half(self.values) < 4 * 2**16

    def as_rows(self, product: Product) -> Packed:
        if product not in self._rows:
            # With signed columns, |a − b|² = |a − 128|² + (|b|² − 128³) − 2 a·(b − 128).
            centre = SIGN if product is VNNI else 0
            words = pad(self._elements(product).view(np.uint32), product.rows)
            terms = self._terms(product, len(words), centre, 0, FAR + SIFT_BYTES * centre**2)
            self._rows[product] = Packed(words, terms << INDEX_BITS)
        return self._rows[product]

    def as_columns(self, product: Product) -> Packed:
        if product not in self._columns:
            words = panels(self.values ^ SIGN if product is VNNI else self._elements(product), product)
            offset = -SIFT_BYTES * SIGN**2 if product is VNNI else 0
            terms = self._terms(product, len(words) * product.columns, 0, offset, FAR)
            vector = np.arange(len(terms), dtype=np.uint32) // product.lanes & (1 << INDEX_BITS) - 1
            self._columns[product] = Packed(words, (terms << INDEX_BITS | vector).reshape(len(words), -1))
        return self._columns[product]

    def _terms(self, product: Product, padded: int, centre: int, offset: int, padding: int) -> NDArray[np.uint32]:
        terms = np.full(padded, padding, np.uint32)
        terms[: len(self.values)] = offset % 2**32
        if product is not HAMMING:
            _add_squares(self.values, centre, terms)
        return terms

    def _elements(self, product: Product) -> NDArray[Any]:
        if product is AVX2:
            return self.values >> 1
        return self.values.astype(np.int16) if product is PORTABLE else self.values


@kernel
def _add_squares(values: NDArray[np.uint8], centre: int, terms: NDArray[np.uint32]) -> None:
    """Add Σ (value − centre)² of each descriptor to its term."""
    for i in range(len(values)):
        total = np.int32(0)
        for k in range(values.shape[1]):
            difference = np.int16(values[i, k] - centre)
            total = np.int32(total + difference * difference)
        terms[i] += total


@kernel
def _longest_half(values: NDArray[np.uint8]) -> int:
    """The largest squared length of a descriptor's first two bytes of each word, or of its last two."""
    longest = 0
    for i in range(len(values)):
        whole = last = np.int32(0)
        for k in range(values.shape[1]):
            square = np.int32(values[i, k]) ** 2
            whole, last = np.int32(whole + square), np.int32(last + (square if k & 2 else 0))
        longest = max(longest, int(last), int(whole - last))
    return longest


def pad(rows: NDArray[Any], multiple: int) -> NDArray[Any]:
    """A copy, with rows of zeros up to a multiple."""
    return np.concatenate([rows, np.zeros((-len(rows) % multiple, rows.shape[1]), rows.dtype)])


def panels(elements: NDArray[Any], product: Product) -> NDArray[Any]:
    """(N, D) elements as (panel, word, column), in the type that selects `product`."""
    words = pad(elements.view(np.uint32), product.columns)
    packed = aligned((len(words) // product.columns, words.shape[1], product.columns), np.uint32)
    packed[:] = words.reshape(len(packed), product.columns, -1).transpose(0, 2, 1)
    return packed.view(product.element)
