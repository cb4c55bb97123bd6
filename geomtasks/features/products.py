"""The innermost product of the matcher, once for each instruction set, as LLVM vector code.

A descriptor is a run of 32-bit words. Each product adds one word of a row descriptor, broadcast, against the same word
of `lanes` column descriptors. All give exact integers. numba tells them apart by the type of the column's elements.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from llvmlite import ir
from numba.core.registry import cpu_target

from geomtasks.features.vector_code import call

I8, I16, I32 = ir.IntType(8), ir.IntType(16), ir.IntType(32)

type Step = Callable[[ir.IRBuilder, ir.Value, ir.Value, ir.Value], ir.Value]


@dataclass(frozen=True, eq=False)
class Product:
    """One way to fill a tile of `rows` × (`vectors` × `lanes`) distances, sized to stay in registers."""

    needs: str | None
    """The processor feature that it runs on."""
    element: type[np.generic]
    """What a column descriptor is stored as."""
    words: int
    """In one descriptor."""
    lanes: int
    rows: int
    vectors: int
    step: Step
    """(sum, row word, column words) → sum."""
    weight: int
    """The distance is the row's term, plus the column's term, plus this times the sum."""
    finish: Callable[[ir.IRBuilder, ir.Value], ir.Value] = lambda builder, total: total

    @property
    def columns(self) -> int:
        return self.vectors * self.lanes


def available(product: Product) -> bool:
    return product.needs is None or _processor_has(product.needs)


@cache
def _processor_has(feature: str) -> bool:
    """Of the processor that numba compiles for, which NUMBA_CPU_FEATURES may restrict."""
    _, _, features = cpu_target.target_context.codegen().magic_tuple()
    return f"+{feature}" in features.split(",")


def _split(builder: ir.IRBuilder, words: ir.Value, element: ir.IntType) -> ir.Value:
    return builder.bitcast(words, ir.VectorType(element, words.type.count * 32 // element.width))


def _vnni_step(builder: ir.IRBuilder, total: ir.Value, row: ir.Value, columns: ir.Value) -> ir.Value:
    """Four unsigned bytes times four signed bytes, summed into 32 bits."""
    return call(builder, "llvm.x86.avx512.vpdpbusd.512", total.type, total, row, columns)


def _avx2_step(builder: ir.IRBuilder, total: ir.Value, row: ir.Value, columns: ir.Value) -> ir.Value:
    """Four bytes times four bytes, summed into two halves of 16 bits. The caller sees that neither overflows."""
    halves = _split(builder, total, I16)
    pairs = call(
        builder, "llvm.x86.avx2.pmadd.ub.sw", halves.type, _split(builder, row, I8), _split(builder, columns, I8)
    )
    return builder.bitcast(builder.add(halves, pairs), total.type)


def _add_halves(builder: ir.IRBuilder, total: ir.Value) -> ir.Value:
    return builder.add(builder.and_(total, total.type(0xFFFF)), builder.lshr(total, total.type(16)))


def _portable_step(builder: ir.IRBuilder, total: ir.Value, row: ir.Value, columns: ir.Value) -> ir.Value:
    """Two 16-bit numbers times two, in plain arithmetic that LLVM lowers for any processor."""
    lanes = total.type.count
    wide = ir.VectorType(I32, 2 * lanes)
    products = builder.mul(*(builder.sext(_split(builder, words, I16), wide) for words in (row, columns)))
    even, odd = (
        builder.shuffle_vector(products, products, total.type(list(range(first, 2 * lanes, 2)))) for first in (0, 1)
    )
    return builder.add(total, builder.add(even, odd))


def _hamming_step(builder: ir.IRBuilder, total: ir.Value, row: ir.Value, columns: ir.Value) -> ir.Value:
    """Most processors count the bits of bytes, and so the four counts of a word are kept apart until the end."""
    element = I32 if _processor_has("avx512vpopcntdq") else I8
    bits = _split(builder, builder.xor(row, columns), element)
    counts = call(builder, f"llvm.ctpop.v{bits.type.count}{element}", bits.type, bits)
    return builder.bitcast(builder.add(_split(builder, total, element), counts), total.type)


def _add_counts(builder: ir.IRBuilder, total: ir.Value) -> ir.Value:
    if _processor_has("avx512vpopcntdq"):
        return total
    even, odd = (builder.and_(part, total.type(0x00FF00FF)) for part in (total, builder.lshr(total, total.type(8))))
    return _add_halves(builder, builder.add(even, odd))


VNNI = Product("avx512vnni", np.int8, words=32, lanes=16, rows=4, vectors=4, step=_vnni_step, weight=-2)
# Works on halved descriptors, so its sum is a quarter of the dot product.
AVX2 = Product("avx2", np.uint8, words=32, lanes=8, rows=4, vectors=2, step=_avx2_step, weight=-8, finish=_add_halves)
PORTABLE = Product(None, np.int16, words=64, lanes=8, rows=4, vectors=2, step=_portable_step, weight=-2)
HAMMING = Product(
    None, np.uint32, words=8, lanes=16, rows=2, vectors=2, step=_hamming_step, weight=1, finish=_add_counts
)

BY_ELEMENT = {np.dtype(product.element).name: product for product in (VNNI, AVX2, PORTABLE, HAMMING)}
