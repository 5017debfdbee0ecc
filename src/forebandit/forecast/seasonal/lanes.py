"""Short rows of floats that compiled code works on at once, in the processor's vector registers.

Numba leaves a short loop of fixed length scalar. Lanes take + - * /, `abs`, `min`, `max` and
`math.sqrt`, with each other or with a number. A count of lanes must be a constant. Places count
floats from the start of a C-ordered array, of floats or of records of them, and are not checked,
even under NUMBA_BOUNDSCHECK.
"""

import math
import operator
from collections.abc import Callable, Iterator
from functools import reduce
from itertools import repeat
from typing import Any, TypeAlias, cast

from llvmlite import ir  # type: ignore[import-untyped]
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model

from forebandit.jit import inner

Lanes: TypeAlias = Any

# LLVM passes vectors of odd lengths around a float at a time, so lanes come in blocks of eight.
_WIDTH = 8
_DOUBLE, _INDEX = ir.DoubleType(), ir.IntType(32)
_BLOCK = ir.VectorType(_DOUBLE, _WIDTH)


class _Lanes(types.Type):  # type: ignore[misc]
    def __init__(self, count: int) -> None:
        super().__init__(f"Lanes({count})")
        self.count = count
        self.sizes = [min(count - first, _WIDTH) for first in range(0, count, _WIDTH)]


@register_model(_Lanes)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _Lanes) -> None:
        super().__init__(manager, kind, ir.ArrayType(_BLOCK, len(kind.sizes)))


def _joined(builder: Any, numbers: list[Any]) -> Any:
    blocks = [_BLOCK(None)] * math.ceil(len(numbers) / _WIDTH)
    for lane, number in enumerate(numbers):
        block, place = divmod(lane, _WIDTH)
        blocks[block] = builder.insert_element(blocks[block], number, _INDEX(place))
    return cgutils.pack_array(builder, blocks)


