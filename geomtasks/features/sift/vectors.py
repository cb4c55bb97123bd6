"""Vectors of 16 numbers for numba kernels. They take Python's operators, and a scalar beside one is broadcast.

They become LLVM's generic vectors, so one kernel serves AVX-512, AVX2 and Arm. No access checks its bounds.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from geomtasks.features.vector_code import call, intrinsic

LANES = 16
_I32 = ir.IntType(32)


class Vector(types.Type):
    def __init__(self, element: types.Type) -> None:
        self.element = element
        super().__init__(f"Vector({element})")


FLOATS, INTS, FLAGS = Vector(types.float32), Vector(types.int32), Vector(types.boolean)


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        super().__init__(manager, kind, ir.VectorType(manager.lookup(kind.element).get_value_type(), LANES))


def _broadcast(context: Any, builder: Any, value: Any, kind: types.Type, to: Vector) -> Any:
    if isinstance(kind, Vector):
        return value
    empty = context.get_value_type(to)(ir.Undefined)
    first = builder.insert_element(empty, context.cast(builder, value, kind, to.element), _I32(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(_I32, LANES)(0))


def _define(functions: list[Any], emitters: dict[Vector, Callable[..., Any]], result: Vector | None = None) -> None:
    """Teach numba each of `functions` on two operands, of which one or both are vectors of a kind in `emitters`."""

    def typer(a: types.Type, b: types.Type) -> types.Type | None:
        kinds = {kind for kind in (a, b) if not isinstance(kind, types.Number)}
        return result or kinds.pop() if len(kinds) == 1 and kinds <= emitters.keys() else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = next(kind for kind in signature.args if isinstance(kind, Vector))
        a, b = (_broadcast(context, builder, *operand, kind) for operand in zip(values, signature.args, strict=True))
        return emitters[kind](builder, a, b)

    for function in functions:
        type_callable(function)(lambda context: typer)
        for operands in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
            lower_builtin(function, *operands)(lower)


def _fused(name: str) -> Callable[..., Any]:
    return lambda builder, a, b: getattr(builder, name)(a, b, flags=["contract"])


def _compare(order: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.fcmp_ordered(order, a, b)


def _pick(order: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(order, a, b), a, b)


_define([operator.add, operator.iadd], {FLOATS: _fused("fadd"), INTS: ir.IRBuilder.add})
_define([operator.sub], {FLOATS: _fused("fsub")})
_define([operator.mul], {FLOATS: _fused("fmul"), INTS: ir.IRBuilder.mul})
_define([operator.truediv], {FLOATS: ir.IRBuilder.fdiv})
_define([operator.and_], {FLAGS: ir.IRBuilder.and_})
_define([operator.or_], {FLAGS: ir.IRBuilder.or_})
_define([operator.lt], {FLOATS: _compare("<")}, FLAGS)
_define([operator.gt], {FLOATS: _compare(">")}, FLAGS)
_define([operator.le], {FLOATS: _compare("<=")}, FLAGS)
_define([operator.ge], {FLOATS: _compare(">=")}, FLAGS)
_define([min], {FLOATS: _pick("<")})  # Both give their second operand where the first is NaN.
_define([max], {FLOATS: _pick(">")})


def _of_floats(name: str) -> Any:
    def function(_: Any, x: Any) -> Any:
        return FLOATS(FLOATS), lambda context, builder, _, x: call(builder, f"llvm.{name}.v{LANES}f32", x[0].type, *x)

    return intrinsic(function)


sqrt, floor, magnitude = _of_floats("sqrt"), _of_floats("floor"), _of_floats("fabs")


@intrinsic
def filled(_: Any, value: Any) -> Any:
    """A vector of floats that all equal `value`."""
    return FLOATS(value), lambda context, builder, _, values: _broadcast(context, builder, values[0], value, FLOATS)


@intrinsic
def to_ints(_: Any, x: Any) -> Any:
    """Rounded towards zero."""
    return INTS(FLOATS), lambda context, builder, _, values: builder.fptosi(values[0], context.get_value_type(INTS))


@intrinsic
def where(_: Any, flags: Any, a: Any, b: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        choices = (_broadcast(context, builder, values[i], signature.args[i], FLOATS) for i in (1, 2))
        return builder.select(values[0], *choices)

    return FLOATS(FLAGS, a, b), generate


@intrinsic
def bits(_: Any, flags: Any) -> Any:
    """The flags as a whole number, with the first lane lowest."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.zext(builder.bitcast(values[0], ir.IntType(LANES)), cgutils.intp_t)

    return types.intp(FLAGS), generate


@intrinsic
def lanes(_: Any, x: Any) -> Any:
    """The floats as a tuple."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        elements = [builder.extract_element(values[0], _I32(lane)) for lane in range(LANES)]
        return context.make_tuple(builder, signature.return_type, elements)

    return types.UniTuple(types.float32, LANES)(FLOATS), generate


@intrinsic
def lowest_bit(_: Any, number: Any) -> Any:
    """The place of the lowest set bit, of which there must be one."""
    return types.intp(types.intp), lambda context, builder, _, values: builder.cttz(values[0], cgutils.true_bit)


def _address(context: Any, builder: Any, kind: Any, array: Any, start: Any) -> Any:
    first = builder.gep(context.make_array(kind)(context, builder, array).data, [start])
    return builder.bitcast(first, ir.VectorType(context.get_data_type(kind.dtype), LANES).as_pointer())


@intrinsic
def load(_: Any, array: Any, start: Any) -> Any:
    """The elements of a contiguous array from a flat index on: ints from int32, and floats from float32 or uint16."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        loaded = builder.load(_address(context, builder, array, *values), align=1)
        return builder.uitofp(loaded, context.get_value_type(FLOATS)) if array.dtype == types.uint16 else loaded

    return (INTS if array.dtype == types.int32 else FLOATS)(array, types.intp), generate


@intrinsic
def store(_: Any, array: Any, start: Any, x: Any) -> Any:
    """Write floats to a contiguous array from a flat index on. Into unsigned integers they are rounded down."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address, value = _address(context, builder, array, *values[:2]), values[2]
        if isinstance(array.dtype, types.Integer):
            value = builder.fptoui(value, ir.VectorType(context.get_data_type(array.dtype), LANES))
        builder.store(value, address, align=1)

    return types.void(array, types.intp, FLOATS), generate


@intrinsic
def gather_neighbours(_: Any, array: Any, index: Any) -> Any:
    """array[index] and array[index + 1] of a flat uint16 array, as floats. One 32-bit load fetches both."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(array)(context, builder, values[0]).data
        words = ir.VectorType(_I32, LANES)(ir.Undefined)
        for lane in map(_I32, range(LANES)):
            address = builder.gep(data, [builder.zext(builder.extract_element(values[1], lane), cgutils.intp_t)])
            word = builder.load(builder.bitcast(address, _I32.as_pointer()), align=2)
            words = builder.insert_element(words, word, lane)
        halves = builder.and_(words, words.type(0xFFFF)), builder.lshr(words, words.type(16))
        floats = [builder.sitofp(half, context.get_value_type(FLOATS)) for half in halves]
        return context.make_tuple(builder, signature.return_type, floats)

    return types.UniTuple(FLOATS, 2)(array, INTS), generate
