"""One tile of a matrix product, computed in registers, and then stored or folded into its best two.

A distance travels as a key: the distance in the high 24 bits, and the number of its column's vector in the low 8.
The smallest key then names its own column, and keeping the best two takes only `min` and `max`.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from geomtasks.features.keypoints import SIFT_BYTES, SIGNATURE_BYTES
from geomtasks.features.products import BY_ELEMENT, I32, Product
from geomtasks.features.vector_code import intrinsic

INDEX_BITS = 8


class _Tile:
    """Writes the code of one tile. Addresses count in 32-bit words or in whole vectors, whatever the array holds."""

    def __init__(self, builder: ir.IRBuilder, product: Product) -> None:
        self.builder, self.product = builder, product
        self.vector = ir.VectorType(I32, product.lanes)

    def at(self, start: ir.Value, unit: ir.Type, index: int | ir.Value) -> ir.Value:
        offset = I32(index) if isinstance(index, int) else index
        return self.builder.gep(self.builder.bitcast(start, unit.as_pointer()), [offset])

    def load(self, start: ir.Value, index: int) -> ir.Value:
        return self.builder.load(self.at(start, self.vector, index), align=4)

    def store(self, start: ir.Value, index: int, value: ir.Value) -> None:
        self.builder.store(value, self.at(start, self.vector, index), align=4)

    def broadcast(self, start: ir.Value, index: int) -> ir.Value:
        word = self.builder.load(self.at(start, I32, index))
        first = self.builder.insert_element(self.vector(ir.Undefined), word, I32(0))
        return self.builder.shuffle_vector(first, first, self.vector(0))

    def sums(self, rows: ir.Value, panel: ir.Value, words: int) -> list[list[ir.Value]]:
        """The product of each row with each vector of columns."""
        builder, product = self.builder, self.product
        each_vector = range(product.vectors)
        sums = [[cgutils.alloca_once_value(builder, self.vector(0)) for _ in each_vector] for _ in range(product.rows)]
        with cgutils.for_range(builder, cgutils.intp_t(words)) as loop:
            row_words = self.at(rows, I32, loop.index)
            column_words = self.at(panel, self.vector, builder.mul(loop.index, cgutils.intp_t(product.vectors)))
            columns = [self.load(column_words, v) for v in each_vector]
            for r, totals in enumerate(sums):
                word = self.broadcast(row_words, r * words)
                for total, column in zip(totals, columns, strict=True):
                    builder.store(product.step(builder, builder.load(total), word, column), total)
        return [[product.finish(builder, builder.load(total)) for total in totals] for totals in sums]

    def keep_best_two(self, two: ir.Value, index: int, keys: list[ir.Value]) -> None:
        def pick(order: str, a: ir.Value, b: ir.Value) -> ir.Value:
            return self.builder.select(self.builder.icmp_unsigned(order, a, b), a, b)

        best, second = self.load(two, 2 * index), self.load(two, 2 * index + 1)
        for key in keys:
            best, second = pick("<", best, key), pick("<", second, pick(">", best, key))
        self.store(two, 2 * index, best)
        self.store(two, 2 * index + 1, second)


def _starts(context: Any, builder: ir.IRBuilder, signature: Any, arrays: Any) -> list[ir.Value]:
    return [context.make_array(kind)(context, builder, a).data for kind, a in zip(signature.args, arrays, strict=True)]


@intrinsic
def fold_tile(_: Any, rows: Any, row_keys: Any, row_two: Any, panel: Any, column_keys: Any, column_two: Any) -> Any:
    """Fold the distances between a few rows of descriptors and a panel of columns into `row_two` and `column_two`.

    rows is (R, words) and panel is (words, vectors, lanes), in 32-bit words. The keys, (R,) and (vectors, lanes), hold
    each side's own term. row_two is (R, 2, lanes), and column_two is (vectors, 2, lanes).
    """
    product = BY_ELEMENT[str(panel.dtype)]

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arrays: Any) -> None:
        rows, row_keys, row_two, panel, column_keys, column_two = _starts(context, builder, signature, arrays)
        tile = _Tile(builder, product)

        def key(r: int, v: int, total: ir.Value) -> ir.Value:
            terms = builder.add(tile.broadcast(row_keys, r), tile.load(column_keys, v))
            return builder.add(terms, builder.mul(total, tile.vector(product.weight << INDEX_BITS)))

        sums = tile.sums(rows, panel, product.words)
        keys = [[key(r, v, total) for v, total in enumerate(totals)] for r, totals in enumerate(sums)]
        for r in range(product.rows):
            tile.keep_best_two(row_two, r, keys[r])
        for v in range(product.vectors):
            tile.keep_best_two(column_two, v, [row[v] for row in keys])

    return types.void(rows, row_keys, row_two, panel, column_keys, column_two), generate


@intrinsic
def store_tile(_: Any, rows: Any, panel: Any, out: Any) -> Any:
    """Write the products of a few rows of signatures and a panel of columns to `out`, (R, vectors × lanes)."""
    product = BY_ELEMENT[str(panel.dtype)]

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arrays: Any) -> None:
        rows, panel, out = _starts(context, builder, signature, arrays)
        tile = _Tile(builder, product)
        for r, totals in enumerate(tile.sums(rows, panel, SIGNATURE_BYTES * product.words // SIFT_BYTES)):
            for v, total in enumerate(totals):
                tile.store(out, r * product.vectors + v, total)

    return types.void(rows, panel, out), generate