def _split(builder: Any, lanes: Any, count: int) -> list[Any]:
    blocks = cgutils.unpack_tuple(builder, lanes)
    return [builder.extract_element(blocks[i // _WIDTH], _INDEX(i % _WIDTH)) for i in range(count)]


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [each.type for each in arguments])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{_WIDTH}f64")
    return builder.call(function, arguments)


def _define(function: Any, operands: int, build: Callable[..., Any]) -> None:
    class Typing(AbstractTemplate):  # type: ignore[misc]
        def generic(self, kinds: Any, _: Any) -> Any:
            found = {kind for kind in kinds if isinstance(kind, _Lanes)}
            if len(found) != 1:
                return None
            return found.pop()(*(k if isinstance(k, _Lanes) else types.float64 for k in kinds))

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def blocks(value: Any) -> Any:
            if value.type != _DOUBLE:
                return cgutils.unpack_tuple(builder, value)
            one = builder.insert_element(_BLOCK(None), value, _INDEX(0))
            return repeat(builder.shuffle_vector(one, one, ir.VectorType(_INDEX, _WIDTH)(None)))

        pairs = zip(*map(blocks, values), strict=False)
        return cgutils.pack_array(builder, [build(builder, *pair) for pair in pairs])

    infer_global(function)(Typing)
    mixed = [(_Lanes, types.float64), (types.float64, _Lanes)] if operands == 2 else []
    for kinds in [(_Lanes,) * operands, *mixed]:
        lower_builtin(function, *kinds)(lower)


for _name, _build in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    for _prefix in ("", "i"):
        _define(getattr(operator, _prefix + _name), 2, getattr(ir.IRBuilder, _build))
_define(min, 2, lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
_define(max, 2, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
_define(abs, 1, lambda builder, a: _call(builder, "fabs", a.type, a))
_define(math.sqrt, 1, lambda builder, a: _call(builder, "sqrt", a.type, a))


def _primitive(typer: Callable[..., Any]) -> Callable[..., Lanes]:
    return cast(Callable[..., Lanes], intrinsic(prefer_literal=True)(typer))


def _start(context: Any, builder: Any, kind: Any, array: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(data, _DOUBLE.as_pointer())


def _places(builder: Any, start: Any, arguments: Any, kind: _Lanes) -> list[Any]:
    """Where each lane lies in memory, for arguments that begin (array, first, step)."""
    first, step = builder.gep(start, [arguments[1]]), arguments[2]
    return [builder.gep(first, [builder.mul(step, step.type(lane))]) for lane in range(kind.count)]


def _pieces(builder: Any, start: Any, kind: _Lanes) -> Iterator[Any]:
    """Where each block's lanes lie in memory."""
    for block, size in enumerate(kind.sizes):
        place = builder.gep(start, [_INDEX(block * _WIDTH)])
        yield builder.bitcast(place, ir.VectorType(_DOUBLE, size).as_pointer())


def _resized(builder: Any, vector: Any, kept: int, size: int) -> Any:
    """The first `kept` lanes, and zeros up to `size`."""
    picks = [lane if lane < kept else vector.type.count for lane in range(size)]
    return builder.shuffle_vector(vector, vector.type(None), ir.VectorType(_INDEX, size)(picks))


@_primitive
def load(_: Any, array: Any, count: Any) -> Any:
    """The first `count` floats of `array`."""
    kind = _Lanes(count.literal_value)

    def lower(context: Any, builder: Any, _: Any, values: Any) -> Any:
        places = _pieces(builder, _start(context, builder, array, values[0]), kind)
        pieces = [builder.load(place, align=8) for place in places]
        blocks = [_resized(builder, piece, piece.type.count, _WIDTH) for piece in pieces]
        return cgutils.pack_array(builder, blocks)

    return kind(array, count), lower


@_primitive
def store(_: Any, array: Any, lanes: Any) -> Any:
    """Write `lanes` at the start of `array`."""

    def lower(context: Any, builder: Any, _: Any, values: Any) -> None:
        places = _pieces(builder, _start(context, builder, array, values[0]), lanes)
        blocks = cgutils.unpack_tuple(builder, values[1])
        for block, size, place in zip(blocks, lanes.sizes, places, strict=True):
            builder.store(_resized(builder, block, size, size), place, align=8)

    return types.none(array, lanes), lower


@_primitive
def gather(_: Any, array: Any, first: Any, step: Any, count: Any) -> Any:
    """`count` floats of `array`, `step` apart."""
    kind = _Lanes(count.literal_value)

    def lower(context: Any, builder: Any, _: Any, values: Any) -> Any:
        places = _places(builder, _start(context, builder, array, values[0]), values, kind)
        return _joined(builder, [builder.load(place) for place in places])

    return kind(array, types.intp, types.intp, count), lower


@_primitive
def scatter(_: Any, array: Any, first: Any, step: Any, lanes: Any) -> Any:
    """Write `lanes` where `gather` would read them."""

    def lower(context: Any, builder: Any, _: Any, values: Any) -> None:
        places = _places(builder, _start(context, builder, array, values[0]), values, lanes)
        for number, place in zip(_split(builder, values[3], lanes.count), places, strict=True):
            builder.store(number, place)

    return types.none(array, types.intp, types.intp, lanes), lower


@_primitive
def prepend(_: Any, number: Any, lanes: Any) -> Any:
    """`number` and then `lanes`."""

    def lower(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return _joined(builder, [values[0], *_split(builder, values[1], lanes.count)])

    return _Lanes(lanes.count + 1)(types.float64, lanes), lower


@_primitive
def total(_: Any, lanes: Any) -> Any:
    """The sum of `lanes`."""

    def lower(context: Any, builder: Any, _: Any, values: Any) -> Any:
        blocks = zip(cgutils.unpack_tuple(builder, values[0]), lanes.sizes, strict=True)
        added = reduce(builder.fadd, [_resized(builder, *each, _WIDTH) for each in blocks])
        return _call(builder, "vector.reduce.fadd", _DOUBLE, _DOUBLE(-0.0), added)

    return types.float64(lanes), lower


@inner
def exp(lanes: Lanes) -> Lanes:
    """To 12 digits between ±400, as exp(x/1024)^1024. The library's takes a lane at a time."""
    small = lanes / 1024
    result = 1 + small / 13
    for order in range(12, 0, -1):
        result = 1 + result * (small * (1 / order))
    for _ in range(10):
        result *= result
    return result
